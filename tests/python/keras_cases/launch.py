"""Runs files of cases in a pytest of their own, which can import one framework alone.

Keras has one back end to a process, TensorFlow and JAX do not survive a fork, and frameworks that
are built for different releases of CUDA cannot share a process.
"""

import importlib.machinery
import importlib.metadata
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

FRAMEWORKS = {"tensorflow", "jax", "torch"}


def _tensorflow_has_cuda():
    return any(importlib.metadata.distributions(name="nvidia-cublas-cu12"))


def run_cases(pattern, framework, device, needs=()):
    # Not at the top, since this file is also run as a program, from another folder.
    from support import gpu_is_simulated

    if device == "cuda" and gpu_is_simulated():
        pytest.skip("the GPU is simulated")
    for package in (framework, *needs):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")

    if device == "cuda" and framework == "tensorflow" and not _tensorflow_has_cuda():
        pytest.skip("tensorflow[and-cuda] is not installed")

    environment = os.environ | {
        "KERAS_BACKEND": framework,
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    markers = "gpu or real_gpu"
    if device == "cpu":
        markers = f"not ({markers})"
        environment |= {
            "CUDA_VISIBLE_DEVICES": "",
            "JAX_PLATFORMS": "cpu",
            "JAX_NUM_CPU_DEVICES": "2",
            # The models are tiny, so compiling and idle threads take most of the time.
            "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
            "OMP_NUM_THREADS": "1",
        }
    files = sorted(Path(__file__).parent.glob(pattern))
    assert files
    command = [sys.executable, __file__, "-q", "-p", "no:cacheprovider", "-m", markers, *files]
    assert subprocess.run(command, env=environment).returncode == 0, "see the captured output"


class OneFrameworkFinder(importlib.machinery.PathFinder):
    """Frameworks import each other where they can."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name in FRAMEWORKS - {os.environ["KERAS_BACKEND"]}:
            return None
        return super().find_spec(name, path, target)


if __name__ == "__main__":
    sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = OneFrameworkFinder
    sys.exit(pytest.main())
