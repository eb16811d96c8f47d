"""A loader's batches as Keras's (x, y, sample_weight), in the back end's tensors."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import keras
import numpy as np

from gpufeed import _core
from gpufeed._array import DLPACK_CUDA, Array
from gpufeed._batch import Batch
from gpufeed._checks import require
from gpufeed._errors import ArgumentError, DeviceError, FieldError, warn
from gpufeed._frameworks import prepare
from gpufeed._loader import Loader
from gpufeed._retyping import check_fit

Names = str | Sequence[str] | Mapping[str, str]
ClassWeight = Mapping[int, float] | Literal["balanced"] | None

_CLASSES_MAX = 1 << 24


def _pick(names: Any, batch: Mapping[str, Any]) -> Any:
    if isinstance(names, str):
        return batch[names]
    if isinstance(names, Mapping):
        return {key: _pick(value, batch) for key, value in names.items()}
    return type(names)(_pick(name, batch) for name in names)


def _flatten(what: str, names: Any) -> list[str]:
    if isinstance(names, str):
        return [names]
    if not isinstance(names, Mapping | list | tuple) or not names:
        raise ArgumentError(f"{what} must be a field's name, or a list or dict of names")
    values = names.values() if isinstance(names, Mapping) else names
    return [name for value in values for name in _flatten(what, value)]


def warn_of_shuffle() -> None:
    warn(
        "the loader shuffles, so predictions will not be in the samples' order; give it "
        "shuffle=False, or shuffle=True if that is meant"
    )


def _check_device(device: str) -> None:
    """Keras would copy each batch to where it computes, and say nothing."""
    probe = keras.ops.zeros(1)
    if device == "cpu" or not hasattr(probe, "__dlpack_device__"):
        return
    kind, ordinal = probe.__dlpack_device__()
    own = f"cuda:{ordinal}" if kind == DLPACK_CUDA else "cpu"
    if own != device:
        raise DeviceError(
            f"batches are on {device}, but Keras computes on {own}; give the loader "
            f'device="{own}", or choose one GPU for the process with CUDA_VISIBLE_DEVICES'
        )


def _balanced(loader: Loader, field: str) -> dict[int, float]:
    """As scikit-learn has it: every class that occurs weighs the same in all."""
    loader.dataset._check_field(field)
    labels = loader._open_source()[field].numpy().reshape(len(loader.dataset), -1)
    labels = labels.argmax(axis=1) if labels.shape[1] > 1 else labels[:, 0].round().astype(np.int64)
    classes, counts = np.unique(labels, return_counts=True)
    return dict(zip(classes.tolist(), (len(labels) / len(classes) / counts).tolist(), strict=True))


def _class_table(weights: Any) -> Any:
    """Each class's weight, then a 1 for the classes beyond."""
    if not isinstance(weights, Mapping) or not weights:
        raise ArgumentError(f'class_weight must be a dict or "balanced", not {weights!r}')
    for label, weight in weights.items():
        is_class = isinstance(label, int | np.integer) and 0 <= label < _CLASSES_MAX
        if not is_class or not isinstance(weight, float | int | np.number) or not weight >= 0:
            raise ArgumentError(
                f"class_weight maps classes to weights of 0 or more, not {label!r} to {weight!r}"
            )
    table = np.ones(max(weights) + 2, keras.config.floatx())
    table[list(weights)] = list(weights.values())
    return keras.ops.convert_to_tensor(table)


def _by_row(factors: Any, like: Any) -> Any:
    """Keras would broadcast a plain vector along a loss's last axis, and not along its rows."""
    axes = len(like.shape)
    return factors if axes == 1 else keras.ops.reshape(factors, (-1,) + (1,) * (axes - 1))


def _take_rows(tensors: Any, rows: Any) -> Any:
    if rows[-1] == len(rows) - 1:
        return keras.tree.map_structure(lambda tensor: tensor[: len(rows)], tensors)
    return keras.tree.map_structure(lambda tensor: keras.ops.take(tensor, rows, axis=0), tensors)


def _weigh(weights: Any, factors: Any) -> Any:
    """Multiplies weights, which may have more axes, by one factor for each row."""
    if weights is None:
        return factors
    factors = _by_row(factors, weights)
    return keras.ops.multiply(keras.ops.cast(weights, factors.dtype), factors)


