"""The ImageNet training pipeline with no trainer, in images a second."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageStat

import gpufeed
from common import DEVIATION, MEAN, endless, imagenet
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
    """Crops are random, so all that every loader must get right is each photograph's colour."""
    assert images.shape == (BATCH_SIZE, 3, 224, 224)
    assert (images.dtype, images.device.type) == (getattr(torch, setup.dtype), setup.device)
    found = images.float().mean((2, 3)).cpu().numpy() * DEVIATION + MEAN
    classes = sorted(setup.photos.iterdir())
    originals = (next(classes[int(label)].iterdir()) for label in labels)
    colours = [ImageStat.Stat(Image.open(path).convert("RGB")).mean for path in originals]
    # Random crops are off by about 0.04, and the wrong photographs by 0.16.
    assert np.abs(found - np.array(colours) / 255).mean() < 0.08


def measure_peer(setup: Setup, pipeline: peers.Pipeline) -> Rate:
    batches = pipeline(setup, BATCH_SIZE)
    check(setup, *next(batches))
    # Workers finish their batches together, so a step is one from each.
    count = peers.CORES
    return measure(lambda: sum(len(next(batches)[0]) for _ in range(count)), setup.seconds)


def measure_peers(setup: Setup, keeps_pixels: bool) -> dict[str, Rate]:
    pipelines = peers.installed(setup.device, keeps_pixels=keeps_pixels) if setup.has_peers else {}
    return {name: apart(measure_peer, setup, pipeline) for name, pipeline in pipelines.items()}


def open_loader(setup: Setup) -> gpufeed.Loader:
    dataset = gpufeed.open(setup.photos, device=setup.device)
    return dataset.loader(BATCH_SIZE, transforms=imagenet(setup.dtype), framework="torch")


def measure_first_epochs(setup: Setup) -> Rate:
    """From before `open`, with the files in the page cache."""
    runs = []
    for _ in range(RUNS):
        began = time.perf_counter()
        with open_loader(setup) as loader:
            samples = sum(len(batch["label"]) for batch in loader)
            finish()
            runs.append(samples / (time.perf_counter() - began))
        gpufeed.drop(setup.photos)
    return Rate(runs)


def measure_later_epochs(setup: Setup) -> tuple[Rate, torch.Tensor]:
    """Also returns the second epoch's first batch, which no tier may change."""
    with open_loader(setup) as loader:
        for _ in loader:
            pass
        batches = endless(loader)
        first = next(batches)
        check(setup, first["image"], first["label"])

        def take() -> Rate:
            return measure(lambda: len(next(batches)["label"]), setup.seconds)

        return with_daemon_notes(take, setup.photos), first["image"].clone()


def compare(setup: Setup) -> Iterator[Comparison]:
    decoding = measure_peers(setup, keeps_pixels=False)
    keeping = measure_peers(setup, keeps_pixels=True)
    with daemon_leaving(setup.device):
        first_epochs = measure_first_epochs(setup)
        cached, expected = measure_later_epochs(setup)
    yield Comparison("ImageNet, first epoch", "images/s", first_epochs, decoding)
    yield Comparison("ImageNet, cached", "images/s", cached, decoding)
    if keeping:
        yield Comparison("ImageNet, cached, beside decoded caches", "images/s", cached, keeping)
    if setup.device == "cpu":
        return

    for name, room in [("in pinned memory", {"cuda": 0}), ("no cache", {"cuda": 0, "cpu": 0})]:
        with daemon_leaving(setup.device, **room):
            rate, found = measure_later_epochs(setup)
        assert torch.equal(found, expected)
        yield Comparison(f"ImageNet, {name}", "images/s", rate, decoding)
