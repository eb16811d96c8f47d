"""Gathers columns in `features`."""

import itertools
import math
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gpufeed._errors import ArgumentError, DataError
from gpufeed._foreign import Codes
from gpufeed._tables.arrays import view_of
from gpufeed._tables.failures import blamed_on
from gpufeed._tables.table import WAY_OUT, Table, listed

_EXACT_IN_FLOAT32 = 2**24
# Few enough to stay in the processor's cache. A power of two would crowd columns into one set.
_BLOCK_ROWS = 8000

Pieces = list[NDArray[Any]]
"""A column's numbers, as matrices that lie one below another."""


def _pieces(where: str, column: Any) -> Pieces:
    if isinstance(column, pa.ChunkedArray):
        # Short chunks cost more in calls than joining them does.
        is_long = len(column) >= column.num_chunks * _BLOCK_ROWS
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


def _blocks(pieces: Pieces) -> Iterator[NDArray[Any]]:
    """Of _BLOCK_ROWS rows, but for the last. Only those that span pieces are copies."""
    held: Pieces = []
    lack = _BLOCK_ROWS
    for piece in pieces:
        rest = piece
        while len(rest) >= lack:
            yield np.concatenate([*held, rest[:lack]]) if held else rest[:lack]
            rest = rest[lack:]
            held = []
            lack = _BLOCK_ROWS
        if len(rest):
            held.append(rest)
            lack -= len(rest)
    if held:
        yield np.concatenate(held)


def _extreme(numbers: NDArray[np.float32], axis: int | None) -> Any:
    """The largest magnitude, whatever NaN there is."""
    highest = np.fmax.reduce(numbers, axis, initial=0)
    return np.maximum(highest, -np.fmin.reduce(numbers, axis, initial=0))


def _side_by_side(columns: Sequence[Pieces]) -> tuple[NDArray[np.float32], list[bool]]:
    """Also whether each column has numbers so large that they may have been spoiled."""
    edges = [0, *itertools.accumulate(pieces[0].shape[1] for pieces in columns)]
    shape = (sum(map(len, columns[0])), edges[-1])
    # Arrow has pages left over from reading, which are faster to fill than new ones.
    features = np.frombuffer(pa.allocate_buffer(4 * math.prod(shape)), np.float32).reshape(shape)
    is_large = np.zeros(edges[-1], bool)
    with np.errstate(over="ignore"):
        for number, parts in enumerate(zip(*map(_blocks, columns), strict=True)):
            # Joining rows and then turning them is faster than joining columns.
            block = np.concatenate([part.T for part in parts], dtype=np.float32).T
            features[number * _BLOCK_ROWS :][:_BLOCK_ROWS] = block
            if _extreme(block, None) >= _EXACT_IN_FLOAT32:
                is_large |= _extreme(block, 0) >= _EXACT_IN_FLOAT32
    return features, [bool(is_large[start:end].any()) for start, end in itertools.pairwise(edges)]


def _is_rounded(where: str, pieces: Pieces) -> bool:
    is_rounded = False
    with blamed_on(where, f"it does not fit float32, so {WAY_OUT}"), np.errstate(over="raise"):
        for part in _blocks(pieces):
            narrow = part.astype(np.float32, copy=False)
            is_rounded |= bool(((abs(narrow) >= _EXACT_IN_FLOAT32) & (narrow != part)).any())
    return is_rounded


def features_of(
    table: Table, columns: Mapping[str, Any], fixed: Collection[str]
) -> NDArray[np.float32]:
    """`fixed` names the columns whose classes were given."""
    if not columns:
        raise ArgumentError(f"{table.name}: there is no column beside the label")
    where = {name: f"{table.name}: column {name!r}" for name in columns}
    pieces = {name: _pieces(where[name], column) for name, column in columns.items()}
    features, is_large = _side_by_side(list(pieces.values()))
    large = itertools.compress(columns, is_large)
    rounded = [name for name in large if _is_rounded(where[name], pieces[name])]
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
    return features
