"""The Nth allocation, file call or CUDA call of the daemon fails, for rising N.

Each time, the client gets the right bytes or an error that names the true cause. Then the same job
succeeds, another client's loader goes on, and the daemon holds what it held before. Only one N in
GPUFEED_TEST_STRIDE is tried.
"""

import contextlib
import itertools
import json
import os
import re
import signal
import socket
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

import gpufeed
from caching import assert_batch, assert_epoch, descriptors, save, view, viewed_values
from failing import FAILING_PROGRAM, KINDS, FailingDaemon
from generated import import_messages
from gpufeed import transforms as T
from gpufeed._errors import from_status
from gpufeed._foreign import Ragged
from support import (
    assert_same,
    gpu_is_simulated,
    noise,
    pillow_pixels,
    save_jpeg,
    save_zarr,
    scene,
    start_python,
    wait_until,
)

pytestmark = pytest.mark.skipif(
    not FAILING_PROGRAM.exists(), reason="GPUFEED_TEST_DAEMON does not name a sanitized build"
)

STRIDE = int(os.environ.get("GPUFEED_TEST_STRIDE", "67"))

# The daemon drops a connection for whose messages it has no memory.
ERRORS = {
    "allocation": (gpufeed.BudgetError, gpufeed.ViewError, gpufeed.DaemonError),
    "file": (gpufeed.OperatingSystemError, gpufeed.BudgetError),
    "cuda": (gpufeed.DeviceError, gpufeed.BudgetError, gpufeed.ViewError),
}

SMALL = noise((12, 5), "int32")
LARGE = np.tile(noise((6, 1024)), 512)
CHAIN = {"image": [T.RandomResizedCrop(16), T.RandomHorizontalFlip(), T.ToDtype("float32")]}
ROOMY = "--device-memory", "256MiB", "--host-memory", "256MiB"
# Of a GPU of this size, slots and scratch leave the cache too little for LARGE.
PINNED = "--device-memory", "6MiB", "--host-memory", "64MiB"
SPOOLED = "--device-memory", "4MiB", "--host-memory", "3MiB"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    paths = [
        save_jpeg(folder / "pictures/a/0.jpg", scene(24, 40, 0)),
        save_jpeg(folder / "pictures/a/1.jpg", scene(24, 40, 1), progressive=True),
        save_jpeg(folder / "pictures/b/2.jpg", scene(24, 40, 2), "CMYK"),
        save_jpeg(folder / "pictures/b/3.jpg", scene(24, 40, 3), "L"),
    ]
    np.savez_compressed(folder / "small.npz", data=np.asfortranarray(SMALL))
    SMALL.tofile(folder / "tokens.bin")
    return SimpleNamespace(
        parts=[save(folder / "a.npy.gz", SMALL[:5]), save(folder / "b.npy", SMALL[5:])],
        tokens=folder / "tokens.bin",
        store=save_zarr(folder / "small.zarr", SMALL, (5, 3)),
        large_store=save_zarr(folder / "large.zarr", LARGE.reshape(24, -1), (2, 1 << 17)),
        pictures=folder / "pictures",
        paths=paths,
        pixels=np.stack([pillow_pixels(path) for path in paths]),
        small=save(folder / "small.npy", SMALL),
        gzipped=save(folder / "small.npy.gz", SMALL),
        zipped=folder / "small.npz",
        large=save(folder / "large.npy", LARGE),
        large_gzipped=save(folder / "large.npy.gz", LARGE),
        first_crops={},
        messages=import_messages(folder),
    )


