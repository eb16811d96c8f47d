"""Which samples a model gets, and where that leaves the loader."""

import sys

import keras
import numpy as np
import pytest
from models import recorded, recording_model, table
from probes import FRAMEWORK

from gpufeed.keras import feed


@pytest.fixture
def dataset(publish):
    return publish(table(40))


@pytest.fixture
def loader(dataset, device):
    return dataset.loader(8, device=device)


@pytest.fixture
def order(dataset):
    """The rows of the first five epochs."""
    twin = dataset.loader(8)
    return [int(row) for _ in range(5) for batch in twin for row in batch.indices]


def place(loader):
    state = loader.state_dict()
    return state["epoch"], state["samples"]


def test_fits_see_the_next_epochs_and_callbacks_see_the_loader_move(dataset, loader, order):
    model = recording_model()
    places = []

    class Watcher(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            places.append(place(loader))

    validation = dataset.loader(8, shuffle=False, device=loader.device)
    data = feed(loader, "row", "y")
    history = model.fit(
        data, epochs=2, validation_data=feed(validation, "row", "y"), callbacks=[Watcher()]
    ).history
    assert recorded(model) == order[:80]
    assert places == [divmod(8 * step, 40) for step in range(1, 11)]
    assert place(validation) == (2, 0)
    values = table(40)
    kernel, bias = model.layers[1].get_weights()
    loss = np.mean((values["row"] @ kernel + bias - values["y"]) ** 2)
    assert history["val_loss"] == pytest.approx([loss] * 2, rel=2e-3)

    assert model.fit(data, initial_epoch=2, epochs=3).epoch == [2]
    assert recorded(model) == order[:120]
    assert place(loader) == (3, 0)


@pytest.mark.parametrize("steps_per_execution", [1, 2])
def test_a_fit_goes_on_from_the_middle_of_an_epoch(loader, order, steps_per_execution):
    if steps_per_execution > 1 and (FRAMEWORK, keras.__version__) == ("torch", "3.8.0"):
        pytest.skip("this Keras makes one step at a time on PyTorch")
    loader.load_state_dict(loader.state_dict() | {"epoch": 1, "samples": 16})
    model = recording_model(steps_per_execution=steps_per_execution)
    history = model.fit(feed(loader, "row", "y"), epochs=2).history
    assert recorded(model) == order[56:120]
    assert len(history["loss"]) == 2
    assert place(loader) == (3, 0)


@pytest.mark.parametrize("steps", [3, 5, 7])
def test_steps_per_epoch_cuts_across_the_epochs(loader, order, steps, monkeypatch):
    model = recording_model()
    if FRAMEWORK == "jax":
        # Keras reads ahead only on accelerators.
        monkeypatch.setattr(sys.modules["jax"], "default_backend", lambda: "gpu")
    model.fit(feed(loader, "row", "y"), epochs=3, steps_per_epoch=steps)
    assert recorded(model) == order[: 3 * steps * 8]
    assert place(loader) == divmod(3 * steps * 8, 40)


def test_early_stopping_leaves_the_loader_after_the_last_epoch(dataset, loader, order):
    model = recording_model()
    validation = feed(dataset.loader(8, shuffle=False, device=loader.device), "row", "y")
    model.fit(
        feed(loader, "row", "y"),
        epochs=5,
        validation_data=validation,
        validation_steps=2,
        callbacks=[keras.callbacks.EarlyStopping(patience=1)],
    )
    first, second = model.history.history["val_loss"]
    assert first == second
    assert recorded(model) == order[:80]
    assert place(loader) == (2, 0)


@pytest.mark.skipif(FRAMEWORK == "torch", reason="PyTorch has no XLA")
@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_short_last_batch_with_and_without_xla(publish, device, jit_compile):
    dataset = publish(table(20))
    model = recording_model(jit_compile=jit_compile, steps_per_execution=3)
    model.fit(feed(dataset.loader(8, shuffle=False, device=device), "row", "y"), epochs=2)
    assert model.jit_compile == jit_compile
    assert recorded(model) == list(range(20)) * 2


def test_a_mapped_loader_gives_what_its_function_returns(dataset, device, order):
    def shift(batch):
        batch["shifted"] = batch["row"] + 100
        return batch

    loader = dataset.loader(8, device=device, framework=FRAMEWORK).map(shift)
    model = recording_model()
    model.fit(feed(loader, "shifted", "y"), epochs=2)
    assert recorded(model) == [row + 100 for row in order[:80]]
    assert place(loader) == (2, 0)


def test_a_function_may_return_arrays_of_gpufeed(loader, order):
    model = recording_model()
    renamed = loader.map(lambda batch: {"input": batch["row"], "target": batch["y"]})
    model.fit(feed(renamed, "input", "target"))
    assert recorded(model) == order[:40]


def test_a_keras_without_the_adapter_gets_a_py_dataset(dataset, loader, order, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "gpufeed.keras._adapter", raising=False)
        patch.setitem(sys.modules, "keras.src.trainers.data_adapters.data_adapter", None)
        padded = dataset.loader(16, shuffle=False, pad_last=True, device=loader.device)
        with pytest.warns(UserWarning, match="PyDataset"):
            data, inputs = feed(loader, "row", "y"), feed(padded, "row")
    assert isinstance(data, keras.utils.PyDataset)
    model = recording_model()
    model.fit(data, epochs=2, shuffle=False)
    assert recorded(model) == order[:80]
    assert place(loader) == (2, 0)
    assert len(model.predict(inputs)) == 40
