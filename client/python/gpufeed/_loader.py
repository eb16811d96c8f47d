"""Loaders, and the rules by which loops use up epochs."""

from __future__ import annotations

import dataclasses
import functools
import gc
import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from gpufeed import _advice, _core
from gpufeed._batch import Batch
from gpufeed._checks import whole
from gpufeed._errors import ArgumentError, FieldError, HeldError
from gpufeed._frameworks import prepare
from gpufeed._options import Options
from gpufeed._preview import draw_batch, preview_options

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

_CLOSED = "the loader is closed, by close() or a with block; make another with ds.loader"
_STATE_VERSION = 1
_STATE_HINTS = {
    "data": ", so its files or fields are others",
    "sampling": ", so its subset, weights or num_samples differ",
}

Step = Callable[[Any], Any]


@dataclasses.dataclass
class _Cursor:
    """A loader's place, which its siblings share."""

    position: tuple[int, int] = (0, 0)
    """The epoch, and its samples that have been handed over on all ranks."""
    claimant: weakref.ref[_Epoch] | None = None
    """The iterator that has begun that epoch, if one has."""
    is_chosen: bool = False
    """Whether set_epoch has named that epoch."""


class _Offshoot(NamedTuple):
    """The last loader that `map` or `tuples` made of another."""

    recipe: object
    """The function's code, or the fields' names."""
    start: tuple[int, int]
    cursor: _Cursor


