"""What a batch is, and how frameworks on the CPU take it without a copy."""

import numpy as np
import pytest
import torch

import gpufeed
from gpufeed import transforms as T
from support import address_of, assert_same, epoch, noise

ARRAYS = {"image": noise((40, 5, 7)), "label": np.arange(40), "weight": noise(40, "float32")}


@pytest.fixture
def dataset(publish, device):
    return publish(ARRAYS, device=device)


def lies_in_slots(loader, address, size):
    segments = loader.stats()["segments"]
    return any(start <= address and address + size <= start + length for start, length in segments)


def test_a_batch_is_a_mutable_mapping_of_arrays(dataset, device):
    batch = dataset.loader(6).peek()
    assert list(batch) == list(ARRAYS)
    image = batch.pop("image")
    batch["extra"] = 1
    assert list(batch) == ["label", "weight", "extra"]
    assert isinstance(image, gpufeed.Array)
    assert (image.shape, image.dtype, len(image)) == ((6, 5, 7), np.uint8, 6)
    assert image.device.startswith(device)
    assert_same(image.numpy(), ARRAYS["image"][batch.indices])
    assert_same(batch.valid, np.ones(6, bool))


def test_an_array_offers_the_interface_of_its_device_alone(dataset, device):
    array = dataset.loader(6).peek()["weight"]
    names = ["__array_interface__", "__cuda_array_interface__"]
    own, other = names if device == "cpu" else names[::-1]
    assert not hasattr(array, other)
    interface = getattr(array, own)
    assert (interface["shape"], interface["typestr"], interface["strides"]) == ((6,), "<f4", None)
    assert interface["data"] == (address_of(array), False)


def test_fields_are_aligned_and_lie_in_the_slots(dataset):
    loader = dataset.loader(3)
    for batch in loader:
        for array in batch.values():
            assert address_of(array) % 256 == 0
            assert lies_in_slots(loader, address_of(array), array.numpy().nbytes)


def test_fields_selects_in_the_order_given(dataset):
    assert list(dataset.loader(6, fields=["weight", "image"]).peek()) == ["weight", "image"]


def test_tuples_yields_the_fields_given(dataset):
    ((labels, images),) = dataset.loader(40, shuffle=False).tuples("label", "image")
    assert_same(labels.numpy(), ARRAYS["label"])
    assert_same(images.numpy(), ARRAYS["image"])


def test_tuples_after_map_sees_new_fields(dataset):
    loader = dataset.loader(40).map(lambda batch: {"count": len(batch["label"])})
    assert list(loader.tuples("count")) == [(40,)]


def test_an_error_in_a_mapped_function_costs_one_batch(dataset):
    batches = iter(dataset.loader(1, shuffle=False).map(lambda batch: 6 // int(batch.indices[0])))
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [next(batches), next(batches)] == [6, 3]


@pytest.mark.parametrize(("framework", "kind"), [("numpy", np.ndarray), ("torch", torch.Tensor)])
def test_a_framework_gets_its_own_arrays_over_the_slots(dataset, framework, kind):
    loader = dataset.loader(6, framework=framework, device="cpu")
    for batch in loader:
        for name, array in batch.items():
            assert type(array) is kind
            array = np.asarray(array)
            assert_same(array, ARRAYS[name][batch.indices])
            assert lies_in_slots(loader, array.ctypes.data, array.nbytes)


def test_numpy_means_the_cpu(dataset):
    assert dataset.loader(6, framework="numpy").device == "cpu"


@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack, torch.from_dlpack])
def test_an_array_is_taken_in_place(dataset, take):
    array = dataset.loader(6, shuffle=False, device="cpu").peek()["image"]
    taken = np.asarray(take(array))
    assert taken.ctypes.data == address_of(array)
    assert_same(taken, ARRAYS["image"][:6])


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint64", "float16", "complex64"])
def test_torch_gets_each_type(publish, dtype):
    array = noise((4, 3), dtype)
    (batch,) = publish({"data": array}, device="cpu").loader(4, shuffle=False, framework="torch")
    assert_same(batch["data"].numpy(), array)


def test_torch_gets_bfloat16(dataset):
    transforms = {"weight": [T.ToDtype("bfloat16")]}
    (batch,) = dataset.loader(
        40, shuffle=False, transforms=transforms, framework="torch", device="cpu"
    )
    assert batch["weight"].dtype == torch.bfloat16
    assert torch.equal(batch["weight"], torch.from_numpy(ARRAYS["weight"]).bfloat16())


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_writing_to_a_batch_changes_nothing_else(dataset, framework):
    loader = dataset.loader(8, shuffle=False, framework=framework, device="cpu")
    loader.peek()["image"][:] = 0
    for _ in range(10):
        for batch in loader:
            assert_same(np.asarray(batch["image"]), ARRAYS["image"][batch.indices])
            batch["image"][:] = 0
    assert_same(epoch(dataset.loader(8, shuffle=False), "image"), ARRAYS["image"])


def test_stats_count_the_batches_and_the_slots(dataset):
    loader = dataset.loader(6, prefetch=5)
    epoch(loader, "label")
    stats = loader.stats()
    assert (stats["batches"], stats["prefetch"]) == (7, 5)
    assert stats["slot_bytes"] == sum(size for _, size in stats["segments"]) > 0


def test_a_closed_loader_says_so(dataset):
    with dataset.loader(6) as loader:
        batches = iter(loader)
        next(batches)
    loader.close()
    for use in [lambda: next(batches), lambda: list(loader), loader.peek, loader.stats]:
        with pytest.raises(gpufeed.ArgumentError, match="the loader is closed"):
            use()
