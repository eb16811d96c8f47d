"""One copy for all, within the budgets, of files as they are now."""

import gc
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpufeed
from caching import MIB, disk_bytes, holdings, ledgers, load, wait_for_holdings
from gpufeed import transforms as T
from support import (
    assert_same,
    assert_says,
    assert_serves,
    noise,
    pillow_pixels,
    samples,
    save_jpeg,
    save_scenes,
    scene,
    start_python,
    wait_until,
)

SMALL = ("--host-memory", "32MiB", "--device-memory", "32MiB")

TRAINER = """
    import sys
    import gpufeed
    source, device, batch_size = sys.argv[1:]
    loader = gpufeed.open(source, device=device).loader(int(batch_size), seed=int(batch_size))
    print("ready", flush=True)
    sys.stdin.readline()
    kept = [batch for _ in range(2) for batch in loader]
    print(sum(int(array.numpy().sum()) for batch in kept for array in batch.values()), flush=True)
    sys.stdin.readline()
"""


def start_trainers(source, device, *batch_sizes):
    """They begin their epochs together, and then stay until their input closes."""
    options = {"stdin": subprocess.PIPE}
    trainers = [start_python(TRAINER, source, device, size, **options) for size in batch_sizes]
    for trainer in trainers:
        assert trainer.stdout.readline() == "ready\n"
    for trainer in trainers:
        print(file=trainer.stdin, flush=True)
    return trainers


def save(folder, array):
    np.save(folder / "array.npy", array)
    return folder / "array.npy"


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """More than the small budgets of both devices together."""
    array = noise((7001, 10_007))
    return save(tmp_path_factory.mktemp("large"), array), array


@pytest.mark.parametrize("kind", ["array", "images"])
def test_two_trainers_share_one_copy_that_is_read_once(tmp_path, daemon, device, kind):
    if kind == "array":
        array = noise((3000, 3001))
        source, stored = save(tmp_path, array), array.nbytes
    else:
        paths = save_scenes(tmp_path, 150)
        array = np.stack([pillow_pixels(path) for path in paths])
        source, stored = tmp_path, sum(path.stat().st_size for path in paths)

    trainers = start_trainers(source, device, 32, 50)
    assert [int(trainer.stdout.readline()) for trainer in trainers] == [2 * array.sum()] * 2
    entry = daemon.dataset(source)
    loaders = [one for one in daemon.status()["loaders"] if one["dataset"] == str(source)]
    for trainer in trainers:
        trainer.communicate()

    assert entry["bytes_read"] == stored
    own, other = ("host_bytes", "device_bytes")[:: 1 if device == "cpu" else -1]
    assert 0 < entry[own] < array.nbytes + 2 * MIB
    assert entry[other] == 0
    found = {(loader["pid"], loader["batch_size"]) for loader in loaders}
    assert found == {(trainers[0].pid, 32), (trainers[1].pid, 50)}


def test_all_ways_to_a_file_share_its_cache(tmp_path, daemon, device):
    array = noise((100, 1000))
    path = save(tmp_path, array)
    (tmp_path / "link.npy").symlink_to(path)
    for source in [path, tmp_path / "link.npy", f"{tmp_path}/../{tmp_path.name}//array.npy"]:
        with gpufeed.open(source, device=device) as dataset:
            assert_serves(dataset, {"data": array}, device)
    entries = [entry for entry in daemon.status()["datasets"] if tmp_path.name in entry["name"]]
    assert [entry["bytes_read"] for entry in entries] == [array.nbytes]


def test_all_ways_to_a_list_of_files_share_its_cache(tmp_path, start_daemon, monkeypatch, device):
    daemon = start_daemon()
    paths = save_scenes(tmp_path / "images", 5)
    (tmp_path / "link").symlink_to("images")
    monkeypatch.chdir(tmp_path)
    for source in [
        paths,
        tuple(f"images/{path.name}" for path in paths),
        [f"link/../images/.//{path.name}" for path in paths],
        "images/*.jpg",
        "./link/000?.jpg",
        f"{tmp_path}/im*/**/*.jpg",
    ]:
        load(source, device)
    (entry,) = daemon.status()["datasets"]
    assert entry["bytes_read"] == sum(path.stat().st_size for path in paths)


def test_lists_that_begin_alike_are_both_kept(tmp_path, start_daemon):
    daemon = start_daemon()
    first, second, third = save_scenes(tmp_path, 3)
    for fold in [[first, second], [first, third]]:
        load(fold, "cpu")
    assert [entry["host_bytes"] > 0 for entry in daemon.status()["datasets"]] == [True, True]


@pytest.mark.parametrize("kind", ["array", "images"])
def test_eight_clients_that_open_at_once_cause_one_load(tmp_path, daemon, device, kind):
    if kind == "array":
        source = save(tmp_path, noise((300, 10_000)))
        stored = 300 * 10_000
    else:
        source = tmp_path
        stored = sum(path.stat().st_size for path in save_scenes(tmp_path, 40))
    start = threading.Barrier(8)

    def train(seed):
        start.wait(60)
        return len(list(gpufeed.open(source, device=device).loader(20, seed=seed)))

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(train, range(8))) == {15 if kind == "array" else 2}
    assert daemon.dataset(source)["bytes_read"] == stored


