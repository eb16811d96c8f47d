"""Fits a decay curve at every voxel of a cached volume, with a CUDA C kernel run from CuPy.

The kernel, in decay_fit.cu, reads the daemon's cache in place.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import curve_fit

import gpufeed

SOURCE = Path(__file__).with_suffix(".cu").read_text()
SAMPLES = 70
STEPS = 6
THREADS = 128


def publish_volume() -> tuple[gpufeed.Dataset, tuple[int, ...]]:
    """Noisy decays, made on the GPU. Also returns the shape in voxels, from the command line."""
    parser = argparse.ArgumentParser(description="Fits a decay curve at every voxel of a volume.")
    parser.add_argument("--shape", type=int, nargs=3, default=(256, 256, 47))
    shape = tuple(parser.parse_args().shape)

    cupy.random.seed(0)
    amplitudes = cupy.random.uniform(50, 150, (*shape, 1), dtype=np.float32)
    rates = cupy.random.uniform(1, 4, (*shape, 1), dtype=np.float32)
    times = cupy.arange(SAMPLES, dtype=np.float32) / SAMPLES
    volume = cupy.random.normal(0, 2, (*shape, SAMPLES), dtype=np.float32)
    volume += amplitudes * cupy.exp(-rates * times)
    return gpufeed.publish("decay", {"volume": volume}, device="cuda", replace=True), shape


def decay(times: NDArray[Any], amplitude: float, rate: float) -> Any:
    return amplitude * np.exp(-rate * times)


def check(dataset: gpufeed.Dataset, fits: NDArray[Any]) -> None:
    """Compares voxels on the diagonal, from the first to the last, with SciPy's fits."""
    times = np.arange(SAMPLES) / SAMPLES
    for x, y, z in np.linspace(0, np.array(fits.shape[:3]) - 1, 5).astype(int):
        signal = dataset["volume"][x][y, z]
        expected = curve_fit(decay, times, signal, p0=(100, 1))[0]
        print(f"voxel {x}, {y}, {z}: amplitude and rate {fits[x, y, z]}, SciPy's {expected}")
        np.testing.assert_allclose(fits[x, y, z], expected, rtol=1e-3)


def main() -> None:
    dataset, shape = publish_volume()
    voxels = math.prod(shape)
    volume = cupy.asarray(dataset["volume"])
    fits = cupy.empty((*shape, 2), np.float32)
    kernel = cupy.RawKernel(SOURCE, "fit_decay")
    arguments = (volume, np.int32(voxels), np.int32(SAMPLES), np.int32(STEPS), fits)

    start = cupy.cuda.Event()
    end = cupy.cuda.Event()
    # Twice, because the first launch compiles the kernel.
    for _ in range(2):
        start.record()
        kernel((math.ceil(voxels / THREADS),), (THREADS,), arguments)
        end.record()
        end.synchronize()

    check(dataset, fits.get())
    print(f"fitted {voxels} voxels in {cupy.cuda.get_elapsed_time(start, end):.2f} ms")


if __name__ == "__main__":
    main()
