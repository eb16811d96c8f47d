"""Two Keras trainers learn Fashion-MNIST from one cached copy of it.

The data is Zalando Research's, from Debian's and Ubuntu's package dataset-fashion-mnist.
Keras runs on PyTorch, unless KERAS_BACKEND says otherwise.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gpufeed
from gpufeed import transforms as T

TRAINERS = {"first": {"seed": 1, "batch_size": 200}, "second": {"seed": 2, "batch_size": 250}}
TRANSFORMS = {"image": [T.ToDtype("float32", scale=True), T.Normalize(0.286, 0.353)]}


def open_split(folder: Path, split: str) -> gpufeed.Dataset:
    return gpufeed.open(
        {
            "image": folder / f"{split}-images-idx3-ubyte.gz",
            "label": folder / f"{split}-labels-idx1-ubyte.gz",
        }
    )


def train(name: str, folder: Path, epochs: int) -> str:
    # Here, so that only the trainers load a framework, and with the settings that main has made.
    import keras

    seed, batch_size = TRAINERS[name]["seed"], TRAINERS[name]["batch_size"]
    training, test = open_split(folder, "train"), open_split(folder, "t10k")
    loader = training.loader(batch_size, seed=seed, transforms=TRANSFORMS)

    keras.utils.set_random_seed(seed)
    model = keras.Sequential(
        [
            keras.Input((28, 28)),
            keras.layers.Flatten(),
            keras.layers.Dense(256, activation="relu"),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(10),
        ]
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    schedule = keras.optimizers.schedules.CosineDecay(3e-3, epochs * len(loader))
    model.compile(keras.optimizers.Adam(schedule), loss, metrics=["accuracy"])

    times = [time.perf_counter()]

    def report(epoch: int, logs: dict[str, float]) -> None:
        times.append(time.perf_counter())
        print(f"{name} trainer: epoch {epoch + 1}, loss {logs['loss']:.3f}", flush=True)

    model.fit(
        gpufeed.keras.feed(loader, "image", "label"),
        epochs=epochs,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=report)],
        verbose=0,
    )
    rate = len(training) / (times[-1] - times[-2])

    batches = test.loader(1000, shuffle=False, transforms=TRANSFORMS)
    _, accuracy = model.evaluate(gpufeed.keras.feed(batches, "image", "label"), verbose=0)
    return (
        f"{name} trainer: {accuracy:.1%} test accuracy, "
        f"{rate:,.0f} samples/s in its last epoch, on {loader.device}"
    )


def command(*arguments: str) -> str:
    line = [sys.executable, "-m", "gpufeed", *arguments]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, check=True).stdout


def describe_cache() -> str:
    datasets = json.loads(command("status", "--json"))["datasets"]
    gpu, host, files, read = (
        sum(dataset[key] for dataset in datasets) / 2**20
        for key in ("device_bytes", "host_bytes", "file_bytes", "bytes_read")
    )
    return (
        f"one cache for both: {gpu:.1f} MiB on the GPU and {host:.1f} MiB on the host, "
        f"after reading {read:.1f} MiB of {files:.1f} MiB of files"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=2, choices=range(1, 101), metavar="N")
    arguments = parser.parse_args()

    os.environ.setdefault("KERAS_BACKEND", "torch")
    # The trainers share the cores and the GPU's memory.
    cores = max(len(os.sched_getaffinity(0)) // len(TRAINERS), 1)
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    # A daemon of its own, so that the figures are these trainers' alone.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["GPUFEED_SOCKET"] = f"{folder}/socket"
        command("serve", "--detach", "--idle-exit", "60")
        try:
            with ProcessPoolExecutor(len(TRAINERS), multiprocessing.get_context("spawn")) as pool:
                jobs = [
                    pool.submit(train, name, arguments.data, arguments.epochs) for name in TRAINERS
                ]
                results = [job.result() for job in jobs]
            print("", *results, describe_cache(), sep="\n")
        finally:
            command("stop")


if __name__ == "__main__":
    main()
