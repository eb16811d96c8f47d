"""Resizing with each filter, turning and shearing, against torchvision."""

import functools

import numpy as np
import pytest
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from gpufeed import transforms as T
from image_reference import (
    DRAWS,
    GENERATED,
    KINDS,
    NUDGES,
    Source,
    assert_close,
    assert_distributed_alike,
    assert_independent,
    is_among,
    open_source,
    place_error,
    repeated,
    some,
    through_torch,
    torchvisions_choices,
    twin,
    with_nudges,
)
from support import assert_near, assert_same, noise

FILTERS = {
    "nearest": {"interpolation": "nearest"},
    "nearest-exact": {"interpolation": "nearest-exact"},
    "bicubic": {"interpolation": "bicubic"},
    "aliased": {"interpolation": "bilinear", "antialias": False},
}


def coordinates(height, width):
    """An image whose pixels hold their own row and column."""
    return np.moveaxis(np.mgrid[:height, :width], 0, -1).astype(np.float32)


# ---- Resizing ----


def assert_is_resized(result, image, step):
    resize = twin(step)
    expected = through_torch(resize, image)
    if step.interpolation == "nearest":
        assert_same(result, expected, step)
    elif step.interpolation == "nearest-exact":
        assert_is_nearest(result, image, expected, step)
    elif step.interpolation == "bicubic" and image.dtype == np.uint8:
        # torchvision rounds and clips bytes between its two passes, which moves single pixels far
        # at edges that overshoot. Its result for floats has only the last rounding to differ by.
        unrounded = through_torch(resize, image.astype(np.float32)).clip(0, 255)
        assert_near(result, unrounded, 0.5 + 255 * place_error(image), what=step)
        assert np.abs(result.astype(int) - expected).mean() < 0.5, step
    else:
        # torchvision rounds bytes after each of two passes.
        assert_close(result, expected, 1, place_error(image), mean=0.5, what=step)


def assert_is_nearest(result, image, expected, step):
    """Where a pixel's middle is on the line between two, torchvision's kernels take either."""
    sides = list(zip(image.shape[:2], expected.shape[:2], strict=True))
    places = [np.divmod((2 * np.arange(size) + 1) * side, 2 * size) for side, size in sides]
    rows, columns = ([place, place - (rest == 0)] for place, rest in places)
    choices = [image[row][:, column] for row in rows for column in columns]
    assert is_among(expected, choices), step
    assert is_among(result, choices), step


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", FILTERS)
def test_resize_with_each_filter(request, device, kind, name):
    source = open_source(request, kind, device)
    sizes = [(224, 224)] if kind == "photographs" else [16, (20, 31), (74, 111), (75, 9), (37, 20)]
    for size in some(sizes):
        step = T.Resize(size, **FILTERS[name])
        for image, result in source.pairs(step):
            assert_is_resized(result, image, step)


@pytest.mark.parametrize("name", FILTERS)
def test_resize_of_extreme_shapes_with_each_filter(publish, device, name):
    for shape, size in [
        ((1, 1, 3), (9, 9)),
        ((90, 120, 3), (1, 1)),
        ((700, 1, 2), (4, 5)),
        ((2, 700, 5), (30, 3)),
        ((3, 5, 4), (2, 600)),
    ]:
        images = noise((2, *shape)) / np.float32(255)
        step = T.Resize(size, **FILTERS[name])
        for image, result in Source.of_array(publish, images, device).pairs(step):
            assert_is_resized(result, image, step)


@pytest.mark.parametrize("kind", KINDS)
def test_a_random_crop_is_its_box_resized_with_each_filter(request, publish, device, kind):
    source = open_source(request, kind, device)
    # A box follows from the seed, the sample's number and its size. An enlargement shows it.
    boxes = []
    for number, image in enumerate(source.images):
        height, width = image.shape[:2]
        places = Source.of_array(publish, repeated(coordinates(height, width), number + 1), "cpu")
        shown = places.after(T.RandomResizedCrop((height, width), interpolation="nearest"))[number]
        (top, left), (bottom, right) = shown[0, 0].astype(int), shown[-1, -1].astype(int)
        boxes.append(image[top : bottom + 1, left : right + 1])
    for arguments in FILTERS.values():
        for size in [(112, 96)] if kind == "photographs" else some([(60, 50), (9, 12)]):
            results = source.after(T.RandomResizedCrop(size, **arguments))
            for box, result in zip(boxes, results, strict=True):
                assert_is_resized(result, box, T.Resize(size, **arguments))


