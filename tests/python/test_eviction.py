"""Who gives way when memory is short. A cache may fill three quarters of its budget."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpufeed
from caching import (
    MIB,
    assert_batch,
    assert_epoch,
    assert_within_budgets,
    budgets,
    cached,
    load,
    rows,
    save,
    tier,
    view,
    viewed_values,
    wait_until_idle,
)
from support import assert_same, assert_says, gpu_is_simulated, noise, pillow_pixels, save_jpeg

SIMULATED_CARD_MIB = 16 << 10
LEFT_TO_OTHERS_MIB = 1 << 10


@pytest.fixture(scope="module")
def thirds(tmp_path_factory):
    """Three files of 18 MiB. A budget of 64 MiB caches any two."""
    folder = tmp_path_factory.mktemp("thirds")
    return [save(folder / f"{seed}.npy", rows(18, seed)) for seed in range(3)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    array = rows(64, seed=3)
    return save(tmp_path_factory.mktemp("large") / "large.npy", array), array


def mebibytes_of(daemon, paths, device):
    return [cached(daemon, path, tier(device)) / MIB for path in paths]


# ---- Idle datasets ----


@pytest.mark.parametrize("state", ["closed", "open"])
def test_the_oldest_idle_dataset_goes_whole(start_daemon, thirds, device, state):
    daemon = start_daemon(*budgets(device, 64))
    datasets = [gpufeed.open(path, device=device) for path in thirds]
    for dataset in datasets:
        dataset.load()
        if state == "closed":
            dataset.close()
    assert mebibytes_of(daemon, thirds, device) == [0, 18, 18]
    assert f"evicting 18.0 MiB of {thirds[0]}, which is idle" in daemon.log()


def test_age_counts_from_the_last_use(start_daemon, thirds, device):
    daemon = start_daemon(*budgets(device, 64))
    datasets = [gpufeed.open(path, device=device) for path in thirds]
    for index in [0, 1, 0, 2]:
        datasets[index].load()
    assert mebibytes_of(daemon, thirds, device) == [18, 0, 18]


def test_an_evicted_dataset_that_is_open_is_read_again(start_daemon, thirds, device):
    daemon = start_daemon(*budgets(device, 64))
    dataset = gpufeed.open(thirds[0], device=device)
    dataset.load()
    for path in thirds[1:]:
        load(path, device)
    assert daemon.dataset(thirds[0])[tier(device)] == 0
    assert_epoch(dataset.loader(16), rows(18, 0))


@pytest.mark.parametrize("threads", ["1", "16"])
def test_data_that_fits_in_an_idle_datasets_place_is_cached_whole(
    tmp_path, start_daemon, thirds, device, threads
):
    start_daemon(*budgets(device, 64), "--threads", threads)
    load(save(tmp_path / "idle.npy", rows(39)), device)
    assert load(thirds[0], device)[tier(device)] == 18 * MIB


def test_a_dataset_with_a_loader_does_not_give_way_to_another_cache(start_daemon, thirds, device):
    daemon = start_daemon(*budgets(device, 64))
    dataset = gpufeed.open(thirds[0], device=device)
    dataset.load()
    with dataset.loader(1, prefetch=1):
        for path in thirds[1:]:
            load(path, device)
        assert mebibytes_of(daemon, thirds, device) == [18, 0, 18]


def test_reading_one_sample_evicts_nothing(start_daemon, thirds, large):
    daemon = start_daemon(*budgets("cpu", 64))
    for path in thirds[:2]:
        load(path, "cpu")
    assert_same(gpufeed.open(large[0], device="cpu")[7]["data"], large[1][7])
    assert mebibytes_of(daemon, thirds, "cpu") == [18, 18, 0]


def test_a_small_subset_that_fits_evicts_nothing(tmp_path, start_daemon, large):
    daemon = start_daemon(*budgets("cpu", 64))
    idle = save(tmp_path / "idle.npy", rows(42))
    load(idle, "cpu")
    assert gpufeed.open(large[0], device="cpu").subset(range(8)).load()["host_bytes"] > 0
    assert cached(daemon, idle, "host_bytes") == 42 * MIB


@pytest.mark.gpu
def test_rows_that_a_gpu_could_never_reach_evict_nothing_from_it(start_daemon, thirds, large):
    daemon = start_daemon(*budgets("cuda", 64))
    load(thirds[0], "cuda")
    assert gpufeed.open(large[0], device="cuda").subset(range(2040, 2048)).load()["host_bytes"] > 0
    assert cached(daemon, thirds[0], "device_bytes") == 18 * MIB


def test_evicted_images_come_back_the_same(tmp_path, start_daemon, large, device):
    daemon = start_daemon(*budgets(device, 32))
    paths = [
        save_jpeg(tmp_path / f"{seed}.jpg", noise((64, 64, 3), seed=seed)) for seed in range(9)
    ]
    dataset = gpufeed.open(tmp_path, device=device)
    assert dataset.load()[tier(device)] > 0
    load(large[0], device)
    assert cached(daemon, tmp_path, tier(device)) == 0
    batch = dataset.loader(9, shuffle=False).peek()
    assert_same(batch["image"].numpy(), [pillow_pixels(path) for path in paths])


# ---- What never goes ----


def press(large, device):
    """First a cache that wants all the room, then slots that need more than the headroom."""
    path, array = large
    load(path, device)
    with gpufeed.open(path, device=device).loader(200) as loader:
        for batch in itertools.islice(loader, 4):
            assert_batch(batch, array)


def test_published_data_is_never_evicted(start_daemon, large, device):
    daemon = start_daemon(*budgets(device, 32))
    gpufeed.publish("kept", {"data": rows(6)}, device=device).close()
    press(large, device)
    assert "gives up" in daemon.log()
    assert daemon.dataset("kept")[tier(device)] == 6 * MIB
    assert_epoch(gpufeed.open("kept", device=device).loader(16), rows(6))


def test_a_viewed_field_is_never_evicted(tmp_path, start_daemon, large, device):
    daemon = start_daemon(*budgets(device, 32))
    path = save(tmp_path / "viewed.npy", rows(6))
    with gpufeed.open(path, device=device) as dataset:
        mapped = view(dataset)
    press(large, device)
    assert "gives up" in daemon.log()
    assert daemon.dataset(path)[tier(device)] == 6 * MIB
    assert_same(viewed_values(mapped), rows(6))


def test_a_field_may_go_once_its_view_has(tmp_path, start_daemon, large):
    daemon = start_daemon(*budgets("cpu", 32))
    path = save(tmp_path / "viewed.npy", rows(6))
    view(gpufeed.open(path, device="cpu"))
    wait_until_idle(daemon)
    load(large[0], "cpu")
    assert cached(daemon, path, "host_bytes") == 0


# ---- Latecomers ----


@pytest.fixture
def first_trainer(start_daemon, large, device):
    """A daemon whose caches are full of a dataset in use, and the trainer's batches."""
    path, array = large
    daemon = start_daemon(*budgets(device, 32))
    dataset = gpufeed.open(path, device=device)
    batches = iter(dataset.loader(16))
    assert_batch(next(batches), array)
    assert dataset.load()["storage_bytes"] > 0
    yield daemon, batches
    assert_within_budgets(daemon)


