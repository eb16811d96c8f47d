"""What test_sklearn.py runs, with SCIPY_ARRAY_API=1 and a KERAS_BACKEND."""

import contextlib
import gc
import importlib
import pickle
import re
import runpy
import sys
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import sklearn
import torch
from joblib.externals.loky import get_reusable_executor
from keras.src.trainers.data_adapters.array_data_adapter import ArrayDataAdapter
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier, is_regressor
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import gpufeed
from gpufeed.sklearn import KerasClassifier, KerasRegressor, ToDevice
from support import assert_same, assert_says, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
FASHION = Path("/usr/share/datasets/fashion-mnist")
FEATURES = 12
COMPONENTS = [1, 5]
DEVICE_LIBRARY = {"cpu": "torch", "cuda": "cupy"}

# Stored class by class, so that folds which are not stratified score badly.
Y = np.repeat(np.arange(3), 80)
X = np.random.default_rng(0).normal(size=(len(Y), FEATURES)).astype(np.float32)
X += 2 * (np.arange(FEATURES) % 3 == Y[:, None])


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.fixture
def dataset(publish, device):
    return publish({"x": X, "y": Y}, device=device)


def linear(meta):
    """Starts from zeros, so that fits of the same batches give the same weights."""
    classes = meta.get("n_classes_")
    dense = keras.layers.Dense(classes or 1, classes and "softmax", kernel_initializer="zeros")
    return keras.Sequential([keras.Input((meta["n_features_in_"],)), dense])


def estimator(kind=KerasClassifier, **options):
    loss = "sparse_categorical_crossentropy" if kind is KerasClassifier else "mean_squared_error"
    defaults = {"optimizer": "sgd", "optimizer__learning_rate": 0.05, "batch_size": 40, "epochs": 3}
    return kind(linear, loss=loss, verbose=0, random_state=0, **{**defaults, **options})


def assert_same_fit(actual, expected):
    for one, other in zip(actual.model_.get_weights(), expected.model_.get_weights(), strict=True):
        assert np.abs(other).max() > 0
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-5)
    assert actual.history_.keys() == expected.history_.keys()
    for name, values in expected.history_.items():
        np.testing.assert_allclose(actual.history_[name], values, rtol=1e-3)


@contextlib.contextmanager
def tripwire():
    """Fails if features are copied to the host, mapped by NumPy, or given to Keras as arrays."""

    def trip(*_, **__):
        raise AssertionError("features reached NumPy")

    def guarded(original):
        def method(array, *arguments, **options):
            if len(array.shape) == 2 and array.shape[1] in (FEATURES, *COMPONENTS):
                trip()
            return original(array, *arguments, **options)

        return method

    exits = [(torch.Tensor, "numpy"), (gpufeed.Field, "numpy"), (gpufeed.Array, "_copy_to")]
    exits.append((np, "from_dlpack"))
    if "cupy" in sys.modules:
        exits.append((sys.modules["cupy"].ndarray, "get"))
    with contextlib.ExitStack() as stack:
        for owner, name in exits:
            stack.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
        stack.enter_context(mock.patch.object(gpufeed.Field, "__array_interface__", property(trip)))
        stack.enter_context(mock.patch.object(ArrayDataAdapter, "__init__", trip))
        yield


class Watched(Pipeline):
    """Sets the tripwire in whichever process it is used."""

    def fit(self, X, y):
        importlib.import_module(self[0].framework)
        with tripwire():
            return super().fit(X, y)

    def score(self, X, y):
        with tripwire():
            return super().score(X, y)


def steps(**options):
    return [("scaler", StandardScaler()), ("pca", PCA()), ("network", estimator(**options))]


# ---- Searches ----


def test_tripwire_trips(dataset):
    for escape in (
        lambda: np.asarray(dataset["x"]),
        lambda: dataset["x"].numpy(),
        lambda: np.asarray(torch.asarray(X)),
        lambda: estimator().fit(X, Y),
    ):
        with tripwire(), pytest.raises(AssertionError, match="reached NumPy"):
            escape()


def test_search_matches_numpy_from_one_cached_copy(start_daemon, device, tmp_path):
    daemon = start_daemon()
    # Workers that an earlier search left have the environment of its daemon.
    get_reusable_executor().shutdown()
    path = tmp_path / "x.npy"
    np.save(path, X)
    features = gpufeed.open({"x": path}, device=device)["x"]
    grid = {"pca__n_components": COMPONENTS}
    settings = {"cv": 2, "error_score": "raise"}

    watched = Watched([("device", ToDevice(DEVICE_LIBRARY[device])), *steps()])
    assert is_classifier(watched)
    search = GridSearchCV(watched, grid, n_jobs=2, **settings).fit(features, Y)
    expected = GridSearchCV(Pipeline(steps()), grid, refit=False, **settings).fit(X, Y)

    assert search.best_params_ == expected.best_params_ == {"pca__n_components": 5}
    # The two shuffle differently.
    scores = search.cv_results_["mean_test_score"]
    np.testing.assert_allclose(scores, expected.cv_results_["mean_test_score"], atol=0.04)
    assert search.best_score_ > 0.95
    assert search.score(features, Y) > 0.95
    components = search.best_estimator_["pca"].components_
    assert type(components).__module__ == DEVICE_LIBRARY[device]

    assert daemon.dataset(path)["bytes_read"] < 2 * X.nbytes
    wait_until(lambda: len(daemon.status()["datasets"]) == 1, "the folds' copies are freed", 10)


