"""A PyTorch process and a CuPy process read one folder of photographs, each in its own order."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier
from typing import Any

import numpy as np

import gpufeed
from common import command, copied, daemon, imagenet, parser_for, save, status

EPOCHS = 3
CLIENTS = {"torch": (1, 256), "cupy": (2, 100)}


def read(folder: Path, framework: str, start: Barrier) -> dict[str, Any]:
    seed, batch_size = CLIENTS[framework]
    chain = imagenet("float16")
    dataset = gpufeed.open(folder, device="cuda")
    loader = dataset.loader(batch_size, seed=seed, transforms=chain, framework=framework)

    start.wait()
    addresses = set()
    rates = []
    for _ in range(EPOCHS):
        began = time.perf_counter()
        order = []
        for batch in loader:
            order.append(batch.indices)
            for tensor in batch.values():
                addresses.add(tensor.data_ptr() if framework == "torch" else tensor.data.ptr)
        rates.append(round(len(dataset) / (time.perf_counter() - began)))
        assert (np.sort(np.concatenate(order)) == np.arange(len(dataset))).all()

    slots = loader.stats()["segments"]
    inside = [any(start <= at < start + size for start, size in slots) for at in addresses]
    return {
        "seed": seed,
        "batch_size": batch_size,
        "images_per_second": rates,
        "last_epoch_begins": order[0][:4].tolist(),
        "tensor_addresses": len(addresses),
        "of_which_in_mapped_slots": sum(inside),
    }


def main() -> None:
    arguments = parser_for(__doc__, photos=True).parse_args()
    with copied(arguments.photos, arguments.files) as folder, daemon():
        context = multiprocessing.get_context("spawn")
        with context.Manager() as manager, ProcessPoolExecutor(len(CLIENTS), context) as pool:
            start = manager.Barrier(len(CLIENTS))
            jobs = {name: pool.submit(read, folder, name, start) for name in CLIENTS}
            results = {framework: job.result() for framework, job in jobs.items()}
        print(command("status"))
        save(arguments.output, "sharing", {**results, "datasets": status()["datasets"]})


if __name__ == "__main__":
    main()