def finish_epoch(batches, array):
    seen = set()
    for batch in batches:
        assert_batch(batch, array)
        seen.update(batch.indices)
    assert len(seen) == len(array) - 16


@pytest.mark.parametrize("source", ["the same", "another"])
def test_a_late_trainer_is_admitted_and_the_first_goes_on(
    first_trainer, large, thirds, device, source
):
    daemon, batches = first_trainer
    path, array = large if source == "the same" else (thirds[0], rows(18, 0))
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(finish_epoch, batches, large[1])
        for batch in gpufeed.open(path, device=device).loader(200, seed=1):
            assert_batch(batch, array)
            assert_within_budgets(daemon)
        first.result()
    assert f"{large[0]} gives up" in daemon.log()


def test_a_late_view_takes_room_from_a_cache_in_use(tmp_path, first_trainer, large, device):
    mapped = view(gpufeed.open(save(tmp_path / "late.npy", rows(8)), device=device))
    finish_epoch(first_trainer[1], large[1])
    assert_same(viewed_values(mapped), rows(8))


def test_a_late_publisher_takes_room_from_a_cache_in_use(first_trainer, large, device):
    dataset = gpufeed.publish("late", {"data": rows(8)}, device=device)
    finish_epoch(first_trainer[1], large[1])
    assert_epoch(dataset.loader(16), rows(8))


