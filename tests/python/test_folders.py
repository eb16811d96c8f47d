"""Which images a folder, a list or a pattern gives, and in what order."""

import os
import warnings

import numpy as np
import pytest
from torchvision.datasets import ImageFolder

import gpufeed
from support import assert_same, assert_says, pillow_pixels, samples, save_jpeg, save_scenes, scene


def fill(folder, names):
    return [save_jpeg(folder / name, scene(8, 8, seed)) for seed, name in enumerate(names)]


def test_order_and_labels_are_torchvisions(tmp_path, device):
    classes = ["cat", "Dog", "cat-2", "cat 3", "été", "_other"]
    names = ["b.jpg", "B.JPG", "a10.jpeg", "a9.JPEG", "a/z.jpg", "a/b/c.jpg", "a-b/y.jpg", "ü.jpg"]
    fill(tmp_path, [f"{label}/{name}" for label in classes for name in names])
    reference = ImageFolder(tmp_path)

    dataset = gpufeed.open(tmp_path, device=device)
    assert dataset.classes == reference.classes
    assert [str(tmp_path / name) for name in dataset.names] == [path for path, _ in reference.imgs]
    (batch,) = dataset.loader(len(dataset), shuffle=False)
    assert_same(batch["label"].numpy(), np.array(reference.targets, np.int64))
    assert_same(batch["image"].numpy(), np.stack([np.asarray(image) for image, _ in reference]))


def test_fields_describe_images_and_labels(tmp_path):
    fill(tmp_path, ["a/1.jpg", "b/1.jpg"])
    assert dict(gpufeed.open(tmp_path).fields) == {
        "image": ((None, None, 3), np.uint8),
        "label": ((), np.int64),
    }


def test_a_flat_folder_has_no_labels(tmp_path):
    fill(tmp_path, ["b.jpg", "a.jpg"])
    dataset = gpufeed.open(tmp_path)
    assert list(dataset.fields) == ["image"]
    assert dataset.classes is None
    assert [os.path.basename(name) for name in dataset.names] == ["a.jpg", "b.jpg"]


def test_junk_is_ignored_and_counted(tmp_path, daemon):
    fill(tmp_path, ["cat/1.jpg", "dog/1.jpg"])
    fill(tmp_path, [".ipynb_checkpoints/1.jpg", "__MACOSX/cat/1.jpg", "cat/.hidden/1.jpg"])
    for name in [".DS_Store", "README", "cat/._1.jpg", "cat/notes.txt", "dog/Thumbs.db"]:
        (tmp_path / name).write_bytes(b"\0\5\26\7junk")
    dataset = gpufeed.open(tmp_path)
    assert dataset.classes == ["cat", "dog"]
    assert len(dataset) == 2
    assert daemon.dataset(tmp_path)["ignored_files"] == 8


def test_numbered_classes_sort_as_text_with_a_warning(tmp_path):
    fill(tmp_path, [f"{number}/1.jpg" for number in (0, 1, 2, 10)])
    with pytest.warns(UserWarning, match="sort as text.*pad the names"):
        dataset = gpufeed.open(tmp_path)
    assert dataset.classes == ["0", "1", "10", "2"]


def test_numbered_classes_that_sort_as_numbers_give_no_warning(tmp_path):
    fill(tmp_path, [f"{number:02}/1.jpg" for number in range(11)])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(gpufeed.open(tmp_path).classes) == 11


def test_images_beside_the_classes_are_left_out_with_a_warning(tmp_path):
    fill(tmp_path, ["cat/1.jpg", "stray.jpg"])
    with pytest.warns(UserWarning, match=r"no label.*stray\.jpg"):
        assert len(gpufeed.open(tmp_path)) == 1


def test_links_to_files_and_classes_are_followed(tmp_path, device):
    paths = fill(tmp_path / "store", ["cats/1.jpg", "one.jpg"])
    (tmp_path / "train/dog").mkdir(parents=True)
    (tmp_path / "train/cat").symlink_to(tmp_path / "store/cats")
    (tmp_path / "train/dog/1.jpg").symlink_to(paths[1])
    dataset = gpufeed.open(tmp_path / "train", device=device)
    assert dataset.classes == ["cat", "dog"]
    assert_same(np.stack(samples(dataset, device)), [pillow_pixels(path) for path in paths])


def test_a_list_keeps_its_order_and_its_repeats(tmp_path, device):
    paths = save_scenes(tmp_path, 3)
    listed = [paths[2], str(paths[0]), paths[2], os.fsencode(paths[1])]
    dataset = gpufeed.open(listed, device=device)
    assert list(dataset.names) == [os.fsdecode(path) for path in listed]
    assert_same(np.stack(samples(dataset, device)), [pillow_pixels(path) for path in listed])


