"""Keras's fit from gpufeed beside fit from NumPy arrays, in samples a second.

The back end is KERAS_BACKEND's. Fashion-MNIST is Zalando Research's.
"""

import os

# These are read on import. The daemon needs its part of the card.
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import argparse
import itertools
import statistics
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import gpufeed
from common import copied, daemon, save
from gpufeed import transforms as T
from gpufeed.keras import feed

TIMED_EPOCHS = 3


def convnet() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((28, 28), dtype="uint8"),
            layers.Rescaling(1 / 255),
            layers.Reshape((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, activation="softmax"),
        ]
    )


def resnet(classes: int) -> keras.Model:
    keras.config.set_dtype_policy("mixed_bfloat16")
    return keras.Sequential(
        [
            keras.Input((224, 224, 3), dtype="uint8"),
            layers.Rescaling(1 / 255),
            keras.applications.ResNet50(weights=None, classes=classes, classifier_activation=None),
            layers.Softmax(dtype="float32"),
        ]
    )


class Clock(keras.callbacks.Callback):
    def __init__(self) -> None:
        super().__init__()
        self.ends: list[float] = []

    def on_epoch_end(self, epoch: int, logs: dict[str, Any]) -> None:
        # Reading the loss waits for the epoch's last step.
        float(logs["loss"])
        self.ends.append(time.perf_counter())


def measure(model: keras.Model, samples: int, *data: Any, **options: Any) -> dict[str, int]:
    """The first epoch, which compiles, is not counted."""
    clock = Clock()
    model.fit(*data, epochs=1 + TIMED_EPOCHS, callbacks=[clock], verbose=0, **options)
    found = [round(samples / (end - start)) for start, end in itertools.pairwise(clock.ends)]
    return {"median": statistics.median_low(found), "least": min(found), "most": max(found)}


def compare(
    model: keras.Model, dataset: gpufeed.Dataset, batch_size: int, chain: list[Any]
) -> dict[str, Any]:
    """NumPy gets one epoch's finished batches, so only gpufeed decodes and crops as it is timed."""
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy")
    # A short last batch would only have the model compiled twice.
    with dataset.loader(batch_size, drop_last=True, transforms={"image": chain}) as loader:
        ready = [(batch["image"].numpy(), batch["label"].numpy()) for batch in loader]
        images, labels = map(np.concatenate, zip(*ready, strict=True))
        return {
            "device": loader.device,
            "samples": len(labels),
            "batch_size": batch_size,
            "numpy": measure(model, len(labels), images, labels, batch_size=batch_size),
            "gpufeed": measure(model, len(labels), feed(loader, "image", "label")),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("output", type=Path, help="the folder for the results")
    parser.add_argument("--files", type=int, default=2560, help="copy them to so many files")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()

    name = f"keras_fit_{keras.backend.backend()}"
    results: dict[str, Any] = {"backend": keras.backend.backend(), "keras": keras.__version__}
    with daemon(), copied(arguments.photos, arguments.files) as folder:
        fashion = gpufeed.open(
            {
                "image": arguments.data / "train-images-idx3-ubyte.gz",
                "label": arguments.data / "train-labels-idx1-ubyte.gz",
            }
        )
        results["convnet"] = compare(convnet(), fashion, arguments.batch_size, [])
        # Kept even if the far slower ResNet is interrupted.
        save(arguments.output, name, results)

        photos = gpufeed.open(folder)
        chain = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
        model = resnet(len(photos.classes or ()))
        results["resnet50"] = compare(model, photos, arguments.batch_size, chain)
    save(arguments.output, name, results)


if __name__ == "__main__":
    main()
