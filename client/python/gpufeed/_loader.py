"""What `Dataset.loader` makes."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from gpufeed import _advice, _core
from gpufeed._batch import Batch
from gpufeed._checks import whole
from gpufeed._epochs import CLOSED, Cursor, Epoch, Reader, Step
from gpufeed._errors import ArgumentError, FieldError, warn
from gpufeed._frameworks import prepare
from gpufeed._options import Options
from gpufeed._preview import draw_batch, preview_options

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

_STATE_VERSION = 1
_STATE_HINTS = {
    "data": ", so its files or fields are others",
    "sampling": ", so its subset, weights or num_samples differ",
}


class _Offshoot(NamedTuple):
    """The last loader that `map` or `tuples` made of another."""

    recipe: object
    """The function's code, or the fields' names."""
    start: tuple[int, int]
    cursor: Cursor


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
        route, options = prepare(framework, dataset, options)
        feed = _core.Feed(dataset._open_handle(), options, Batch, *route)
        self._reader = Reader(feed, options, options.num_samples or len(dataset), steps)
        self._length = feed.length()
        self._sampling = options.sampling()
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
        return Epoch(self._reader)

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
        feed = self._reader.open_feed()
        feed.seek(*self._reader.upcoming())
        skipped = feed.stats()["skipped"]
        try:
            return self._reader.finish(self._reader.take(feed))
        finally:
            self._peeked_skips += feed.stats()["skipped"] - skipped
            feed.seek(*self._reader.cursor.position)

    def preview(self, path: str | os.PathLike[str] | None = None, count: int = 36) -> Any:
        """A labelled picture of the next batch's first samples, saved to `path` if that is given.

        It is a Pillow image, which a notebook shows inline. Normalize is undone, a mask has a
        colour for each class, and `map`'s functions are not run. It uses nothing up.
        """
        count = whole("count", count, 1)
        dataset = self._open_source()
        with Loader(dataset, preview_options(self._options, dataset), None) as plain:
            plain._reader.move(self._reader.upcoming())
            picture = draw_batch(plain.peek(), dataset, self._options, count)
        if path is not None:
            picture.save(path)
        return picture

    def set_epoch(self, epoch: int) -> None:
        """Makes `epoch` the next. A position within it that was restored is kept."""
        epoch = whole("epoch", epoch, 0, 2**63)
        is_kept = self._reader.cursor.claimant is None and self._reader.cursor.position[0] == epoch
        self._reader.move(self._reader.cursor.position if is_kept else (epoch, 0))
        self._reader.cursor.is_chosen = True

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch handed over, as plain JSON. Any rank's serves all."""
        return {
            "version": _STATE_VERSION,
            **self._identity(),
            "epoch": self._reader.cursor.position[0],
            "samples": self._reader.cursor.position[1],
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
        samples = whole(
            "the state's samples", state.get("samples"), 0, self._reader.epoch_samples - 1
        )
        self._reader.move((epoch, samples))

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
        stats = self._reader.open_feed().stats()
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
        self._reader.close()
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
            self._reader.steps,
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

    def _open_source(self) -> Dataset:
        if self._source is None:
            raise ArgumentError(CLOSED)
        return self._source

    def _mapped(self, function: Step, recipe: object) -> Loader:
        start = self._reader.upcoming()
        last = self._offshoot
        is_repeated = last and last[:2] == (recipe, start) and last.cursor.position != start
        if is_repeated and self._options.shuffle and not self._reader.cursor.is_chosen:
            warn(
                f"this repeats epoch {start[0]}, in the same order, since map and tuples make a "
                "new loader each time; call them once, before the loop over epochs"
            )
        steps = (*self._reader.steps, function)
        mapped = Loader(self._open_source(), self._options, self._framework, steps)
        mapped._dataset = self._dataset
        mapped._reader.move(start)
        self._offshoot = _Offshoot(recipe, start, mapped._reader.cursor)
        return mapped

    def _sibling(self, framework: str | None, **changes: Any) -> Loader:
        """The same batches in another form. Whichever of the two takes one moves both."""
        sibling = Loader(self._open_source(), self._options._replace(**changes), framework)
        sibling._reader.cursor = self._reader.cursor
        self._siblings.add(sibling)
        return sibling

    def _check_fields(self, names: Iterable[str]) -> None:
        """Checks that batches have these, unless a function may have changed what they have."""
        for name in () if self._reader.steps else names:
            if self._dataset._check_field(name) not in self._options.fields:
                raise FieldError(f"field {name!r} is not among the loader's fields")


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
