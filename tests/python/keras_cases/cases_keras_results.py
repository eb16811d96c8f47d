"""Feeds give the results that Keras gets from NumPy arrays."""

import keras
import numpy as np
import pytest
from models import classifier, table

import gpufeed
from gpufeed import transforms as T
from gpufeed.keras import feed
from support import save_scenes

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


def test_a_feed_gives_mixed_inputs_with_their_labels(publish, device):
    dataset = publish({"x": np.eye(8, dtype=np.float32), "label": np.arange(8)})
    loader = dataset.loader(8, shuffle=False, mix=T.MixUp(num_classes=8), device=device)
    model = keras.Sequential([keras.layers.Identity()])
    model.compile(loss="mae", run_eagerly=True)
    assert model.evaluate(feed(loader, "x", "label")) == 0
    assert (np.count_nonzero(model.predict(feed(loader, "x")), axis=1) == 2).all()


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


@pytest.mark.parametrize("name", [None, "weight"])
def test_padding_does_not_change_an_evaluation(ordered, name):
    model = classifier()
    actual = model.evaluate(feed(ordered(16, pad_last=True), "x", "label", sample_weight=name))
    weights = VALUES.get(name)
    expected = model.evaluate(VALUES["x"], VALUES["label"], sample_weight=weights, batch_size=16)
    assert actual == pytest.approx(expected, rel=1e-5)


def test_a_rank_evaluates_its_valid_rows_even_if_a_step_has_none(ordered):
    model = classifier()
    _, accuracy = model.evaluate(feed(ordered(16, shard=(1, 2)), "x", "label"))
    assert accuracy == pytest.approx(model.evaluate(VALUES["x"][16:32], VALUES["label"][16:32])[1])


@pytest.mark.parametrize("shape", [(1,), (4, 1), (4, 4, 1)])
def test_padding_teaches_nothing_to_targets_of_any_rank(publish, device, shape):
    """The width is the batch's size, so weights that masked columns would raise no error."""
    x, y = np.random.default_rng(0).normal(size=(2, 6, *shape)).astype(np.float32)
    model = keras.Sequential([keras.Input(shape), keras.layers.Dense(1, kernel_initializer="ones")])
    model.compile(keras.optimizers.SGD(0.1), "mse")
    kernel, bias = 1.0, 0.0
    for rows in (slice(0, 4), slice(4, 6)):
        errors = 2 * (kernel * x[rows] + bias - y[rows]) / y[:4].size
        kernel, bias = kernel - 0.1 * (errors * x[rows]).sum(), bias - 0.1 * errors.sum()
    loader = publish({"x": x, "y": y}).loader(4, shuffle=False, pad_last=True, device=device)
    model.fit(feed(loader, "x", "y"))
    assert [one.item() for one in model.get_weights()] == pytest.approx([kernel, bias], abs=1e-3)


@pytest.mark.filterwarnings("ignore:skipped a bad sample")
def test_stand_ins_are_left_out_of_an_evaluation(tmp_path, device):
    paths = save_scenes(tmp_path, 6, 8, 8)
    paths[1].write_bytes(b"")
    dataset = gpufeed.open({"image": paths, "y": VALUES["y"][:6]}, device=device)
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((8, 8, 3), dtype="uint8"), *layers])
    model.compile(loss="mse")
    skipping = feed(dataset.loader(4, shuffle=False, on_error="skip"), "image", "y")
    good = feed(dataset.subset([0, 2, 3, 4, 5]).loader(4, shuffle=False), "image", "y")
    assert model.evaluate(skipping) == pytest.approx(model.evaluate(good), rel=1e-3)


def test_a_loader_counts_and_closes_its_feeds(ordered):
    model = classifier()
    with ordered() as loader:
        data = feed(loader, "x", "label")
        model.evaluate(data)
        assert loader.stats()["batches"] >= len(loader)
    with pytest.raises(gpufeed.ArgumentError, match="closed"):
        data._loader.peek()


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
