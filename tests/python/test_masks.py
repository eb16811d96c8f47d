"""Fields that share their geometry, and several views of one field."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms import v2

import gpufeed
from gpufeed import transforms as T
from support import assert_near, assert_same, assert_says, noise, save_scenes, scene

PAIR = ("image", "mask")
IMAGES = noise((12, 21, 30, 3))
MASKS = IMAGES[..., 0].copy()


def one_batch(dataset, transforms, **options):
    with dataset.loader(len(dataset), shuffle=False, transforms=transforms, **options) as loader:
        (batch,) = loader
        return {name: array.numpy() for name, array in batch.items()}


@pytest.fixture
def pairs(publish, device):
    return publish({"image": IMAGES, "mask": MASKS}, device=device)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool", "float32"])
def test_a_mask_goes_wherever_its_image_does(publish, device, dtype):
    def labels_of(images):
        red = images[..., 0]
        # Past 53 bits, so that no float can have carried them.
        scaled = red.astype(np.int64) * (2**54 + 1)
        return {"int64": scaled, "bool": red > 127}.get(dtype, red.astype(dtype))

    dataset = publish({"image": IMAGES, "mask": labels_of(IMAGES)}, device=device)
    for chain in [
        [T.RandomCrop((9, 14)), T.RandomHorizontalFlip(), T.RandomVerticalFlip()],
        [T.RandomCrop(25, padding=3, padding_mode="reflect"), T.CenterCrop(28)],
        [T.RandomApply([T.RandomErasing(p=0)]), T.RandomGrayscale(p=0), T.RandomCrop(7)],
        [T.RandomResizedCrop((17, 13), interpolation="nearest")],
        [T.Resize(40, interpolation="nearest-exact"), T.RandomCrop(19)],
        [T.RandomRotation(90), T.Pad((1, 2, 3, 4), padding_mode="edge")],
        [T.RandomAffine(30, (0.2, 0.2), (0.7, 1.3), 10), T.RandomFlip()],
        [T.RandomApply([T.Pad(3), T.RandomCrop((21, 30))]), T.RandomApply([T.RandomRotation(40)])],
    ]:
        batch = one_batch(dataset, {PAIR: chain})
        assert_same(batch["mask"], labels_of(batch["image"]), chain)
        assert_same(batch["image"], one_batch(dataset, {"image": chain})["image"], chain)


@pytest.mark.parametrize("size", [(8, 12), (64, 32)])
def test_a_mask_takes_the_nearest_pixel_while_its_image_is_smoothed(pairs, size):
    batch = one_batch(pairs, {PAIR: [T.Resize(size)]})
    nearest = v2.Resize(size, v2.InterpolationMode.NEAREST_EXACT)
    assert_same(batch["mask"], nearest(torch.from_numpy(MASKS)).numpy())
    assert_same(batch["image"], one_batch(pairs, {"image": [T.Resize(size)]})["image"])


def test_a_mask_stays_in_line_with_a_smooth_image(publish, device):
    y, x = np.mgrid[:40, :50]
    places = np.stack([np.stack([y, x], axis=-1)] * 10)
    dataset = publish({"image": places.astype(np.float32), "mask": places}, device=device)
    for step in [
        T.RandomResizedCrop(64),
        T.RandomRotation(180, interpolation="bilinear"),
        T.RandomAffine(20, scale=(1, 2), interpolation="bilinear"),
    ]:
        batch = one_batch(dataset, {PAIR: [step, T.CenterCrop(24)]})
        # Each pixel holds its own place, and the nearest is at most half a pixel away.
        assert_near(batch["mask"], batch["image"], 0.501, what=step)


def test_colour_and_values_pass_a_mask_by(pairs):
    geometry = [T.RandomCrop(16), T.RandomHorizontalFlip()]
    chain = [
        T.ColorJitter(0.5, 0.5, 0.5, 0.2),
        geometry[0],
        T.GaussianBlur(3),
        T.Grayscale(3),
        geometry[1],
        T.ToDtype("float32", scale=True),
        T.Clip(0.1, 0.9),
        T.Normalize([0.4, 0.5, 0.6], 0.2),
        T.Standardize(),
        T.RandomErasing(1),
        T.ChannelsFirst(),
    ]
    batch = one_batch(pairs, {PAIR: chain})
    assert batch["image"].shape == (12, 3, 16, 16)
    assert_same(batch["mask"], one_batch(pairs, {PAIR: geometry})["image"][..., 0])


def test_a_dict_of_types_converts_a_mask_and_never_scales_it(pairs):
    types = {tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}
    image, mask = v2.ToDtype(types, scale=True)(tv_tensors.Image(IMAGES), tv_tensors.Mask(MASKS))
    for named in [{"image": "float32", "mask": "int64"}, {"mask": "int64", "others": "float32"}]:
        batch = one_batch(pairs, {PAIR: [T.ToDtype(named, scale=True), T.Normalize(0, 1)]})
        assert_near(batch["image"], image.numpy(), 1e-7)
        assert_same(batch["mask"], mask.numpy())
    batch = one_batch(pairs, {PAIR: [T.ToDtype({"mask": "int16", "others": None})]})
    assert_same(batch["image"], IMAGES)
    assert_same(batch["mask"], MASKS.astype(np.int16))


def test_a_mask_is_converted_where_the_chain_says(pairs):
    chain = [T.ToDtype({"mask": "int64"}), T.Pad(1, fill={"mask": -100})]
    expected = np.pad(MASKS.astype(np.int64), [(0, 0), (1, 1), (1, 1)], constant_values=-100)
    assert_same(one_batch(pairs, {PAIR: chain})["mask"], expected)


@pytest.mark.parametrize(
    ("fill", "colour", "label"),
    [
        (7, 7, 7),
        ((1, 2, 3), (1, 2, 3), 0),
        ({"image": (1, 2, 3), "mask": 255}, (1, 2, 3), 255),
        ({"mask": 255}, 0, 255),
        ({"mask": 255, "others": 9}, 9, 255),
    ],
    ids=str,
)
def test_each_field_has_its_own_fill(pairs, fill, colour, label):
    for step in [T.Pad(2, fill), T.RandomRotation((45, 45), fill=fill)]:
        batch = one_batch(pairs, {PAIR: [step]})
        assert (batch["image"][:, 0, 0] == colour).all()
        assert (batch["mask"][:, 0, 0] == label).all()


@pytest.mark.parametrize(
    "key", [tv_tensors.Mask, "masks"], ids=["torchvision's type", "a misspelt name"]
)
def test_a_dict_by_anything_but_fields_is_refused(pairs, key):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        pairs.loader(2, transforms={PAIR: [T.Pad(2, fill={key: 255})]})
    assert_says(caught, "Pad", "fill", repr(key), "'image', 'mask'")


@pytest.mark.parametrize("own", ["image", ("image",)], ids=str)
def test_shared_transforms_run_before_a_fields_own(pairs, own):
    transforms = {
        "mask": [T.ToDtype("int64"), T.Pad(1, fill=-1)],
        own: [T.Pad(1)],
        PAIR: [T.RandomCrop(5)],
    }
    batch = one_batch(pairs, transforms)
    inner = batch["image"][:, 1:-1, 1:-1, 0].astype(np.int64)
    assert_same(batch["mask"], np.pad(inner, [(0, 0), (1, 1), (1, 1)], constant_values=-1))


def test_channels_first_moves_only_channels_that_a_mask_has(publish, device):
    data = {"image": IMAGES, "mask": MASKS, "layers": IMAGES[..., :2]}
    chain = [T.RandomCrop(8), T.ChannelsFirst()]
    batch = one_batch(publish(data, device=device), {tuple(data): chain})
    assert_same(batch["mask"], batch["image"][:, 0])
    assert_same(batch["layers"], batch["image"][:, :2])


def open_folders(folder, sizes, mask_sizes, device):
    """Each mask is its image's red, as places in a palette."""
    (folder / "images").mkdir()
    (folder / "masks").mkdir()
    for number, (size, mask_size) in enumerate(zip(sizes, mask_sizes, strict=True)):
        Image.fromarray(scene(*size, number)).save(folder / f"images/{number}.png")
        mask = Image.fromarray(scene(*mask_size, number)[..., 0])
        mask.putpalette(noise(768).tobytes())
        mask.save(folder / f"masks/{number}.png")
    masks = gpufeed.open(folder / "masks", mode="native")
    return gpufeed.open({"image": folder / "images", "mask": masks}, device=device)


