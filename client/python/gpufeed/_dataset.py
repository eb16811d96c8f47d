"""An open dataset."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from gpufeed import _advice, _core
from gpufeed._array import Array, public_dtype
from gpufeed._chains import Mixes, Transforms
from gpufeed._checks import find_device, flag
from gpufeed._daemon import Daemon, connect
from gpufeed._errors import ArgumentError, DaemonError, FieldError, warn
from gpufeed._field import Field
from gpufeed._loader import Loader
from gpufeed._names import Names
from gpufeed._options import SHUFFLE_BY_DEFAULT, Shard, loader_options
from gpufeed._rows import Rows, distinct, packed, pick_row, pick_rows, simplified
from gpufeed._sampling import split_places
from gpufeed._statistics import Stats, field_extremes, field_stats


class FieldInfo(NamedTuple):
    shape: tuple[int | None, ...]
    """Of one sample, with None where it varies."""
    dtype: np.dtype[Any] | str


class Dataset:
    """Samples with named fields, cached by the daemon. `open` and `publish` make one."""

    def __init__(self, daemon: Daemon, handle: _core.DatasetHandle, device: str | None) -> None:
        self._handle: _core.DatasetHandle | None = handle
        self._socket = daemon.socket
        self._wanted_device = device
        self._extremes: dict[str, tuple[Any, Any]] = {}
        self._device: str | None = None
        self._is_sorted = False
        self._relist: Callable[[list[str]], Dataset] | None = None
        """Opens files as this one's were opened."""
        (
            self._name,
            length,
            self._signature,
            fields,
            self._classes,
            self._has_names,
            self._warning,
            self._shards,
        ) = _core.describe(handle)
        self._all_rows = range(length)
        self._rows: Rows = self._all_rows
        self._fields = {
            name: FieldInfo(
                tuple(None if size < 0 else size for size in shape), public_dtype(dtype)
            )
            for name, dtype, shape, _ in fields
        }
        self._field_classes = {name: classes for name, _, _, classes in fields if classes}

    @property
    def fields(self) -> Mapping[str, FieldInfo]:
        return MappingProxyType(self._fields)

    @property
    def classes(self) -> list[str] | None:
        """What the numbers in a field of labels stand for, if that is known."""
        coded = self._field_classes
        only = next(iter(coded.values())) if len(coded) == 1 and "label" not in self else ()
        return list(coded.get("label") or self._classes or only) or None

    @property
    def names(self) -> Sequence[str] | None:
        """Each sample's path or key, or None if samples are rows of arrays."""
        return Names(self) if self._has_names else None

    @property
    def device(self) -> str:
        """Where views and, by default, batches are. It is settled when it is first needed."""
        if self._device is None:
            self._device = find_device(self._wanted_device)
        return self._device

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name} {info.dtype}{info.shape}" for name, info in self.fields.items())
        return f"<gpufeed.Dataset {self._name!r}: {len(self)} samples of {fields}>"

    @overload
    def __getitem__(self, key: int) -> dict[str, NDArray[Any]]: ...
    @overload
    def __getitem__(self, key: str) -> Field: ...
    def __getitem__(self, key: int | str) -> dict[str, NDArray[Any]] | Field:
        """For a number, that sample, decoded, as NumPy copies. For a name, the whole field."""
        if isinstance(key, str):
            self._check_field(key)
            return Field(self, key, self._rows)
        if not isinstance(key, int | np.integer):
            raise ArgumentError(
                f"index a dataset by a sample's number or a field's name, not {key!r}; "
                "ds.subset takes a slice, a list or a mask"
            )
        row = np.uint64(pick_row(self._rows, int(key)))
        arrays = _core.read(self._open_handle(), b"", row.tobytes(), Array)
        return {name: array.numpy()[0] for name, array in zip(self._fields, arrays, strict=True)}

    def __getitems__(self, keys: Sequence[int]) -> list[dict[str, NDArray[Any]]]:
        """PyTorch's DataLoader asks for a batch so."""
        warn(
            "a DataLoader copies a gpufeed dataset to the host one sample at a time, which is "
            f"slow; {_advice.NO_DATA_LOADER}"
        )
        return [self[key] for key in keys]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """Without this, NumPy would decode every sample into an array of dicts."""
        known = ", ".join(map(repr, self._fields))
        raise ArgumentError(f"a dataset is not one array; choose ds[name], of {known}")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise _advice.no_attribute("a dataset", name, _advice.DATASET_ATTRIBUTES.get(name))

    def __contains__(self, name: object) -> bool:
        """Whether there is such a field. Without this, `in` would decode every sample."""
        return name in self._fields

    def subset(self, indices: Any) -> Dataset:
        """Some samples, in the order given: by a list of numbers, a mask, a range or a slice.

        It shares the cache, and its batches' `indices` are still rows of the dataset as opened.
        """
        # -1 is the index of padding, so it must not mean the last sample.
        return self._with_rows(simplified(pick_rows(self._rows, indices, from_end=False)))

    @_advice.explains_keywords(_advice.SPLIT_KEYWORDS)
    def split(self, fractions: Any, *, seed: int = 0, stratify: Any = None) -> list[Dataset]:
        """Subsets that have each sample once between them, chosen at random and kept in order.

        Args:
            fractions: A share of 1 for each part, or a count for each.
            seed: The same seed gives the same split, on any machine and in any release.
            stratify: A field's name, or a label for each sample. Each part then has its share of
                each class.
        """
        return [self.subset(places) for places in split_places(self, fractions, seed, stratify)]

    def load(self, device: str | None = None) -> dict[str, Any]:
        """Fills the cache now, as far as the data fits, and finds the samples that are bad.

        Returns `device_bytes`, `host_bytes` and `storage_bytes`, which say where the dataset as
        opened now is; `bad_count`; and `bad`, a list of each one's `index` and `error`.
        """
        if not len(self):
            raise ArgumentError("the subset has no samples to load")
        rows = b"" if self._is_whole() else packed(distinct(self._rows))
        device = self.device if device is None else find_device(device)
        report: dict[str, Any] = json.loads(_core.load(self._open_handle(), rows, device))
        return report

    def stats(self, field: str, *, scale: bool = False) -> Stats:
        """The mean and the standard deviation of each channel, over all samples, without NaN.

        Channels are the last axis, but samples of (height, width) have only one. With `scale`,
        both are as after `ToDtype("float32", scale=True)`, ready for `Normalize(*stats)`.
        """
        self._check_field(field)
        return field_stats(self, field, flag("scale", scale))

    @_advice.explains_keywords(_advice.LOADER_KEYWORDS)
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
        mix: Mixes | None = None,
        weights: Any = None,
        num_samples: int | None = None,
        shard: Shard = None,
        on_error: str = "raise",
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
            transforms: A list of `gpufeed.transforms` for each field that has any. In a key of
                several fields, those after the first are masks: they get its geometry alone.
            mix: MixUp and CutMix. Each batch gets one of them, after `transforms`.
            weights: Draw with replacement, by a weight for each sample or a field that has them.
                "balanced" makes all classes equally likely.
            num_samples: The length of an epoch, over all ranks; by default the dataset's.
            shard: (rank, world), or "auto" to take them from torchrun's or Slurm's variables.
            on_error: "skip" puts another sample in the place of one that cannot be read, and
                marks it false in `batch.valid`.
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
            mix=mix,
            weights=weights,
            num_samples=num_samples,
            shard=shard,
            on_error=on_error,
            device=device,
            prefetch=prefetch,
            stream=stream,
            ipc=ipc,
        )
        return Loader(self, options, framework)

    def close(self) -> None:
        """Lets go of the dataset. Its loaders and views go on, and the daemon keeps its cache."""
        self._handle = None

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

    def _with_rows(self, rows: Rows) -> Dataset:
        subset = self._twin()
        subset._rows = rows
        subset._extremes = {}
        return subset

    def _extremes_of(self, name: str) -> tuple[Any, Any]:
        """With 0 among the values. Reads the whole field, once."""
        if name not in self._extremes:
            self._extremes[name] = field_extremes(self[name])
        return self._extremes[name]

    def _is_padded(self, name: str) -> bool:
        shape = self._fields[name].shape
        return shape[:1] == (None,) and None not in shape[1:]

    def _is_lengths(self, name: str) -> bool:
        padded = name.removesuffix("_length")
        return padded != name and padded in self._fields and self._is_padded(padded)

    def _is_whole(self) -> bool:
        return isinstance(self._rows, range) and self._rows == self._all_rows

    def __reduce__(self) -> Any:
        reference = _core.reference(self._open_handle())
        return _restore, (self._socket, reference, self._wanted_device, self._rows, self._is_sorted)

    def _open_handle(self) -> _core.DatasetHandle:
        if self._handle is None:
            raise ArgumentError("the dataset is closed, by close() or a with block; open it again")
        return self._handle

    def _check_field(self, name: object) -> bytes:
        if not isinstance(name, str) or name not in self._fields:
            known = ", ".join(map(repr, self._fields))
            raise FieldError(f"there is no field {name!r}; the dataset has {known}")
        return os.fsencode(name)


def _restore(
    socket: str, reference: bytes, device: str | None, rows: Rows, is_sorted: bool
) -> Dataset:
    try:
        daemon = connect(socket)
    except DaemonError:
        daemon = connect()
    dataset = Dataset(daemon, _core.follow(daemon.handle, reference), device)
    dataset._rows = rows
    dataset._is_sorted = is_sorted
    return dataset
