"""Many clients, coming and going as they like, get right values and leave nothing behind."""

import contextlib
import json
import random
import re
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import churn
import gpufeed
from caching import (
    assert_epoch,
    assert_within_budgets,
    budgets,
    descriptors,
    holdings,
    load,
    open_files,
    rows,
    save,
    wait_for_holdings,
    wait_until_idle,
)
from support import assert_same, pillow_pixels, save_scenes, wait_until


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("churn")
    churn.make_sources(folder)
    return folder


@pytest.fixture
def start_client(sources, device):
    started = []

    def start(seed, threads, steps):
        devices = ",".join(sorted({"cpu", device}))
        command = [sys.executable, churn.__file__, sources, devices, seed, threads, steps]
        started.append(subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "begun\n"
        return started[-1]

    yield start
    for client in started:
        client.kill()
        client.communicate()


def drop_all(daemon):
    wait_until_idle(daemon)
    for entry in daemon.status()["datasets"]:
        # One that was dropped already may be on its way out.
        with contextlib.suppress(gpufeed.NotFoundError):
            gpufeed.drop(entry["name"])


def test_64_clients_at_once_share_one_read(tmp_path, start_daemon, device):
    daemon = start_daemon(*budgets(device, 1024))
    array = rows(2)
    path = save(tmp_path / "array.npy", array)
    loader_counts = []
    all_open = threading.Barrier(64, lambda: loader_counts.append(len(daemon.status()["loaders"])))

    def train(seed):
        with gpufeed.open(path, device=device).loader(8, seed=seed, prefetch=2) as loader:
            all_open.wait(60)
            assert_epoch(loader, array)

    with ThreadPoolExecutor(64) as pool:
        list(pool.map(train, range(64)))
    assert loader_counts == [64]
    assert daemon.dataset(path)["bytes_read"] == array.nbytes


def test_killed_clients_leave_memory_and_descriptors_where_they_started(
    tmp_path, sources, start_daemon, start_client, device
):
    daemon = start_daemon(*budgets(device, 48), "--cache-dir", tmp_path, "--threads", "2")
    # A driver keeps some descriptors from its first use on.
    load(sources / "large.npy", device)
    assert_epoch(gpufeed.open(sources / "large.npy", device=device).loader(16), rows(40, seed=2))
    drop_all(daemon)
    before = 0, descriptors(daemon)

    moments = random.Random(0)
    for seed in range(8):
        client = start_client(seed, threads=4, steps=10_000)
        time.sleep(moments.uniform(0, 0.4))
        assert client.poll() is None
        client.kill()
        client.wait()
    wait_until(lambda: drop_all(daemon) or not holdings(daemon)[0], "all memory is back")
    wait_for_holdings(daemon, before)


def test_clients_that_do_everything_at_once_get_right_values(
    tmp_path, start_daemon, start_client, device
):
    daemon = start_daemon(*budgets(device, 48), "--cache-dir", tmp_path, "--cache-size", "100MiB")
    clients = [start_client(seed, threads=2, steps=15) for seed in range(2)]
    while any(client.poll() is None for client in clients):
        assert_within_budgets(daemon)
        time.sleep(0.05)
    assert [client.returncode for client in clients] == [0, 0]
    for client in clients:
        counts = json.loads(client.stdout.read())
        assert counts["train"] > 0
        # A view must fit beside all that the others cannot do without, so it may be refused.
        assert [key for key in counts if re.match("refused (?!view)", key)] == []
    assert "evicting" in daemon.log()


def test_many_files_are_read_with_few_descriptors(tmp_path, start_daemon):
    daemon = start_daemon("--threads", "16")
    (original,) = save_scenes(tmp_path, 1, 8, 8)
    for number in range(1, 3000):
        (tmp_path / f"{number:04}.jpg").write_bytes(original.read_bytes())
    # The usual limit, which a daemon may be unable to raise.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (1024, 1024))
    dataset = gpufeed.open(tmp_path, device="cpu")
    assert dataset.load()["bad"] == []
    assert open_files(daemon, tmp_path) == []
    assert_same(dataset[2999]["image"], pillow_pixels(original))
