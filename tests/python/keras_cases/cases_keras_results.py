"""Feeds give the results that Keras gets from NumPy arrays."""

import keras
import numpy as np
import pytest
from models import classifier, table

from gpufeed.keras import feed

VALUES = table(40)


@pytest.fixture
def ordered(publish, device):
    dataset = publish(VALUES)
    return lambda size=8, **options: dataset.loader(size, shuffle=False, device=device, **options)


def assert_same_weights(model, reference):
    for actual, expected in zip(model.get_weights(), reference.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("pad_last", [False, True])
def test_predict_gives_one_row_a_sample_in_order(ordered, pad_last):
    model = keras.Sequential([keras.layers.Identity()])
    loader = ordered(16, pad_last=pad_last)
    for data in (feed(loader, "row"), feed(loader, "row", "y")):
        np.testing.assert_array_equal(model.predict(data), VALUES["row"])
    assert loader.state_dict()["epoch"] == 2


def test_one_feed_serves_predict_and_then_evaluate(ordered):
    model = classifier()
    data = feed(ordered(), "x", "label")
    assert model.predict(data).shape == (40, 3)
    actual = model.evaluate(data)
    assert actual == pytest.approx(model.evaluate(VALUES["x"], VALUES["label"], batch_size=8))


def test_weights_train_as_they_do_from_numpy(ordered):
    balanced = dict(enumerate(40 / 3 / np.bincount(VALUES["label"])))
    some = {0: 0.25, 1: 3.0}
    both = VALUES["weight"] * np.array([0.25, 3, 1], np.float32)[VALUES["label"]]
    model = classifier(0.1)
    start = model.get_weights()
    for ours, theirs in [
        ({"sample_weight": "weight"}, {"sample_weight": VALUES["weight"]}),
        ({"class_weight": some}, {"class_weight": some}),
        ({"class_weight": "balanced"}, {"class_weight": balanced}),
        ({"class_weight": some, "sample_weight": "weight"}, {"sample_weight": both}),
    ]:
        model.set_weights(start)
        model.fit(VALUES["x"], VALUES["label"], batch_size=8, shuffle=False, **theirs)
        expected = model.get_weights()[0]
        model.set_weights(start)
        model.fit(feed(ordered(), "x", "label", **ours))
        assert np.abs(expected - start[0]).max() > 0.01
        np.testing.assert_allclose(model.get_weights()[0], expected, atol=1e-5, err_msg=str(ours))


def test_padding_weighs_zero(ordered):
    model = classifier()
    rows = np.arange(48) % 40
    for name, weights in [(None, np.ones(40, np.float32)), ("weight", VALUES["weight"])]:
        actual = model.evaluate(feed(ordered(16, pad_last=True), "x", "label", sample_weight=name))
        expected = model.evaluate(
            VALUES["x"][rows],
            VALUES["label"][rows],
            sample_weight=np.pad(weights, (0, 8)),
            batch_size=16,
        )
        assert actual == pytest.approx(expected, rel=1e-5)


def forked_model(as_dicts):
    inputs = {"a": keras.Input((5,), name="a"), "b": keras.Input((1,), name="b")}
    joined = keras.layers.Concatenate()(list(inputs.values()))
    outputs = {name: keras.layers.Dense(1, name=name, kernel_initializer="ones") for name in "cd"}
    outputs = {name: layer(joined) for name, layer in outputs.items()}
    losses = {"c": "mse", "d": "mae"}
    if not as_dicts:
        inputs, outputs, losses = (list(one.values()) for one in (inputs, outputs, losses))
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.SGD(0.01), losses)
    return model


@pytest.mark.parametrize(
    ("x", "y", "weights"),
    [
        (["x", "y"], ["row", "y"], None),
        ({"b": "y", "a": "x"}, {"d": "y", "c": "row"}, {"c": "weight", "d": "weight"}),
    ],
    ids=["lists", "dicts"],
)
def test_several_inputs_and_outputs(ordered, x, y, weights):
    model, reference = (forked_model(isinstance(x, dict)) for _ in range(2))
    model.fit(feed(ordered(pad_last=True), x, y, sample_weight=weights))
    x, y, weights = keras.tree.map_structure(VALUES.get, (x, y, weights))
    reference.fit(x, y, sample_weight=weights, batch_size=8, shuffle=False)
    assert_same_weights(model, reference)


@pytest.mark.real_gpu
def test_batches_on_the_host_train_a_model_on_the_gpu(publish):
    model, reference = classifier(0.1), classifier(0.1)
    loader = publish(VALUES).loader(8, shuffle=False, device="cpu")
    model.fit(feed(loader, "x", "label", class_weight={0: 1.0}))
    reference.fit(VALUES["x"], VALUES["label"], batch_size=8, shuffle=False)
    assert_same_weights(model, reference)
    assert model.weights[0].value.device == reference.weights[0].value.device


@pytest.mark.real_gpu
@pytest.mark.skipif(keras.backend.backend() == "tensorflow", reason="CuPy has another CUDA")
def test_cupy_arrays_train_a_model_in_two_lines(publish):
    cupy = pytest.importorskip("cupy")
    model, reference = classifier(0.1), classifier(0.1)
    dataset = publish({"x": cupy.asarray(VALUES["x"]), "y": cupy.asarray(VALUES["label"])})
    model.fit(feed(dataset.loader(8, shuffle=False), "x", "y"))
    reference.fit(VALUES["x"], VALUES["label"], batch_size=8, shuffle=False)
    assert_same_weights(model, reference)
