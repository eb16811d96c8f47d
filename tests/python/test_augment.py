"""TrivialAugmentWide and RandAugment do one of torchvision's operations at one of its strengths."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

from gpufeed import transforms as T
from image_reference import (
    Source,
    as_floats,
    assert_independent,
    assert_share,
    is_among,
    open_source,
    place_error,
    repeated,
    some,
    through_torch,
    twin,
    with_nudges,
)
from support import gpu_is_simulated, noise, scene

WARPS = {"ShearX", "ShearY", "Rotate"}
EXACT = {"Identity", "TranslateX", "TranslateY", "Posterize", "Solarize"}


class Candidate(NamedTuple):
    name: str
    magnitude: float
    probability: float
    transform: functools.partial


def as_if_exact(name, magnitude, image):
    """A shift of 16 pixels, or a threshold of 119, is a hair off in torchvision's float32 table.

    The side that it falls on depends on the processor.
    """
    if name == "Solarize" and image.dtype == np.uint8:
        return max(magnitude - 1e-6, 0)
    return round(magnitude, 5) if name.startswith("Translate") else magnitude


def candidates_for(step, image):
    """All that one of torchvision's operations can be."""
    transform = twin(step)
    space = transform._AUGMENTATION_SPACE
    assert len(space) == 14
    for name, (make_magnitudes, is_signed) in space.items():
        magnitudes = make_magnitudes(step.num_magnitude_bins, *image.shape[:2])
        if magnitudes is None:
            magnitudes = [0.0]
        elif isinstance(step, T.RandAugment):
            magnitudes = [float(magnitudes[step.magnitude])]
        else:
            magnitudes = magnitudes.tolist()
        magnitudes = [as_if_exact(name, magnitude, image) for magnitude in magnitudes]
        magnitudes += [-magnitude for magnitude in magnitudes if is_signed]
        for magnitude in magnitudes:
            operation = functools.partial(
                transform._apply_image_or_video_transform,
                transform_id=name,
                magnitude=magnitude,
                interpolation=transform.interpolation,
                fill=transform._fill,
            )
            yield Candidate(name, magnitude, 1 / 14 / len(magnitudes), operation)


class Outcomes:
    """What torchvision can make of one image."""

    def __init__(self, step, image):
        self.image = image
        self.is_nearest = step.interpolation == "nearest"
        self.candidates = list(candidates_for(step, image))
        self.results = np.array([through_torch(each.transform, image) for each in self.candidates])
        # Some hundreds of elements are enough to tell which are worth comparing.
        self.stride = image.size // 4000 * 6 + 1
        self.sketches = self.sketch(self.results)

    def sketch(self, images):
        return np.reshape(images, (len(images), -1))[:, :: self.stride].astype(np.float64)

    def rank(self, results):
        """The candidates from the nearest on, and among equal ones from the first on."""
        numbers = reversed(range(len(self.results)))
        firsts = np.sort(list({self.results[each].tobytes(): each for each in numbers}.values()))
        known = self.sketches[firsts]
        distances = (known**2).sum(axis=1) - 2 * self.sketch(results) @ known.T
        return firsts[np.argsort(distances, axis=1)]

    def matches(self, result, number):
        name = self.candidates[number].name
        is_moved = name in WARPS or name.startswith("Translate")
        if name in WARPS and self.is_nearest:
            return is_among(result, with_nudges(self.candidates[number].transform, self.image))
        if is_moved and not self.is_nearest:
            most = 1 if result.dtype == np.uint8 else place_error(result)
        elif name in EXACT:
            most = 0
        else:
            # Bytes are rounded down, after float32 arithmetic that differs in its last bit.
            most = 1 if result.dtype == np.uint8 else 4e-6
        return is_among(result, [self.results[number]], most)

    def identify(self, results):
        """The candidate that each result is."""
        known = {}
        for result, numbers in zip(results, self.rank(results), strict=True):
            if result.tobytes() not in known:
                found = (number for number in numbers[:8] if self.matches(result, number))
                known[result.tobytes()] = next(found, None)
            number = known[result.tobytes()]
            assert number is not None, f"the nearest is {self.candidates[numbers[0]][:2]}"
            yield self.candidates[number]

    def assert_shares(self, found, key):
        """A weak operation may change nothing, and then counts as the first that does the same."""
        counted_as = [self.candidates[number] for number in self.rank(self.results)[:, 0]]
        shares = dict.fromkeys(map(key, counted_as), 0)
        for candidate, same in zip(self.candidates, counted_as, strict=True):
            shares[key(same)] += candidate.probability
        for value, share in shares.items():
            assert_share([key(each) == value for each in found], share, value)


