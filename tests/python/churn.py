"""A client that does all that a client can, at random, and checks every value that it is given.

    python churn.py FOLDER DEVICE,... SEED THREADS STEPS

It prints "begun" when it starts, and at its end a JSON count of what it did and what was refused.
"""

import collections
import contextlib
import itertools
import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import gpufeed
from caching import assert_batch, rows, save, view, viewed_values
from gpufeed import transforms as T
from support import assert_same, noise, pillow_pixels, save_jpeg

# Each source's field. What it must give is in the file of its name with "expected-" in front.
SOURCES = {
    "small.npy": "data",
    "medium.npy": "data",
    "large.npy": "data",
    "small.npy.gz": "data",
    "large.npy.gz": "data",
    "fortran.npz": "data",
    "pictures": "image",
}
VIEWABLE = ["small.npy", "small.npy.gz"]
CROP = 16


def make_sources(folder):
    sizes = {"small": 3, "medium": 14, "large": 40, "fortran": 6}
    for seed, name in enumerate(SOURCES):
        if name == "pictures":
            paths = [
                save_jpeg(folder / name / f"{number:02}.jpg", noise((300, 300, 3), seed=number))
                for number in range(60)
            ]
            middle = slice(150 - CROP // 2, 150 + CROP // 2)
            array = np.stack([pillow_pixels(path)[middle, middle] for path in paths])
        else:
            array = rows(sizes[name.partition(".")[0]], seed)
        if name == "fortran.npz":
            np.savez_compressed(folder / name, data=np.asfortranarray(array))
        elif name != "pictures":
            save(folder / name, array)
        np.save(folder / f"expected-{name}.npy", array)


class Client:
    def __init__(self, folder, devices, seed):
        self.folder = folder
        self.devices = devices
        self.random = random.Random(seed)

    def open(self, names=tuple(SOURCES)):
        name = self.random.choice(names)
        dataset = gpufeed.open(self.folder / name, device=self.random.choice(self.devices))
        return dataset, SOURCES[name], np.load(self.folder / f"expected-{name}.npy", mmap_mode="r")

    def train(self):
        dataset, field, expected = self.open()
        transforms = {"image": [T.CenterCrop(CROP)]} if field == "image" else None
        batch_size = self.random.choice([1, 5, 16, 30])
        seed = self.random.randrange(1000)
        with dataset.loader(batch_size, seed=seed, transforms=transforms) as loader:
            for _ in range(self.random.randint(1, 3)):
                loader.set_epoch(self.random.randrange(5))
                for batch in itertools.islice(loader, self.random.choice([1, 4, 40])):
                    assert_batch(batch, expected, field)

    def glance(self):
        dataset, field, expected = self.open([name for name in SOURCES if name != "pictures"])
        row = self.random.randrange(len(dataset))
        assert_same(dataset[row][field], expected[row])

    def load(self):
        assert self.open()[0].load()["bad"] == []

    def view(self):
        dataset, field, expected = self.open(VIEWABLE)
        mapped = view(dataset, field)
        self.random.choice([self.load, self.drop])()
        assert_same(viewed_values(mapped), expected)

    def publish(self):
        array = rows(2, self.random.randrange(2))
        device = self.random.choice(self.devices)
        dataset = gpufeed.publish("churn", {"data": array}, device=device, replace=True)
        with dataset.loader(8) as loader:
            assert_batch(loader.peek(), array)

    def drop(self):
        with contextlib.suppress(gpufeed.NotFoundError):
            gpufeed.drop(self.random.choice(["churn", *(self.folder / name for name in SOURCES)]))

    def run(self, steps):
        actions = [self.train] * 5 + [self.glance, self.load, self.view, self.publish, self.drop]
        counts = collections.Counter()
        for action in self.random.choices(actions, k=steps):
            try:
                action()
                counts[action.__name__] += 1
            except (gpufeed.BudgetError, gpufeed.ViewError) as error:
                counts[f"refused {action.__name__}: {error}"] += 1
        return counts


def main(folder, devices, seed, threads, steps):
    clients = [
        Client(Path(folder), devices.split(","), f"{seed}-{thread}")
        for thread in range(int(threads))
    ]
    print("begun", flush=True)
    with ThreadPoolExecutor(len(clients)) as pool:
        counts = pool.map(lambda client: client.run(int(steps)), clients)
        print(json.dumps(sum(counts, collections.Counter())))


if __name__ == "__main__":
    main(*sys.argv[1:])
