"""Shuffled rows of a Zarr array that overflows the GPU: kept compressed there, or in pinned memory.

It needs zarr, and nvCOMP where the daemon finds it. The data is volumes of int16, smooth with some
grain in a ball and zero around it, as medical scans are.
"""

import json
import os
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from numpy.typing import NDArray

import gpufeed
from common import command, daemon, endless, parser_for, save, status
from suites.measuring import MIB, measure

SIDE = 48
DISTINCT = 64


def make_volumes() -> NDArray[np.int16]:
    generator = np.random.default_rng(0)
    z, y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    rates = generator.uniform(1, 4, (3, DISTINCT, 1, 1, 1))
    waves = 500 + 300 * np.sin(rates[0] * x) * np.cos(rates[1] * y + rates[2] * z)
    volumes: NDArray[Any] = (waves + generator.normal(0, 3, waves.shape)) * (
        x**2 + y**2 + z**2 < 0.8
    )
    return volumes.astype(np.int16)


def write_store(folder: Path, volumes: NDArray[np.int16], count: int) -> None:
    import numcodecs
    import zarr

    shape = volumes.shape[1:]
    options = {"chunks": (4, *shape), "compressors": numcodecs.Blosc(), "zarr_format": 2}
    array = zarr.create_array(folder, shape=(count, *shape), dtype=volumes.dtype, **options)
    for first in range(0, count, DISTINCT):
        array[first : first + DISTINCT] = volumes


def run(folder: Path, volumes: NDArray[np.int16], seconds: float) -> dict[str, Any]:
    dataset = gpufeed.open(folder, device="cuda")
    dataset.load()
    batches = endless(dataset.loader(64, framework="torch"))
    batch = next(batches)
    assert torch.equal(batch["data"].cpu(), torch.from_numpy(volumes[batch.indices % DISTINCT]))
    rate = measure(lambda: next(batches)["data"].nbytes, seconds)
    (cache,) = status()["datasets"]
    return {
        "codec": json.loads(command("inspect", str(folder), "--json"))["fields"][0]["gpu_codec"],
        "GB/s": sorted(round(run / 1e9, 1) for run in rate.runs),
        "MiB": {tier: cache[f"{tier}_bytes"] // MIB for tier in ("device", "host", "folder")},
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--mebibytes", type=int, default=8192, help="of the array, decoded")
    parser.add_argument("--seconds", type=float, default=1, help="of each run")
    arguments = parser.parse_args()

    size = arguments.mebibytes
    volumes = make_volumes()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        write_store(Path(folder), volumes, size * MIB // volumes.nbytes * DISTINCT)
        for host_name, host in (("ample", 2 * size), ("scarce", size // 4)):
            flags = f"--device-memory={size * 5 // 8}MiB", f"--host-memory={host}MiB"
            for name, environment in (("nvCOMP", {}), ("none", {"GPUFEED_NVCOMP": "0"})):
                with mock.patch.dict(os.environ, environment), daemon(*flags):
                    outcome = run(Path(folder), volumes, arguments.seconds)
                results[f"{host_name} host memory, {name}"] = outcome
    save(arguments.output, "gpu_codecs", results)


if __name__ == "__main__":
    main()
