"""Orders, random draws and saved states, as numbers that every release must give.

Checkpoints and published results rest on them. If one of these tests fails, mend the code.
"""

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import assert_near, epoch, save_scenes


@pytest.fixture
def numbers(publish, device):
    return lambda length: publish({"row": np.arange(length, dtype=np.int64)}, device=device)


def rows(batches):
    return epoch(batches, "row").tolist()


@pytest.mark.parametrize(
    ("length", "seed", "number", "start"),
    [
        (12, 0, 0, [0, 4, 2, 8, 7, 6, 9, 11]),
        (12, 0, 1, [5, 11, 10, 0, 9, 8, 3, 2]),
        (12, 1, 0, [11, 7, 3, 6, 9, 10, 2, 8]),
        (12, -1, 2**40, [8, 6, 7, 0, 5, 10, 1, 2]),
        # The permutation gains a bit after 256 samples, and has fewer rounds after 4,096.
        (257, 0, 0, [8, 65, 159, 54, 99, 91, 34, 111]),
        (4096, 0, 0, [2234, 1328, 2338, 1366, 392, 787, 1117, 3830]),
        (4097, 0, 0, [14, 1070, 760, 2826, 2114, 2924, 843, 2017]),
        (1_281_167, 42, 89, [579427, 11928, 833001, 880951, 1258078, 397360, 1237150, 1216637]),
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value),
)
def test_the_order(numbers, length, seed, number, start):
    loader = numbers(length).loader(8, seed=seed)
    loader.set_epoch(number)
    assert rows([loader.peek()]) == start


def test_the_order_of_billions(tmp_path, start_daemon):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.uint8, (5_000_000_000,))
    start_daemon("--host-memory", "64MiB")
    batch = gpufeed.open(tmp_path / "sparse.npy", device="cpu").loader(4, prefetch=1).peek()
    assert batch.indices.tolist() == [2281580931, 1730167475, 2299371956, 3682412542]


def test_the_order_of_several_passes(numbers):
    loader = numbers(5).loader(4, seed=7, num_samples=17)
    assert rows(loader) == [1, 0, 3, 4, 2, 2, 4, 0, 1, 3, 3, 1, 2, 4, 0, 3, 0]
    assert rows(loader) == [0, 2, 3, 4, 1, 1, 0, 4, 2, 3, 0, 3, 2, 1, 4, 3, 2]


def test_padding(numbers):
    assert rows(numbers(5).loader(8, seed=7, pad_last=True)) == [1, 0, 3, 4, 2, 1, 0, 3]


def test_weighted_draws(numbers):
    loader = numbers(6).loader(5, seed=7, weights=[1, 0, 2.5, 4, 0.5, 2], num_samples=16)
    assert rows(loader) == [3, 2, 2, 5, 3, 5, 4, 2, 0, 5, 3, 3, 5, 5, 3, 5]
    assert rows(loader) == [3, 3, 3, 5, 2, 3, 3, 2, 2, 5, 3, 5, 3, 2, 5, 2]


def test_balanced_draws(publish, device):
    dataset = publish({"row": np.arange(8), "label": [0, 0, 0, 0, 0, 1, 1, 2]}, device=device)
    loader = dataset.loader(5, seed=7, weights="balanced", num_samples=16)
    assert rows(loader) == [5, 2, 4, 7, 6, 7, 7, 4, 0, 7, 6, 5, 7, 7, 5, 7]


@pytest.mark.filterwarnings("ignore:skipped a bad sample")
def test_stand_ins(tmp_path, device):
    paths = save_scenes(tmp_path, 10, 8, 8)
    for row in (0, 1, 3, 4, 6, 8):
        paths[row].write_bytes(b"")
    dataset = gpufeed.open({"image": paths, "row": np.arange(10)}, device=device)
    loader = dataset.loader(4, seed=7, shuffle=False, on_error="skip")
    assert rows(loader) == [2, 2, 2, 7, 9, 5, 9, 7, 9, 9]
    assert rows(loader) == [2, 2, 2, 7, 2, 5, 9, 7, 2, 9]
    weighted = dataset.loader(4, seed=7, weights=np.arange(10), on_error="skip")
    assert rows(weighted) == [7, 7, 5, 9, 7, 9, 7, 5, 9, 9]


@pytest.mark.parametrize(
    ("options", "parts"),
    [
        ({}, [[3, 4, 6, 7, 10, 11], [1, 2, 8], [0, 5, 9]]),
        ({"seed": 7}, [[0, 1, 2, 4, 8, 11], [3, 6, 10], [5, 7, 9]]),
        ({"seed": 7, "stratify": [0, 1, 2] * 4}, [[0, 1, 2, 4, 6, 8], [3, 10, 11], [5, 7, 9]]),
    ],
    ids=["default", "seed", "stratified"],
)
def test_splits(numbers, options, parts):
    found = numbers(12).split([0.5, 0.25, 0.25], **options)
    assert [part["row"].numpy().tolist() for part in found] == parts


