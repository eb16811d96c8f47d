"""Figures about a whole field."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpufeed._errors import ArgumentError
from gpufeed.transforms import Transform

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset
    from gpufeed._field import Field

_PIECE_BYTES = 16 << 20
_WIDENED_PIECE_BYTES = 1 << 20
"""Each element of these becomes three float64."""
_BATCH_SIZE_MAX = 4096
_VARYING_BATCH_SIZES = {1: 256, 2: 32}
"""By the axes that vary. Volumes go one by one."""
_PIXELS_MIN = 4
"""With fewer, a sample is smaller than its moments."""


class Stats(NamedTuple):
    mean: NDArray[np.float64]
    std: NDArray[np.float64]


@dataclass(frozen=True)
class Moments(Transform):
    """Makes a sample a count, a mean and a variance, for each channel or for all."""

    per_channel: bool


def _pieces(field: Field, piece_bytes: int = _PIECE_BYTES) -> Iterator[NDArray[Any]]:
    step = max(piece_bytes // max(field[0].nbytes, 1), 1)
    return (field[row : row + step].numpy() for row in range(0, len(field), step))


def field_extremes(field: Field) -> tuple[Any, Any]:
    ends = [(piece.min(initial=0).item(), piece.max(initial=0).item()) for piece in _pieces(field)]
    return min(low for low, _ in ends), max(high for _, high in ends)


def _pooled(moments: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (parts, channels, 3) to (channels, 3)."""
    counts, means, variances = np.moveaxis(moments, -1, 0)
    count = counts.sum(axis=0)
    shares = counts / np.maximum(count, 1)
    mean = (shares * means).sum(axis=0)
    variance = (shares * (variances + (means - mean) ** 2)).sum(axis=0)
    return np.stack([count, mean, variance], axis=-1)


def _moments(dataset: Dataset, name: str) -> Iterator[NDArray[np.float64]]:
    shape = dataset.fields[name].shape
    is_matrix = len(shape) == 2 and not dataset._is_padded(name)
    channels = None if is_matrix or not shape else shape[-1]
    elements = math.prod(size or 0 for size in shape)
    if None not in shape and elements < _PIXELS_MIN * (channels or 1):
        for piece in _pieces(dataset[name], _WIDENED_PIECE_BYTES):
            values = piece.astype(np.float64).reshape(-1, channels or 1)
            known = ~np.isnan(values)
            yield np.stack([known, np.where(known, values, 0), np.zeros_like(values)], axis=-1)
        return
    size = _VARYING_BATCH_SIZES.get(shape.count(None), 1)
    if None not in shape:
        size = min(max(_PIECE_BYTES // elements, 1), _BATCH_SIZE_MAX)
    chain = {name: [Moments(per_channel=channels is not None)]}
    with dataset.loader(size, shuffle=False, fields=[name], transforms=chain) as loader:
        for batch in loader:
            yield batch[name].numpy()


def field_stats(dataset: Dataset, name: str, scale: bool) -> Stats:
    shape, dtype = dataset.fields[name]
    kind = "f" if isinstance(dtype, str) else dtype.kind
    if kind == "c" or 0 in shape or not len(dataset):
        raise ArgumentError(f"field {name!r} has no real numbers to take the mean of")
    parts = np.stack([_pooled(moments) for moments in _moments(dataset, name)])
    count, mean, variance = _pooled(parts).T
    brightest = np.iinfo(np.dtype(dtype).name).max if scale and kind in "iu" else 1
    factor = np.where(count > 0, 1 / brightest, np.nan)
    return Stats(mean * factor, np.sqrt(variance) * factor)
