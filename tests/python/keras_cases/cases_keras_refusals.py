"""Bad input is refused before training."""

import sys

import keras
import numpy as np
import pytest
from models import classifier, table
from probes import FRAMEWORK

import gpufeed
from gpufeed.keras import feed


@pytest.fixture
def loader(publish):
    return publish(table(40)).loader(8)


def assert_untouched(loader):
    assert loader.state_dict() == loader.dataset.loader(8).state_dict()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": "picture"}, "picture"),
        ({"x": "x", "y": ["label", "picture"]}, "picture"),
        ({"x": "x", "y": "label", "sample_weight": "picture"}, "picture"),
        ({"x": None}, "x must be"),
        ({"x": []}, "x must be"),
        ({"x": "x", "y": np.zeros(40)}, "y must be"),
        ({"x": "x", "sample_weight": "weight"}, "give y"),
        ({"x": "x", "y": ["label", "y"], "class_weight": "balanced"}, "one output"),
        ({"x": "x", "y": "label", "class_weight": "even"}, "balanced"),
        ({"x": "x", "y": "label", "class_weight": {-1: 1}}, "maps classes"),
        ({"x": "x", "y": "label", "class_weight": {0: float("nan")}}, "maps classes"),
    ],
)
def test_bad_fields_and_weights(loader, arguments, message):
    with pytest.raises(gpufeed.ArgumentError, match=message):
        feed(loader, **arguments)


def test_what_is_not_a_loader_or_not_in_it(loader):
    with pytest.raises(gpufeed.ArgumentError, match="takes a loader"):
        feed(loader.dataset, "x")
    with pytest.raises(gpufeed.FieldError, match="not among"):
        feed(loader.dataset.loader(8, fields=["x"]), "x", "label")
    with pytest.raises(gpufeed.FieldError, match="function returns"):
        classifier().fit(feed(loader.map(lambda batch: {"x": batch["x"]}), "x", "label"))


@pytest.mark.skipif(FRAMEWORK != "jax", reason="the others have 64 bits")
def test_only_the_fields_that_are_fed_must_fit_the_back_end(publish):
    loader = publish(table(40) | {"key": np.arange(40) << 40}).loader(8)
    feed(loader, "x", "label")
    with pytest.raises(gpufeed.ArgumentError, match="does not fit"):
        feed(loader, "x", "key")


def test_predicting_from_a_loader_that_shuffles_by_default_warns(loader):
    with pytest.warns(UserWarning, match="shuffle=False"):
        feed(loader, "x")


@pytest.mark.parametrize(
    "ignored",
    [
        {"y": np.zeros(40)},
        {"sample_weight": np.ones(40)},
        {"class_weight": {0: 2.0}},
        {"batch_size": 32},
        {"shuffle": False},
    ],
    ids=lambda ignored: next(iter(ignored)),
)
def test_arguments_that_keras_would_ignore(loader, ignored):
    with pytest.raises(gpufeed.ArgumentError, match=f"ignores {next(iter(ignored))} "):
        classifier().fit(feed(loader, "x", "label"), **ignored)
    assert_untouched(loader)


def test_a_loader_or_a_dataset_in_place_of_a_feed(loader):
    for wrong in (loader, loader.tuples("x", "label"), loader.dataset):
        for call in (classifier().fit, classifier().predict):
            with pytest.raises((AttributeError, gpufeed.ArgumentError), match=r"keras\.feed"):
                call(wrong)


def test_a_fit_with_a_loss_and_no_targets(loader):
    with pytest.raises(gpufeed.ArgumentError, match='y="label"'):
        classifier().fit(feed(loader.dataset.loader(16, shuffle=True), "x"))


def test_validation_split(loader):
    with pytest.raises(ValueError, match="validation_split"):
        classifier().fit(feed(loader, "x", "label"), validation_split=0.2)


@pytest.mark.skipif(FRAMEWORK == "torch", reason="it has no strategies within a process")
def test_a_strategy_over_two_devices(loader):
    if FRAMEWORK == "tensorflow":
        strategy = sys.modules["tensorflow"].distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    else:
        strategy = keras.distribution.DataParallel()
    with strategy.scope():
        model = classifier()
        with pytest.raises(gpufeed.ArgumentError, match=r"spans 2 devices.*process for each GPU"):
            model.fit(feed(loader, "x", "label"))
    assert_untouched(loader)


@pytest.mark.parametrize("options", [{"drop_last": True}, {"on_error": "skip"}], ids=str)
def test_predictions_that_would_not_line_up_are_refused(loader, options):
    data = feed(loader.dataset.loader(16, shuffle=False, **options), "x")
    with pytest.raises(gpufeed.ArgumentError, match=next(iter(options))):
        classifier().predict(data)


def test_predicting_from_a_shuffled_training_feed_warns(loader):
    with pytest.warns(UserWarning, match="not be in the samples' order"):
        classifier().predict(feed(loader, "x", "label"))


def test_class_weights_for_sequences_are_refused(publish):
    loader = publish({"x": np.zeros((4, 3, 3), np.float32)}).loader(2)
    model = keras.Sequential([keras.Input((3, 3)), keras.layers.Dense(3)])
    model.compile(loss="mse")
    with pytest.raises(gpufeed.ArgumentError, match="one label or one-hot row"):
        model.fit(feed(loader, "x", "x", class_weight={0: 2.0}))


@pytest.mark.skipif(FRAMEWORK != "jax", reason="only JAX narrows integers")
def test_a_mapped_field_that_jax_would_cut_is_refused(publish):
    loader = publish({"x": 2**32 + np.arange(4)}).loader(2, shuffle=False).map(lambda batch: batch)
    with pytest.raises(gpufeed.ArgumentError, match="does not fit the int32"):
        keras.Sequential([keras.layers.Identity()]).predict(feed(loader, "x"))
