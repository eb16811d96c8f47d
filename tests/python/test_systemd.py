"""The shipped units and configuration, under a real systemd."""

import hashlib
import itertools
import os
import stat

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from machine import PREFIX, USER, Machine, Service, needs_systemd
from support import assert_same, assert_serves, noise, run_python, save_scenes, wait_until

pytestmark = needs_systemd

CONFIGURATION = f"{PREFIX}/etc/gpufeed/gpufeed.yaml"
ROWS = noise((2000, 100))


@pytest.fixture
def machine():
    with Machine() as machine:
        np.save(machine.data / "rows.npy", ROWS)
        yield machine
        # pytest shows this if the test has failed.
        print(machine.journal())


@pytest.fixture
def serve(machine, monkeypatch):
    """Enables a socket, as a package or a user does, and points gpufeed at it."""

    def enable(user=0):
        if user:
            machine.run("systemctl", "start", "user-manager")
        service = Service(machine, user)
        service.systemctl("enable", "--now", "gpufeed.socket")
        monkeypatch.setenv("GPUFEED_SOCKET", service.socket)
        return service

    return enable


@pytest.fixture
def service(serve):
    return serve()


def configure(machine, text):
    """Adds to the configuration. Returns the number of the first new line."""
    old = machine.path(CONFIGURATION).read_text()
    machine.write(CONFIGURATION, f"{old}{text}\n")
    return old.count("\n") + 1


def name_the_rows(machine):
    configure(machine, f"datasets: [{{name: rows, path: {machine.data}/rows.npy}}]")


def opens(name):
    try:
        return gpufeed.open(name, device="cpu")
    except gpufeed.NotFoundError:
        return None


def hashes(batches):
    return [
        hashlib.sha256(b"".join(array.numpy().tobytes() for array in batch.values())).hexdigest()
        for batch in batches
    ]


def test_the_first_client_starts_the_service(machine, service):
    assert service["ActiveState"] == "inactive"
    assert_serves(gpufeed.open(machine.data / "rows.npy"), {"data": ROWS}, "cpu", 500)

    status = service.status()
    assert (service["Type"], service["SubState"]) == ("notify", "running")
    assert str(status["pid"]) == service["MainPID"]
    assert status["keeps_cache"]
    assert machine.run("stat", "--format=%U", f"/proc/{status['pid']}").stdout == "gpufeed\n"
    assert machine.journal("--identifier=gpufeed", "--priority=warning") == ""


def test_another_user_reads_beneath_the_roots_through_the_sandbox(machine, service):
    folders = ["/home/shared", "/mnt/disk", "/tmp/staged"]
    for folder in folders:
        save_scenes(machine.path(folder), 3)
    closed = machine.path("/mnt/disk-of-the-daemon")
    save_scenes(closed, 3)
    os.chown(closed, int(machine.run("id", "--user", "gpufeed").stdout), 0)
    closed.chmod(0o700)
    configure(machine, "roots: [/home, /mnt, /tmp]")

    code = """
        import os, sys, gpufeed
        os.setgroups([])
        os.setgid(int(sys.argv[1]))
        os.setuid(int(sys.argv[1]))
        for folder in sys.argv[2:]:
            try:
                loader = gpufeed.open(folder, device="cpu").loader(3)
                print([batch["image"].shape for batch in loader])
            except PermissionError:
                print("refused")
    """
    lines = run_python(code, USER, *folders, "/mnt/disk-of-the-daemon").splitlines()
    assert lines == [*["[(3, 60, 80, 3)]"] * 3, "refused"]


def test_hdf5s_scanner_and_the_cache_folder_work_in_the_sandbox(machine, service):
    import h5py

    with h5py.File(machine.data / "rows.h5", "w") as file:
        file.create_dataset("zipped", data=ROWS, compression="gzip")
        file.create_dataset("scaled", data=ROWS, scaleoffset=0)
    dataset = gpufeed.open(machine.data / "rows.h5")
    assert_serves(dataset, {"scaled": ROWS, "zipped": ROWS}, "cpu", 500)


def test_metrics_need_no_change_to_the_unit(machine, service):
    configure(machine, "metrics: 127.0.0.1:9464")
    service.systemctl("start", "gpufeed")
    code = (
        "import urllib.request as web; print(web.urlopen('http://127.0.0.1:9464/metrics').read())"
    )
    assert "gpufeed_" in machine.run("python3", "-c", code).stdout


def test_a_reload_adds_a_dataset_and_drops_no_client(machine, service):
    with gpufeed.open(machine.data / "rows.npy", device="cpu").loader(100, shuffle=False) as loader:
        batches = iter(loader)
        next(batches)
        pid = service["MainPID"]
        assert opens("rows") is None

        name_the_rows(machine)
        service.systemctl("reload", "gpufeed")
        assert len(wait_until(lambda: opens("rows"), "the dataset is known")) == len(ROWS)
        wait_until(lambda: service["SubState"] == "running", "the reload is over")
        assert service["MainPID"] == pid
        # Asked before the loader is used again, since it would reconnect unseen.
        assert len(service.status()["loaders"]) == 1
        assert_same(next(batches)["data"].numpy(), ROWS[100:200])


