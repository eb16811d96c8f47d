"""PyTorch and CuPy on a real GPU: batches and views in, and their own arrays published."""

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from support import run_python

pytestmark = pytest.mark.real_gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def values():
    return np.random.default_rng(0).random((300, 5, 6, 4), dtype=np.float32)


def lies_in_slots(address, loader):
    return any(start <= address < start + size for start, size in loader.stats()["segments"])


def test_torch_tensors_point_into_the_slots(torch, publish, values):
    loader = publish({"x": values}).loader(32, framework="torch")
    for batch in loader:
        assert batch["x"].is_cuda
        assert lies_in_slots(batch["x"].data_ptr(), loader)
        assert (batch["x"].cpu().numpy() == values[batch.indices]).all()


def test_cupy_arrays_point_into_the_slots(cupy, publish, values):
    loader = publish({"x": values}).loader(32, framework="cupy")
    for batch in loader:
        assert lies_in_slots(batch["x"].data.ptr, loader)
        assert (batch["x"].get() == values[batch.indices]).all()


def test_one_array_goes_to_both_by_either_protocol(torch, cupy, publish, values):
    array = next(iter(publish({"x": values}).loader(32)))["x"]
    addresses = {
        array.__cuda_array_interface__["data"][0],
        torch.from_dlpack(array).data_ptr(),
        torch.as_tensor(array, device="cuda").data_ptr(),
        cupy.from_dlpack(array).data.ptr,
        cupy.asarray(array).data.ptr,
    }
    assert len(addresses) == 1


def test_bfloat16_reaches_torch(torch, publish, values):
    dataset = publish({"x": values})
    chain = {"x": [T.ToDtype(torch.bfloat16)]}
    (batch,) = dataset.loader(300, shuffle=False, framework="torch", transforms=chain)
    assert torch.equal(batch["x"].cpu(), torch.from_numpy(values).bfloat16())


def test_a_view_of_many_segments_is_one_array(cupy, publish):
    values = np.random.default_rng(1).integers(0, 1 << 30, (3001, 3001), dtype=np.int32)
    field = publish({"x": values})["x"]
    assert (cupy.asarray(field).get() == values).all()
    assert (cupy.from_dlpack(field[5::7]).get() == values[5::7]).all()


def test_writing_to_a_view_is_a_fault_in_the_writer_alone(cupy, values):
    dataset = gpufeed.publish("written-to", {"x": values})
    output = run_python("""
        import os, cupy, gpufeed
        try:
            cupy.asarray(field := gpufeed.open("written-to")["x"]).fill(0)
            cupy.cuda.Device().synchronize()
        except cupy.cuda.runtime.CUDARuntimeError:
            print("fault", flush=True)
        os._exit(0)
    """)
    assert output == "fault\n"
    assert (dataset["x"].numpy() == values).all()


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: x,
        lambda x: x[::3],
        lambda x: x[::-1],
        lambda x: x[:, 1:4, ::2],
        lambda x: x.transpose(0, 3, 1, 2),
        lambda x: x.T,
        lambda x: x[:, 0, 0, 0],
    ],
)
def test_a_cupy_array_of_any_layout_is_published(cupy, publish, values, arrange):
    dataset = publish({"x": arrange(cupy.asarray(values))})
    assert dataset.device == "cuda:0"
    assert (dataset["x"].numpy() == arrange(values)).all()


def test_a_cupy_array_is_published_without_passing_through_the_host(cupy, start_daemon):
    # No piece of the data could be staged in so little, and the client maps only what it is sent.
    daemon = start_daemon("--host-memory", "64K")
    values = cupy.random.default_rng(0).random((1000, 25_000), dtype=cupy.float32)
    dataset = gpufeed.publish("resident", {"x": values})
    assert daemon.dataset("resident")["host_bytes"] == 0
    assert bool((cupy.asarray(dataset["x"]) == values).all())


def test_publish_waits_for_work_on_any_stream(torch, publish):
    values = torch.zeros((100, 100), device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        values += 1
        torch.cuda._sleep(1_000_000_000)
        values += 1
    assert (publish({"x": values})["x"].numpy() == 2).all()


def test_the_same_content_from_gpu_and_host_is_one_dataset(cupy, daemon, values):
    labels = np.arange(len(values))
    gpufeed.publish("either-way", {"x": cupy.asarray(values), "y": labels})
    gpufeed.publish("either-way", {"x": values, "y": labels})
    assert daemon.dataset("either-way")["samples"] == len(values)
    with pytest.raises(gpufeed.ArgumentError, match="other content"):
        gpufeed.publish("either-way", {"x": cupy.asarray(values) + 1, "y": labels})


def test_an_object_with_only_the_cuda_array_interface_is_published(cupy, publish, values):
    class Bare:
        array = cupy.asarray(values)[:, ::2]
        __cuda_array_interface__ = array.__cuda_array_interface__

    assert (publish({"x": Bare()}, device="cpu")["x"].numpy() == values[:, ::2]).all()
