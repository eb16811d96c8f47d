"""Lists, patterns and folders of files, as one dataset."""

import gzip
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import gpufeed
from support import (
    assert_same,
    assert_says,
    assert_serves,
    epoch,
    noise,
    save_jpeg,
    save_scenes,
    scene,
)


def save_gzipped(path, array):
    content = io.BytesIO()
    np.save(content, array)
    path.write_bytes(gzip.compress(content.getvalue(), 1))


@pytest.mark.parametrize("seed", range(4))
def test_npy_files_are_concatenated_however_each_is_stored(tmp_path, device, seed):
    generator = np.random.default_rng(seed)
    shape = tuple(generator.integers(1, 40, seed))
    arrays = [noise((generator.integers(0, 90), *shape), "int32", number) for number in range(12)]
    for number, array in enumerate(arrays):
        stored = array.astype(generator.choice(["<i4", ">i4"]), generator.choice(["C", "F"]))
        if generator.random() < 0.4:
            save_gzipped(tmp_path / f"{number:02}.npy.gz", stored)
        else:
            np.save(tmp_path / f"{number:02}.npy", stored)
    dataset = gpufeed.open(tmp_path, device=device)
    assert_same(dataset["data"].numpy(), np.concatenate(arrays))
    assert_serves(dataset, {"data": np.concatenate(arrays)}, device, batch_size=100)


def test_lists_and_braces_keep_their_order(tmp_path):
    for number in range(8, 12):
        np.save(tmp_path / f"part-{number:03}.npy", [number])
    for source, expected in [
        (tmp_path / "part-{008..011}.npy", [8, 9, 10, 11]),
        (f"{tmp_path}/part-{{011..009}}.npy", [11, 10, 9]),
        (tmp_path / "part-{01*,008}.npy", [10, 11, 8]),
        ([tmp_path / "part-011.npy", tmp_path / "part-00{8..9}.npy"], [11, 8, 9]),
        (np.array([f"{tmp_path}/part-010.npy"] * 2), [10, 10]),
    ]:
        assert gpufeed.open(source)["data"].numpy().tolist() == expected
    with pytest.raises(gpufeed.NotFoundError, match=r"part-012\.npy"):
        gpufeed.open(tmp_path / "part-{008..012}.npy")
    with pytest.raises(gpufeed.ArgumentError, match="over 1,000,000 names"):
        gpufeed.open(tmp_path / "part-{0..99999999999}.npy")


def test_npz_files_are_concatenated_field_by_field(tmp_path):
    x, y = noise((30, 5), "float32"), noise(30, "int64")
    np.savez(tmp_path / "a.npz", x=x[:9], y=y[:9], extra=y)
    np.savez_compressed(tmp_path / "b.npz", y=y[9:], x=x[9:])
    assert_serves(gpufeed.open(tmp_path / "*.npz", fields=["x", "y"]), {"x": x, "y": y}, "cpu")
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(tmp_path / "*.npz")
    assert_says(caught, "'extra' is missing from", "b.npz", "fields=")


@pytest.mark.parametrize(
    "types",
    [
        ("int32", "int64"),
        ("uint8", "int8"),
        ("bool", "uint16"),
        ("int16", "float32"),
        ("int32", "float32"),
        ("uint8", "float16"),
        ("float16", "float64"),
        ("complex64", "complex128"),
        ("float64", "complex64"),
        ("complex64", "int16"),
    ],
)
def test_types_are_promoted_as_by_numpy(tmp_path, types):
    arrays = [noise((5, 3), dtype) for dtype in types]
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    assert_same(gpufeed.open(tmp_path)["data"].numpy(), np.concatenate(arrays))


