"""Crops, padding and flips over any axes, against NumPy, wherever the samples lie."""

import itertools
import math
import random

import numpy as np
import pytest

import gpufeed
from caching import MIB, budgets
from gpufeed import transforms as T
from support import assert_same, assert_says, noise, samples, save_nifti, save_zarr, transformed
from test_gpu_codecs import HOSTS, inspect
from test_padding import ragged

PAIR = ("data", "mask")
MODES = ["constant", "edge", "reflect", "symmetric"]


def numbered(shape, dtype="int32"):
    """Each element is one more than its place, so a patch tells where it was cut."""
    return np.arange(1, math.prod(shape) + 1, dtype=dtype).reshape(shape)


def corner_of(patch, whole):
    return np.unravel_index(int(patch.min()) - int(whole.min()), whole.shape)


def cut(whole, corner, sizes):
    return whole[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=False))]


def pad_axes(array, axes, widths, mode="constant", fill=0):
    widths = [widths if axis in axes else (0, 0) for axis in range(array.ndim)]
    return np.pad(array, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))


def centre(array, axes, sizes):
    for axis, size in zip(axes, sizes, strict=True):
        lacking = max(size - array.shape[axis], 0)
        array = pad_axes(array, [axis], (lacking // 2, lacking - lacking // 2))
        start = round((array.shape[axis] - size) / 2)
        array = array.take(range(start, start + size), axis)
    return array


def draw_chain(seed, arrays):
    """Steps that leave nothing to chance, and what they make of the arrays."""
    draw = random.Random(seed)
    rank = min(arrays[0].ndim, 4)
    chain = []
    for _ in range(draw.randint(1, 4)):
        axes = draw.sample(range(rank), draw.randint(1, rank))
        kind = draw.choice(["crop", "pad", "flip", "clip"])
        if kind == "crop":
            sizes = [draw.randint(1, arrays[0].shape[axis] + 3) for axis in axes]
            chain.append(T.CenterCrop(sizes, axes))
            arrays = [centre(array, axes, sizes) for array in arrays]
        elif kind == "pad":
            width, fill, mode = draw.randint(1, 3), draw.choice([0, 5]), draw.choice(MODES)
            chain.append(T.Pad(width, fill, mode, axes))
            arrays = [pad_axes(array, axes, (width, width), mode, fill) for array in arrays]
        elif kind == "flip":
            chain.append(T.RandomFlip(axes, p=1))
            arrays = [np.flip(array, axes) for array in arrays]
        else:
            chain += [T.Clip(3, 100), T.ToDtype("float32")]
            arrays = [array.clip(3, 100).astype(np.float32) for array in arrays]
    if rank > 2 and draw.random() < 0.3:
        chain.append(T.ChannelsFirst())
        arrays = [np.moveaxis(array, -1, 0) for array in arrays]
    return chain, arrays


def assert_follows_numpy(dataset, arrays, device, chains, field="data"):
    for seed in range(chains):
        chain, expected = draw_chain(f"{arrays[0].shape} {seed}", arrays)
        for result, array in zip(samples(dataset, device, chain, field), expected, strict=True):
            assert_same(result, array, chain)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((37,), "int16"),
        ((6, 9), "float64"),
        ((5, 6, 7), "uint8"),
        ((5, 6, 7, 1), "int16"),
        ((4, 5, 33, 3), "float32"),
        ((3, 4, 5, 6, 2), "int64"),
    ],
    ids=str,
)
def test_random_chains_on_samples_of_one_shape(publish, device, shape, dtype):
    array = noise((2, *shape), "uint8").astype(dtype)
    assert_follows_numpy(publish({"data": array}, device=device), list(array), device, 25)


def open_volumes(folder, volumes, device):
    paths = [save_nifti(folder / f"{number}.nii", volume) for number, volume in enumerate(volumes)]
    return gpufeed.open({"data": paths}, device=device)


def test_random_chains_on_volumes_of_several_shapes(tmp_path, device):
    shapes = [(6, 7, 8, 2), (9, 5, 4, 2), (1, 12, 3, 2)]
    volumes = [noise(shape, "uint8").astype(np.int16) for shape in shapes]
    assert_follows_numpy(open_volumes(tmp_path, volumes, device), volumes, device, 30)