def test_fits_leave_nothing_in_the_daemon(start_daemon, device):
    daemon = start_daemon()
    gc.disable()
    try:
        estimator(validation_split=0.25).fit(torch.asarray(X, device=device), Y).predict(
            torch.asarray(X, device=device)
        )
        wait_until(lambda: not daemon.status()["datasets"], "the copies are freed", 10)
    finally:
        gc.enable()


class RowNumbers(ClassifierMixin, BaseEstimator):
    """Predicts which rows of the dataset it was given."""

    def fit(self, X, y):
        assert_same(y, Y[X._rows])
        assert np.bincount(y).tolist() == [40, 40, 40]
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X._rows


def test_splitters_take_rows_of_a_field_on_a_gpu_without_reading(publish, monkeypatch):
    features = publish({"x": X}, device="cpu")["x"]
    monkeypatch.setattr(gpufeed.Field, "device", "cuda:0")
    with tripwire():
        assert_same(cross_val_predict(RowNumbers(), features, Y, cv=2), np.arange(len(Y)))
        GridSearchCV(RowNumbers(), {}, cv=2, refit=False, error_score="raise").fit(features, Y)
        part, _, labels, _ = train_test_split(features, Y, stratify=Y)
    assert_same(labels, Y[part._rows])


def test_cross_val_predict(dataset):
    names = np.array(["coat", "dress", "shirt"])[Y]
    with tripwire():
        predicted = cross_val_predict(estimator(), dataset["x"], names, cv=2)
    assert (predicted == names).mean() > 0.95


# ---- The estimators ----


def test_every_kind_of_x_fits_as_numpy_does(dataset, device):
    rows = np.random.default_rng(1).permutation(len(Y))[:200]
    shuffled = gpufeed.open({"x": X[rows], "y": Y[rows]}, device=device)
    cases = [
        (shuffled["x"], shuffled["y"]),
        (dataset["x"][rows], Y[rows]),
        (torch.asarray(X[rows], device=device), torch.asarray(Y[rows], device=device)),
    ]
    if device == "cuda":
        cupy = importlib.import_module("cupy")
        cases.append((cupy.asarray(X[rows], order="F"), cupy.asarray(Y[rows])))

    expected = estimator(shuffle=False).fit(X[rows], Y[rows])
    for x, y in cases:
        with tripwire():
            fitted = estimator(shuffle=False).fit(x, y)
            probabilities, score = fitted.predict_proba(x), fitted.score(x, y)
        assert_same_fit(fitted, expected)
        np.testing.assert_allclose(probabilities, expected.predict_proba(X[rows]), atol=1e-3)
        assert score == expected.score(X[rows], Y[rows])


def test_regressor(dataset):
    y = X.astype(np.float64) @ np.linspace(-1, 1, FEATURES)
    regressor = estimator(KerasRegressor, epochs=10).fit(dataset["x"], y)
    assert is_regressor(regressor)
    assert regressor.predict(dataset["x"]).shape == y.shape
    assert regressor.score(dataset["x"], y) > 0.99


def test_weights_and_validation_split(dataset):
    weights = np.arange(len(Y)) % 6 / 2
    options = {"shuffle": False, "class_weight": {0: 3, 1: 1, 2: 0.5}, "validation_split": 0.2}
    fitted = estimator(**options).fit(dataset["x"], Y, sample_weight=weights.copy())
    expected = estimator(**options).fit(X, Y, sample_weight=weights.copy())
    assert "val_loss" in fitted.history_
    assert_same_fit(fitted, expected)
    assert fitted.score(dataset["x"], Y, weights) == expected.score(X, Y, weights)


def test_partial_fit_with_validation_data(dataset):
    options = {"shuffle": False, "class_weight": "balanced", "batch_size": -1}
    fitted, expected = estimator(**options), estimator(**options)
    for rows in (slice(0, 120), slice(120, 240)):
        x, y = dataset["x"], dataset["y"]
        fitted.partial_fit(x[rows], y[rows], [0, 1, 2], validation_data=(x[::2], y[::2]))
        expected.partial_fit(X[rows], Y[rows], [0, 1, 2], validation_data=(X[::2], Y[::2]))
    assert fitted.current_epoch == 2
    assert_same_fit(fitted, expected)


