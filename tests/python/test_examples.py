"""The examples run as a user runs them."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from generated import import_messages
from support import noise

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, needs=()):
    for package in needs:
        if not find_spec(package):
            pytest.skip(f"{package} is not installed")
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.real_gpu
@pytest.mark.parametrize(
    ("name", "package"),
    [("decay_fit.py", "cupy"), ("decay_fit_numba.py", "numba"), ("decay_fit_pycuda.py", "pycuda")],
)
def test_the_decay_fit_agrees_with_scipy(name, package):
    output = run_example(name, "--shape", 9, 11, 7, needs=("cupy", "scipy", package))
    assert output.count("SciPy's") == 5
    assert "fitted 693 voxels" in output


@pytest.mark.real_gpu
def test_the_raw_client_pulls_an_epoch(publish, tmp_path, monkeypatch):
    folder = Path(import_messages(tmp_path).__file__).parent
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    # Enough for slots to be used again, and for a short last batch.
    data = {"x": noise((20_001, 32, 32)), "y": np.arange(20_001)}
    dataset = publish(data, device="cuda")
    assert run_example("raw_client.py", dataset._name, needs=["cupy"]).splitlines() == [
        f"the sum of {name} is {float(array.sum())}" for name, array in data.items()
    ]


def test_the_language_model_learns(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    output = run_example("language_model.py", "--steps", 40, "--width", 32, "--context", 16)
    first, last = (float(line.split()[-1]) for line in output.splitlines())
    assert first > 5
    assert last < 4


def test_the_raw_client_is_short():
    assert len((EXAMPLES / "raw_client.py").read_text().splitlines()) < 100
