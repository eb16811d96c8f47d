"""loader.preview: a labelled picture of a batch."""

from __future__ import annotations

import colorsys
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpufeed._chains import Link, link
from gpufeed._checks import require
from gpufeed._errors import ArgumentError
from gpufeed._options import Options
from gpufeed._retyping import output_dtype

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

_SIDES = (96, 256)
"""The least and the most that a picture's longer side is shown at."""
_GAP = 4
_LINE_HEIGHT = 12
_CHANNELS_MAX = 4
_GOLDEN_TURN = 0.618
_CLASS_COLOURS = np.array(
    [(0, 0, 0)] + [colorsys.hsv_to_rgb(_GOLDEN_TURN * hue % 1, 0.7, 255) for hue in range(255)],
    np.uint8,
)


def preview_options(options: Options, dataset: Dataset) -> Options:
    """For the same batches, in types that NumPy has."""
    fields = map(os.fsdecode, options.fields)
    widened = [field for field in fields if output_dtype(options, dataset, field) == "bfloat16"]
    added = [link(field, "ToDtype", {"dtype": "float32"}) for field in widened]
    return options._replace(transforms=(*options.transforms, *added), prefetch=1, stream=0)


def _as_before_normalizing(samples: NDArray[Any], links: Sequence[Link]) -> NDArray[Any]:
    for step in reversed(links):
        if step.name == b"Normalize" and not step.leader:
            mean, deviation = (np.array(argument.numbers) for argument in step.arguments)
            if {mean.size, deviation.size} <= {1, samples.shape[-1]}:
                samples = samples * deviation + mean
    return samples


def _as_bytes(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Values that are mostly from 0 to 1 stay so, and others are stretched to fit."""
    if samples.dtype == np.uint8 and samples.max() > 1:
        return samples
    values = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
    low, high = np.percentile(values, (10, 90))
    low, high = (0, 1) if low > -0.01 and high < 1.01 else (values.min(), values.max())
    shares = ((values - low) / (high - low or 1)).clip(0, 1)
    return np.asarray(np.rint(255 * shares), np.uint8)


def _pictures(samples: NDArray[Any], links: Sequence[Link]) -> NDArray[np.uint8]:
    """As (samples, height, width, 3). A volume shows its middle slice."""
    is_mask = any(step.leader for step in links)
    layouts = [step for step in links if step.name == b"ChannelsFirst"]
    if layouts and not (layouts[0].leader and samples.shape[1] > _CHANNELS_MAX):
        samples = np.moveaxis(samples, 1, -1) if samples.ndim > 3 else samples
    samples = _as_before_normalizing(samples, links)
    if samples.ndim == 3 or (samples.ndim == 4 and samples.shape[-1] > _CHANNELS_MAX):
        samples = samples[..., None]
    while samples.ndim > 4:
        samples = samples[:, :, :, samples.shape[3] // 2]
    if is_mask and samples.shape[-1] == 1 and samples.dtype.kind in "iub":
        return _CLASS_COLOURS[samples[..., 0].astype(np.uint8)]
    return _as_bytes(samples[..., :3] if samples.shape[-1] >= 3 else samples[..., [0, 0, 0]])


def _label(value: NDArray[Any], classes: Sequence[str] | None) -> str:
    def name(number: int) -> str:
        return classes[number] if classes and 0 <= number < len(classes) else str(number)

    if value.size == 1:
        return name(value.item()) if value.dtype.kind in "iu" else f"{value.item():.4g}"
    # Smoothing gives every class something.
    heaviest = [place for place in np.argsort(-value)[:2] if value[place] > value.min()]
    return "\n".join(f"{value[place]:.0%}: {name(int(place))}" for place in heaviest)


def _captions(
    arrays: Mapping[str, NDArray[Any]], indices: NDArray[Any], dataset: Dataset
) -> list[str]:
    labels = {
        name: array
        for name, array in arrays.items()
        if array.ndim <= 2
        and array.dtype.kind != "c"
        and (name == "label" or dataset.fields[name].shape in ((), (1,)))
    }
    name = "label" if "label" in labels else next(iter(labels), None)
    if name is None:
        return [f"sample {index}" for index in indices]
    classes = dataset[name].classes
    return [_label(value, classes) for value in labels[name]]


def draw_batch(batch: Any, dataset: Dataset, options: Options, count: int) -> Any:
    images = require("PIL.Image", "preview")
    drawing = require("PIL.ImageDraw", "preview")
    arrays = {name: array.numpy()[:count] for name, array in batch.items()}
    fields = [
        _pictures(array, [step for step in options.transforms if step.field == os.fsencode(name)])
        for name, array in arrays.items()
        if array.ndim > 2 and array.size and array.dtype.kind != "c"
    ]
    if not fields:
        shapes = ", ".join(f"{name} {array.shape[1:]}" for name, array in arrays.items())
        raise ArgumentError(f"there are no images to show, only {shapes}; Reshape can make some")

    captions = _captions(arrays, batch.indices[:count], dataset)
    side = int(np.clip(max(max(field.shape[1:3]) for field in fields), *_SIDES))
    width = len(fields) * side + _GAP
    height = side + 2 * _LINE_HEIGHT + _GAP
    columns = math.ceil(math.sqrt(len(captions) / len(fields)))
    size = (columns * width + _GAP, math.ceil(len(captions) / columns) * height + _GAP)
    grid = images.new("RGB", size, "white")
    for row, caption in enumerate(captions):
        tile = images.new("RGB", (width - _GAP, height - _GAP), "white")
        for place, field in enumerate(fields):
            scale = side / max(field.shape[1:3])
            shown = [max(round(scale * length), 1) for length in field.shape[2:0:-1]]
            method = images.Resampling.NEAREST if scale > 1 else images.Resampling.BILINEAR
            tile.paste(images.fromarray(field[row]).resize(shown, method), (place * side, 0))
        drawing.Draw(tile).multiline_text((0, side), caption, "black", spacing=1)
        grid.paste(tile, (_GAP + row % columns * width, _GAP + row // columns * height))
    return grid
