"""Padding, random crops and flips, against torchvision. They only move pixels, so all is exact."""

import numpy as np
import pytest

from gpufeed import transforms as T
from image_reference import (
    DRAWS,
    GENERATED,
    KINDS,
    Source,
    assert_as_torchvision,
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
from support import assert_same, noise

MODES = ["constant", "edge", "reflect", "symmetric"]


@pytest.mark.parametrize("kind", GENERATED)
@pytest.mark.parametrize("mode", MODES)
def test_pad(request, device, kind, mode):
    source = open_source(request, kind, device)
    for padding in some([0, 3, (1, 0, 30, 4), -4, (-3, 5, 6, -9), (8, -20, -17, 2)]):
        assert_as_torchvision(source, T.Pad(padding, padding_mode=mode))


@pytest.mark.parametrize("kind", GENERATED)
def test_pad_with_a_fill(request, device, kind):
    source = open_source(request, kind, device)
    for fill in [0.25 if source.has_floats else 77, source.fill(255, 0, 31)]:
        for padding in [(2, 7), (-3, 5, 6, -9)]:
            assert_as_torchvision(source, T.Pad(padding, fill))


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 3, 1), (1, 9, 5), (4, 2)], ids=str)
def test_padding_wider_than_the_image_goes_on_as_numpys(publish, device, shape):
    source = Source.of_array(publish, noise((2, *shape)), device)
    widths = [(11, 6), (20, 13), (0, 0)][: len(shape)]
    for mode in MODES:
        for image, result in source.pairs(T.Pad((20, 11, 13, 6), padding_mode=mode)):
            assert_same(result, np.pad(image, widths, mode), mode)


def find_window(padded, crop):
    """The top and the left of each place where the crop is."""
    height, width = crop.shape[:2]
    starts = padded[: len(padded) - height + 1, : padded.shape[1] - width + 1]
    middles = padded[height // 2 :, width // 2 :][: len(starts), : starts.shape[1]]
    is_likely = np.atleast_3d(middles == crop[height // 2, width // 2]).all(axis=2)
    for top, left in np.argwhere(is_likely):
        if np.array_equal(padded[top : top + height, left : left + width], crop):
            yield top, left


def padded_as_torchvision(step, image):
    """What torchvision takes its crop from."""
    transform = twin(step)

    def pad(tensor):
        choices = transform.make_params([tensor]) | {"needs_crop": False}
        return transform.transform(tensor, choices)

    return through_torch(pad, image)


def assert_is_cropped(source, step):
    for image, result in source.pairs(step):
        assert (result.shape[:2], result.dtype) == (step.size, image.dtype)
        assert next(find_window(padded_as_torchvision(step, image), result), None), step


@pytest.mark.parametrize("kind", GENERATED)
@pytest.mark.parametrize("mode", MODES)
def test_a_random_crop_is_a_part_of_the_padded_image(request, device, kind, mode):
    source = open_source(request, kind, device)
    fill = source.fill(9, 200, 70) if mode == "constant" else 0
    for size, arguments in some(
        [
            ((20, 13), {}),
            ((37, 34), {"padding": 4}),
            ((30, 30), {"padding": (-2, 9, 6, -3)}),
            ((60, 25), {"pad_if_needed": True}),
            ((62, 60), {"padding": (1, 3), "pad_if_needed": True}),
        ]
    ):
        assert_is_cropped(source, T.RandomCrop(size, fill=fill, padding_mode=mode, **arguments))


@pytest.mark.parametrize("mode", MODES)
def test_padded_crops_of_photographs(request, device, mode):
    source = open_source(request, "photographs", device)
    assert_as_torchvision(source, T.Pad((9, -30, -41, 16), padding_mode=mode))
    assert_is_cropped(source, T.RandomCrop((96, 128), 28, padding_mode=mode))


@pytest.mark.parametrize("kind", KINDS)
def test_flips(request, device, kind):
    source = open_source(request, kind, device)
    both = T.Compose([T.RandomVerticalFlip(1), T.RandomHorizontalFlip(1)])
    for step in [T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.RandomVerticalFlip(0), both]:
        assert_as_torchvision(source, step)


@pytest.mark.parametrize("kind", ["bytes", "jpeg"])
@pytest.mark.parametrize("first", MODES)
def test_padding_repeats_what_earlier_steps_have_left(request, device, kind, first):
    source = open_source(request, kind, device)
    for second in some(MODES):
        steps = [
            T.CenterCrop((20, 17)),
            T.RandomHorizontalFlip(1),
            T.Pad((3, 1, 5, 8), 50 if first == "constant" else 0, first),
            T.RandomVerticalFlip(1),
            T.Pad((9, 4, -2, 6), 0, second),
            T.CenterCrop((31, 40)),
        ]
        assert_as_torchvision(source, T.Compose(steps))


# ---- Random choices, which no kernel makes ----


@pytest.mark.parametrize(
    "step",
    [
        T.RandomCrop((4, 5)),
        T.RandomCrop((9, 12), (1, 2, 3, 4)),
        T.RandomCrop((14, 15), 1, pad_if_needed=True, padding_mode="edge"),
    ],
    ids=["plain", "padded", "if-needed"],
)
def test_offsets_are_distributed_as_torchvisions(publish, step):
    image = np.arange(1, 9 * 12 + 1, dtype=np.uint8).reshape(9, 12)
    padded = padded_as_torchvision(step, image)
    crops = Source.of_array(publish, repeated(image, DRAWS), "cpu").after(step)
    ours = [tuple(map(int, next(find_window(padded, crop)))) for crop in crops]
    theirs = [(choice["top"], choice["left"]) for choice in torchvisions_choices(step, 1, 9, 12)]
    assert_distributed_alike(ours, theirs)
    assert_independent(*np.transpose(ours))
    assert set(ours) == set(theirs)


def test_each_flip_has_its_own_toss(publish, device):
    image = np.array([[0, 1], [2, 3]], np.uint8)
    source = Source.of_array(publish, repeated(image, DRAWS), device)
    results = np.array(source.after(T.RandomHorizontalFlip(0.3), T.RandomVerticalFlip(0.8)))
    corners = results[:, 0, 0]
    assert_same(results, image ^ corners[:, None, None])
    assert_share(corners & 1, 0.3)
    assert_share(corners >> 1, 0.8)
    assert_independent(corners & 1, corners >> 1)


def test_random_resize_is_a_resize_to_a_size_of_torchvisions(publish, device):
    image = noise((8, 12, 3))
    source = Source.of_array(publish, repeated(image, 40), device)
    crop = T.CenterCrop(9)
    choices = [source.after(T.Resize(side), crop)[0] for side in (4, 5, 6)]
    results = source.after(T.RandomResize(4, 7), crop)
    assert {result.tobytes() for result in results} == {choice.tobytes() for choice in choices}
    drawn = torchvisions_choices(T.RandomResize(4, 7), 3, 8, 12)
    assert {choice["size"][0] for choice in drawn} == {4, 5, 6}
