"""What trainers keep of their rate when they are fed, beside the same loop on one batch."""

import functools
import itertools
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from threading import Barrier
from typing import Any

import torch
import torchvision
from torch import nn

import gpufeed
from common import daemon, endless, imagenet
from suites import peers
from suites.measuring import (
    RUNS,
    Comparison,
    Rate,
    Setup,
    daemon_leaving,
    finish,
    measure,
    run_for,
    with_daemon_notes,
)

Batches = Iterator[tuple[Any, Any]]
SWEEP_TRAINERS = 8


class Trainer:
    """On a GPU its step is one CUDA graph, so that Python's speed hides no loader's cost."""

    def __init__(self, model: nn.Module, images: torch.Tensor, tunes: bool = True) -> None:
        torch.backends.cudnn.benchmark = tunes
        self.images = images.contiguous(memory_format=torch.channels_last)
        self.labels = torch.zeros(len(images), dtype=torch.int64, device=images.device)
        self.resident = itertools.repeat((images.clone(), self.labels.clone()))
        self.model = model.to(images.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
        self.step = self.capture() if images.is_cuda else self.learn

    def learn(self) -> None:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, self.images.is_cuda, cache_enabled=False):
            loss = nn.functional.cross_entropy(self.model(self.images), self.labels)
        loss.backward()  # type: ignore[no-untyped-call]
        self.loss = loss.detach()
        self.optimizer.step()

    def capture(self) -> Callable[[], None]:
        finish()
        with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call]
            for _ in range(3):
                self.learn()
        finish()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.learn()
        return graph.replay

    def train_on(self, batches: Batches) -> int:
        images, labels = next(batches)
        self.images.copy_(images)
        self.labels.copy_(labels)
        self.step()
        return len(labels)

    def measure(self, batches: Batches, seconds: float, workers: int = 1) -> Rate:
        """Workers finish their batches together, so a step is one from each."""
        rate = measure(lambda: sum(self.train_on(batches) for _ in range(workers)), seconds)
        assert self.loss.isfinite()
        return rate


def random_images(setup: Setup, batch_size: int) -> torch.Tensor:
    dtype = getattr(torch, setup.dtype)
    return torch.randn((batch_size, 3, 224, 224), dtype=dtype, device=setup.device)


def from_gpufeed(setup: Setup, batch_size: int, seed: int = 0) -> Batches:
    dataset = gpufeed.open(setup.photos, device=setup.device)
    loader = dataset.loader(
        batch_size, seed=seed, drop_last=True, transforms=imagenet(setup.dtype), framework="torch"
    )
    return endless(loader.tuples("image", "label"))


def other_loaders(setup: Setup, cores: int) -> dict[str, peers.Pipeline]:
    found: dict[str, peers.Pipeline] = {
        "DataLoader": functools.partial(peers.dataloader, by_pillow=False, workers=cores)
    }
    if peers.is_installed("nvidia.dali"):
        found["DALI"] = functools.partial(peers.dali, threads=cores)
    return found if setup.has_peers else {}


# ---- One trainer ----


def measure_cached(setup: Setup, trainer: Trainer, tier: str, **room: int) -> Rate:
    with daemon_leaving(setup.device, **room):
        gpufeed.open(setup.photos, device=setup.device).load()
        batches = from_gpufeed(setup, len(trainer.labels))
        take = functools.partial(trainer.measure, batches, setup.seconds)
        return with_daemon_notes(take, setup.photos, [tier])


def compare_resnet(setup: Setup) -> Iterator[Comparison]:
    batch_size = 256 if setup.device == "cuda" else 8
    trainer = Trainer(torchvision.models.resnet18(), random_images(setup, batch_size))
    alone = {"No loader": trainer.measure(trainer.resident, setup.seconds)}
    others = {
        name: trainer.measure(pipeline(setup, batch_size), setup.seconds, peers.CORES)
        for name, pipeline in other_loaders(setup, peers.CORES).items()
    }
    third = sum(path.stat().st_size for path in setup.photos.glob("*/*")) // 3
    cases: dict[str, tuple[str, dict[str, int]]] = {"cached": (setup.device, {})}
    if setup.device == "cuda":
        cases["from pinned memory"] = ("cpu", {"cuda": 0})
        cases["a third cached"] = ("cuda", {"cuda": third, "cpu": 0})
    for name, (tier, room) in cases.items():
        ours = measure_cached(setup, trainer, tier, **room)
        yield Comparison(f"ResNet-18, {name}", "images/s", ours, alone, others)


