"""A dead daemon loses no work, and with a descriptor store no cache either."""

import gzip
import itertools
import json
import mmap
import os
import pickle
import random
import signal
import subprocess
import threading
import time

import numpy as np
import pytest

import gpufeed
from caching import view, viewed_values
from gpufeed import transforms as T
from manager import Manager
from support import (
    PACKAGED_PROGRAM,
    PROGRAM,
    assert_same,
    assert_says,
    epoch,
    gpu_is_simulated,
    noise,
    save_jpeg,
    save_zarr,
    scene,
    start_python,
    wait_until,
)

ARRAYS = {"x": noise((96, 40_000)), "y": np.arange(96)}
CROPS = {"image": [T.RandomResizedCrop(24), T.RandomHorizontalFlip()]}
BUDGETS = ("--host-memory", "256MiB", "--device-memory", "256MiB")


class Service(Manager):
    def __init__(self, folder):
        self.log_path = folder / "log"
        with self.log_path.open("ab") as log:
            super().__init__(PROGRAM, os.dup(log.fileno()))
        self.start(BUDGETS)

    def restart(self, how=signal.SIGKILL, flags=BUDGETS):
        assert self.end(how) == (-how if how == signal.SIGKILL else 0)
        self.start(flags)

    def datasets(self):
        command = [PACKAGED_PROGRAM, "status", "--json", "--socket", self.socket]
        return json.loads(subprocess.check_output(command))["datasets"]

    def bytes_read(self):
        return sum(entry["bytes_read"] for entry in self.datasets())

    def records(self):
        self.flush()
        return [name for name in self.store if "." not in name]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    monkeypatch.setenv("GPUFEED_RECONNECT_SECONDS", "30")


@pytest.fixture
def service(daemon, tmp_path, monkeypatch):
    service = Service(tmp_path)
    monkeypatch.setenv("GPUFEED_SOCKET", service.socket)
    yield service
    service.is_ready.wait(60)
    status = service.end(signal.SIGTERM)
    service.close()
    os.close(service.log)
    assert status == 0, service.log_path.read_text()
    assert "simulated CUDA:" not in service.log_path.read_text()
    assert not service.faults


@pytest.fixture
def photos(tmp_path):
    for number in range(60):
        (tmp_path / f"photos/{number % 3}").mkdir(parents=True, exist_ok=True)
        save_jpeg(tmp_path / f"photos/{number % 3}/{number}.jpg", scene(60 + number, 90, number))
    return tmp_path / "photos"


def contents(batch):
    return batch.indices.tobytes(), *(array.numpy().tobytes() for array in batch.values())


def endless(loader):
    return map(contents, itertools.chain.from_iterable(itertools.repeat(loader)))


def take(batches, count):
    return list(itertools.islice(batches, count))


def replace(start_daemon, daemon):
    daemon.kill()
    return start_daemon(*BUDGETS, socket_path=daemon.socket)


def publish_and_leave(device):
    code = f"""
        import gpufeed, pickle, sys
        gpufeed.publish("rows", pickle.load(sys.stdin.buffer), device={device!r})
    """
    publisher = start_python(code, stdin=subprocess.PIPE)
    publisher.stdin.buffer.write(pickle.dumps(ARRAYS))
    publisher.communicate()
    assert publisher.returncode == 0


# ---- With no store ----


def test_a_loader_goes_on_at_its_next_batch(start_daemon, photos, device):
    daemon = start_daemon(*BUDGETS)
    dataset = gpufeed.open(photos, device=device)
    expected = take(endless(dataset.loader(7, transforms=CROPS)), 30)
    loader = dataset.loader(7, transforms=CROPS, prefetch=2)
    held = loader.peek()
    batches = endless(loader)
    found = take(batches, 4)
    replace(start_daemon, daemon)
    assert found + take(batches, 26) == expected
    assert contents(held) == expected[0]
    assert loader.stats()["reconnections"] == 1


