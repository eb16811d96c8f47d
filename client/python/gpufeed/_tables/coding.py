"""Numbers a column's classes as the user wishes, and gathers columns in `features`."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpufeed._errors import ArgumentError, DataError
from gpufeed._foreign import Codes
from gpufeed._tables.failures import blamed_on
from gpufeed._tables.table import WAY_OUT, Table, listed

_EXACT_IN_FLOAT32 = 2**24


def features_of(
    table: Table, columns: Mapping[str, Any], fixed: Collection[str]
) -> NDArray[np.float32]:
    """`fixed` names the columns whose classes were given."""
    parts = []
    rounded = []
    for name, column in columns.items():
        where = f"{table.name}: column {name!r}"
        if isinstance(column, Codes):
            column = np.where(column.codes < 0, np.nan, column.codes)
        if not isinstance(column, np.ndarray):
            raise DataError(
                f"{where} varies in size, so it cannot be in `features`; do without label=, or "
                + WAY_OUT
            )
        with blamed_on(where, f"it does not fit float32, so {WAY_OUT}"), np.errstate(over="raise"):
            narrow = column.astype(np.float32, copy=False)
        if column.itemsize >= 4 and ((abs(narrow) >= _EXACT_IN_FLOAT32) & (narrow != column)).any():
            rounded.append(name)
        parts.append(narrow.reshape(len(narrow), -1))
    if not parts:
        raise ArgumentError(f"{table.name}: there is no column beside the label")
    coded = [name for name in columns if isinstance(columns[name], Codes) and name not in fixed]
    if coded:
        warnings.warn(
            f"{table.name}: the text of {listed(coded)} is in `features` as codes, which another "
            f"table may number differently; pass classes={{{coded[0]!r}: names, ...}} for each "
            f"table, where opening one without label= gives the names as ds[{coded[0]!r}].classes",
            stacklevel=2,
        )
    if rounded:
        warnings.warn(
            f"{table.name}: `features` is float32, which drops the last digits of large numbers "
            f"and the seconds of dates in {listed(rounded)}; do without label= to keep them, or "
            "choose the other columns with fields=",
            stacklevel=2,
        )
    # Joining rows and then turning them is several times as fast as joining columns.
    return np.ascontiguousarray(np.concatenate([part.T for part in parts]).T)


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
