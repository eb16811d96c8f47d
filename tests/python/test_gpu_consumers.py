"""GPU libraries take arrays and fields as they are, and their queued kernels are waited for."""

import itertools
from importlib.util import find_spec

import numpy as np
import pytest

from support import assert_same, noise, run_python

pytestmark = pytest.mark.real_gpu

DATA = noise((64, 256), "int32")
COPY_LATE = """
extern "C" __global__ void copy_late(const int *source, int *target, long long cycles)
{
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
    int place = blockIdx.x * blockDim.x + threadIdx.x;
    target[place] = ((const volatile int *)source)[place];
}
"""
# Both sources, for a library that needs a process of its own.
SOURCES = """
    import sys
    import numpy as np
    import gpufeed

    dataset = gpufeed.open(sys.argv[1], device="cuda")
    expected = dataset["x"].numpy()
    sources = [dataset["x"], next(iter(dataset.loader(64, shuffle=False)))["x"]]
"""


def address(array):
    return array.__cuda_array_interface__["data"][0]


@pytest.fixture
def dataset(publish):
    return publish({"x": DATA}, device="cuda")


@pytest.fixture(params=["field", "batch", "classic batch"])
def source(request, dataset):
    if request.param == "field":
        return dataset["x"]
    ipc = "classic" if request.param == "classic batch" else None
    return next(iter(dataset.loader(64, shuffle=False, ipc=ipc)))["x"]


@pytest.mark.parametrize("function", ["asarray", "from_dlpack"])
def test_cupy(source, function):
    array = getattr(pytest.importorskip("cupy"), function)(source)
    assert array.data.ptr == address(source)
    assert_same(array.get(), DATA)


@pytest.mark.parametrize("function", ["asarray", "from_dlpack"])
@pytest.mark.parametrize("rows", [slice(1, None, 3), slice(5, 5)], ids=["strided", "empty"])
def test_cupy_takes_slices(dataset, function, rows):
    view = dataset["x"][rows]
    array = getattr(pytest.importorskip("cupy"), function)(view)
    assert array.data.ptr == address(view)
    assert_same(array.get(), DATA[rows])


def test_torch(source):
    tensor = pytest.importorskip("torch").from_dlpack(source)
    assert tensor.data_ptr() == address(source)
    assert_same(tensor.cpu().numpy(), DATA)


def test_a_copy_of_a_field_can_be_written(dataset):
    array = pytest.importorskip("torch").from_dlpack(dataset["x"].__dlpack__(copy=True))
    array.bitwise_not_()
    assert_same(array.cpu().numpy(), ~DATA)
    assert_same(dataset["x"].numpy(), DATA)


def test_numba(source):
    cuda = pytest.importorskip("numba.cuda")
    assert address(cuda.as_cuda_array(source)) == address(source)
    reader = NumbaReader()
    reader.queue(source, is_slow=False)
    assert_same(reader.result(), DATA)


@pytest.mark.skipif(not find_spec("pycuda"), reason="PyCUDA is not installed")
def test_pycuda(dataset):
    code = """
    import pycuda.autoprimaryctx
    from pycuda.compiler import SourceModule
    from pycuda.driver import Out

    kernel = SourceModule('''
        __global__ void look(const int *source, int *target, unsigned long long *address)
        {
            int place = blockIdx.x * blockDim.x + threadIdx.x;
            target[place] = source[place];
            *address = (unsigned long long)source;
        }
    ''').get_function("look")
    for source in sources:
        seen = np.zeros_like(expected)
        address = np.zeros(1, np.uint64)
        kernel(source, Out(seen), Out(address), grid=(64, 1), block=(256, 1, 1))
        print(int(address[0]) == source.__cuda_array_interface__["data"][0])
        print((seen == expected).all())
    """
    assert run_python(SOURCES + code, dataset._name).split() == ["True"] * 4


@pytest.mark.skipif(not find_spec("jax"), reason="JAX is not installed")
def test_jax(dataset, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    code = """
    import jax.numpy as jnp

    for source in sources:
        array = jnp.from_dlpack(source)
        print(array.unsafe_buffer_pointer() == source.__cuda_array_interface__["data"][0])
        print((np.asarray(~array) == ~expected).all())
    """
    assert run_python(SOURCES + code, dataset._name).split() == ["True"] * 4


class CupyReader:
    """Copies a batch on a stream of its own, after about a second if it is slow."""

    framework = "cupy"

    def __init__(self):
        cupy = pytest.importorskip("cupy")
        self.kernel = cupy.RawKernel(COPY_LATE, "copy_late")
        self.stream = cupy.cuda.Stream(non_blocking=True)
        self.seen = cupy.empty(DATA.shape, np.int32)

    def queue(self, array, is_slow):
        with self.stream:
            self.kernel((64,), (256,), (array, self.seen, np.int64(2_000_000_000 * is_slow)))

    def result(self):
        self.stream.synchronize()
        return self.seen.get()


class NumbaReader:
    framework = None

    def __init__(self):
        cuda = pytest.importorskip("numba.cuda")

        @cuda.jit
        def copy_late(source, target, naps):
            for _ in range(naps):
                cuda.nanosleep(500_000)
            target[cuda.blockIdx.x, cuda.threadIdx.x] = source[cuda.blockIdx.x, cuda.threadIdx.x]

        self.kernel = copy_late
        self.stream = cuda.stream()
        self.seen = cuda.device_array(DATA.shape, np.int32)

    def queue(self, array, is_slow):
        self.kernel[64, 256, self.stream](array, self.seen, 2000 * is_slow)

    def result(self):
        self.stream.synchronize()
        return self.seen.copy_to_host()


def late_reads_are_right(publish, reader, **options):
    """Queues a slow read, drops its batch, and takes many more."""
    rows = np.repeat(np.arange(4096, dtype=np.int32)[:, None], 256, axis=1)
    dataset = publish({"x": rows}, device="cuda")
    with dataset.loader(64, framework=reader.framework, prefetch=6, **options) as loader:
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        # A kernel's first launch loads it, which waits for the GPU.
        reader.queue(next(batches)["x"], is_slow=False)
        reader.result()

        batch = next(batches)
        expected = batch.indices
        reader.queue(batch["x"], is_slow=True)
        del batch
        for _ in range(20 * loader.stats()["prefetch"]):
            next(batches)
        return bool((reader.result() == expected[:, None]).all())


@pytest.mark.parametrize("ipc", [None, "classic"])
@pytest.mark.parametrize("reader", [CupyReader, NumbaReader])
def test_a_slow_kernel_reads_a_dropped_batch(publish, reader, ipc):
    assert late_reads_are_right(publish, reader(), ipc=ipc)


@pytest.mark.parametrize("reader", [CupyReader, NumbaReader])
def test_a_stream_that_is_not_fenced_reads_a_later_batch(publish, reader):
    """The control: with the fence on another stream, the test above would fail."""
    idle = pytest.importorskip("cupy").cuda.Stream(non_blocking=True)
    assert not late_reads_are_right(publish, reader(), stream=idle.ptr)
