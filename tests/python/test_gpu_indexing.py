"""A GPU builds the indexes of JPEG files while a client waits for them, and changes no pixel."""

import numpy as np
import pytest

import gpufeed
from caching import MIB, ledgers
from gpufeed import transforms as T
from support import assert_same, assert_says, epoch, pillow_pixels, save_jpeg, scene, wait_until

pytestmark = pytest.mark.gpu

COUNT = 24
ZEROS = np.broadcast_to(np.uint8(0), (191, MIB))
CROPS = {"image": [T.RandomResizedCrop(48)]}


@pytest.fixture
def paths(tmp_path):
    return [
        save_jpeg(
            tmp_path / f"{number:02}.jpg",
            scene(100 + 20 * number, 700 - 20 * number, number),
            subsampling=number % 3,
            quality=50 + 2 * number,
            optimize=number % 2 == 0,
        )
        for number in range(COUNT)
    ]


def assert_pixels(dataset, paths):
    for batch, path in zip(dataset.loader(1, shuffle=False), paths, strict=True):
        assert_same(batch["image"].numpy()[0], pillow_pixels(path), path.name)


def test_loading_indexes_on_the_gpu(tmp_path, daemon, paths):
    dataset = gpufeed.open(tmp_path, device="cuda")
    dataset.load()
    assert daemon.dataset(tmp_path)["indexed_on_gpu"] == COUNT
    assert_pixels(dataset, paths)
    assert_pixels(gpufeed.open(tmp_path, device="cpu"), paths)


def test_a_first_batch_is_indexed_on_the_gpu(tmp_path, daemon, paths):
    gpufeed.open(tmp_path, device="cuda").loader(COUNT, transforms=CROPS).peek()
    assert daemon.dataset(tmp_path)["indexed_on_gpu"] == COUNT


def test_a_loader_that_keeps_up_leaves_the_gpu_to_its_trainer(tmp_path, daemon, paths):
    epoch(gpufeed.open(tmp_path, device="cuda").loader(4, transforms=CROPS, prefetch=1), "image")
    assert daemon.dataset(tmp_path)["indexed_on_gpu"] == 4


def test_the_cpu_judges_what_the_gpu_does_not_finish(tmp_path, daemon, paths):
    paths[3].write_bytes(paths[3].read_bytes()[:-2000])
    save_jpeg(paths[5], scene(200, 300, 5), progressive=True)
    dataset = gpufeed.open(tmp_path, device="cuda")
    assert [bad["index"] for bad in dataset.load()["bad"]] == [3]
    assert daemon.dataset(tmp_path)["indexed_on_gpu"] == COUNT - 2
    with pytest.raises(gpufeed.DataError) as caught:
        dataset.subset([3]).loader(1).peek()
    assert_says(caught, paths[3], "JPEG data ends at row")
    assert_pixels(dataset.subset(range(4, COUNT)), paths[4:])


@pytest.mark.parametrize("full", [["cuda"], ["cuda", "cpu"]], ids=["pinned", "storage"])
def test_what_the_gpu_indexes_need_not_fit_there(tmp_path, start_daemon, paths, full):
    daemon = start_daemon("--device-memory", "256MiB", "--host-memory", "256MiB", "--threads", "1")
    for device in full:
        gpufeed.publish(device, {"x": ZEROS}, device=device)
    dataset = gpufeed.open(tmp_path, device="cuda")
    found = dataset.loader(COUNT, transforms=CROPS, prefetch=1).peek()["image"].numpy()
    entry = daemon.dataset(tmp_path)
    assert entry["indexed_on_gpu"] == COUNT
    assert (entry["device_bytes"], entry["host_bytes"] > 0) == (0, "cpu" not in full)

    start_daemon()
    dataset = gpufeed.open(tmp_path, device="cuda")
    gpufeed.open(tmp_path, device="cpu").load()
    assert_same(found, dataset.loader(COUNT, transforms=CROPS).peek()["image"].numpy())


def test_its_memory_goes_once_a_loader_has_no_more_misses(tmp_path, start_daemon, paths):
    daemon = start_daemon()
    with gpufeed.open(tmp_path, device="cuda").loader(COUNT, transforms=CROPS) as loader:
        for _ in range(3):
            epoch(loader, "image")
        assert daemon.dataset(tmp_path)["indexed_on_gpu"] == COUNT
        wait_until(lambda: ledgers(daemon)[0]["used"] < 8 * MIB, "no lane is left", seconds=10)


def test_its_memory_goes_with_the_last_load(tmp_path, start_daemon, paths):
    daemon = start_daemon()
    cached = gpufeed.open(tmp_path, device="cuda").load()["device_bytes"]
    wait_until(
        lambda: sum(ledger["used"] for ledger in ledgers(daemon)) < cached + 3 * MIB,
        "only the cache is left",
    )
