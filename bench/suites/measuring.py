"""How rates are taken, and what comes of it."""

import contextlib
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import torch

import gpufeed
from common import cpu_seconds, daemon, status

RUNS = 3
MIB = 1 << 20
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Setup:
    photos: Path
    device: str
    seconds: float
    has_peers: bool

    @property
    def dtype(self) -> str:
        """Of images. DALI has no bfloat16, and a CPU trains in float32."""
        return "float16" if self.device == "cuda" else "float32"


@dataclass(frozen=True)
class Rate:
    """In samples a second, or bytes."""

    runs: Sequence[float]
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    def times(self, factor: float) -> "Rate":
        return Rate([run * factor for run in self.runs], self.notes)


@dataclass(frozen=True)
class Comparison:
    """gpufeed is held to the best of `peers`. The `others` are only shown."""

    work: str
    unit: str
    ours: Rate
    peers: dict[str, Rate]
    others: dict[str, Rate] = field(default_factory=dict)


def finish() -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.cuda.synchronize()


def run_for(step: Callable[[], int], seconds: float) -> float:
    """`step` returns its samples."""
    samples = 0
    began = time.perf_counter()
    while time.perf_counter() - began < seconds:
        samples += step()
    finish()
    return samples / (time.perf_counter() - began)


def measure(step: Callable[[], int], seconds: float) -> Rate:
    """A first run is not counted: it uses up what was made ahead."""
    run_for(step, seconds)
    return Rate([run_for(step, seconds) for _ in range(RUNS)])


def with_daemon_notes(take: Callable[[], Rate], name: object, tiers: Sequence[str]) -> Rate:
    """Adds the cores that the daemon used, and the dataset's memory, which must be in `tiers`."""
    process = status()["pid"]
    began = time.perf_counter()
    spent = cpu_seconds(process)
    rate = take()
    cores = (cpu_seconds(process) - spent) / (time.perf_counter() - began)
    (cache,) = (entry for entry in status()["datasets"] if entry["name"] == str(name))
    held = {"cuda": cache["device_bytes"], "cpu": cache["host_bytes"]}
    # The last few mebibytes of a budget that is meant to be full may still be free.
    assert {tier for tier in held if held[tier] > 16 * MIB} == set(tiers), held
    notes = {
        "daemon cores": round(cores, 2),
        "GPU MiB": cache["device_bytes"] // MIB,
        "host MiB": cache["host_bytes"] // MIB,
    }
    return Rate(rate.runs, rate.notes | notes)


def apart(function: Callable[..., Outcome], *arguments: Any) -> Outcome:
    """In a new process, so that no peer's threads or memory outlast its turn."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


@contextlib.contextmanager
def daemon_leaving(device: str, **room: int) -> Iterator[None]:
    """A daemon whose caches have only so many bytes of `room`, on "cuda" or "cpu".

    A small budget would also shrink the slots, so other data takes the rest of an ample one. The
    GPU's context is started either way, as it is in a daemon that has been running.
    """
    budgets = {"cuda": 16 << 30, "cpu": 4 << 30}
    options = {"cuda": "--device-memory", "cpu": "--host-memory"}
    with daemon(*(f"{options[tier]}={budgets[tier]}" for tier in room)):
        gpufeed.publish("start", {"data": torch.zeros(1)}, device=device)
        for tier, left in room.items():
            count = (budgets[tier] * 3 // 4 - left) // MIB - 8
            zeros = torch.zeros((count, MIB), dtype=torch.uint8, device=tier)
            gpufeed.publish(f"other data on {tier}", {"data": zeros}, device=tier)
            del zeros
        torch.cuda.empty_cache()
        yield
