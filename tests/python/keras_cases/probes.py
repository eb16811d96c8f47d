"""Where a framework's tensors lie, and whether any has been to NumPy."""

import contextlib
import os
import sys
from unittest import mock

import gpufeed
from gpufeed import _core

FRAMEWORK = os.environ["KERAS_BACKEND"]


def place_of(tensor):
    """The address, and "cpu" or "cuda"."""
    if FRAMEWORK == "torch":
        return tensor.data_ptr(), tensor.device.type
    if FRAMEWORK == "jax":
        return tensor.unsafe_buffer_pointer(), "cuda" if tensor.device.platform == "gpu" else "cpu"
    capsule = sys.modules["tensorflow"].experimental.dlpack.to_dlpack(tensor)
    return _core.describe_capsule(capsule)[0], "cuda" if "GPU" in tensor.backing_device else "cpu"


def assert_in_slots(tensor, loader, device):
    address, actual_device = place_of(tensor)
    assert actual_device == device
    assert any(start <= address < start + size for start, size in loader.stats()["segments"])


@contextlib.contextmanager
def tripwire(sample_shape):
    """Yields a list of the ways by which batches of such samples go to NumPy."""
    doors = [(gpufeed.Array, name) for name in ("numpy", "_copy_to", "__array__")]
    if FRAMEWORK == "tensorflow":
        from tensorflow.python.framework.ops import _EagerTensorBase
        from tensorflow.python.ops.script_ops import FuncRegistry

        doors += [(FuncRegistry, "_convert"), (_EagerTensorBase, "_numpy")]
    elif FRAMEWORK == "jax":
        doors += [(type(sys.modules["jax"].numpy.zeros(1)), "__array__")]
    else:
        doors += [(sys.modules["torch"].Tensor, "numpy")]
    trips = []

    def watched(owner, name):
        original = getattr(owner, name)

        def watch(value, *arguments, **options):
            if tuple(getattr(value, "shape", ()))[1:] == sample_shape:
                trips.append(name)
            return original(value, *arguments, **options)

        return staticmethod(watch) if name == "_convert" else watch

    with contextlib.ExitStack() as stack:
        for owner, name in doors:
            stack.enter_context(mock.patch.object(owner, name, watched(owner, name)))
        yield trips
