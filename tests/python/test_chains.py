"""However a chain is fused into passes, it gives what its steps give one after another."""

import random

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import gpufeed
from gpufeed import transforms as T
from support import assert_near, assert_same, noise, pillow_pixels, samples, save_jpeg, scene


class Reference:
    """One image in float64, and a bound on how far rounding may have taken gpufeed from it."""

    def __init__(self, image):
        self.values = torch.from_numpy(image.reshape(*image.shape[:2], -1).astype(np.float64))
        self.values = self.values.permute(2, 0, 1)
        self.has_channels = image.ndim == 3
        self.dtype = image.dtype.name
        self.is_channels_first = False
        self.slack = 0

    def apply(self, step):
        if isinstance(step, T.Resize):
            self.values = v2.Resize(step.size)(self.values)
            self.slack += 1 if self.dtype == "uint8" else 1e-4 * self.largest()
        elif isinstance(step, T.CenterCrop):
            self.values = v2.CenterCrop(step.size)(self.values)
        elif isinstance(step, T.RandomHorizontalFlip):
            self.values = self.values.flip(-1) if step.p else self.values
        elif isinstance(step, T.RandomVerticalFlip):
            self.values = self.values.flip(-2) if step.p else self.values
        elif isinstance(step, T.Pad):
            self.values = v2.Pad(step.padding, step.fill, step.padding_mode)(self.values)
        elif isinstance(step, T.Clip):
            self.values = self.values.clip(step.min, step.max)
        elif isinstance(step, T.ToDtype):
            self.rescale(0, 255 if step.scale and self.dtype == "uint8" else 1)
            self.dtype = step.dtype
        elif isinstance(step, T.Normalize):
            self.rescale(step.mean, step.std)
        else:
            self.is_channels_first = True

    def largest(self):
        return float(self.values.abs().max()) + 1

    def rescale(self, mean, deviation):
        self.slack = (self.slack + 1e-6 * self.largest()) / np.min(deviation)
        mean, deviation = (
            torch.from_numpy(np.reshape(part, (-1, 1, 1))) for part in (mean, deviation)
        )
        self.values = (self.values - mean) / deviation

    def result(self):
        if self.is_channels_first:
            return self.values.numpy()
        return self.values.permute(1, 2, 0).numpy() if self.has_channels else self.values[0].numpy()


def draw_chain(seed, channels):
    draw = random.Random(seed)

    def size():
        return draw.choice([draw.randint(4, 50), (draw.randint(4, 50), draw.randint(4, 50))])

    def numbers():
        return [draw.uniform(0.5, 2) for _ in range(draw.choice([1, channels]))]

    makers = [
        lambda: T.Resize(size()),
        lambda: T.CenterCrop(size()),
        lambda: T.RandomHorizontalFlip(draw.choice([0, 1, 1])),
        lambda: T.RandomVerticalFlip(draw.choice([0, 1, 1])),
        lambda: T.Pad(
            [draw.randint(0, 3) for _ in range(draw.choice([1, 2, 4]))],
            draw.choice([0, 9]),
            draw.choice(["constant", "constant", "edge", "reflect", "symmetric"]),
        ),
        lambda: T.Clip(draw.choice([None, 0]), draw.choice([1, 200])),
    ]
    length = draw.randint(2, 6)
    chain = [draw.choice(makers)() for _ in range(draw.randint(0, length))]
    if len(chain) < length:
        chain.append(T.ToDtype("float32", scale=draw.random() < 0.7))
    makers.append(lambda: T.Normalize(numbers(), numbers()))
    chain += [draw.choice(makers)() for _ in range(length - len(chain))]
    if draw.random() < 0.5:
        chain.insert(draw.randint(0, length), T.ChannelsFirst(draw.choice([None, "channels_last"])))
    return chain


def assert_follows_its_steps(dataset, images, device, chain):
    for image, result in zip(images, samples(dataset, device, chain), strict=True):
        reference = Reference(image)
        for step in chain:
            reference.apply(step)
        assert result.dtype == reference.dtype, chain
        assert_near(result, reference.result(), reference.slack, what=chain)


@pytest.mark.parametrize("shape", [(21, 30), (21, 30, 1), (30, 21, 3), (16, 19, 6)], ids=str)
def test_random_chains_on_arrays(publish, device, shape):
    images = noise((2, *shape))
    dataset = publish({"image": images}, device=device)
    channels = shape[2] if len(shape) == 3 else 1
    for seed in range(80):
        assert_follows_its_steps(dataset, images, device, draw_chain(f"{shape}{seed}", channels))


def test_random_chains_on_jpeg_files_of_several_sizes(tmp_path, device):
    sizes = [(70, 93), (101, 64), (9, 12)]
    paths = [save_jpeg(tmp_path / f"{size}.jpg", scene(*size)) for size in sizes]
    images = [pillow_pixels(path) for path in paths]
    dataset = gpufeed.open(paths, device=device)
    for seed in range(120):
        assert_follows_its_steps(dataset, images, device, draw_chain(seed, 3))


def test_what_a_crop_has_cut_stays_cut(publish, device):
    images = noise((2, 12, 12, 3))
    result = samples(
        publish({"image": images}, device=device), device, [T.CenterCrop(4), T.CenterCrop(8)]
    )
    assert_same(np.stack(result), np.pad(images[:, 4:8, 4:8], [(0, 0), (2, 2), (2, 2), (0, 0)]))


@pytest.mark.parametrize("middle", ["uint8", "int16", "bool", "float16"])
def test_a_narrow_type_on_the_way_loses_what_it_should(publish, device, middle):
    array = np.abs(noise((2, 6, 7), "float32")) % 200
    chain = [T.ToDtype(middle), T.ToDtype("float32")]
    result = samples(publish({"image": array}, device=device), device, chain)
    assert_same(np.stack(result), array.astype(middle).astype(np.float32))


def test_a_matrix_is_normalized_by_column_between_flips_and_crops(publish, device):
    array = noise((2, 6, 8), "float32")
    mean = np.arange(8, dtype=np.float32)
    chain = [
        T.RandomHorizontalFlip(1),
        T.Normalize(mean, 2),
        T.CenterCrop((6, 4)),
        T.ChannelsFirst(),
    ]
    result = samples(publish({"image": array}, device=device), device, chain)
    assert_same(np.stack(result), ((array[..., ::-1] - mean) / 2)[:, None, :, 2:6])
