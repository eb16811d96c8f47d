"""Shuffled rows of arrays into PyTorch on the GPU, beside indexing a private copy there."""

from typing import Any

import torch

import gpufeed
from common import daemon, endless, parser_for, rates, save, status

# Floats in a row, rows in the dataset, and rows in a batch.
CASES = [(784, 600_000, 128), (4_000, 200_000, 256), (16_000, 50_000, 256), (37_500, 24_000, 256)]


def measure_private(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> dict[str, int]:
    picks: list[torch.Tensor] = []

    def step() -> int:
        if not picks:
            picks.extend(torch.randperm(len(x), device="cuda").split(batch_size))  # type: ignore[no-untyped-call]
        rows = picks.pop()
        return len((x[rows], y[rows])[1])

    return rates(step, torch.cuda.synchronize)


def measure_gpufeed(x: torch.Tensor, y: torch.Tensor, batch_size: int, *flags: str) -> Any:
    with daemon(*flags):
        dataset = gpufeed.publish("rows", {"x": x, "y": y})
        with dataset.loader(batch_size, framework="torch") as loader:
            batches = endless(loader)
            batch = next(batches)
            assert torch.equal(batch["x"], x[batch["y"]])
            found = rates(lambda: len(next(batches)["y"]), torch.cuda.synchronize)
            (cache,) = status()["datasets"]
    pinned = cache["host_bytes"] / (cache["host_bytes"] + cache["device_bytes"])
    return {**found, "share_on_host": round(pinned, 2)}


def main() -> None:
    arguments = parser_for(__doc__).parse_args()
    results = {}
    for width, length, batch_size in CASES:
        x = torch.rand((length, width), device="cuda")
        y = torch.arange(length, device="cuda")
        results[f"{batch_size} x {4 * width} bytes"] = {
            "private": measure_private(x, y, batch_size),
            "gpu": measure_gpufeed(x, y, batch_size),
            "mostly host": measure_gpufeed(x, y, batch_size, "--device-memory", str(x.nbytes // 4)),
        }
    save(arguments.output, "rows", results)


if __name__ == "__main__":
    main()