@pytest.mark.parametrize(
    ("other", "phrase"),
    [
        (np.zeros((4, 2), np.int64), "but int64 (2,) in"),
        (np.zeros((4, 3), np.uint64), "but uint64 (3,) in"),
        (np.array([{}], object), "Python objects"),
        (b"", "it is empty"),
        (b"\0\0\x08\x01\0\0\0\x01a", "it is an idx file, but the first"),
    ],
)
def test_a_file_that_does_not_agree_is_named(tmp_path, other, phrase):
    np.save(tmp_path / "first.npy", np.zeros((4, 3), np.int64))
    if isinstance(other, bytes):
        (tmp_path / "odd.npy").write_bytes(other)
    else:
        np.save(tmp_path / "odd.npy", other)
    for source in (tmp_path, tmp_path / "*.npy"):
        with pytest.raises(gpufeed.DataError) as caught:
            gpufeed.open(source)
        assert_says(caught, "odd.npy", phrase)


def test_splits_in_folders_are_not_mixed(tmp_path):
    for split in ("train", "validation"):
        (tmp_path / split).mkdir()
        np.save(tmp_path / split / "0.npy", [1])
    with pytest.raises(gpufeed.DataError, match="several folders"):
        gpufeed.open(tmp_path)


def save_hdf5(path, values):
    import h5py

    with h5py.File(path, "w") as file:
        file["data"] = values


def save_tensors(path, values):
    from safetensors.numpy import save_file

    save_file({"data": values}, path)


@pytest.mark.parametrize(
    ("ending", "write", "options"),
    [
        ("npy", np.save, {}),
        ("h5", save_hdf5, {}),
        ("safetensors", save_tensors, {}),
        ("bin", lambda path, values: values.tofile(path), {"window": 1, "dtype": "uint16"}),
    ],
)
def test_splits_side_by_side_are_not_mixed(tmp_path, ending, write, options):
    def values(source, **more):
        (field,) = (dataset := gpufeed.open(source, device="cpu", **options, **more)).fields
        return dataset[field].numpy().ravel().tolist()

    for number, stem in enumerate(["web_train_0", "web_train_1", "web_val_0"]):
        write(tmp_path / f"{stem}.{ending}", np.uint16([number]))
    with pytest.raises(gpufeed.ArgumentError, match="several splits: 'train', 'val'"):
        values(tmp_path)
    assert values(tmp_path, split="train") == [0, 1]
    assert values(tmp_path, split="val") == [2]
    assert values(tmp_path / "*") == [0, 1, 2]
    with pytest.raises(gpufeed.ArgumentError, match="open the folder"):
        values(tmp_path / "*", split="val")


def test_a_changed_file_is_named_and_seen_by_a_new_open(tmp_path):
    for number in range(2):
        np.save(tmp_path / f"{number}.npy", np.full((2, 1 << 18), number, np.uint8))
    dataset = gpufeed.open(tmp_path)
    np.save(tmp_path / "1.npy", np.full((2, 1 << 18), 7, np.uint8))
    os.utime(tmp_path / "1.npy", (1, 1))
    with pytest.raises(gpufeed.DataError) as caught:
        dataset[3]
    assert_says(caught, "1.npy", "has changed")
    assert gpufeed.open(tmp_path)[3]["data"][0] == 7


@pytest.mark.parametrize("shuffle", [False, True])
def test_only_the_rows_of_a_file_that_is_gone_are_bad(tmp_path, shuffle):
    for number, name in enumerate("abc"):
        np.save(tmp_path / f"{name}.npy", np.full(4, number))
    dataset = gpufeed.open(tmp_path, device="cpu")
    (tmp_path / "b.npy").unlink()
    with pytest.warns(UserWarning, match=r"b\.npy"):
        (batch,) = dataset.loader(12, shuffle=shuffle, on_error="skip")
    assert sorted(batch.indices[batch.valid]) == [0, 1, 2, 3, 8, 9, 10, 11]
    assert "b.npy" in dataset.load()["bad"][0]["error"]


def test_the_members_of_gzipped_records_are_unpacked_together(tmp_path, daemon):
    records = np.rec.fromarrays([np.arange(1000), np.ones(1000)], names="a,b")
    for name in ("1.npy.gz", "2.npy.gz"):
        save_gzipped(tmp_path / name, records)
    both = np.concatenate([records, records])
    assert_serves(gpufeed.open(tmp_path), {"a": both["a"], "b": both["b"]}, "cpu", 500)
    assert daemon.dataset(tmp_path)["folder_bytes"] == both.nbytes


