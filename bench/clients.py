"""Many clients on one daemon: what they share, and what a stopped or a killed one costs."""

import multiprocessing
import os
import random
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import numpy as np

import gpufeed
from common import daemon, endless, parser_for, random_rows, save, settled, status

ROW_BYTES = 16 << 10
ROWS = 16 << 10
BATCH_SIZE = 64

# The parent never starts CUDA, so its children can.
processes = multiprocessing.get_context("fork")


def train(path: Path, device: str, seed: int, epochs: int) -> None:
    loader = gpufeed.open(path, device=device).loader(BATCH_SIZE, seed=seed)
    for _ in range(epochs):
        rows = np.concatenate([batch.indices for batch in loader])
        assert (np.sort(rows) == np.arange(ROWS)).all()


def start(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    process = processes.Process(target=target, args=arguments)
    process.start()
    return process


def train_together(path: Path, device: str, count: int) -> dict[str, Any]:
    with daemon():
        began = time.perf_counter()
        trainers = [start(train, path, device, seed, 3) for seed in range(count)]
        most_loaders = 0
        while any(trainer.is_alive() for trainer in trainers):
            most_loaders = max(most_loaders, len(status()["loaders"]))
        seconds = time.perf_counter() - began
        (cache,) = status()["datasets"]
    return {
        "finished": sum(trainer.exitcode == 0 for trainer in trainers),
        "most_loaders_at_once": most_loaders,
        "seconds": round(seconds, 1),
        "cache_bytes": cache["device_bytes"] + cache["host_bytes"],
        "reads_of_the_data": cache["bytes_read"] / (ROWS * ROW_BYTES),
    }


def read_epochs(path: Path, device: str, results: Any) -> None:
    loader = gpufeed.open(path, device=device).loader(BATCH_SIZE)
    reads = []
    for _ in range(4):
        for _ in loader:
            pass
        reads.append(status()["datasets"][0]["bytes_read"])
    (cache,) = status()["datasets"]
    shares = {
        "cached": (cache["device_bytes"] + cache["host_bytes"]) / (ROWS * ROW_BYTES),
        "read_in_a_later_epoch": (reads[3] - reads[1]) / 2 / (ROWS * ROW_BYTES),
    }
    results.put({key: round(share, 3) for key, share in shares.items()})


def half_cached(path: Path, device: str) -> Any:
    """Caches leave a quarter of a budget, and slots take some more."""
    budget = ROWS * ROW_BYTES * 3 // 4 // (1 if device == "cpu" else 2)
    with daemon("--host-memory", str(budget), "--device-memory", str(budget)):
        results = processes.Queue()
        start(read_epochs, path, device, results).join()
        return results.get(timeout=1)


def count_batches(path: Path, device: str, count: Any) -> None:
    for _ in endless(gpufeed.open(path, device=device).loader(BATCH_SIZE)):
        count.value += 1


@contextmanager
def running(path: Path, device: str) -> Iterator[tuple[BaseProcess, Any]]:
    count = processes.RawValue("q")
    process = start(count_batches, path, device, count)
    try:
        while count.value < 2 * ROWS // BATCH_SIZE:
            assert process.is_alive()
            time.sleep(0.01)
        yield process, count
    finally:
        process.kill()
        process.join()


def beside_a_stopped_client(path: Path, device: str, rounds: int) -> dict[str, Any]:
    def rate(count: Any) -> float:
        time.sleep(0.2)
        before, began = count.value, time.perf_counter()
        time.sleep(1)
        return float((count.value - before) * BATCH_SIZE / (time.perf_counter() - began))

    alone, beside = [], []
    with daemon(), running(path, device) as (_, count):
        for _ in range(rounds):
            alone.append(rate(count))
            with running(path, device) as (other, _):
                assert other.pid
                os.kill(other.pid, signal.SIGSTOP)
                beside.append(rate(count))
    return {
        name: [round(pick(rates)) for pick in (statistics.median, min, max)]
        for name, rates in {"alone": alone, "beside_a_stopped_one": beside}.items()
    }


def holdings() -> dict[str, int]:
    now = status()
    ledgers = [now["memory"]["host"], *now["memory"]["devices"]]
    return {
        "used_bytes": sum(ledger["used"] for ledger in ledgers),
        "descriptors": len(os.listdir(f"/proc/{now['pid']}/fd")),
        "loaders": len(now["loaders"]),
    }


def meddle(path: Path, device: str, seed: int, ready: Any) -> None:
    """Holds one of each thing that a client can, and goes on making more."""
    dataset = gpufeed.open(path, device=device)
    _ = dataset.device
    ready.set()
    kept = []
    while True:
        kept.append(next(iter(dataset.loader(1 + seed % BATCH_SIZE, seed=seed))))
        kept.append(dataset["data"].__dlpack__())
        kept.append(gpufeed.open({"data": np.zeros((64, ROW_BYTES), np.uint8)}, device=device))


def after_kills(path: Path, device: str, kills: int) -> dict[str, Any]:
    moments = random.Random(0)
    with daemon():
        start(train, path, device, 0, 1).join()
        before = settled(holdings)
        for seed in range(kills):
            ready = processes.Event()
            victim = start(meddle, path, device, seed, ready)
            if seed % 4:
                assert ready.wait(60)
            time.sleep(moments.uniform(0, 0.03))
            victim.kill()
            victim.join()
            assert victim.exitcode == -signal.SIGKILL
        return {"kills": kills, "before": before, "after": settled(holdings)}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 8, 64])
    parser.add_argument("--rounds", type=int, default=9, help="with and without a stopped client")
    parser.add_argument("--kills", type=int, default=1000)
    arguments = parser.parse_args()
    device = arguments.device

    with tempfile.TemporaryDirectory() as folder:
        path = random_rows(Path(folder, "rows.npy"), ROWS, ROW_BYTES)
        results = {
            "device": device,
            "trainers": {count: train_together(path, device, count) for count in arguments.clients},
            "half_cached": half_cached(path, device),
            "samples_per_second": beside_a_stopped_client(path, device, arguments.rounds),
            "killed": after_kills(path, device, arguments.kills),
        }
    save(arguments.output, "clients", results)


if __name__ == "__main__":
    main()