class Conversation:
    """For requests that the library makes only on a thread of its own, where no error shows."""

    def __init__(self, daemon, messages, stack):
        self.socket = stack.enter_context(daemon.connect())
        self.messages = messages
        self.stack = stack
        self.keepsakes = []
        self.ask(hello={"oldest_version": 1, "newest_version": 1})

    def send(self, descriptors, **request):
        body = self.messages.Request(**request).SerializeToString()
        # If the daemon has hung up, its last reply says why.
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self.socket, [len(body).to_bytes(4, "little") + body], descriptors)

    def receive(self):
        with contextlib.suppress(ConnectionResetError):
            while (start := socket.recv_fds(self.socket, 4, 1))[0]:
                size, descriptors, _, _ = start
                body = self.socket.recv(int.from_bytes(size, "little"))
                reply = self.messages.Reply.FromString(body)
                if reply.HasField("error"):
                    raise from_status(reply.error.code, reply.error.message)
                if not descriptors:
                    return reply
                self.stack.callback(os.close, *descriptors)
                self.keepsakes.append((reply.keepsake, descriptors))
        raise gpufeed.DaemonError("the daemon hung up")

    def ask(self, **request):
        self.send([], **request)
        return self.receive()

    def offer(self, keepsakes):
        self.ask(offer={"count": len(keepsakes)})
        for keepsake, attached in keepsakes:
            self.send(attached, keepsake=keepsake)
        self.receive()


# ---- Jobs. Each checks all that it is given. ----


def train(source, device, expected, field="data", batch_size=4, **options):
    with (
        gpufeed.open(source, device=device) as dataset,
        dataset.loader(batch_size, prefetch=1, **options) as loader,
    ):
        assert_epoch(loader, expected, field)


def publish(daemon, files, device):
    with gpufeed.publish("rows", {"data": SMALL, "label": list("abc" * 4)}, device=device) as rows:
        assert rows.classes == ["a", "b", "c"]
        train("rows", device, SMALL)


def pictures(daemon, files, device):
    train(files.pictures, device, files.pixels, "image", batch_size=2)


def skipping(daemon, files, device):
    """Want of memory and a failing GPU are no reason to skip a sample."""
    train(files.paths, device, files.pixels, "image", batch_size=2, on_error="skip")


def crops(daemon, files, device):
    with (
        gpufeed.open(files.pictures, device=device) as dataset,
        dataset.loader(2, seed=1, transforms=CHAIN, prefetch=1) as loader,
    ):
        assert dataset.classes == ["a", "b"]
        assert list(dataset.names) == list(map(str, files.paths))
        found = np.stack([batch["image"].numpy() for batch in loader])
    # The first run is one in which nothing fails.
    assert_same(found, files.first_crops.setdefault(device, found))


def npy(daemon, files, device):
    train(files.small, device, SMALL)


def gzipped(daemon, files, device):
    train(files.gzipped, device, SMALL)


def joined(daemon, files, device):
    train({"data": files.zipped, "other": files.small}, device, SMALL)


def pinned(daemon, files, device):
    train(files.large, device, LARGE, batch_size=1)
    assert daemon.is_failing or daemon.dataset(files.large)["host_bytes"] > 0


def spooled(daemon, files, device):
    train(files.large_gzipped, device, LARGE, batch_size=1)
    assert daemon.is_failing or daemon.dataset(files.large_gzipped)["folder_bytes"] > 0


def parts(daemon, files, device):
    train(files.parts, device, SMALL)


def windows(daemon, files, device):
    with (
        gpufeed.open(files.tokens, window=5, dtype="int32", device=device) as dataset,
        dataset.loader(4, prefetch=1) as loader,
    ):
        assert_epoch(loader, SMALL, "tokens")


def chunks(daemon, files, device):
    train(files.store, device, SMALL)


def overflowing(daemon, files, device):
    train(files.large_store, device, LARGE.reshape(24, -1), batch_size=1)
    # After a failure, the dataset may do without the folder.
    if not (daemon.is_failing or daemon.failures()):
        assert daemon.dataset(files.large_store)["folder_bytes"] > 0


def packed(daemon, files, device):
    rows = Ragged(SMALL.ravel(), np.arange(0, 61, 5))
    with gpufeed.publish("rows", {"data": rows}, device=device):
        train("rows", device, SMALL)


def viewed(daemon, files, device):
    with gpufeed.open(files.small, device=device) as dataset:
        assert_same(viewed_values(view(dataset)), SMALL)


