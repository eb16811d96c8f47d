"""Whole training recipes with no trainer: ImageNet's with all its augmentation, and patches."""

from collections.abc import Iterator
from typing import Any

import torch
import torchvision
from torchvision.transforms import v2

import gpufeed
from common import DEVIATION, MEAN, endless
from gpufeed import transforms as T
from suites import peers
from suites.measuring import (
    Comparison,
    Rate,
    Setup,
    apart,
    daemon_leaving,
    measure,
    with_daemon_notes,
)
from suites.rows import measure_copy

BATCH_SIZE = 256
CLASSES = 1000
VOLUMES = (192, 240, 240, 155, 1)
PATCH = 96
PATCH_BATCH_SIZE = 16


def full_recipe(names: Any, *conversion: Any) -> list[Any]:
    """torchvision's own for ResNet-50. `names` is its module of transforms, or gpufeed's."""
    return [
        names.RandomResizedCrop(224),
        names.RandomHorizontalFlip(),
        names.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
        *conversion,
        names.Normalize(MEAN, DEVIATION),
        names.RandomErasing(0.1),
    ]


def mixes(names: Any) -> list[Any]:
    return [names.MixUp(alpha=0.2, num_classes=CLASSES), names.CutMix(num_classes=CLASSES)]


def check(images: torch.Tensor, labels: torch.Tensor) -> None:
    assert images.shape[1:] == (3, 224, 224)
    assert 0.5 < images.float().std() < 2
    assert torch.allclose(labels.sum(1).cpu(), torch.ones(len(labels)))
    assert labels.count_nonzero(1).max() <= 2


def measure_dataloader(setup: Setup) -> Rate:
    """Whole batches are mixed on the device."""
    chain = full_recipe(v2, v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True))
    dataset = torchvision.datasets.ImageFolder(setup.photos, v2.Compose(chain))
    loader = torch.utils.data.DataLoader(
        dataset,
        BATCH_SIZE // 4,
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=1 << 40),
        num_workers=peers.CORES,
        pin_memory=setup.device == "cuda",
        multiprocessing_context="fork",
    )
    mix = v2.RandomChoice(mixes(v2))
    batches = (mix(x.to(setup.device, non_blocking=True), y.to(setup.device)) for x, y in loader)
    check(*next(batches))
    return measure(lambda: sum(len(next(batches)[0]) for _ in range(peers.CORES)), setup.seconds)


def measure_recipe(setup: Setup) -> Rate:
    chain = [*full_recipe(T, T.ToDtype("float32", scale=True)), T.ChannelsFirst()]
    dataset = gpufeed.open(setup.photos, device=setup.device)
    dataset.load()
    loader = dataset.loader(
        BATCH_SIZE, transforms={"image": chain}, mix=mixes(T), framework="torch"
    )
    batches = endless(loader.tuples("image", "label"))
    rate = with_daemon_notes(
        lambda: measure(lambda: len(next(batches)[1]), setup.seconds), setup.photos, [setup.device]
    )
    check(*next(batches))
    return rate


def check_patch(patch: torch.Tensor, volume: torch.Tensor) -> None:
    """It must be some box of the volume, flipped along some axes."""
    corners = volume[: 1 - PATCH, : 1 - PATCH, : 1 - PATCH]
    for axes in ([], [0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]):
        flipped = patch.flip(axes).to(volume.dtype)
        for x, y, z in (corners == flipped[0, 0, 0]).nonzero().tolist():
            if torch.equal(volume[x : x + PATCH, y : y + PATCH, z : z + PATCH], flipped):
                return
    raise AssertionError("a patch is not from its volume")


def measure_patches(setup: Setup, volumes: torch.Tensor) -> Rate:
    """In gigabytes a second delivered."""
    dataset = gpufeed.publish("volumes", {"volume": volumes}, device=setup.device)
    chain = [T.RandomCrop(PATCH), T.RandomFlip(), T.ToDtype("float32"), T.ChannelsFirst()]
    with (
        dataset,
        dataset.loader(
            PATCH_BATCH_SIZE, num_samples=1 << 30, transforms={"volume": chain}, framework="torch"
        ) as loader,
    ):
        batches = iter(loader)
        rate = measure(lambda: next(batches)["volume"].nbytes, setup.seconds)
        batch = next(batches)
    for patch, index in zip(batch["volume"], batch.indices, strict=True):
        check_patch(patch[0], volumes[index, ..., 0])
    gpufeed.drop("volumes")
    return Rate(rate.times(1e-9).runs, {"patches/s": round(rate.median / (4 * PATCH**3))})


def compare(setup: Setup) -> Iterator[Comparison]:
    peer = {"DataLoader": apart(measure_dataloader, setup)} if setup.has_peers else {}
    with daemon_leaving(setup.device):
        yield Comparison("ImageNet's full recipe", "images/s", measure_recipe(setup), peer)
        if setup.device == "cpu":
            return
        copy = {"A copy": measure_copy(setup, torch.rand(1 << 28, device="cuda"))}
        ours = measure_patches(setup, torch.rand(VOLUMES, device="cuda"))
        yield Comparison("Patches of 96 x 96 x 96 floats", "GB/s", ours, copy)
        shorts = torch.randint(-(2**15), 2**15, VOLUMES, dtype=torch.int16, device="cuda")
        yield Comparison("The same, from int16", "GB/s", measure_patches(setup, shorts), copy)