@pytest.mark.parametrize(
    ("shape", "arguments", "sizes"),
    [
        ((9,), {"size": 6}, (6,)),
        ((5, 4, 6), {"size": (4, 3, 4)}, (4, 3, 4)),
        ((5, 4, 6), {"size": 3}, (3, 3, 6)),
        ((5, 4, 5, 2), {"size": 3}, (3, 3, 3, 2)),
        ((5, 4, 6, 2), {"size": (4, 2), "axes": (2, 0)}, (2, 4, 4, 2)),
        ((2, 3, 4, 5), {"size": 2, "axes": 3}, (2, 3, 4, 2)),
    ],
    ids=str,
)
def test_a_random_crop_takes_every_place_alike(publish, device, shape, arguments, sizes):
    whole = numbered(shape)
    dataset = publish({"data": np.stack([whole] * 600)}, device=device)
    counts = np.zeros(np.subtract(shape, sizes) + 1)
    for patch in transformed(dataset, device, [T.RandomCrop(**arguments)], batch_size=600):
        assert_same(patch, cut(whole, corner_of(patch, whole), sizes))
        counts[corner_of(patch, whole)] += 1
    assert np.abs(counts - counts.mean()).max() < 4 * counts.mean() ** 0.5


def test_each_axis_is_flipped_by_its_own_toss(publish, device):
    whole = numbered((2, 3, 4, 2))
    dataset = publish({"data": np.stack([whole] * 800)}, device=device)
    results = transformed(dataset, device, [T.RandomFlip(p=0.25)], batch_size=800)
    total = 0
    for tosses in itertools.product([0, 1], repeat=3):
        count = (results == np.flip(whole, np.flatnonzero(tosses))).all(axis=(1, 2, 3, 4)).sum()
        expected = 800 * 0.25 ** sum(tosses) * 0.75 ** (3 - sum(tosses))
        assert abs(count - expected) < 4 * expected**0.5
        total += count
    assert total == 800


def assert_is_a_part(patch, whole):
    assert patch.dtype == whole.dtype
    windows = np.lib.stride_tricks.sliding_window_view(whole, patch.shape)
    assert (windows == patch).reshape(-1, patch.size).all(axis=1).any()


@pytest.mark.parametrize("mode", MODES)
def test_small_volumes_are_padded_for_a_crop_or_refused(tmp_path, device, mode):
    volumes = [numbered(shape) for shape in [(6, 7, 8, 1), (9, 3, 4, 1), (5, 5, 5, 1)]]
    dataset = open_volumes(tmp_path, volumes, device)
    chain = [T.RandomCrop(5, pad_if_needed=True, fill=-1, padding_mode=mode)]
    for patch, volume in zip(transformed(dataset, device, chain), volumes, strict=True):
        for axis in range(3):
            volume = pad_axes(volume, [axis], (max(5 - volume.shape[axis], 0),) * 2, mode, -1)
        assert_is_a_part(patch, volume)
    with pytest.raises(gpufeed.Error) as caught:
        transformed(dataset, device, [T.RandomCrop(5)])
    assert_says(caught, "1.nii", "RandomCrop", "(9, 3, 4, 1)", "pad_if_needed=True")


@pytest.mark.parametrize("item", [(), (3,), (2, 2)], ids=str)
def test_sequences_are_cropped_to_one_length(publish, device, item):
    rows = [numbered((length, *item)) for length in (30, 8, 0, 3, 9000, 1)]
    dataset = publish({"data": ragged(rows)}, device=device)
    chain = [T.RandomCrop(8, pad_if_needed=True, fill=-1), T.RandomFlip(p=1)]
    for patch, row in zip(transformed(dataset, device, chain), rows, strict=True):
        assert_is_a_part(patch[::-1], pad_axes(row, [0], (max(8 - len(row), 0),) * 2, fill=-1))
    expected = np.stack([centre(row, [0], [8]) for row in rows])
    assert_same(transformed(dataset, device, [T.CenterCrop(8)]), expected)
    with pytest.raises(gpufeed.Error, match=r"RandomCrop.*smaller than the crop"):
        transformed(dataset, device, [T.RandomCrop(8)])
    with pytest.raises(gpufeed.ArgumentError, match=r"RandomFlip.*cropped to one length"):
        transformed(dataset, device, [T.RandomFlip()])


@pytest.mark.parametrize("mode", MODES[1:])
def test_an_empty_sequence_has_no_edge_to_repeat(publish, device, mode):
    rows = [numbered((5,)), numbered((0,)), numbered((5,))]
    dataset = publish({"data": ragged(rows)}, device=device)
    chain = [T.RandomCrop(5, pad_if_needed=True, padding_mode=mode)]
    assert_same(transformed(dataset, device, chain), np.stack([rows[0], 0 * rows[0], rows[2]]))


# ---- Foreground


