"""MixUp and CutMix, against torchvision's arithmetic and distributions."""

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import gpufeed
from gpufeed import transforms as T
from support import assert_near, assert_same, assert_says, noise, save_jpeg, scene
from test_padding import ragged

IMAGES = noise((10, 13, 18, 3))
LABELS = np.arange(10)
BOTH = [T.MixUp(num_classes=10), T.CutMix(num_classes=10)]
TO_FLOAT = T.ToDtype("float32", scale=True)
LAYOUTS = {
    "as stored": [],
    "first": [T.ChannelsFirst()],
    "first by strides": [T.ChannelsFirst(memory_format=torch.channels_last)],
}


@pytest.fixture
def pictures(publish, device):
    return publish({"image": IMAGES, "label": LABELS}, device=device)


def arrays_of(loader, epochs=1):
    with loader:
        return [
            {"indices": batch.indices.copy(), **{name: batch[name].numpy() for name in batch}}
            for _ in range(epochs)
            for batch in loader
        ]


def weight_of(batch):
    """Each sample is of its own class, so a label shows how much of it is left."""
    return float(batch["label"][0, batch["indices"][0]])


def blended(array, weight):
    tensor = torch.from_numpy(array.astype(np.float32))
    return v2.MixUp(num_classes=10)._mixup_label(tensor.reshape(len(array), -1), lam=weight)


def assert_blends(result, array, weight, epsilon=2**-23):
    expected = blended(array, weight).reshape(array.shape).numpy()
    assert_near(result, expected, 2 * epsilon * np.abs(array).max())


def assert_blends_labels(batch):
    assert batch["label"].dtype == np.float32
    assert_blends(batch["label"], np.eye(10)[batch["indices"]], weight_of(batch))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "epsilon"), [("float32", 2**-23), ("float16", 2**-11), ("bfloat16", 2**-8)]
)
def test_mixup_blends_each_sample_with_the_one_before(pictures, layout, dtype, epsilon):
    if dtype == "bfloat16":
        pytest.importorskip("ml_dtypes")
    options = {"transforms": {"image": [T.ToDtype(dtype, scale=True), *LAYOUTS[layout]]}}
    plain = arrays_of(pictures.loader(7, **options), 2)
    mixed = arrays_of(pictures.loader(7, mix=BOTH[0], **options), 2)
    for before, after in zip(plain, mixed, strict=True):
        assert after["image"].dtype == dtype
        assert 0 < weight_of(after) < 1
        assert_blends_labels(after)
        assert_blends(after["image"], before["image"].astype(np.float32), weight_of(after), epsilon)


def box_of(changed):
    rows, columns = np.nonzero(changed)
    return (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else (0,) * 4


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "channels"),
    [("uint8", (3,)), ("uint8", ()), ("float16", (3,)), ("float32", (1,)), ("float64", (2,))],
    ids=str,
)
def test_cutmix_pastes_a_box_of_the_one_before(publish, device, layout, dtype, channels):
    # No two samples agree in any pixel.
    images = noise((10, 13, 18, *channels)) % 25 + 25 * LABELS.reshape(
        -1, 1, 1, *[1] * len(channels)
    )
    images = images.astype(dtype)
    dataset = publish({"image": images, "label": LABELS}, device=device)
    loader = dataset.loader(7, transforms={"image": LAYOUTS[layout]}, mix=BOTH[1])
    boxes = set()
    for batch in arrays_of(loader, 4):
        before = np.moveaxis(images[batch["indices"]].reshape(-1, 13, 18, *channels or [1]), -1, 1)
        after = batch["image"]
        if not LAYOUTS[layout]:
            after = np.moveaxis(after.reshape(len(after), 13, 18, -1), -1, 1)
        left, top, right, bottom = box_of(before[0, 0] != after[0, 0])
        expected = before.copy()
        expected[..., top:bottom, left:right] = np.roll(before, 1, 0)[..., top:bottom, left:right]
        assert_same(after, expected)
        assert weight_of(batch) == pytest.approx(1 - (right - left) * (bottom - top) / (13 * 18))
        assert_blends_labels(batch)
        boxes.add((left, top, right, bottom))
    assert len(boxes) > 4


def draws(publish, mix, count=1000):
    """Batches of a black and a white image. The choices are made on the host for any device."""
    images = np.zeros((2 * count, 12, 20), np.float16)
    images[1::2] = 1
    dataset = publish({"image": images, "label": np.arange(2 * count) % 2}, device="cpu")
    batches = arrays_of(dataset.loader(2, shuffle=False, mix=mix))
    return (np.stack([batch[name][0] for batch in batches]) for name in ("image", "label"))


