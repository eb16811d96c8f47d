"""How each framework takes a batch's arrays, and in which types. None of them copies."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpufeed._array import Array
from gpufeed._batch import Batch
from gpufeed._checks import require
from gpufeed._errors import ArgumentError, DeviceError, warn
from gpufeed._options import Options
from gpufeed._retyping import retyped

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset


class Route(NamedTuple):
    array_type: type[Array] | None
    """What `convert` is given. None means a DLPack capsule, which skips all Python code."""
    convert: Callable[[Any], Any] | None
    join: Callable[[int], None] | None = None
    """Makes a CUDA stream wait for the framework's work, in place of a fence on all streams."""


Substitutes = Mapping[str, str | None]
"""For a type that the framework does not keep, the type to deliver, or None if there is none."""


def _ordinal(device: str) -> int:
    return int(device.removeprefix("cuda:"))


def _refuse_device(device: str, problem: str) -> DeviceError:
    return DeviceError(f'batches are on {device}, but {problem}, or pass device="cpu"')


@functools.cache
def _warn_once(framework: str, setting: str) -> None:
    warn(
        f"{framework} takes most of the GPU's memory when it starts, which leaves little for "
        f"gpufeed's cache and for other trainers; set {setting} before importing it"
    )


def _torch(device: str) -> tuple[Route, Substitutes]:
    torch = require("torch", 'framework="torch"')
    if device != "cpu" and not torch.backends.cuda.is_built():
        raise _refuse_device(device, "this PyTorch is built for the CPU; install a build for CUDA")
    return Route(None, torch.from_dlpack), {}


def _cupy(device: str) -> tuple[Route, Substitutes]:
    if device == "cpu":
        raise DeviceError('CuPy needs a GPU, but batches are on the CPU; use framework="numpy"')
    return Route(Array, require("cupy", 'framework="cupy"').from_dlpack), {"bfloat16": None}


def _numpy(device: str) -> tuple[Route, Substitutes]:
    if device != "cpu":
        raise ArgumentError(f'framework="numpy" means the CPU, not {device}')
    return Route(Array, np.asarray), {"bfloat16": None}


def _tensorflow(device: str) -> tuple[Route, Substitutes]:
    tf = require("tensorflow", 'framework="tensorflow"')
    if device != "cpu":
        # TensorFlow reads DLPack's device number as a place in this list.
        gpus = tf.config.get_visible_devices("GPU")
        ordinal = _ordinal(device)
        if not gpus:
            raise _refuse_device(device, "TensorFlow sees no GPU; install tensorflow[and-cuda]")
        if ordinal >= len(gpus) or not gpus[ordinal].name.endswith(f":{ordinal}"):
            raise _refuse_device(
                device, "TensorFlow numbers its GPUs otherwise; choose with CUDA_VISIBLE_DEVICES"
            )
        if not (
            os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH") == "true"
            or tf.config.experimental.get_memory_growth(gpus[ordinal])
            or tf.config.get_logical_device_configuration(gpus[ordinal])
        ):
            _warn_once("TensorFlow", "TF_FORCE_GPU_ALLOW_GROWTH=true")
    # It takes int32 tensors to be in host memory, wherever they are.
    return Route(None, tf.experimental.dlpack.from_dlpack), {"int32": "int64"}


@functools.cache
def _register_batch_with_jax(jax: Any) -> None:
    def flatten(batch: Batch) -> tuple[list[Any], tuple[str, ...]]:
        return list(batch.values()), tuple(batch)

    jax.tree_util.register_pytree_node(
        Batch, flatten, lambda names, values: Batch(zip(names, values, strict=True))
    )


@functools.cache
def _jax_join(jax: Any, gpu: Any) -> Callable[[int], None]:
    """XLA captures graphs as it runs, so a fence on all streams from another thread would break it.

    It runs computations in order, so the result of a new one is ready only after all earlier ones.
    """
    with jax.ensure_compile_time_eval():
        zero = jax.device_put(np.zeros(1, np.float32), gpu)
    negate = jax.jit(jax.numpy.negative)

    def join(stream: int) -> None:
        negate(zero).__dlpack__(stream=stream)

    return join


def _jax(device: str) -> tuple[Route, Substitutes]:
    jax = require("jax", 'framework="jax"')
    _register_batch_with_jax(jax)
    join = None
    if device != "cpu":
        settings = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")
        if not (
            os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "").lower() in ("false", "0")
            or os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") == "platform"
            or any(setting in os.environ for setting in settings)
        ):
            _warn_once("JAX", "XLA_PYTHON_CLIENT_PREALLOCATE=false")
        gpus = {gpu.local_hardware_id: gpu for gpu in jax.local_devices() if gpu.platform == "gpu"}
        if not gpus:
            raise _refuse_device(device, "JAX sees no GPU; install jax[cuda13] or jax[cuda12]")
        if _ordinal(device) not in gpus:
            raise _refuse_device(device, f"JAX has cuda:{min(gpus)}; ask for that device")
        join = _jax_join(jax, gpus[_ordinal(device)])

    narrowed = {"int64": "int32", "uint64": "uint32", "float64": "float32", "complex128": None}
    route = Route(Array, functools.partial(jax.dlpack.from_dlpack, copy=False), join)
    return route, {} if jax.config.jax_enable_x64 else narrowed


_FRAMEWORKS = {
    "tensorflow": _tensorflow,
    "jax": _jax,
    "torch": _torch,
    "cupy": _cupy,
    "numpy": _numpy,
}


def prepare(framework: str | None, dataset: Dataset, options: Options) -> tuple[Route, Options]:
    """The route into a framework, and options that make the daemon deliver types that it keeps."""
    if framework is None:
        return Route(Array, None), options
    if not isinstance(framework, str) or framework not in _FRAMEWORKS:
        known = ", ".join(map(repr, _FRAMEWORKS))
        raise ArgumentError(f"framework must be {known} or None, not {framework!r}")
    route, substitutes = _FRAMEWORKS[framework](options.device)
    strided = [link for link in options.transforms if b"last" in link.text(b"memory_format")]
    if strided and framework == "tensorflow":
        raise ArgumentError(
            f"field {os.fsdecode(strided[0].field)!r}: ChannelsFirst: TensorFlow has no strided "
            "tensors; leave out memory_format"
        )
    if options.stream:
        route = route._replace(join=None)
    return route, retyped(options, dataset, framework, substitutes)