def test_every_kind_of_dataset_works_again(start_daemon, tmp_path, photos, device):
    daemon = start_daemon(*BUDGETS)
    np.save(tmp_path / "x.npy", ARRAYS["x"])
    paths = sorted(photos.glob("*/*"))
    published = gpufeed.publish("rows", ARRAYS, device=device)
    joined = gpufeed.open({"x": tmp_path / "x.npy", "z": ARRAYS["y"] * 2}, device=device)
    nested = gpufeed.open({"a": joined["z"], "b": published["y"]}, device=device)
    listed = pickle.loads(pickle.dumps(gpufeed.open(paths, device=device)))
    view = published["x"]._view()

    replace(start_daemon, daemon)
    assert_same(view.numpy(), ARRAYS["x"])
    assert_same(epoch(published.loader(50, shuffle=False), "x"), ARRAYS["x"])
    assert_same(joined["x"]._view().numpy(), ARRAYS["x"])
    assert {name: int(value) for name, value in nested[5].items()} == {"a": 10, "b": 5}
    assert list(listed.names) == list(map(str, paths))
    assert listed.load()["bad_count"] == 0
    assert_same(gpufeed.open({"again": joined["z"]})["again"].numpy(), ARRAYS["y"] * 2)


def test_a_sleeping_publisher_brings_its_data_back(start_daemon, device):
    daemon = start_daemon(*BUDGETS)
    code = f"""
        import gpufeed, numpy, sys
        gpufeed.publish("rows", {{"y": numpy.arange(96)}}, device={device!r}).close()
        print(flush=True)
        sys.stdin.read()
    """
    with start_python(code, stdin=subprocess.PIPE) as publisher:
        publisher.stdout.readline()
        loader = gpufeed.open("rows", device=device).loader(8, shuffle=False, prefetch=1)
        for _ in range(3):
            daemon = replace(start_daemon, daemon)
            assert_same(epoch(loader, "y"), np.arange(96))
        assert len(gpufeed.open("rows")) == 96


def test_a_publisher_lets_go_of_what_is_dropped(start_daemon, device):
    start_daemon(*BUDGETS)
    gpufeed.publish("first", {"y": np.arange(3)}, device=device)

    def kept():
        links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
        return sum("gpufeed-record" in link for link in links)

    before = kept()
    gpufeed.publish("rows", ARRAYS, device=device).close()
    gpufeed.drop("rows")
    gpufeed.drop("first")
    wait_until(lambda: kept() < before, "the publisher has closed its descriptors")


def test_published_data_that_nobody_kept_is_an_error(start_daemon, monkeypatch):
    monkeypatch.setenv("GPUFEED_RECONNECT_SECONDS", "1")
    daemon = start_daemon(*BUDGETS)
    publish_and_leave("cpu")
    loader = gpufeed.open("rows", device="cpu").loader(8, shuffle=False, prefetch=1)
    replace(start_daemon, daemon)
    with pytest.raises(gpufeed.NotFoundError) as caught:
        loader.peek()
    assert_says(caught, "'rows'", "publish it again")
    gpufeed.publish("rows", ARRAYS, device="cpu")
    assert_same(epoch(loader, "y"), ARRAYS["y"])


def test_the_wait_is_bounded_and_uses_nothing_up(start_daemon, photos, monkeypatch):
    monkeypatch.setenv("GPUFEED_RECONNECT_SECONDS", "0.2")
    daemon = start_daemon(*BUDGETS)
    loader = gpufeed.open(photos, device="cpu").loader(60, shuffle=False, fields=["label"])
    daemon.kill()
    batches = iter(loader)
    with pytest.raises(gpufeed.DaemonError, match=r"none has taken its place in 0\.2 s"):
        next(batches)
    replace(start_daemon, daemon)
    assert next(batches).indices.tolist() == list(range(60))


def test_any_process_that_published_the_data_brings_it_back(start_daemon):
    daemon = start_daemon(*BUDGETS)
    publish_and_leave("cpu")
    old = gpufeed.publish("rows", ARRAYS, device="cpu")
    daemon = replace(start_daemon, daemon)
    assert_same(old["x"].numpy(), ARRAYS["x"])

    new = gpufeed.publish("rows", {"y": np.arange(3)}, device="cpu", replace=True)
    replace(start_daemon, daemon)
    assert_same(new["y"].numpy(), np.arange(3))
    assert_same(old["x"].numpy(), ARRAYS["x"])
    assert len(gpufeed.open("rows")) == 3


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.utime(path, (0, 0))])
def test_files_that_changed_meanwhile_are_an_error(start_daemon, photos, change):
    daemon = start_daemon(*BUDGETS)
    loader = gpufeed.open(photos, device="cpu").loader(7, transforms=CROPS)
    change(photos / "0/0.jpg")
    replace(start_daemon, daemon)
    with pytest.raises(gpufeed.DataError, match="no longer the data that it was"):
        loader.peek()