def assert_same_distribution(ours, theirs):
    """Kolmogorov and Smirnov's test, at a level of one in a thousand."""
    ours, theirs = np.sort(ours), np.sort(theirs)
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(part, points, "right") / len(part) for part in (ours, theirs)]
    assert np.abs(below[0] - below[1]).max() < 1.95 * (1 / len(ours) + 1 / len(theirs)) ** 0.5


@pytest.mark.parametrize("alpha", [0.2, 1, 8])
def test_the_weight_follows_the_beta_distribution(publish, alpha):
    _, labels = draws(publish, T.MixUp(alpha=alpha, num_classes=2))
    theirs = np.random.RandomState(0).beta(alpha, alpha, 20_000).astype(np.float32)
    assert_same_distribution(labels[:, 0], theirs)


def test_boxes_are_drawn_as_torchvisions(publish):
    images, labels = draws(publish, T.CutMix(num_classes=2))
    torch.manual_seed(0)
    theirs = [
        v2.CutMix(num_classes=2).make_params([torch.zeros(2, 1, 12, 20)]) for _ in range(1500)
    ]
    assert_same_distribution(labels[:, 0], np.float32([draw["lam_adjusted"] for draw in theirs]))
    boxes = np.array([box_of(image) for image in images if image.any()])
    their_boxes = np.array([draw["box"] for draw in theirs if draw["lam_adjusted"] < 1])
    for side in range(4):
        assert_same_distribution(boxes[:, side], their_boxes[:, side])


def test_each_batch_gets_one_of_the_mixes(publish):
    mixes = [T.MixUp(alpha=50, num_classes=2), T.CutMix(num_classes=2)]
    images, labels = draws(publish, mixes, 600)
    is_cut = np.isin(images, [0, 1]).all(axis=(1, 2))
    assert is_cut.mean() == pytest.approx(0.5, abs=0.08)
    assert (np.ptp(images[~is_cut], axis=(1, 2)) == 0).all()
    assert_near(images.mean(axis=(1, 2), dtype=np.float64), labels[:, 1], 2**-11)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_rank_mixes_its_own_batch(pictures, rank):
    options = {"shard": (rank, 2), "drop_last": True, "transforms": {"image": [TO_FLOAT]}}
    (batch,) = arrays_of(pictures.loader(4, mix=BOTH[0], **options))
    assert_blends_labels(batch)
    assert_blends(batch["image"], IMAGES[batch["indices"]] / 255, weight_of(batch))


@pytest.mark.parametrize("mix", BOTH, ids=["MixUp", "CutMix"])
def test_a_last_batch_of_one_stays_as_it_is(pictures, mix):
    loader = pictures.loader(9, shuffle=False, transforms={"image": [TO_FLOAT]}, mix=mix)
    last = arrays_of(loader)[-1]
    assert_near(last["image"], IMAGES[9:] / 255, 2**-22)
    assert_near(last["label"], np.eye(10)[9:], 2**-23)


@pytest.mark.parametrize(
    ("labels", "chain", "classes", "rows"),
    [
        (LABELS.astype(np.uint8)[:, None], [], 10, np.eye(10)),
        (np.eye(10, dtype=np.int64), [], 10, np.eye(10)),
        (np.eye(10, dtype=bool), [], None, np.eye(10)),
        (LABELS, [T.OneHot(10, smoothing=0.1)], None, np.eye(10) * 0.9 + 0.01),
        (LABELS / 7, [], None, LABELS / 7),
        (noise((10, 3), "float32"), [], None, noise((10, 3), "float32")),
    ],
    ids=["column", "one-hot", "bool", "smoothed", "number", "numbers"],
)
def test_rows_of_a_table_with_labels_of_any_kind(publish, device, labels, chain, classes, rows):
    data = {"features": np.eye(10, dtype=np.float32), "target": labels, "row": LABELS}
    mix = T.MixUp(num_classes=classes, labels_getter="target")
    loader = publish(data, device=device).loader(6, transforms={"target": chain}, mix=mix)
    for batch in arrays_of(loader):
        weight = float(batch["features"][0, batch["indices"][0]])
        assert batch["target"].dtype == np.float32
        assert_blends(batch["features"], data["features"][batch["indices"]], weight)
        assert_blends(batch["target"], rows[batch["indices"]], weight)
        assert_same(batch["row"], batch["indices"])


