"""The rules by which loops use up epochs, and the way of each batch to its loop.

Nothing here touches a Loader, whose __getattr__ makes each of its attributes slow to reach.
"""

from __future__ import annotations

import dataclasses
import gc
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gpufeed import _core
from gpufeed._batch import Batch
from gpufeed._errors import ArgumentError, HeldError, warn
from gpufeed._options import Options

CLOSED = "the loader is closed, by close() or a with block; make another with ds.loader"

Step = Callable[[Any], Any]


@dataclasses.dataclass
class Cursor:
    """A loader's place, which its siblings share."""

    position: tuple[int, int] = (0, 0)
    """The epoch, and its samples that have been handed over on all ranks."""
    claimant: weakref.ref[Epoch] | None = None
    """The iterator that has begun that epoch, if one has."""
    is_chosen: bool = False
    """Whether set_epoch has named that epoch."""


class Reader:
    """A loader's feed, and its place in that."""

    def __init__(
        self, feed: _core.Feed, options: Options, epoch_samples: int, steps: tuple[Step, ...]
    ) -> None:
        self._feed: _core.Feed | None = feed
        self._options = options
        self.epoch_samples = epoch_samples
        self.steps = steps
        self.cursor = Cursor()

    def close(self) -> None:
        self._feed = None

    def open_feed(self) -> _core.Feed:
        if self._feed is None:
            raise ArgumentError(CLOSED)
        return self._feed

    def upcoming(self) -> tuple[int, int]:
        """Where the next batch is, given that an abandoned epoch is used up."""
        is_abandoned = self.cursor.claimant is not None and self.cursor.claimant() is None
        return (self.cursor.position[0] + 1, 0) if is_abandoned else self.cursor.position

    def move(self, position: tuple[int, int]) -> None:
        self.open_feed().seek(*position)
        self.cursor.position = position
        self.cursor.claimant = None
        self.cursor.is_chosen = False

    def take(self, feed: _core.Feed) -> Any:
        try:
            return feed.next()
        except HeldError:
            # Frameworks leave batches in reference cycles.
            gc.collect()
        return feed.next()

    def finish(self, batch: Any) -> Any:
        for step in self.steps:
            indices = getattr(batch, "_indices", None)
            batch = step(batch)
            # A jitted function builds a new batch of the arrays alone.
            if indices and isinstance(batch, Batch) and not hasattr(batch, "_indices"):
                batch._indices = indices
        return batch

    def finish_if_spent(self) -> bool:
        """An epoch that was asked for by number is never swapped for the next, even if empty."""
        epoch, samples = self.cursor.position
        left = self.epoch_samples - samples
        is_empty = self._options.drop_last and left < self._options.batch_size * self._options.world
        is_spent = is_empty and self.cursor.is_chosen
        if is_spent:
            self.move((epoch + 1, 0))
        return is_spent

    def begin_epoch(self) -> None:
        if self.cursor.claimant is None:
            # A sibling may have moved on.
            self.move(self.cursor.position)
            return
        if self._options.world > 1:
            warn(
                f"epoch {self.cursor.position[0]} was left unfinished and is used up; unless "
                "every rank left it, call set_epoch so that they all take the same one next"
            )
        self.move((self.cursor.position[0] + 1, 0))


class Epoch(Iterator[Any]):
    """Not a generator, so that it outlives the error of one bad batch."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._claim: weakref.ref[Epoch] | None = None

    def __next__(self) -> Any:
        reader = self._reader
        if self._claim is None:
            if reader.finish_if_spent():
                self._claim = weakref.ref(self)
                raise StopIteration
            reader.begin_epoch()
        elif reader.cursor.claimant is not self._claim:
            raise StopIteration

        feed = reader.open_feed()
        try:
            batch = reader.take(feed)
        finally:
            # A bad batch is passed over, but an interrupted wait has used nothing up.
            position = feed.tell()
            if position != reader.cursor.position:
                reader.cursor.position = position
                self._claim = self._claim or weakref.ref(self)
                reader.cursor.claimant = self._claim if position[1] else None
        return reader.finish(batch)
