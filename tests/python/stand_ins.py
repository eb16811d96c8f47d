"""The files and the names that the docs' code takes for granted, as small as they can be."""

import gzip
import importlib
import shutil
import struct

import numpy as np
from PIL import Image

import gpufeed
from support import noise, save_scenes

DIGITS = noise((12, 28, 28))
LABELS = np.arange(12) % 3


def make_files(folder):
    for name in ("cat", "dog"):
        save_scenes(folder / "photos" / name, 5, 32, 32)
        (folder / "spectrograms" / name).mkdir(parents=True)
        np.save(folder / "spectrograms" / name / "0001.npy", noise((4, 6), "float32"))
    shutil.copytree(folder / "photos", folder / "data/imagenet/train")
    shutil.copytree(folder / "photos", folder / "data/photos")
    save_scenes(folder / "new", 2, 32, 32)
    (folder / "masks").mkdir()
    for path in save_scenes(folder / "images", 2, 32, 32):
        Image.fromarray(noise((32, 32)) % 3).save(folder / "masks" / f"{path.stem}.png")

    np.savez(folder / "mnist.npz", x_train=DIGITS, y_train=LABELS)
    np.savez(folder / "measurements.npz", X=noise((40, 8), "float32") / 100, y=np.arange(40) % 2)
    for name, array in (("images-idx3", DIGITS), ("labels-idx1", LABELS.astype(np.uint8))):
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        (folder / f"train-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    noise(3000, "uint16").tofile(folder / "train.bin")
    for name in ("train.csv", "test.csv"):
        (folder / name).write_text("size,color,kind\n1.5,red,apple\n2.5,green,pear\n")


def _keras_model(meta=None):
    import keras

    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten()]
    if meta:
        layers.insert(0, keras.Input(meta["X_shape_"][1:]))
    model = keras.Sequential([*layers, keras.layers.Dense(2, activation="softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    return model


def _network():
    from torch import nn

    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))


def _lightning_module():
    import lightning
    import torch

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def training_step(self, batch):
            return self.weight * batch["image"].float().mean()

        validation_step = training_step

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    return Module()


def _trainer():
    import lightning

    return lightning.Trainer(accelerator="cpu", fast_dev_run=True)


def _step(images, labels):
    assert images.shape[0] == labels.shape[0] > 0


def _jitted_step():
    import jax

    return jax.jit(lambda state, batch: state + batch["image"].mean())


def _kernel():
    import cupy

    code = 'extern "C" __global__ void copy(const float *from, float *to) { *to = *from; }'
    return cupy.RawKernel(code, "copy")


def _dataset():
    rows = {"features": noise((120, 64), "float32"), "volume": noise((120, 2, 2, 2), "float32")}
    return gpufeed.open({**rows, "label": np.arange(120) % 2})


def _scans():
    shape = (1, 96, 96, 96, 1)
    return gpufeed.open({"volume": np.zeros(shape, "int16"), "mask": np.ones(shape, "uint8")})


_MAKERS = {
    "gpufeed": lambda: gpufeed,
    "T": lambda: gpufeed.transforms,
    "x_train": lambda: DIGITS,
    "y_train": lambda: LABELS % 2,
    "ds": _dataset,
    "labels": lambda: np.arange(120) % 2,
    "train": lambda: gpufeed.open("photos"),
    "photos": lambda: "photos",
    "scans": _scans,
    "table": lambda: {"path": ["new/0000.jpg", "new/0001.jpg"], "breed": ["pug", "collie"]},
    "step": lambda: _step,
    "train_step": lambda: _step,
    "model": _keras_model,
    "build_model": lambda: _keras_model,
    "grid": lambda: {"kerasclassifier__verbose": [0]},
    "network": _network,
    "module": _lightning_module,
    "trainer": _trainer,
    "validation_loader": lambda: gpufeed.open("photos").loader(4, framework="torch"),
    "state": lambda: 0.0,
    "jitted_step": _jitted_step,
    "kernel": _kernel,
    "blocks": lambda: (1,),
    "threads": lambda: (1,),
    "results": lambda: importlib.import_module("cupy").zeros(1, "float32"),
}


class Names(dict):
    """A page's globals. A stand-in is made anew for each use, and only if the page has none."""

    def __missing__(self, name):
        return _MAKERS[name]()
