"""Two trainers learn Fashion-MNIST from one cached copy of it.

The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from torch import nn

import gpufeed
from gpufeed import transforms as T

TRAINERS = {"first": {"seed": 1, "batch_size": 128}, "second": {"seed": 2, "batch_size": 200}}
TRANSFORMS = {
    "image": [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353), T.ChannelsFirst()],
    "label": [T.ToDtype("int64")],
}


def open_split(folder: Path, split: str) -> gpufeed.Dataset:
    return gpufeed.open(
        {
            "image": folder / f"{split}-images-idx3-ubyte.gz",
            "label": folder / f"{split}-labels-idx1-ubyte.gz",
        }
    )


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 5, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def train(name: str, folder: Path, epochs: int) -> str:
    seed, batch_size = TRAINERS[name]["seed"], TRAINERS[name]["batch_size"]
    torch.manual_seed(seed)
    torch.set_num_threads(max(len(os.sched_getaffinity(0)) // len(TRAINERS), 1))
    training, test = open_split(folder, "train"), open_split(folder, "t10k")
    loader = training.loader(batch_size, seed=seed, transforms=TRANSFORMS, framework="torch")
    model = network().to(loader.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    for epoch in range(epochs):
        began = time.perf_counter()
        for batch in loader:
            loss = nn.functional.cross_entropy(model(batch["image"]), batch["label"])
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        print(f"{name} trainer: epoch {epoch + 1}, loss {loss.item():.3f}", flush=True)
        rate = len(training) / (time.perf_counter() - began)

    with torch.no_grad():
        batches = test.loader(1000, shuffle=False, transforms=TRANSFORMS, framework="torch")
        right = sum(int((model(x).argmax(1) == y).sum()) for x, y in batches.tuples(*TRANSFORMS))
    return (
        f"{name} trainer: {right / len(test):.1%} test accuracy, "
        f"{rate:,.0f} samples/s in its last epoch, on {loader.device}"
    )


def command(*arguments: str) -> str:
    line = [sys.executable, "-m", "gpufeed", *arguments]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe_cache() -> str:
    datasets = json.loads(command("status", "--json"))["datasets"]
    gpu, host, files, read = (
        sum(dataset[key] for dataset in datasets) / 2**20
        for key in ("device_bytes", "host_bytes", "file_bytes", "bytes_read")
    )
    return (
        f"one cache for both: {gpu:.1f} MiB on the GPU and {host:.1f} MiB on the host, "
        f"after reading {read:.1f} MiB of {files:.1f} MiB of files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=3, choices=range(1, 101), metavar="N")
    arguments = parser.parse_args()

    # A daemon of its own, so that the figures are these trainers' alone.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUFEED_SOCKET"] = f"{folder}/socket"
        command("serve", "--detach", "--idle-exit", "60")
        try:
            with ProcessPoolExecutor(len(TRAINERS), multiprocessing.get_context("spawn")) as pool:
                jobs = [
                    pool.submit(train, name, arguments.data, arguments.epochs) for name in TRAINERS
                ]
                results = [job.result() for job in jobs]
            print("", *results, describe_cache(), sep="\n")
        finally:
            command("stop")


if __name__ == "__main__":
    main()
