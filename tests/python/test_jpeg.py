"""Decoded pixels are Pillow's, bit for bit."""

import numpy as np
import pytest
from PIL import Image

import gpufeed
from gpufeed import transforms as T
from support import (
    assert_near,
    assert_same,
    gpu_is_simulated,
    noise,
    pillow_pixels,
    samples,
    save_jpeg,
    scene,
    transformed,
)

SAMPLINGS = {
    "444": {"subsampling": "4:4:4"},
    "422": {"subsampling": "4:2:2"},
    "420": {"subsampling": "4:2:0"},
    "grey": {"mode": "L"},
}
CODINGS = {
    "baseline": {},
    "optimised": {"optimize": True},
    "progressive": {"progressive": True},
    "restart-blocks": {"restart_marker_blocks": 3},
    "restart-rows": {"restart_marker_rows": 1},
    "progressive-restarts": {"progressive": True, "restart_marker_blocks": 5},
}


@pytest.fixture(params=SAMPLINGS)
def sampling(request):
    return SAMPLINGS[request.param]


def assert_decodes_as_pillow(paths, device):
    dataset = gpufeed.open(paths, device=device)
    for path, pixels in zip(paths, samples(dataset, device), strict=True):
        assert_same(pixels, pillow_pixels(path), path.name)
    return dataset


def save_sizes(folder, sizes, **options):
    return [
        save_jpeg(folder / f"{height}x{width}.jpg", scene(height, width, height + width), **options)
        for height, width in sizes
    ]


def middle(pixels, height, width):
    top = round((pixels.shape[0] - height) / 2)
    left = round((pixels.shape[1] - width) / 2)
    return pixels[top : top + height, left : left + width]


@pytest.mark.parametrize("coding", CODINGS)
def test_each_coding_equals_pillow(tmp_path, device, sampling, coding):
    sizes = [(128, 128), (97, 131), (150, 65), (9, 14)]
    paths = save_sizes(tmp_path, sizes, **sampling, **CODINGS[coding])
    dataset = assert_decodes_as_pillow(paths, device)
    for index, path in enumerate(paths):
        assert_same(dataset[index]["image"], pillow_pixels(path), path.name)


def test_every_quality_equals_pillow(tmp_path, device, sampling):
    pixels = scene(75, 83)
    paths = [
        save_jpeg(tmp_path / f"{quality}.jpg", pixels, quality=quality, **sampling)
        for quality in range(1, 101)
    ]
    assert_decodes_as_pillow(paths, device)


def test_noise_and_hard_edges_equal_pillow(tmp_path, device, sampling):
    """These give the longest codes, and values that overshoot 0 and 255."""
    contents = {
        "noise": noise((121, 107, 3)),
        "speckles": noise((121, 107, 3), bool).astype(np.uint8) * 255,
        "blocks": noise((15, 13, 3), bool).astype(np.uint8).repeat(8, 0).repeat(8, 1) * 255,
        "black": np.zeros((121, 107, 3), np.uint8),
        "white": np.full((121, 107, 3), 255, np.uint8),
    }
    paths = [
        save_jpeg(
            tmp_path / f"{name}-{quality}-{optimize}.jpg",
            pixels,
            quality=quality,
            optimize=optimize,
            **sampling,
        )
        for name, pixels in contents.items()
        for quality, optimize in [(1, False), (30, True), (75, False), (95, True), (100, False)]
    ]
    assert_decodes_as_pillow(paths, device)


def test_tiny_images_equal_pillow(tmp_path, device, sampling):
    sides = [1, 2, 3, 4, 5, 8, 9, 16, 17]
    sizes = [(height, width) for height in sides for width in sides]
    assert_decodes_as_pillow(save_sizes(tmp_path, sizes, **sampling), device)


def test_every_remainder_of_a_block_equals_pillow(tmp_path, device, sampling):
    sizes = [(80 + step * 7 % 33, 64 + step) for step in range(66)]
    assert_decodes_as_pillow(save_sizes(tmp_path, sizes, **sampling), device)


def test_slivers_equal_pillow(tmp_path, device, sampling):
    """Long enough to be indexed, and too narrow for libjpeg to smooth their chroma."""
    sizes = [(4001, side) for side in range(1, 8)] + [(side, 4001) for side in range(1, 8)]
    assert_decodes_as_pillow(save_sizes(tmp_path, sizes, quality=40, **sampling), device)


def test_a_large_image_equals_pillow(tmp_path, device):
    pixels = np.tile(scene(301, 403), (7, 7, 1))
    assert_decodes_as_pillow([save_jpeg(tmp_path / "large.jpg", pixels)], device)


@pytest.mark.parametrize("options", [{"mode": "CMYK"}, {"keep_rgb": True}], ids=["cmyk", "rgb"])
def test_other_colour_spaces_equal_pillow(tmp_path, device, options):
    assert_decodes_as_pillow(save_sizes(tmp_path, [(97, 131), (3, 5)], **options), device)


def test_cmyk_with_black_ink_equals_pillow(tmp_path, device):
    Image.frombytes("CMYK", (70, 90), noise((90, 70, 4)).tobytes()).save(tmp_path / "ink.jpg")
    assert_decodes_as_pillow([tmp_path / "ink.jpg"], device)


def test_metadata_and_orientation_change_nothing(tmp_path, device):
    exif = Image.Exif()
    exif[0x0112] = 6
    thumbnail = save_jpeg(tmp_path / "thumbnail.jpg", scene(16, 16)).read_bytes()
    options = {"exif": exif, "comment": thumbnail, "icc_profile": noise(100_000).tobytes()}
    assert_decodes_as_pillow(save_sizes(tmp_path, [(97, 131)], **options), device)


