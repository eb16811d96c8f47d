"""What a package must be able to do: open a folder of JPEGs, and serve an epoch of them.

Usage: main_job.py FOLDER, which it makes. It prints the socket of the daemon that served it.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import gpufeed
from gpufeed._daemon import connect

folder = Path(sys.argv[1])
paths = [folder / name / f"{number}.jpg" for name in ("cat", "dog") for number in range(10)]
generator = np.random.default_rng(0)
for path in paths:
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(generator.integers(0, 256, (48, 64, 3), np.uint8)).save(path)
pixels = np.stack([np.asarray(Image.open(path)) for path in paths])

seen = []
with gpufeed.open(folder) as dataset, dataset.loader(8) as loader:
    for batch in loader:
        assert np.array_equal(batch["image"].numpy(), pixels[batch.indices])
        assert np.array_equal(batch["label"].numpy(), batch.indices // 10)
        seen.extend(batch.indices)
assert sorted(seen) == list(range(len(paths)))
print(connect().socket)
