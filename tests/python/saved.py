"""What users save beside a model: loader states, with a source of each kind, and pickles.

As a program, it has today's release write them to a new archive.
"""

import json
import pickle
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import gpufeed
from gpufeed import transforms as T
from support import noise, save_megatron, save_nifti, save_scenes, save_zarr

ROWS = noise((6, 3), "int16")
CASES = [
    ("photos", {}),
    ("photos", {"mode": "gray"}),
    ("photos", {"exif": True}),
    ("photos", {"classes": ["dog", "cat"]}),
    ("photos/*/*.jpg", {}),
    ({"image": "photos/cat", "mask": "photos/dog"}, {}),
    ("rows.npz", {}),
    ("rows.npz", {"fields": ["second"]}),
    ("arrays", {"split": "train"}),
    ("arrays", {"stack": True}),
    ("rows.safetensors", {}),
    ("rows.h5", {}),
    ("rows.zarr", {}),
    ("volumes", {}),
    ("volumes", {"scaled": False}),
    ("photos.tar", {}),
    ("imagenet", {"split": "train"}),
    ("megatron.bin", {"window": 4, "stride": 2}),
    ("raw.bin", {"window": 3, "dtype": "uint16"}),
    ("table.csv", {}),
    ("table.csv", {"label": "kind"}),
    ("table.parquet", {"label": "kind"}),
]


def write_sources(folder):
    import h5py
    import pandas as pd
    from safetensors.numpy import save_file

    for kind in ("cat", "dog"):
        save_scenes(folder / "photos" / kind, 3, 8, 8)
    with tarfile.open(folder / "photos.tar", "w") as archive:
        archive.add(folder / "photos", "photos", filter=anonymous)
    (folder / "arrays").mkdir()
    for number, name in enumerate(["train-0", "train-1", "val-0"]):
        np.save(folder / "arrays" / name, ROWS + number)
        save_nifti(folder / "volumes" / f"{name}.nii", ROWS.reshape(2, 3, 3, 1) + number)
    arrays = {"first": ROWS, "second": ROWS + 1}
    np.savez(folder / "rows.npz", **arrays)
    save_file(arrays, folder / "rows.safetensors")
    with h5py.File(folder / "rows.h5", "w") as file:
        file.update(arrays)
    save_zarr(folder / "rows.zarr", ROWS, (4, 2))
    save_megatron(folder / "megatron", list(ROWS), 3)
    ROWS.tofile(folder / "raw.bin")
    table = pd.DataFrame(ROWS, columns=list("abc")).assign(kind=list("xyzxyz"))
    table.to_csv(folder / "table.csv", index=False)
    table.to_parquet(folder / "table.parquet")
    with tempfile.TemporaryDirectory() as records:
        writer = Path(__file__).with_name("tfrecord_cases.py")
        subprocess.run([sys.executable, writer, records], check=True)
        shutil.move(Path(records, "imagenet"), folder)


def loader_for(source, options, folder):
    if isinstance(source, dict):
        source = {name: folder / path for name, path in source.items()}
    else:
        source = folder / source
    return gpufeed.open(source, device="cpu", **options).loader(1, seed=5)


def indices(batches):
    return [int(batch.indices[0]) for batch in batches]


def save_case(source, options, folder):
    with loader_for(source, options, folder) as loader:
        batches = iter(loader)
        next(batches)
        state = loader.state_dict()
        return {"source": source, "options": options, "state": state, "rest": indices(batches)}


def objects():
    from gpufeed.sklearn import ToDevice

    dataset = gpufeed.open({"x": ROWS}, device="cpu")
    return {
        "chain": [T.RandomResizedCrop(8), T.RandomApply([T.Grayscale()]), T.MixUp(alpha=0.2)],
        "field": dataset.fields["x"],
        "stats": dataset.stats("x"),
        "step": ToDevice(dtype="float32").fit(dataset["x"]),
    }


def anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return member


def write_archive(path):
    with tempfile.TemporaryDirectory() as name, tarfile.open(path, "x:xz") as archive:
        folder = Path(name)
        write_sources(folder)
        cases = [save_case(source, options, folder) for source, options in CASES]
        (folder / "states.json").write_text(json.dumps(cases))
        (folder / "objects.pickle").write_bytes(pickle.dumps(objects()))
        archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    write_archive(sys.argv[1])
