"""How soon a loader is fed again after `kill -9` of a daemon that has a descriptor store."""

import itertools
import os
import signal
import statistics
import time
from typing import Any

import numpy as np

import gpufeed
from common import copied, endless, imagenet, parser_for, save, status
from gpufeed._daemon import PROGRAM
from manager import Manager


def measure(manager: Manager, dataset: gpufeed.Dataset) -> float:
    """To the first batch that the new daemon makes, which must be the one that is due."""
    options: dict[str, Any] = {"transforms": imagenet("float16")}
    with dataset.loader(256, **options) as loader, dataset.loader(256, **options) as unbroken:
        batches = endless(loader)
        expected = [
            batch["image"].numpy()[::32].copy() for batch in itertools.islice(endless(unbroken), 16)
        ]
        held = batch = next(batches)
        place = 0
        began = time.perf_counter()
        manager.end(signal.SIGKILL)
        manager.start()
        while not loader.stats()["reconnections"]:
            batch = next(batches)
            place += 1
        seconds = time.perf_counter() - began
        assert np.array_equal(held["image"].numpy()[::32], expected[0])
        assert np.array_equal(batch["image"].numpy()[::32], expected[place])
        return seconds


def main() -> None:
    parser = parser_for(__doc__, photos=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    arguments = parser.parse_args()

    manager = Manager(str(PROGRAM))
    os.environ["GPUFEED_SOCKET"] = manager.socket
    manager.start()
    try:
        with copied(arguments.photos, arguments.files) as folder:
            dataset = gpufeed.open(folder, device=arguments.device)
            dataset.load()
            runs = [round(measure(manager, dataset), 2) for _ in range(3)]
            (cache,) = status()["datasets"]
    finally:
        manager.end(signal.SIGTERM)
        manager.close()
    figures = {key: cache[key] for key in ("device_bytes", "host_bytes", "bytes_read")}
    save(arguments.output, "restart", {"seconds": statistics.median(runs), "runs": runs, **figures})


if __name__ == "__main__":
    main()
