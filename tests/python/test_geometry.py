"""Resizing, cropping and flipping, against torchvision and Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from gpufeed import transforms as T
from support import assert_near, assert_same, noise, transformed


def through_pillow(transform, images):
    return np.stack([np.asarray(transform(Image.fromarray(image))) for image in images])


def through_torch(transform, images):
    return transform(torch.from_numpy(images).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()


@pytest.mark.parametrize("shape", [(37, 53), (53, 37), (40, 40), (3, 200)], ids=str)
def test_resize_is_near_pillows(publish, device, shape):
    images = noise((3, *shape, 3))
    dataset = publish({"data": images}, device=device)
    for arguments in [
        {"size": 16},
        {"size": [29]},
        {"size": (20, 31)},
        {"size": (90, 111)},
        {"size": (75, 9)},
        {"size": (shape[0], 20)},
        {"size": 30, "max_size": 81},
        {"size": 70, "max_size": 75},
        {"size": None, "max_size": 90},
    ]:
        resized = transformed(dataset, device, [T.Resize(**arguments)])
        assert resized.dtype == np.uint8
        expected = through_pillow(v2.Resize(**arguments), images)
        assert_near(resized, expected, 1, mean=0.5, what=arguments)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 1), (9, 9)), ((700, 900), (1, 1)), ((3000, 5), (4, 5)), ((2, 3000), (300, 3))],
    ids=str,
)
def test_resize_by_extreme_factors(publish, device, shape, size):
    images = noise((2, *shape, 3))
    resized = transformed(publish({"data": images}, device=device), device, [T.Resize(size)])
    assert_near(resized, through_pillow(v2.Resize(size), images), 1)


@pytest.mark.parametrize("name", [InterpolationMode.BILINEAR, Image.BILINEAR, "bilinear"], ids=repr)
def test_interpolation_is_named_in_any_of_torchvisions_ways(publish, device, name):
    images = noise((2, 21, 34, 3))
    chain = [T.Resize(16, interpolation=name)]
    resized = transformed(publish({"data": images}, device=device), device, chain)
    assert_near(resized, through_pillow(v2.Resize(16), images), 1)


def test_resize_to_the_same_size_changes_nothing(publish, device):
    images = noise((3, 21, 34, 3))
    assert_same(
        transformed(publish({"data": images}, device=device), device, [T.Resize(21)]), images
    )


def test_resize_takes_images_without_channels(publish, device):
    images = noise((5, 28, 28))
    resized = transformed(publish({"data": images}, device=device), device, [T.Resize((32, 17))])
    assert_near(resized, through_pillow(v2.Resize((32, 17)), images), 1, mean=0.5)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 13])
@pytest.mark.parametrize("size", [(11, 14), (50, 41)], ids=str)
def test_resize_of_floats_equals_torchvision(publish, device, channels, size):
    images = noise((3, 23, 31, channels), "float32") / 100
    resized = transformed(publish({"data": images}, device=device), device, [T.Resize(size)])
    assert resized.dtype == np.float32
    assert_near(resized, through_torch(v2.Resize(size), images.astype(np.float64)), 1e-4)


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "float16"])
def test_resize_rounds_to_the_stored_type(publish, device, dtype):
    images = noise((3, 23, 31, 3), dtype)
    resized = transformed(publish({"data": images}, device=device), device, [T.Resize((17, 40))])
    assert resized.dtype == dtype
    assert_near(resized, through_torch(v2.Resize((17, 40)), images.astype(np.float64)), 1, mean=0.3)


@pytest.mark.parametrize("shape", [(12, 15), (13, 14)], ids=str)
def test_center_crop_equals_torchvision_with_any_excess(publish, device, shape):
    images = noise((3, *shape, 3))
    dataset = publish({"data": images}, device=device)
    for size in [*range(1, 20), (5, 20), (20, 5), (12, 15), [7]]:
        expected = through_torch(v2.CenterCrop(size), images)
        assert_same(transformed(dataset, device, [T.CenterCrop(size)]), expected, size)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint32", "int64", "uint64", "float16", "float64"]
)
def test_crops_and_flips_keep_values_of_any_type(publish, device, dtype):
    images = noise((4, 9, 11), dtype)
    chain = [T.CenterCrop((5, 13)), T.RandomHorizontalFlip(1)]
    expected = np.pad(images[:, 2:7, ::-1], [(0, 0), (0, 0), (1, 1)])
    assert_same(transformed(publish({"data": images}, device=device), device, chain), expected)


@pytest.mark.parametrize("probability", [0, 0.1, 0.5, 1])
def test_flips_come_with_their_probability(publish, device, probability):
    images = np.broadcast_to(noise((2, 5, 3)), (4000, 2, 5, 3))
    dataset = publish({"data": images}, device=device)
    result = transformed(dataset, device, [T.RandomHorizontalFlip(probability)], batch_size=500)
    is_flipped = (result != images).any(axis=(1, 2, 3))
    assert_same(result[is_flipped], images[is_flipped, :, ::-1])
    spread = np.sqrt(probability * (1 - probability) / len(images))
    assert abs(is_flipped.mean() - probability) <= 4 * spread


def coordinates(height, width):
    """An image whose pixels hold their own row and column."""
    return np.moveaxis(np.mgrid[:height, :width], 0, -1).astype(np.float32)


def draw_boxes(publish, device, shape, count, **arguments):
    """Each is top, left, height and width. An enlargement keeps the values at its corners."""
    images = np.broadcast_to(coordinates(*shape), (count, *shape, 2))
    chain = [T.RandomResizedCrop(shape, **arguments)]
    crops = transformed(publish({"data": images}, device=device), device, chain)
    first = crops[:, 0, 0]
    boxes = np.concatenate([first, crops[:, -1, -1] - first + 1], axis=1)
    assert_near(boxes, boxes.round(), 1e-3)
    return boxes.round().astype(int)


def largest_gap(one, other):
    """The Kolmogorov-Smirnov statistic of two samples of one size."""
    values = np.union1d(one, other)
    counts = [np.searchsorted(np.sort(sample), values, "right") for sample in (one, other)]
    return np.abs(counts[0] - counts[1]).max() / len(one)


@pytest.mark.parametrize(
    "arguments", [{}, {"scale": (0.3, 0.5), "ratio": (0.5, 3.0)}], ids=["default", "given"]
)
def test_random_boxes_are_distributed_as_torchvisions(publish, device, arguments):
    boxes = draw_boxes(publish, device, (18, 26), 2000, **arguments)
    torch.manual_seed(0)
    crop = v2.RandomResizedCrop(1, **arguments)
    image = torch.empty(1, 18, 26)
    expected = np.array([crop.get_params(image, crop.scale, crop.ratio) for _ in boxes])

    def measures(boxes):
        top, left, height, width = boxes.T
        return top, left, height, width, top + height, left + width, height * width, width / height

    for ours, theirs in zip(measures(boxes), measures(expected), strict=True):
        # Samples of one distribution pass this bound 9,999 times in 10,000.
        assert largest_gap(ours, theirs) < 0.0704
    assert boxes[:, :2].min(axis=0).tolist() == [0, 0]
    assert (boxes[:, :2] + boxes[:, 2:]).max(axis=0).tolist() == [18, 26]


@pytest.mark.parametrize("shape", [(6, 90), (90, 7), (20, 21)], ids=str)
def test_a_box_that_never_fits_falls_back_as_torchvisions(publish, device, shape):
    boxes = draw_boxes(publish, device, shape, 4, scale=(2, 3))
    expected = v2.RandomResizedCrop.get_params(torch.empty(1, *shape), (2, 3), (3 / 4, 4 / 3))
    assert boxes.tolist() == [list(expected)] * 4


@pytest.mark.parametrize("size", [(9, 12), (50, 50)], ids=str)
def test_a_random_crop_is_its_box_resized(publish, device, size):
    boxes = draw_boxes(publish, device, (30, 41), 40)
    images = noise((40, 30, 41, 3))
    crops = transformed(
        publish({"data": images}, device=device), device, [T.RandomResizedCrop(size)]
    )
    for image, crop, box in zip(images, crops, boxes.tolist(), strict=True):
        expected = v2.functional.resized_crop(Image.fromarray(image), *box, size)
        assert_near(crop, np.asarray(expected), 1, mean=0.5, what=box)