def test_a_daemon_that_a_client_started_is_started_again(tmp_path_factory, photos):
    folder = tmp_path_factory.mktemp("r")
    environment = os.environ | {"XDG_RUNTIME_DIR": str(folder), "GPUFEED_SOCKET": ""}
    code = """
        import gpufeed, json, os, subprocess, sys
        from gpufeed._daemon import PROGRAM
        loader = gpufeed.open(sys.argv[1], device="cpu").loader(6, fields=["label"], prefetch=1)
        os.kill(json.loads(subprocess.check_output([PROGRAM, "status", "--json"]))["pid"], 9)
        print(sum(len(batch.indices) for batch in loader))
        subprocess.check_call([PROGRAM, "stop"])
        try:
            list(loader)
        except gpufeed.DaemonError:
            print("it stays stopped")
    """
    client = start_python(code, photos, env=environment | {"GPUFEED_RECONNECT_SECONDS": "2"})
    assert client.communicate()[0].splitlines()[-2:] == ["60", "it stays stopped"]


# ---- With a store ----


def test_windows_chunks_and_options_outlive_the_daemon(service, tmp_path, photos, device):
    rows = noise((40, 30), "uint16")
    rows.tofile(tmp_path / "tokens.bin")
    datasets = [
        gpufeed.open(tmp_path / "tokens.bin", window=7, stride=3, dtype="uint16"),
        gpufeed.open(save_zarr(tmp_path / "rows.zarr", rows, (6, 20))),
        gpufeed.open(photos, mode="gray"),
    ]
    loaders = [dataset.loader(1, device=device) for dataset in datasets]
    expected = [list(map(contents, loader)) for loader in loaders]
    service.restart()
    for loader, batches in zip(loaders, expected, strict=True):
        loader.set_epoch(0)
        assert list(map(contents, loader)) == batches
    assert service.bytes_read() == 0


@pytest.mark.gpu
@pytest.mark.parametrize("change", ["nothing", "no nvCOMP", "a larger budget"])
def test_compressed_rows_outlive_the_daemon_if_they_can_and_must(
    service, tmp_path, monkeypatch, change
):
    flags = ("--host-memory", "256MiB", "--device-memory", "32MiB")
    service.restart(flags=flags)
    rows = np.tile(noise((4000, 64)), 128)
    dataset = gpufeed.open(save_zarr(tmp_path / "rows.zarr", rows, (50, 8192)), device="cuda")
    if dataset.load()["host_bytes"]:
        pytest.skip("nvCOMP is not installed")
    if change == "no nvCOMP":
        monkeypatch.setenv("GPUFEED_NVCOMP", "0")
    service.restart(flags=BUDGETS if change == "a larger budget" else flags)
    assert_same(epoch(dataset.loader(50, shuffle=False), "data"), rows)
    assert (service.bytes_read() == 0) == (change == "nothing")
    if change == "a larger budget":
        assert_same(viewed_values(view(dataset)), rows)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["kill", "restart"])
def test_nothing_is_read_again(service, tmp_path, photos, device, how):
    np.save(tmp_path / "x.npy", ARRAYS["x"])
    sources = {photos: CROPS, tmp_path / "x.npy": None}
    datasets = {gpufeed.open(path, device=device): chain for path, chain in sources.items()}
    expected = [take(endless(one.loader(7, transforms=datasets[one])), 40) for one in datasets]
    loaders = [endless(one.loader(7, transforms=datasets[one], prefetch=2)) for one in datasets]
    cached = [(entry["device_bytes"], entry["host_bytes"]) for entry in service.datasets()]

    for first in range(0, 40, 20):
        service.restart(how)
        assert [take(batches, 20) for batches in loaders] == [x[first:][:20] for x in expected]
        assert service.bytes_read() == 0
    assert [(entry["device_bytes"], entry["host_bytes"]) for entry in service.datasets()] == cached