def test_selections_of_fields_and_subsets_share_one_load(tmp_path, daemon, device):
    path = tmp_path / "two.npz"
    np.savez(path, image=noise((100, 10_000)), label=np.arange(100))
    for dataset in [
        gpufeed.open(path, fields=["image"], device=device).subset(range(0, 100, 7)),
        gpufeed.open(path, fields={"x": "image", "y": "label"}, device=device),
        gpufeed.open({"label": path}, device=device),
        gpufeed.open(path, device=device),
    ]:
        list(dataset.loader(10))
    assert daemon.dataset(path)["bytes_read"] == 100 * 10_000 + 800


def test_a_field_that_nobody_asks_for_is_not_read(tmp_path, daemon, device):
    np.savez(tmp_path / "two.npz", image=noise((100, 10_000)), label=np.arange(100))
    list(gpufeed.open(tmp_path / "two.npz", device=device).loader(10, fields=["label"]))
    assert 800 <= daemon.dataset(tmp_path / "two.npz")["bytes_read"] < 10_000


@pytest.mark.parametrize("shuffle", [True, False])
def test_data_that_fits_in_no_cache_is_served_within_the_budgets(
    large, start_daemon, device, shuffle
):
    path, array = large
    daemon = start_daemon(*SMALL)
    loader = gpufeed.open(path, device=device).loader(50, shuffle=shuffle)
    for _ in range(2):
        for step, batch in enumerate(loader):
            assert_same(batch["data"].numpy(), array[batch.indices])
            if step % 20 == 0:
                assert all(ledger["used"] <= ledger["budget"] for ledger in ledgers(daemon))
    entry = daemon.dataset(path)
    cached = entry["host_bytes"] + entry["device_bytes"]
    assert 8 * MIB < cached < array.nbytes
    # What is cached is not read again. A third epoch has been begun ahead.
    assert array.nbytes < entry["bytes_read"] < 2 * array.nbytes


@pytest.mark.gpu
def test_data_that_overflows_the_gpu_stays_on_the_host(large, start_daemon):
    path, array = large
    daemon = start_daemon("--device-memory", "32MiB", "--host-memory", "256MiB")
    dataset = gpufeed.open(path, device="cuda")
    for _ in range(2):
        assert_serves(dataset, {"data": array}, "cuda", batch_size=50)
    entry = daemon.dataset(path)
    assert entry["bytes_read"] == array.nbytes
    assert 0 < entry["device_bytes"] <= 32 * MIB
    # The segment in which the two tiers meet is partly empty, and is up to an eighth of the data.
    assert array.nbytes <= entry["device_bytes"] + entry["host_bytes"] <= array.nbytes * 9 / 8


def test_images_give_the_same_batches_under_any_budget(tmp_path, start_daemon, device):
    paths = [
        save_jpeg(tmp_path / f"{seed}.jpg", noise((400, 400, 3), seed=seed), quality=95)
        for seed in range(7)
    ]
    chain = [T.RandomResizedCrop(16, scale=(0.001, 0.01))]
    results = []
    for host, gpu in [("1G", "1G"), ("1G", "16MiB"), ("16MiB", "16MiB")]:
        daemon = start_daemon("--host-memory", host, "--device-memory", gpu)
        dataset = gpufeed.open(paths * 22, device=device)
        loader = dataset.loader(4, transforms={"image": chain})
        results.append(np.concatenate([batch["image"].numpy() for batch in [*loader, *loader]]))
        assert_same(results[-1], results[0])
    (entry,) = daemon.status()["datasets"]
    assert entry["bytes_read"] > entry["file_bytes"]


def test_a_second_loader_finds_room_beside_a_full_cache(large, start_daemon, device):
    path, array = large
    start_daemon(*SMALL)
    dataset = gpufeed.open(path, device=device)
    first = dataset.loader(50)
    assert sum(len(batch["data"]) for batch in first) == len(array)
    batch = dataset.loader(20, seed=1).peek()
    assert_same(batch["data"].numpy(), array[batch.indices])


def test_a_field_that_does_not_fit_has_no_view_but_has_a_copy(large, start_daemon, device):
    path, array = large
    start_daemon(*SMALL)
    field = gpufeed.open(path, device=device)["data"]
    with pytest.raises(gpufeed.ViewError) as caught:
        field.__dlpack__()
    assert_says(caught, "'data'", "66.8 MiB", "no room")
    assert_same(field.numpy(), array)


def test_closed_loaders_give_back_memory_and_descriptors(tmp_path, start_daemon, device):
    daemon = start_daemon()
    array = noise((200, 5000))
    dataset = gpufeed.open(save(tmp_path, array), device=device)
    with dataset.loader(10) as loader:
        list(loader)
        slot_bytes = loader.stats()["slot_bytes"]
        used, descriptors = holdings(daemon)
    before = (used - slot_bytes, descriptors)
    wait_for_holdings(daemon, before)
    for number in range(20):
        loader = dataset.loader(10 + number)
        next(iter(loader))
        dataset[number]
    del loader
    gc.collect()
    wait_for_holdings(daemon, before)