def compare_convnet(setup: Setup) -> Iterator[Comparison]:
    """The classic network for MNIST, on random images of that size."""
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Dropout(0.5), nn.Linear(1600, 10)),
    )
    images = torch.rand((600_000, 1, 28, 28), device=setup.device)
    labels = torch.randint(10, (len(images),), device=setup.device)
    trainer = Trainer(model, images[:128].clone())
    alone = {"No loader": trainer.measure(trainer.resident, setup.seconds)}
    with daemon():
        dataset = gpufeed.publish("digits", {"image": images, "label": labels}, device=setup.device)
        loader = dataset.loader(128, drop_last=True, framework="torch")
        batches = endless(loader.tuples("image", "label"))
        take = functools.partial(trainer.measure, batches, setup.seconds)
        ours = with_daemon_notes(take, "digits", [setup.device])
    yield Comparison("MNIST convnet", "images/s", ours, alone)


# ---- Many trainers ----


@functools.cache
def sweep_trainer(setup: Setup) -> Trainer:
    """One for each process, for all the loaders in turn."""
    batch_size = 256 if setup.device == "cuda" else 8
    # Trainers that take turns on a GPU would spoil each other's trials of convolutions.
    model = torchvision.models.mobilenet_v3_small()
    return Trainer(model, random_images(setup, batch_size), tunes=False)


def train_among_others(
    setup: Setup, pipeline: peers.Pipeline | None, number: int, barrier: Barrier
) -> list[float]:
    trainer = sweep_trainer(setup)
    if pipeline is from_gpufeed:
        pipeline = functools.partial(from_gpufeed, seed=number)
    batches = pipeline(setup, len(trainer.labels)) if pipeline else trainer.resident

    def step() -> int:
        # A trainer that queued many steps would run on alone after the others had stopped.
        finish()
        return trainer.train_on(batches)

    # Each begins at another time, and so is at another place in its epoch.
    step()
    barrier.wait()
    delay = setup.seconds * number / SWEEP_TRAINERS
    time.sleep(delay)
    run_for(step, setup.seconds - delay)
    barrier.wait()
    # What was made ahead during that wait must not count.
    run_for(step, setup.seconds)
    return [run_for(step, setup.seconds) for _ in range(RUNS)]


def compare_sweep(setup: Setup) -> Iterator[Comparison]:
    context = multiprocessing.get_context("spawn")
    with (
        daemon(),
        context.Manager() as manager,
        ProcessPoolExecutor(SWEEP_TRAINERS, context) as pool,
    ):
        barrier = manager.Barrier(SWEEP_TRAINERS, timeout=600)

        def measure_sweep(name: str, pipeline: peers.Pipeline | None) -> Rate:
            jobs = [
                pool.submit(train_among_others, setup, pipeline, number, barrier)
                for number in range(SWEEP_TRAINERS)
            ]
            try:
                rates = [job.result() for job in as_completed(jobs)]
            except BaseException:
                barrier.abort()
                raise
            runs = [sum(run) for run in zip(*rates, strict=True)]
            print(f"{SWEEP_TRAINERS} trainers, {name}:", *map(round, runs), flush=True)
            return Rate(runs)

        gpufeed.open(setup.photos, device=setup.device).load()
        alone = {"No loader": measure_sweep("no loader", None)}
        ours = with_daemon_notes(
            lambda: measure_sweep("gpufeed", from_gpufeed), setup.photos, [setup.device]
        )
        loaders = other_loaders(setup, max(peers.CORES // SWEEP_TRAINERS, 1))
        others = {name: measure_sweep(name, pipeline) for name, pipeline in loaders.items()}
    work = f"{SWEEP_TRAINERS} x MobileNetV3-small, cached"
    yield Comparison(work, "images/s", ours, alone, others)
