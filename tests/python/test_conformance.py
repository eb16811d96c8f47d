"""gpufeed.Array and ds[name] against DLPack 1 and the CUDA Array Interface 3."""

import ctypes
import gc

import numpy as np
import pytest

import gpufeed
from support import assert_same, noise

CPU = 1
CUDA = 2
READ_ONLY = 1
IS_COPIED = 2
NEWEST = {"max_version": (1, 0)}
TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
DATA = noise((12, 3, 5), "int32")


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


DELETER = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", Tensor), ("context", ctypes.c_void_p), ("deleter", DELETER))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", DELETER),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


def capsule_function(name, result, *arguments):
    prototype = ctypes.PYFUNCTYPE(result, ctypes.py_object, *arguments)
    return prototype((f"PyCapsule_{name}", ctypes.pythonapi))


get_name = capsule_function("GetName", ctypes.c_char_p)
set_name = capsule_function("SetName", ctypes.c_int, ctypes.c_char_p)
get_pointer = capsule_function("GetPointer", ctypes.c_void_p, ctypes.c_char_p)


class Export:
    """What a consumer finds in a capsule."""

    def __init__(self, source, **arguments):
        self.capsule = source.__dlpack__(**arguments)
        self.name = get_name(self.capsule)
        kind = {b"dltensor": Legacy, b"dltensor_versioned": Versioned}[self.name]
        self.managed = kind.from_address(get_pointer(self.capsule, self.name))
        self.tensor = self.managed.tensor
        self.address = self.tensor.data or 0
        self.device = tuple(self.tensor.device)
        self.shape = tuple(self.tensor.shape[: self.tensor.rank])
        self.strides = tuple(self.tensor.strides[: self.tensor.rank])

    def values(self, dtype="int32"):
        """Read through the pointer, with no help from gpufeed."""
        size = np.dtype(dtype).itemsize
        memory = np.empty(1 + np.dot(np.array(self.shape) - 1, self.strides), dtype)
        if self.device[0] == CPU:
            ctypes.memmove(memory.ctypes.data, self.address, memory.nbytes)
        else:
            copy_from_gpu(memory, self.address, self.device[1])
        return np.ndarray(self.shape, dtype, memory, 0, [size * step for step in self.strides])


def copy_from_gpu(target, address, ordinal):
    driver = ctypes.CDLL("libcuda.so.1")
    context = ctypes.c_void_p()
    pointers = ctypes.c_void_p(target.ctypes.data), ctypes.c_void_p(address)
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    assert driver.cuMemcpyAsync(*pointers, ctypes.c_size_t(target.nbytes), None) == 0
    assert driver.cuStreamSynchronize(None) == 0
    assert driver.cuCtxPopCurrent_v2(ctypes.byref(context)) == 0
    assert driver.cuDevicePrimaryCtxRelease_v2(ordinal) == 0


def interface(source):
    return source.__array_interface__ if source.device == "cpu" else source.__cuda_array_interface__


@pytest.fixture(params=["batch", "field"])
def make(request, publish, device):
    """Gives an array's rows as a gpufeed.Array or a gpufeed.Field."""

    def make(array):
        dataset = publish({"x": array}, device=device)
        if request.param == "field":
            return dataset["x"]
        return next(iter(dataset.loader(len(array), shuffle=False)))["x"]

    return make


@pytest.fixture
def source(make):
    return make(DATA)


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (None, b"dltensor"),
        ((0, 8), b"dltensor"),
        ((1, 0), b"dltensor_versioned"),
        ((2, 0), b"dltensor_versioned"),
    ],
)
def test_both_kinds_of_capsule(source, device, version, name):
    export = Export(source, max_version=version)
    assert export.name == name
    assert export.device == source.__dlpack_device__() == (CPU if device == "cpu" else CUDA, 0)
    assert (export.shape, export.strides) == (DATA.shape, (15, 5, 1))
    assert export.address % 256 == export.tensor.byte_offset == 0
    assert_same(export.values(), DATA)


def test_version_and_flags(source):
    export = Export(source, **NEWEST)
    assert export.managed.major == 1
    assert export.managed.flags == (READ_ONLY if isinstance(source, gpufeed.Field) else 0)


def test_the_array_interface(source, device):
    expected = {
        "version": 3,
        "data": (Export(source).address, isinstance(source, gpufeed.Field)),
        "shape": DATA.shape,
        "strides": None,
        "typestr": "<i4",
        "descr": [("", "<i4")],
        **({} if device == "cpu" else {"stream": None}),
    }
    first = interface(source)
    assert first == expected
    assert type(first["data"][1]) is bool
    first["descr"].clear()
    first.clear()
    assert interface(source) == expected
    assert hasattr(source, "__array_interface__") != hasattr(source, "__cuda_array_interface__")


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "float16", "float64", "complex64"]
)
def test_types(make, dtype):
    array = noise((4, 3), dtype)
    source = make(array)
    export = Export(source)
    tensor = export.tensor
    assert tensor.code == TYPE_CODES[array.dtype.kind]
    assert (tensor.bits, tensor.lanes) == (8 * array.itemsize, 1)
    assert interface(source)["typestr"] == array.dtype.str
    assert_same(export.values(dtype), array)


