"""A batch never changes while anything can read it, GPU work that is still queued included."""

import itertools

import numpy as np
import pytest

pytestmark = pytest.mark.real_gpu

ROWS = 4096
BATCH_SIZE = 64
# About a second. All that matters is that the daemon could refill a slot meanwhile.
SLOW_CYCLES = 2_000_000_000


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def numbered(publish):
    """Every element of a row is the row's number."""
    rows = np.repeat(np.arange(ROWS, dtype=np.int32)[:, None], 256, axis=1)
    return publish({"x": rows}, device="cuda")


def endless(loader):
    return itertools.chain.from_iterable(itertools.repeat(loader))


def late_reads_are_right(torch, loader, side):
    """Queues a slow kernel and then a read on `side`, drops the batch, and takes many more."""
    batches = endless(loader)
    seen = torch.empty((BATCH_SIZE, 256), dtype=torch.int32, device="cuda")
    # A kernel's first launch loads it, which waits for the GPU.
    with torch.cuda.stream(side):
        torch.cuda._sleep(1)
        torch.add(next(batches)["x"], 0, out=seen)
    torch.cuda.synchronize()

    batch = next(batches)
    expected = batch.indices
    with torch.cuda.stream(side):
        torch.cuda._sleep(SLOW_CYCLES)
        torch.add(batch["x"], 0, out=seen)
    del batch
    for _ in range(20 * loader.stats()["prefetch"]):
        next(batches)
    torch.cuda.synchronize()
    return bool((seen.cpu().numpy() == expected[:, None]).all())


def test_a_slow_kernel_on_a_side_stream_reads_a_dropped_batch(torch, numbered):
    loader = numbered.loader(BATCH_SIZE, framework="torch", prefetch=6)
    assert late_reads_are_right(torch, loader, torch.cuda.Stream())


def test_a_named_stream_is_fenced(torch, numbered):
    side = torch.cuda.Stream()
    loader = numbered.loader(BATCH_SIZE, framework="torch", prefetch=6, stream=side)
    assert late_reads_are_right(torch, loader, side)


def test_a_stream_that_is_not_fenced_reads_a_later_batch(torch, numbered):
    """The control: with the fence on another stream, the tests above would fail."""
    idle = torch.cuda.Stream()
    loader = numbered.loader(BATCH_SIZE, framework="torch", prefetch=6, stream=idle)
    assert not late_reads_are_right(torch, loader, torch.cuda.Stream())


def test_a_slow_kernel_reads_a_batch_whose_loader_is_closed(torch, numbered):
    loader = numbered.loader(BATCH_SIZE, framework="torch")
    batch = next(iter(loader))
    expected = batch.indices
    with torch.cuda.stream(torch.cuda.Stream()):
        seen = batch["x"] + 1
        torch.cuda._sleep(SLOW_CYCLES)
        torch.add(batch["x"], 0, out=seen)
    del batch
    loader.close()
    torch.cuda.synchronize()
    assert (seen.cpu().numpy() == expected[:, None]).all()


def test_a_trainer_far_ahead_of_its_gpu_waits_and_the_ring_does_not_grow(torch, publish):
    # Batches of 2 MiB, so that the ring has no slack from rounding.
    rows = np.repeat(np.arange(512, dtype=np.int32)[:, None], 8192, axis=1)
    loader = publish({"x": rows}, device="cuda").loader(64, framework="torch", prefetch=6)
    batches = endless(loader)
    steps = 300
    seen = torch.empty((steps, 64), dtype=torch.int32, device="cuda")
    expected = []
    for step, batch in zip(range(steps), batches, strict=False):
        torch.cuda._sleep(SLOW_CYCLES // 1000)
        seen[step] = batch["x"][:, -1]
        expected.append(batch.indices)
    assert (seen.cpu().numpy() == expected).all()
    assert loader.stats()["slot_bytes"] == (6 + 2) * (2 << 20)


def test_a_loader_with_a_stream_runs_during_a_graph_capture(torch, numbered):
    loader = numbered.loader(BATCH_SIZE, framework="torch", prefetch=3, stream=torch.cuda.Stream())
    batches = endless(loader)
    next(batches)
    total = torch.zeros(1, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="relaxed"):
        total += 1
        for _ in range(30):
            next(batches)
    graph.replay()
    assert total.item() == 1