@pytest.mark.gpu
def test_slots_come_before_a_gpus_copy_of_what_is_published_in_the_host(start_daemon):
    start_daemon(*budgets("cuda", 32, host=128))
    dataset = gpufeed.publish("digits", {"data": rows(24)}, device="cpu")
    dataset.load("cuda")
    assert_epoch(dataset.loader(300, device="cuda"), rows(24))


@pytest.mark.gpu
def test_published_data_that_spills_does_not_grow_in_the_host(start_daemon):
    daemon = start_daemon(*budgets("cuda", 32, host=64))
    dataset = gpufeed.publish("spilled", {"data": rows(30)}, device="cuda")
    assert_epoch(dataset.loader(8, device="cpu"), rows(30))
    assert daemon.dataset("spilled")["host_bytes"] == 6 * MIB
    report = dataset.load("cpu")
    assert (report["device_bytes"], report["storage_bytes"]) == (24 * MIB, 0)
    assert_same(viewed_values(view(gpufeed.open("spilled", device="cpu"))), rows(30))


def test_data_is_published_in_a_small_budget_that_has_room_for_it(start_daemon):
    start_daemon(*budgets("cpu", 16))
    dataset = gpufeed.publish("digits", {"data": rows(10)}, device="cpu")
    assert_epoch(dataset.loader(16), rows(10))


def test_a_view_that_fits_is_not_crowded_out_while_it_fills(tmp_path, start_daemon, large, device):
    start_daemon(*budgets(device, 48))
    viewed = gpufeed.open(save(tmp_path / "viewed.npy", rows(28)), device=device)
    rival = gpufeed.open(large[0], device=device)
    start = threading.Barrier(2)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(lambda: (start.wait(), rival.load()))
        start.wait()
        mapped = view(viewed)
        loading.result()
    assert_same(viewed_values(mapped), rows(28))


# ---- Requests that no eviction could satisfy ----


def ask_for_slots(tmp_path, large, device):
    gpufeed.open(large[0], device=device).loader(2000).peek()


def ask_for_a_view(tmp_path, large, device):
    view(gpufeed.open(large[0], device=device))


def ask_to_publish(tmp_path, large, device):
    """Less than the budgets, but more than they may keep."""
    gpufeed.publish("too much", {"data": rows(60 if device == "cpu" else 64)}, device=device)


def ask_to_unpack(tmp_path, large, device):
    gpufeed.open(save(tmp_path / "large.npy.gz", large[1]), device=device).loader(1).peek()


@pytest.mark.parametrize("ask", [ask_for_slots, ask_for_a_view, ask_to_publish, ask_to_unpack])
def test_a_hopeless_request_evicts_nothing(tmp_path, start_daemon, thirds, large, device, ask):
    daemon = start_daemon(*budgets(device, 64, host=12), "--cache-size", "1MiB")
    load(thirds[0], device)
    with pytest.raises((gpufeed.BudgetError, gpufeed.ViewError), match="start the daemon with"):
        ask(tmp_path, large, device)
    assert cached(daemon, thirds[0], tier(device)) == 18 * MIB


def test_slots_that_published_data_leaves_no_room_for_evict_nothing(
    tmp_path, start_daemon, large, device
):
    daemon = start_daemon(*budgets(device, 64))
    gpufeed.publish("kept", {"data": rows(40)}, device=device)
    path = save(tmp_path / "idle.npy", rows(4))
    load(path, device)
    with pytest.raises(gpufeed.BudgetError) as caught:
        gpufeed.open(large[0], device=device).loader(960).peek()
    assert_says(caught, "'data'", "start the daemon with a larger")
    assert cached(daemon, path, tier(device)) == 4 * MIB


