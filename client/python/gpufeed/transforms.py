"""Transforms that run in the daemon, with torchvision's names, arguments and defaults.

They see samples as those are stored: (height, width, channels) or (height, width). A chain is
checked when its loader is made, and runs in as few passes over memory as give the same result.
"""

import dataclasses
import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpufeed._errors import ArgumentError

__all__ = [
    "CenterCrop",
    "ChannelsFirst",
    "Normalize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "ToDtype",
    "Transform",
]

_PILLOW_FILTERS = dict(enumerate(["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]))

Size = int | Sequence[int]

# A name, then numbers or a word.
Argument = tuple[bytes, tuple[float, ...], bytes]


@dataclasses.dataclass(frozen=True)
class Transform:
    """The base of all transforms. Each only describes work, which the daemon checks and does."""

    @property
    def name(self) -> str:
        return type(self).__name__

    def arguments(self) -> tuple[Argument, ...]:
        values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        # In torchvision, None turns antialiasing off.
        if values.get("antialias", True) is None:
            values["antialias"] = False
        return tuple(self._encode(*item) for item in values.items() if item[1] is not None)

    def _encode(self, name: str, value: Any) -> Argument:
        if isinstance(value, enum.Enum):
            value = value.name.lower()
        elif name == "interpolation" and isinstance(value, int):
            value = _PILLOW_FILTERS.get(value, str(value))
        if isinstance(value, str):
            return name.encode(), (), value.encode()
        try:
            numbers = np.asarray(value, np.float64).ravel()
        except (TypeError, ValueError):
            raise ArgumentError(f"{self.name}: {name} must be numbers, not {value!r}") from None
        return name.encode(), tuple(numbers.tolist()), b""


@dataclasses.dataclass(frozen=True)
class Resize(Transform):
    """Resizes to (height, width), or so that the shorter side is `size`. Antialiased, as Pillow."""

    size: Size | None
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool = True


@dataclasses.dataclass(frozen=True)
class CenterCrop(Transform):
    """Keeps the middle. An image that is smaller is padded with zeros."""

    size: Size


@dataclasses.dataclass(frozen=True)
class RandomResizedCrop(Transform):
    """Resizes a crop with a random share of the area, and a random ratio of width to height."""

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool = True


@dataclasses.dataclass(frozen=True)
class RandomHorizontalFlip(Transform):
    """Mirrors left and right with probability `p`."""

    p: float = 0.5


@dataclasses.dataclass(frozen=True)
class ToDtype(Transform):
    """Converts to a type given by name, or as NumPy or PyTorch has it.

    With `scale`, integers go to floats from 0 to 1, and such floats to integers of 8 or 16 bits.
    """

    dtype: Any
    scale: bool = False

    def _encode(self, name: str, value: Any) -> Argument:
        if name == "dtype":
            is_numpy = isinstance(value, type | np.dtype)
            value = np.dtype(value).name if is_numpy else str(value).removeprefix("torch.")
        return super()._encode(name, value)


@dataclasses.dataclass(frozen=True)
class Normalize(Transform):
    """(x - mean) / std, with one value for all or one for each place on the last axis."""

    mean: float | Sequence[float]
    std: float | Sequence[float]
    inplace: dataclasses.InitVar[bool] = False
    """Accepted as torchvision does; nothing is ever copied for it."""


@dataclasses.dataclass(frozen=True)
class ChannelsFirst(Transform):
    """Delivers (channels, height, width). Samples of (height, width) gain one channel.

    It sets the layout of the output, so it may stand anywhere in the chain.
    """
