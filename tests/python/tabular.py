"""What the tests of tables share."""

import os

import numpy as np

from gpufeed import _tables
from gpufeed._foreign import Codes, Images, Made, Ragged


def read(source, fields=None, **options):
    """A table's fields as they would be published."""
    if isinstance(source, list):
        source = tuple(map(os.fsencode, source))
    elif isinstance(source, os.PathLike):
        source = os.fsencode(source)
    columns = _tables.columns(source, fields and {name: name for name in fields}, options)
    return {name: whole(column) for name, column in columns.items()}


def whole(column):
    if not isinstance(column, Made):
        return column
    rows = np.full(column.shape, -7, column.dtype)
    column.write(0, len(rows), rows.ctypes.data)
    return rows


def plain(field):
    """A field's kind, and its rows as lists, with None for a gap."""
    if isinstance(field, Codes):
        return "text", np.array([*field.classes, None], object)[field.codes].tolist()
    if isinstance(field, Ragged | Images):
        items, offsets = field[:2]
        assert (offsets.dtype, offsets[0], offsets[-1]) == (np.int64, 0, len(items))
        kind, _ = plain(items)
        kind = "images" if isinstance(field, Images) else f"ragged {kind}"
        return kind, [plain(row)[1] for row in np.split(items, offsets[1:-1])]
    return field.dtype.name, np.where(field != field, None, field).tolist()


def contents(source, fields=None, **options):
    return {name: plain(field) for name, field in read(source, fields, **options).items()}
