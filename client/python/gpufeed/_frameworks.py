"""How each framework takes a batch's arrays. None of them copies."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpufeed._array import Array
from gpufeed._checks import require
from gpufeed._errors import ArgumentError, DeviceError


class Route(NamedTuple):
    array_type: type[Array] | None
    """What `convert` is given. None means a DLPack capsule, which skips all Python code."""
    convert: Callable[[Any], Any] | None


def _torch(device: str) -> Route:
    torch = require("torch", 'framework="torch"')
    if device != "cpu" and not torch.backends.cuda.is_built():
        raise DeviceError(
            f"batches are on {device}, but this PyTorch is built for the CPU; install a build for "
            'CUDA, or pass device="cpu"'
        )
    return Route(None, torch.from_dlpack)


def _cupy(device: str) -> Route:
    if device == "cpu":
        raise DeviceError('CuPy needs a GPU, but batches are on the CPU; use framework="numpy"')
    return Route(Array, require("cupy", 'framework="cupy"').from_dlpack)


def _numpy(device: str) -> Route:
    if device != "cpu":
        raise ArgumentError(f'framework="numpy" means the CPU, not {device}')
    return Route(Array, np.asarray)


_ROUTES = {"torch": _torch, "cupy": _cupy, "numpy": _numpy}


def route_for(framework: str | None, device: str) -> Route:
    if framework is None:
        return Route(Array, None)
    if framework not in _ROUTES:
        known = ", ".join(map(repr, _ROUTES))
        raise ArgumentError(f"framework must be {known} or None, not {framework!r}")
    return _ROUTES[framework](device)
