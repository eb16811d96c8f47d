"""scikit-learn pipelines whose features stay on the GPU from the cache to the network.

Steps between ToDevice and the network need scikit-learn's array API support: SCIPY_ARRAY_API=1 in
the environment, and `sklearn.set_config(array_api_dispatch=True)`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpufeed._checks import find_device, require
from gpufeed._errors import ArgumentError
from gpufeed._field import Field, _as_array
from gpufeed._loader import Loader
from gpufeed._sources import open as open_dataset
from gpufeed.keras import feed

require("scikeras", "gpufeed.sklearn")

import keras  # noqa: E402
import sklearn  # noqa: E402
from scikeras import wrappers  # noqa: E402
from scikeras._utils import route_params  # noqa: E402
from sklearn.base import BaseEstimator, TransformerMixin  # noqa: E402
from sklearn.utils import ClassifierTags, RegressorTags  # noqa: E402

__all__ = ["KerasClassifier", "KerasRegressor", "ToDevice"]

_KERAS_BATCH_SIZE = 32


class ToDevice(TransformerMixin, BaseEstimator):
    """A pipeline's first step: turns rows of `ds[name]` into an array on the dataset's device.

    Until here a fold is only a list of rows, so all workers of a search share one cached copy. The
    result is the step's own, and later steps may write to it. A NumPy array is copied there too.

    Args:
        framework: "cupy", "torch" or "numpy". By default CuPy on a GPU, and NumPy on the CPU.
        dtype: The name of a type to convert to. scikit-learn's steps turn integers into float64.
    """

    def __init__(self, framework: str | None = None, dtype: str | None = None) -> None:
        self.framework = framework
        self.dtype = dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = True
        return tags

    def fit(self, X: Any, y: Any = None) -> ToDevice:
        self.device_ = X.device if isinstance(X, Field) else find_device(None)
        self.framework_ = self.framework or ("numpy" if self.device_ == "cpu" else "cupy")
        allowed = ("torch", "numpy" if self.device_ == "cpu" else "cupy")
        if self.framework_ not in allowed:
            raise ArgumentError(f"on {self.device_}, framework must be one of {allowed}")
        return self

    def transform(self, X: Any) -> Any:
        sklearn.utils.validation.check_is_fitted(self)
        if self.framework_ != "numpy" and not sklearn.get_config()["array_api_dispatch"]:
            raise ArgumentError(
                "scikit-learn's steps would not keep the features on the device; set "
                "SCIPY_ARRAY_API=1, and call sklearn.set_config(array_api_dispatch=True)"
            )
        xp = require(self.framework_, "ToDevice")
        with self._placement(xp) as place:
            if isinstance(X, Field):
                whole = Field(X.dataset, X.name, range(len(X.dataset)))
                X = xp.from_dlpack(whole)[xp.asarray(_as_array(X._rows), **place)]
            return xp.asarray(X, dtype=self.dtype and getattr(xp, self.dtype), **place)

    @contextlib.contextmanager
    def _placement(self, xp: Any) -> Iterator[dict[str, str]]:
        if self.framework_ == "cupy":
            with xp.cuda.Device(int(self.device_.removeprefix("cuda:"))):
                yield {}
        else:
            yield {"device": self.device_} if self.framework_ == "torch" else {}


def _is_fed(X: Any) -> bool:
    """NumPy arrays and all that they can be made from go SciKeras's usual way."""
    return not isinstance(X, np.ndarray) and (
        isinstance(X, Field) or hasattr(X, "__dlpack__") or hasattr(X, "__cuda_array_interface__")
    )


def _on_host(y: Any) -> Any:
    """Targets are encoded by scikit-learn, on the host."""
    if not _is_fed(y):
        return y
    return (y if isinstance(y, Field) else open_dataset({"y": y})["y"]).numpy()


def _stand_in(X: Any, rows: int) -> Any:
    """Zeros of X's type and sample shape, which take no memory, for SciKeras to check."""
    dtype = str(X.dtype).removeprefix("torch.").replace("bfloat16", "float32")
    if None in X.shape:
        raise ArgumentError("X is a field of images that differ in size; use gpufeed.keras.feed")
    return np.broadcast_to(np.zeros((), dtype), (rows, *X.shape[1:]))


class _Table:
    """X beside arrays of the same rows, as one dataset. A field's rows stay where they are."""

    def __init__(self, X: Any, **beside: Any) -> None:
        field = X if isinstance(X, Field) else open_dataset({"x": X})["x"]
        self._rows = _as_array(field._rows)
        columns = {"x": Field(field.dataset, field.name, range(len(field.dataset)))}
        self.names = {
            key: keras.tree.pack_sequence_as(
                value, [self._add(columns, leaf) for leaf in keras.tree.flatten(value)]
            )
            for key, value in beside.items()
            if value is not None
        }
        self._dataset = open_dataset(columns, device=field.device)

    def _add(self, columns: dict[str, Any], values: Any) -> str:
        values = np.asarray(values)
        if values.dtype == np.float64 and keras.config.floatx() != "float64":
            values = values.astype(np.float32)
        spread = np.zeros((len(columns["x"]), *values.shape[1:]), values.dtype)
        spread[self._rows] = values
        if not np.array_equal(spread[self._rows], values, equal_nan=True):
            raise ArgumentError("X has a row twice, with different targets; put ToDevice() first")
        columns[name := f"column {len(columns)}"] = spread
        return name

    def feed(self, part: slice, batch_size: int | None, seed: int | None, **options: Any) -> Any:
        """A `seed` shuffles. A batch size of -1 is all rows, as in SciKeras."""
        rows = self._rows[part]
        size = len(rows) if batch_size == -1 else batch_size or _KERAS_BATCH_SIZE
        whole = self._dataset.loader(size, shuffle=seed is not None, seed=seed or 0)
        only_rows = whole._options._replace(rows=rows.astype(np.uint64).tobytes())
        return feed(Loader(self._dataset, only_rows, None), "x", **self.names, **options)