def test_lists_that_begin_alike_stay_apart(tmp_path, device):
    first, second, third = save_scenes(tmp_path, 3)
    one = gpufeed.open([first, second], device=device)
    other = gpufeed.open([first, third], device=device)
    assert_same(samples(one, device)[1], pillow_pixels(second))
    assert_same(samples(other, device)[1], pillow_pixels(third))


def test_a_single_image_is_one_sample(tmp_path, device):
    (path,) = save_scenes(tmp_path, 1)
    (pixels,) = samples(gpufeed.open(path, device=device), device)
    assert_same(pixels, pillow_pixels(path))


def test_a_pattern_gives_its_matches_sorted(tmp_path):
    paths = fill(tmp_path, ["a/x1.jpg", "a/deep/x2.jpg", "b/x0.jpg", "b/y.jpg"])
    assert list(gpufeed.open(f"{tmp_path}/*/x*.jpg").names) == [str(paths[0]), str(paths[2])]
    assert list(gpufeed.open(f"{tmp_path}/**/x*.jpg").names) == sorted(map(str, paths[:3]))


def test_a_pattern_without_matches_is_named(tmp_path):
    with pytest.raises(gpufeed.NotFoundError) as caught:
        gpufeed.open(f"{tmp_path}/*.jpg")
    assert_says(caught, f"{tmp_path}/*.jpg", "matches")


def test_brackets_in_a_real_name_are_not_a_pattern(tmp_path):
    fill(tmp_path, ["set[1]/a.jpg", "set[1]/b.jpg", "set1/a.jpg"])
    assert len(gpufeed.open(f"{tmp_path}/set[1]")) == 2


def test_a_pattern_works_in_a_folder_with_brackets(tmp_path, monkeypatch):
    fill(tmp_path / "run[1]", ["a.jpg", "b.jpg"])
    monkeypatch.chdir(tmp_path / "run[1]")
    assert len(gpufeed.open("*.jpg")) == 2


def test_relative_paths_start_from_the_clients_folder(tmp_path, monkeypatch):
    fill(tmp_path, ["pictures/a.jpg", "pictures/b.jpg"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in ["pictures", "./pictures/", "~/pictures", ["pictures/a.jpg", "pictures/b.jpg"]]:
        assert len(gpufeed.open(source)) == 2


def test_names_that_are_not_utf8_come_back_as_python_has_them(tmp_path):
    (path,) = fill(tmp_path, [os.fsdecode(b"caf\xe9/\xff\n.jpg")])
    dataset = gpufeed.open(tmp_path, device="cpu")
    assert dataset.classes == [path.parent.name]
    assert tmp_path / dataset.names[0] == path
    assert_same(dataset[0]["image"], pillow_pixels(path))


def test_names_are_indexed_as_a_list_is(tmp_path):
    paths = [str(path) for path in save_scenes(tmp_path, 5, 8, 8)]
    names = gpufeed.open(paths).names
    for key in [0, -1, slice(1, 3), slice(None, None, -2), slice(3, 1), slice(2, 99)]:
        assert names[key] == paths[key]
    with pytest.raises(IndexError, match="no sample 5 among 5"):
        names[5]


def test_folders_in_a_dict_pair_by_stem(tmp_path, device):
    images = fill(tmp_path, ["images/a.jpg", "images/b.jpg", "masks/a.jpeg", "masks/b.jpeg"])
    source = {"image": tmp_path / "images", "mask": tmp_path / "masks"}
    (batch,) = gpufeed.open(source, device=device).loader(2, shuffle=False)
    assert_same(batch["image"].numpy(), [pillow_pixels(path) for path in images[:2]])
    assert_same(batch["mask"].numpy(), [pillow_pixels(path) for path in images[2:]])


def test_folders_whose_stems_differ_are_refused(tmp_path):
    fill(tmp_path, ["images/a.jpg", "images/b.jpg", "masks/a.jpg", "masks/c.jpg"])
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open({"image": tmp_path / "images", "mask": tmp_path / "masks"})
    assert_says(caught, "'image'", "'mask'", "b.jpg", "c.jpg")


def test_a_folder_beside_an_array_is_refused(tmp_path):
    save_scenes(tmp_path, 2)
    with pytest.raises(gpufeed.ArgumentError, match="'image' as a list of files"):
        gpufeed.open({"image": tmp_path, "label": np.arange(2)}, device="cpu")


def test_a_list_pairs_with_labels_by_position(tmp_path, device):
    paths = save_scenes(tmp_path, 3)[::-1]
    dataset = gpufeed.open({"image": paths, "label": ["dog", "cat", "dog"]}, device=device)
    assert dataset.classes == ["cat", "dog"]
    assert list(dataset.names) == [str(path) for path in paths]
    (batch,) = dataset.loader(3, shuffle=False)
    assert_same(batch["label"].numpy(), np.array([1, 0, 1]))
    assert_same(batch["image"].numpy(), [pillow_pixels(path) for path in paths])