# ---- Turning and shearing ----


def assert_is_warped(source, step):
    for image, result in source.pairs(step):
        if step.interpolation == "nearest":
            assert is_among(result, with_nudges(twin(step), image)), step
        else:
            # An error in the place takes a byte across a half now and then.
            expected = through_torch(twin(step), image)
            assert_close(result, expected, 1, place_error(image), what=step)


@pytest.mark.parametrize("kind", GENERATED)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_rotation(request, device, kind, interpolation):
    source = open_source(request, kind, device)
    for angle, arguments in some(
        [
            (90, {}),
            (270, {"center": (16, 18)}),
            (17, {}),
            (-131.5, {"fill": source.fill(200, 10, 90)}),
            (400, {"fill": None}),
            (33, {"expand": True}),
            (-100, {"expand": True, "fill": source.fill(7, 7, 255)}),
            (58, {"center": (5, 20.5)}),
            (-21, {"center": (30, 4), "expand": True}),
        ]
    ):
        assert_is_warped(source, T.RandomRotation((angle, angle), interpolation, **arguments))


@pytest.mark.parametrize("shape", [(6, 6), (5, 8), (7, 3), (1, 1), (1, 300)], ids=str)
def test_quarter_turns_only_move_pixels(publish, device, shape):
    source = Source.of_array(publish, noise((2, *shape, 3)), device)
    for interpolation in ["nearest", "bilinear", "bicubic"]:
        for turns in some(range(-1, 4)):
            expand = turns % 2 == 1 and shape[0] != shape[1]
            step = T.RandomRotation((90 * turns, 90 * turns), interpolation, expand)
            for image, result in source.pairs(step):
                assert_same(result, np.rot90(image, turns), step)


def fixed_affine(angle, scale, across, down, **arguments):
    shear = (across, across, down, down)
    return T.RandomAffine((angle, angle), scale=(scale, scale), shear=shear, **arguments)


@pytest.mark.parametrize("kind", GENERATED)
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_affine(request, device, kind, interpolation):
    source = open_source(request, kind, device)
    for motion, arguments in some(
        [
            ((25, 1, 0, 0), {}),
            ((0, 0.6, 0, 0), {"fill": source.fill(200, 10, 90)}),
            ((0, 1, 20, 0), {"fill": None}),
            ((0, 1, 0, -35), {}),
            ((-70, 1.4, 15, 25), {"center": (11, 30), "fill": source.fill(0, 255, 3)}),
        ]
    ):
        assert_is_warped(source, fixed_affine(*motion, interpolation=interpolation, **arguments))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_warps_of_photographs(request, device, interpolation):
    source = open_source(request, "photographs", device)
    assert_is_warped(source, T.RandomRotation((17, 17), interpolation, expand=True))
    assert_is_warped(source, fixed_affine(-25, 1.2, 10, 5, interpolation=interpolation, fill=99))


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 40, 1), (300, 2, 2), (9, 11, 4), (9, 11, 7)])
def test_warps_of_thin_images_and_of_any_channels(publish, device, shape):
    source = Source.of_array(publish, noise((2, *shape)), device)
    fill = list(range(10, 10 + 30 * shape[2], 30))
    for interpolation in ["nearest", "bilinear"]:
        assert_is_warped(source, T.RandomRotation((8, 8), interpolation, True, fill=fill))
        assert_is_warped(source, fixed_affine(3, 1.3, 2, 4, interpolation=interpolation, fill=fill))


def test_a_shift_is_added_to_the_other_motions(request, device):
    source = open_source(request, "bytes", device)
    step = fixed_affine(30, 1.2, 10, 5, translate=(0.06, 0.06), interpolation="bilinear")
    shifts = set()
    for image, result in source.pairs(step):
        for shift in np.ndindex(7, 5):
            translate = [shift[0] - 3, shift[1] - 2]
            motion = {"angle": 30, "translate": translate, "scale": 1.2, "shear": [10, 5]}
            warp = functools.partial(
                v2.functional.affine, **motion, interpolation=InterpolationMode.BILINEAR, fill=0
            )
            if is_among(result, [through_torch(warp, image)], 1):
                shifts.add(tuple(translate))
                break
        else:
            pytest.fail("no shift of whole pixels gives this image")
    assert shifts != {(0, 0)}