def test_clone_and_pickle(dataset):
    fitted = estimator().fit(dataset["x"], Y)
    restored, features = pickle.loads(pickle.dumps((fitted, dataset["x"][::-2])))
    np.testing.assert_allclose(
        restored.predict_proba(features), fitted.predict_proba(X[::-2]), atol=1e-3
    )
    fresh = clone(fitted)
    with pytest.raises(NotFittedError):
        fresh.predict(features)
    assert_same_fit(fresh.fit(dataset["x"], Y), fitted)


def test_bad_input_to_an_estimator(dataset):
    features = dataset["x"]
    with pytest.raises(ValueError, match=r"inconsistent numbers of samples: \[240, 239\]"):
        estimator().fit(features, Y[1:])
    with pytest.raises(ValueError, match=r"inconsistent numbers of samples: \[240, 1\]"):
        estimator().fit(features, Y, validation_data=(features, Y[:1]))
    with pytest.raises(gpufeed.ArgumentError, match="a row twice"):
        estimator().fit(features[[0, 0, 1]], [0, 1, 2])
    with pytest.raises(gpufeed.ArgumentError, match="validation_split"):
        estimator(validation_split=1.0).fit(features, Y)
    with pytest.raises(ValueError, match=r"expecting X of shape \(12,\)"):
        estimator().initialize(features, Y).predict(torch.zeros(4, 7))


# ---- ToDevice ----


@pytest.mark.parametrize("framework", [None, "torch"])
def test_steps_that_write_in_place_change_no_source(dataset, framework):
    own = X.copy()
    for source in (dataset["x"], dataset["x"][:], own):
        pipeline = make_pipeline(ToDevice(framework), StandardScaler(copy=False))
        scaled = np.array(pipeline.fit_transform(source).tolist())
        np.testing.assert_allclose(scaled, (X - X.mean(0)) / X.std(0), atol=1e-4)
    assert_same(dataset["x"].numpy(), X)
    assert_same(own, X)


@pytest.mark.parametrize("framework", [None, "torch"])
def test_a_fold_of_a_field_that_can_have_no_view(start_daemon, tmp_path, device, framework):
    values = np.arange(20_000 * 512, dtype=np.float32).reshape(20_000, 512)
    np.save(tmp_path / "large.npy", values)
    start_daemon("--host-memory", "32MiB", "--device-memory", "32MiB")
    field = gpufeed.open(tmp_path / "large.npy", device=device)["data"]
    with pytest.raises(gpufeed.ViewError):
        field.__dlpack__()
    rows = np.random.default_rng(0).integers(len(values), size=5000)
    fold = ToDevice(framework).fit_transform(field[rows])
    assert_same(np.float32(fold.tolist()), values[rows])


def test_saved_steps_name_only_public_modules():
    for step in (ToDevice(), KerasClassifier(), KerasRegressor()):
        saved = pickle.dumps(step)
        assert b"gpufeed.sklearn._" not in saved
        assert type(pickle.loads(saved)) is type(step)


def test_bad_input_to_to_device(dataset, device):
    with sklearn.config_context(array_api_dispatch=False):
        with pytest.raises(gpufeed.ArgumentError) as caught:
            ToDevice(DEVICE_LIBRARY[device]).fit_transform(dataset["x"])
        assert_says(caught, "SCIPY_ARRAY_API=1", "array_api_dispatch=True")
    with pytest.raises(gpufeed.ArgumentError, match="framework must be one of"):
        ToDevice("jax").fit(dataset["x"])
    with pytest.raises(gpufeed.ArgumentError, match="no type named 'float33'"):
        ToDevice(dtype="float33").fit_transform(dataset["x"])


# ---- The examples ----


@pytest.mark.skipif(not FASHION.exists(), reason="Fashion-MNIST is not installed")
@pytest.mark.parametrize(
    "command",
    [
        "grid_search.py --jobs 1 --folds 2 --components 32 --widths 256 --epochs 5 --samples 1024",
        "scikeras_convnet.py --source gpufeed --epochs 4 --samples 640",
        "scikeras_convnet.py --source numpy --epochs 4 --samples 640",
    ],
)
def test_example(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", command.split())
    keras.utils.set_random_seed(0)
    with sklearn.config_context(array_api_dispatch=False):
        runpy.run_path(str(EXAMPLES / sys.argv[0]), run_name="__main__")
    # Guessing scores 0.1.
    assert float(re.search(r"accuracy: (\S+)", capsys.readouterr().out)[1]) > 0.4


def test_no_rows_and_rows_that_are_not_numbers_are_refused(dataset, publish, device):
    fitted = estimator(epochs=1).fit(dataset["x"], Y)
    with pytest.raises(gpufeed.ArgumentError, match="no samples"):
        fitted.predict(dataset["x"][Y == 7])
    spoiled = publish({"x": np.where(X[5, 3] == X, np.nan, X)}, device=device)["x"]
    for attempt in (fitted.predict, lambda x: estimator(epochs=1).fit(x, Y)):
        with pytest.raises(gpufeed.ArgumentError, match="NaN"):
            attempt(spoiled)