def dull_scene(kind, height=34, width=38):
    """Every operation changes it, as it uses only some of the levels."""
    image = (scene(height, width) * [0.7, 0.8, 0.5] + [40, 11, 90]).astype(np.uint8)
    # Not the floats of bytes, which lie just on the steps of Posterize, Solarize and Equalize.
    grain = as_floats(noise(image.shape)) / 300
    return {"bytes": image, "floats": as_floats(image) + grain, "gray": image[..., 1]}[kind]


def augment(publish, device, step, image, count):
    results = Source.of_array(publish, repeated(image, count), device).after(step)
    outcomes = Outcomes(step, image)
    return outcomes, list(outcomes.identify(results))


@pytest.mark.parametrize("kind", some(["floats", "bytes"]))
def test_trivial_augment_does_any_operation_at_any_strength(publish, device, kind):
    count = 210 if gpu_is_simulated() else 1400
    outcomes, found = augment(publish, device, T.TrivialAugmentWide(), dull_scene(kind), count)
    assert len({each.name for each in found}) == 14
    outcomes.assert_shares(found, lambda each: each.name)
    outcomes.assert_shares(found, lambda each: np.sign(each.magnitude))
    largest = dict.fromkeys((each.name for each in found), 1e-9)
    for each in outcomes.candidates:
        largest[each.name] = max(largest[each.name], each.magnitude)
    outcomes.assert_shares(found, lambda each: round(5 * abs(each.magnitude) / largest[each.name]))


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("bytes", T.RandAugment(1)),
        ("floats", T.RandAugment(1, 30)),
        ("gray", T.RandAugment(1, 20, fill=200)),
        ("bytes", T.RandAugment(1, 7, 11, "bilinear", [255, 0, 60])),
        ("floats", T.RandAugment(1, 13, interpolation="bilinear")),
        ("bytes", T.TrivialAugmentWide(3, "bilinear", 128)),
    ],
    ids=["default", "strongest", "gray", "filled", "bilinear", "wide"],
)
def test_all_operations_come_equally_often(publish, device, kind, step):
    outcomes, found = augment(publish, device, step, dull_scene(kind, 19, 23), 210)
    # A gray image has no saturation.
    assert len({each.name for each in found}) == (13 if kind == "gray" else 14)
    outcomes.assert_shares(found, lambda each: each.name)
    outcomes.assert_shares(found, lambda each: np.sign(each.magnitude))


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 300, 3), (9, 2, 1), (3, 3)], ids=str)
def test_operations_on_thin_images(publish, device, shape):
    augment(publish, device, T.RandAugment(1, 17), noise(shape), 70)


def test_operations_on_an_image_of_one_colour(publish, device):
    augment(publish, device, T.RandAugment(1, 17), np.full((18, 18, 3), [0, 90, 255], np.uint8), 70)


@pytest.mark.parametrize("kind", ["jpeg"] if gpu_is_simulated() else ["jpeg", "photographs"])
def test_operations_on_files(request, device, kind):
    source = open_source(request, kind, device)
    step = T.RandAugment(1, 11)
    seeds = 8 if gpu_is_simulated() else 40
    source = (
        source if kind == "jpeg" else Source(source.dataset.subset([0]), source.images[:1], device)
    )
    runs = [source.after(step, seed=seed) for seed in range(seeds)]
    names = set()
    for image, results in zip(source.images, zip(*runs, strict=True), strict=True):
        names |= {each.name for each in Outcomes(step, image).identify(results)}
    assert len(names) >= min(seeds // 2, 12)


def test_each_operation_of_rand_augment_takes_the_result_of_the_last(publish, device):
    image = dull_scene("bytes", 19, 23)
    source = Source.of_array(publish, repeated(image, 150), device)
    # A longer run begins as a shorter one does.
    firsts, seconds = (source.after(T.RandAugment(count, 14)) for count in (1, 2))
    step = T.RandAugment(1, 14)
    groups = {}
    for first, second in zip(firsts, seconds, strict=True):
        groups.setdefault(first.tobytes(), (first, []))[1].append(second)
    outcomes = Outcomes(step, image)
    pairs = []
    for first, results in groups.values():
        (before,) = outcomes.identify([first])
        pairs += [(before.name, each.name) for each in Outcomes(step, first).identify(results)]
    names = sorted({second for _, second in pairs})
    assert len(names) == 14
    assert_independent(*np.vectorize(names.index)(pairs).T)