def load(daemon, files, device):
    with gpufeed.open(files.pictures, device=device) as dataset:
        report = dataset.load()
    # This is how a load tells of a file that it cannot read.
    for bad in report["bad"]:
        assert "Input/output error" in bad["error"]
        raise gpufeed.OperatingSystemError(bad["error"])
    assert report["bad_count"] == 0
    assert daemon.is_failing or report["storage_bytes"] == 0


def commands(daemon, files, device):
    try:
        report = json.loads(daemon.command("inspect", files.small, "--json"))
        assert [field["shape"] for field in report["fields"]] == [[5]]
        assert daemon.dataset("bystander")["samples"] == len(SMALL)
    except subprocess.CalledProcessError as failure:
        if failure.returncode != 1 or not re.search("memory|gone away", failure.stderr):
            raise
        raise gpufeed.DaemonError(failure.stderr) from None


def offered(daemon, files, device):
    """As a publisher brings its data back after a restart."""
    gpufeed.publish("rows", {"data": SMALL}, device=device).close()
    with contextlib.ExitStack() as stack:
        found = Conversation(daemon, files.messages, stack).ask(open={"name": "rows"})
        keeper = Conversation(daemon, files.messages, stack)
        keeper.ask(keep={"name": "rows", "published_id": found.dataset.published_id})
        gpufeed.drop("rows")
        Conversation(daemon, files.messages, stack).offer(keeper.keepsakes)
    train("rows", device, SMALL)


def drop(daemon, files, device):
    gpufeed.open(files.small, device=device).close()
    gpufeed.drop(files.small)


# ---- Sweeps ----

JOBS = [
    (publish, ROOMY, "allocation cuda"),
    (offered, ROOMY, "allocation cuda"),
    (pictures, ROOMY, "allocation file cuda"),
    (skipping, ROOMY, "allocation cuda"),
    (crops, ROOMY, "allocation file cuda"),
    (npy, ROOMY, "allocation file cuda"),
    (gzipped, ROOMY, "allocation file cuda"),
    (joined, ROOMY, "allocation file cuda"),
    (pinned, PINNED, "allocation file cuda"),
    (spooled, SPOOLED, "allocation file cuda"),
    (parts, ROOMY, "allocation file"),
    (windows, ROOMY, "allocation file"),
    (chunks, ROOMY, "allocation file"),
    (overflowing, SPOOLED, "file"),
    (packed, ROOMY, "allocation cuda"),
    (viewed, ROOMY, "allocation file cuda"),
    (load, ROOMY, "allocation file cuda"),
    (commands, ROOMY, "allocation"),
    (drop, ROOMY, "allocation"),
]
SWEEPS = [
    pytest.param(job, flags, kind, device, marks=marks, id=f"{job.__name__}-{kind}-{device}")
    for job, flags, kinds in JOBS
    for kind in KINDS
    for device, marks in [("cpu", ()), ("cuda", pytest.mark.gpu)]
    if kind in kinds and (device == "cuda" or (kind != "cuda" and job is not pinned))
]


@pytest.fixture
def start_failing(tmp_path, monkeypatch):
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            flags = *flags, "--threads", "2", "--cache-dir", tmp_path
            daemon = stack.enter_context(FailingDaemon(tmp_path, *flags, **options))
            monkeypatch.setenv("GPUFEED_SOCKET", daemon.socket)
            return daemon

        yield start


def settled_holdings(daemon):
    """What the daemon holds once all that the job made has been dropped."""
    daemon.wait_until_asleep()
    for entry in daemon.status()["datasets"]:
        if entry["name"] != "bystander":
            gpufeed.drop(entry["name"])
    daemon.wait_until_asleep()
    status = daemon.status()
    memory = status["memory"]
    daemon.wait_until_asleep()
    return {
        "used": [
            ledger["used"] for ledger in (memory["host"], memory["folder"], *memory["devices"])
        ],
        "descriptors": descriptors(daemon),
        "datasets": [(entry["name"], entry["in_use"]) for entry in status["datasets"]],
        "loaders": status["loaders"],
    }


