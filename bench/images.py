"""The ImageNet training pipeline into PyTorch, in images a second, beside PyTorch's DataLoader."""

import os
import time
from pathlib import Path
from typing import Any

import torch
import torchvision
from torchvision.transforms import v2

import gpufeed
from common import (
    IMAGENET,
    copied,
    cpu_seconds,
    daemon,
    endless,
    parser_for,
    rates,
    save,
    status,
)

BATCH_SIZE = 256


def wait_for_gpu() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def measure_gpufeed(folder: Path, device: str, *flags: str) -> dict[str, Any]:
    with daemon(*flags):
        began = time.perf_counter()
        dataset = gpufeed.open(folder, device=device)
        with dataset.loader(BATCH_SIZE, transforms=IMAGENET, framework="torch") as loader:
            for _ in loader:
                pass
            first_epoch = len(dataset) / (time.perf_counter() - began)

            process = status()["pid"]
            batches = endless(loader)
            began, spent = time.perf_counter(), cpu_seconds(process)
            warm = rates(lambda: len(next(batches)["label"]), wait_for_gpu)
            cores = (cpu_seconds(process) - spent) / (time.perf_counter() - began)
            (cache,) = status()["datasets"]
    return {
        "first_epoch": round(first_epoch),
        "warm": warm,
        "daemon_cores": round(cores, 2),
        **{key: cache[key] for key in ("device_bytes", "host_bytes", "file_bytes", "bytes_read")},
    }


def measure_dataloader(folder: Path) -> dict[str, Any]:
    """With a worker on each core, and the conversion and normalisation left out in its favour."""
    chain = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    dataset = torchvision.datasets.ImageFolder(folder, chain)
    workers = len(os.sched_getaffinity(0))
    loader = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=workers)
    began = time.perf_counter()
    for _ in loader:
        pass
    return {"epoch": round(len(dataset) / (time.perf_counter() - began)), "workers": workers}


def main() -> None:
    parser = parser_for(__doc__, photos=True)
    parser.add_argument("--gpu-only", action="store_true")
    arguments = parser.parse_args()
    results = {}
    with copied(arguments.photos, arguments.files) as folder:
        if not arguments.gpu_only:
            results["DataLoader"] = measure_dataloader(folder)
            results["cpu"] = measure_gpufeed(folder, "cpu")
        if torch.cuda.is_available():
            wait_for_gpu()
            results["gpu"] = measure_gpufeed(folder, "cuda")
            budget = str(results["gpu"]["device_bytes"] * 2 // 3)
            results["gpu and pinned"] = measure_gpufeed(folder, "cuda", "--device-memory", budget)
    save(arguments.output, "images", results)


if __name__ == "__main__":
    main()
