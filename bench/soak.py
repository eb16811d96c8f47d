"""The daemon's resident memory beside its budget, while clients come and go over too much data."""

import gzip
import random
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gpufeed
from common import copied, daemon, imagenet, parser_for, random_rows, resident_bytes, save, status

BUDGET = 512 << 20
CLIENTS = 4


def come_and_go(sources: list[Path], device: str, seed: int, until: float) -> int:
    choices = random.Random(seed)
    batches = 0
    while time.monotonic() < until:
        source = choices.choice(sources)
        with gpufeed.open(source, device=device) as dataset:
            loader = dataset.loader(
                choices.choice([16, 64, 128]),
                seed=choices.getrandbits(32),
                num_samples=choices.randint(1, 4000),
                transforms=imagenet("bfloat16") if source.is_dir() else None,
            )
            with loader:
                batches += sum(1 for _ in loader)
        values = np.full((choices.randint(1, 1000), 4096), batches % 256, np.uint8)
        gpufeed.publish(f"client {seed}", {"data": values}, device=device, replace=True)
    return batches


def main() -> None:
    parser = parser_for(__doc__, photos=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.add_argument("--minutes", type=int, default=10)
    parser.set_defaults(files=4000)
    arguments = parser.parse_args()

    flags = ("--host-memory", str(BUDGET), "--device-memory", str(BUDGET))
    with (
        copied(arguments.photos, arguments.files) as photos,
        tempfile.TemporaryDirectory() as folder,
        daemon(*flags, "--cache-dir", folder),
        ThreadPoolExecutor(CLIENTS) as pool,
    ):
        large = random_rows(Path(folder, "large.npy"), 8000, 100_000)
        small = random_rows(Path(folder, "small.npy"), 60_000, 784)
        packed = Path(folder, "small.npy.gz")
        with small.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)

        began = time.monotonic()
        until = began + 60 * arguments.minutes
        sources = [photos, large, small, packed]
        clients = [
            pool.submit(come_and_go, sources, arguments.device, seed, until)
            for seed in range(CLIENTS)
        ]
        process = status()["pid"]
        peaks = [0] * arguments.minutes
        while (now := time.monotonic()) < until:
            minute = int(now - began) // 60
            peaks[minute] = max(peaks[minute], resident_bytes(process) >> 20)
            time.sleep(0.05)
        results = {
            "device": arguments.device,
            "batches": sum(client.result() for client in clients),
            "budget_MiB": BUDGET >> 20,
            "most_resident_MiB_in_each_minute": peaks,
            "peak_resident_MiB": resident_bytes(process, "VmHWM") >> 20,
        }
    save(arguments.output, "soak", results)


if __name__ == "__main__":
    main()
