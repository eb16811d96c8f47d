"""HDF5 files give what h5py wrote, and bad ones harm nothing."""

import csv
import hashlib
import os
import shutil
import signal
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest

import gpufeed
from hdf5_files import (
    assert_gives,
    chunk_index,
    compact,
    create,
    first_chunk,
    patch,
    write,
    write_crashing,
    write_looping,
)
from support import (
    assert_same,
    assert_says,
    assert_serves,
    epoch,
    noise,
    start_python,
    wait_until,
)

TYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
COMPRESSORS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "lzf": {"compression": "lzf"},
    "blosc": hdf5plugin.Blosc(),
    "blosc-zstd": hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "zstd": hdf5plugin.Zstd(),
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=100),
}

both_versions = pytest.mark.parametrize("libver", ["earliest", "latest"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def assert_refused(path, *phrases, field=None):
    with pytest.raises(gpufeed.DataError) as caught:
        list(gpufeed.open(path, fields=field and [field], device="cpu").loader(1000))
    assert_says(caught, path.name, *phrases)


def half_noise(shape, dtype, seed=0):
    """Compressors give up on the chunks of the first rows, and shrink the others."""
    array = noise(shape, dtype, seed)
    array[len(array) // 2 :] = array.flat[0]
    return array


# ---- What is read ----


@pytest.mark.parametrize("options", [{}, {"chunks": (4, 2), "shuffle": True}], ids=["flat", "grid"])
def test_each_type_in_each_byte_order(path, device, options):
    arrays = {
        f"{group}/{dtype}": noise((11, 3), dtype).astype(np.dtype(dtype).newbyteorder(order))
        for group, order in [("big", ">"), ("little", "<")]
        for dtype in sorted(TYPES)
    }
    assert_serves(gpufeed.open(write(path, arrays, **options), device=device), arrays, device, 11)


@pytest.mark.parametrize(
    ("libver", "types"),
    # 1.14's own format has bool and complex types that 1.10 cannot read.
    [("earliest", TYPES), (("v110", "v110"), TYPES), (("v114", "v114"), TYPES[1:-2])],
    ids=["earliest", "1.10", "1.14"],
)
def test_random_shapes_chunks_and_filters(path, libver, types):
    generator = np.random.default_rng(len(libver))
    arrays = {}
    with h5py.File(path, "w", libver=libver) as file:
        for number, compressor in enumerate(3 * list(COMPRESSORS)):
            shape = (40, *generator.integers(1, 9, generator.integers(4)))
            name = f"{number:02}-{compressor}"
            arrays[name] = half_noise(shape, generator.choice(types), number)
            # The latest version has another kind of index for none, one and several open axes.
            limits = tuple(None if generator.random() < 0.3 else size for size in shape)
            file.create_dataset(
                name,
                data=arrays[name],
                chunks=tuple(generator.integers(size // 4 + 1, size + 1) for size in shape),
                maxshape=limits,
                shuffle=bool(generator.integers(2)),
                fletcher32=bool(generator.integers(2)),
                **COMPRESSORS[compressor],
            )
    assert_serves(gpufeed.open(path, device="cpu"), arrays, "cpu", 40)


def test_a_filter_that_some_chunks_skipped(path):
    array = half_noise((8, 500), "uint16")
    write(path, {"x": array}, chunks=(2, 500), shuffle=True, compression="lzf")
    assert first_chunk(path).filter_mask == 0b10
    assert_gives(path, {"x": array})


def test_a_checksum_inside_the_compression_as_netcdf_has_it(path):
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk((3, 333))
    properties.set_fletcher32()
    properties.set_shuffle()
    properties.set_deflate(1)
    # The sums of these last two are multiples of the modulus.
    arrays = {"x": noise((7, 333), "float64"), "odd": noise((7, 333))}
    arrays |= {"ones": np.full((7, 333), -1), "zeros": np.zeros((7, 333))}
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            create(file, name, h5py.h5t.py_create(array.dtype), (7, 333), properties)[:] = array
    assert_gives(path, arrays)


@both_versions
def test_what_was_never_written_is_the_fill_value(path, libver):
    with h5py.File(path, "w", libver=libver, userblock_size=512) as file:
        file.create_dataset("blank", (9, 4), ">f4", fillvalue=2.5)
        file.create_dataset("blank_grid", (9, 4), "int16", chunks=(2, 2), fillvalue=-3)
        file.create_dataset("blank_wide", (9, 200, 900), "int64")
        file.create_dataset("never", (9,), "int8", chunks=(2,), fillvalue=4, fill_time="never")
        shrunk = file.create_dataset("shrunk", data=noise((20, 5)), chunks=(2, 2), fillvalue=7)
        shrunk.resize((3, 3))
        shrunk.resize((9, 4))
        file.create_dataset("sparse", (9, 4), ">i4", chunks=(2, 3), fillvalue=70_000)[5, 3] = 1
        expected = {name: dataset[:] for name, dataset in file.items()}
    assert_serves(gpufeed.open(path, device="cpu"), expected, "cpu", 9)


@pytest.mark.parametrize(
    "file_options",
    [{"userblock_size": 512}, {"userblock_size": 8192}, {"fs_strategy": "page"}],
    ids=str,
)
def test_user_blocks_and_pages(tmp_path, file_options):
    arrays = {"flat": noise((9, 4), "float64"), "grid": noise((9, 4), "int16")}
    path = tmp_path / "data.mat"
    with h5py.File(path, "w", **file_options) as file:
        file["flat"] = arrays["flat"]
        file.create_dataset("grid", data=arrays["grid"], chunks=(2, 3), compression="gzip")
        file["#refs#/a"] = np.arange(3)
    if "userblock_size" in file_options:
        patch(path, 0, b"MATLAB 7.3 MAT-file")
    assert_serves(gpufeed.open(path, device="cpu"), arrays, "cpu")


@both_versions
def test_links_are_followed_in_order_and_not_in_circles(path, libver):
    first, second = noise((5, 2)), noise((5,), "int32")
    with h5py.File(path, "w", libver=libver, track_order=True) as file:
        file["z/b"] = second
        file["z/a"] = first
        file["z/up"] = file["/"]
        file["z/self"] = h5py.SoftLink("/z")
        file["soft"] = h5py.SoftLink("/z/a")
        file["hard"] = file["z"]
        file["type"] = np.dtype("int8")
        file["größe"] = second
    expected = {"größe": second, "hard/a": first, "hard/b": second}
    expected |= {"soft": first, "z/a": first, "z/b": second}
    assert_serves(gpufeed.open(path, device="cpu"), expected, "cpu")


def test_netcdf_dimensions_without_values_are_no_fields(tmp_path):
    arrays = {"height": noise((6, 3), "float32"), "time": np.arange(6.0)}
    path = write(tmp_path / "data.nc", arrays)
    with h5py.File(path, "a") as file:
        file["time"].make_scale("time")
        bare = file.create_dataset("station", (3,), ">f4")
        bare.make_scale("This is a netCDF dimension but not a netCDF variable.         3")
    assert_serves(gpufeed.open(path, device="cpu"), arrays, "cpu")


@pytest.mark.parametrize("options", [{}, {"chunks": (4, 1)}, *list(COMPRESSORS.values())[1:-1]])
def test_records_give_a_field_for_each_member(path, options):
    members = [("flag", "?"), ("at", ">f8", (2, 3)), ("wave", "c8"), ("count", "i2")]
    records = np.zeros((50, 2), np.dtype([*members, ("code", "S3")], align=True))
    for name, *_ in members:
        records[name] = half_noise(records[name].shape, records[name].dtype.name)
    write(path, {"x": records}, **options)
    expected = {f"x/{name}": records[name] for name, *_ in members}
    assert_serves(gpufeed.open(path, fields=list(expected), device="cpu"), expected, "cpu", 50)
    assert_refused(path, "holds strings", field="x/code")


@pytest.mark.parametrize("options", [{}, {"compression": "lzf"}], ids=["flat", "lzf"])
def test_members_after_a_string_of_variable_length(path, options):
    records = np.zeros(900, [("name", h5py.string_dtype()), ("count", "i1")])
    records["name"] = "cat"
    records["count"] = noise(900, "int8")
    assert_gives(write(path, {"x": records}, **options), {"x/count": records["count"]})


def test_what_only_the_library_can_decode(path, device):
    narrow = h5py.h5t.STD_I16BE.copy()
    narrow.set_precision(11)
    narrow.set_offset(3)
    three_bytes = h5py.h5t.STD_U32LE.copy()
    three_bytes.set_size(3)
    short_float = h5py.h5t.IEEE_F32LE.copy()
    short_float.set_fields(19, 13, 6, 0, 13)
    short_float.set_precision(20)
    short_float.set_ebias(31)
    packed = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    packed.set_chunk((7, 5))
    packed.set_filter(h5py.h5z.FILTER_NBIT)

    values = noise((40, 16), "int16") // 32
    with h5py.File(path, "w") as file:
        create(file, "compact", h5py.h5t.STD_I16BE, values.shape, compact())[:] = values
        create(file, "n-bit", narrow, values.shape, packed)[:] = values
        create(file, "narrow", narrow, values.shape)[:] = values
        file.create_dataset("scaled", data=values, scaleoffset=0, compression="lzf")
        create(file, "short float", short_float, values.shape)[:] = values / 4
        file.create_dataset("subarrays", (40,), "(16,)i2", chunks=(3,))[:] = values
        file.create_dataset("szip", data=values, compression="szip")
        wide = create(file, "three bytes", three_bytes, values.shape)
        wide.id.write(h5py.h5s.ALL, h5py.h5s.ALL, abs(values).astype("uint32") << 12)
        expected = dict.fromkeys(file, values)
    expected["short float"] = (values / 4).astype("float32")
    expected["three bytes"] = abs(values).astype("uint32") << 12
    assert_serves(gpufeed.open(path, device=device), expected, device, 40)


def test_a_dataset_that_is_decoded_in_several_slabs(path):
    values = noise((2500, 3), "int32") // 1000
    assert_gives(write(path, {"x": values}, chunks=(2, 2), scaleoffset=0), {"x": values})


def test_enumerations_and_bits_are_integers(path):
    values = np.array([0, 300, 7], ">i2")
    colours = h5py.enum_dtype({"red": 0, "blue": 300}, values.dtype)
    with h5py.File(path, "w") as file:
        create(file, "bits", h5py.h5t.STD_B8LE, (3,))[:] = np.array([1, 0, 255], "uint8")
        file.create_dataset("colour", data=values, dtype=colours)
    assert_gives(path, {"bits": np.array([1, 0, 255], "uint8"), "colour": values})


@pytest.mark.parametrize("options", [{}, {"compression": "lzf"}], ids=["flat", "lzf"])
def test_rows_of_variable_length_are_padded(path, device, options):
    rows = [noise(length, "int32", length) for length in np.arange(60) * 7 % 23]
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("x", (len(rows),), h5py.vlen_dtype("int32"), **options)
        for index, row in enumerate(rows):
            stored[index] = row
    seen = []
    for batch in gpufeed.open(path, device=device).loader(16, device=device):
        lengths = batch["x_length"].numpy()
        assert list(lengths) == [len(rows[index]) for index in batch.indices]
        for index, padded in zip(batch.indices, batch["x"].numpy(), strict=True):
            assert_same(padded, np.pad(rows[index], (0, lengths.max() - len(rows[index]))))
        seen.extend(batch.indices)
    assert sorted(seen) == list(range(len(rows)))


def test_a_folder_of_files_is_one_dataset(tmp_path):
    parts = [noise((5 + number, 3), "int16", number) for number in range(3)]
    for number, options in enumerate([{}, {"compression": "gzip"}, {"scaleoffset": 16}]):
        write(tmp_path / f"{number}.H5", {"x": parts[number]}, **options)
    write(tmp_path / "empty.h5", {"x": parts[0][:0]})
    assert_serves(gpufeed.open(tmp_path, device="cpu"), {"x": np.concatenate(parts)}, "cpu")


@both_versions
def test_more_chunks_than_one_batch_of_the_report(path, libver):
    values = noise(9000, "int16")
    assert_gives(write(path, {"x": values}, libver, chunks=(2,)), {"x": values})


def test_four_loaders_read_what_one_does(path):
    values = half_noise((400, 300), "float32")
    write(path, {"x": values}, chunks=(7, 100), compression="gzip", shuffle=True)

    def read(seed):
        with gpufeed.open(path, device="cpu").loader(32, seed=seed) as loader:
            return [(batch.indices, batch["x"].numpy()) for batch in loader]

    with ThreadPoolExecutor(4) as threads:
        for batches in threads.map(read, range(4)):
            indices, rows = map(np.concatenate, zip(*batches, strict=True))
            assert_same(rows[np.argsort(indices)], values)


def test_other_peoples_files(outside_data):
    with (outside_data / "formats/EXPECTED.tsv").open() as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if row["path"][:5] == "hdf5/"]
    assert rows
    for row in rows:
        dataset = gpufeed.open(outside_data / "formats" / row["path"], fields=[row["field"]])
        array = epoch(dataset.loader(999, shuffle=False), row["field"])
        found = ",".join(map(str, array.shape)), array.dtype.name, hashlib.sha256(array).hexdigest()
        assert found == (row["shape"], row["dtype"], row["sha256"]), row


# ---- What is refused ----


def test_fields_that_cannot_be_served_leave_the_others_usable(path, tmp_path):
    values = np.arange(4)
    other = write(tmp_path / "other.h5", {"x": values})
    values.tofile(tmp_path / "raw")
    layout = h5py.VirtualLayout((4,), values.dtype)
    layout[:] = h5py.VirtualSource(other, "x", (4,))
    with h5py.File(path, "w") as file:
        file["good"] = values
        file["linked"] = h5py.ExternalLink(other, "x")
        file["roundabout"] = h5py.SoftLink("/linked")
        file["dangling"] = h5py.SoftLink("/no/where")
        file["circular"] = h5py.SoftLink("/circular")
        file.create_dataset("outside", (4,), values.dtype, external=tmp_path / "raw")
        file.create_virtual_dataset("virtual", layout)
        file["text"] = ["a", "b"]
        file["scalar"] = 3
        file["null"] = h5py.Empty("f4")
        file["rowless"] = np.zeros((0, 3))
        file["long"] = values.astype(np.longdouble)
        file["opaque"] = np.zeros(4, "V3")
        file["axes"] = np.zeros((1,) * 17)
        file["nested"] = np.zeros(4, [("inner", [("a", "i1")])])
        file.create_dataset("references", (4,), h5py.ref_dtype)
        file.create_dataset("runs", (4, 2), h5py.vlen_dtype("i1"))
        file.create_dataset("bzip2", data=values, **hdf5plugin.BZip2())
        file.create_dataset("vast", (1 << 31,), "i2", scaleoffset=0)
        file.create_dataset("wide", (1, 1 << 31), "i2", scaleoffset=0)
        file.create_dataset("crumbs", (1 << 31,), "i2", chunks=(1,))[5] = 1
        file.create_dataset("endless", (1 << 30, 1 << 30), "i2", chunks=(1, 1))
    problems = {
        "linked": "is a link to another file",
        **dict.fromkeys(["roundabout", "dangling", "circular"], "a link to nothing in this file"),
        "outside": "has its data in other files",
        "virtual": "is a virtual dataset",
        "text": "holds strings",
        "scalar": "is a single value",
        **dict.fromkeys(["null", "rowless"], "has no rows"),
        "long": "holds long doubles",
        "opaque": "holds bytes of no stated type",
        "axes": "has more than 16 axes",
        "nested/inner": "holds records within records",
        "references": "holds references",
        "runs": "has a variable length within its rows",
        "bzip2": "needs HDF5's filter 307 (bzip2)",
        "vast": "for a file of this size",
        "wide": "for a row or a chunk",
        "crumbs": "chunks",
        "endless": "has axes that are too long",
    }
    with gpufeed.open(path, fields=["good"], device="cpu") as dataset:
        assert_same(dataset["good"].numpy(), values)
        for name, problem in problems.items():
            assert_refused(path, f"'{name}'", problem, field=name)


@pytest.mark.parametrize(
    ("head", "phrase"),
    [(b"CDF\1", "nccopy"), (b"\x0e\3\x13\1", "h4toh5"), (b"MATLAB 5.0 MAT-file", "-v7.3")],
)
def test_older_formats_of_the_same_names(path, head, phrase):
    path.write_bytes(head + bytes(200))
    assert_refused(path, phrase)


def test_limits_on_groups(tmp_path):
    assert_refused(write(tmp_path / "empty.h5", {}), "no datasets")
    assert_gives(write(tmp_path / "deep.h5", {"a/" * 64 + "x": [1]}), {"a/" * 64 + "x": [1]})
    assert_refused(write(tmp_path / "deeper.h5", {"a/" * 65 + "x": [1]}), "more than 64 deep")
    assert_refused(write(tmp_path / "long.h5", {"x" * 1025: [1]}), "longer than 1024 bytes")
    with h5py.File(tmp_path / "maze.h5", "w") as file:
        group = file.create_group("#refs#")
        for number in range(200):
            group[str(number)] = group
        for number in range(100):
            file[str(number)] = group
    assert_refused(tmp_path / "maze.h5", "more than 20000 links")


@pytest.mark.parametrize(
    ("rows", "phrase"), [(10**8, "--host-memory"), (10**9 + 1, "more than 1000000000 rows")]
)
def test_limits_on_rows_of_variable_length(path, rows, phrase):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (rows,), h5py.vlen_dtype("i1"))
    # A small file would meet the limit on expansion first.
    os.truncate(path, 1 << 30)
    assert_refused(path, phrase)


@both_versions
def test_a_file_that_is_being_written(path, libver):
    with h5py.File(path, "w", libver=libver) as file:
        file["x"] = np.arange(3)
        file.flush()
        assert_refused(path, "has it open for writing")
        unclosed = Path(shutil.copy(path, path.with_name("unclosed.h5")))
    if libver == "latest":
        assert_refused(unclosed, "died before closing it", "h5clear")
    with gpufeed.open(path, device="cpu") as dataset:
        assert_same(dataset["x"].numpy(), np.arange(3))
        h5py.File(path, "a").close()


def test_features_that_are_newer_than_the_library(path, tmp_path):
    write(path, {"x": np.arange(3, dtype="<u2"), "y": np.arange(3)})
    patch(path, path.read_bytes().index(struct.pack("<BxxxIHH", 0x10, 2, 0, 16)), b"\x5b")
    assert_refused(path, "newer than libhdf5", "libver", field="x")
    assert_gives(path, {"y": np.arange(3)})

    # HDF5 2.0 gives an array with a filter a layout of version 5.
    filtered = write(tmp_path / "filtered.h5", {"x": np.arange(8)}, compression="gzip")
    layout = struct.pack("<BBBQ", 3, 2, 2, chunk_index(filtered))
    patch(filtered, filtered.read_bytes().index(layout), b"\5")
    assert_refused(filtered, "newer than libhdf5", "layout message", "libver")

    future = write(tmp_path / "future.h5", {"x": [1]})
    patch(future, 8, b"\4")
    assert_refused(future, "newer than libhdf5", "superblock version")


# ---- Damage ----


@both_versions
def test_a_file_that_is_cut_off(path, libver):
    whole = write(path, {"x": noise(5000)}, libver).read_bytes()
    for size in [20, 600, len(whole) - 1]:
        path.write_bytes(whole[:size])
        assert_refused(path, "cut off")


@pytest.mark.parametrize(
    ("options", "offset", "phrase"),
    [
        ({"fletcher32": True}, 9, "does not match its Fletcher-32"),
        ({"compression": "gzip"}, 9, "zlib data is damaged"),
        ({"compression": "lzf"}, 0, "LZF data is damaged"),
        ({"compression": "lzf", "scaleoffset": 8}, 0, "LZF data is damaged"),
        (hdf5plugin.LZ4(), 0, "LZ4 data holds more than"),
        (hdf5plugin.LZ4(), 12, "LZ4 data is damaged"),
    ],
)
def test_a_damaged_chunk(path, options, offset, phrase):
    write(path, {"x": np.arange(600) % 7}, chunks=(300,), **options)
    patch(path, first_chunk(path).byte_offset + offset, b"\xff\xff")
    assert_refused(path, phrase)


@pytest.mark.parametrize(
    ("offset", "number", "phrase"),
    [(64, 100, "chunks that are out of place"), (48, 1 << 40, "is damaged")],
    ids=["key", "address"],
)
def test_a_damaged_index_is_not_taken_for_absent_chunks(path, offset, number, phrase):
    write(path, {"x": np.arange(8)}, chunks=(2,))
    patch(path, chunk_index(path) + offset, struct.pack("<Q", number))
    assert_refused(path, phrase)


def test_data_past_the_end(path):
    write(path, {"x": noise(777)})
    with h5py.File(path) as file:
        place = struct.pack("<QQ", file["x"].id.get_offset(), 777)
    patch(path, path.read_bytes().index(place), struct.pack("<Q", path.stat().st_size - 776))
    assert_refused(path, "is damaged", "'x'")


def test_a_file_that_crashes_the_library(path):
    assert_refused(write_crashing(path), "it is damaged: libhdf5 crashed on it")


def test_a_file_that_the_library_never_finishes(path):
    assert_refused(write_looping(path), "it is damaged: libhdf5 got nowhere")


def children(daemon):
    lists = Path(f"/proc/{daemon.process.pid}/task").glob("*/children")
    return [int(number) for path in lists for number in path.read_text().split()]


def is_running(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("victim", ["client", "daemon", "scanner"])
def test_no_scanner_is_left_behind(path, start_daemon, victim):
    daemon = start_daemon()
    # A file of this size is given minutes.
    os.truncate(write_looping(path), 1 << 30)
    code = """
        import sys, gpufeed
        try:
            gpufeed.open(sys.argv[1], device="cpu")
        except gpufeed.Error as error:
            print(error)
    """
    with start_python(code, path) as client:
        try:
            (scanner,) = wait_until(lambda: children(daemon), "there is a scanner")
            limits = Path(f"/proc/{scanner}/limits")
            wait_until(
                lambda: "Max open files 0 0" in " ".join(limits.read_text().split()),
                "it is confined",
            )
            if victim == "scanner":
                os.kill(scanner, signal.SIGKILL)
                assert "was ended by SIGKILL" in client.stdout.read()
            else:
                (daemon if victim == "daemon" else client).kill()
            wait_until(lambda: not is_running(scanner), "the scanner has ended")
        finally:
            client.kill()


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_corrupted_files_give_errors_or_the_right_values(path, daemon, libver):
    values = np.arange(240).reshape(60, 4)
    with h5py.File(path, "w", libver=(libver, "v110")) as file:
        file.create_dataset("a/x", data=values, chunks=(8, 4), compression="lzf", fletcher32=True)
        file.create_dataset("a/runs", (60,), h5py.vlen_dtype("i2"))[1] = [1, 2]
        file.create_dataset("records", data=np.zeros(60, "i1,f4"), compression="gzip")
    whole = np.frombuffer(path.read_bytes(), "uint8")
    generator = np.random.default_rng(3)
    log = daemon.log()
    refusals = {}
    for number in range(12):
        damaged = whole.copy()
        damaged[generator.choice(np.flatnonzero(whole), 2)] ^= 1 << int(generator.integers(8))
        copy = path.with_name(f"{number}.h5")
        damaged.tofile(copy)
        try:
            assert_gives(copy, {"a/x": values})
        except gpufeed.Error as error:
            refusals[copy.name] = str(error)
    assert refusals
    assert all(name in message for name, message in refusals.items()), refusals
    assert daemon.log() == log
    assert not children(daemon)
