"""npy, npz and idx files give the arrays that were saved."""

import gzip
import struct

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, assert_serves, noise

TYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}


def big_endian(array):
    return array.astype(array.dtype.newbyteorder(">"))


def idx_bytes(array):
    header = struct.pack(
        f">xxBB{array.ndim}I", IDX_CODES[array.dtype.name], array.ndim, *array.shape
    )
    return header + big_endian(array).tobytes()


def assert_file_gives(path, expected, device, batch_size=7):
    """Single samples are read first, because they leave the cache cold."""
    dataset = gpufeed.open(path, device=device)
    for name, array in expected.items():
        assert dataset.fields[name] == (array.shape[1:], array.dtype.newbyteorder("="))
        assert_same(dataset[-1][name], array[-1], name)
    assert_serves(dataset, expected, device, batch_size)
    for name, array in expected.items():
        assert_same(dataset[name].numpy(), array, name)


def assert_npy_gives(folder, array, device, batch_size=7):
    np.save(folder / "array.npy", array)
    assert_file_gives(folder / "array.npy", {"data": array}, device, batch_size)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "arrange",
    [np.asarray, big_endian, np.asfortranarray, lambda array: np.asfortranarray(big_endian(array))],
    ids=["plain", "big-endian", "fortran", "both"],
)
def test_npy_of_each_type_and_layout(tmp_path, device, dtype, arrange):
    assert_npy_gives(tmp_path, arrange(noise((37, 3, 5), dtype)), device)


@pytest.mark.parametrize(
    "row_bytes", [1, 2, 3, 7, 8, 12, 15, 16, 17, 48, 255, 257, 784, 4095, 4097, 65_537, 400_003]
)
def test_rows_of_any_size(tmp_path, device, row_bytes):
    assert_npy_gives(tmp_path, noise((29, row_bytes)), device)


@pytest.mark.parametrize(
    "shape", [(1,), (1, 1), (50,), (9, 0), (9, 4, 0, 2), (5, *[1, 2] * 4)], ids=str
)
def test_unusual_shapes(tmp_path, device, shape):
    assert_npy_gives(tmp_path, noise(shape, "int32"), device)


@pytest.mark.parametrize("order", "CF")
def test_an_array_of_many_chunks(tmp_path, device, order):
    array = np.asarray(noise((20_011, 7, 23), "int16"), order=order)
    assert_npy_gives(tmp_path, array, device, batch_size=1000)


def test_special_floats_keep_their_bits(tmp_path, device):
    bits = np.array([0x7FC00001, 0xFF800000, 0x80000000, 1, 0x7F800001], np.uint32)
    np.save(tmp_path / "special.npy", bits.view(np.float32))
    (batch,) = gpufeed.open(tmp_path / "special.npy", device=device).loader(5, shuffle=False)
    assert_same(batch["data"].numpy().view(np.uint32), bits)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
