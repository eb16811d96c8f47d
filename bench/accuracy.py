"""One network and one recipe, trained from gpufeed and from a DataLoader, with several seeds.

The data is Zalando Research's Fashion-MNIST, from the package dataset-fashion-mnist. It fails if
the two mean accuracies are more than three standard errors apart. A third set of runs, with no
augmentation, shows how far a recipe can move them.
"""

import math
import multiprocessing
import os
import statistics
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision.transforms import v2

import gpufeed
from common import daemon, parser_for, save
from gpufeed import transforms as T

BATCH_SIZE = 128
Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


def open_split(folder: Path, split: str) -> gpufeed.Dataset:
    images = folder / f"{split}-images-idx3-ubyte.gz"
    return gpufeed.open({"image": images, "label": folder / f"{split}-labels-idx1-ubyte.gz"})


def conversion(names: Any) -> list[Any]:
    return [names.ToDtype(torch.float32, scale=True), names.Normalize([0.286], [0.353])]


def recipe(names: Any) -> list[Any]:
    """`names` is torchvision's module of transforms, or gpufeed's."""
    return [
        names.RandomCrop(28, padding=2),
        names.RandomHorizontalFlip(),
        names.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR),
        *conversion(names),
        names.RandomErasing(0.25),
    ]


def mixes(names: Any) -> list[Any]:
    return [names.MixUp(alpha=0.2, num_classes=10), names.CutMix(num_classes=10)]


def from_gpufeed(dataset: gpufeed.Dataset, chain: list[Any], **options: Any) -> Batches:
    chains = {"image": [*chain, T.ChannelsFirst()]}
    loader = dataset.loader(BATCH_SIZE, transforms=chains, framework="torch", **options)
    return loader.tuples("image", "label")


def from_dataloader(dataset: gpufeed.Dataset) -> Batches:
    images = torch.from_numpy(dataset["image"].numpy())[:, None]
    labels = torch.from_numpy(dataset["label"].numpy()).long()
    chain = v2.Compose(recipe(v2))
    mix = v2.RandomChoice(mixes(v2))

    def collate(samples: list[Any]) -> Any:
        augmented = [(chain(image), label) for image, label in samples]
        return mix(*torch.utils.data.default_collate(augmented))

    samples = torch.utils.data.TensorDataset(images, labels)
    return torch.utils.data.DataLoader(samples, BATCH_SIZE, shuffle=True, collate_fn=collate)


def make_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 32), (32, 64)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)]
        layers += [nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(64 * 49, 128), nn.ReLU(), nn.Linear(128, 10)
    )


def train(folder: Path, epochs: int, source: str, seed: int) -> float:
    """Returns the accuracy on the test set, in percent."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    dataset = open_split(folder, "train")
    network = make_network().to(dataset.device)
    if source == "DataLoader":
        batches = from_dataloader(dataset)
    elif source == "gpufeed":
        batches = from_gpufeed(dataset, recipe(T), mix=mixes(T), seed=seed)
    else:
        batches = from_gpufeed(dataset, conversion(T), seed=seed)

    optimizer = torch.optim.AdamW(network.parameters())
    steps = epochs * math.ceil(len(dataset) / BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for _ in range(epochs):
        for images, labels in batches:
            scores = network(images.to(dataset.device))
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(scores, labels.to(dataset.device)))
            optimizer.step()
            schedule.step()

    network.eval()
    test = open_split(folder, "t10k")
    with torch.no_grad():
        tests = from_gpufeed(test, conversion(T))
        right = sum(int((network(images).argmax(1) == labels).sum()) for images, labels in tests)
    return 100 * right / len(test)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()

    run = partial(train, arguments.data, arguments.epochs)
    cores = len(os.sched_getaffinity(0))
    with daemon(), ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        begun = {
            source: pool.map(partial(run, source), range(arguments.seeds))
            for source in ("DataLoader", "gpufeed", "no augmentation")
        }
        runs = {source: list(accuracies) for source, accuracies in begun.items()}
    results = {
        source: {"mean": statistics.mean(each), "deviation": statistics.stdev(each), "runs": each}
        for source, each in runs.items()
    }
    save(arguments.output, "accuracy", results)
    ours, theirs = runs["gpufeed"], runs["DataLoader"]
    noise = math.sqrt((statistics.variance(ours) + statistics.variance(theirs)) / arguments.seeds)
    assert abs(statistics.mean(ours) - statistics.mean(theirs)) <= 3 * noise


if __name__ == "__main__":
    main()