def through_pillow(image, angle, scale, shear, **arguments):
    """As `with_nudges`, for a pixel whose middle is on the image's edge."""
    for nudge in [(0, 0), *NUDGES]:
        motion = (angle, nudge, scale, shear, InterpolationMode.BICUBIC)
        yield np.asarray(v2.functional.affine(Image.fromarray(image), *motion, **arguments))


@pytest.mark.parametrize("kind", ["bytes", "gray", "jpeg", "photographs"])
def test_bicubic_warps_are_near_pillows(request, device, kind):
    source = open_source(request, kind, device)
    arguments = {"fill": source.fill(200, 10, 90), "center": [20, 15]}
    cases = [
        (T.RandomRotation((17, 17), "bicubic"), (-17, 1, [0, 0]), {"fill": 0}),
        (
            fixed_affine(-40, 1.3, 12, 7, interpolation="bicubic", **arguments),
            (-40, 1.3, [12, 7]),
            arguments,
        ),
    ]
    for step, motion, more in cases[: 1 if kind == "photographs" else 2]:
        for image, result in source.pairs(step):
            # Pillow rounds down, and gpufeed to the nearest.
            assert is_among(result, through_pillow(image, *motion, **more), 1), step


def test_a_bicubic_warp_of_floats_is_near_pillows(request, device):
    step = T.RandomRotation((17, 17), "bicubic")
    for image, result in open_source(request, "floats", device).pairs(step):
        for channel in range(3):
            choices = through_pillow(image[..., channel].copy(), -17, 1, [0, 0], fill=0)
            assert is_among(result[..., channel], choices, place_error(image))


# ---- Random choices, which no kernel makes ----


def draw_motions(publish, step, height=25, width=41):
    """The matrices that take (x, y) from the source to the output, and the shifts after them."""
    middle = np.array([width // 2, height // 2])
    places = coordinates(height, width)[..., ::-1] - middle.astype(np.float32)
    source = Source.of_array(publish, repeated(places, DRAWS), "cpu")
    shown = np.array(source.after(step, T.CenterCrop(3)), np.float64)
    steps = [shown[:, 1, 2] - shown[:, 1, 0], shown[:, 2, 1] - shown[:, 0, 1]]
    matrices = np.linalg.inv(np.stack(steps, axis=2) / 2)
    return matrices, -(matrices @ shown[:, 1, 1, :, None])[..., 0]


def angles_of(matrices):
    return np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0]))


@pytest.mark.parametrize("degrees", [30, (10, 170)], ids=str)
def test_angles_are_distributed_as_torchvisions(publish, degrees):
    step = T.RandomRotation(degrees, "bilinear")
    matrices, _ = draw_motions(publish, step)
    expected = [choice["angle"] for choice in torchvisions_choices(step, 1, 25, 41)]
    assert_distributed_alike(-angles_of(matrices), expected)


def test_affine_motions_are_distributed_as_torchvisions(publish):
    step = T.RandomAffine((-20, 50), (0.1, 0.22), (0.8, 1.5), interpolation="bilinear")
    matrices, shifts = draw_motions(publish, step)
    assert_near(shifts, shifts.round(), 1e-2)
    ours = [angles_of(matrices), np.sqrt(np.linalg.det(matrices)), *shifts.round().T]
    choices = torchvisions_choices(step, 1, 25, 41)
    theirs = [(choice["angle"], choice["scale"], *choice["translate"]) for choice in choices]
    assert_distributed_alike(np.transpose(ours), theirs)
    assert_independent(*ours)
    assert np.abs(shifts.round()).max(axis=0).tolist() == [4, 5]


@pytest.mark.parametrize("shear", [20, (5, 30), (-10, 25, 0, 40)], ids=str)
def test_shears_are_distributed_as_torchvisions(publish, shear):
    step = T.RandomAffine(0, shear=shear, interpolation="bilinear")
    matrices, _ = draw_motions(publish, step)
    ours = -np.degrees(np.arctan([matrices[:, 0, 1], matrices[:, 1, 0]])).T
    theirs = [choice["shear"] for choice in torchvisions_choices(step, 1, 25, 41)]
    assert_distributed_alike(ours.round(1), np.round(theirs, 1))
