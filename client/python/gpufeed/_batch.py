"""What a loader yields."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpufeed._errors import FieldError


class Batch(dict[str, Any]):
    """A dict from field name to array. The arrays are the caller's to write to."""

    __slots__ = ("_indices",)
    _indices: bytes

    @property
    def indices(self) -> NDArray[np.int64]:
        """Each row's sample in the dataset as it was opened, or -1 where `valid` is false."""
        return np.frombuffer(self._indices, np.int64).copy()

    @property
    def valid(self) -> NDArray[np.bool_]:
        """False for padding and for stand-ins for bad samples. Both hold real samples."""
        return self.indices >= 0

    def __missing__(self, name: object) -> Any:
        known = ", ".join(map(repr, self))
        advice = "" if isinstance(name, str) else f"; loader.tuples({known}) yields tuples"
        raise FieldError(f"there is no field {name!r}; the batch is a dict of {known}{advice}")

    def to(self, *arguments: Any, **options: Any) -> Batch:
        """Calls `to` on each PyTorch tensor. Lightning moves batches so, which keeps `indices`."""
        moved = Batch(
            (name, value.to(*arguments, **options) if hasattr(value, "to") else value)
            for name, value in self.items()
        )
        if hasattr(self, "_indices"):
            moved._indices = self._indices
        return moved