def test_each_version_of_npy(tmp_path, version):
    array = noise((9, 4))
    with (tmp_path / "array.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
    assert_file_gives(tmp_path / "array.npy", {"data": array}, "cpu")


@pytest.mark.parametrize("align", [False, True], ids=["packed", "aligned"])
def test_records_give_their_members_as_fields(tmp_path, device, align):
    members = [("flag", "u1"), ("point", "<f8", (2, 3)), ("größe", ">i4"), ("it's", "<u2", (5,))]
    records = np.zeros(41, np.dtype(members, align=align))
    for name in records.dtype.names:
        records[name] = noise(records[name].shape, records[name].dtype.name)
    np.save(tmp_path / "records.npy", records)
    expected = {name: records[name] for name in records.dtype.names}
    assert_file_gives(tmp_path / "records.npy", expected, device)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_gives_its_arrays_by_name(tmp_path, device, save):
    arrays = {
        "image": noise((301, 28, 28)),
        "label": noise(301, "int64"),
        "swapped": big_endian(noise((301, 3), "float32")),
        "by column": np.asfortranarray(noise((301, 4, 5), "int16")),
        "group/größe": noise(301, bool),
        "nothing": np.zeros((301, 0)),
    }
    save(tmp_path / "arrays.npz", **arrays)
    assert_file_gives(tmp_path / "arrays.npz", arrays, device, batch_size=32)


def test_a_compressed_array_of_many_megabytes(tmp_path, device):
    array = np.tile(noise((101, 997)), (90, 1)) + (np.arange(9090) // 101).astype(np.uint8)[:, None]
    np.savez_compressed(tmp_path / "large.npz", data=array)
    assert_file_gives(tmp_path / "large.npz", {"data": array}, device, batch_size=500)


@pytest.mark.parametrize("dtype", IDX_CODES)
@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzipped"])
def test_idx_of_each_type(tmp_path, device, dtype, pack):
    array = noise((33, 5, 7), dtype)
    (tmp_path / "train-idx3").write_bytes(pack(idx_bytes(array)))
    assert_file_gives(tmp_path / "train-idx3", {"data": array}, device)


def test_a_gzip_file_of_several_members_is_read_whole(tmp_path, device):
    array = noise((33, 100))
    content = idx_bytes(array)
    (tmp_path / "x.gz").write_bytes(gzip.compress(content[:999]) + gzip.compress(content[999:]))
    assert_file_gives(tmp_path / "x.gz", {"data": array}, device)


def test_content_picks_the_format(tmp_path):
    array = noise((9, 4))
    np.save(tmp_path / "array.npy", array)
    assert_file_gives((tmp_path / "array.npy").rename(tmp_path / "x.npz"), {"data": array}, "cpu")


def test_rows_past_four_gibibytes_are_found(tmp_path):
    array = np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, (5 << 20, 1024))
    rows = [(2 << 20) + 1, (4 << 20) + 1, len(array) - 1]
    array[rows] = noise((3, 1024))
    array.flush()
    field = gpufeed.open(tmp_path / "sparse.npy", device="cpu")["data"]
    assert_same(field[rows].numpy(), noise((3, 1024)))


@pytest.fixture
def splits(tmp_path):
    """As Keras saves MNIST: arrays of two lengths in one file."""
    arrays = {"x_train": noise((20, 4)), "y_train": np.arange(20), "x_test": noise((5, 4), seed=1)}
    np.savez(tmp_path / "splits.npz", **arrays)
    return tmp_path / "splits.npz", arrays


def test_fields_selects_in_the_order_given(splits, device):
    path, arrays = splits
    dataset = gpufeed.open(path, fields=["y_train", "x_train"], device=device)
    assert_serves(dataset, {name: arrays[name] for name in ("y_train", "x_train")}, device)


def test_fields_renames(splits, device):
    path, arrays = splits
    dataset = gpufeed.open(path, fields={"image": "x_test", "target": "x_test"}, device=device)
    assert_serves(dataset, {"image": arrays["x_test"], "target": arrays["x_test"]}, device)


def test_selecting_an_unknown_field_lists_the_known(splits):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.open(splits[0], fields=["x_val"])
    assert_says(caught, "splits.npz", "no field 'x_val'", "'x_train'", "'x_test'")


def test_a_dict_joins_files_arrays_datasets_and_fields(tmp_path, splits, device):
    path, arrays = splits
    labels = noise(20)
    (tmp_path / "labels.gz").write_bytes(gzip.compress(idx_bytes(labels)))
    source = {
        "file": tmp_path / "labels.gz",
        "array": noise((20, 2), "float32"),
        "dataset": gpufeed.open(path, fields=["x_train"], device=device),
        "field": gpufeed.open(path, fields=["x_train", "y_train"], device=device)["y_train"],
        "list": list(range(100, 120)),
    }
    expected = [labels, source["array"], arrays["x_train"], arrays["y_train"], np.arange(100, 120)]
    dataset = gpufeed.open(source, device=device)
    assert_serves(dataset, dict(zip(source, expected, strict=True)), device)


def test_fields_selects_from_a_dict(device):
    source = {"a": np.arange(5), "b": np.arange(9)}
    dataset = gpufeed.open(source, fields={"c": "b"}, device=device)
    assert_serves(dataset, {"c": source["b"]}, device)


def test_a_dict_refuses_to_guess_among_a_sources_fields(tmp_path):
    np.savez(tmp_path / "two.npz", a=np.arange(3), b=np.arange(3))
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.open({"image": tmp_path / "two.npz"})
    assert_says(caught, "'image'", "'a', 'b'", "fields=")


def test_a_dict_picks_its_keys_from_an_npz_of_unequal_arrays(tmp_path):
    np.savez(tmp_path / "both.npz", x_train=np.ones(5), y_train=np.ones(5), x_test=np.ones(2))
    dataset = gpufeed.open(dict.fromkeys(["x_train", "y_train"], tmp_path / "both.npz"))
    assert (list(dataset.fields), len(dataset)) == (["x_train", "y_train"], 5)
