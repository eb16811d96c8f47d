"""A small convnet as a scikit-learn classifier, fitted from NumPy arrays or from gpufeed's cache.

The data is Zalando Research's Fashion-MNIST, from Debian's and Ubuntu's dataset-fashion-mnist.
"""

import os

# These are read on import.
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import argparse
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers

import gpufeed
from gpufeed.sklearn import KerasClassifier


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


def load(split: str, arguments: argparse.Namespace) -> tuple[Any, Any]:
    dataset = gpufeed.open(
        {
            "image": arguments.data / f"{split}-images-idx3-ubyte.gz",
            "label": arguments.data / f"{split}-labels-idx1-ubyte.gz",
        }
    )
    images = dataset["image"][: arguments.samples]
    labels = dataset["label"][: arguments.samples].numpy()
    return images.numpy() if arguments.source == "numpy" else images, labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--source", choices=("numpy", "gpufeed"), default="gpufeed")
    parser.add_argument("--epochs", type=int, default=15, choices=range(2, 1001), metavar="N")
    parser.add_argument("--samples", type=int, help="use only the first so many")
    arguments = parser.parse_args()

    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    classifier = KerasClassifier(
        convnet,
        loss="sparse_categorical_crossentropy",
        optimizer="adam",
        batch_size=128,
        epochs=arguments.epochs,
        fit__callbacks=[clock],
        verbose=0,
    )
    images, labels = load("train", arguments)
    began = time.perf_counter()
    classifier.fit(images, labels)

    print(f"fit from {arguments.source}: {time.perf_counter() - began:.2f} s")
    print(f"an epoch after the first: {np.median(np.diff(ends)):.3f} s")
    print(f"accuracy: {classifier.score(*load('t10k', arguments)):.4f}")


if __name__ == "__main__":
    main()
