"""Writes the HDF5 files that the tests need, and finds their parts."""

import struct

import h5py
import numpy as np

import gpufeed
from support import assert_same


def write(path, arrays, libver="earliest", file_options=(), **options):
    with h5py.File(path, "w", libver=libver, **dict(file_options)) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, **options)
    return path


def create(file, name, stored_type, shape, properties=None):
    """A dataset of a kind that only h5py's low-level interface can make."""
    space = h5py.h5s.create_simple(shape)
    return h5py.Dataset(h5py.h5d.create(file.id, name.encode(), stored_type, space, properties))


def compact():
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_layout(h5py.h5d.COMPACT)
    return properties


def assert_gives(path, expected):
    """The fields, whose lengths may differ, are those of `expected`."""
    for name, array in expected.items():
        with gpufeed.open(path, fields=[name], device="cpu") as dataset:
            assert_same(dataset[name].numpy(), array, name)


def patch(path, offset, data):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def first_chunk(path):
    with h5py.File(path) as file:
        return file["x"].id.get_chunk_info(0)


def chunk_index(path):
    """Where the root of the only chunk index lies, in a file of the earliest version."""
    return path.read_bytes().index(b"TREE\1")


def write_crashing(path):
    """The root of its chunk index is its own child, so the library recurses without end."""
    write(path, {"x": np.arange(8)}, chunks=(2,))
    root = chunk_index(path)
    patch(path, root + 5, b"\1")
    patch(path, root + 48, struct.pack("<Q", root))
    return path


def write_looping(path):
    """An object in its global heap has no size, so the library never gets past it."""
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (2,), h5py.vlen_dtype("uint8"))[0] = np.ones(5, "uint8")
    patch(path, path.read_bytes().index(b"GCOL") + 16, bytes(16))
    return path