def test_killed_trainers_give_back_memory_and_descriptors(tmp_path, start_daemon, device):
    daemon = start_daemon()
    array = noise((200, 5000))
    path = save(tmp_path, array)
    assert_serves(gpufeed.open(path, device=device), {"data": array}, device)
    wait_until(lambda: not daemon.status()["loaders"], "the loader has gone")
    before = holdings(daemon)
    holder, starter = start_trainers(path, device, 100, 1)
    starter.kill()
    assert int(holder.stdout.readline()) == 2 * array.sum()
    assert holdings(daemon)[0] > before[0]
    holder.kill()
    for trainer in (holder, starter):
        trainer.communicate()
    wait_for_holdings(daemon, before)


def test_a_stopped_trainer_holds_up_no_other(tmp_path, device):
    array = noise((2000, 3001))
    path = save(tmp_path, array)
    (trainer,) = start_trainers(path, device, 16)
    trainer.send_signal(signal.SIGSTOP)
    try:
        assert_serves(gpufeed.open(path, device=device), {"data": array}, device, batch_size=64)
    finally:
        trainer.send_signal(signal.SIGCONT)
    assert int(trainer.communicate()[0]) == 2 * array.sum()


def test_arrays_in_a_dict_go_when_it_is_closed(start_daemon, device):
    daemon = start_daemon()
    with gpufeed.open({"data": noise((100, 10_000))}, device=device) as dataset:
        assert len(daemon.status()["datasets"]) == 1
    wait_until(lambda: not daemon.status()["datasets"], "the arrays go", seconds=5)
    assert len(dataset) == 100


def rewrite(path, write):
    """As a copy that keeps times would, so that only the inode's own time tells."""
    before = path.stat()

    def has_changed():
        write()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return path.stat().st_ctime_ns != before.st_ctime_ns

    wait_until(has_changed, "the file system's clock ticks")


def test_a_new_open_sees_a_changed_file_and_the_old_keeps_its_cache(tmp_path, device):
    array = noise((50, 100))
    path = save(tmp_path, array)
    old = gpufeed.open(path, device=device)
    assert_serves(old, {"data": array}, device)
    rewrite(path, lambda: save(tmp_path, ~array))
    assert_serves(gpufeed.open(path, device=device), {"data": ~array}, device)
    assert_serves(old, {"data": array}, device)


def test_a_new_open_sees_changed_added_and_removed_images(tmp_path, device):
    paths = save_scenes(tmp_path, 3)
    for change in [
        lambda: None,
        lambda: save_jpeg(paths[1], scene(30, 40)),
        lambda: save_jpeg(tmp_path / "new.jpg", scene(9, 9)),
        paths[0].unlink,
    ]:
        change()
        images = samples(gpufeed.open(tmp_path, device=device), device)
        for path, image in zip(sorted(tmp_path.iterdir()), images, strict=True):
            assert_same(image, pillow_pixels(path))


@pytest.mark.parametrize("change", ["rewritten", "replaced", "cut"])
def test_an_uncached_read_of_a_changed_file_is_an_error(tmp_path, device, change):
    array = noise((50, 100))
    path = save(tmp_path, array)
    dataset = gpufeed.open(path, device=device)
    if change == "rewritten":
        before = path.stat().st_mtime_ns
        wait_until(lambda: save(tmp_path, ~array).stat().st_mtime_ns != before, "the clock ticks")
    elif change == "replaced":
        np.save(tmp_path / "new.npy", ~array)
        (tmp_path / "new.npy").rename(path)
    else:
        os.truncate(path, 1000)
    with pytest.raises(gpufeed.DataError) as caught:
        dataset.loader(10).peek()
    assert_says(caught, path, "changed since the dataset was opened")


def test_a_change_of_mode_does_not_end_a_run(tmp_path, device):
    array = noise((50, 100))
    path = save(tmp_path, array)
    dataset = gpufeed.open(path, device=device)
    rewrite(path, lambda: path.chmod(0o640))
    assert (dataset.loader(50, shuffle=False).peek()["data"].numpy() == array).all()


def test_an_uncached_read_of_a_removed_image_names_it(tmp_path, device):
    paths = save_scenes(tmp_path, 2)
    dataset = gpufeed.open(tmp_path, device=device)
    paths[1].unlink()
    with pytest.raises(gpufeed.NotFoundError, match=r"0001\.jpg"):
        dataset.loader(2).peek()


def test_a_file_of_records_comes_from_the_disk_once_for_all_its_fields(daemon, tmp_path):
    path = save(tmp_path, np.zeros(32768, [(f"field{number}", "u1", 256) for number in range(4)]))
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    with gpufeed.open(path, device="cpu") as dataset:
        before = disk_bytes(daemon)
        dataset.load()
        assert disk_bytes(daemon) - before < 1.5 * path.stat().st_size
