"""ToDtype, Normalize and ChannelsFirst, against NumPy and torchvision."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from gpufeed import transforms as T
from support import assert_near, assert_same, noise, transformed

INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


@pytest.fixture
def apply(publish, device):
    return lambda array, *chain: transformed(publish({"data": array}, device=device), device, chain)


def bfloat16_values(dataset, device, chain):
    """NumPy has no bfloat16, so the bytes go straight into a tensor."""
    (batch,) = dataset.loader(
        len(dataset), shuffle=False, device=device, transforms={"data": chain}
    )
    assert batch["data"].dtype == "bfloat16"
    tensor = torch.empty(batch["data"].shape, dtype=torch.bfloat16)
    batch["data"]._copy_to(tensor.data_ptr())
    return tensor.float().numpy()


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_conversions_equal_numpys(publish, device, source):
    array = noise((9, 5, 7), source)
    if source in FLOATS:
        # What a float outside an integer type's range becomes is not defined in NumPy.
        array = np.abs(array) % 127
    array[0, 0, :2] = 0, 1
    dataset = publish({"data": array}, device=device)
    for target in ["bool", *INTEGERS, *FLOATS]:
        with np.errstate(over="ignore"):
            expected = array.astype(target)
        assert_same(transformed(dataset, device, [T.ToDtype(target)]), expected, target)


def test_floats_become_integers_by_truncation_and_saturate(apply):
    array = np.float32([[-1.9, 1.9, -0.5, 1e9, -1e9, np.inf, -np.inf, np.nan]])
    assert_same(apply(array, T.ToDtype("int8")), np.int8([[-1, 1, 0, 127, -128, 127, -128, 0]]))


def test_every_float16_survives_float32(apply):
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16).reshape(16, -1)
    assert_same(apply(halves, T.ToDtype("float32")), halves.astype(np.float32))


def test_float32_rounds_to_narrow_floats_as_torch_does(publish, device):
    anything = noise(40_000, "uint32")
    ties = [anything & 0xFFFF0000 | 0x8000, anything & 0xFFFFE000 | 0x1000]
    array = np.stack([anything, *ties]).view(np.float32)
    dataset = publish({"data": array}, device=device)
    tensor = torch.from_numpy(array)
    assert_same(transformed(dataset, device, [T.ToDtype("float16")]), tensor.half().numpy())
    expected = tensor.bfloat16().float().numpy()
    assert_same(bfloat16_values(dataset, device, [T.ToDtype("bfloat16")]), expected)


def test_bfloat16_converts_to_other_types(apply):
    tensor = torch.from_numpy(noise((5, 9), "float32")).bfloat16()
    for name in ["float32", "float64", "int32"]:
        assert_same(apply(tensor, T.ToDtype(name)), tensor.to(getattr(torch, name)).numpy())


@pytest.mark.parametrize(
    "dtype", ["float32", np.float32, np.dtype("float32"), torch.float32], ids=repr
)
def test_a_type_is_named_in_any_librarys_way(apply, dtype):
    assert_same(apply(np.arange(5), T.ToDtype(dtype)), np.arange(5, dtype=np.float32))


@pytest.mark.parametrize("source", ["uint8", "int8", "int16", "int32"])
@pytest.mark.parametrize("target", FLOATS)
def test_scaling_integers_gives_shares_of_the_largest(apply, source, target):
    array = noise((4, 300), source)
    array[0, :2] = 0, np.iinfo(source).max
    result = apply(array, T.ToDtype(target, scale=True))
    assert result.dtype == target
    assert result[0, :2].tolist() == [0, 1]
    assert_near(result, array / np.iinfo(source).max, np.finfo(target).eps)


@pytest.mark.parametrize("target", ["uint8", "int8", "int16"])
def test_scaling_floats_equals_torchvision(apply, target):
    array = np.linspace(0, 1, 3000, dtype=np.float32).reshape(2, 1, 30, 50)
    expected = v2.ToDtype(getattr(torch, target), scale=True)(torch.from_numpy(array))
    assert_same(apply(array, T.ToDtype(target, scale=True)), expected.numpy())


def test_scaling_there_and_back_changes_nothing(apply):
    array = np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
    chain = [T.ToDtype("float32", scale=True), T.ToDtype("uint8", scale=True)]
    assert_same(apply(array, *chain), array)


def test_the_usual_chain_equals_torchvision(apply):
    images = noise((5, 17, 19, 3))
    reference = v2.Compose([v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, DEVIATION)])
    chain = [T.ToDtype("float32", scale=True), T.Normalize(MEAN, DEVIATION), T.ChannelsFirst()]
    result = apply(images, *chain)
    assert result.dtype == np.float32
    assert_near(result, reference(torch.from_numpy(images).permute(0, 3, 1, 2)).numpy(), 1e-6)


def test_the_usual_chain_in_bfloat16_is_rounded_once(publish, device):
    images = noise((5, 17, 19, 3))
    chain = [T.ToDtype("bfloat16", scale=True), T.Normalize(MEAN, DEVIATION)]
    result = bfloat16_values(publish({"data": images}, device=device), device, chain)
    np.testing.assert_allclose(result, (images / 255 - MEAN) / DEVIATION, rtol=2**-8, atol=1e-6)


@pytest.mark.parametrize("shape", [(), (1,), (784,), (6, 11), (4, 5, 7), (2, 3, 4, 5)], ids=str)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normalize_runs_along_the_last_axis(publish, device, shape, dtype):
    array = noise((9, *shape), dtype)
    dataset = publish({"data": array}, device=device)
    means = noise(shape[-1:], "float64", seed=1)
    deviations = 50 + np.abs(noise(shape[-1:], "float64", seed=2))
    for mean, deviation in [(means, deviations), (3.5, 70), (means, 70), ([3.5], deviations)]:
        result = transformed(dataset, device, [T.Normalize(mean, deviation)])
        assert result.dtype == dtype
        assert_near(result, (array.astype(np.float64) - mean) / deviation, 20 * np.finfo(dtype).eps)


def test_normalize_keeps_small_differences_from_a_large_mean(apply):
    array = np.float32([[1_000_000, 1_000_001, 999_998]])
    assert_near(apply(array, T.Normalize(1e6, 3)), np.array([[0, 1 / 3, -2 / 3]]), 1e-6)


@pytest.mark.parametrize("shape", [(5, 7, 3), (5, 7, 1), (1, 1, 40), (3, 4, 5, 2)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int64", "float64"])
def test_channels_first_moves_the_last_axis(apply, shape, dtype):
    array = noise((6, *shape), dtype)
    assert_same(apply(array, T.ChannelsFirst()), np.moveaxis(array, -1, 1))


def test_channels_first_gives_a_grey_image_one_channel(apply):
    array = noise((6, 5, 7))
    assert_same(apply(array, T.ChannelsFirst()), array[:, None])


def test_transforms_touch_neither_other_fields_nor_the_cache(publish, device):
    array = noise((6, 5, 7), "float32")
    dataset = publish({"data": array, "other": array}, device=device)
    transforms = {"data": [T.Normalize(0, 2), T.RandomHorizontalFlip(1)]}
    (batch,) = dataset.loader(6, shuffle=False, transforms=transforms)
    assert_same(batch["data"].numpy(), array[..., ::-1] / 2)
    assert_same(batch["other"].numpy(), array)
    assert_same(dataset["data"].numpy(), array)
