"""Small and huge datasets: the time to a first batch, and what a catalog costs."""

import functools
import mmap
import os
import random
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import gpufeed
from common import (
    copied,
    daemon,
    endless,
    imagenet,
    parser_for,
    random_rows,
    resident_bytes,
    save,
    status,
)

CLASSES = 1000


def milliseconds(work: Callable[[], object]) -> list[float]:
    """The median, least and most of 20 runs, after one that is not counted."""
    times = []
    for _ in range(21):
        began = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - began))
    return [round(pick(times[1:]), 1) for pick in (statistics.median, min, max)]


def warm_starts(photos: Path, device: str) -> dict[str, Any]:
    def first_batch(source: Any, batch_size: int, transforms: Any = None) -> None:
        with gpufeed.open(source, device=device) as dataset:
            next(iter(dataset.loader(batch_size, transforms=transforms)))

    with daemon(), copied(photos, 10_000) as folder:
        values = np.random.default_rng(0).integers(0, 256, (60_000, 28, 28), np.uint8)
        gpufeed.publish("rows", {"image": values, "label": values[:, 0, 0]}, device=device)
        gpufeed.open(folder, device=device).load()
        # The CPU's time goes to decoding, which is not what is measured here.
        batch_size = 8 if device == "cpu" else 256
        return {
            "published": milliseconds(lambda: first_batch("rows", 128)),
            "10000 files": milliseconds(
                lambda: first_batch(folder, batch_size, imagenet("bfloat16"))
            ),
            "images_in_a_batch": batch_size,
        }


def make_tree(root: Path, files: int) -> Path:
    """Empty files, named as ImageNet's are."""
    for label in range(CLASSES):
        folder = root / f"n{label:08}"
        folder.mkdir(parents=True)
        for number in range(files // CLASSES):
            os.close(os.open(f"{folder}/n{label:08}_{number}.JPEG", os.O_CREAT))
    return root


def multiply_tree(tree: Path, root: Path, times: int) -> Path:
    """Links to the class folders, since the kernel could not cache that many inodes."""
    root.mkdir()
    for copy in range(times):
        for folder in tree.iterdir():
            (root / f"{folder.name}{copy}").symlink_to(folder)
    return root


def catalogue(tree: Path, device: str) -> dict[str, Any]:
    """Another client takes batches all the while."""
    with daemon():
        other = gpufeed.publish("other", {"x": np.zeros((4096, 256), np.uint8)}, device=device)
        batches = endless(other.loader(64))
        next(batches)
        is_over = threading.Event()

        def longest_wait() -> float:
            longest = 0.0
            while not is_over.wait(0.001):
                began = time.perf_counter()
                next(batches)
                longest = max(longest, time.perf_counter() - began)
            return longest

        process = status()["pid"]
        before = resident_bytes(process)
        with ThreadPoolExecutor(1) as pool:
            waits = pool.submit(longest_wait)
            began = time.perf_counter()
            try:
                dataset = gpufeed.open(tree, device=device)
                seconds = time.perf_counter() - began
                loader = dataset.loader(64)
            finally:
                is_over.set()
        grown = resident_bytes(process, "VmHWM") - before
        tables = status()["datasets"][-1]["table_bytes"]
        loader.close()
    return {
        "files": len(dataset),
        "seconds": round(seconds, 2),
        "peak_resident_bytes_a_file": round(grown / len(dataset)),
        "table_bytes_a_file_with_a_loader": round(tables / len(dataset)),
        "other_clients_longest_wait_ms": round(1000 * waits.result(), 1),
    }


def sparse_rows(path: Path, device: str) -> dict[str, Any]:
    rows = 5_000_000_000
    np.lib.format.open_memmap(path, "w+", np.uint8, (rows,))
    with daemon("--host-memory", "256M", "--device-memory", "256M"):
        began = time.perf_counter()
        batches = iter(gpufeed.open(path, device=device).loader(256))
        indices = [next(batches).indices]
        seconds = time.perf_counter() - began
        indices += [next(batches).indices for _ in range(199)]
        now = status()
        return {
            "rows": rows,
            "first_batch_seconds": round(seconds, 2),
            "distinct_of_51200": len(np.unique(indices)),
            "share_past_2**32": round(float((np.array(indices) >= 2**32).mean()), 3),
            "table_bytes": now["datasets"][0]["table_bytes"],
            "peak_resident_bytes": resident_bytes(now["pid"], "VmHWM"),
        }


def forget_pages(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def from_storage(path: Path, device: str) -> dict[str, int]:
    """Shuffled rows that no cache holds, beside 64 threads that read the same at random."""
    rows, row_bytes, threads = 32 << 10, 128 << 10, 64
    random_rows(path, rows, row_bytes)

    def read_directly(file: int, places: list[int]) -> None:
        buffer = mmap.mmap(-1, row_bytes)
        for place in places:
            os.preadv(file, [buffer], place * row_bytes)

    forget_pages(path)
    places = random.Random(0).sample(range(rows), rows)
    file = os.open(path, os.O_RDONLY | os.O_DIRECT)
    began = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        shares = (places[first::threads] for first in range(threads))
        list(pool.map(functools.partial(read_directly, file), shares))
    seconds = {"direct reads": time.perf_counter() - began}
    os.close(file)

    forget_pages(path)
    with daemon("--host-memory", "1G", "--device-memory", "1G"):
        began = time.perf_counter()
        for _ in gpufeed.open(path, device=device).loader(256):
            pass
        seconds["gpufeed"] = time.perf_counter() - began
    return {name: round(rows * row_bytes / spent / 1e6) for name, spent in seconds.items()}


def main() -> None:
    parser = parser_for(__doc__, photos=True)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cuda")
    parser.set_defaults(files=1_300_000)
    arguments = parser.parse_args()
    device = arguments.device

    results: dict[str, Any] = {"device": device}
    results["open_and_first_batch_ms"] = warm_starts(arguments.photos, device)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results["sparse"] = sparse_rows(folder / "sparse.npy", device)
        results["from_storage_MB_per_second"] = from_storage(folder / "rows.npy", device)
        tree = make_tree(folder / "tree", arguments.files)
        trees = [tree, multiply_tree(tree, folder / "tenfold", 10)]
        results["catalogs"] = [catalogue(one, device) for one in trees]
    save(arguments.output, "scale", results)


if __name__ == "__main__":
    main()
