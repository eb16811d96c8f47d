"""What the benchmarks share: their data, and a daemon of their own."""

import argparse
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from gpufeed import transforms as T
from gpufeed._daemon import PROGRAM

MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def imagenet(dtype: str) -> dict[str, list[Any]]:
    """The usual training pipeline."""
    geometry = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    values = [T.ToDtype(dtype, scale=True), T.Normalize(MEAN, DEVIATION)]
    return {"image": [*geometry, *values, T.ChannelsFirst()]}


def parser_for(description: str | None, photos: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if photos:
        parser.add_argument("photos", type=Path, help="a folder of JPEG photographs")
        parser.add_argument("--files", type=int, default=60_000, help="copy them to so many files")
    parser.add_argument("output", type=Path, help="the folder for the results")
    return parser


def save(output: Path, name: str, results: object) -> None:
    text = json.dumps(results, indent=2)
    output.mkdir(parents=True, exist_ok=True)
    (output / f"{name}.json").write_text(text + "\n")
    print(name, text)


@contextlib.contextmanager
def copied(photos: Path, count: int) -> Iterator[Path]:
    """Real copies, so that the cache far outgrows a GPU's L2. Each photograph is a class."""
    originals = sorted(photos.iterdir())
    with tempfile.TemporaryDirectory() as folder:

        def fill_class(label: int) -> None:
            target = Path(folder, f"class-{label:04}")
            target.mkdir()
            for number in range(label, count, len(originals)):
                shutil.copyfile(originals[label], target / f"{number}.jpg")

        with ThreadPoolExecutor() as pool:
            list(pool.map(fill_class, range(min(count, len(originals)))))
        yield Path(folder)


def random_rows(path: Path, rows: int, row_bytes: int) -> Path:
    array = np.lib.format.open_memmap(path, "w+", np.uint8, (rows, row_bytes))
    generator = np.random.default_rng(0)
    for piece in np.array_split(array, 1 + array.size // 2**26):
        piece[:] = generator.integers(0, 256, piece.shape, np.uint8)
    array.flush()
    return path


def command(*arguments: str) -> str:
    return subprocess.run(
        [PROGRAM, *arguments], stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def status() -> Any:
    return json.loads(command("status", "--json"))


@contextlib.contextmanager
def daemon(*flags: str) -> Iterator[None]:
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, GPUFEED_SOCKET=f"{folder}/socket"),
    ):
        command("serve", "--detach", "--idle-exit", "600", *flags)
        try:
            yield
        finally:
            command("stop")


def cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_bytes(process: int, key: str = "VmRSS") -> int:
    """With the key "VmHWM", the most that there have been."""
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(key))


def settled(measure: Callable[[], Any]) -> Any:
    """The first value that stays the same for half a second."""
    value = measure()
    while True:
        time.sleep(0.5)
        value, last = measure(), value
        if value == last:
            return value


def endless(loader: Iterable[Any]) -> Iterator[Any]:
    return itertools.chain.from_iterable(itertools.repeat(loader))
