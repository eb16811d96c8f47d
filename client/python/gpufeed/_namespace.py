"""The array namespace of a Field: NumPy's, except that `take` picks rows without reading them.

scikit-learn makes a fold's indices in the namespace of X, on X's device, and takes rows with them.
Here the indices stay on the host, whatever device is named.
"""

from typing import Any

import numpy as np

from gpufeed._errors import ArgumentError


def take(array: Any, indices: Any, /, *, axis: int | None = None) -> Any:
    """`array` is a Field, or one of the NumPy arrays that this namespace makes."""
    if isinstance(array, np.ndarray):
        return np.take(array, indices, axis=axis)
    if axis != 0:
        raise ArgumentError("only rows are taken of a field; put ToDevice() first in the pipeline")
    return array[indices]


def asarray(value: Any, /, *, device: object = None, **options: Any) -> Any:
    return np.asarray(value, **options)


from_dlpack = asarray


def arange(*arguments: Any, device: object = None, **options: Any) -> Any:
    return np.arange(*arguments, **options)


class _Info:
    def dtypes(self, *, device: object = None, kind: Any = None) -> Any:
        return np.__array_namespace_info__().dtypes(kind=kind)


__array_namespace_info__ = _Info


def __getattr__(name: str) -> Any:
    return getattr(np, name)
