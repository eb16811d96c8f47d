"""loader.preview."""

import numpy as np
import pytest
from PIL import Image

import gpufeed
from gpufeed import transforms as T
from gpufeed._preview import _label
from support import assert_near, assert_same, assert_says, noise, scene

SIDE = 96
GAP = 4
NORMALIZED = [T.ToDtype("float32", scale=True), T.Normalize((0.5, 0.4, 0.3), (0.2, 0.3, 0.4))]


def first_tile(picture, place=0):
    return np.asarray(picture)[GAP : GAP + SIDE, GAP + place * SIDE : GAP + (place + 1) * SIDE]


def first_caption(picture):
    return np.asarray(picture)[GAP + SIDE : GAP + SIDE + 24, GAP : GAP + SIDE]


@pytest.fixture
def scenes():
    return np.stack([scene(SIDE, SIDE, seed) for seed in range(6)])


@pytest.mark.parametrize(
    "chain",
    [
        [],
        [*NORMALIZED, T.ChannelsFirst()],
        [*NORMALIZED, T.ToDtype("bfloat16"), T.ChannelsFirst("channels_last")],
    ],
    ids=["stored", "normalized", "bfloat16"],
)
def test_it_shows_the_next_batch_in_its_own_colours(publish, device, scenes, tmp_path, chain):
    loader = publish({"image": scenes}, device=device).loader(2, transforms={"image": chain})
    batches = iter(loader)
    next(batches)
    picture = loader.preview(tmp_path / "grid.png")
    # bfloat16 has eight bits.
    assert_near(first_tile(picture), scenes[next(batches).indices[0]], 1)
    assert_same(np.asarray(Image.open(tmp_path / "grid.png")), np.asarray(picture))
    assert picture._repr_png_().startswith(b"\x89PNG")


def test_captions_are_the_labels(publish, scenes):
    def caption(labels):
        dataset = publish({"image": scenes, "label": np.array(labels * 3)})
        return first_caption(dataset.loader(6, shuffle=False).preview())

    assert_same(caption(["cat", "dog"]), caption(["cat", "ant"]))
    assert not np.array_equal(caption(["cat", "dog"]), caption(["cow", "dog"]))


def test_a_mixed_label_names_both_classes():
    smoothed = np.array([0.02, 0.26, 0.7, 0.02])
    assert _label(smoothed, ["ant", "bee", "cat", "dog"]) == "70%: cat\n26%: bee"


@pytest.mark.parametrize("mask_shape", [(), (1,)])
def test_a_mask_stands_beside_its_image_with_a_colour_for_each_class(publish, scenes, mask_shape):
    masks = (noise((6, SIDE, SIDE)) % 3).reshape(6, SIDE, SIDE, *mask_shape)
    chain = [T.RandomHorizontalFlip(1), *NORMALIZED, T.ChannelsFirst()]
    dataset = publish({"image": scenes, "mask": masks})
    picture = dataset.loader(2, shuffle=False, transforms={("image", "mask"): chain}).preview()
    assert_same(first_tile(picture), scenes[0, :, ::-1])
    colours = first_tile(picture, 1).reshape(-1, 3)
    pairs = np.column_stack([colours, masks[0, :, ::-1].ravel()])
    assert len(np.unique(colours, axis=0)) == len(np.unique(pairs, axis=0)) == 3


def test_a_volume_shows_its_middle_slice(publish):
    volumes = noise((2, SIDE, SIDE, 9, 1))
    picture = publish({"volume": volumes}).loader(2, shuffle=False).preview()
    assert_same(first_tile(picture), volumes[0, :, :, 4].repeat(3, axis=-1))


def test_rows_are_no_pictures(publish):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        publish({"features": noise((4, 784))}).loader(2).preview()
    assert_says(caught, "features (784,)", "Reshape")
