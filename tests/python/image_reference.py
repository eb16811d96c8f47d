"""Images to transform, and what torchvision makes of them."""

import dataclasses
from unittest import mock

import numpy as np
import torch
from torchvision.transforms import InterpolationMode, v2

import gpufeed
from gpufeed import transforms as T
from support import assert_near, gpu_is_simulated, pillow_pixels, samples, save_jpeg, scene

# A loader costs ten times as much on the simulated driver, which takes its threads in turn.
GENERATED = ["floats", "jpeg"] if gpu_is_simulated() else ["bytes", "floats", "gray", "jpeg"]
KINDS = GENERATED if gpu_is_simulated() else [*GENERATED, "photographs"]

# In pixels. float32 finds a place in an image of 1,000 pixels a side to within a third of this.
NUDGE = 1e-3
NUDGES = [(across, down) for across in (-NUDGE, NUDGE) for down in (-NUDGE, NUDGE)]

# Two samples of this size from one distribution stay within this gap 9,999 times in 10,000.
DRAWS = 1000
GAP_MAX = 0.0996


@dataclasses.dataclass
class Source:
    """A dataset, and the pixels of its field "image"."""

    dataset: gpufeed.Dataset
    images: list
    device: str
    is_uniform: bool = False

    @classmethod
    def of_array(cls, publish, images, device):
        return cls(publish({"image": images}, device=device), list(images), device, True)

    @classmethod
    def of_files(cls, paths, device):
        return cls(gpufeed.open(paths, device=device), list(map(pillow_pixels, paths)), device)

    @property
    def has_floats(self):
        return self.images[0].dtype.kind == "f"

    def fill(self, *colour):
        """A colour that is given in bytes, as these images take it."""
        values = [value / 255 if self.has_floats else value for value in colour]
        return values if self.images[0].ndim == 3 else values[0]

    def after(self, *chain, **options):
        """The samples in stored order. They come in one batch if they are sure to be alike."""
        if not self.is_uniform or any(getattr(step, "expand", False) for step in chain):
            return samples(self.dataset, self.device, chain, **options)
        options |= {"shuffle": False, "device": self.device, "transforms": {"image": chain}}
        with self.dataset.loader(min(len(self.images), 250), **options) as loader:
            return [image for batch in loader for image in batch["image"].numpy()]

    def pairs(self, *chain):
        return zip(self.images, self.after(*chain), strict=True)


def some(cases):
    """All of them, but on the simulated driver only every third, counted back from the last."""
    return cases[::-3] if gpu_is_simulated() else cases


def as_floats(images):
    return images.astype(np.float32) / 255


def repeated(image, count):
    return np.broadcast_to(image, (count, *image.shape))


def open_source(request, kind, device):
    if kind == "photographs":
        paths = sorted((request.getfixturevalue("outside_data") / "photos").glob("*.JPEG"))
        assert paths
        smallest = min(paths, key=lambda path: path.stat().st_size)
        return Source.of_files([smallest] if gpu_is_simulated() else paths[:2], device)
    if kind == "jpeg":
        folder = request.getfixturevalue("tmp_path")
        paths = [
            save_jpeg(folder / "0.jpg", scene(45, 70), subsampling="4:2:0"),
            save_jpeg(folder / "1.jpg", scene(51, 34, 1), subsampling="4:4:4"),
        ]
        return Source.of_files(paths, device)
    images = np.stack([scene(37, 52, seed) for seed in range(2)])
    images = {"bytes": images, "floats": as_floats(images), "gray": images[..., 0]}[kind]
    return Source.of_array(request.getfixturevalue("publish"), images, device)


def twin(step):
    """torchvision's transform with the same name and arguments."""
    arguments = {name: value for name, value in vars(step).items() if name != "axes"}
    if "interpolation" in arguments:
        arguments["interpolation"] = InterpolationMode(step.interpolation)
    if isinstance(step, T.Compose | T.RandomApply):
        arguments["transforms"] = list(map(twin, step.transforms))
    return getattr(v2, type(step).__name__)(**arguments)


def through_torch(transform, image):
    result = transform(torch.tensor(np.atleast_3d(image)).permute(2, 0, 1).contiguous())
    result = result.permute(1, 2, 0).numpy()
    return result[..., 0] if image.ndim == 2 and result.shape[2] == 1 else result


def with_nudges(transform, image):
    """A warp's result, and then those with every place in the source moved a little.

    Halfway between two pixels, rounding errors decide which is the nearest.
    """

    def nudged(nudge):
        def sample(source, grid, **options):
            sides = torch.tensor([source.shape[-1], source.shape[-2]])
            moved = grid + 2 * torch.tensor(nudge) / sides
            return torch.nn.functional.grid_sample(source, moved, **options)

        with mock.patch.object(v2.functional._geometry, "grid_sample", sample):
            return through_torch(transform, image)

    yield through_torch(transform, image)
    yield from map(nudged, NUDGES)


def is_among(result, choices, most=0):
    """Whether each pixel is near that of some choice. It takes no more choices than it needs."""
    is_found = False
    for choice in choices:
        assert (result.shape, result.dtype) == (choice.shape, choice.dtype)
        errors = np.abs(result.astype(np.float32) - choice)
        is_found = is_found | np.atleast_3d(errors <= most).all(axis=2)
        if is_found.all():
            return True
    return False


def assert_close(result, expected, levels, floats, mean=0.1, what=""):
    """Within so many `levels` for bytes. Rounding of another kind would make the mean 0.5."""
    assert result.dtype == expected.dtype, what
    if result.dtype == np.uint8:
        assert_near(result, expected, levels, mean, what)
    else:
        assert_near(result, expected, floats, what=what)


def assert_as_torchvision(source, step, levels=0, floats=0, mean=0.1):
    for image, result in source.pairs(step):
        assert_close(result, through_torch(twin(step), image), levels, floats, mean, step)


def place_error(image):
    """For values from 0 to 1, which may change by 1 from pixel to pixel.

    On each axis, a place comes from a few float32 operations on numbers of the image's size.
    """
    return 8 * np.finfo(np.float32).eps * max(image.shape[:2])


def torchvisions_choices(step, *shape):
    """The random parameters that torchvision draws for so many images of this shape."""
    torch.manual_seed(0)
    transform = twin(step)
    images = [torch.empty(shape)]
    return [transform.make_params(images) for _ in range(DRAWS)]


def assert_distributed_alike(ours, theirs, what=""):
    """By Kolmogorov and Smirnov's statistic, for each column."""
    ours, theirs = (np.reshape(part, (DRAWS, -1)).T for part in (ours, theirs))
    for column, pair in enumerate(zip(ours, theirs, strict=True)):
        values = np.union1d(*pair)
        one, other = (np.searchsorted(np.sort(part), values, "right") for part in pair)
        assert np.abs(one - other).max() / DRAWS < GAP_MAX, (what, column)


def assert_share(happened, probability, what=""):
    """Within four standard deviations."""
    spread = np.sqrt(probability * (1 - probability) / len(happened))
    assert abs(np.mean(happened) - probability) <= 4 * spread, what


def assert_independent(*columns):
    """No two have a correlation of more than four standard deviations."""
    correlations = np.corrcoef(columns) - np.eye(len(columns))
    assert np.abs(correlations).max() < 4 / np.sqrt(len(columns[0]))
