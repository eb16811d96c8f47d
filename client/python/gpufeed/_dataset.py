"""An open dataset."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from gpufeed import _core
from gpufeed._array import Array, public_dtype
from gpufeed._checks import find_device
from gpufeed._daemon import Daemon, connect
from gpufeed._errors import ArgumentError, DaemonError, DataError, FieldError, NotFoundError
from gpufeed._field import Field, pick_row
from gpufeed._loader import Loader
from gpufeed._options import SHUFFLE_BY_DEFAULT, Shard, Transforms, loader_options

# Opens the same source again, on any daemon. It must pickle.
Opener = Callable[[Daemon], "_core.DatasetHandle"]

_NAMES_AT_ONCE = 1 << 16


class FieldInfo(NamedTuple):
    shape: tuple[int | None, ...]
    """Of one sample, with None where it varies."""
    dtype: np.dtype[Any] | str


class Names(Sequence[str]):
    """The samples' paths. They stay in the daemon until they are asked for."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def _fetch(self, rows: range) -> Iterator[str]:
        for first in range(rows.start, rows.stop, _NAMES_AT_ONCE):
            count = min(rows.stop - first, _NAMES_AT_ONCE)
            yield from _core.names(self._dataset._open_handle(), first, count)

    def __iter__(self) -> Iterator[str]:
        return self._fetch(range(len(self)))

    @overload
    def __getitem__(self, key: int) -> str: ...
    @overload
    def __getitem__(self, key: slice) -> list[str]: ...
    def __getitem__(self, key: int | slice) -> str | list[str]:
        if isinstance(key, slice):
            rows = range(len(self))[key]
            return list(self._fetch(rows)) if rows.step == 1 else list(self)[key]
        row = pick_row(range(len(self)), key)
        return next(self._fetch(range(row, row + 1)))


