"""The fit of decay_fit.py as a Numba kernel, which takes a field as an array."""

import math
from typing import Any

import numpy as np
from decay_fit import SAMPLES, STEPS, THREADS, check, publish_volume
from numba import cuda


def fit_decay(volume: Any, fits: Any) -> None:
    voxel = cuda.grid(1)
    x = voxel // (volume.shape[1] * volume.shape[2])
    y = voxel // volume.shape[2] % volume.shape[1]
    z = voxel % volume.shape[2]
    if x >= volume.shape[0]:
        return
    amplitude = volume[x, y, z, 0]
    rate = 2.0
    for _ in range(STEPS):
        # Gauss-Newton: solve [a b; b c] change = [p q].
        a = b = c = p = q = 0.0
        for sample in range(SAMPLES):
            time = sample / SAMPLES
            by_amplitude = math.exp(-rate * time)
            by_rate = -amplitude * time * by_amplitude
            residual = volume[x, y, z, sample] - amplitude * by_amplitude
            a += by_amplitude * by_amplitude
            b += by_amplitude * by_rate
            c += by_rate * by_rate
            p += by_amplitude * residual
            q += by_rate * residual
        determinant = a * c - b * b
        amplitude += (c * p - b * q) / determinant
        rate += (a * q - b * p) / determinant
    fits[x, y, z, 0] = amplitude
    fits[x, y, z, 1] = rate


def main() -> None:
    dataset, shape = publish_volume()
    voxels = math.prod(shape)
    volume = dataset["volume"]
    fits = cuda.device_array((*shape, 2), np.float32)
    cuda.jit(fit_decay)[math.ceil(voxels / THREADS), THREADS](volume, fits)
    check(dataset, fits.copy_to_host())
    print(f"fitted {voxels} voxels")


if __name__ == "__main__":
    main()
