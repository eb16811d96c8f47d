"""The ImageNet training pipeline with no trainer, in images a second."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageStat

import gpufeed
from common import DEVIATION, MEAN, daemon, endless, imagenet
from suites import peers
from suites.measuring import (
    RUNS,
    Comparison,
    Rate,
    Setup,
    apart,
    daemon_leaving,
    finish,
    measure,
    with_daemon_notes,
)

BATCH_SIZE = 256


def check(setup: Setup, images: Any, labels: Any) -> None:
    """A peer's crops are its own, so all that it must get right is each photograph's colour."""
    assert images.shape == (BATCH_SIZE, 3, 224, 224)
    assert (images.dtype, images.device.type) == (getattr(torch, setup.dtype), setup.device)
    found = images.float().mean((2, 3)).cpu().numpy() * DEVIATION + MEAN
    classes = sorted(setup.photos.iterdir())
    originals = (next(classes[int(label)].iterdir()) for label in labels)
    colours = [ImageStat.Stat(Image.open(path).convert("RGB")).mean for path in originals]
    # Random crops are off by about 0.04, and the wrong photographs by 0.16.
    assert np.abs(found - np.array(colours) / 255).mean() < 0.08


def check_pixels(setup: Setup, loader: gpufeed.Loader, batches: Iterator[Any]) -> None:
    """The loader's next batch is within a level of what a new daemon makes on the CPU."""
    state = loader.state_dict()
    found = next(batches)
    check(setup, found["image"], found["label"])
    with daemon(), open_loader(setup, "cpu") as reference:
        reference.load_state_dict(state)
        expected = reference.peek()
    assert torch.equal(found["label"].cpu(), expected["label"])
    errors = (found["image"].cpu().float() - expected["image"].float()).abs()
    assert (255 * errors * torch.tensor(DEVIATION).view(3, 1, 1)).max() < 1.5


def measure_peer(setup: Setup, pipeline: peers.Pipeline) -> Rate:
    batches = pipeline(setup, BATCH_SIZE)
    check(setup, *next(batches))
    # Workers finish their batches together, so a step is one from each.
    count = peers.CORES
    return measure(lambda: sum(len(next(batches)[0]) for _ in range(count)), setup.seconds)


def measure_peers(setup: Setup, keeps_pixels: bool) -> dict[str, Rate]:
    pipelines = peers.installed(setup.device, keeps_pixels=keeps_pixels) if setup.has_peers else {}
    return {name: apart(measure_peer, setup, pipeline) for name, pipeline in pipelines.items()}


def open_loader(setup: Setup, device: str) -> gpufeed.Loader:
    dataset = gpufeed.open(setup.photos, device=device)
    return dataset.loader(BATCH_SIZE, transforms=imagenet(setup.dtype), framework="torch")


def measure_first_epochs(setup: Setup) -> Rate:
    """From before `open`, with the files in the page cache."""
    runs = []
    count = len(list(setup.photos.glob("*/*")))
    for _ in range(RUNS):
        began = time.perf_counter()
        with open_loader(setup, setup.device) as loader:
            assert sum(len(batch["label"]) for batch in loader) == count
            finish()
            runs.append(count / (time.perf_counter() - began))
        gpufeed.drop(setup.photos)
    return Rate(runs)


def measure_later_epochs(setup: Setup, *tiers: str) -> Rate:
    """The cache must be in those tiers."""
    with open_loader(setup, setup.device) as loader:
        for _ in loader:
            pass
        batches = endless(loader)

        def take() -> Rate:
            return measure(lambda: len(next(batches)["label"]), setup.seconds)

        rate = with_daemon_notes(take, setup.photos, tiers)
        check_pixels(setup, loader, batches)
        return rate


def compare(setup: Setup) -> Iterator[Comparison]:
    decoding = measure_peers(setup, keeps_pixels=False)
    keeping = measure_peers(setup, keeps_pixels=True)
    with daemon_leaving(setup.device):
        first_epochs = measure_first_epochs(setup)
        cached = measure_later_epochs(setup, setup.device)
    yield Comparison("ImageNet, first epoch", "images/s", first_epochs, decoding)
    yield Comparison("ImageNet, cached", "images/s", cached, decoding)
    if keeping:
        yield Comparison("ImageNet, cached, beside decoded caches", "images/s", cached, keeping)
    if setup.device == "cpu":
        return

    with daemon_leaving(setup.device, cuda=0):
        pinned = measure_later_epochs(setup, "cpu")
    yield Comparison("ImageNet, in pinned memory", "images/s", pinned, decoding)
    with daemon_leaving(setup.device, cuda=0, cpu=0):
        uncached = measure_later_epochs(setup)
    yield Comparison("ImageNet, no cache", "images/s", uncached, decoding)