def specks(count, shape, dtype="uint8"):
    """Masks with one element of foreground each."""
    masks = np.zeros((count, math.prod(shape)), dtype)
    masks[np.arange(count), np.random.default_rng(0).integers(0, masks.shape[1], count)] = 1
    return masks.reshape(count, *shape)


def patches(dataset, chain, epochs=1, **options):
    with dataset.loader(16, shuffle=False, transforms={PAIR: chain}, **options) as loader:
        batches = [
            [batch[name].numpy() for name in PAIR] for _ in range(epochs) for batch in loader
        ]
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@pytest.mark.parametrize("dtype", ["uint8", "bool", "int64", "float16"])
@pytest.mark.parametrize("shape", [(90,), (19, 23), (13, 14, 15)], ids=str)
def test_the_foreground_is_in_the_middle_half_of_the_patch(publish, device, shape, dtype):
    whole = numbered(shape)
    masks = specks(16, shape, dtype)
    dataset = publish({"data": np.stack([whole] * 16), "mask": masks}, device=device)
    sizes = (8,) * len(shape)
    results = patches(dataset, [T.RandomForegroundCrop(sizes, p=1)])
    for patch, mask_patch, mask in zip(*results, masks, strict=True):
        corner = corner_of(patch, whole)
        assert_same(patch, cut(whole, corner, sizes))
        assert_same(mask_patch, cut(mask, corner, sizes))
        (speck,) = np.argwhere(mask_patch)
        for place, start, size in zip(speck, corner, shape, strict=True):
            assert place >= 2 or start == 0
            assert place < 6 or start == size - 8


@pytest.mark.parametrize("share", [0, 0.33, 0.8])
def test_the_share_of_patches_with_foreground(publish, device, share):
    masks = specks(200, (16, 16, 16, 1))
    dataset = publish({"data": masks, "mask": masks}, device=device)
    _, results = patches(dataset, [T.RandomForegroundCrop(2, p=share)], epochs=3)
    # By luck, one patch in 500 has it.
    assert results.sum() / 600 == pytest.approx(share, abs=0.07 if share else 0.015)


def test_all_of_a_large_foreground_is_drawn_from(publish, device):
    mask = np.zeros(20_000, np.int8)
    mask[:3000] = mask[-9000:] = 1
    mask[5000:9000] = -1
    data = {"data": np.stack([numbered(mask.shape)] * 8), "mask": np.stack([mask] * 8)}
    places, labels = patches(publish(data, device=device), [T.RandomForegroundCrop(1, p=1)], 50)
    assert (labels == 1).all()
    assert (places <= 3000).mean() == pytest.approx(0.25, abs=0.09)


def test_with_an_empty_mask_a_crop_is_anywhere(publish, device):
    whole = numbered((6, 6, 6, 1))
    data = {"data": np.stack([whole] * 300), "mask": np.zeros((300, 6, 6, 6), np.uint8)}
    results, masks = patches(publish(data, device=device), [T.RandomForegroundCrop(4, p=1)])
    assert_same(masks, np.zeros((300, 4, 4, 4), np.uint8))
    assert len({corner_of(patch, whole) for patch in results}) == 27


def test_a_field_alone_is_its_own_mask(tmp_path, device):
    volumes = [specks(1, shape)[0] for shape in [(20, 9, 30, 1), (3, 25, 11, 1)]]
    chain = [T.ToDtype("float32"), T.RandomForegroundCrop(4, p=1, pad_if_needed=True)]
    result = transformed(open_volumes(tmp_path, volumes, device), device, chain)
    assert result.sum(axis=(1, 2, 3, 4)).tolist() == [1, 1]


# ---- Samples that do not lie plainly on the device

SHAPE = (40, 48, 56, 1)
RECIPES = [
    [T.RandomForegroundCrop(12, p=0.7), T.RandomFlip()],
    # Most of each plane, which the copy engine brings; and whole planes.
    [T.RandomCrop((9, 40, 50)), T.RandomFlip()],
    [T.RandomCrop(7, axes=0)],
    [T.RandomFlip(), T.RandomCrop(16, padding=12, fill=3)],
    [T.RandomCrop(16, padding=12, padding_mode="reflect"), T.ToDtype("float32")],
    [T.RandomCrop(3, padding=30), T.ChannelsFirst()],
    [T.RandomCrop(3, padding=30, padding_mode="edge")],
]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """26 MiB of volumes and masks, as npy files and as Zarr stores."""
    folder = tmp_path_factory.mktemp("volumes")
    masks = specks(32, SHAPE, "int32")
    masks[::3, 20:30, 5:25, 30:] = 2
    masks[4] = 0
    arrays = {"data": numbered((32, *SHAPE)), "mask": masks}
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
        # With rows of zeros after those, so that it does not fit as it is.
        longer = np.pad(array, [(0, 96)] + [(0, 0)] * len(SHAPE))
        save_zarr(folder / f"{name}.zarr", longer, (1, *SHAPE))
    return folder