def _as_tuple(names: tuple[str, ...], batch: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple(batch[name] for name in names)


class Loader:
    """Batches of a dataset, made ahead by the daemon. `Dataset.loader` makes one.

    An iterator claims the next epoch at its first batch, and ends earlier iterators. One that is
    abandoned has used its epoch up. A loader is for one thread at a time.
    """

    def __init__(
        self,
        dataset: Dataset,
        options: Options,
        framework: str | None,
        steps: tuple[Step, ...] = (),
    ) -> None:
        self._dataset = dataset
        self._source: Dataset | None = dataset._twin()
        self._options = options
        self._framework = framework
        self._steps = steps
        route, options = prepare(framework, dataset, options)
        self._feed: _core.Feed | None = _core.Feed(dataset._open_handle(), options, Batch, *route)
        self._length = self._feed.length()
        self._epoch_samples = options.num_samples or len(dataset)
        self._sampling = options.sampling()
        self._cursor = _Cursor()
        self._peeked_skips = 0
        self._siblings: weakref.WeakSet[Loader] = weakref.WeakSet()
        self._offshoot: _Offshoot | None = None

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def batch_size(self) -> int:
        return self._options.batch_size

    @property
    def device(self) -> str:
        return self._options.device

    batch_sampler = None
    """Lightning reads it from whatever has a `sampler`."""

    @property
    def sampler(self) -> Loader:
        """Itself, for Lightning and for scripts that call `loader.sampler.set_epoch`."""
        return self

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<gpufeed.Loader of {len(self)} batches of {self.batch_size} on {self.device}>"

    def __iter__(self) -> Iterator[Any]:
        return _Epoch(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Having this makes Keras ask for `shape`, whose error says what to give it instead."""
        raise ArgumentError(f"a loader is not an array; loop over it. {_advice.FOR_KERAS}")

    if not TYPE_CHECKING:

        def __getitem__(self, key: object) -> Any:
            raise ArgumentError(
                "a loader cannot be indexed, nor wrapped in a DataLoader, since it makes its own "
                "batches; loop over it, or call peek() for one"
            )

        def __getattr__(self, name: str) -> Any:
            raise _advice.no_attribute("a loader", name, _advice.LOADER_ATTRIBUTES.get(name))

    def peek(self) -> Any:
        """The batch that comes next, in memory of its own. It uses nothing up."""
        feed = self._open_feed()
        feed.seek(*self._upcoming())
        skipped = feed.stats()["skipped"]
        try:
            return self._finish(self._take(feed))
        finally:
            self._peeked_skips += feed.stats()["skipped"] - skipped
            feed.seek(*self._cursor.position)

    def preview(self, path: str | os.PathLike[str] | None = None, count: int = 36) -> Any:
        """A labelled picture of the next batch's first samples, saved to `path` if that is given.

        It is a Pillow image, which a notebook shows inline. Normalize is undone, a mask has a
        colour for each class, and `map`'s functions are not run. It uses nothing up.
        """
        count = whole("count", count, 1)
        dataset = self._open_source()
        with Loader(dataset, preview_options(self._options, dataset), None) as plain:
            plain._move(self._upcoming())
            picture = draw_batch(plain.peek(), dataset, self._options, count)
        if path is not None:
            picture.save(path)
        return picture

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next. A position within it that was restored is kept."""
        epoch = whole("epoch", epoch, 0, 2**63)
        is_kept = self._cursor.claimant is None and self._cursor.position[0] == epoch
        self._move(self._cursor.position if is_kept else (epoch, 0))
        self._cursor.is_chosen = True

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed over, as plain JSON. Any rank's serves all."""
        return {
            "version": _STATE_VERSION,
            **self._identity(),
            "epoch": self._cursor.position[0],
            "samples": self._cursor.position[1],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state, also with another batch size or world size."""
        if not isinstance(state, Mapping) or state.get("version") != _STATE_VERSION:
            raise ArgumentError(
                f"this is not a loader state of version {_STATE_VERSION}: {state!r}"
            )
        for key, own in self._identity().items():
            if state.get(key) != own:
                raise ArgumentError(
                    f"the state was saved with {key} {state.get(key)!r}; this loader has {own!r}"
                    + _STATE_HINTS.get(key, "")
                )
        epoch = whole("the state's epoch", state.get("epoch"), 0, 2**63)
        samples = whole("the state's samples", state.get("samples"), 0, self._epoch_samples - 1)
        self._move((epoch, samples))

    def map(self, function: Step) -> Loader:
        """A new loader, from the same position, that yields `function(batch)`. It runs here."""
        if not callable(function):
            raise ArgumentError(f"map takes a function, not {function!r}")
        return self._mapped(function, getattr(function, "__code__", function))

    def tuples(self, *names: str) -> Loader:
        """A new loader that yields the given fields of each batch as a tuple."""
        if not names or not all(isinstance(name, str) for name in names):
            raise ArgumentError('tuples takes the names of fields, as in tuples("image", "label")')
        self._check_fields(names)
        return self._mapped(functools.partial(_as_tuple, names), names)

    def stats(self) -> dict[str, Any]:
        """`batches` taken, bad samples `skipped`, `reconnections`, and the slots' sizes.

        `waited` is the seconds spent waiting for the daemon. `waited_for` divides them among
        `reading` from storage, `decoding` what is not cached, `making` batches, and `memory`.
        """
        stats = self._open_feed().stats()
        stats["skipped"] -= self._peeked_skips
        for sibling in self._siblings:
            for key, value in sibling.stats().items():
                if key == "waited_for":
                    stats[key] = {cause: stats[key][cause] + value[cause] for cause in value}
                elif key not in ("group_size", "prefetch"):
                    stats[key] += value
        return stats

    def close(self) -> None:
        """Gives the slots back. Batches that are still referenced stay valid."""
        for sibling in self._siblings:
            sibling.close()
        self._feed = None
        self._source = None
        if self.device != "cpu":
            _core.collect()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        # A stream's handle means nothing in another process.
        options = self._options._replace(stream=0)
        return _restore, (
            self._open_source(),
            options,
            self._framework,
            self._steps,
            self.state_dict(),
        )

    def _identity(self) -> dict[str, Any]:
        """What a position is meaningless without. As text, since JSON readers round big numbers."""
        return {
            "data": f"{self._dataset._signature:016x}",
            "seed": str(self._options.seed),
            "shuffle": bool(self._options.shuffle),
            "sampling": self._sampling,
        }

    def _open_feed(self) -> _core.Feed:
        if self._feed is None:
            raise ArgumentError(_CLOSED)
        return self._feed

    def _open_source(self) -> Dataset:
        if self._source is None:
            raise ArgumentError(_CLOSED)
        return self._source

    def _mapped(self, function: Step, recipe: object) -> Loader:
        start = self._upcoming()
        last = self._offshoot
        is_repeated = last and last[:2] == (recipe, start) and last.cursor.position != start
        if is_repeated and self._options.shuffle and not self._cursor.is_chosen:
            warnings.warn(
                f"this repeats epoch {start[0]}, in the same order, since map and tuples make a "
                "new loader each time; call them once, before the loop over epochs",
                stacklevel=3,
            )
        steps = (*self._steps, function)
        mapped = Loader(self._open_source(), self._options, self._framework, steps)
        mapped._dataset = self._dataset
        mapped._move(start)
        self._offshoot = _Offshoot(recipe, start, mapped._cursor)
        return mapped

    def _sibling(self, framework: str | None, **changes: Any) -> Loader:
        """The same batches in another form. Whichever of the two takes one moves both."""
        sibling = Loader(self._open_source(), self._options._replace(**changes), framework)
        sibling._cursor = self._cursor
        self._siblings.add(sibling)
        return sibling

    def _check_fields(self, names: Iterable[str]) -> None:
        """Checks that batches have these, unless a function may have changed what they have."""
        for name in () if self._steps else names:
            if self._dataset._check_field(name) not in self._options.fields:
                raise FieldError(f"field {name!r} is not among the loader's fields")

    def _upcoming(self) -> tuple[int, int]:
        """Where the next batch is, given that an abandoned epoch is used up."""
        is_abandoned = self._cursor.claimant is not None and self._cursor.claimant() is None
        return (self._cursor.position[0] + 1, 0) if is_abandoned else self._cursor.position

    def _move(self, position: tuple[int, int]) -> None:
        self._open_feed().seek(*position)
        self._cursor.position = position
        self._cursor.claimant = None
        self._cursor.is_chosen = False

    def _take(self, feed: _core.Feed) -> Any:
        try:
            return feed.next()
        except HeldError:
            # Frameworks leave batches in reference cycles.
            gc.collect()
        return feed.next()

    def _finish(self, batch: Any) -> Any:
        for step in self._steps:
            indices = getattr(batch, "_indices", None)
            batch = step(batch)
            # A jitted function builds a new batch of the arrays alone.
            if indices and isinstance(batch, Batch) and not hasattr(batch, "_indices"):
                batch._indices = indices
        return batch

    def _finish_if_spent(self) -> bool:
        """An epoch that was asked for by number is never swapped for the next, even if empty."""
        epoch, samples = self._cursor.position
        left = self._epoch_samples - samples
        is_empty = self._options.drop_last and left < self.batch_size * self._options.world
        is_spent = is_empty and self._cursor.is_chosen
        if is_spent:
            self._move((epoch + 1, 0))
        return is_spent

    def _begin_epoch(self) -> None:
        if self._cursor.claimant is None:
            # A sibling may have moved on.
            self._move(self._cursor.position)
            return
        if self._options.world > 1:
            warnings.warn(
                f"epoch {self._cursor.position[0]} was left unfinished and is used up; unless "
                "every rank left it, call set_epoch so that they all take the same one next",
                stacklevel=3,
            )
        self._move((self._cursor.position[0] + 1, 0))


class _Epoch(Iterator[Any]):
    """Not a generator, so that it outlives the error of one bad batch."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader
        self._claim: weakref.ref[_Epoch] | None = None

    def __next__(self) -> Any:
        loader = self._loader
        if self._claim is None:
            if loader._finish_if_spent():
                self._claim = weakref.ref(self)
                raise StopIteration
            loader._begin_epoch()
        elif loader._cursor.claimant is not self._claim:
            raise StopIteration

        feed = loader._open_feed()
        try:
            batch = loader._take(feed)
        finally:
            # A bad batch is passed over, but an interrupted wait has used nothing up.
            position = feed.tell()
            if position != loader._cursor.position:
                loader._cursor.position = position
                self._claim = self._claim or weakref.ref(self)
                loader._cursor.claimant = self._claim if position[1] else None
        return loader._finish(batch)


def _restore(
    dataset: Dataset,
    options: Options,
    framework: str | None,
    steps: tuple[Step, ...],
    state: Mapping[str, Any],
) -> Loader:
    loader = Loader(dataset, options, framework, steps)
    loader.load_state_dict(state)
    return loader
