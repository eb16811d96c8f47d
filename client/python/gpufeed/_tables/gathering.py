"""Gathers columns in `features`."""

import itertools
import math
import struct
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpufeed import _core
from gpufeed._errors import ArgumentError, DataError, warn
from gpufeed._foreign import Codes, Made
from gpufeed._tables.arrays import view_of
from gpufeed._tables.table import WAY_OUT, Table, listed

_LONG_CHUNK_ROWS = 8000
# Less is not worth another thread.
_THREAD_BYTES = 1 << 20
# As in extension/interleave.c.
_LOSS_OF_ALL = 2
_PIECE = struct.Struct("PN")
_SOURCE = struct.Struct("NNN")

Pieces = list[NDArray[Any]]
"""A column's numbers, as matrices that lie one below another."""


def _pieces(where: str, column: Any) -> Pieces:
    if isinstance(column, pa.ChunkedArray):
        # Short chunks cost more in calls than joining them does.
        is_long = len(column) >= column.num_chunks * _LONG_CHUNK_ROWS
        chunks = column.chunks if is_long else [column.combine_chunks()]
        return [view_of(chunk)[:, None] for chunk in chunks if len(chunk)]
    if isinstance(column, Codes):
        column = np.where(column.codes < 0, np.nan, column.codes)
    if not isinstance(column, np.ndarray):
        raise DataError(
            f"{where} varies in size, so it cannot be in `features`; do without label=, or "
            + WAY_OUT
        )
    return [column.reshape(len(column), math.prod(column.shape[1:]))]


def _as_taken(piece: NDArray[Any]) -> NDArray[Any]:
    """In C order and aligned, and not float16, which C lacks."""
    return np.require(piece, np.float32 if piece.dtype == np.float16 else piece.dtype, ["C", "A"])


class _Gatherer:
    """Writes rows straight to where they are published from, so `features` is never whole here."""

    def __init__(self, table: Table, columns: Mapping[str, Any]) -> None:
        self._table_name = table.name
        self._names = list(columns)
        self._columns = [
            list(map(_as_taken, _pieces(f"{table.name}: column {name!r}", column)))
            for name, column in columns.items()
        ]
        tops = [pieces[0] for pieces in self._columns]
        starts = itertools.accumulate(map(len, self._columns), initial=0)
        self.shape = (sum(map(len, self._columns[0])), sum(top.shape[1] for top in tops))
        self._sources = b"".join(
            _SOURCE.pack(ord(top.dtype.char), top.shape[1], start)
            for top, start in zip(tops, starts, strict=False)
        )
        self._pieces = b"".join(
            _PIECE.pack(piece.ctypes.data, len(piece))
            for piece in itertools.chain.from_iterable(self._columns)
        )
        self._losses = np.zeros(len(tops), np.uint8)
        self._has_warned = False

    def write(self, first: int, rows: int, address: int) -> None:
        threads = min(pa.cpu_count(), 4 * rows * self.shape[1] // _THREAD_BYTES + 1)
        losses = _core.interleave(self._sources, self._pieces, first, rows, address, threads)
        self._losses |= np.frombuffer(losses, np.uint8)
        self._report(is_last=first + rows == self.shape[0])

    def _report(self, is_last: bool) -> None:
        if spoiled := list(itertools.compress(self._names, self._losses & _LOSS_OF_ALL)):
            raise DataError(
                f"{self._table_name}: column {spoiled[0]!r}: it does not fit float32, so {WAY_OUT}"
            )
        if is_last and self._losses.any() and not self._has_warned:
            self._has_warned = True
            rounded = list(itertools.compress(self._names, self._losses))
            warn(
                f"{self._table_name}: `features` is float32, which drops the last digits of large "
                f"numbers and the seconds of dates in {listed(rounded)}; do without label= to keep "
                "them, or choose the other columns with fields="
            )


def features_of(table: Table, columns: Mapping[str, Any], fixed: Collection[str]) -> Made:
    """`fixed` names the columns whose classes were given."""
    if not columns:
        raise ArgumentError(f"{table.name}: there is no column beside the label")
    gatherer = _Gatherer(table, columns)
    coded = [name for name in columns if isinstance(columns[name], Codes) and name not in fixed]
    if coded:
        warn(
            f"{table.name}: the text of {listed(coded)} is in `features` as codes, which another "
            f"table may number differently; pass classes={{{coded[0]!r}: names, ...}} for each "
            f"table, where opening one without label= gives the names as ds[{coded[0]!r}].classes"
        )
    return Made("float32", gatherer.shape, gatherer.write)