class Dataset:
    """Samples with named fields, cached by the daemon. `open` and `publish` make one."""

    def __init__(
        self, daemon: Daemon, handle: _core.DatasetHandle, opener: Opener | None, device: str | None
    ) -> None:
        self._handle: _core.DatasetHandle | None = handle
        self._socket = daemon.socket
        self._opener = opener
        self._wanted_device = device
        self._extremes: dict[str, tuple[Any, Any]] = {}
        self._device: str | None = None
        (
            self._name,
            self._length,
            self._token,
            self._signature,
            fields,
            self._classes,
            self._has_names,
            self._warning,
        ) = _core.describe(handle)
        self._fields = {
            name: FieldInfo(
                tuple(None if size < 0 else size for size in shape), public_dtype(dtype)
            )
            for name, dtype, shape in fields
        }

    @property
    def fields(self) -> Mapping[str, FieldInfo]:
        return MappingProxyType(self._fields)

    @property
    def classes(self) -> list[str] | None:
        """What the numbers in a field of labels stand for, if that is known."""
        return list(self._classes) or None

    @property
    def names(self) -> Sequence[str] | None:
        """Each sample's path, or None if samples are rows of arrays."""
        return Names(self) if self._has_names else None

    @property
    def device(self) -> str:
        """Where views and, by default, batches are. It is settled when it is first needed."""
        if self._device is None:
            self._device = find_device(self._wanted_device)
        return self._device

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        fields = ", ".join(f"{name} {info.dtype}{info.shape}" for name, info in self.fields.items())
        return f"<gpufeed.Dataset {self._name!r}: {self._length} samples of {fields}>"

    @overload
    def __getitem__(self, key: int) -> dict[str, NDArray[Any]]: ...
    @overload
    def __getitem__(self, key: str) -> Field: ...
    def __getitem__(self, key: int | str) -> dict[str, NDArray[Any]] | Field:
        """For a number, that sample, decoded, as NumPy copies. For a name, the whole field."""
        if isinstance(key, str):
            self._check_field(key)
            return Field(self, key, range(len(self)))
        if not isinstance(key, int | np.integer):
            raise ArgumentError(f"index a dataset by a sample's number or a field's name: {key!r}")
        row = np.uint64(pick_row(range(len(self)), int(key)))
        arrays = _core.read(self._open_handle(), b"", row.tobytes(), Array)
        return {name: array.numpy()[0] for name, array in zip(self._fields, arrays, strict=True)}

    def __contains__(self, name: object) -> bool:
        """Whether there is such a field. Without this, `in` would decode every sample."""
        return name in self._fields

    def loader(
        self,
        batch_size: int,
        *,
        shuffle: bool = SHUFFLE_BY_DEFAULT,
        seed: int = 0,
        drop_last: bool = False,
        pad_last: bool = False,
        fields: Sequence[str] | None = None,
        transforms: Transforms | None = None,
        shard: Shard = None,
        framework: str | None = None,
        device: str | None = None,
        prefetch: int | None = None,
        stream: Any = None,
        ipc: str | None = None,
    ) -> Loader:
        """Batches of this dataset. Each `for` loop over the loader is one epoch.

        Args:
            batch_size: Samples in a batch, for each rank.
            shuffle: Use a new order for each epoch.
            seed: Fixes the orders and the transforms' random choices.
            drop_last: Leave out an epoch's incomplete last batch.
            pad_last: Fill it up with samples that `batch.valid` marks as false.
            fields: The fields to deliver; by default all.
            transforms: A list of `gpufeed.transforms` for each field that has any.
            shard: (rank, world), or "auto" to take them from torchrun's or Slurm's variables.
            framework: "tensorflow", "jax", "torch", "cupy", "numpy" (on the CPU), or None for
                `gpufeed.Array`.
            device: "cuda", "cuda:N" or "cpu"; by default the dataset's.
            prefetch: Batches to make ahead; by default the daemon chooses.
            stream: The one CUDA stream that reads batches. Name it if graphs are captured while
                the loader runs; by default all streams are waited for before a slot is reused.
            ipc: "classic" to share slots by cuIpcMemHandle. Such batches do not outlive the daemon.
        """
        if device is None:
            device = "cpu" if framework == "numpy" else self.device
        options = loader_options(
            self,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            drop_last=drop_last,
            pad_last=pad_last,
            fields=fields,
            transforms=transforms,
            shard=shard,
            device=device,
            prefetch=prefetch,
            stream=stream,
            ipc=ipc,
        )
        return Loader(self, options, framework)

    def close(self) -> None:
        """Lets go of the dataset. Its loaders and views go on, and the daemon keeps its cache."""
        self._handle = None
        self._opener = None

    def __enter__(self) -> Dataset:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _twin(self) -> Dataset:
        """The same dataset, which stays open when this one is closed."""
        self._open_handle()
        twin = object.__new__(Dataset)
        vars(twin).update(vars(self))
        return twin

    def __reduce__(self) -> Any:
        device = self._wanted_device
        return _restore, (self._socket, self._token, self._signature, self._opener, device)

    def _open_handle(self) -> _core.DatasetHandle:
        if self._handle is None:
            raise ArgumentError("the dataset is closed")
        return self._handle

    def _check_field(self, name: object) -> bytes:
        if not isinstance(name, str) or name not in self._fields:
            known = ", ".join(map(repr, self._fields))
            raise FieldError(f"there is no field {name!r}; the dataset has {known}")
        return os.fsencode(name)


def _restore(
    socket: str, token: int, signature: int, opener: Opener | None, device: str | None
) -> Dataset:
    """The very dataset if it is still open somewhere, and otherwise its source opened again."""
    try:
        daemon = connect(socket)
    except DaemonError:
        daemon = connect()
    try:
        handle = _core.attach(daemon.handle, token)
    except NotFoundError:
        if opener is None:
            raise
        handle = opener(daemon)
    dataset = Dataset(daemon, handle, opener, device)
    if dataset._signature != signature:
        raise DataError(f"{dataset._name} is no longer the data that was pickled")
    return dataset
