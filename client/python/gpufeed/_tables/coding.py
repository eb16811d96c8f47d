"""Numbers a column's classes as the user wishes."""

from typing import Any

import numpy as np

from gpufeed._errors import ArgumentError, DataError
from gpufeed._foreign import Codes
from gpufeed._tables.table import listed


def with_classes(where: str, column: Any, classes: tuple[str, ...]) -> Codes:
    if isinstance(column, np.ndarray) and column.dtype.kind == "f" and np.isnan(column).all():
        # Nothing shows that a column of gaps alone is text.
        return Codes(np.full(column.shape, -1, np.int64), classes)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iub":
        values, codes = np.unique(column, return_inverse=True)
        names = tuple(map(str, values))
        if not set(names) & set(classes) and 0 <= values[0] <= values[-1] < len(classes):
            return Codes(column.astype(np.int64), classes)
        column = Codes(codes.reshape(column.shape), names)
    if not isinstance(column, Codes):
        raise ArgumentError(f"{where} holds neither text nor whole numbers, so it has no classes")
    places = {name: place for place, name in enumerate(classes)}
    used = (column.classes[code] for code in np.unique(column.codes) if code >= 0)
    if unknown := [name for name in used if name not in places]:
        raise DataError(f"{where} has {listed(unknown)}, which classes= lacks")
    # The last entry is for the code -1.
    renumbered = np.array([*(places.get(name, -1) for name in column.classes), -1], np.int64)
    return Codes(renumbered[column.codes], classes)
