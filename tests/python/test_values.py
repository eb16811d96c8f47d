"""Transforms of values, types and layout, against NumPy and torchvision."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from gpufeed import transforms as T
from support import address_of, assert_near, assert_same, noise, transformed
from test_padding import padded, ragged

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


@pytest.mark.parametrize("source", ["uint8", "int8", "uint16", "int16", "int32", "int64"])
def test_scaling_between_integers_equals_torchvision(publish, device, source):
    array = noise((2, 1, 9, 30), source) & np.iinfo(source).max
    array[0, 0, 0, :2] = 0, np.iinfo(source).max
    dataset = publish({"data": array}, device=device)
    for target in ["uint8", "int8", "int16", "int32", "int64"]:
        expected = v2.ToDtype(getattr(torch, target), scale=True)(torch.from_numpy(array))
        result = transformed(dataset, device, [T.ToDtype(target, scale=True)])
        assert_same(result, expected.numpy(), target)


@pytest.mark.parametrize("source", FLOATS)
def test_scaling_any_float_keeps_full_brightness(publish, device, source):
    array = np.linspace(0, 1, 257).astype(source)[None]
    dataset = publish({"data": array}, device=device)
    for target in ["uint8", "uint16", "int16", *(["int32"] if source == "float64" else [])]:
        result = transformed(dataset, device, [T.ToDtype(target, scale=True)])
        assert result[0, [0, -1]].tolist() == [0, np.iinfo(target).max]
        assert_near(result, array.astype(np.float64) * np.iinfo(target).max, 1, what=target)
    for target in FLOATS:
        result = transformed(dataset, device, [T.ToDtype(target, scale=True)])
        assert_same(result, array.astype(target))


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


def channels_last_batch(publish, device, shape, dtype, **options):
    array = noise((5, *shape), dtype)
    layout = torch.channels_last_3d if len(shape) == 4 else torch.channels_last
    chain = {"data": [T.ChannelsFirst(memory_format=layout), T.RandomFlip(0, p=1)]}
    dataset = publish({"data": array}, device=device)
    (batch,) = dataset.loader(5, shuffle=False, transforms=chain, **options)
    expected = np.moveaxis(array, -1, 1) if len(shape) > 2 else array[:, None]
    return batch["data"], expected[:, :, ::-1], layout


CHANNELS_LAST_SHAPES = [(5, 7, 3), (5, 7, 1), (5, 7), (1, 1, 3), (3, 4, 5, 2)]


@pytest.mark.parametrize("shape", CHANNELS_LAST_SHAPES, ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_channels_last_is_copied_out_as_channels_first(publish, device, shape, dtype):
    array, expected, _ = channels_last_batch(publish, device, shape, dtype)
    assert_same(array.numpy(), expected)
    assert_same(np.from_dlpack(array, device="cpu", copy=True), expected)
    if device == "cpu":
        assert_same(np.asarray(array), expected)


@pytest.mark.parametrize("shape", CHANNELS_LAST_SHAPES, ids=str)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)])
def test_torch_sees_channels_last_with_no_copy(publish, device, shape):
    array, expected, layout = channels_last_batch(publish, device, shape, "float32")
    tensor = torch.from_dlpack(array)
    assert tensor.is_contiguous(memory_format=layout)
    assert tensor.contiguous(memory_format=layout).data_ptr() == address_of(array)
    assert_same(tensor.cpu().numpy(), expected)
    assert_same(torch.from_dlpack(array, copy=True).cpu().numpy(), expected)
    tensor, *_ = channels_last_batch(publish, device, shape, "float32", framework="torch")
    assert tensor.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_clip_equals_numpys(publish, device, dtype):
    array = noise((4, 300), dtype)
    array[0, :120] = np.arange(120)
    if dtype in FLOATS:
        array[1, :3] = np.nan, np.inf, -np.inf
    dataset = publish({"data": array}, device=device)
    for least, most in [(3, 100), (None, 50), (7, None), (9, 9)]:
        assert_same(transformed(dataset, device, [T.Clip(least, most)]), array.clip(least, most))


def test_clip_past_a_types_range_and_between_conversions(apply):
    array = noise((4, 300))
    assert_same(apply(array, T.Clip(-1000, 1000)), array)
    chain = [T.Clip(10, 200), T.ToDtype("float32"), T.Normalize(100, 2), T.Clip(-7.5, 20.25)]
    expected = ((array.clip(10, 200).astype(np.float32) - 100) / 2).clip(-7.5, 20.25)
    assert_same(apply(array, *chain), expected)


def test_reshape_changes_what_later_steps_see(apply):
    array = noise((5, 48), "float32")
    assert_same(apply(array, T.Reshape((2, -1))), array.reshape(5, 2, 24))
    chain = [T.Reshape((4, 4, 3)), T.RandomHorizontalFlip(1), T.Normalize(0, [1, 2, 4])]
    images = array.reshape(5, 4, 4, 3)[:, :, ::-1] / np.float32([1, 2, 4])
    assert_same(apply(array, *chain), images)
    assert_same(apply(array, *chain, T.Reshape(-1)), images.reshape(5, 48))
    chain += [T.Reshape((2, 12, 2)), T.Normalize(0, [1, 2]), T.ChannelsFirst()]
    expected = images.reshape(5, 2, 12, 2) / np.float32([1, 2])
    assert_same(apply(array, *chain), np.moveaxis(expected, -1, 1))
    assert_same(apply(array[:, :1], T.Reshape(())), array[:, 0])


@pytest.mark.parametrize("shape", [(), (1,), (6,), (5, 7), (3, 4, 5, 1)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_one_hot_equals_torchs(publish, device, shape, dtype):
    labels = (noise((9, *shape)) % 11).astype(dtype)
    dataset = publish({"data": labels}, device=device)
    squeezed = labels[..., 0] if shape[-1:] == (1,) else labels
    rows = torch.nn.functional.one_hot(torch.from_numpy(squeezed).long(), 11).float().numpy()
    assert_same(transformed(dataset, device, [T.OneHot(11)]), rows)
    smoothed = transformed(dataset, device, [T.OneHot(11, smoothing=0.1)])
    assert_near(smoothed, rows.astype(np.float64) * 0.9 + 0.1 / 11, 1e-7)
    if rows.ndim > 3:
        chain = [T.OneHot(11), T.ToDtype("float16"), T.ChannelsFirst()]
        expected = np.moveaxis(rows, -1, 1).astype(np.float16)
        assert_same(transformed(dataset, device, chain), expected)


def test_one_hot_takes_padding_for_the_label_zero(apply):
    rows = [noise(length, seed=length) % 5 for length in (7, 0, 40, 1)]
    assert_same(apply(ragged(rows), T.OneHot(5)), np.eye(5, dtype=np.float32)[padded(rows)])


def test_transforms_touch_neither_other_fields_nor_the_cache(publish, device):
    array = noise((6, 5, 7), "float32")
    dataset = publish({"data": array, "other": array}, device=device)
    transforms = {"data": [T.Normalize(0, 2), T.RandomHorizontalFlip(1)]}
    (batch,) = dataset.loader(6, shuffle=False, transforms=transforms)
    assert_same(batch["data"].numpy(), array[..., ::-1] / 2)
    assert_same(batch["other"].numpy(), array)
    assert_same(dataset["data"].numpy(), array)
