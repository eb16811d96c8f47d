import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import gpu_is_simulated

DEMO = Path(__file__).parents[2] / "examples" / "fashion_mnist.py"


def test_both_trainers_of_the_demo_learn_from_one_reading_of_the_files():
    if not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("dataset-fashion-mnist is not installed")
    if gpu_is_simulated():
        pytest.skip("the GPU is simulated")
    command = [sys.executable, DEMO]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout

    first, second = map(float, re.findall(r"([\d.]+)% test accuracy", output))
    assert min(first, second) > 85
    ((read, files),) = re.findall(r"after reading ([\d.]+) MiB of ([\d.]+) MiB", output)
    assert read == files
