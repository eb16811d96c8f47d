"""Eight trainers, each with its own settings and start, learn Fashion-MNIST from one cache.

They share the GPU if there is one, and else the CPU.
The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gpufeed
from gpufeed import transforms as T

# Learning rates and batch sizes. A trainer's seed is its place in the list.
TRIALS = [
    (0.005, 32),
    (0.01, 48),
    (0.015, 64),
    (0.02, 96),
    (0.03, 128),
    (0.04, 160),
    (0.05, 192),
    (0.06, 256),
]
TRANSFORMS = {"image": [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353)]}


def files_of(folder: Path, split: str) -> dict[str, Path]:
    return {
        "image": folder / f"{split}-images-idx3-ubyte.gz",
        "label": folder / f"{split}-labels-idx1-ubyte.gz",
    }


def train(seed: int, rate: float, batch_size: int, arguments: argparse.Namespace) -> str:
    # Here, so that the main process need not load it.
    import torch
    from torch import nn

    # The trainers share the cores.
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    training = gpufeed.open(files_of(arguments.data, "train"), device=arguments.device)
    test = gpufeed.open(files_of(arguments.data, "t10k"), device=arguments.device)
    loader = training.loader(batch_size, seed=seed, framework="torch", transforms=TRANSFORMS)

    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    model.to(loader.device)
    optimizer = torch.optim.SGD(model.parameters(), lr=rate, momentum=0.9)
    for _ in range(arguments.epochs):
        for batch in loader:
            logits = model(batch["image"])
            # A short last batch must not weigh as much as a full one.
            loss = nn.functional.cross_entropy(logits, batch["label"].long(), reduction="sum")
            optimizer.zero_grad()
            torch.autograd.backward(loss / batch_size)
            optimizer.step()

    correct = 0
    with torch.no_grad():
        for batch in test.loader(500, shuffle=False, framework="torch", transforms=TRANSFORMS):
            correct += int((model(batch["image"]).argmax(1) == batch["label"]).sum())
    return (
        f"seed {seed}, learning rate {rate:.3f}, batch size {batch_size:3}: "
        f"{correct / len(test):.1%} test accuracy on {loader.device}"
    )


def describe_cache(folder: Path) -> str:
    command = [sys.executable, "-m", "gpufeed", "status", "--json"]
    datasets = json.loads(subprocess.check_output(command))["datasets"]
    # The daemon may hold other data too.
    paths = {
        path.resolve() for split in ("train", "t10k") for path in files_of(folder, split).values()
    }
    ours = [dataset for dataset in datasets if Path(dataset["name"]).resolve() in paths]
    gpu, host, files, read = (
        sum(dataset[key] for dataset in ours)
        for key in ("device_bytes", "host_bytes", "file_bytes", "bytes_read")
    )
    return (
        f"one cache for all: {gpu:,} bytes on the GPU and {host:,} on the host, "
        f"after reading {read:,} bytes of {files:,} in the files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--device", help="cpu, cuda or cuda:N")
    parser.add_argument("--stagger", type=float, default=1, help="seconds between starts")
    arguments = parser.parse_args()

    # Trainers fork from one process that has loaded PyTorch, and what its optimizers import,
    # but has not started CUDA.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "torch._dynamo"])
    jobs = []
    for seed, (rate, batch_size) in enumerate(TRIALS):
        # A pool for each, so that a trainer's process ends with it and leaves the GPU.
        pool = ProcessPoolExecutor(1, context)
        jobs.append(pool.submit(train, seed, rate, batch_size, arguments))
        pool.shutdown(wait=False)
        time.sleep(arguments.stagger)
    for job in jobs:
        print(job.result(), flush=True)
    print(describe_cache(arguments.data))


if __name__ == "__main__":
    main()