def test_a_new_class_folder_is_seen_even_if_it_is_empty(tmp_path):
    save_scenes(tmp_path / "dog", 1, 8, 8)
    assert gpufeed.open(tmp_path).classes == ["dog"]
    (tmp_path / "cat").mkdir()
    with pytest.raises(gpufeed.DataError, match="'cat' holds no images"):
        gpufeed.open(tmp_path)


def save_packed_folder(folder, seed):
    folder.mkdir()
    array = noise((4, 1 << 20), seed=seed)
    for number in range(2):
        save_gzipped(folder / f"{number}.npy.gz", array[2 * number :][:2])
    return array


def test_files_are_scanned_once_and_idle_ones_make_room_in_the_cache_folder(tmp_path, start_daemon):
    start_daemon("--cache-dir", tmp_path / "cache", "--cache-size", "6M")
    first = save_packed_folder(tmp_path / "first", 1)
    second = save_packed_folder(tmp_path / "second", 2)
    # A second scan of the same files would find no room.
    with ThreadPoolExecutor() as pool:
        datasets = list(pool.map(gpufeed.open, [tmp_path / "first"] * 4))
    assert_same(datasets[-1]["data"].numpy(), first)
    with pytest.raises(gpufeed.BudgetError, match="--cache-size"):
        gpufeed.open(tmp_path / "second")
    for dataset in datasets:
        dataset.close()
    assert_same(gpufeed.open(tmp_path / "second")["data"].numpy(), second)


def test_given_classes_keep_their_numbers(tmp_path):
    for name in ("cat", "eel"):
        save_scenes(tmp_path / name, 1, 8, 8)
    (tmp_path / "dog").mkdir()
    dataset = gpufeed.open(tmp_path, classes=["eel", "ant", "dog", "cat"])
    assert dataset.classes == dataset["label"].classes == ["eel", "ant", "dog", "cat"]
    assert epoch(dataset.loader(2, shuffle=False), "label").tolist() == [3, 0]
    with pytest.raises(gpufeed.ArgumentError, match="'eel' is not among"):
        gpufeed.open(tmp_path, classes=["cat", "dog"])
    with pytest.raises(gpufeed.ArgumentError, match="not in class folders"):
        gpufeed.open(tmp_path / "cat", classes=["cat"])


def test_a_list_of_paths_takes_labels_beside_it(tmp_path):
    paths = np.array(list(map(str, save_scenes(tmp_path, 3, 8, 8))))[::-1]
    source = {"image": paths, "label": ["dog", "cat", "dog"]}
    dataset = gpufeed.open(source)
    assert list(dataset.names) == list(paths)
    assert (dataset.classes, dataset["label"].numpy().tolist()) == (["cat", "dog"], [1, 0, 1])
    dataset = gpufeed.open(source, classes=["dog", "ant", "cat"])
    assert (len(dataset.classes), dataset["label"].numpy().tolist()) == (3, [0, 2, 0])
    with pytest.raises(gpufeed.ArgumentError, match="'cat' is not among"):
        gpufeed.open(source, classes=["dog"])


def test_classes_renumber_any_kind_of_label(tmp_path, publish):
    import pandas

    def labels(given, **options):
        dataset = gpufeed.open({"label": given}, **options)
        return dataset.classes, dataset["label"].numpy().tolist()

    assert labels([3, 1], classes=[1, 2, 3]) == (["1", "2", "3"], [2, 0])
    assert labels([1, 0], classes=["b", "a"]) == (["b", "a"], [1, 0])
    assert labels(publish({"x": ["a", "b"]})["x"], classes=["b", "a"]) == (["b", "a"], [1, 0])
    assert labels(pandas.Series(pandas.Categorical(["c"], ["b", "c"]))) == (["b", "c"], [1])
    with pytest.raises(gpufeed.ArgumentError, match="'2' is not among"):
        labels([2], classes=["b", "a"])


def test_paths_may_be_a_column_and_need_no_extension(tmp_path, publish):
    paths = [str(path.rename(path.with_suffix(""))) for path in save_scenes(tmp_path, 3, 8, 8)]
    table = publish({"path": paths[::-1]})
    assert list(gpufeed.open({"image": table["path"]}).names) == paths[::-1]