def test_a_folder_knows_its_classes_and_all_views_are_mixed(tmp_path, device):
    for number in range(10):
        save_jpeg(tmp_path / str(number) / "0.jpg", scene(20 + number, 30, number))
    fields = {"a": "image", "b": "image", "label": "label"}
    dataset = gpufeed.open(tmp_path, fields=fields, device=device)
    options = {"transforms": {name: [T.RandomResizedCrop(8), TO_FLOAT] for name in "ab"}}
    (before,) = arrays_of(dataset.loader(10, **options))
    (after,) = arrays_of(dataset.loader(10, mix=T.MixUp(), **options))
    assert_blends_labels(after)
    for name in "ab":
        assert_blends(after[name], before[name], weight_of(after))


def test_threads_the_device_and_a_resumption_change_nothing(start_daemon, device, tmp_path):
    np.savez(tmp_path / "pictures.npz", image=noise((40, 96, 100, 3)), label=np.arange(40) % 10)

    def loader(device):
        chain = [T.RandomCrop(90), T.ToDtype("float32"), T.ChannelsFirst()]
        dataset = gpufeed.open(tmp_path / "pictures.npz", device=device)
        return dataset.loader(16, seed=3, transforms={"image": chain}, mix=BOTH)

    def assert_repeats(batches, expected):
        for batch, original in zip(batches, expected, strict=True):
            for name in original:
                assert_same(batch[name], original[name], name)

    expected = arrays_of(loader("cpu"), 3)
    for threads in ["1", "7"]:
        start_daemon("--threads", threads)
        assert_repeats(arrays_of(loader(device), 3), expected)
    with loader(device) as first:
        next(iter(first))
        resumed = loader(device)
        resumed.load_state_dict(first.state_dict())
    assert_repeats(arrays_of(resumed, 3), expected[1:])


@pytest.mark.parametrize(
    ("options", "phrases"),
    [
        ({"mix": BOTH[0]}, ["field 'image'", "MixUp", "not uint8", "ToDtype"]),
        ({"mix": T.CutMix()}, ["field 'label'", "CutMix", "num_classes must be given"]),
        ({"mix": T.CutMix(num_classes=9)}, ["field 'label'", "there is a label 9"]),
        ({"mix": T.CutMix(num_classes=2**21)}, ["num_classes must be from 1 to"]),
        ({"mix": T.CutMix(alpha=0, num_classes=10)}, ["CutMix", "alpha must be from"]),
        ({"mix": [BOTH[1], T.CutMix(num_classes=11)]}, ["those of the others"]),
        ({"mix": [BOTH[1]] * 100}, ["mix has at most"]),
        ({"mix": T.CutMix(labels_getter="y")}, ["no field 'y'"]),
        ({"mix": T.CutMix(labels_getter=len)}, ["labels_getter must be a field's name"]),
        ({"mix": T.CutMix(labels_getter="image")}, ["field 'image'", "a row of numbers"]),
        ({"mix": v2.CutMix(num_classes=10)}, ["use gpufeed.transforms.CutMix"]),
        ({"mix": v2.RandomChoice([v2.MixUp()])}, ["mix=[MixUp(), CutMix()]"]),
        ({"mix": T.CutMix}, ["CutMix is a class"]),
        ({"mix": T.Resize(4)}, ["give Resize in transforms"]),
        ({"transforms": {"image": BOTH}}, ["field 'image'", "loader(mix=[MixUp(...)])"]),
        ({"mix": BOTH[1], "fields": ["image"]}, ["no field 'label'"]),
        ({"mix": BOTH[1], "fields": ["label"]}, ["no field to mix"]),
        ({"mix": BOTH[1], "fields": ["label", "row"]}, ["field 'row'", "takes images"]),
        ({"mix": BOTH[0], "fields": ["label", "text"]}, ["field 'text'", "padded"]),
        (
            {"mix": BOTH[1], "transforms": {("image", "mask"): [T.RandomFlip()]}},
            ["field 'mask'", "cannot mix masks"],
        ),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_mix_that_does_not_fit(publish, options, phrases):
    rows = noise((10, 4), "float32")
    data = {"image": IMAGES, "mask": IMAGES, "label": LABELS, "row": rows, "text": ragged(rows)}
    with pytest.raises(gpufeed.Error) as caught:
        publish(data, device="cpu").loader(2, **options)
    assert_says(caught, *phrases)
