"""A grid search over a scaler, PCA and a network, whose workers share one cached Fashion-MNIST.

On a GPU the features stay there, in CuPy arrays, from the cache to the network.
The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
"""

import os

# These are read on import, here and in the workers, which must leave the card to each other.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ.setdefault("KERAS_BACKEND", "jax")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

import argparse
import contextlib
import json
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import keras
import sklearn
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import gpufeed
from gpufeed.sklearn import KerasClassifier, ToDevice


def flatten(images: Any) -> Any:
    return images.reshape(len(images), -1)


def network(width: int, meta: dict[str, Any]) -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((meta["n_features_in_"],)),
            keras.layers.Dense(width, activation="relu"),
            keras.layers.Dense(meta["n_classes_"], activation="softmax"),
        ]
    )


def pipeline(epochs: int) -> Pipeline:
    classifier = KerasClassifier(
        network,
        loss="sparse_categorical_crossentropy",
        optimizer="adam",
        batch_size=256,
        epochs=epochs,
        random_state=0,
        verbose=0,
    )
    return Pipeline(
        [
            ("device", ToDevice(dtype="float32")),
            ("flatten", FunctionTransformer(flatten)),
            ("scaler", StandardScaler(copy=False)),
            ("pca", PCA(svd_solver="covariance_eigh")),
            ("network", classifier),
        ]
    )


@contextlib.contextmanager
def watching_memory() -> Iterator[None]:
    """Prints the most that the fullest card held, for all of its processes together."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    done = threading.Event()

    def watch() -> int:
        peak = 0
        while not done.wait(0.1):
            peak = max(peak, *map(int, subprocess.check_output(query).split()))
        return peak

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    print(f"peak GPU memory: {watcher.result()} MiB")


def describe_cache(path: Path) -> str:
    command = [sys.executable, "-m", "gpufeed", "status", "--json"]
    datasets = json.loads(subprocess.check_output(command))["datasets"]
    (cache,) = (entry for entry in datasets if entry["name"] == str(path))
    gpu, host = (cache[key] / 2**20 for key in ("device_bytes", "host_bytes"))
    return f"cache: {gpu:.1f} MiB on the GPU and {host:.1f} MiB on the host"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--components", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--widths", type=int, nargs="+", default=[64, 256])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--samples", type=int, help="use only the first so many")
    arguments = parser.parse_args()

    images = (arguments.data / "train-images-idx3-ubyte.gz").resolve()
    labels = arguments.data / "train-labels-idx1-ubyte.gz"
    dataset = gpufeed.open({"image": images, "label": labels})
    x = dataset["image"][: arguments.samples]
    y = dataset["label"][: arguments.samples].numpy()

    search = GridSearchCV(
        pipeline(arguments.epochs),
        {"pca__n_components": arguments.components, "network__model__width": arguments.widths},
        cv=arguments.folds,
        n_jobs=arguments.jobs,
        refit=False,
        error_score="raise",
    )
    watching = contextlib.nullcontext() if dataset.device == "cpu" else watching_memory()
    with watching, sklearn.config_context(array_api_dispatch=True):
        began = time.perf_counter()
        search.fit(x, y)
        seconds = time.perf_counter() - began

    print(f"best parameters: {search.best_params_}")
    print(f"accuracy: {search.best_score_:.4f}")
    print(f"search: {seconds:.1f} s with {arguments.jobs} jobs on {dataset.device}")
    print(describe_cache(images))


if __name__ == "__main__":
    main()