def open_large(folder, suffix, device):
    return gpufeed.open({name: folder / f"{name}.{suffix}" for name in PAIR}, device=device)


@pytest.fixture
def expected(large, daemon):
    """It is made before a test starts a daemon of its own."""
    dataset = open_large(large, "npy", "cpu")
    return [patches(dataset, chain) for chain in RECIPES]


def assert_makes(dataset, expected):
    for chain, arrays in zip(RECIPES, expected, strict=True):
        for result, array in zip(patches(dataset, chain), arrays, strict=True):
            assert_same(result, array, chain)


def test_patches_are_the_same_from_a_cold_a_warm_and_a_small_cache(
    large, expected, start_daemon, device
):
    whole, masks = (np.load(large / f"{name}.npy") for name in PAIR)
    for row, (patch, mask) in enumerate(zip(*expected[0], strict=True)):
        assert_same(mask, masks.ravel()[patch - 1])
        assert_same(
            np.sort(patch, None), cut(whole[row], corner_of(patch, whole[row]), [12] * 3).ravel()
        )
    assert_makes(open_large(large, "npy", device), expected)
    start_daemon(*budgets(device, 24), "--threads", "3")
    assert_makes(open_large(large, "npy", device), expected)


@pytest.mark.gpu
def test_patches_of_volumes_in_pinned_memory(large, expected, start_daemon):
    daemon = start_daemon(*budgets("cuda", 24, 256))
    dataset = open_large(large, "npy", "cuda")
    report = dataset.load()
    assert report["host_bytes"] > 0
    assert report["storage_bytes"] == 0
    assert_makes(dataset, expected)
    assert all(daemon.dataset(large / f"{name}.npy")["host_bytes"] for name in PAIR)


@pytest.mark.gpu
@pytest.mark.parametrize(("codec", "host"), HOSTS.items(), ids=list(HOSTS))
def test_patches_of_volumes_that_are_compressed_on_the_gpu(
    large, expected, start_daemon, codec, host
):
    daemon = start_daemon(*budgets("cuda", 48, host))
    for name in PAIR:
        field = inspect(daemon, large / f"{name}.zarr")
        if "no nvCOMP" in field["gpu_codec_reason"]:
            pytest.skip("nvCOMP is not installed")
        assert field["gpu_codec"] == codec, field["gpu_codec_reason"]
    dataset = open_large(large, "zarr", "cuda").subset(range(32))
    dataset.load()
    for name in PAIR:
        entry = daemon.dataset(large / f"{name}.zarr")
        assert 0 < entry["device_bytes"] < 12 * MIB
        assert entry["host_bytes"] == 0
    assert_makes(dataset, expected)


def test_a_cropped_sequence_is_padded_with_a_fill_for_each_channel(publish, device):
    rows = [numbered((length, 2)) for length in (4, 6)]
    dataset = publish({"data": ragged(rows)}, device=device)
    result = transformed(dataset, device, [T.CenterCrop(4), T.Clip(0), T.Pad(1, fill=(7, 9))])
    expected = [np.vstack([(7, 9), centre(row, [0], [4]), (7, 9)]) for row in rows]
    assert_same(result, np.int32(expected))


def test_the_last_axis_of_a_bare_volume_is_not_taken_for_channels(tmp_path):
    volumes = [numbered((side, side, side)) for side in (4, 6)]
    for number, volume in enumerate(volumes):
        np.save(tmp_path / f"{number}.npy", volume)
    dataset = gpufeed.open(tmp_path, stack=True, device="cpu")
    with pytest.raises(gpufeed.ArgumentError) as caught:
        transformed(dataset, "cpu", [T.CenterCrop(4), T.ChannelsFirst()])
    assert_says(caught, "field 'data'", "ChannelsFirst", "Reshape((depth, height, width, 1))")
    chain = [T.CenterCrop(4), T.Reshape((4, 4, 4, 1)), T.ChannelsFirst()]
    expected = [[centre(volume, [0, 1, 2], [4, 4, 4])] for volume in volumes]
    assert_same(transformed(dataset, "cpu", chain), expected)
