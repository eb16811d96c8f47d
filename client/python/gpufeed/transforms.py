"""Transforms that run in the daemon, with torchvision's names, arguments and defaults.

They see samples as those are stored: (height, width, channels) or (height, width). A chain is
checked when its loader is made, and runs in as few passes over memory as give the same result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass
from typing import TYPE_CHECKING, Any

from gpufeed import _advice

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "Clip",
    "ColorJitter",
    "Compose",
    "CutMix",
    "GaussianBlur",
    "Grayscale",
    "MixUp",
    "Normalize",
    "OneHot",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomCrop",
    "RandomErasing",
    "RandomFlip",
    "RandomForegroundCrop",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
    "Reshape",
    "Resize",
    "Standardize",
    "ToDtype",
    "Transform",
    "TrivialAugmentWide",
]

Size = int | Sequence[int]
Axes = int | Sequence[int] | None
"""Of a sample, from 0 to 3. By default those of an image, a volume or a sequence."""
Spread = float | Sequence[float]
"""How far to go either way, or (least, most)."""
Fill = float | Sequence[float] | Mapping[str, float | Sequence[float]]
"""One value, one for each channel, or a dict of those by field."""

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        stand_in = _advice.STAND_INS.get(name, "loader.map(function) for what it lacks")
        raise _advice.no_attribute("gpufeed.transforms", name, f"use {stand_in}")


@dataclass(frozen=True)
class Transform:
    """The base of all transforms. Each only describes work, which the daemon checks and does."""


_advice.explain_attributes(
    Transform,
    "a transform",
    {"__call__": 'it runs in the daemon, so give it to ds.loader as transforms={"image": [...]}'},
)


# ---- Geometry ----


@dataclass(frozen=True)
class Resize(Transform):
    """Resizes to (height, width), or so that the shorter side is `size`."""

    size: Size | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True


@dataclass(frozen=True)
class RandomResize(Transform):
    """Resizes so that the shorter side is at least `min_size`, and less than `max_size`."""

    min_size: int
    max_size: int
    interpolation: Any = "bilinear"
    antialias: bool | None = True


@dataclass(frozen=True)
class CenterCrop(Transform):
    """Keeps the middle. A sample that is smaller is padded with zeros."""

    size: Size
    axes: Axes = None


@dataclass(frozen=True)
class RandomCrop(Transform):
    """Pads, and then keeps a part at random. Of a large volume, it reads only that part."""

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"
    axes: Axes = None


@dataclass(frozen=True)
class RandomForegroundCrop(Transform):
    """A RandomCrop that with probability `p` has some of the foreground in its middle half.

    That is where the first mask in its key, or else the field itself, is above zero as stored.
    """

    size: Size
    p: float = 0.5
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"
    axes: Axes = None


@dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Resizes a crop with a random share of the area, and a random ratio of width to height."""

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True


@dataclass(frozen=True)
class Pad(Transform):
    """Pads all sides alike, or by (across, down), or by (left, top, right, bottom)."""

    padding: Size
    fill: Fill = 0
    padding_mode: str = "constant"
    axes: Axes = None


@dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Mirrors left and right with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomVerticalFlip(Transform):
    """Mirrors top and bottom with probability `p`."""

    p: float = 0.5


@dataclass(frozen=True)
class RandomFlip(Transform):
    """Reverses each of the axes with probability `p`, each by its own toss."""

    axes: Axes = None
    p: float = 0.5


@dataclass(frozen=True)
class RandomRotation(Transform):
    """Turns counter-clockwise. With `expand`, the result is large enough for all of the image."""

    degrees: Spread
    interpolation: Any = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill | None = 0


@dataclass(frozen=True)
class RandomAffine(Transform):
    """Shears, scales, turns clockwise, and moves by up to `translate` of the width and height."""

    degrees: Spread
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Spread | None = None
    interpolation: Any = "nearest"
    fill: Fill | None = 0
    center: Sequence[float] | None = None


# ---- Colour ----


@dataclass(frozen=True)
class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue, in a random order."""

    brightness: Spread | None = None
    contrast: Spread | None = None
    saturation: Spread | None = None
    hue: Spread | None = None


@dataclass(frozen=True)
class Grayscale(Transform):
    """Gives gray in one channel, or the same in three."""

    num_output_channels: int = 1


@dataclass(frozen=True)
class RandomGrayscale(Transform):
    """Makes all channels gray with probability `p`."""

    p: float = 0.1


@dataclass(frozen=True)
class GaussianBlur(Transform):
    """Blurs over an odd number of pixels, or (across, down), with a random `sigma`."""

    kernel_size: Size
    sigma: float | Sequence[float] = (0.1, 2.0)


@dataclass(frozen=True)
class RandomErasing(Transform):
    """With probability `p`, fills a box with `value`, or with normal noise if that is "random"."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: InitVar[bool] = False


@dataclass(frozen=True)
class TrivialAugmentWide(Transform):
    """Does one of 14 changes of geometry or colour, at a random strength."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill | None = None


@dataclass(frozen=True)
class RandAugment(Transform):
    """Does `num_ops` of 14 changes of geometry or colour, at one strength."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Fill | None = None


# ---- Groups ----


@dataclass(frozen=True)
class RandomApply(Transform):
    """Does all of these with probability `p`, or else none. Together they must keep the shape."""

    transforms: Sequence[Transform]
    p: float = 0.5


@dataclass(frozen=True)
class Compose(Transform):
    """The same as a list of them."""

    transforms: Sequence[Transform]


# ---- Any array ----


@dataclass(frozen=True)
class ToDtype(Transform):
    """Converts to a type given by name, or as NumPy or PyTorch has it; or a dict of those by field.

    With `scale`, full brightness stays so: 1 for floats, and the highest value for integers.
    """

    dtype: Any
    scale: bool = False


@dataclass(frozen=True)
class Normalize(Transform):
    """(x - mean) / std, with one value for all or one for each place on the last axis."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: InitVar[bool] = False


@dataclass(frozen=True)
class Standardize(Transform):
    """Gives each sample, or each of its channels, a mean of 0 and a deviation of 1."""

    per_channel: bool = False


@dataclass(frozen=True)
class Clip(Transform):
    """Keeps values from `min` to `max`."""

    min: float | None = None
    max: float | None = None


@dataclass(frozen=True)
class Reshape(Transform):
    """Gives each sample another shape, in which one size may be -1."""

    shape: Size


@dataclass(frozen=True)
class ChannelsFirst(Transform):
    """Delivers (channels, height, width). Samples of (height, width) gain one channel.

    It sets the layout of the output, so it may stand anywhere after the last Reshape. With a
    `memory_format` of "channels_last" or `torch.channels_last`, only the strides change.
    """

    memory_format: Any = None


# ---- Labels and batches ----


@dataclass(frozen=True)
class OneHot(Transform):
    """Makes a label a float32 row, with `smoothing` of its weight spread over all classes.

    `num_classes` is by default that of the field's classes.
    """

    num_classes: int | None = None
    smoothing: float = 0.0


@dataclass(frozen=True, kw_only=True)
class _Mix:
    alpha: float = 1.0
    num_classes: int | None = None
    """By default, that of the field's classes."""
    labels_getter: str = "default"
    """The field of labels: by default "label", or else the only one that is a number."""


class MixUp(_Mix):
    """For a loader's `mix`: blends each sample, and its label, with the one before it."""


class CutMix(_Mix):
    """For a loader's `mix`: gives each image a box of the one before it, and blends the labels."""
