"""gpufeed.sklearn. The cases run in a process of their own, since settings precede imports."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("scikeras"), reason="SciKeras is not installed")
def test_cases(tmp_path):
    environment = {
        "KERAS_BACKEND": "jax",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        **os.environ,
        "SCIPY_ARRAY_API": "1",
        # Fits are compared across devices, and a GPU would otherwise multiply in TF32.
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",
    }
    if environment["KERAS_BACKEND"] != "tensorflow":
        # SciKeras imports TensorFlow if it can, which costs each worker many seconds.
        (tmp_path / "tensorflow.py").write_text("raise ImportError('hidden from this test')\n")
        paths = [str(tmp_path), os.environ.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    cases = Path(__file__).with_name("sklearn_cases.py")
    subprocess.run([sys.executable, "-m", "pytest", "-q", cases], env=environment, check=True)
