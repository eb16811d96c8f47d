"""framework="jax" in loops of one's own."""

import itertools
import queue
import threading
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import assert_in_slots

import gpufeed
from gpufeed import _frameworks
from gpufeed import transforms as T
from support import assert_same

NARROWED = {"int64": "int32", "uint64": "uint32", "float64": "float32"}
TYPES = ["bool", "uint8", "int16", "int32", "float16", "float32", "complex64", *NARROWED]


@pytest.fixture(params=[False, True], ids=["x32", "x64"])
def x64(request):
    jax.config.update("jax_enable_x64", request.param)
    yield request.param
    jax.config.update("jax_enable_x64", False)


def test_each_type_arrives_in_the_slots_as_one_that_jax_keeps(publish, device, x64):
    values = {name: np.arange(63).reshape(21, 3).astype(name) for name in TYPES}
    loader = publish(values).loader(5, framework="jax", device=device)
    for batch in loader:
        for name in TYPES:
            assert_in_slots(batch[name], loader, device)
            kept = name if x64 else NARROWED.get(name, name)
            assert_same(np.asarray(batch[name]), values[name][batch.indices].astype(kept), name)


def test_bfloat16(publish, device):
    dataset = publish({"x": np.arange(8, dtype=np.float32)})
    chain = {"x": [T.ToDtype("bfloat16")]}
    (batch,) = dataset.loader(8, shuffle=False, framework="jax", transforms=chain, device=device)
    assert batch["x"].dtype == jnp.bfloat16
    assert batch["x"].tolist() == list(range(8))


def test_the_ends_of_int32_are_kept_exactly(publish, device):
    values = [-(2**31), 2**31 - 1, 2**24 + 1]
    dataset = publish({"x": np.array(values)})
    (batch,) = dataset.loader(3, shuffle=False, framework="jax", device=device)
    assert batch["x"].tolist() == values


@pytest.mark.parametrize("value", [2**31, -(2**31) - 1])
def test_a_value_beyond_int32_is_refused(publish, device, value):
    with pytest.raises(gpufeed.ArgumentError, match=f"{value}.*JAX_ENABLE_X64"):
        publish({"x": np.array([0, value])}).loader(2, framework="jax", device=device)


def test_a_type_with_no_substitute_is_refused(publish):
    with pytest.raises(gpufeed.ArgumentError, match="'x' is complex128"):
        publish({"x": np.zeros(2, np.complex128)}).loader(2, framework="jax")


def test_a_batch_goes_through_jit(publish, device):
    dataset = publish({"y": np.arange(12), "x": np.arange(12) * 10})
    step = jax.jit(lambda batch: batch["x"] - batch["y"])
    for batch in dataset.loader(4, framework="jax", device=device):
        assert step(batch).tolist() == (batch.indices * 9).tolist()


@pytest.mark.real_gpu
def test_preallocation_is_warned_of_once(publish, monkeypatch):
    dataset = publish({"x": np.zeros(4, np.float32)})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _frameworks._warn_once.cache_clear()
        dataset.loader(2, framework="jax", device="cuda")
        assert not [one for one in caught if "PREALLOCATE" in str(one.message)]
        # JAX has started by now, so this takes no memory.
        monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
        for _ in range(2):
            dataset.loader(2, framework="jax", device="cuda")
    assert len([one for one in caught if "PREALLOCATE" in str(one.message)]) == 1


def numbered_batches(publish):
    """Without end. Every element of a sample is the sample's number."""
    values = np.arange(4096, dtype=np.float32).repeat(256).reshape(4096, 256)
    loader = publish({"x": values}).loader(16, framework="jax", device="cuda", prefetch=2)
    return itertools.chain.from_iterable(itertools.repeat(loader))


def behind_a_thread(batches, count):
    waiting = queue.Queue(2)

    def fill():
        try:
            for batch in itertools.islice(batches, count):
                waiting.put(batch)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=fill, daemon=True).start()
    for _ in range(count):
        batch = waiting.get()
        if isinstance(batch, Exception):
            raise batch
        yield batch
        del batch


def late_reader(size, products):
    """A function that reads its input only after many matrix products."""
    identity = jnp.eye(size)

    @jax.jit
    def read(x, matrix):
        product = matrix
        for _ in range(products):
            product = jnp.minimum(product @ matrix, 1)
        return x * product[0, 0]

    return lambda x: read(x, identity)


@pytest.mark.real_gpu
@pytest.mark.parametrize("threaded", [False, True])
def test_slow_work_on_a_dropped_batch_reads_the_right_values(publish, threaded):
    batches = numbered_batches(publish)
    if threaded:
        batches = behind_a_thread(batches, 1 + 3 * 301)
    read = late_reader(8192, 60)
    read(next(batches)["x"]).block_until_ready()
    for _ in range(3):
        batch = next(batches)
        result, rows = read(batch["x"]), batch.indices
        del batch
        for _ in range(300):
            next(batches)
        assert (np.asarray(result) == rows[:, None]).all()


@pytest.mark.real_gpu
def test_graphs_are_captured_while_another_thread_takes_batches(publish):
    readers = [late_reader(size, 12) for size in (256, 512, 768, 1024)]
    results = [
        (readers[number % 4](batch["x"]), batch.indices)
        for number, batch in enumerate(behind_a_thread(numbered_batches(publish), 1000))
    ]
    assert len(results) == 1000
    for result, rows in results:
        assert (np.asarray(result) == rows[:, None]).all()


def test_a_jitted_map_keeps_the_indices(publish, device):
    loader = publish({"x": np.zeros(5, np.float32)}).loader(
        4, shuffle=False, pad_last=True, framework="jax", device=device
    )
    indices = [batch.indices.tolist() for batch in loader.map(jax.jit(lambda batch: batch))]
    assert indices == [[0, 1, 2, 3], [4, -1, -1, -1]]


def test_mixed_batches_arrive_in_the_slots(publish, device):
    dataset = publish({"x": np.eye(6, dtype=np.float32), "label": np.arange(6)})
    loader = dataset.loader(4, framework="jax", mix=T.MixUp(num_classes=6), device=device)
    for batch in loader:
        assert_in_slots(batch["label"], loader, device)
        assert (np.count_nonzero(np.asarray(batch["label"]), axis=1) == 2).all()
        assert_same(np.asarray(batch["label"]), np.asarray(batch["x"]))


def test_masks_are_narrowed_and_channels_last_is_read_rightly(publish, device):
    images = np.arange(2 * 4 * 5 * 3, dtype=np.uint8).reshape(2, 4, 5, 3)
    dataset = publish({"image": images, "mask": images[..., 0]})
    chain = [T.ToDtype({"mask": "int64"}), T.ChannelsFirst("channels_last")]
    (batch,) = dataset.loader(
        2, shuffle=False, framework="jax", transforms={("image", "mask"): chain}, device=device
    )
    assert_same(np.asarray(batch["image"]), np.moveaxis(images, -1, 1))
    assert_same(np.asarray(batch["mask"]), images[..., 0].astype(np.int32))
