"""Finding where another library's array lies, without copying it."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpufeed import _core
from gpufeed._array import DLPACK_CPU, DLPACK_CUDA
from gpufeed._checks import HOST
from gpufeed._errors import ArgumentError, DataError, Error

_DLPACK_PINNED = 3
_DLPACK_MANAGED = 13
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DLPACK_BOOL = 6
_IMAGE_PACKINGS = {"rgb": 1, "gray": 2}


class Foreign(NamedTuple):
    address: int
    device: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    owner: object
    """Keeps the memory alive."""
    classes: tuple[str, ...] = ()
    """What the numbers stand for, if the array held strings."""
    ends: bytes | None = None
    """Of samples that lie end to end along the first axis."""
    packing: int = 0
    applies_exif: bool = False
    write: Callable[[int, int, int], None] | None = None
    """Stands in for the address; see Made."""


class Made(NamedTuple):
    """Rows that are made as they are published."""

    dtype: str
    shape: tuple[int, ...]
    write: Callable[[int, int, int], None]
    """Takes the first row, their count, and the address to write them to."""


class Codes(NamedTuple):
    """Numbers that stand for names. -1 is a missing one."""

    codes: np.ndarray[Any, Any]
    classes: tuple[str, ...]


class Ragged(NamedTuple):
    """Rows of many lengths, end to end along the first axis of `values`."""

    values: np.ndarray[Any, Any]
    offsets: np.ndarray[Any, Any]
    """Where each begins, and where the last ends."""


class Images(NamedTuple):
    """The bytes of image files, end to end."""

    data: np.ndarray[Any, Any]
    offsets: np.ndarray[Any, Any]
    mode: str = "rgb"
    exif: bool = False


def is_array(value: object) -> bool:
    protocols = ("__dlpack__", "__cuda_array_interface__", "__array_interface__", "__array__")
    return any(hasattr(type(value), name) or hasattr(value, name) for name in protocols)


def _from_numpy(name: str, array: np.ndarray[Any, Any]) -> Foreign:
    if np.ma.is_masked(array):
        raise ArgumentError(f"field {name!r} is masked, and the mask would be lost; use filled()")
    if array.dtype.kind == "O" and array.size and all(isinstance(item, str) for item in array.flat):
        array = array.astype(str)
    classes: tuple[str, ...] = ()
    if array.dtype.kind in "UST":
        labels, codes = np.unique(array, return_inverse=True)
        classes = tuple(np.char.decode(labels) if array.dtype.kind == "S" else map(str, labels))
        array = codes.astype(np.int64).reshape(array.shape)
    if array.dtype.kind == "O":
        raise DataError(
            f"field {name!r} holds Python objects, text with gaps, or rows of unequal length; give "
            "numbers of one shape, or strings"
        )
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    address = array.ctypes.data
    return Foreign(address, HOST, array.dtype.name, array.shape, array.strides, array, classes)


def _from_packed(name: str, values: Any, offsets: np.ndarray[Any, Any]) -> Foreign:
    located = _from_numpy(name, np.ascontiguousarray(values[offsets[0] : offsets[-1]]))
    ends = np.asarray(offsets[1:] - offsets[0], np.int64)
    return located._replace(strides=None, ends=ends.tobytes())


def _from_images(name: str, images: Images) -> Foreign:
    mode = str(images.mode).lower()
    if mode not in _IMAGE_PACKINGS:
        raise ArgumentError(
            f'the mode of a table\'s images is "rgb" or "gray", not {images.mode!r}'
        )
    located = _from_packed(name, images.data, images.offsets)
    return located._replace(packing=_IMAGE_PACKINGS[mode], applies_exif=bool(images.exif))


def _from_dlpack(name: str, value: Any) -> Foreign:
    capsule = value.__dlpack__()
    address, (kind, ordinal), (code, bits, lanes), shape, strides = _core.describe_capsule(capsule)
    if kind not in (DLPACK_CPU, _DLPACK_PINNED, DLPACK_CUDA, _DLPACK_MANAGED):
        raise ArgumentError(f"field {name!r} is neither in host memory nor on an NVIDIA GPU")
    if lanes != 1 or not (code in _DLPACK_KINDS or code == _DLPACK_BOOL):
        raise ArgumentError(f"field {name!r} has the type {value.dtype}, which is not supported")
    if strides is not None:
        # CuPy divides a negative stride as if it were unsigned. Wrapping the product undoes that.
        strides = tuple(ctypes.c_int64(stride * bits // 8).value for stride in strides)
    return Foreign(
        address,
        ordinal if kind in (DLPACK_CUDA, _DLPACK_MANAGED) else HOST,
        "bool" if code == _DLPACK_BOOL else f"{_DLPACK_KINDS[code]}{bits}",
        shape,
        strides,
        capsule,
    )


def _from_cuda_interface(name: str, value: Any) -> Foreign:
    interface = value.__cuda_array_interface__
    dtype = np.dtype(interface["typestr"])
    if interface.get("mask") is not None or not dtype.isnative:
        raise ArgumentError(f"field {name!r} is masked or big-endian, which is not supported")
    address = interface["data"][0]
    device = _core.device_of(address) if address else _core.find_device("cuda")
    strides = interface.get("strides")
    shape = tuple(interface["shape"])
    return Foreign(address, device, dtype.name, shape, tuple(strides) if strides else None, value)


def locate(name: str, value: Any) -> Foreign:
    """The C layer waits for all of the GPU's streams, so no stream needs naming here."""
    try:
        if (categories := getattr(getattr(value, "dtype", None), "categories", None)) is not None:
            codes = np.asarray(getattr(value, "cat", value).codes, np.int64)
            value = Codes(codes, tuple(map(str, categories)))
        if isinstance(value, Codes):
            return _from_numpy(name, value.codes)._replace(classes=value.classes)
        if isinstance(value, Made):
            return Foreign(0, HOST, value.dtype, value.shape, None, None, write=value.write)
        if isinstance(value, Ragged):
            return _from_packed(name, *value)
        if isinstance(value, Images):
            return _from_images(name, value)
        if isinstance(value, np.ndarray):
            return _from_numpy(name, value)
        if getattr(value, "requires_grad", False):
            value = value.detach()
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(name, value)
        if hasattr(value, "__cuda_array_interface__"):
            return _from_cuda_interface(name, value)
        return _from_numpy(name, np.asarray(value))
    except Error:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise DataError(f"field {name!r} cannot be taken as an array: {error}") from error
