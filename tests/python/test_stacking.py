"""npy files that are each one sample."""

import gzip

import numpy as np
import pytest

import gpufeed
from shard_support import assert_bad_sample, assert_field, assert_refused
from support import assert_serves, noise, save_scenes


def save_all(folder, arrays):
    """In turn as they are, in Fortran order, big-endian, gzipped, and all of those."""
    folder.mkdir(exist_ok=True)
    paths = []
    for number, array in enumerate(arrays):
        way = number % 5
        dtype = array.dtype.newbyteorder(">" if way in (2, 4) else "<")
        paths.append(folder / f"{number:02}.npy{'.gz' * (way > 2)}")
        with (gzip.open if way > 2 else open)(paths[-1], "wb") as file:
            np.save(file, array.astype(dtype, "F" if way in (1, 4) else "C"))
    return paths


def stacked(source, **options):
    return gpufeed.open(source, stack=True, **{"device": "cpu", **options})


@pytest.mark.parametrize("shape", [(), (7,), (3, 4, 5)])
def test_files_of_one_shape_are_stacked(tmp_path, daemon, device, shape):
    arrays = noise((6, *shape), "int16")
    paths = save_all(tmp_path, [arrays[row, ...] for row in range(6)])
    dataset = stacked(tmp_path, device=device)
    assert_serves(dataset, {"data": arrays}, device, 4)
    assert list(dataset.names) == list(map(str, paths))
    assert daemon.dataset(tmp_path)["folder_bytes"] == 0
    assert_serves(stacked(paths[::-1]), {"data": arrays[::-1]}, "cpu")
    assert_serves(stacked(paths[4]), {"data": arrays[4:5]}, "cpu")


@pytest.mark.parametrize(
    ("shapes", "common", "batch_size"),
    [
        ([(length, 3) for length in (4, 9, 0, 0, 2)], (None, 3), 3),
        ([(3, length) for length in (4, 9, 1, 2, 6)], (None, None), 1),
        ([(2 + size, 3, 7 - size, 2) for size in range(5)], (None, None, None, 2), 1),
    ],
)
def test_shapes_may_differ(tmp_path, device, shapes, common, batch_size):
    arrays = [noise(shape, "int16", seed) for seed, shape in enumerate(shapes)]
    arrays[1] = arrays[1].astype("float32")
    save_all(tmp_path, arrays)
    dataset = stacked(tmp_path, device=device)
    assert dataset.fields["data"] == (common, np.dtype("float32"))
    assert_field(dataset, "data", [each.astype("float32") for each in arrays], batch_size, device)


def test_each_member_of_records_is_stacked(tmp_path):
    records = np.zeros((5, 2, 3), [("a", "<i4"), ("b", "<f8", 2)])
    records["a"], records["b"] = noise((5, 2, 3), "int32"), noise((5, 2, 3, 2), "float64")
    save_all(tmp_path, records)
    assert_serves(stacked(tmp_path), {"a": records["a"], "b": records["b"]}, "cpu")


def test_folders_are_classes(tmp_path):
    arrays = noise((5, 4), "float32")
    save_all(tmp_path / "cat", arrays[:2])
    save_all(tmp_path / "dog", arrays[2:])
    save_scenes(tmp_path / "dog", 1, 8, 8)
    dataset = stacked(tmp_path)
    assert dataset.classes == ["cat", "dog"]
    assert_serves(dataset, {"data": arrays, "label": np.int64([0, 0, 1, 1, 1])}, "cpu")
    dataset = stacked(tmp_path, classes=["dog", "ant", "cat"])
    assert dataset["label"].numpy().tolist() == [2, 2, 0, 0, 0]
    (tmp_path / "eel").mkdir()
    assert_refused(tmp_path, "'eel' holds no npy files", stack=True)


def test_folders_pair_by_name(tmp_path):
    scans, masks = noise((3, 4, 4), "float32"), noise((3, 4, 4))
    save_all(tmp_path / "scans", scans)
    paths = save_all(tmp_path / "masks", masks)
    source = {"scan": tmp_path / "scans", "mask": tmp_path / "masks"}
    assert_serves(stacked(source), {"scan": scans, "mask": masks}, "cpu")
    paths[2].rename(paths[2].with_stem("03"))
    assert_refused(source, "03.npy", "pair by name", stack=True)


def test_stacking_is_asked_for(tmp_path):
    arrays = noise((2, 3, 4))
    save_all(tmp_path / "same", arrays)
    np.save(tmp_path / "same/test.npy", arrays[0])
    assert len(stacked(tmp_path / "same")) == 3
    assert len(gpufeed.open(tmp_path / "same/0*", stack=False)) == 6
    assert len(stacked(tmp_path / "same/0*")) == 2
    save_all(tmp_path / "unlike", [noise((2, 3)), noise((2, 4))])
    assert_refused(tmp_path / "unlike", "01.npy", "pass stack=True")
    assert_refused(tmp_path, "several folders", "pass stack=True")


def test_what_cannot_be_stacked_is_named(tmp_path):
    save_all(tmp_path / "ranks", [noise((2, 3)), noise(2)])
    assert_refused(tmp_path / "ranks", "(2, 3) in '00.npy'", "(2,) in '01.npy'", stack=True)
    (picture,) = save_scenes(tmp_path / "pictures", 1, 8, 8)
    for source, phrase, options in [
        (tmp_path / "pictures", "holds no npy files", {"stack": True}),
        (picture, "'stack' does not apply to an image", {"stack": True}),
        (tmp_path / "ranks", "'split' does not apply", {"stack": True, "split": "a"}),
        (tmp_path / "ranks", "'classes' does not apply", {"classes": ["a"]}),
    ]:
        assert_refused(source, phrase, error=gpufeed.ArgumentError, **options)


def test_a_damaged_file_is_one_bad_sample(tmp_path):
    arrays = noise((5, 1000), "int32")
    paths = save_all(tmp_path, arrays)
    paths[3].write_bytes(paths[3].read_bytes()[:-500])
    dataset = stacked(tmp_path)
    assert_bad_sample(dataset, 3, "03.npy.gz", "cut off")
    assert dataset[4]["data"].tolist() == arrays[4].tolist()
