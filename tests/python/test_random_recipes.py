"""Random chains of all image transforms: fused or in turn, on any device, from any memory."""

import random

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from image_reference import Source, repeated, some
from support import assert_near, gpu_is_simulated, noise, save_jpeg, scene

SEEDS = 3 if gpu_is_simulated() else 16
MODES = ["constant", "edge", "reflect", "symmetric"]
COLOURS = (T.ColorJitter, T.Grayscale, T.RandomGrayscale, T.GaussianBlur, T.RandomErasing)
NOT_RANDOM = (T.ToDtype, T.Normalize, T.ChannelsFirst)


class Recipe:
    """A random chain that fits a shape, and how far two correct results of it may be apart.

    Steps that move pixels are exact. So are those of colour, blur and bilinear warps, whose
    products are never fused with sums. That leaves smooth resizing and bicubic warps, whose sums
    have no set order, and float arithmetic that fusing rearranges.
    """

    def __init__(self, seed, image, longest=24):
        self.draw = random.Random(str(seed))
        self.longest = longest
        self.height, self.width = image.shape[:2]
        self.channels = image.shape[2] if image.ndim == 3 else 1
        self.has_floats = image.dtype.kind == "f"
        self.is_normalized = False
        self.largest = 1 if self.has_floats else 255
        self.slack = 0
        self.steps = []

    def grow(self, count):
        makers = [self.crop, self.pad, self.flip, self.resize, self.warp, self.blur, self.erase]
        makers += [self.tint, self.tint, self.augment, self.convert, self.convert, self.group]
        length = len(self.steps) + count
        while len(self.steps) < length:
            self.add(self.draw.choice(makers))
        if self.draw.random() < 0.4:
            self.steps.append(T.ChannelsFirst())
        return self

    def add(self, maker):
        if step := maker():
            self.steps.append(step)

    def size(self):
        self.height, self.width = (
            self.draw.choice([1, *self.draw.choices(range(2, self.longest), k=7)]) for _ in "yx"
        )
        return self.height, self.width

    def fill(self):
        values = [self.draw.randint(0, 255) for _ in range(self.draw.choice([1, self.channels]))]
        return self.draw.choice(
            [0, [value / 255 if self.has_floats else value for value in values]]
        )

    def smoothly(self, interpolation):
        # At worst, the cubic weights' magnitudes add up to 1.5 on each axis.
        gain = 2.25 if interpolation == "bicubic" else 1
        self.largest *= gain if self.has_floats else 1
        # A place is off by a few float32 steps of the image's size, which is up to 300.
        self.slack = gain * self.slack + (2e-4 * self.largest if self.has_floats else 1)
        self.slack = self.slack if self.has_floats else np.ceil(self.slack)

    # Each of these gives a step, or None if it has none that may come now.

    def crop(self):
        if self.draw.random() < 0.3:
            return T.CenterCrop(self.size())
        padding = self.draw.choice([None, None, 3, (0, 5, 2, 1)])
        return T.RandomCrop(self.size(), padding, True, self.fill(), self.draw.choice(MODES))

    def pad(self):
        sides = [self.width, self.height] * 2
        padding = [self.draw.randint(-min((side - 1) // 2, 4), 6) for side in sides]
        self.width += padding[0] + padding[2]
        self.height += padding[1] + padding[3]
        return T.Pad(padding, self.fill(), self.draw.choice(MODES))

    def flip(self):
        return self.draw.choice([T.RandomHorizontalFlip, T.RandomVerticalFlip])(0.7)

    def resize(self):
        interpolation = self.draw.choice(["nearest", "nearest-exact", "bilinear", "bicubic"])
        antialias = interpolation == "bicubic" or self.draw.random() < 0.6
        if "nearest" not in interpolation:
            self.smoothly(interpolation)
        kind = self.draw.choice([T.Resize, T.RandomResizedCrop])
        return kind(self.size(), interpolation=interpolation, antialias=antialias)

    def warp(self):
        interpolation = self.draw.choice(["nearest", "nearest", "bilinear", "bicubic"])
        if interpolation == "bicubic" or (interpolation == "bilinear" and self.slack):
            self.smoothly(interpolation)
        if self.draw.random() < 0.5:
            return T.RandomRotation(180, interpolation, fill=self.fill())
        return T.RandomAffine(20, (0.2, 0.2), (0.7, 1.4), 15, interpolation, self.fill())

    def blur(self):
        if self.slack:
            self.smoothly("bilinear")
        return T.GaussianBlur((self.draw.choice([1, 3, 9]), self.draw.choice([1, 3, 5])))

    def erase(self):
        if self.is_normalized and self.draw.random() < 0.5:
            # Each device has its own logarithm and cosine. No value is past 6.
            self.slack += 1e-5
            self.largest = max(self.largest, 6)
            return T.RandomErasing(0.8, value="random")
        return T.RandomErasing(0.8, value=self.fill())

    def takes_colour(self):
        """Not after an inexact step, as a threshold would make a large error of a small one."""
        return self.channels in (1, 3) and not self.slack and not self.is_normalized

    def tint(self):
        if not self.takes_colour():
            return None
        gray = T.Grayscale(self.draw.choice([1, 3]))
        jitter = T.ColorJitter(*(self.draw.choice([None, 0.4, 0.4]) for _ in range(4)))
        step = self.draw.choice([gray, T.RandomGrayscale(0.5), jitter, jitter, jitter])
        self.channels = gray.num_output_channels if step is gray else self.channels
        if self.has_floats and step is jitter and jitter.contrast:
            # The mean is a sum, whose last bit the other parts enlarge.
            self.slack += 4e-6
        return step

    def augment(self):
        if not self.takes_colour():
            return None
        interpolation = self.draw.choice(["nearest", "bilinear"])
        arguments = {"interpolation": interpolation, "fill": self.draw.choice([None, self.fill()])}
        if self.has_floats:
            self.slack += 4e-6
            return T.TrivialAugmentWide(**arguments)
        return self.draw.choice([T.TrivialAugmentWide(**arguments), T.RandAugment(3, **arguments)])

    def convert(self):
        if not self.has_floats:
            self.has_floats = True
            self.largest = 1
            self.slack = self.slack and self.slack / 255 + 1e-6
            return T.ToDtype("float32", scale=True)
        count = self.draw.choice([1, self.channels])
        mean, deviation = ([self.draw.uniform(0.3, 1) for _ in range(count)] for _ in range(2))
        self.is_normalized = True
        self.largest = (self.largest + 1) / min(deviation)
        self.slack = self.slack / min(deviation) + 1e-6 * self.largest
        return T.Normalize(mean, deviation)

    def group(self, may_nest=True):
        makers = [self.flip, self.warp, self.blur, self.erase, self.augment]
        makers += [lambda: self.group(may_nest=False)] if may_nest else []
        steps = [step for maker in self.draw.sample(makers, 2) if (step := maker())]
        return T.RandomApply(steps, 0.7)

    def assert_alike(self, results, expected):
        for result, other in zip(results, expected, strict=True):
            assert result.dtype == other.dtype, self.steps
            assert_near(result, other, self.slack, what=(self.slack, self.steps))


def stand_ins(step):
    """Steps that do nothing, and leave the steps after them the same random choices."""
    if isinstance(step, NOT_RANDOM):
        return []
    if isinstance(step, COLOURS):
        return [T.RandomErasing(0)]
    inner = step.transforms if isinstance(step, T.RandomApply) else []
    return [T.RandomHorizontalFlip(0), *(each for part in inner for each in stand_ins(part))]


def one_at_a_time(publish, source, steps):
    """Each step has a dataset of its own, so it cannot be fused with another."""
    images = source.images
    earlier = []
    for step in steps:
        with publish({"image": np.array(images)}, device="cpu") as dataset:
            images = Source(dataset, images, "cpu", True).after(*earlier, step)
        earlier += stand_ins(step)
    return images


def assert_follows_its_steps(publish, source, recipe):
    """The steps are taken on the host, so on a GPU this compares the devices too."""
    recipe.assert_alike(source.after(*recipe.steps), one_at_a_time(publish, source, recipe.steps))


SHAPES = [(1, 1, 3), (1, 1), (1, 290, 3), (270, 1, 1), (2, 37, 2), (19, 22), (17, 13, 4), (9, 8, 7)]


@pytest.mark.parametrize("shape", [*SHAPES, (21, 30, 1), (30, 21, 3), (33, 35, 3)], ids=str)
def test_a_fused_chain_equals_its_steps(publish, device, shape):
    images = noise((3, *shape))
    source = Source.of_array(publish, images, device)
    for seed in range(SEEDS):
        assert_follows_its_steps(publish, source, Recipe((shape, seed), images[0]).grow(5))


@pytest.mark.parametrize("shape", some([(1, 1), (3, 90), (45, 70)]), ids=str)
def test_a_fused_chain_on_jpeg_files_equals_its_steps(tmp_path, publish, device, shape):
    paths = [
        save_jpeg(tmp_path / f"{seed}.jpg", scene(*shape, seed), subsampling=seed)
        for seed in (0, 2)
    ]
    source = Source.of_files(paths, device)
    for seed in range(SEEDS):
        assert_follows_its_steps(publish, source, Recipe((shape, seed), source.images[0]).grow(4))


@pytest.mark.gpu
def test_windows_of_images_in_pinned_memory(start_daemon, tmp_path):
    daemon = start_daemon("--device-memory", "64MiB", "--host-memory", "256MiB")
    # What is published is never evicted, so this leaves the images no room on the GPU.
    gpufeed.publish("ballast", {"data": repeated(noise(2**16), 1024)}, device="cuda")
    arrays = {
        "colour": noise((3, 150, 140, 3)),
        "floats": noise((3, 70, 290, 2)) / np.float32(255),
        "gray": noise((3, 280, 61)),
    }
    sources = {
        name: Source(gpufeed.publish(name, {"image": images}, device="cuda"), images, "cuda", True)
        for name, images in arrays.items()
    }
    paths = [
        save_jpeg(tmp_path / f"{seed}.jpg", noise((150, 140, 3), seed=seed)) for seed in (0, 1)
    ]
    sources["jpeg"] = Source.of_files(paths, "cuda")
    cases = []
    for name, source in sources.items():
        for seed in range(2 * SEEDS):
            recipe = Recipe((name, seed), source.images[0], longest=24 if seed % 4 else 130)
            # A chain that begins so reads only a window.
            for maker in recipe.draw.choices([recipe.crop, recipe.resize, recipe.flip], k=2):
                recipe.add(maker)
            recipe.add(recipe.crop)
            recipe.grow(1)
            cases.append((source, recipe, source.after(*recipe.steps, prefetch=1)))
    for entry in daemon.status()["datasets"]:
        assert entry["name"] == "ballast" or entry["device_bytes"] == 0 < entry["host_bytes"]
    for source, recipe, results in cases:
        on_host = Source(source.dataset, source.images, "cpu", source.is_uniform)
        recipe.assert_alike(results, on_host.after(*recipe.steps))
