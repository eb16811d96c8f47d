"""A batch depends on the dataset, options, seed, epoch and position, and on nothing else."""

import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpufeed
from caching import budgets, rows, save
from gpufeed import transforms as T
from support import assert_near, assert_same, epoch, noise, save_jpeg, scene

AUGMENT = {"image": [T.RandomResizedCrop(24), T.RandomHorizontalFlip()]}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number in range(60):
        pixels = scene(20 + 2 * number, 140 - number, number)
        save_jpeg(folder / "abc"[number % 3] / f"{number}.jpg", pixels, subsampling=number % 3)
    return folder


def two_epochs(source, device, batch_size=8, **options):
    options = {"seed": 5, "transforms": AUGMENT, **options}
    with gpufeed.open(source, device=device).loader(batch_size, **options) as loader:
        return np.concatenate([epoch(loader, "image"), epoch(loader, "image")])


@pytest.mark.parametrize("shuffle", [False, True])
def test_one_image_16_times_gives_32_crops_in_two_epochs(tmp_path, device, shuffle):
    path = save_jpeg(tmp_path / "one.jpg", scene(200, 300))
    crops = two_epochs([path] * 16, device, shuffle=shuffle)
    assert len({crop.tobytes() for crop in crops}) == 32


def test_threads_and_a_warm_cache_change_nothing(folder, start_daemon, device):
    results = []
    for threads in ["1", "8"]:
        start_daemon("--threads", threads)
        results += [two_epochs(folder, device), two_epochs(folder, device)]
    for result in results[1:]:
        assert_same(result, results[0])


@pytest.fixture(scope="module", params=["array", "images"])
def sizable(request, tmp_path_factory):
    """About 16 MiB when cached."""
    folder = tmp_path_factory.mktemp("sizable")
    if request.param == "array":
        return save(folder / "array.npy", rows(16).reshape(-1, 128, 128, 2))
    paths = [
        save_jpeg(folder / f"{seed}.jpg", noise((300, 300, 3), seed=seed), quality=95)
        for seed in range(5)
    ]
    return paths * 30


def batch_hashes(dataset):
    """Of two epochs, so that the second meets what the first has cached."""
    chain = [T.RandomResizedCrop(16, scale=(0.01, 0.05)), T.RandomHorizontalFlip()]
    (field,) = dataset.fields
    with dataset.loader(4, seed=5, transforms={field: chain}) as loader:
        return [
            hashlib.sha256(batch.indices.tobytes() + batch[field].numpy().tobytes()).hexdigest()
            for _ in range(2)
            for batch in loader
        ]


# The budgets of the GPU and of the host, in MiB, and those of them whose caches are full of other
# data, for each set of tiers that is then to hold samples.
LAYOUTS = {
    "cpu": {"host": (0, 128, []), "host storage": (0, 12, []), "storage": (0, 32, ["cpu"])},
    "cuda": {
        "device": (128, 128, []),
        "host": (32, 128, ["cuda"]),
        "storage": (32, 32, ["cuda", "cpu"]),
        "device host storage": (12, 8, []),
    },
}


def test_the_tier_changes_nothing(sizable, start_daemon, device):
    results = []
    for tiers, (on_gpu, on_host, filled) in LAYOUTS[device].items():
        start_daemon(*budgets(device, on_gpu or on_host, host=on_host))
        for full in filled:
            # All that a cache may have, but for less than a segment.
            count = (24 << 20) if full == "cuda" else (24 << 20) - (512 << 10)
            gpufeed.publish(full, {"data": np.zeros((count >> 16, 1 << 16), np.uint8)}, device=full)
        dataset = gpufeed.open(sizable, device=device)
        report = dataset.load()
        assert [key for key in report if key.endswith("_bytes") and report[key]] == [
            f"{name}_bytes" for name in tiers.split()
        ]
        results.append(batch_hashes(dataset))
        assert results[-1] == results[0], tiers
    assert len(set(results[0])) == len(results[0])


def test_other_clients_change_nothing(sizable, start_daemon, device):
    start_daemon(*budgets(device, 128))
    alone = batch_hashes(gpufeed.open(sizable, device=device))
    start_daemon(*budgets(device, 24, host=16))
    is_done = threading.Event()

    def disturb(seed):
        while not is_done.is_set():
            with gpufeed.open(sizable, device=device).loader(1 + seed, seed=seed) as loader:
                loader.peek()

    with ThreadPoolExecutor(2) as pool:
        others = [pool.submit(disturb, seed) for seed in range(2)]
        try:
            assert batch_hashes(gpufeed.open(sizable, device=device)) == alone
        finally:
            is_done.set()
        for other in others:
            other.result()


@pytest.mark.parametrize("prefetch", [1, 2, 50])
def test_prefetch_changes_nothing(folder, device, prefetch):
    assert_same(two_epochs(folder, device, prefetch=prefetch), two_epochs(folder, device))


@pytest.mark.parametrize("batch_size", [1, 7, 60])
def test_the_batch_size_only_cuts_the_same_sequence(folder, device, batch_size):
    assert_same(two_epochs(folder, device, batch_size), two_epochs(folder, device))


def test_leaving_out_a_field_changes_no_other(folder, device):
    assert_same(two_epochs(folder, device, fields=["image"]), two_epochs(folder, device))


def test_ranks_together_make_what_one_process_makes(folder, device):
    ranks = [two_epochs(folder, device, 5, shard=(rank, 3)) for rank in range(3)]
    together = np.stack([images.reshape(-1, 5, 24, 24, 3) for images in ranks], axis=1)
    assert_same(together.reshape(-1, 24, 24, 3), two_epochs(folder, device))


def test_another_seed_gives_other_crops(folder, device):
    one, other = (two_epochs(folder, device, seed=seed, shuffle=False) for seed in (0, 1))
    assert (one != other).any(axis=(1, 2, 3)).all()


def test_two_random_steps_choose_independently(publish, device):
    images = np.broadcast_to(np.uint8([[0, 1]]), (2000, 1, 2))
    transforms = {"image": [T.RandomHorizontalFlip(), T.RandomHorizontalFlip()]}
    loader = publish({"image": images}, device=device).loader(500, transforms=transforms)
    assert 0.45 < epoch(loader, "image")[:, 0, 0].mean() < 0.55


@pytest.mark.gpu
def test_host_and_gpu_agree_exactly_without_interpolation(folder):
    chain = [
        T.CenterCrop((45, 77)),
        T.RandomHorizontalFlip(),
        T.ToDtype("int32"),
        T.ChannelsFirst(),
    ]
    assert_same(
        *(two_epochs(folder, device, transforms={"image": chain}) for device in ("cuda", "cpu"))
    )


@pytest.mark.gpu
def test_host_and_gpu_interpolate_within_one_level(folder):
    assert_near(two_epochs(folder, "cuda"), two_epochs(folder, "cpu"), 1, mean=0.01)


@pytest.mark.gpu
def test_host_and_gpu_agree_on_normalized_arrays():
    source = {"image": noise((50, 40, 30, 3))}
    chain = [*AUGMENT["image"], T.ToDtype("float32", scale=True), T.Normalize(0.5, 0.25)]
    results = [
        two_epochs(source, device, transforms={"image": chain}) for device in ("cuda", "cpu")
    ]
    levels = [(result.astype(np.float64) * 0.25 + 0.5) * 255 for result in results]
    for found in levels:
        assert_near(found, np.rint(found), 1e-4)
    assert_near(*map(np.rint, levels), 1, mean=0.01)