class _Fed:
    """What the two estimators change in SciKeras: X may be a field or a device array."""

    def __sklearn_tags__(self: Any) -> Any:
        tags = BaseEstimator.__sklearn_tags__(self)
        tags.estimator_type = self._estimator_type
        tags.array_api_support = True
        tags.target_tags.required = True
        tags.target_tags.multi_output = True
        if self._estimator_type == "classifier":
            tags.classifier_tags = ClassifierTags(poor_score=True, multi_label=True)
        else:
            tags.regressor_tags = RegressorTags(poor_score=True)
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> Any:
        return super().fit(X, _on_host(y), _on_host(sample_weight), **options)  # type: ignore[misc]

    def _validate_data(self, X: Any = None, y: Any = None, reset: bool = False) -> Any:
        validate = super()._validate_data  # type: ignore[misc]
        if not _is_fed(X):
            return validate(X, _on_host(y), reset=reset)
        validate(_stand_in(X, 1), None, reset=reset)
        if reset:
            self.X_shape_ = tuple(X.shape)
        if y is not None:
            y = validate(None, _on_host(y), reset=reset)[1]
            sklearn.utils.check_consistent_length(X, y)
        return X, y

    @staticmethod
    def _validate_sample_weight(X: Any, y: Any, sample_weight: Any) -> Any:
        validate = wrappers.BaseWrapper._validate_sample_weight
        if not _is_fed(X):
            return validate(X, y, sample_weight)
        # SciKeras drops the rows that weigh nothing.
        kept, y, sample_weight = validate(np.arange(len(X)), y, _on_host(sample_weight))
        return X if len(kept) == len(X) else X[kept], y, sample_weight

    def _fit_keras_model(self: Any, X: Any, y: Any, sample_weight: Any, **options: Any) -> None:
        fit = super()._fit_keras_model  # type: ignore[misc]
        if not _is_fed(X):
            fit(X, y, sample_weight=sample_weight, **options)
            return
        routed = route_params(self.get_params(), destination="fit", pass_filter=self._fit_kwargs)
        settings = {**routed, **options}
        table = _Table(X, y=y, sample_weight=sample_weight)
        batch_size = settings.get("batch_size")
        seed = np.random.randint(2**31) if self._random_state is None else self._random_state
        seed += settings["initial_epoch"]

        # As in Keras, the last rows are for validation.
        split = int(len(X) * (1 - (settings.get("validation_split") or 0)))
        if not 0 < split <= len(X):
            raise ArgumentError("validation_split leaves no samples to train on")
        validation_batch_size = settings.get("validation_batch_size") or batch_size
        validation = settings.get("validation_data")
        if validation is None and split < len(X):
            options["validation_data"] = table.feed(slice(split, None), validation_batch_size, None)
        elif isinstance(validation, tuple | list) and _is_fed(validation[0]):
            beside = dict(zip(("y", "sample_weight"), map(_on_host, validation[1:]), strict=False))
            other = _Table(validation[0], **beside)
            options["validation_data"] = other.feed(slice(None), validation_batch_size, None)

        training = table.feed(
            slice(split if validation is None else None),
            batch_size,
            seed if settings.get("shuffle", True) else None,
            class_weight=settings.get("class_weight"),
        )
        options.update(
            batch_size=None, validation_batch_size=None, validation_split=0, class_weight=None
        )
        fit(training, None, sample_weight=None, **options)

    def _predict_raw(self: Any, X: Any, **options: Any) -> Any:
        if not _is_fed(X) or not self.initialized_:
            return super()._predict_raw(X, **options)  # type: ignore[misc]
        X = self.feature_encoder_.transform(self._validate_data(X)[0])
        routed = route_params(
            self.get_params(), destination="predict", pass_filter=self._predict_kwargs, strict=True
        )
        settings = {key: value for key, value in routed.items() if not key.startswith("callbacks")}
        settings.update({"callbacks": self._predict_callbacks, **options})
        batches = _Table(X).feed(slice(None), settings.pop("batch_size", None), None)
        return self.model_.predict(batches, **settings)


class KerasClassifier(_Fed, wrappers.KerasClassifier):
    """SciKeras's classifier, whose X may also be `ds[name]` or an array on the GPU."""


class KerasRegressor(_Fed, wrappers.KerasRegressor):
    """SciKeras's regressor, whose X may also be `ds[name]` or an array on the GPU."""
