"""ds.names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, overload

import numpy as np

from gpufeed import _core
from gpufeed._errors import ArgumentError
from gpufeed._rows import Rows, as_array, pick_row, pick_rows

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

_NAMES_AT_ONCE = 1 << 16


class Names(Sequence[str]):
    """The samples' paths. They stay in the daemon until they are asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __repr__(self) -> str:
        return f"<{len(self)} names, from {self[:3]}>"

    def _fetch(self, rows: Rows) -> Iterator[str]:
        for start in range(0, len(rows), _NAMES_AT_ONCE):
            wanted = as_array(rows[start : start + _NAMES_AT_ONCE])
            found = np.empty(len(wanted), object)
            pages = wanted // _NAMES_AT_ONCE
            for page in np.unique(pages):
                within = wanted[pages == page]
                first, count = int(within.min()), int(np.ptp(within)) + 1
                names = _core.names(self._dataset._open_handle(), first, count)
                found[pages == page] = [names[row - first] for row in within]
            yield from found

    def __iter__(self) -> Iterator[str]:
        return self._fetch(self._dataset._rows)

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        if isinstance(key, slice):
            return list(self._fetch(pick_rows(self._dataset._rows, key)))
        if not isinstance(key, int | np.integer):
            raise ArgumentError(
                f"index names by a number or a slice, not a {type(key).__name__}; for several, "
                "use ds.subset(indices).names"
            )
        row = pick_row(self._dataset._rows, key)
        return next(self._fetch(range(row, row + 1)))
