"""How far decoded and resized photographs are from Pillow's, on each device."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import gpufeed
from common import daemon, parser_for, save
from gpufeed import transforms as T

SIZES = {"decoded": None, "224 x 224": (224, 224), "700 x 900": (700, 900)}


def compare(photos: Path, device: str, size: tuple[int, int] | None) -> dict[str, Any]:
    dataset = gpufeed.open(photos, device=device)
    loader = dataset.loader(
        1, shuffle=False, transforms={"image": [T.Resize(size)] if size else []}
    )
    largest, means = [], []
    for name, batch in zip(dataset.names or (), loader, strict=True):
        image = Image.open(name).convert("RGB")
        image = image.resize((size[1], size[0]), Image.Resampling.BILINEAR) if size else image
        difference = np.abs(batch["image"].numpy()[0].astype(int) - np.asarray(image))
        largest.append(int(difference.max()))
        means.append(float(difference.mean()))
    return {
        "photographs": len(largest),
        "identical": largest.count(0),
        "largest_difference": max(largest),
        "largest_mean": round(max(means), 3),
    }


def main() -> None:
    arguments = parser_for(__doc__, photos=True).parse_args()
    with daemon():
        devices = sorted({"cpu", gpufeed.open(arguments.photos).device})
        results = {
            f"{name}, {device}": compare(arguments.photos, device, size)
            for device in devices
            for name, size in SIZES.items()
        }
    save(arguments.output, "pixels", results)


if __name__ == "__main__":
    main()
