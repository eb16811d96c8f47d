"""The step at which a fold's rows become an array."""

from __future__ import annotations

import contextlib
from typing import Any

import sklearn
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gpufeed import _core
from gpufeed._array import DLPACK_CUDA
from gpufeed._checks import find_device, require
from gpufeed._errors import ArgumentError, ViewError
from gpufeed._field import Field
from gpufeed._rows import as_array

_BATCH_BYTES = 8 << 20
_BATCH_SIZE_MAX = 4096


class ToDevice(TransformerMixin, BaseEstimator):
    """A pipeline's first step: turns rows of `ds[name]` into an array on the dataset's device.

    Until here a fold is only a list of rows, so all workers of a search share one cached copy. The
    result is the step's own, and later steps may write to it. Other arrays are copied there too.

    Args:
        framework: "cupy", "torch" or "numpy". By default CuPy on a GPU, and NumPy on the CPU.
        dtype: The name of a type to convert to. scikit-learn's steps turn integers into float64.
    """

    # A saved pipeline names it, so it must be public.
    __module__ = "gpufeed.sklearn"

    def __init__(self, framework: str | None = None, dtype: str | None = None) -> None:
        self.framework = framework
        self.dtype = dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def fit(self, X: Any, y: Any = None) -> ToDevice:
        self.device_ = X.device if isinstance(X, Field) else find_device(None)
        self.framework_ = self.framework or ("numpy" if self.device_ == "cpu" else "cupy")
        allowed = ("torch", "numpy" if self.device_ == "cpu" else "cupy")
        if self.framework_ not in allowed:
            raise ArgumentError(f"on {self.device_}, framework must be one of {allowed}")
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if self.framework_ != "numpy" and not sklearn.get_config()["array_api_dispatch"]:
            raise ArgumentError(
                "scikit-learn's steps would not keep the features on the device; set "
                "SCIPY_ARRAY_API=1, and call sklearn.set_config(array_api_dispatch=True)"
            )
        xp = require(self.framework_, "ToDevice")
        dtype = self.dtype and getattr(xp, self.dtype, None)
        if self.dtype and dtype is None:
            raise ArgumentError(f"{self.framework_} has no type named {self.dtype!r}")

        place = {"device": self.device_} if self.framework_ == "torch" else {}
        with contextlib.ExitStack() as stack:
            if self.framework_ == "cupy":
                stack.enter_context(xp.cuda.Device(int(self.device_.removeprefix("cuda:"))))
            if isinstance(X, Field):
                return xp.asarray(self._gather(X, xp, place), dtype=dtype)
            if self.framework_ == "torch":
                return xp.asarray(X, dtype=dtype, copy=True, **place)
            return xp.array(X, dtype=dtype)

    def _gather(self, field: Field, xp: Any, place: dict[str, str]) -> Any:
        if field.device != self.device_:
            raise ArgumentError(
                f"X is on {field.device}, but the pipeline was fitted on {self.device_}; open the "
                f'dataset with device="{self.device_}"'
            )
        try:
            whole = xp.from_dlpack(field._whole()._view())
        except ViewError:
            return self._gather_by_loader(field, xp, place)
        rows = whole[xp.asarray(as_array(field._rows), **place)]
        kind, ordinal = field.__dlpack_device__()
        if kind == DLPACK_CUDA:
            # The view is unmapped on return, so the kernel that reads it must have ended.
            _core.wait(ordinal)
        return rows

    def _gather_by_loader(self, field: Field, xp: Any, place: dict[str, str]) -> Any:
        """The same copy, for a user who may have no view or a field that the device cannot hold."""
        if None in field.shape:
            raise ArgumentError(
                f"the samples of field {field.name!r} may differ in shape, so they are not "
                "features; use a loader that makes them one size, or numpy()"
            )
        size = min(max(_BATCH_BYTES // max(field[0].nbytes, 1), 1), _BATCH_SIZE_MAX)
        fold = field.dataset._with_rows(field._rows)
        with fold.loader(
            size, shuffle=False, fields=[field.name], framework=self.framework_
        ) as loader:
            rows = xp.empty(field.shape, dtype=loader.peek()[field.name].dtype, **place)
            for number, batch in enumerate(loader):
                rows[number * size : (number + 1) * size] = batch[field.name]
        return rows