def test_a_cache_that_was_half_filled_goes_on_filling(service, photos, device):
    dataset = gpufeed.open(photos, device=device)
    dataset.subset(range(30)).load()
    half = service.bytes_read()
    service.restart()
    found = take(endless(dataset.loader(7, transforms=CROPS)), 9)
    assert service.bytes_read() == service.datasets()[0]["file_bytes"] - half
    dataset.close()
    gpufeed.drop(photos)
    assert found == take(
        endless(gpufeed.open(photos, device=device).loader(7, transforms=CROPS)), 9
    )


def test_what_was_unpacked_into_the_folder_is_kept(service, tmp_path):
    flags = ("--host-memory", "8MiB", "--cache-dir", str(tmp_path))
    service.restart(flags=flags)
    rows = noise((400, 30_000))
    with gzip.open(tmp_path / "x.npy.gz", "wb", compresslevel=0) as file:
        np.save(file, rows)
    loader = gpufeed.open(tmp_path / "x.npy.gz", device="cpu").loader(8, shuffle=False)
    epoch(loader, "data")
    service.restart(flags=flags)
    assert service.datasets()[0]["folder_bytes"] == rows.nbytes
    (tmp_path / "log").write_text("")
    assert_same(epoch(loader, "data"), rows)
    assert "unpacked" not in (tmp_path / "log").read_text()


def test_published_data_outlives_publisher_and_daemon(service, device):
    publish_and_leave(device)
    for how in (signal.SIGKILL, signal.SIGTERM):
        service.restart(how)
        assert_same(gpufeed.open("rows", device=device)["x"]._view().numpy(), ARRAYS["x"])


def test_data_that_lost_its_name_waits_for_those_who_have_it_open(service):
    old = gpufeed.publish("rows", ARRAYS, device="cpu")
    gpufeed.publish("rows", {"y": np.arange(3)}, device="cpu", replace=True)
    service.restart()
    assert len(gpufeed.open("rows")) == 3
    assert_same(old["x"].numpy(), ARRAYS["x"])


def test_the_store_lets_go_of_what_the_daemon_does(service, photos, device):
    gpufeed.open(photos, device=device).load()
    publish_and_leave(device)
    service.restart()
    gpufeed.drop(photos)
    gpufeed.drop("rows")
    service.flush()
    assert service.store == {}


def test_a_changed_file_is_not_served_from_the_kept_cache(service, tmp_path, device):
    np.save(tmp_path / "x.npy", ARRAYS["x"])
    gpufeed.open(tmp_path / "x.npy", device=device).load()
    service.end(signal.SIGKILL)
    changed = np.load(tmp_path / "x.npy", "r+")
    changed[1, 1] += 1
    changed.flush()
    service.start(BUDGETS)
    dataset = gpufeed.open(tmp_path / "x.npy", device=device)
    assert_same(epoch(dataset.loader(50, shuffle=False), "data"), np.asarray(changed))


@pytest.mark.parametrize("damage", ["layout", "segment", "budget"])
def test_what_cannot_be_used_is_dropped(service, tmp_path, device, damage):
    rows = noise((1000, 30_000))
    np.save(tmp_path / "x.npy", rows)
    dataset = gpufeed.open(tmp_path / "x.npy", device=device)
    dataset.load()
    service.end(signal.SIGKILL)
    (record,) = service.records()
    if damage == "layout":
        with mmap.mmap(service.store[record], 8) as header:
            header[0] += 1
    if damage == "segment":
        os.close(service.store.pop(next(name for name in service.store if name.endswith(".2"))))
    budget = "12MiB" if damage == "budget" else "256MiB"
    service.start(("--host-memory", budget, "--device-memory", budget))
    assert_same(epoch(dataset.loader(8, shuffle=False), "data"), rows)
    assert service.bytes_read() > 0
    assert ("laid it out differently" in service.log_path.read_text()) == (damage == "layout")


def test_what_was_half_published_is_dropped(service, device):
    code = f"""
        import gpufeed, numpy
        rows = numpy.broadcast_to(numpy.uint8(1), (150 << 20, 1))
        gpufeed.publish("rows", {{"x": rows[:, ::-1]}}, device={device!r})
    """
    with start_python(code, stderr=subprocess.DEVNULL) as publisher:
        while not any("." in name for name in list(service.store)):
            time.sleep(0.001)
        publisher.kill()
        service.process.kill()
    service.restart()
    assert service.datasets() == []
    service.flush()
    assert service.store == {}


