"""Slots that are shared by cuIpcMemHandle."""

import itertools

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, gpu_is_simulated, noise, run_python, wait_until

DATA = {"x": noise((300, 50), "float32"), "y": np.arange(300)}


def used(daemon):
    return sum(device["used"] for device in daemon.status()["memory"]["devices"])


@pytest.mark.gpu
def test_the_batches_are_the_same(publish):
    dataset = publish(DATA, device="cuda")
    with (
        dataset.loader(32, prefetch=3) as usual,
        dataset.loader(32, prefetch=3, ipc="classic") as classic,
    ):
        for _ in range(3):
            for expected, batch in zip(usual, classic, strict=True):
                assert_same(batch.indices, expected.indices)
                for name, array in DATA.items():
                    assert_same(batch[name].numpy(), array[batch.indices])


@pytest.mark.gpu
def test_held_batches_outlive_the_loader_and_then_the_memory_goes_back(start_daemon):
    daemon = start_daemon()
    dataset = gpufeed.publish("held", DATA, device="cuda")
    before = used(daemon)
    with dataset.loader(32, ipc="classic") as loader:
        held = list(itertools.islice(loader, 4))
    # The daemon frees classic memory when the connection closes, so that must still be open.
    assert len(daemon.status()["loaders"]) == 1
    assert used(daemon) > before
    while held:
        assert_same(held[-1]["x"].numpy(), DATA["x"][held[-1].indices])
        held.pop()

    loader.close()
    wait_until(lambda: not daemon.status()["loaders"], "the loader is gone")
    wait_until(lambda: used(daemon) <= before, "the slots are freed")


@pytest.mark.parametrize(("ipc", "phrase"), [("classic", "for a GPU"), ("old", "'old'")])
def test_refusals(publish, ipc, phrase):
    with pytest.raises(gpufeed.ArgumentError) as caught:
        publish(DATA, device="cpu").loader(32, ipc=ipc)
    assert_says(caught, phrase)


@pytest.mark.skipif(not gpu_is_simulated(), reason="needs the simulated driver")
def test_a_gpu_without_descriptors_has_loaders_and_no_views(start_daemon, monkeypatch):
    monkeypatch.setenv("GPUFEED_SIMULATED_NO_DESCRIPTORS", "1")
    start_daemon()
    code = """
        import numpy as np
        import gpufeed

        rows = np.arange(600).reshape(200, 3)
        dataset = gpufeed.publish("rows", {"x": rows}, device="cuda")
        (batch,) = dataset.loader(200)
        assert batch["x"].device == "cuda:0"
        assert (batch["x"].numpy() == rows[batch.indices]).all()
        again = gpufeed.publish("from the GPU", {"x": batch["x"]})
        assert (again["x"].numpy() == rows[batch.indices]).all()
        try:
            dataset["x"].__dlpack__()
        except gpufeed.ViewError as error:
            print(error)
    """
    assert "cannot share its cache; use a loader or numpy()" in run_python(code)
