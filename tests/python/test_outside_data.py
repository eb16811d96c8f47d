"""Real photographs, and files that other people's programs wrote."""

import csv
import hashlib

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import v2

import gpufeed
from gpufeed import transforms as T
from support import assert_near, assert_same, assert_says, gpu_is_simulated, pillow_pixels, samples


@pytest.fixture
def photographs(outside_data):
    paths = sorted((outside_data / "photos").glob("*.JPEG"))
    assert paths
    # The simulated GPU takes its threads in turn.
    return paths[::4] if gpu_is_simulated() else paths


def expectations(outside_data, folder):
    with (outside_data / "formats/EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    rows = [row for row in rows if row["path"].startswith(f"{folder}/")]
    assert rows
    return [(outside_data / "formats" / row["path"], row) for row in rows]


def assert_is_expected(array, row):
    found = (",".join(map(str, array.shape)), array.dtype.name, hashlib.sha256(array).hexdigest())
    assert found == (row["shape"], row["dtype"], row["sha256"]), row["path"]


def test_photographs_equal_pillow(photographs, device):
    decoded = samples(gpufeed.open(photographs, device=device), device)
    for path, pixels in zip(photographs, decoded, strict=True):
        assert_same(pixels, pillow_pixels(path), path.name)


def test_crops_of_photographs_equal_pillow(photographs, device):
    crops = samples(gpufeed.open(photographs, device=device), device, [T.CenterCrop((101, 147))])
    for path, pixels in zip(photographs, crops, strict=True):
        expected = v2.CenterCrop((101, 147))(Image.fromarray(pillow_pixels(path)))
        assert_same(pixels, expected, path.name)


@pytest.mark.parametrize(
    ("make_chain", "step"),
    [
        pytest.param(lambda module: [module.Resize((224, 224))], 1, id="squeezed"),
        pytest.param(lambda module: [module.Resize(256), module.CenterCrop(224)], 1, id="cropped"),
        pytest.param(lambda module: [module.Resize((701, 803))], 10, id="enlarged"),
    ],
)
def test_resized_photographs_are_near_pillows(photographs, device, make_chain, step):
    paths = photographs[::step]
    resized = samples(gpufeed.open(paths, device=device), device, make_chain(T))
    for path, pixels in zip(paths, resized, strict=True):
        expected = v2.Compose(make_chain(v2))(Image.fromarray(pillow_pixels(path)))
        assert_near(pixels, np.asarray(expected), 2, mean=0.5, what=path.name)


@pytest.mark.parametrize("folder", ["npy", "npz", "idx"])
def test_arrays_are_what_their_own_readers_see(outside_data, device, folder):
    for path, row in expectations(outside_data, folder):
        if row["dtype"] != "REFUSED":
            field = "data" if row["field"] == "-" else row["field"]
            loader = gpufeed.open(path, fields=[field], device=device).loader(999, shuffle=False)
            assert_is_expected(np.concatenate([batch[field].numpy() for batch in loader]), row)


def test_token_files_are_what_their_own_readers_see(outside_data):
    for path, row in expectations(outside_data, "tokens"):
        if path.suffix == ".bin":
            dtype = None if path.with_suffix(".idx").exists() else row["dtype"]
            dataset = gpufeed.open(path, window=int(row["shape"]), dtype=dtype)
            assert_is_expected(dataset[0]["tokens"], row)


def test_unusual_jpeg_files_equal_pillow(outside_data, device):
    for path, row in expectations(outside_data, "jpeg"):
        if row["dtype"] != "REFUSED":
            dataset = gpufeed.open(path, device=device)
            assert_is_expected(dataset[0]["image"], row)
            (whole,) = samples(dataset, device)
            assert_is_expected(whole, row)
            (crop,) = samples(dataset, device, [T.CenterCrop((61, 45))])
            assert_same(crop, v2.CenterCrop((61, 45))(Image.fromarray(whole)), path.name)


def test_a_folder_of_classes_equals_pillow(outside_data, device):
    rows = expectations(outside_data, "imagefolder")
    dataset = gpufeed.open(outside_data / "formats/imagefolder/cifar10", device=device)
    for batch, (path, row) in zip(dataset.loader(1, shuffle=False), rows, strict=True):
        assert_is_expected(batch["image"].numpy()[0], row)
        assert dataset.classes[batch["label"].numpy()[0]] == path.parent.name


@pytest.mark.parametrize("folder", ["npy", "jpeg"])
def test_what_other_readers_refuse_is_refused(outside_data, device, folder):
    paths = [path for path, row in expectations(outside_data, folder) if row["dtype"] == "REFUSED"]
    assert paths
    for path in paths:
        with pytest.raises(gpufeed.DataError) as caught:
            gpufeed.open(path, device=device).loader(1).peek()
        assert_says(caught, path.name)