def test_a_bad_file_fails_the_reload_and_keeps_the_old_configuration(machine, service):
    name_the_rows(machine)
    service.systemctl("start", "gpufeed")
    pid = service["MainPID"]
    line = configure(machine, "colour: blue")

    assert service.systemctl("reload", "gpufeed", check=False).returncode != 0
    # A bare signal passes the unit's check by, so the daemon itself must refuse the file.
    service.signal("HUP")
    errors = wait_until(lambda: machine.journal(f"_PID={pid}", "--priority=err"), "it is logged")
    assert f"{CONFIGURATION}:{line}" in errors
    assert "colour" in errors
    wait_until(lambda: service["SubState"] == "running", "the reload is over")
    assert service["MainPID"] == pid
    assert_serves(gpufeed.open("rows"), {"data": ROWS}, "cpu", 500)


def test_a_bad_file_fails_the_start_and_is_not_tried_again(machine, service):
    configure(machine, "colour: blue")
    assert service.systemctl("start", "gpufeed", check=False).returncode != 0
    assert (service["SubState"], service["ExecMainStatus"]) == ("failed", "2")


def test_the_watchdog_replaces_a_daemon_that_hangs(machine, service):
    machine.write("/etc/systemd/system/gpufeed.service.d/short.conf", "[Service]\nWatchdogSec=2\n")
    service.systemctl("daemon-reload")
    service.systemctl("start", "gpufeed")
    pid, started = service["MainPID"], service["WatchdogTimestampMonotonic"]
    wait_until(lambda: service["WatchdogTimestampMonotonic"] != started, "it reports")
    assert (service["MainPID"], service["NRestarts"]) == (pid, "0")

    service.signal("STOP")
    assert_serves(gpufeed.open(machine.data / "rows.npy"), {"data": ROWS}, "cpu", 500)
    assert service["NRestarts"] == "1"
    assert "Failed with result 'watchdog'" in machine.journal()


def test_a_stop_is_clean_and_frees_the_cache(machine, service):
    with gpufeed.open(machine.data / "rows.npy", device="cpu").loader(100, shuffle=False) as loader:
        held = next(iter(loader))
        assert int(service["NFileDescriptorStore"]) > 0
        service.systemctl("stop", "gpufeed")
        assert (service["Result"], service["ExecMainStatus"]) == ("success", "0")
        assert (service["ActiveState"], service["NFileDescriptorStore"]) == ("inactive", "0")
        assert_same(held["data"].numpy(), ROWS[:100])
    assert service.status()["datasets"] == []


@pytest.mark.parametrize("user", [0, USER], ids=["system", "user"])
@pytest.mark.parametrize("end", [Service.kill, Service.restart])
def test_the_cache_and_the_epoch_outlive_the_daemon(machine, serve, end, user):
    service = serve(user)
    folder = machine.data / "images"
    save_scenes(folder, 40)
    chain = [T.RandomResizedCrop(32), T.RandomHorizontalFlip()]
    options = {"num_samples": 400, "prefetch": 4, "transforms": {"image": chain}, "device": "cpu"}
    with gpufeed.open(folder) as dataset:
        with dataset.loader(10, **options) as loader:
            unbroken = hashes(loader)
        assert service.dataset(folder)["bytes_read"] > 0
        socket = os.stat(service.socket)
        pid = service["MainPID"]

        with dataset.loader(10, **options) as loader:
            batches = iter(loader)
            held = list(itertools.islice(batches, 5))
            end(service)
            rest = hashes(batches)
            assert hashes(held) + rest == unbroken
            (entry,) = service.status()["loaders"]
            assert entry["batches"] >= 20, "the new daemon has made most of the epoch"
        assert service["MainPID"] != pid
        assert service.dataset(folder)["bytes_read"] == 0
    # A container that has the socket mounted holds that very file.
    assert os.stat(service.socket).st_ino == socket.st_ino
    assert os.stat(service.socket).st_ctime_ns == socket.st_ctime_ns
    assert stat.S_IMODE(socket.st_mode) == (0o600 if user else 0o666)


def test_published_data_outlives_its_publisher_and_many_daemons(machine, service):
    code = """
        import sys, numpy, gpufeed
        gpufeed.publish("rows", {"data": numpy.load(sys.argv[1])}, device="cpu")
    """
    run_python(code, machine.data / "rows.npy")
    # More deaths in a row than a loader puts up with, which the start limit must allow.
    for end in [service.restart, *[service.kill] * 9]:
        end()
        with gpufeed.open("rows") as dataset:
            assert_serves(dataset, {"data": ROWS}, "cpu", 500)
