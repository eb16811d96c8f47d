"""Memory of the daemon's, mapped into this process."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpufeed import _advice, _core
from gpufeed._checks import HOST, device_name, require
from gpufeed._errors import ArgumentError, ViewError

DLPACK_CPU = 1
DLPACK_CUDA = 2


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        # Importing it teaches NumPy the name.
        require("ml_dtypes", "bfloat16 in NumPy")
    return np.dtype(name)


def public_dtype(name: str) -> np.dtype[Any] | str:
    """NumPy has no bfloat16 of its own, so that stays a name. A dtype equals its name too."""
    return name if name == "bfloat16" else np.dtype(name)


class Layout(NamedTuple):
    address: int
    device: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    read_only: bool


class Array(_core.Array):
    """One field of a batch, for any framework to take through DLPack or an array interface.

    Its contents are complete, so a consumer needs no stream ordering. They stay as they are for as
    long as it, or anything made from it, is referenced or read by GPU work that is queued.
    """

    __slots__ = ("__weakref__",)

    def _described(self) -> Layout:
        return Layout(*self._layout())

    @property
    def shape(self) -> tuple[int, ...]:
        return self._described().shape

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """A NumPy dtype, or the string "bfloat16"."""
        return public_dtype(self._described().dtype)

    @property
    def device(self) -> str:
        return device_name(self._described().device)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"gpufeed.Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in _advice.ARRAY_ATTRIBUTES]

    def __reduce__(self) -> Any:
        raise ArgumentError("a gpufeed.Array cannot be pickled or copied; use its numpy()")

    def numpy(self) -> NDArray[Any]:
        """A copy on the host."""
        layout = self._described()
        copy = np.empty(layout.shape, numpy_dtype(layout.dtype))
        self._copy_to(copy.ctypes.data)
        return copy

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._layout()[1]
        return (DLPACK_CPU, 0) if device == HOST else (DLPACK_CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        own = self.__dlpack_device__()
        wanted = own if dl_device is None else (int(dl_device[0]), int(dl_device[1]))
        # On a GPU any stream will do, since the contents are complete.
        if stream is not None and (not isinstance(stream, int) or stream < -1):
            raise ArgumentError(
                f"stream must be None, -1 or a CUDA stream's handle, not {stream!r}"
            )
        if stream not in (None, -1) and wanted[0] == DLPACK_CPU:
            raise ViewError(f"an array on the CPU has no stream, so stream cannot be {stream}")
        if wanted not in (own, (DLPACK_CPU, 0)):
            raise ViewError(f"an array on {self.device} cannot be exported to device {wanted}")
        if wanted != own and copy is False:
            raise ViewError(f"an array on {self.device} cannot reach the CPU without a copy")

        exported = self
        if copy or wanted != own:
            exported = self._clone(HOST if wanted[0] == DLPACK_CPU else wanted[1])
        return exported._export(max_version is not None and max_version[0] >= 1)

    def _interface(self, on_host: bool) -> dict[str, Any]:
        layout = self._described()
        # AttributeError, because consumers choose between the protocols with hasattr.
        if (layout.device == HOST) != on_host:
            raise AttributeError(f"the array is on {self.device}")
        if layout.dtype == "bfloat16":
            raise AttributeError("the array interfaces have no bfloat16; use DLPack")
        dtype = np.dtype(layout.dtype)
        row_bytes = layout.strides[1] * layout.shape[1] if len(layout.shape) > 1 else dtype.itemsize
        return {
            "version": 3,
            "data": (layout.address, layout.read_only),
            "shape": layout.shape,
            "strides": None if layout.strides[0] == row_bytes else layout.strides,
            "typestr": dtype.str,
            "descr": [("", dtype.str)],
        }

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._interface(on_host=False), "stream": None}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return self._interface(on_host=True)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """NumPy comes here only if there is no array interface, and would otherwise box self."""
        # TensorFlow comes here first.
        if hasattr(self, "__array_interface__"):
            return np.array(self, dtype) if copy else np.asarray(self, dtype)
        raise ArgumentError(
            f"NumPy cannot map {self.dtype} on {self.device}; numpy() makes a copy on the host"
        )


_advice.explain_attributes(Array, "a gpufeed.Array", _advice.ARRAY_ATTRIBUTES)
