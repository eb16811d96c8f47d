"""Shuffled rows of random floats with their labels, into PyTorch."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

import gpufeed
from common import endless
from suites import peers
from suites.measuring import (
    Comparison,
    Rate,
    Setup,
    apart,
    daemon_leaving,
    measure,
    with_daemon_notes,
)

Pair = tuple[Any, Any]
Pipeline = Callable[[torch.Tensor, torch.Tensor, int], Iterator[Pair]]

# Rows and floats in each. Both are far larger than a processor's cache.
SMALL = (600_000, 784)
LARGE = (20_000, 37_632)


def make_rows(shape: tuple[int, int], device: str) -> Pair:
    """A row's label is its index."""
    return torch.rand(shape, device=device), torch.arange(shape[0], device=device)


def shuffled_indices(labels: torch.Tensor, batch_size: int) -> Iterator[torch.Tensor]:
    while True:
        order = torch.randperm(len(labels), device=labels.device)
        yield from torch.split(order, batch_size)


def private_copy(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    return ((x[rows], y[rows]) for rows in shuffled_indices(y, batch_size))


def private_selection(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    selections = shuffled_indices(y, batch_size)
    return ((x.index_select(0, rows), y.index_select(0, rows)) for rows in selections)


def dataloader(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    dataset = torch.utils.data.TensorDataset(x, y)
    return endless(torch.utils.data.DataLoader(dataset, batch_size, shuffle=True))


def batched_dataloader(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    dataset = torch.utils.data.TensorDataset(x, y)
    return iter(torch.utils.data.DataLoader(dataset, None, sampler=shuffled_indices(y, batch_size)))


def tf_data(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    import tensorflow as tf

    tensors = [tf.Variable(tensor.numpy()) for tensor in (x, y)]

    def epoch(_: Any) -> Any:
        order = tf.random.shuffle(tf.range(len(y)))[: len(y) // batch_size * batch_size]
        return tf.data.Dataset.from_tensor_slices(tf.reshape(order, (-1, batch_size)))

    dataset = tf.data.Dataset.counter().flat_map(epoch)
    dataset = dataset.map(lambda rows: [tf.gather(tensor, rows) for tensor in tensors])
    yield from dataset.prefetch(tf.data.AUTOTUNE)


def from_gpufeed(x: torch.Tensor, y: torch.Tensor, batch_size: int) -> Iterator[Pair]:
    dataset = gpufeed.publish("rows", {"x": x, "y": y}, device=x.device.type)
    return endless(dataset.loader(batch_size, framework="torch").tuples("x", "y"))


def start(setup: Setup, pipeline: Pipeline, shape: tuple[int, int], batch_size: int) -> Any:
    """Returns what takes the rate, and then checks the batches that were made at that speed."""
    x, y = make_rows(shape, setup.device)
    batches = pipeline(x, y, batch_size)

    def take() -> Rate:
        rate = measure(lambda: next(batches)[1].shape[0], setup.seconds)
        for rows, labels in itertools.islice(batches, 200):
            assert torch.equal(from_dlpack(rows), x[from_dlpack(labels)])
        return rate

    return take


def measure_peer(setup: Setup, pipeline: Pipeline) -> Any:
    return start(setup, pipeline, SMALL, 128)()


def measure_gpufeed(setup: Setup, shape: tuple[int, int], batch_size: int, **room: int) -> Rate:
    with daemon_leaving(setup.device, **room):
        take = start(setup, from_gpufeed, shape, batch_size)
        return with_daemon_notes(take, "rows", ["cpu" if room else setup.device])


def measure_copy(setup: Setup, source: torch.Tensor) -> Rate:
    target = torch.empty_like(source, device=setup.device)

    def step() -> int:
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
        return source.nbytes

    return measure(step, setup.seconds).times(1e-9)


def compare_on_cpu(setup: Setup) -> Iterator[Comparison]:
    pipelines: dict[str, Pipeline] = {
        "DataLoader": dataloader,
        "DataLoader, indexed by batch": batched_dataloader,
    }
    if peers.is_installed("tensorflow"):
        pipelines["tf.data"] = tf_data
    rates = {
        name: apart(measure_peer, setup, pipelines[name]) for name in pipelines if setup.has_peers
    }
    yield Comparison("128 x 784 floats", "samples/s", measure_gpufeed(setup, SMALL, 128), rates)


def compare_on_gpu(setup: Setup) -> Iterator[Comparison]:
    private = {
        "A private copy, x[rows]": measure_peer(setup, private_copy),
        "A private copy, index_select": measure_peer(setup, private_selection),
    }
    yield Comparison("128 x 784 floats", "samples/s", measure_gpufeed(setup, SMALL, 128), private)

    gigabytes = 4e-9 * LARGE[1]
    source = torch.rand(1 << 28, device="cuda")
    ours = measure_gpufeed(setup, LARGE, 256).times(gigabytes)
    yield Comparison("Rows of 150 kB", "GB/s", ours, {"A copy": measure_copy(setup, source)})

    ours = measure_gpufeed(setup, LARGE, 256, cuda=0).times(gigabytes)
    copy = measure_copy(setup, source.cpu().pin_memory())
    yield Comparison("Rows of 150 kB, in pinned memory", "GB/s", ours, {"A pinned copy": copy})


def compare(setup: Setup) -> Iterator[Comparison]:
    return compare_on_cpu(setup) if setup.device == "cpu" else compare_on_gpu(setup)