def test_crops_and_flips(publish, device):
    # Each pixel holds its own place, and an enlargement keeps the values at its corners.
    places = np.moveaxis(np.mgrid[:30, :40], 0, -1).astype(np.float32)
    dataset = publish({"image": np.broadcast_to(places, (4, 30, 40, 2))}, device=device)
    chain = [T.RandomResizedCrop((30, 40)), T.RandomHorizontalFlip()]
    loader = dataset.loader(3, seed=7, transforms={"image": chain})
    for corners in [
        [[1, 37, 29, 1], [1, 4, 27, 32], [0, 37, 26, 16], [1, 3, 29, 39]],
        [[1, 34, 28, 2], [0, 8, 28, 34], [0, 14, 29, 37], [15, 24, 28, 38]],
    ]:
        crops = epoch(loader, "image")
        assert_near(np.hstack([crops[:, 0, 0], crops[:, -1, -1]]), np.array(corners), 1e-3)


def test_the_flips_of_two_fields(publish, device):
    images = np.broadcast_to(np.uint8([[0, 1]]), (24, 1, 2))
    transforms = {"left": [T.RandomHorizontalFlip()], "right": [T.RandomHorizontalFlip(0.25)]}
    dataset = publish({"left": images, "right": images}, device=device)
    batch = dataset.loader(24, seed=7, transforms=transforms).peek()
    flips = ["".join(map(str, array.numpy()[:, 0, 0])) for array in batch.values()]
    assert flips == ["100110001101100010000011", "001100000010000100010001"]


def coarse_sums(batch):
    """Of each sample's upper left, as a mean in levels of 255. Rounding moves it by far under 1."""
    samples = batch.numpy()
    corners = samples[:, :14, :18] * np.float64([1.5, 1, 0.5])
    return corners.mean(axis=(1, 2, 3)) * (1 if samples.dtype == np.uint8 else 255)


@pytest.fixture
def pictures(publish, device):
    """Ramps, with a bright box where they are summed, so that any choice moves the sum."""
    down, across = np.mgrid[:24, :32]
    picture = np.stack([4 * across + 10, 5 * down + 20, 120 - 2 * across - down], -1)
    picture[:14, :18] += (150, 90, 30)
    images = np.broadcast_to(picture.astype(np.uint8), (30, 24, 32, 3))
    return publish({"image": images}, device=device)


