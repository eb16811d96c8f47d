"""When memory is short, batches come later or not at all, and none is ever lost."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import assert_same, noise, start_python, wait_until

ROWS = 600
CORNER = {"data": [T.CenterCrop(2)]}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """112 MiB, in which every byte of a row is the row's number."""
    path = tmp_path_factory.mktemp("pressure") / "large.npy"
    np.save(path, np.broadcast_to(np.arange(ROWS).astype(np.uint8), (3, 256, 256, ROWS)).T.copy())
    return path


def rows_of_an_epoch(loader):
    seen = []
    for batch in loader:
        assert (batch["data"].numpy()[:, 0, 0, 0] == batch.indices % 256).all()
        seen.extend(batch.indices)
    return sorted(seen)


def test_batches_that_nearly_fill_the_headroom_all_come(start_daemon, large):
    start_daemon("--host-memory", "64M")
    loader = gpufeed.open(large, device="cpu").loader(64, transforms=CORNER)
    for _ in range(2):
        assert rows_of_an_epoch(loader) == list(range(ROWS))


def test_loaders_that_compete_for_the_headroom_take_turns(start_daemon, large):
    start_daemon("--host-memory", "64M")
    dataset = gpufeed.open(large, device="cpu")
    loaders = [dataset.loader(48, seed=seed, transforms=CORNER) for seed in range(3)]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(rows_of_an_epoch, loaders)) == [list(range(ROWS))] * 3


def test_a_batch_that_finds_no_memory_is_an_error_that_uses_nothing_up(start_daemon, large):
    start_daemon("--host-memory", "64M")
    loader = gpufeed.open(large, device="cpu").loader(500, transforms=CORNER)
    for _ in range(2):
        with pytest.raises(gpufeed.BudgetError, match=r"large\.npy.*--host-memory"):
            next(iter(loader))
    assert (loader.state_dict()["epoch"], loader.state_dict()["samples"]) == (0, 0)


def test_slots_come_before_the_cache(start_daemon, large, device):
    start_daemon("--host-memory", "128M" if device == "cpu" else "1G", "--device-memory", "128M")
    loader = gpufeed.open(large, device=device).loader(100)
    assert rows_of_an_epoch(loader) == list(range(ROWS))


@pytest.mark.gpu
def test_slots_leave_room_for_scratch(start_daemon, large):
    start_daemon("--device-memory", "48M")
    loader = gpufeed.open({"data": large, "label": np.arange(ROWS)}, device="cuda").loader(16)
    assert rows_of_an_epoch(loader) == list(range(ROWS))


def test_prefetch_takes_no_more_than_a_quarter_of_the_budget(start_daemon, large):
    start_daemon("--host-memory", "256M")
    loader = gpufeed.open(large, device="cpu").loader(4, prefetch=5000)
    assert rows_of_an_epoch(loader) == list(range(ROWS))
    assert loader.stats()["slot_bytes"] <= 64 << 20


def test_a_batch_of_too_many_samples_over_all_fields_is_refused(publish):
    dataset = publish({name: np.zeros(300_000, np.uint8) for name in "abcd"}, device="cpu")
    with pytest.raises(gpufeed.ArgumentError, match="with 4 fields, batch_size is at most 262144"):
        dataset.loader(300_000)


@pytest.mark.gpu
def test_a_loader_waits_for_the_memory_of_one_that_has_just_closed(start_daemon):
    start_daemon("--host-memory", "256M", "--device-memory", "32M")
    gpufeed.publish("ballast", {"data": np.ones((512, 65536), np.uint8)}, device="cuda")
    images = gpufeed.publish("images", {"data": np.ones((3, 150, 140, 3), np.uint8)}, device="cuda")
    for turn in range(100):
        chain = [T.RandomCrop(20 + turn % 50), T.GaussianBlur(3)]
        with images.loader(3, transforms={"data": chain}) as loader:
            assert [batch["data"].numpy().min() for batch in loader] == [1]


def test_a_slow_batch_is_given_up_when_its_client_goes(start_daemon):
    daemon = start_daemon("--threads", "1")
    arrays = {"image": noise((2**16, 4, 4))}
    dataset = gpufeed.publish("slow", arrays, device="cpu")
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/stat")
    (worker,) = (thread for thread in threads if "(worker)" in thread.read_text())

    def busy_ticks():
        return int(worker.read_text().split()[13])

    idle_ticks = busy_ticks()
    with start_python("""
        import gpufeed
        from gpufeed import transforms as T

        chain = [T.Resize(2048), T.Resize(1)]
        dataset = gpufeed.open("slow", device="cpu")
        next(iter(dataset.loader(len(dataset), transforms={"image": chain}, prefetch=1)))
    """) as client:
        try:
            wait_until(lambda: busy_ticks() > idle_ticks + 10, "the batch is being made")
        finally:
            client.kill()
    wait_until(lambda: worker.read_text().split()[2] == "S", "the worker rests")
    assert_same(dataset["image"][:2].numpy(), arrays["image"][:2])