def test_palette_masks_in_folders(tmp_path, device):
    sizes = [(20, 31), (150, 140), (9, 9), (33, 12)]
    dataset = open_folders(tmp_path, sizes, sizes, device)
    for chain in [
        [T.RandomCrop(16, pad_if_needed=True), T.RandomHorizontalFlip()],
        [T.RandomRotation(30), T.RandomResizedCrop(16, interpolation="nearest")],
        [T.RandomForegroundCrop(8, p=1)],
    ]:
        batch = one_batch(dataset, {PAIR: chain})
        assert_same(batch["mask"], batch["image"][..., 0], chain)


def test_a_mask_of_another_size_is_refused_by_its_file(tmp_path, device):
    dataset = open_folders(tmp_path, [(20, 30)] * 3, [(20, 30), (30, 20), (20, 30)], device)
    with pytest.raises(gpufeed.Error) as caught:
        one_batch(dataset, {PAIR: [T.RandomCrop(8)]})
    assert_says(caught, tmp_path / "masks/1.png", "(30, 20)", "(20, 30, 3)", "Resize")
    assert one_batch(dataset, {PAIR: [T.Resize((9, 9)), T.RandomCrop(8)]})["mask"].shape[1] == 8


def test_masks_of_another_fixed_size_are_refused_at_once(publish):
    dataset = publish({"image": IMAGES, "mask": MASKS[:, 1:]}, device="cpu")
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(2, transforms={PAIR: [T.RandomHorizontalFlip()]})
    assert_says(caught, "'mask' has shape (20, 30)", "'image' has (21, 30, 3)")


def test_two_views_come_from_one_cached_sample(tmp_path, daemon, device):
    paths = save_scenes(tmp_path, 8)
    key = "host_bytes" if device == "cpu" else "device_bytes"
    dataset = gpufeed.open(tmp_path, fields={"a": "image", "b": "image"}, device=device)
    crop = [T.RandomCrop(16)]
    views = one_batch(dataset, {"a": crop, "b": crop})
    assert all((a != b).any() for a, b in zip(views["a"], views["b"], strict=True))
    cached = daemon.dataset(tmp_path)[key]
    single = gpufeed.open(tmp_path, fields={"b": "image"}, device=device)

    for path in paths:
        path.unlink()
    assert_same(one_batch(single, {"b": crop})["b"], views["b"])
    assert daemon.dataset(tmp_path)[key] == cached > 0
    whole = one_batch(dataset, {})
    assert_same(whole["a"], whole["b"])
    for name, crops in views.items():
        for image, part in zip(whole[name], crops, strict=True):
            windows = np.lib.stride_tricks.sliding_window_view(image, part.shape)
            assert (windows == part).all(axis=(3, 4, 5)).any()
