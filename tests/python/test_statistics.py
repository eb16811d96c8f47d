"""Standardize and `Dataset.stats`, against NumPy in float64."""

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import (
    assert_near,
    assert_same,
    noise,
    pillow_pixels,
    samples,
    save_jpeg,
    scene,
    transformed,
)
from test_padding import make_rows, padded, ragged
from test_volumes import open_volumes


def standardized(sample, per_channel=False, padded_sample=None):
    values = sample.astype(np.float64)
    axes = tuple(range(sample.ndim - per_channel))
    mean, deviation = (np.nanmean(values, axes), np.nanstd(values, axes)) if len(sample) else (0, 0)
    values = values if padded_sample is None else padded_sample.astype(np.float64)
    return (values - mean) / np.where(deviation > 0, deviation, 1)


def rounding_of_mean(sample, per_channel=False):
    """As in Normalize, the mean is taken away as a float32. This bounds what that does."""
    if len(sample) < 2:
        return 0
    values = sample.astype(np.float64)
    axes = tuple(range(sample.ndim - per_channel))
    spacing = np.spacing(np.abs(np.nanmean(values, axes)).astype(np.float32))
    return np.max(spacing / 2 / np.maximum(np.nanstd(values, axes), spacing))


def uneven(shape, dtype):
    """Each channel has a mean and a spread of its own."""
    places = np.arange(1, shape[-1] + 1)
    return (noise(shape) % 100 * places / shape[-1] + places % 50).astype(dtype)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((50,), "float32"),
        ((9, 70), "float64"),
        ((1, 1, 3), "float32"),
        ((70, 61, 3), "float16"),
        ((9, 8, 257), "float32"),
        ((20, 21, 22, 2), "float32"),
    ],
    ids=str,
)
def test_standardize(publish, device, shape, dtype, per_channel):
    array = uneven((3, *shape), dtype)
    dataset = publish({"data": array}, device=device)
    result = transformed(dataset, device, [T.Standardize(per_channel)])
    assert result.dtype == dtype
    expected = np.stack([standardized(sample, per_channel) for sample in array])
    assert_near(result, expected, 1e-11 if dtype == "float64" else 8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("layout", [[], [T.ChannelsFirst()]], ids=["last", "first"])
def test_standardize_over_a_very_long_last_axis(publish, layout):
    """Pooling once for each channel would take hours."""
    array = noise((1, 1, 2, 2**19), "float32")
    dataset = publish({"data": array}, device="cpu")
    (result,) = transformed(dataset, "cpu", [T.Standardize(), *layout], prefetch=1)
    result = np.moveaxis(result, 0, -1) if layout else result
    assert_near(result, standardized(array[0]), 8 * np.finfo("float32").eps)


@pytest.mark.parametrize("per_channel", [False, True])
def test_standardize_sees_what_the_steps_before_it_leave(tmp_path, device, per_channel):
    volumes = [uneven(shape, "int16") for shape in [(9, 8, 7, 2), (20, 30, 9, 2)]]
    dataset = open_volumes(tmp_path, volumes, device)
    before = [T.RandomCrop(6), T.Clip(10, 80), T.ToDtype("float32")]
    step = T.Standardize(per_channel)
    patches = transformed(dataset, device, before)
    expected = np.stack([standardized(patch, per_channel) for patch in patches])
    result = transformed(dataset, device, [*before, step, T.Normalize(1, 2), T.ChannelsFirst()])
    assert_near(result, np.moveaxis(expected - 1, -1, 1) / 2, 1e-6)
    result = transformed(
        dataset, device, [T.ToDtype("float32"), step, T.RandomCrop(6, axes=(0, 1, 2))]
    )
    wholes = [standardized(volume, per_channel).astype(np.float32) for volume in volumes]
    reference = open_volumes(tmp_path / "standardized", wholes, device)
    assert_near(result, transformed(reference, device, [T.RandomCrop(6)]), 1e-6)


def test_standardize_on_jpeg_files(tmp_path, device):
    paths = [save_jpeg(tmp_path / f"{size}.jpg", scene(*size)) for size in [(70, 93), (9, 12)]]
    chain = [T.ToDtype("float32"), T.Standardize(per_channel=True)]
    for path, result in zip(paths, samples(gpufeed.open(paths), device, chain), strict=True):
        assert_near(result, standardized(pillow_pixels(path), True), 1e-6)


def test_standardize_passes_over_nan_and_survives_a_large_mean(publish, device):
    array = noise((4, 5000)).astype(np.float32)
    array[0, ::7] = np.nan
    array[1] += 10_000_000
    array[2] = 5
    array[3] = array[0] + 10_000_000
    array[3, :2000] = np.nan
    result = transformed(publish({"data": array}, device=device), device, [T.Standardize()])
    assert_same(np.isnan(result), np.isnan(array))
    assert not result[2].any()
    for row, found in zip(array, result, strict=True):
        known = ~np.isnan(row)
        assert_near(found[known], standardized(row)[known], 1e-6 + rounding_of_mean(row))


@pytest.mark.parametrize(("item", "per_channel"), [((), False), ((3,), False), ((3,), True)])
def test_padding_is_no_part_of_a_samples_moments(publish, device, item, per_channel):
    rows = [row + 500 for row in make_rows(12, item, "float32")] + [np.zeros((0, *item), "f4")]
    dataset = publish({"data": ragged(rows)}, device=device)
    result = transformed(dataset, device, [T.Standardize(per_channel)])
    for row, wide, found in zip(rows, padded(rows), result, strict=True):
        # As in Normalize, its zeros are then mapped like any value.
        expected = standardized(row, per_channel, wide)
        bound = 1e-6 * max(np.abs(expected).max(), 1) + rounding_of_mean(row, per_channel)
        assert_near(found, expected, bound)


# ---- Whole fields


def assert_stats(stats, parts, channels):
    values = np.concatenate([np.reshape(part, (-1, channels)) for part in parts]).astype(np.float64)
    assert stats.mean.shape == stats.std.shape == (channels,)
    np.testing.assert_allclose(stats.mean, np.nanmean(values, 0), rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(stats.std, np.nanstd(values, 0), rtol=1e-8, equal_nan=False)


@pytest.mark.parametrize(
    ("shape", "dtype", "channels"),
    [
        ((), "int64", 1),
        ((7,), "float32", 7),
        ((28, 28), "uint8", 1),
        ((1, 2), "float16", 1),
        ((8, 9), "bool", 1),
        ((1, 2, 3), "uint8", 3),
        ((70, 61, 3), "uint8", 3),
        ((9, 10, 11, 2), "float64", 2),
    ],
    ids=str,
)
def test_stats_of_arrays_and_their_subsets(publish, device, shape, dtype, channels):
    array = noise((30, *shape), dtype) if dtype == "bool" else uneven((30, *shape), dtype)
    dataset = publish({"data": array}, device=device)
    assert_stats(dataset.stats("data"), array, channels)
    assert_stats(dataset.subset([7, 3, 3, 29]).stats("data"), array[[7, 3, 3, 29]], channels)


def test_stats_weigh_images_by_their_pixels_and_suit_normalize(tmp_path, device):
    sizes = [(70, 93), (101, 64), (1, 1), (9, 12)]
    paths = [save_jpeg(tmp_path / f"{size}.jpg", scene(*size) // size[0] * 2) for size in sizes]
    images = [pillow_pixels(path) for path in paths]
    dataset = gpufeed.open(paths, device=device)
    assert_stats(dataset.stats("image"), images, 3)
    stats = dataset.stats("image", scale=True)
    assert_stats(stats, [image / 255 for image in images], 3)
    results = samples(dataset, device, [T.ToDtype("float32", scale=True), T.Normalize(*stats)])
    pixels = np.concatenate([result.reshape(-1, 3) for result in results]).astype(np.float64)
    assert_near(np.stack([pixels.mean(0), pixels.std(0)]), np.array([[0] * 3, [1] * 3]), 1e-5)


def test_stats_of_volumes_of_several_shapes(tmp_path, device):
    volumes = [uneven(shape, "int16") for shape in [(9, 8, 7, 2), (20, 30, 9, 2), (1, 1, 1, 2)]]
    assert_stats(open_volumes(tmp_path, volumes, device).stats("data"), volumes, 2)


@pytest.mark.parametrize("item", [(), (3,)], ids=str)
def test_stats_leave_out_padding(publish, device, item):
    rows = [*make_rows(40, item, "uint8"), np.zeros((0, *item), "uint8")]
    assert_stats(publish({"data": ragged(rows)}, device=device).stats("data"), rows, *item or [1])


@pytest.mark.parametrize("shape", [(3,), (6, 7, 3)], ids=str)
def test_stats_pass_over_nan_and_survive_a_large_mean(publish, device, shape):
    array = noise((50, *shape), "float64") + 1e9
    array[noise(array.shape) < 60] = np.nan
    array[4] = np.nan
    assert_stats(publish({"data": array}, device=device).stats("data"), array, 3)
    array[..., 1] = np.nan
    for figure in publish({"data": array}, device=device).stats("data"):
        assert_same(np.isnan(figure), [False, True, False])


def test_stats_of_a_table(tmp_path, device):
    (tmp_path / "table.csv").write_text("a,b,label\n1,10,0\n2,,1\n6,30,1\n")
    dataset = gpufeed.open(tmp_path / "table.csv", label="label", device=device)
    assert_stats(dataset.stats("features"), [[1, 10], [2, np.nan], [6, 30]], 2)
    assert_stats(dataset.stats("label"), [0, 1, 1], 1)


def test_what_has_no_stats(publish):
    data = {"wave": noise((3, 4), "complex64"), "label": np.arange(3), "none": np.zeros((3, 0))}
    dataset = publish(data, device="cpu")
    with pytest.raises(gpufeed.FieldError, match="no field 'waves'"):
        dataset.stats("waves")
    for source, name in [(dataset, "wave"), (dataset, "none"), (dataset.subset([]), "label")]:
        with pytest.raises(gpufeed.ArgumentError, match=f"'{name}' has no real numbers"):
            source.stats(name)
