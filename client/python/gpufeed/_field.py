"""ds[name]: one field of every sample."""

from __future__ import annotations

import math
import os
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gpufeed import _advice, _core, _namespace
from gpufeed._array import DLPACK_CPU, DLPACK_CUDA, Array, numpy_dtype
from gpufeed._errors import ArgumentError, ViewError
from gpufeed._rows import Rows, packed, pick_row, pick_rows

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

# numpy() reads so much at a time, so that it needs little of the daemon's budget.
_READ_BYTES = 8 << 20
_READ_ROWS = 1 << 16
_READ_IMAGES = 16
_READ_PADDED = 256

_COPY_ADVICE = (
    "numpy() makes a copy on the host. In scikit-learn, labels need that, and for features "
    "gpufeed.sklearn.ToDevice() must come first in the pipeline"
)


class Field:
    """A whole field, or some of its rows. Nothing is read until it is used.

    Through DLPack and the array interfaces it is a read-only view of the daemon's cache on the
    dataset's device. Writing to a view on the GPU is a CUDA fault in the writer.
    """

    def __init__(self, dataset: Dataset, name: str, rows: Rows) -> None:
        self.dataset = dataset
        self.name = name
        self._rows = rows
        self._mapped: Array | None = None

    @property
    def shape(self) -> tuple[int | None, ...]:
        return (len(self), *self.dataset.fields[self.name].shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> np.dtype[Any] | str:
        return self.dataset.fields[self.name].dtype

    @property
    def classes(self) -> list[str] | None:
        """What its numbers stand for, if they are codes for text or a folder's labels."""
        own = self.dataset._field_classes.get(self.name)
        return list(own) if own else self.dataset.classes if self.name == "label" else None

    @property
    def device(self) -> str:
        return self.dataset.device

    def __array_namespace__(self, api_version: str | None = None) -> ModuleType:
        """Just enough of the array API for scikit-learn's splitters to take rows of a field."""
        return _namespace

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"gpufeed.Field({self.name!r}, shape={self.shape}, dtype={self.dtype})"

    def __eq__(self, other: object) -> bool:
        # A mask is meant, and a quiet False would pass for one.
        if isinstance(other, int | float | np.number):
            raise ArgumentError(f"a field does no arithmetic; compare ds[{self.name!r}].numpy()")
        return self is other

    __hash__ = object.__hash__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                return object.__getattribute__(self, name)
            raise _advice.no_attribute("a field", name, "its numpy() is a NumPy array")

    def __reduce__(self) -> Any:
        return Field, (self.dataset, self.name, self._rows)

    def __getitem__(self, key: Any) -> Any:
        """For a number, that row as a NumPy copy. For a slice, list or mask, a Field of them."""
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, int | np.integer):
            return self._read(np.array([pick_row(self._rows, int(key))])).numpy()[0]
        if isinstance(key, tuple):
            raise ArgumentError(
                "a field is indexed by rows alone: a number, a slice, a list of numbers or a mask; "
                "its numpy() takes any index"
            )
        return Field(self.dataset, self.name, pick_rows(self._rows, key))

    def _is_whole(self) -> bool:
        return isinstance(self._rows, range) and self._rows == self.dataset._all_rows

    def _whole(self) -> Field:
        """All rows of the dataset as it was opened, which `_rows` counts in."""
        return Field(self.dataset, self.name, self.dataset._all_rows)

    def _read(self, rows: Rows) -> Array:
        handle = self.dataset._open_handle()
        return _core.read(handle, os.fsencode(self.name), packed(rows), Array)[0]

    def numpy(self) -> NDArray[Any]:
        """A copy on the host, wherever the rows are. Images must all be of one size.

        Rows whose length varies are padded to the longest.
        """
        if self.dataset._is_padded(self.name):
            return self._padded()
        dtype = numpy_dtype(str(self.dtype))
        shape = tuple(size for size in self.shape[1:] if size is not None)
        step = min(max(_READ_BYTES // max(math.prod(shape) * dtype.itemsize, 1), 1), _READ_ROWS)
        if None in self.shape:
            shape = self[0].shape if len(self) else (0, 0, *shape)
            step = _READ_IMAGES

        copy = np.empty((len(self), *shape), dtype)
        for first in range(0, len(self), step):
            piece = self._read(self._rows[first : first + step])
            if piece.shape[1:] != shape:
                raise ArgumentError(
                    f"field {self.name!r} has samples of shape {shape} and {piece.shape[1:]}, so "
                    "they make no one array; index them one by one, or use a loader with Resize"
                )
            piece._copy_to(copy[first:].ctypes.data)
        return copy

    def _padded(self) -> NDArray[Any]:
        pieces = [
            self._read(self._rows[first : first + _READ_PADDED]).numpy()
            for first in range(0, len(self), _READ_PADDED)
        ]
        longest = max((piece.shape[1] for piece in pieces), default=0)
        item = tuple(size for size in self.shape[1:] if size is not None)
        copy = np.zeros((len(self), longest, *item), numpy_dtype(str(self.dtype)))
        for number, piece in enumerate(pieces):
            copy[number * _READ_PADDED :][: len(piece), : piece.shape[1]] = piece
        return copy

    def _view(self) -> Array:
        # Kept, because the array interfaces hand out an address and leave its life to this object.
        if self._mapped is None:
            rows = self._rows
            if not isinstance(rows, range) or rows.step < 0:
                raise ViewError(
                    f"these rows of field {self.name!r} are not a rising slice, so they are not "
                    f"one view of the cache; {_COPY_ADVICE}"
                )
            handle = self.dataset._open_handle()
            whole = _core.view(handle, os.fsencode(self.name), self.dataset.device, Array)
            self._mapped = whole._slice(rows.start, len(rows), rows.step)
        return self._mapped

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, ordinal = self.dataset.device.partition(":")
        return (DLPACK_CPU, 0) if kind == "cpu" else (DLPACK_CUDA, int(ordinal))

    def __dlpack__(self, **arguments: Any) -> Any:
        return self._view().__dlpack__(**arguments)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.dataset.device == "cpu":
            raise AttributeError("the field is on the CPU")
        return self._view().__cuda_array_interface__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self.dataset.device != "cpu":
            raise AttributeError("the field is on a GPU")
        return self._view().__array_interface__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """NumPy comes here only if there is no array interface, and would otherwise iterate."""
        # TensorFlow comes here first.
        if hasattr(self, "__array_interface__"):
            return self._view().__array__(dtype, copy)
        raise ArgumentError(
            f"NumPy cannot map field {self.name!r}, which is {self.dtype} on "
            f"{self.dataset.device}; {_COPY_ADVICE}"
        )