FLOATS = T.ToDtype("float32", scale=True)
CHOICES = {
    "crop": (
        [T.RandomCrop((16, 20), padding=2)],
        "113.8 147.2 115.5 104.4 117.4 102.9 110.5 101.5 106.4 111.2",
    ),
    "resize": (
        [T.RandomResize(12, 40), T.CenterCrop((24, 32))],
        "167.5 96.6 70.7 96.6 55.2 166.2 167.5 46.2 114.5 140.8",
    ),
    "vertical-flip": (
        [T.RandomVerticalFlip()],
        "165.6 165.6 102.0 102.0 102.0 165.6 102.0 165.6 102.0 165.6",
    ),
    "flip": ([T.RandomFlip()], "165.6 103.4 102.0 102.0 102.0 165.6 100.9 165.6 100.9 165.6"),
    "rotation": (
        [T.RandomRotation(60, "bilinear")],
        "114.7 142.0 153.7 115.6 115.8 151.4 158.0 150.5 155.2 121.3",
    ),
    "affine": (
        [T.RandomAffine(20, (0.2, 0.2), (0.7, 1.3), (-9, 9, -9, 9), "bilinear")],
        "118.6 94.4 118.4 141.5 136.3 127.9 135.4 153.3 98.6 102.0",
    ),
    "jitter": (
        [FLOATS, T.ColorJitter(0.4, 0.4, 0.4, 0.2)],
        "200.5 124.2 197.3 185.0 97.8 192.4 120.7 142.1 120.5 136.9",
    ),
    "gray": (
        [T.RandomGrayscale(0.5)],
        "165.6 155.6 165.6 165.6 155.6 165.6 155.6 155.6 165.6 165.6",
    ),
    "blur": (
        [FLOATS, T.GaussianBlur(15, (0.1, 4))],
        "148.6 162.0 148.4 148.7 159.3 152.4 155.9 161.4 149.0 151.7",
    ),
    "erasing": (
        [T.RandomErasing(0.8, (0.2, 0.5))],
        "165.6 84.5 165.6 165.6 138.3 92.0 153.1 98.8 165.6 146.1",
    ),
    "noise": (
        [FLOATS, T.RandomErasing(0.8, (0.2, 0.5), value="random")],
        "165.6 80.6 165.6 165.6 134.7 93.1 153.4 95.8 165.6 152.9",
    ),
    "apply": (
        [T.RandomApply([T.RandomVerticalFlip(1)], 0.7)],
        "165.6 102.0 102.0 102.0 102.0 102.0 102.0 102.0 102.0 165.6",
    ),
    "trivial-augment": (
        [T.TrivialAugmentWide(interpolation="bilinear")],
        "208.1 246.2 228.8 103.4 208.1 89.4 171.3 208.1 0.0 89.4 "
        "89.4 89.8 161.1 110.5 89.0 47.5 162.9 140.2 0.0 168.2 "
        "242.7 134.1 242.7 208.1 242.7 165.6 163.5 171.6 34.3 142.1",
    ),
    "rand-augment": (
        [T.RandAugment(interpolation="bilinear")],
        "208.6 110.4 106.5 219.7 58.4 110.0 204.2 208.6 147.8 103.1 "
        "156.9 142.2 127.0 123.1 189.8 107.4 107.4 141.4 147.2 166.1 "
        "241.6 149.5 242.8 187.9 222.1 104.7 161.5 122.0 150.2 160.0",
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_the_choices_of_a_transform(pictures, name):
    chain, sums = CHOICES[name]
    expected = np.float64(sums.split())
    batch = pictures.loader(len(expected), seed=8, transforms={"image": chain}).peek()
    assert_near(coarse_sums(batch["image"]), expected, 0.5)


def test_every_random_transform_has_its_choices_here():
    known = {type(step).__name__ for chain, _ in CHOICES.values() for step in chain}
    known |= {"RandomForegroundCrop", "RandomHorizontalFlip", "RandomResizedCrop"}
    assert {name for name in T.__all__ if name.startswith("Rand")} <= known


def test_crops_of_the_foreground(publish, device):
    places = np.moveaxis(np.mgrid[:40, :50], 0, -1).astype(np.uint8)
    mask = np.zeros((40, 50), np.uint8)
    mask[5:12, 30:45] = 1
    arrays = {"image": np.stack([places] * 8), "mask": np.stack([mask] * 8)}
    transforms = {("image", "mask"): [T.RandomForegroundCrop((8, 8))]}
    batch = publish(arrays, device=device).loader(8, seed=7, transforms=transforms).peek()
    corners = [[8, 19, 14, 4, 15, 0, 7, 2], [27, 26, 42, 12, 7, 13, 36, 42]]
    assert batch["image"].numpy()[:, 0, 0].T.tolist() == corners


def test_mixing(publish, device):
    images = np.broadcast_to(np.float32([0, 1] * 8)[:, None, None, None], (16, 20, 30, 1))
    dataset = publish({"image": images, "label": [0, 1] * 8}, device=device)
    mix = [T.MixUp(alpha=0.4, num_classes=2), T.CutMix(num_classes=2)]
    shares, boxes = [], []
    for batch in dataset.loader(2, seed=7, shuffle=False, mix=mix):
        shares.append(batch["label"].numpy()[0, 1])
        # What came from the other sample: a box, or with MixUp some of every pixel.
        down, across, _ = np.nonzero(batch["image"].numpy()[0])
        boxes.append([down.min(), across.min(), down.max(), across.max()])
    expected = [0.5833, 0.165, 0.1, 0.5506, 0.201, 0.2933, 0.3733, 0.9868]
    assert_near(np.array(shares), np.array(expected), 1e-4)
    assert np.transpose(boxes).tolist() == [
        [6, 11, 14, 0, 0, 12, 0, 0],
        [5, 19, 18, 0, 0, 1, 0, 0],
        [19, 19, 19, 19, 19, 19, 13, 19],
        [29, 29, 27, 29, 29, 22, 15, 29],
    ]


@pytest.mark.parametrize(
    ("subset", "options", "sampling", "rest"),
    [
        (range(12), {}, None, [2, 3, 1, 5, 10, 4, 6, 11, 8, 7]),
        (range(11, 0, -2), {}, "7f197b9e679f024b", [7, 5, 9, 1]),
        (
            [9, 2, 2, 7, 0],
            {"weights": [1, 2, 0, 4, 0.5], "num_samples": 8},
            "011a1fdb8d5495e8",
            [7, 7, 7, 7, 2, 7],
        ),
    ],
    ids=["whole", "range", "weighted-list"],
)
def test_a_saved_state(numbers, subset, options, sampling, rest):
    state = {
        "version": 1,
        "data": "aa80d7983112c269",
        "seed": "7",
        "shuffle": True,
        "sampling": sampling,
        "epoch": 3,
        "samples": 2,
    }
    loader = numbers(12).subset(subset).loader(2, seed=7, **options)
    loader.load_state_dict(state)
    assert loader.state_dict() == state
    assert rows(loader) == rest


def test_how_a_state_names_an_array_file(tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(12, dtype="<i8"))
    state = gpufeed.open(tmp_path / "rows.npy", device="cpu").loader(2).state_dict()
    assert state["data"] == "eacad3e086e53d7f"


def test_how_a_state_names_published_data_of_many_pieces(publish, device):
    values = np.arange(10_000_000, dtype="<i8").reshape(-1, 100)
    assert (
        publish({"x": values}, device=device).loader(2).state_dict()["data"] == "8124f11f88aed797"
    )


def test_how_a_state_names_a_folder(tmp_path):
    # The files' sizes count, and those of real images would vary with the encoder's release.
    for name, size in [("cat/a.jpg", 3), ("cat/b.jpg", 5), ("dog/c.jpg", 7)]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(size))
    state = gpufeed.open(tmp_path, device="cpu").loader(2).state_dict()
    assert state["data"] == "eff5630c88f8a1e8"