def test_bfloat16_goes_by_dlpack_alone(make):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(6, dtype=torch.bfloat16)
    source = make(tensor)
    export = Export(source)
    assert (export.tensor.code, export.tensor.bits) == (4, 16)
    assert_same(export.values("int16"), tensor.view(torch.int16).numpy())
    assert not hasattr(source, "__array_interface__")
    assert not hasattr(source, "__cuda_array_interface__")


@pytest.mark.parametrize("array", [DATA, DATA[:, 0, 0]], ids=["blocks", "numbers"])
def test_a_strided_view(publish, device, array):
    field = publish({"x": array}, device=device)["x"]
    view = field[1::3]
    assert_same(Export(view).values(), array[1::3])
    assert interface(view)["strides"] == array.copy()[1::3].strides
    assert interface(view)["data"][0] == Export(view).address
    assert interface(field[2:5])["strides"] is None

    copy = Export(view, copy=True)
    assert copy.strides[0] == array[0].size
    assert_same(copy.values(), array[1::3])


@pytest.mark.parametrize("copy", [None, True])
def test_no_rows(publish, device, copy):
    view = publish({"x": DATA}, device=device)["x"][5:5]
    export = Export(view, copy=copy)
    assert (export.address, export.shape) == (0, (0, 3, 5))
    assert interface(view)["data"][0] == 0


@pytest.mark.parametrize("copy", [None, True])
def test_rows_of_no_elements(make, copy):
    source = make(np.empty((4, 0, 2), np.float32))
    export = Export(source, copy=copy)
    assert (export.address, export.shape) == (0, (4, 0, 2))
    assert interface(source)["data"][0] == 0
    assert interface(source)["strides"] is None


def test_streams(source, device):
    address = Export(source).address
    assert Export(source, stream=-1).address == address
    # DLPack leaves 0 out, but Numba sends it.
    for stream in (0, 1, 2, 0x7F0012345678):
        if device == "cpu":
            with pytest.raises(BufferError, match="no stream"):
                source.__dlpack__(stream=stream)
        else:
            assert Export(source, stream=stream).address == address
    for stream in (-2, "default", 1.0):
        with pytest.raises(gpufeed.ArgumentError, match="stream must be"):
            source.__dlpack__(stream=stream)


def test_copy(source):
    shared = Export(source, copy=False, dl_device=source.__dlpack_device__(), **NEWEST)
    assert shared.address == interface(source)["data"][0]
    assert not shared.managed.flags & IS_COPIED

    copy = Export(source, copy=True, **NEWEST)
    assert copy.address != shared.address
    assert (copy.device, copy.managed.flags) == (shared.device, IS_COPIED)
    assert_same(copy.values(), DATA)


def test_the_cpu_is_reached_on_request(source, device):
    export = Export(source, dl_device=(CPU, 0), **NEWEST)
    assert export.device == (CPU, 0)
    assert bool(export.managed.flags & IS_COPIED) == (device != "cpu")
    assert_same(export.values(), DATA)


@pytest.mark.parametrize("wanted", [(CUDA, 7), (CPU, 1), (10, 0)])
@pytest.mark.parametrize("copy", [None, True])
def test_other_devices_are_refused(source, wanted, copy):
    with pytest.raises(BufferError, match="cannot be exported"):
        source.__dlpack__(dl_device=wanted, copy=copy)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
def test_nothing_reaches_the_host_unasked(source):
    with pytest.raises(BufferError, match="without a copy"):
        source.__dlpack__(dl_device=(CPU, 0), copy=False)
    for convert in (np.asarray, np.array, np.sum):
        with pytest.raises(TypeError, match="makes a copy"):
            convert(source)
    with pytest.raises((BufferError, RuntimeError), match="device"):
        np.from_dlpack(source)


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize("convert", [np.asarray, np.from_dlpack])
def test_numpy_maps_the_host(source, convert):
    array = convert(source)
    assert array.ctypes.data == Export(source).address
    assert array.flags.writeable == isinstance(source, gpufeed.Array)
    assert_same(array, DATA)


def test_exports_are_independent_and_outlive_their_source(make):
    source = make(DATA)
    taken = Export(source)
    dropped = Export(source, **NEWEST)
    kept = Export(source)
    assert taken.address == dropped.address == kept.address
    taken.tensor.shape[0] = 1
    set_name(taken.capsule, b"used_dltensor")
    taken.managed.deleter(ctypes.addressof(taken.managed))
    del source, taken, dropped
    gc.collect()
    assert kept.tensor.shape[0] == len(DATA)
    assert_same(kept.values(), DATA)


def test_a_view_outlives_its_dataset(device):
    dataset = gpufeed.publish(f"outlived on {device}", {"x": DATA}, device=device)
    export = Export(dataset["x"])
    dataset.close()
    other = gpufeed.publish(f"outlived on {device}", {"x": ~DATA}, device=device, replace=True)
    assert_same(Export(other["x"]).values(), ~DATA)
    assert_same(export.values(), DATA)
