"""framework="tensorflow" in loops of one's own, and the tf.data.Dataset."""

import itertools
import warnings

import numpy as np
import pytest
import tensorflow as tf
from probes import assert_in_slots, tripwire

import gpufeed
from gpufeed import _foreign, _frameworks
from gpufeed import transforms as T
from support import assert_same

TYPES = ["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64"]


def test_each_type_arrives_in_the_slots_and_int32_as_int64(publish, device):
    values = {name: np.arange(63).reshape(21, 3).astype(name) for name in TYPES}
    loader = publish(values).loader(5, framework="tensorflow", device=device)
    for batch in loader:
        for name in TYPES:
            assert_in_slots(batch[name], loader, device)
            kept = "int64" if name == "int32" else name
            assert_same(batch[name].numpy(), values[name][batch.indices].astype(kept), name)


def test_bfloat16(publish, device):
    dataset = publish({"x": np.arange(8, dtype=np.float32)})
    options = {"shuffle": False, "transforms": {"x": [T.ToDtype("bfloat16")]}, "device": device}
    (batch,) = dataset.loader(8, framework="tensorflow", **options)
    assert batch["x"].dtype == tf.bfloat16
    assert batch["x"].numpy().tolist() == list(range(8))
    (copied,) = gpufeed.tensorflow.dataset(dataset.loader(8, **options))
    assert copied["x"].dtype == tf.bfloat16
    assert copied["x"].numpy().tolist() == list(range(8))


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_batch_goes_through_tf_function_with_one_trace(publish, device, jit_compile):
    dataset = publish({"y": np.arange(12), "x": np.arange(12) * 10})
    step = tf.function(lambda batch: batch["x"] - batch["y"], jit_compile=jit_compile)
    for batch in dataset.loader(4, framework="tensorflow", device=device):
        assert_same(step(batch).numpy(), batch.indices * 9)
    assert step.experimental_get_tracing_count() == 1


def test_each_pass_of_the_dataset_is_the_next_epoch_and_is_copied(publish, device):
    values = np.arange(63, dtype=np.float32).reshape(21, 3)
    dataset = publish({"x": values})
    loader, twin = dataset.loader(5, device=device), dataset.loader(5)
    data = gpufeed.tensorflow.dataset(loader)
    assert data.element_spec == {"x": tf.TensorSpec([None, 3], tf.float32)}
    with tripwire((3,)) as trips:
        batches = list(data.repeat(2))
    assert {"numpy", "_copy_to", "_convert"} <= set(trips)
    for batch, expected in zip(batches, [*twin, *twin], strict=True):
        assert_same(batch["x"].numpy(), values[expected.indices])
    assert loader.state_dict() == twin.state_dict()


def test_the_dataset_marks_padding(publish):
    loader = publish({"x": np.arange(5)}).loader(4, pad_last=True)
    masks = [batch["valid"].numpy().tolist() for batch in gpufeed.tensorflow.dataset(loader)]
    assert masks == [[True] * 4, [True, False, False, False]]


def test_the_datasets_batches_may_differ_in_length(publish):
    rows = _foreign.Ragged(np.arange(1, 7), np.array([0, 1, 3, 6]))
    data = gpufeed.tensorflow.dataset(publish({"x": rows}).loader(2, shuffle=False))
    assert [batch["x"].numpy().tolist() for batch in data] == [[[1, 0], [2, 3]], [[4, 5, 6]]]


def test_two_passes_at_once_are_an_error(publish):
    data = gpufeed.tensorflow.dataset(publish({"x": np.arange(12)}).loader(4))
    with pytest.raises(tf.errors.OpError, match="a later pass"):
        list(tf.data.Dataset.zip(data, data))


def test_the_dataset_takes_plain_loaders_alone(publish):
    dataset = publish({"x": np.arange(4)})
    for wrong in (dataset, dataset.loader(2).tuples("x")):
        with pytest.raises(gpufeed.ArgumentError, match="takes a loader"):
            gpufeed.tensorflow.dataset(wrong)


@pytest.mark.real_gpu
def test_taking_all_memory_is_warned_of_once(publish, monkeypatch):
    dataset = publish({"x": np.zeros(4, np.float32)})
    # Once TensorFlow has started, dropping the setting takes no memory.
    tf.ones(4).numpy()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _frameworks._warn_once.cache_clear()
        dataset.loader(2, framework="tensorflow", device="cuda")
        assert not [one for one in caught if "ALLOW_GROWTH" in str(one.message)]
        monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH")
        for _ in range(2):
            dataset.loader(2, framework="tensorflow", device="cuda")
    assert len([one for one in caught if "ALLOW_GROWTH" in str(one.message)]) == 1


@pytest.mark.real_gpu
@pytest.mark.parametrize("jit_compile", [False, True])
def test_slow_work_on_a_dropped_batch_reads_the_right_values(publish, jit_compile):
    @tf.function(jit_compile=jit_compile)
    def read_late(x, matrix):
        product = matrix
        for _ in range(60):
            product = tf.minimum(product @ matrix, 1.0)
        return x * product[0, 0]

    values = np.arange(4096, dtype=np.float32).repeat(256).reshape(4096, 256)
    loader = publish({"x": values}).loader(16, framework="tensorflow", device="cuda", prefetch=2)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    identity = tf.eye(8192)
    read_late(next(batches)["x"], identity).numpy()
    for _ in range(3):
        batch = next(batches)
        result, rows = read_late(batch["x"], identity), batch.indices
        del batch
        for _ in range(300):
            next(batches)
        assert (result.numpy() == rows[:, None]).all()