# ---- A card that others have nearly filled ----


@pytest.fixture
def leave_free(tmp_path, monkeypatch):
    """Has other processes take all but some MiB of the card, as the next daemon sees it."""
    if not gpu_is_simulated():
        pytest.skip("filling a real GPU would fail the tests that run beside this one")
    monkeypatch.setenv("GPUFEED_SIMULATED_TAKEN", str(tmp_path / "taken"))

    def leave(mebibytes):
        (tmp_path / "next").write_text(str(SIMULATED_CARD_MIB - mebibytes))
        (tmp_path / "next").rename(tmp_path / "taken")

    return leave


@pytest.mark.gpu
def test_a_cache_leaves_the_last_of_a_card_and_goes_on_in_the_host(
    start_daemon, leave_free, thirds
):
    leave_free(LEFT_TO_OTHERS_MIB + 8)
    daemon = start_daemon(*budgets("cuda", 256))
    dataset = gpufeed.open(thirds[0], device="cuda")
    report = dataset.load()
    assert (report["device_bytes"], report["host_bytes"]) == (8 * MIB, 10 * MIB)
    assert_epoch(dataset.loader(16), rows(18, 0))
    assert daemon.dataset(thirds[0])["bytes_read"] == 18 * MIB
    assert daemon.log().count("is left to other processes; its cache stops growing") == 1


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["published", "compressed"])
def test_whole_arrays_go_to_the_host_when_the_card_is_nearly_full(
    tmp_path, start_daemon, leave_free, kind
):
    leave_free(100)
    daemon = start_daemon(*budgets("cuda", 256))
    if kind == "published":
        dataset = gpufeed.publish("late", {"data": rows(8)}, device="cuda")
    else:
        dataset = gpufeed.open(save(tmp_path / "late.npy.gz", rows(8)), device="cuda")
    assert_epoch(dataset.loader(16), rows(8))
    (entry,) = daemon.status()["datasets"]
    assert (entry["device_bytes"], entry["host_bytes"], entry["folder_bytes"]) == (0, 8 * MIB, 0)


@pytest.mark.gpu
def test_slots_take_a_caches_place_on_a_card_that_has_filled_up(start_daemon, leave_free, thirds):
    daemon = start_daemon(*budgets("cuda", 256))
    dataset = gpufeed.open(thirds[0], device="cuda")
    dataset.load()
    leave_free(18)
    assert_epoch(dataset.loader(16, prefetch=1), rows(18, 0))
    assert daemon.dataset(thirds[0])["device_bytes"] < 18 * MIB


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["published", "view"])
def test_a_cache_on_a_nearly_full_card_gives_way(tmp_path, start_daemon, leave_free, kind):
    leave_free(LEFT_TO_OTHERS_MIB + 60)
    start_daemon(*budgets("cuda", 256, host=16))
    cache = gpufeed.open(save(tmp_path / "cache.npy", rows(42, 1)), device="cuda")
    with cache.loader(1, prefetch=1) as loader:
        cache.load()
        if kind == "published":
            late = gpufeed.publish("late", {"data": rows(36)}, device="cuda")
        else:
            late = gpufeed.open(save(tmp_path / "late.npy", rows(36)), device="cuda")
            assert_same(viewed_values(view(late)), rows(36))
        assert_epoch(late.loader(16), rows(36))
        assert_batch(loader.peek(), rows(42, 1))


@pytest.mark.gpu
def test_a_view_on_a_nearly_full_card_does_not_blame_the_budget(start_daemon, leave_free, thirds):
    leave_free(100)
    start_daemon(*budgets("cuda", 256))
    with pytest.raises(gpufeed.ViewError) as caught:
        view(gpufeed.open(thirds[0], device="cuda"))
    assert "--device-memory" not in str(caught.value)
