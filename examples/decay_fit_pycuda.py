"""The kernel of decay_fit.py, run from PyCUDA, which takes a field as a pointer."""

import math

import numpy as np
import pycuda.autoprimaryctx  # noqa: F401 (gpufeed maps memory in the primary context)
from decay_fit import SAMPLES, SOURCE, STEPS, THREADS, check, publish_volume
from pycuda.compiler import SourceModule
from pycuda.driver import Out


def main() -> None:
    dataset, shape = publish_volume()
    voxels = math.prod(shape)
    # The mapping lasts as long as this object, and PyCUDA keeps only its address.
    volume = dataset["volume"]
    fits = np.empty((*shape, 2), np.float32)
    kernel = SourceModule(SOURCE, no_extern_c=True).get_function("fit_decay")
    sizes = np.int32(voxels), np.int32(SAMPLES), np.int32(STEPS)
    kernel(volume, *sizes, Out(fits), grid=(math.ceil(voxels / THREADS), 1), block=(THREADS, 1, 1))
    check(dataset, fits)
    print(f"fitted {voxels} voxels")


if __name__ == "__main__":
    main()
