"""The ImageNet training pipeline in other loaders, each with the settings that are worth trying.

A pipeline takes a setup and a batch size, and gives endless pairs of images and labels. The images
are normalised and on the setup's device, as tensors or as something with DLPack.
"""

import functools
import importlib.util
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch.utils.dlpack import from_dlpack
from torchvision.transforms import v2

from common import DEVIATION, MEAN
from suites.measuring import MIB, Setup

Pipeline = Callable[[Setup, int], Iterator[tuple[Any, Any]]]
CORES = len(os.sched_getaffinity(0))


def list_files(folder: Path) -> tuple[list[str], list[int]]:
    paths, labels = zip(*torchvision.datasets.ImageFolder(folder).samples, strict=True)
    return list(paths), list(labels)


def is_installed(module: str) -> bool:
    package, _, _ = module.partition(".")
    return bool(importlib.util.find_spec(package) and importlib.util.find_spec(module))


# ---- PyTorch ----


def decode_to_tensor(path: str) -> Any:
    return torchvision.io.decode_image(path, mode=torchvision.io.ImageReadMode.RGB)


def dataloader(
    setup: Setup, batch_size: int, *, by_pillow: bool, workers: int = CORES
) -> Iterator[tuple[Any, Any]]:
    """Workers send bytes, and whole batches are normalised on the device."""
    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    if by_pillow:
        dataset = torchvision.datasets.ImageFolder(
            setup.photos, v2.Compose([*steps, v2.PILToTensor()])
        )
    else:
        dataset = torchvision.datasets.ImageFolder(
            setup.photos, v2.Compose(steps), loader=decode_to_tensor
        )
    loader = torch.utils.data.DataLoader(
        dataset,
        batch_size,
        sampler=torch.utils.data.RandomSampler(dataset, num_samples=1 << 40),
        num_workers=workers,
        pin_memory=setup.device == "cuda",
        multiprocessing_context="fork",
    )
    dtype = getattr(torch, setup.dtype)
    mean, deviation = (
        255 * torch.tensor(values, dtype=dtype, device=setup.device).view(3, 1, 1)
        for values in (MEAN, DEVIATION)
    )
    for images, labels in loader:
        converted = images.to(setup.device, non_blocking=True).to(dtype)
        yield converted.sub_(mean).div_(deviation), labels.to(setup.device, non_blocking=True)


# ---- TensorFlow ----


def tf_data(setup: Setup, batch_size: int, *, keeps_pixels: bool) -> Iterator[tuple[Any, Any]]:
    """For the CPU. Images stay channels last, which is TensorFlow's way and costs it less."""
    import tensorflow as tf

    def draw_crop(shape: Any) -> Any:
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            shape,
            tf.zeros((1, 0, 4)),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        return corner[0], corner[1], size[0], size[1]

    def finish(crop: Any) -> Any:
        image = tf.image.resize(crop, (224, 224), antialias=True)
        image = tf.image.random_flip_left_right(image)
        return (image - 255 * tf.constant(MEAN)) * (1 / (255 * tf.constant(DEVIATION)))

    def from_file(path: Any, label: Any) -> Any:
        data = tf.io.read_file(path)
        window = draw_crop(tf.io.extract_jpeg_shape(data))
        return finish(tf.io.decode_and_crop_jpeg(data, window, channels=3)), label

    def decode(path: Any, label: Any) -> Any:
        return tf.io.decode_jpeg(tf.io.read_file(path), channels=3), label

    def from_pixels(image: Any, label: Any) -> Any:
        return finish(tf.image.crop_to_bounding_box(image, *draw_crop(tf.shape(image)))), label

    paths, labels = list_files(setup.photos)
    dataset = tf.data.Dataset.from_tensor_slices((paths, labels))
    parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    if keeps_pixels:
        dataset = dataset.map(decode, **parallel).cache()
        dataset.reduce(0, lambda count, _: count + 1)
    dataset = dataset.shuffle(len(paths)).repeat()
    dataset = dataset.map(from_pixels if keeps_pixels else from_file, **parallel)
    for images, classes in dataset.batch(batch_size).prefetch(tf.data.AUTOTUNE):
        yield from_dlpack(images).permute(0, 3, 1, 2), classes


# ---- DALI ----


def dali(
    setup: Setup,
    batch_size: int,
    *,
    threads: int = CORES,
    hardware_share: float = 0.8,
    keeps_pixels: bool = False,
) -> Iterator[tuple[Any, Any]]:
    from nvidia.dali import fn, pipeline_def, types

    paths, labels = list_files(setup.photos)
    on_gpu = setup.device == "cuda"
    decoding: dict[str, Any] = {"device": "mixed", "hw_decoder_load": hardware_share}
    decoding = decoding if on_gpu else {}

    def describe() -> Any:
        files, classes = fn.readers.file(
            files=paths, labels=labels, shuffle_after_epoch=True, skip_cached_images=keeps_pixels
        )
        if keeps_pixels:
            # Room for all: a photograph's pixels take about six times its file.
            mebibytes = 8 * sum(map(os.path.getsize, paths)) // MIB
            cache = {"cache_size": mebibytes, "cache_type": "threshold", "cache_threshold": 0}
            images = fn.random_resized_crop(fn.decoders.image(files, **decoding, **cache), size=224)
        else:
            images = fn.resize(fn.decoders.image_random_crop(files, **decoding), size=(224, 224))
        images = fn.crop_mirror_normalize(
            images,
            dtype=types.FLOAT16 if on_gpu else types.FLOAT,
            mean=[255 * value for value in MEAN],
            std=[255 * value for value in DEVIATION],
            mirror=fn.random.coin_flip(),
        )
        return images, classes.gpu() if on_gpu else classes

    pipeline = pipeline_def(describe)(
        batch_size=batch_size,
        num_threads=threads,
        device_id=0 if on_gpu else None,
        prefetch_queue_depth=3,
        exec_dynamic=True,
    )
    pipeline.build()
    for _ in range(len(paths) // batch_size + 1 if keeps_pixels else 0):
        pipeline.run()
    while True:
        images, classes = (from_dlpack(output.as_tensor()) for output in pipeline.run())
        yield images, classes.view(-1)


# ---- All that are here ----


def installed(device: str, *, keeps_pixels: bool = False) -> dict[str, Pipeline]:
    """Those that decode every epoch, or those that keep the decoded images."""
    found: dict[str, Pipeline] = {}
    if not keeps_pixels:
        found["DataLoader, Pillow"] = functools.partial(dataloader, by_pillow=True)
        found["DataLoader, tensors"] = functools.partial(dataloader, by_pillow=False)
    if device == "cpu" and is_installed("tensorflow"):
        name = "tf.data, decoded cache" if keeps_pixels else "tf.data"
        found[name] = functools.partial(tf_data, keeps_pixels=keeps_pixels)
    if not is_installed("nvidia.dali"):
        return found
    if device == "cuda" and keeps_pixels:
        found["DALI, decoded cache"] = functools.partial(dali, keeps_pixels=True)
    elif device == "cuda":
        for share in (0.65, 0.8, 1.0):
            found[f"DALI, {share:.0%} in hardware"] = functools.partial(dali, hardware_share=share)
    elif not keeps_pixels:
        found["DALI"] = dali
    return found
