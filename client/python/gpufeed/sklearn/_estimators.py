"""SciKeras's estimators, changed to feed Keras from the daemon."""

from typing import Any

import keras
import numpy as np
from scikeras import wrappers
from scikeras._utils import route_params
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, check_consistent_length

from gpufeed._errors import ArgumentError
from gpufeed._field import Field
from gpufeed._sources import open as open_dataset
from gpufeed.sklearn._table import Table

_CHECKED_ROWS = 4096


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


def _stand_in(X: Any) -> Any:
    """One row of zeros, of X's type and shape, for SciKeras to check."""
    dtype = getattr(X.dtype, "name", str(X.dtype)).removeprefix("torch.")
    if None in X.shape:
        raise ArgumentError("X is a field of images that differ in size; use gpufeed.keras.feed")
    return np.broadcast_to(np.zeros((), dtype.replace("bfloat16", "float32")), (1, *X.shape[1:]))


def _refuse_non_finite(X: Any, results: Any) -> None:
    """As SciKeras does for NumPy. X is read on the host only if the results give cause."""
    if all(np.isfinite(result).all() for result in keras.tree.flatten(results)):
        return
    field = X if isinstance(X, Field) else open_dataset({"x": X})["x"]
    for first in range(0, len(field), _CHECKED_ROWS):
        if not np.isfinite(field[first : first + _CHECKED_ROWS].numpy()).all():
            raise ArgumentError("X contains NaN or infinity")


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
        if not len(X):
            raise ArgumentError("X has no samples")
        validate(_stand_in(X), None, reset=reset)
        if reset:
            self.X_shape_ = tuple(X.shape)
        if y is not None:
            y = validate(None, _on_host(y), reset=reset)[1]
            check_consistent_length(X, y)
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
        table = Table(X, y=y, sample_weight=sample_weight)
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
            check_consistent_length(validation[0], *keras.tree.flatten(beside))
            other = Table(validation[0], **beside)
            options["validation_data"] = other.feed(slice(None), validation_batch_size, None)

        training = table.feed(
            slice(split if validation is None else None),
            batch_size,
            seed if settings.get("shuffle", True) else None,
            class_weight=settings.get("class_weight"),
        )
        options.update(batch_size=None, validation_split=0, class_weight=None)
        # Keras still cuts validation data in NumPy into batches itself.
        options["validation_batch_size"] = (
            len(X) if validation_batch_size == -1 else validation_batch_size
        )
        fit(training, None, sample_weight=None, **options)
        _refuse_non_finite(X, self.history_["loss"][-1:])

    def _predict_raw(self: Any, X: Any, **options: Any) -> Any:
        if not _is_fed(X) or not self.initialized_:
            return super()._predict_raw(X, **options)  # type: ignore[misc]
        X = self.feature_encoder_.transform(self._validate_data(X)[0])
        routed = route_params(
            self.get_params(), destination="predict", pass_filter=self._predict_kwargs, strict=True
        )
        settings = {key: value for key, value in routed.items() if not key.startswith("callbacks")}
        settings.update({"callbacks": self._predict_callbacks, **options})
        batches = Table(X).feed(slice(None), settings.pop("batch_size", None), None)
        predictions = self.model_.predict(batches, **settings)
        _refuse_non_finite(X, predictions)
        return predictions


class KerasClassifier(_Fed, wrappers.KerasClassifier):
    """SciKeras's classifier, whose X may also be `ds[name]` or an array on the GPU."""

    # A saved pipeline names it, so it must be public.
    __module__ = "gpufeed.sklearn"

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, **options: Any
    ) -> Any:
        y, classes, sample_weight = map(_on_host, (y, classes, sample_weight))
        return super().partial_fit(X, y, classes, sample_weight, **options)


class KerasRegressor(_Fed, wrappers.KerasRegressor):
    """SciKeras's regressor, whose X may also be `ds[name]` or an array on the GPU."""

    __module__ = "gpufeed.sklearn"