def test_many_kills_lose_repeat_and_spoil_nothing(service, photos, device):
    kills = int(os.environ.get("GPUFEED_TEST_KILLS", 20))
    files = gpufeed.open(sorted(photos.glob("*/*")), device=device)
    dataset = gpufeed.open({"image": files, "x": ARRAYS["x"][:60]}, device=device)
    loader = dataset.loader(7, transforms=CROPS)
    draw = random.Random(0)
    found = []

    def kill_again_and_again():
        for kill in range(kills):
            # On a slow machine, deaths in a row with no batch between would be blamed on one.
            if kill % 5 == 4:
                count = len(found)
                wait_until(lambda count=count: len(found) > count, "a batch has come")
            # Some die as they take the cache over, and some as they make up for a lost segment.
            if draw.random() < 0.8:
                service.is_ready.wait(60)
            time.sleep(draw.uniform(0, 0.1))
            service.end(signal.SIGKILL)
            segments = [name for name in service.store if "." in name]
            if segments and draw.random() < 0.3:
                os.close(service.store.pop(draw.choice(segments)))
            service.start(BUDGETS)

    killer = threading.Thread(target=kill_again_and_again)
    killer.start()
    batches = endless(loader)
    while killer.is_alive():
        found.append(hash(next(batches)))
        time.sleep(0.002)
    assert loader.stats()["reconnections"] > kills / 10
    assert found == list(map(hash, take(endless(dataset.loader(7, transforms=CROPS)), len(found))))


# ---- Faults ----


@pytest.fixture
def fault(tmp_path, monkeypatch):
    if not gpu_is_simulated():
        pytest.skip("needs the simulated driver")
    monkeypatch.setenv("GPUFEED_SIMULATED_FAULT", str(tmp_path / "fault"))
    return tmp_path / "fault"


def restart_after_faults(service, count, before_each):
    def run():
        for _ in range(count):
            service.faults += [] if service.process.wait() == 70 else ["it did not exit with 70"]
            service.flush()
            before_each()
            service.start(BUDGETS)

    thread = threading.Thread(target=run)
    thread.start()
    return thread


@pytest.mark.gpu
def test_after_a_fault_nothing_that_the_gpu_reaches_is_trusted(fault, service, photos, device):
    dataset = gpufeed.open(photos, device=device)
    expected = take(endless(dataset.loader(7, transforms=CROPS)), 9)
    publish_and_leave(device)
    spared = gpufeed.publish("spared", ARRAYS, device=device)

    def scribble():
        for name, descriptor in service.store.items():
            if name.startswith(("1.0.", "2.0.")):
                os.pwrite(descriptor, bytes(100_000), 0)

    fault.touch()
    restarter = restart_after_faults(service, 1, scribble)
    assert_same(epoch(spared.loader(96, shuffle=False, device="cuda"), "y"), ARRAYS["y"])
    restarter.join()
    assert take(endless(dataset.loader(7, transforms=CROPS)), 9) == expected
    assert {entry["name"] for entry in service.datasets()} == {str(photos), "spared"}
    assert "rows: its memory has been overwritten" in service.log_path.read_text()


@pytest.mark.gpu
def test_a_batch_that_keeps_killing_the_daemon_ends_in_an_error(fault, service, photos):
    loader = gpufeed.open(photos, device="cuda").loader(7, transforms=CROPS)
    deaths = itertools.count(1)
    fault.touch()
    restarter = restart_after_faults(service, 8, lambda: next(deaths) < 8 and fault.touch())
    batches = iter(loader)
    with pytest.raises(gpufeed.DaemonError, match=r"died 8 times .* sample 0 of epoch 0"):
        next(batches)
    restarter.join()
    assert len(list(batches)) == 9


@pytest.mark.gpu
def test_a_preload_that_keeps_killing_the_daemon_is_given_up(fault, service, tmp_path, photos):
    (tmp_path / "config").write_text(f"datasets: [{{name: early, path: {photos}, preload: [0]}}]")
    flags = ("--config", str(tmp_path / "config"))
    service.end(signal.SIGKILL)
    for _ in range(3):
        fault.touch()
        service.start(flags)
        assert service.process.wait() == 70
    service.start(flags)
    wait_until(lambda: "died 3 times in trying" in service.log_path.read_text(), "it gives up")
    assert len(gpufeed.open("early")) == 60