class Batches:
    def __init__(
        self,
        loader: Loader,
        x: Names,
        y: Names | None,
        sample_weight: Names | None,
        class_weight: ClassWeight,
    ) -> None:
        backend = keras.backend.backend()
        if backend not in ("tensorflow", "jax", "torch"):
            raise ArgumentError(f"Keras's back end must be tensorflow, jax or torch, not {backend}")
        if y is None and (sample_weight is not None or class_weight is not None):
            raise ArgumentError("weights need targets; give y")
        if class_weight is not None and not isinstance(y, str):
            raise ArgumentError("class_weight is for one output; give several a sample_weight each")

        given = {"x": x, "y": y, "sample_weight": sample_weight}
        self._fields = [
            name
            for what, names in given.items()
            if names is not None or what == "x"
            for name in _flatten(what, names)
        ]
        loader._check_fields(self._fields)
        self._x, self._y, self._sample_weight = x, y, sample_weight
        self._has_invalid = loader._options.has_invalid_rows()
        self._all_valid: Any = None
        self.has_targets = y is not None

        if loader._reader.steps:
            # The functions expect the arrays that the user asked for, so convert what they return.
            self.loader = loader
            prepare(backend, loader.dataset, loader._options._replace(fields=()))
        else:
            options = loader._options.narrowed(self._fields)
            self.loader = loader._sibling(
                backend, fields=options.fields, transforms=options.transforms
            )
        _check_device(loader.device)
        # JAX computes where its inputs are, so host batches would take the model off its GPU.
        self._jax_gpu = None
        if backend == "jax" and loader.device == "cpu":
            (own,) = keras.ops.zeros(1).devices()
            self._jax_gpu = None if own.platform == "cpu" else own

        if isinstance(class_weight, str) and class_weight == "balanced" and isinstance(y, str):
            class_weight = _balanced(loader, y)
        self._class_table: Any = None if class_weight is None else _class_table(class_weight)

    def _adopt(self, mapped: Any) -> Mapping[str, Any]:
        """The result of `loader.map`'s functions, in the back end's tensors."""
        if not isinstance(mapped, Mapping) or (self._has_invalid and not isinstance(mapped, Batch)):
            raise ArgumentError(
                "for Keras, a loader's functions must change the batch and return it; leave out "
                "tuples(), since x and y name the fields"
            )
        for name in self._fields:
            if name not in mapped:
                raise FieldError(
                    f"there is no field {name!r} in what the loader's function returns"
                )
            self._check_narrowing(name, str(getattr(mapped[name], "dtype", "")))
        return {name: self._adopt_array(mapped[name]) for name in self._fields}

    def _check_narrowing(self, name: str, dtype: str) -> None:
        """JAX cuts 64-bit integers to 32 without a word. Those of a stored field can be checked."""
        dtype = dtype.removeprefix("torch.")
        source = self.loader._open_source()
        if keras.backend.backend() == "jax" and dtype.endswith("int64") and name in source:
            check_fit(source, name, str(sys.modules["jax"].dtypes.canonicalize_dtype(dtype)), "jax")

    def _adopt_array(self, array: Any) -> Any:
        if isinstance(array, np.ndarray) or keras.ops.is_tensor(array):
            return keras.ops.convert_to_tensor(array)
        backend = keras.backend.backend()
        if backend != "tensorflow":
            return require(backend if backend == "torch" else "jax.dlpack", "Keras").from_dlpack(
                array
            )
        # TensorFlow takes a capsule, and so cannot name a stream to wait for the array's maker.
        kind, ordinal = array.__dlpack_device__()
        if kind == DLPACK_CUDA and not isinstance(array, Array):
            _core.wait(ordinal)
        if kind == DLPACK_CUDA and str(array.dtype).removeprefix("torch.") == "int32":
            raise ArgumentError(
                "TensorFlow cannot take int32 on a GPU; have the function give int64"
            )
        return require(backend, "Keras").experimental.dlpack.from_dlpack(array.__dlpack__())

    def _as_weights(self, valid: Any) -> Any:
        if not valid.all():
            return keras.ops.convert_to_tensor(valid, keras.config.floatx())
        if self._all_valid is None or len(self._all_valid) != len(valid):
            self._all_valid = keras.ops.ones(len(valid))
        return self._all_valid

    def _class_weights(self, labels: Any) -> Any:
        if len(labels.shape) > 2:
            raise ArgumentError(
                "class_weight needs one label or one-hot row for each sample, not targets of shape "
                f"{tuple(labels.shape)}; give sample_weight a field of weights"
            )
        labels = keras.ops.reshape(labels, (labels.shape[0], -1))
        if labels.shape[1] > 1:
            classes = keras.ops.argmax(labels, axis=1)
        else:
            classes = keras.ops.round(keras.ops.cast(labels[:, 0], "float32"))
        last = len(self._class_table) - 1
        classes = keras.ops.where(classes < 0, last, keras.ops.minimum(classes, last))
        return keras.ops.take(self._class_table, keras.ops.cast(classes, "int32"))

    def arrange(self, batch: Any, call: str, *, keeps_shape: bool = False) -> tuple[Any, ...]:
        """For the `call` "fit", invalid rows weigh zero, so that all steps have one shape.

        Keras still counts such rows when it takes a mean, so other calls leave them out.
        """
        tensors = self._adopt(batch) if self.loader._reader.steps else batch
        if self._jax_gpu is not None:
            tensors = {name: tensors[name].to_device(self._jax_gpu) for name in self._fields}
        has_targets = self._y is not None and call != "predict"
        valid = batch.valid if self._has_invalid else None
        if valid is not None and call != "fit" and not (keeps_shape and has_targets):
            tensors, valid = self._without_invalid(tensors, valid, has_targets)

        x = _pick(self._x, tensors)
        if not has_targets:
            return (x,)
        y = _pick(self._y, tensors)
        weights = None if self._sample_weight is None else _pick(self._sample_weight, tensors)
        if self._class_table is not None:
            weights = _weigh(weights, self._class_weights(y))
        if valid is not None:
            factors = self._as_weights(valid)
            if weights is None:
                weights = keras.tree.map_structure(lambda one: _by_row(factors, one), y)
            else:
                weights = keras.tree.map_structure(lambda one: _weigh(one, factors), weights)
        return (x, y) if weights is None else (x, y, weights)

    def _without_invalid(self, tensors: Any, valid: Any, has_targets: bool) -> tuple[Any, Any]:
        """The tensors, and which of their rows are valid if not all are."""
        if valid.all():
            return tensors, None
        tensors = {name: tensors[name] for name in self._fields}
        if valid.any():
            return _take_rows(tensors, np.flatnonzero(valid)), None
        # The step must still be made, and the mean of no losses is not a number.
        count = int(has_targets)
        return {name: tensor[:count] for name, tensor in tensors.items()}, valid[:count]
