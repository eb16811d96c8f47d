"""Jitter, gray, blur and erasing, against torchvision."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from gpufeed import transforms as T
from image_reference import (
    DRAWS,
    GENERATED,
    KINDS,
    Source,
    as_floats,
    assert_as_torchvision,
    assert_close,
    assert_distributed_alike,
    assert_independent,
    assert_share,
    open_source,
    repeated,
    some,
    through_torch,
    torchvisions_choices,
    twin,
)
from support import assert_near, assert_same, noise, scene

# torchvision fuses some products with their sums, and then rounds down, so a byte whose exact
# value is whole may come out one lower. A float has some tens of roundings of 6e-8 behind it.
ROUNDING = {"levels": 1, "floats": 4e-6}

FACTORS = {
    "brightness": [1.37, 0, 0.4, 3],
    "contrast": [1.37, 0, 0.4, 2],
    "saturation": [1.37, 0, 0.4, 2],
    "hue": [0.083, -0.5, -0.21, 0.5],
}


def fixed_jitter(**factors):
    return T.ColorJitter(**{name: (factor, factor) for name, factor in factors.items()})


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("part", FACTORS)
def test_each_part_of_jitter(request, device, kind, part):
    source = open_source(request, kind, device)
    # Brightness is a single product.
    tolerance = {} if part == "brightness" else ROUNDING
    for factor in FACTORS[part][:1] if kind == "photographs" else some(FACTORS[part]):
        assert_as_torchvision(source, fixed_jitter(**{part: factor}), **tolerance)


@pytest.mark.parametrize("convert", [np.asarray, as_floats], ids=["bytes", "floats"])
def test_jitter_of_pure_colours_grays_and_ties(publish, device, convert):
    levels = [0, 1, 2, 77, 127, 128, 254, 255]
    colours = np.array(list(itertools.product(levels, repeat=3)), np.uint8)
    source = Source.of_array(publish, convert(colours.reshape(1, 1, -1, 3)), device)
    for part, factors in FACTORS.items():
        for factor in some(factors):
            assert_as_torchvision(source, fixed_jitter(**{part: factor}), **ROUNDING)


def test_jitter_takes_its_parts_in_any_order_equally_often(publish, device):
    factors = {"brightness": 1.5, "contrast": 0.6, "saturation": 1.8, "hue": 0.2}
    image = as_floats(noise((4, 5, 3)))

    def in_order(order, tensor):
        for part in order:
            tensor = getattr(v2.functional, f"adjust_{part}")(tensor, factors[part])
        return tensor

    orders = itertools.permutations(factors)
    expected = np.array(
        [through_torch(functools.partial(in_order, order), image) for order in orders]
    )
    source = Source.of_array(publish, repeated(image, 480), device)
    results = np.array(source.after(fixed_jitter(**factors)))
    # Each part has its roundings, which the later ones enlarge.
    most = 10 * ROUNDING["floats"]
    matches = np.abs(results[:, None] - expected).max(axis=(2, 3, 4)) < most
    assert matches.any(axis=1).all()
    alike = np.abs(expected[:, None] - expected).max(axis=(2, 3, 4)) < most
    assert len(np.unique(alike, axis=0)) > 12
    for order in range(24):
        assert matches[:, order].any()
        assert_share(matches[:, order], alike[order].mean(), order)


@pytest.mark.parametrize("kind", KINDS)
def test_gray(request, device, kind):
    source = open_source(request, kind, device)
    for step in [T.Grayscale(), T.Grayscale(3), T.RandomGrayscale(1)]:
        assert_as_torchvision(source, step, **ROUNDING)
    assert_as_torchvision(source, T.RandomGrayscale(0))


# ---- Blur ----

# The sums are taken in another order, so a byte near a half may be rounded the other way. A float
# is a sum of up to 529 products in torchvision, each of which adds a rounding of up to 3e-8.
BLUR = {"levels": 1, "floats": 1.6e-5}


@pytest.mark.parametrize("kind", GENERATED)
def test_blur(request, device, kind):
    source = open_source(request, kind, device)
    for size, sigma in some(
        [(1, 1.0), (3, 0.1), ((9, 3), 2.0), (5, 1.3), ((1, 7), 0.6), (23, 5.0)]
    ):
        assert_as_torchvision(source, T.GaussianBlur(size, sigma), **BLUR)


def test_blur_of_photographs(request, device):
    source = open_source(request, "photographs", device)
    assert_as_torchvision(source, T.GaussianBlur(7, 1.5), **BLUR)


@pytest.mark.parametrize(
    ("shape", "size"),
    [((1, 1, 3), 1), ((1, 300, 1), (9, 1)), ((40, 2, 2), (3, 11)), ((6, 6, 7), 11)],
    ids=str,
)
def test_blur_of_thin_images_and_of_any_channels(publish, device, shape, size):
    source = Source.of_array(publish, noise((2, *shape)), device)
    assert_as_torchvision(source, T.GaussianBlur(size, 2.0), **BLUR)


# ---- Erasing ----


def box_of(is_erased):
    """Top, left, height and width."""
    rows, columns = np.nonzero(is_erased)
    return rows.min(), columns.min(), np.ptp(rows) + 1, np.ptp(columns) + 1


@pytest.mark.parametrize("kind", KINDS)
def test_erasing_fills_a_box_of_torchvisions_size(request, device, kind):
    source = open_source(request, kind, device)
    for value in [0, source.fill(255, 3, 90)]:
        step = T.RandomErasing(1, (0.2, 0.2), (1.5, 1.5), value)
        for image, result in source.pairs(step):
            choice = twin(step).make_params([torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)])
            top, left, *_ = box_of(np.atleast_3d(result != image).any(axis=2))
            box = {"i": top, "j": left, "h": choice["h"], "w": choice["w"], "v": choice["v"]}
            erase = functools.partial(v2.functional.erase, **box)
            assert_same(result, through_torch(erase, image), step)


def test_erasing_after_normalizing_writes_its_value_in_either_layout(publish, device):
    source = Source.of_array(publish, noise((6, 20, 30, 3)), device)
    before = [T.ToDtype("float32", scale=True), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])]
    erase = T.RandomErasing(1, value=[10, 20, 30])
    whole, erased = np.array(source.after(*before)), np.array(source.after(*before, erase))
    for image, result in zip(whole, erased, strict=True):
        top, left, height, width = box_of(result[..., 0] == 10)
        image[top : top + height, left : left + width] = [10, 20, 30]
    assert_same(erased, whole)
    planes = np.array(source.after(*before, erase, T.ChannelsFirst()))
    assert_same(planes, whole.transpose(0, 3, 1, 2))


def test_random_erasing_writes_fresh_normal_noise(publish, device):
    images = np.full((2, 50, 50, 3), 100, np.float32)
    step = T.RandomErasing(1, (0.64, 0.64), (1, 1), "random")
    results = np.array(Source.of_array(publish, images, device).after(step))
    boxes = results[results != 100].reshape(2, 40, 40, 3)
    assert [box_of(result[..., 0] != 100)[2:] for result in results] == [(40, 40)] * 2
    values = np.sort(boxes, axis=None)
    below = np.array([(1 + math.erf(value / math.sqrt(2))) / 2 for value in values])
    # Normal samples stay within this Kolmogorov-Smirnov bound 9,999 times in 10,000.
    assert_near(below, np.linspace(0, 1, len(values)), 2.23 / math.sqrt(len(values)))
    first = boxes[0, :-1, :-1]
    others = [boxes[1, :-1, :-1], boxes[0, 1:, :-1], boxes[0, :-1, 1:], np.roll(first, 1, axis=2)]
    assert_independent(first.ravel(), *(other.ravel() for other in others))


def test_a_box_that_never_fits_erases_nothing(publish, device):
    for shape in [(1, 1, 3), (1, 50, 3), (8, 8, 3)]:
        source = Source.of_array(publish, noise((3, *shape)), device)
        assert_as_torchvision(source, T.RandomErasing(1, (0.95, 1), (1, 1)))


# ---- Groups ----


@pytest.mark.parametrize("kind", GENERATED)
def test_groups_that_are_certain(request, device, kind):
    source = open_source(request, kind, device)
    darken, flip = fixed_jitter(brightness=0.5), T.RandomVerticalFlip(1)
    never = T.RandomApply([T.GaussianBlur(5), T.RandomRotation(40), T.RandomErasing(1), darken], 0)
    for step in some(
        [
            never,
            T.RandomApply([darken, flip], 1),
            T.RandomApply([flip, never, T.RandomApply([darken], 1)], 1),
            T.RandomApply([T.RandomApply([darken], 1), flip], 0),
            T.Compose([T.Compose([darken, T.Pad(2)]), never, T.Compose([flip])]),
            T.RandomApply([T.Pad((6, 0, 0, 4)), darken, T.Pad((0, -4, -6, 0))], 1),
            T.RandomApply([T.Pad((6, 0, 0, 4)), darken, T.Pad((0, -4, -6, 0))], 0),
        ]
    ):
        assert_as_torchvision(source, step)


def test_nested_groups_come_whole_with_their_probabilities(publish, device):
    image = as_floats(scene(4, 5))
    flip, blur, darken = (
        T.RandomVerticalFlip(1),
        T.GaussianBlur(3, 1.0),
        fixed_jitter(brightness=0.5),
    )
    step = T.RandomApply([flip, T.RandomApply([blur], 0.25), darken], 0.6)
    results = np.array(Source.of_array(publish, repeated(image, 600), device).after(step))
    outcomes = [([], 0.4), ([flip, darken], 0.45), ([flip, blur, darken], 0.15)]
    total = 0
    for steps, probability in outcomes:
        expected = through_torch(twin(T.Compose(steps)), image) if steps else image
        matches = np.abs(results - expected).max(axis=(1, 2, 3)) < BLUR["floats"]
        assert_share(matches, probability, steps)
        total += matches.sum()
    assert total == len(results)


# ---- Random choices, which no kernel makes ----


def draw(publish, image, step):
    return np.array(Source.of_array(publish, repeated(image, DRAWS), "cpu").after(step))


@pytest.mark.parametrize(
    ("part", "spread"),
    [
        ("brightness", 0.4),
        ("brightness", 1.5),
        ("contrast", 0.4),
        ("contrast", (0.2, 1.1)),
        ("saturation", 0.7),
        ("hue", 0.1),
        ("hue", (-0.02, 0.15)),
    ],
    ids=str,
)
def test_factors_are_distributed_as_torchvisions(publish, part, spread):
    # Nothing clips here, and the channel that is looked at goes one way with the factor.
    image = np.array([[[0.3, 0.2, 0.2], [0.2, 0.25, 0.2]]], np.float32)
    step = T.ColorJitter(**{part: spread})
    adjust = getattr(v2.functional, f"adjust_{part}")
    tensor = torch.tensor(image).permute(2, 0, 1)
    factors = [choice[f"{part}_factor"] for choice in torchvisions_choices(step, 3, 1, 2)]
    grid = np.linspace(min(factors), max(factors), 41)
    curve = np.array([adjust(tensor, float(factor))[:, 0, 0].numpy() for factor in grid])
    weights = [0, 1, -1] if part == "hue" else [1, 0, 0]
    ours = np.interp(draw(publish, image, step)[:, 0, 0] @ weights, curve @ weights, grid)
    assert_distributed_alike(ours, factors)


def test_sigma_is_distributed_as_torchvisions_and_is_the_same_both_ways(publish):
    image = np.zeros((7, 7), np.float32)
    image[3, 3] = 1
    step = T.GaussianBlur(3, (0.3, 2.0))
    results = draw(publish, image, step)
    assert_close(results, results.transpose(0, 2, 1), **ROUNDING)
    ours = np.sqrt(-0.5 / np.log(results[:, 3, 4] / results[:, 3, 3]))
    theirs = [choice["sigma"][0] for choice in torchvisions_choices(step, 1, 7, 7)]
    assert_distributed_alike(ours, theirs)


@pytest.mark.parametrize(
    "arguments", [{}, {"scale": (0.3, 0.6), "ratio": (0.2, 1.0)}], ids=["default", "given"]
)
def test_erased_boxes_are_distributed_as_torchvisions(publish, arguments):
    def measures(top, left, height, width):
        return top, left, height, width, top + height, left + width, height * width, height / width

    step = T.RandomErasing(1, **arguments)
    results = draw(publish, np.ones((18, 26), np.uint8), step)
    ours = [
        measures(*(box_of(result == 0) if not result.all() else (0, 0, 18, 26)))
        for result in results
    ]
    choices = torchvisions_choices(step, 1, 18, 26)
    theirs = [measures(*(choice[key] for key in "ijhw")) for choice in choices]
    assert_distributed_alike(ours, theirs)
    assert np.min(ours, axis=0)[:2].tolist() == [0, 0]
    assert np.max(ours, axis=0)[4:6].tolist() == [18, 26]


@pytest.mark.parametrize(
    "step",
    [
        T.RandomGrayscale(),
        T.RandomGrayscale(0.7),
        T.RandomErasing(),
        T.RandomErasing(0.1),
        T.RandomApply([T.Grayscale(3)]),
    ],
    ids=lambda step: f"{type(step).__name__}-{step.p}",
)
def test_steps_come_with_their_probability(publish, step):
    image = noise((12, 12, 3))
    assert_share((draw(publish, image, step) != image).any(axis=(1, 2, 3)), step.p)


def test_floats_that_a_chain_brings_to_the_unit_range_take_colour(publish):
    images = noise((2, 3, 4, 3))
    source = Source.of_array(publish, images, "cpu")
    half = fixed_jitter(brightness=0.5)
    for step, values in [(T.Normalize(0, 256), images / 256), (T.Clip(0, 1), images.clip(0, 1))]:
        assert_same(
            np.array(source.after(T.ToDtype("float32"), step, half)), np.float32(values / 2)
        )
