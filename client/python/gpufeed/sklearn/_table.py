"""An estimator's X, y and weights as a dataset that feeds Keras."""

from typing import Any

import keras
import numpy as np

from gpufeed._errors import ArgumentError
from gpufeed._field import Field
from gpufeed._rows import as_array
from gpufeed._sources import open as open_dataset
from gpufeed.keras import feed

_KERAS_BATCH_SIZE = 32


class Table:
    """X beside arrays of the same rows, as one dataset. A field's rows stay where they are."""

    def __init__(self, X: Any, **beside: Any) -> None:
        field = X if isinstance(X, Field) else open_dataset({"x": X})["x"]
        self._rows = as_array(field._rows)
        columns = {"x": field._whole()}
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
        loader = self._dataset.subset(rows).loader(size, shuffle=seed is not None, seed=seed or 0)
        return feed(loader, "x", **self.names, **options)