def test_bytes_after_the_end_change_nothing(tmp_path, device):
    (path,) = save_sizes(tmp_path, [(97, 131)])
    path.write_bytes(path.read_bytes() + noise(5000).tobytes())
    assert_decodes_as_pillow([path], device)


def test_crops_equal_slices_of_the_whole(tmp_path, device, sampling):
    """The edges fall on every place in a block, and chroma there depends on the next block."""
    sizes = [(112, 144), (113, 147), (118, 129), (127, 158)]
    paths = save_sizes(tmp_path, sizes, **sampling)
    paths.append(save_jpeg(tmp_path / "noise.jpg", noise((115, 150, 3)), **sampling))
    wholes = [pillow_pixels(path) for path in paths]
    dataset = gpufeed.open(paths, device=device)
    for size in [(1 + step * 17 % 112, 1 + step * 3) for step in range(43)] + [(112, 129)]:
        crops = samples(dataset, device, [T.CenterCrop(size)])
        for path, crop, whole in zip(paths, crops, wholes, strict=True):
            assert_same(crop, middle(whole, *size), (path.name, size))


def test_random_crops_equal_those_of_decoded_pixels(tmp_path, publish, device, sampling):
    path = save_jpeg(tmp_path / "noise.jpg", noise((133, 171, 3)), **sampling)
    chain = [T.RandomResizedCrop(40, scale=(0.001, 1)), T.RandomHorizontalFlip()]
    encoded = gpufeed.open([path] * 100, device=device)
    decoded = publish({"image": np.stack([pillow_pixels(path)] * 100)}, device=device)
    assert_same(*(np.stack(samples(dataset, device, chain)) for dataset in (encoded, decoded)))


def test_one_batch_mixes_all_kinds_and_sizes(tmp_path, device):
    kinds = [*SAMPLINGS.values(), *CODINGS.values(), {"mode": "CMYK"}, {"quality": 100}]
    paths = [
        save_jpeg(tmp_path / f"{number}.jpg", scene(20 + 7 * number, 190 - 7 * number), **options)
        for number, options in enumerate(kinds * 2)
    ]
    transforms = {"image": [T.CenterCrop((19, 27))]}
    (batch,) = gpufeed.open(paths, device=device).loader(len(paths), transforms=transforms)
    expected = [middle(pillow_pixels(paths[index]), 19, 27) for index in batch.indices]
    assert_same(batch["image"].numpy(), np.stack(expected))


@pytest.mark.parametrize("size", [(224, 224), (7, 5), (50, 400)], ids=str)
def test_resized_images_are_near_pillows(tmp_path, device, sampling, size):
    paths = save_sizes(tmp_path, [(375, 500), (97, 131), (5, 3)], **sampling)
    resized = samples(gpufeed.open(paths, device=device), device, [T.Resize(size)])
    for path, pixels in zip(paths, resized, strict=True):
        expected = Image.fromarray(pillow_pixels(path)).resize(size[::-1], Image.BILINEAR)
        assert_near(pixels, np.asarray(expected), 2, mean=0.5, what=path.name)


def test_a_photograph_is_cached_in_far_less_than_its_pixels(tmp_path, daemon, device):
    pixels = np.tile(scene(200, 200), (3, 3, 1))
    for number in range(20):
        save_jpeg(tmp_path / f"{number}.jpg", pixels)
    samples(gpufeed.open(tmp_path, device=device), device, [T.CenterCrop(8)])
    entry = daemon.dataset(tmp_path)
    assert 0 < entry["host_bytes"] + entry["device_bytes"] < 20 * pixels.nbytes / 3


@pytest.mark.parametrize("seed", range(2 if gpu_is_simulated() else 6))
def test_resizing_a_file_equals_resizing_its_pixels(tmp_path, publish, device, sampling, seed):
    """A GPU resizes from the decoder's planes, in patches and pieces that these sizes straddle."""
    draw = np.random.default_rng(seed)
    shape = [(20, 4500), (700, 90), *draw.integers(1, 400, (4, 2)).tolist()][seed]
    (path,) = save_sizes(tmp_path, [shape], **sampling)
    from_file = gpufeed.open([path], device=device)
    from_pixels = publish({"image": pillow_pixels(path)[None]}, device=device)
    for _ in range(3):
        size, frame = draw.integers(1, 300, (2, 2)).tolist()
        chain = [T.RandomResizedCrop(size), T.RandomHorizontalFlip(), T.CenterCrop(frame)]
        options = {"field": "image", "num_samples": 4, "shuffle": True, "seed": seed}
        found = transformed(from_file, device, chain, **options)
        assert_same(found, transformed(from_pixels, device, chain, **options), chain)
        assert_near(found, transformed(from_pixels, "cpu", chain, **options), 1, 0.01, chain)


@pytest.mark.parametrize(
    "geometry",
    [
        [T.Resize((8, 1)), T.CenterCrop((8, 2)), T.RandomHorizontalFlip(1), T.CenterCrop((8, 1))],
        [T.Resize((1, 8)), T.CenterCrop((4, 8)), T.CenterCrop((1, 8))],
        [T.CenterCrop(1), T.CenterCrop(4), T.CenterCrop(1)],
    ],
    ids=["columns", "rows", "unresized"],
)
def test_a_crop_may_show_nothing_but_padding(tmp_path, publish, device, geometry):
    (path,) = save_sizes(tmp_path, [(60, 80)])
    chain = [*geometry, T.ToDtype("float32"), T.Normalize(2, 1)]
    for dataset in (gpufeed.open([path]), publish({"image": pillow_pixels(path)[None]})):
        assert np.unique(transformed(dataset, device, chain, "image")).tolist() == [-2]