@pytest.mark.parametrize(("job", "flags", "kind", "device"), SWEEPS)
def test_any_one_call_may_fail(start_failing, files, job, flags, kind, device, record_property):
    if device == "cuda" and not gpu_is_simulated():
        pytest.skip("only the simulated driver can be made to fail")
    daemon = start_failing(*flags)
    bystander = gpufeed.publish("bystander", {"data": SMALL}, device="cpu")
    job(daemon, files, device)
    before = settled_holdings(daemon)

    for number in itertools.count(1, STRIDE):
        failures = daemon.failures()
        try:
            with bystander.loader(2, seed=number, prefetch=1) as loader:
                batches = iter(loader)
                assert_batch(next(batches), SMALL)
                with daemon.failing(kind, number), contextlib.suppress(*ERRORS[kind]):
                    job(daemon, files, device)
                for _ in range(len(loader) - 1):
                    assert_batch(next(batches), SMALL)
            job(daemon, files, device)
            assert settled_holdings(daemon) == before
        except Exception as error:
            raise AssertionError(f"call {number} failed: {daemon.last_failure()}") from error
        if daemon.failures() == failures:
            break
    assert daemon.failures() > 0
    record_property("failures", daemon.failures())


# ---- Short requests, for which every N is tried ----


def outcomes(daemon, request):
    """What a request returns or raises, as each of its allocations fails in turn."""
    for number in itertools.count(1):
        failures = daemon.failures()
        with daemon.failing("allocation", number):
            try:
                outcome = request()
            except gpufeed.Error as error:
                outcome = error
        if daemon.failures() == failures:
            return
        yield outcome


def test_a_request_that_finds_no_memory_is_not_called_malformed(start_failing):
    daemon = start_failing()
    errors = list(outcomes(daemon, lambda: gpufeed.drop("nothing")))
    assert any(isinstance(error, gpufeed.BudgetError) for error in errors)
    assert not any(isinstance(error, gpufeed.ArgumentError) for error in errors)


def test_a_report_comes_whole_or_not_at_all(start_failing):
    daemon = start_failing()
    dataset = gpufeed.publish("rows", {"data": SMALL}, device="cpu")
    whole = dataset.load()
    reports = list(outcomes(daemon, dataset.load))
    assert any(isinstance(report, gpufeed.BudgetError) for report in reports)
    assert all(report == whole or isinstance(report, gpufeed.Error) for report in reports)


def test_a_refusal_by_the_system_is_named_and_costs_the_next_client_nothing(start_failing):
    def publish_anew():
        gpufeed.publish(f"rows-{next(numbers)}", {"data": SMALL}, device="cpu").close()

    daemon = start_failing()
    numbers = itertools.count()
    messages = set()
    for outcome in outcomes(daemon, publish_anew):
        messages.add(str(outcome))
        publish_anew()
    assert "the system refused the daemon memory for field 'data'; its log says why" in messages


def test_a_publisher_offers_its_data_again_if_there_was_no_memory(start_failing):
    daemon = start_failing()
    code = """
        import gpufeed, numpy, sys
        gpufeed.publish("rows", {"data": numpy.arange(5)}, device="cpu")
        print(flush=True)
        sys.stdin.read()
    """
    patient = {**os.environ, "GPUFEED_RECONNECT_SECONDS": "60"}
    failures = ""
    with start_python(code, stdin=subprocess.PIPE, env=patient) as publisher:
        publisher.stdout.readline()
        for number in 20, 30, 40:
            try:
                publisher.send_signal(signal.SIGSTOP)
                os.waitpid(publisher.pid, os.WUNTRACED)
                daemon.kill()
                daemon = start_failing(socket_path=daemon.socket)
                with daemon.failing("allocation", number):
                    publisher.send_signal(signal.SIGCONT)
                    wait_until(daemon.failures, "an allocation fails")
            finally:
                publisher.send_signal(signal.SIGCONT)
            failures += daemon.last_failure()
            wait_until(lambda own=daemon: own.status()["datasets"], "the data is back", seconds=10)
            train("rows", "cpu", np.arange(5))
    assert "restore_offered" in failures