@pytest.mark.parametrize("others", [{"b": 2, "c": 1}, {"a": 1, "b": 2}])
def test_folders_of_shards_pair_only_if_they_agree(tmp_path, others):
    for folder, shards in [("x", {"a": 2, "b": 1}), ("y", {"a": 2, "b": 1}), ("z", others)]:
        (tmp_path / folder).mkdir()
        for name, rows in shards.items():
            np.save(tmp_path / folder / name, np.zeros(rows))
    assert len(gpufeed.open({"x": tmp_path / "x", "y": tmp_path / "y"})) == 3
    with pytest.raises(gpufeed.DataError, match="stems or counts of rows differ"):
        gpufeed.open({"x": tmp_path / "x", "z": tmp_path / "z"})
    lists = {name: sorted((tmp_path / name).iterdir()) for name in "xz"}
    assert len(gpufeed.open(lists)) == 3


def test_files_pair_by_their_subfolders_too(tmp_path):
    for folder in ("one/x", "one/y", "same/x", "same/y", "other/w", "other/x"):
        save_scenes(tmp_path / folder, 1, 8, 8)
    assert len(gpufeed.open({"a": tmp_path / "one/*/*", "b": tmp_path / "same/*/*"})) == 2
    with pytest.raises(gpufeed.DataError, match=r"falls beside .* give lists"):
        gpufeed.open({"a": tmp_path / "one/*/*", "b": tmp_path / "other/*/*"})


def test_a_stray_picture_among_arrays_is_pointed_out(tmp_path):
    save_scenes(tmp_path, 1, 8, 8)
    for name in "ab":
        np.save(tmp_path / name, [1])
    with pytest.warns(UserWarning, match="not for its 2 files such as 'a.npy'"):
        gpufeed.open(tmp_path)


def test_a_numbered_set_of_arrays_must_be_whole(tmp_path):
    for number in (0, 2):
        np.save(tmp_path / f"train-0000{number}-of-00003.npy", [number])
    with pytest.raises(gpufeed.DataError, match="only 2 of the 3 shards of 'train'"):
        gpufeed.open(tmp_path)
    assert len(gpufeed.open(tmp_path / "*.npy")) == 2


@pytest.mark.parametrize(
    "names", [["cat/2.jpg", "dog/1.jpg"], ["scan.jpg", "scan.left.jpg"]], ids=["folders", "dots"]
)
def test_stems_pair_however_they_sort(tmp_path, names):
    (tmp_path / "masks").mkdir()
    for number, name in enumerate(names):
        path = save_jpeg(tmp_path / "images" / name, scene(8, 8))
        Image.new("L", (8, 8), number).save(tmp_path / "masks" / f"{path.stem}.png")
    masks = gpufeed.open(tmp_path / "masks", mode="native")
    pairs = gpufeed.open({"image": tmp_path / "images", "mask": masks})
    assert list(pairs.names) == [str(tmp_path / "images" / name) for name in names]
    assert pairs["mask"].numpy()[:, 0, 0].tolist() == [0, 1]


@pytest.mark.parametrize("labels", [["E.coli", "pug"], ["001.ak47", "002.Laysan_Albatross"]])
def test_a_label_may_have_a_dot(tmp_path, labels):
    paths = save_scenes(tmp_path, 2, 8, 8)
    assert gpufeed.open({"image": paths, "label": labels}).classes == labels
    with pytest.raises(gpufeed.NotFoundError, match=r"gone\.png"):
        gpufeed.open({"image": paths, "mask": ["gone.png", "lost.png"]})


@pytest.mark.parametrize(("head", "kind"), [(b"\xfd7zXZ\0", "xz"), (b"BZh91AY&SY", "bzip2")])
def test_a_compression_that_is_not_read_is_named(tmp_path, head, kind):
    (tmp_path / "shard").write_bytes(head + bytes(100))
    with pytest.raises(gpufeed.DataError, match=f"compressed with {kind}; unpack it"):
        gpufeed.open(tmp_path / "shard")
