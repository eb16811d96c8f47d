"""What trainers keep of their rate when they are fed, beside the same loop on one batch."""

import functools
import itertools
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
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

    def __init__(self, model: nn.Module, images: torch.Tensor) -> None:
        torch.backends.cudnn.benchmark = True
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

    def measure(self, batches: Batches, seconds: float) -> Rate:
        rate = measure(functools.partial(self.train_on, batches), seconds)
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


def measure_second_epochs(setup: Setup, trainer: Trainer, **room: int) -> Rate:
    with daemon_leaving(setup.device, **room):
        batches = from_gpufeed(setup, len(trainer.labels))
        for _ in range(len(gpufeed.open(setup.photos)) // len(trainer.labels)):
            next(batches)
        return with_daemon_notes(lambda: trainer.measure(batches, setup.seconds), setup.photos)


def compare_resnet(setup: Setup) -> Iterator[Comparison]:
    batch_size = 256 if setup.device == "cuda" else 8
    trainer = Trainer(torchvision.models.resnet18(), random_images(setup, batch_size))
    alone = {"No loader": trainer.measure(trainer.resident, setup.seconds)}
    others = {
        name: trainer.measure(pipeline(setup, batch_size), setup.seconds)
        for name, pipeline in other_loaders(setup, peers.CORES).items()
    }
    third = sum(path.stat().st_size for path in setup.photos.glob("*/*")) // 3
    rooms: dict[str, dict[str, int]] = {"cached": {}}
    if setup.device == "cuda":
        rooms |= {"from pinned memory": {"cuda": 0}, "a third cached": {"cuda": third, "cpu": 0}}
    for name, room in rooms.items():
        ours = measure_second_epochs(setup, trainer, **room)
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
        dataset = gpufeed.publish("digits", {"image": images, "label": labels})
        loader = dataset.loader(128, drop_last=True, framework="torch")
        batches = endless(loader.tuples("image", "label"))
        ours = with_daemon_notes(lambda: trainer.measure(batches, setup.seconds), "digits")
    yield Comparison("MNIST convnet", "images/s", ours, alone)


# ---- Many trainers ----


def train_among_others(
    setup: Setup, pipeline: peers.Pipeline | None, number: int, barrier: Barrier
) -> list[float]:
    batch_size = 256 if setup.device == "cuda" else 8
    trainer = Trainer(torchvision.models.mobilenet_v3_small(), random_images(setup, batch_size))
    if pipeline is from_gpufeed:
        pipeline = functools.partial(from_gpufeed, seed=number)
    batches = pipeline(setup, batch_size) if pipeline else trainer.resident

    def step() -> int:
        # A trainer that queued many steps would run on alone after the others had stopped.
        finish()
        return trainer.train_on(batches)

    # Each begins at another time, and so is at another place in its epoch.
    barrier.wait()
    delay = setup.seconds * number / SWEEP_TRAINERS
    time.sleep(delay)
    run_for(step, 2 * setup.seconds - delay)
    barrier.wait()
    return [run_for(step, setup.seconds) for _ in range(RUNS)]


def measure_sweep(setup: Setup, pipeline: peers.Pipeline | None) -> Rate:
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(SWEEP_TRAINERS, context) as pool:
        barrier = manager.Barrier(SWEEP_TRAINERS, timeout=600)
        jobs = [
            pool.submit(train_among_others, setup, pipeline, number, barrier)
            for number in range(SWEEP_TRAINERS)
        ]
        return Rate([sum(run) for run in zip(*(job.result() for job in jobs), strict=True)])


def compare_sweep(setup: Setup) -> Iterator[Comparison]:
    alone = {"No loader": measure_sweep(setup, None)}
    loaders = other_loaders(setup, max(peers.CORES // SWEEP_TRAINERS, 1))
    others = {name: measure_sweep(setup, pipeline) for name, pipeline in loaders.items()}
    with daemon():
        gpufeed.open(setup.photos, device=setup.device).load()
        ours = with_daemon_notes(lambda: measure_sweep(setup, from_gpufeed), setup.photos)
    yield Comparison(f"{SWEEP_TRAINERS} x MobileNetV3-small", "images/s", ours, alone, others)
