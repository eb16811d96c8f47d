"""Choices of a dataset's rows. A range stays a range, so that billions of rows need no table."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpufeed._errors import ArgumentError, SampleIndexError

Rows = range | NDArray[np.int64]

# As many as a request to the daemon has room for.
LISTED_ROWS_MAX = 50_000_000


def as_array(rows: Rows) -> NDArray[np.int64]:
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows


def distinct(rows: Rows) -> Rows:
    return rows if isinstance(rows, range) else np.unique(rows)


def packed(rows: Rows) -> bytes:
    check_listable(len(rows))
    return as_array(rows).astype(np.uint64).tobytes()


def check_listable(count: int) -> None:
    if count > LISTED_ROWS_MAX:
        raise ArgumentError(
            f"at most {LISTED_ROWS_MAX:,} samples can be listed one by one, not {count:,}; "
            "a loader takes a subset by a range or a slice of any size"
        )


def host_array(what: str, values: Any) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise ArgumentError(f"{what} has masked values; fill them in first")
    try:
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentError(f"{what} must be a list or an array on the host: {error}") from None


def pick_row(rows: Rows, index: int, *, from_end: bool = True) -> int:
    if not (-len(rows) if from_end else 0) <= index < len(rows):
        raise SampleIndexError(f"there is no sample {index} among {len(rows)}")
    return int(rows[index])


def pick_rows(rows: Rows, key: Any, *, from_end: bool = True) -> Rows:
    """`key` is a slice, a range, a list of numbers or a mask."""
    if isinstance(key, slice):
        try:
            return rows[key]
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"rows cannot be chosen by {key}: {error}") from None
    if isinstance(key, range) and key:
        for end in (key[0], key[-1]):
            pick_row(rows, end, from_end=from_end)
        if min(key[0], key[-1]) >= 0:
            return rows[key.start :: key.step][: len(key)]

    picks = host_array("rows", key)
    if picks.dtype == bool and picks.shape == (len(rows),):
        picks = np.flatnonzero(picks)
    if picks.ndim != 1 or (picks.size and picks.dtype.kind not in "iu"):
        raise ArgumentError(
            f"rows are chosen by a slice, a list of whole numbers or a mask of {len(rows)}, "
            f"not by {picks.dtype} of shape {picks.shape}"
        )
    for extreme in (picks.min(), picks.max()) if picks.size else ():
        pick_row(rows, int(extreme), from_end=from_end)
    places = picks.astype(np.int64) % max(len(rows), 1)
    return rows.start + rows.step * places if isinstance(rows, range) else rows[places]


def simplified(rows: Rows) -> Rows:
    """One form for the same rows however they were given: a range wherever they make one."""
    if len(rows) < 2:
        first = int(rows[0]) if len(rows) else 0
        return range(first, first + len(rows))
    step = int(rows[1] - rows[0])
    if isinstance(rows, range) or not step or (np.diff(rows) != step).any():
        return rows
    return range(int(rows[0]), int(rows[-1]) + step, step)
