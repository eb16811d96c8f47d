"""A loader's arguments, checked and put in the form that the C layer takes."""

from __future__ import annotations

import enum
import hashlib
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from gpufeed._chains import Link, Mixes, Transforms, chain_links, check_labels, mix_links
from gpufeed._checks import field_names, find_device, flag, whole
from gpufeed._errors import ArgumentError
from gpufeed._rows import packed
from gpufeed._sampling import sample_weights

if TYPE_CHECKING:
    from gpufeed._dataset import Dataset

Shard = tuple[int, int] | Literal["auto"] | None

LEGACY_DEFAULT_STREAM = 1
_LARGEST_COUNT = 2**32 - 1


class _Default(enum.IntEnum):
    TRUE = 1

    def __repr__(self) -> str:
        return "True"


# True, but told apart from a True that the user wrote.
SHUFFLE_BY_DEFAULT = cast(bool, _Default.TRUE)


class Options(NamedTuple):
    """In the order in which the C layer reads them."""

    batch_size: int
    shuffle: bool
    """Or SHUFFLE_BY_DEFAULT."""
    seed: int
    drop_last: bool
    pad_last: bool
    rank: int
    world: int
    device: str
    fields: tuple[bytes, ...]
    transforms: tuple[Link, ...]
    mix: tuple[Link, ...]
    prefetch: int
    stream: int
    classic: bool
    rows: bytes | tuple[int, int, int]
    """Of a subset: as uint64, or as (first, count, step). Empty for all."""
    weights: bytes
    """As float64, or empty."""
    num_samples: int
    skips_bad: bool

    def has_invalid_rows(self) -> bool:
        """Whether a batch may have padding or stand-ins."""
        return self.skips_bad or ((self.pad_last or self.world > 1) and not self.drop_last)

    def narrowed(self, wanted: Sequence[str]) -> Options:
        """With as few fields as leave those as they are."""
        kept = dict.fromkeys(self.fields if self.mix else map(os.fsencode, wanted))
        pairs = [(link.field, link.leader) for link in self.transforms if link.leader]
        kept.update({leader: None for mask, leader in pairs if mask in kept})
        # A mask may guide its leader's crop.
        kept.update({mask: None for mask, leader in pairs if leader in kept})
        transforms = tuple(link for link in self.transforms if link.field in kept)
        return self._replace(fields=tuple(kept), transforms=transforms)

    def sampling(self) -> str | None:
        """Tells one choice of samples, weights and epoch length from another."""
        if not (self.rows or self.weights or self.num_samples):
            return None
        rows = self.rows if isinstance(self.rows, bytes) else b"%d %d %d" % self.rows
        digest = hashlib.blake2b(b"%d %d " % (self.num_samples, len(rows)), digest_size=8)
        digest.update(rows)
        digest.update(self.weights)
        return digest.hexdigest()


def _shard_from_environment() -> tuple[Any, Any]:
    for names in (("RANK", "WORLD_SIZE"), ("SLURM_PROCID", "SLURM_NTASKS")):
        if all(name in os.environ for name in names):
            rank, world = (os.environ[name] for name in names)
            if not (rank.isdecimal() and world.isdecimal()):
                raise ArgumentError(f"{' and '.join(names)} are {rank!r} and {world!r}")
            return int(rank), int(world)
    return 0, 1


def _shard(shard: Shard) -> tuple[int, int]:
    if shard is None:
        return 0, 1
    if shard == "auto":
        shard = _shard_from_environment()
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise ArgumentError(f'shard must be (rank, world) or "auto", not {shard!r}')
    world = whole("the world of shard", shard[1], 1, _LARGEST_COUNT)
    return whole("the rank of shard", shard[0], 0, world - 1), world


def _fields(dataset: Dataset, fields: Sequence[str] | None) -> tuple[bytes, ...]:
    if isinstance(fields, Mapping) and any(isinstance(value, str) for value in fields.values()):
        raise ArgumentError("a loader does not rename fields; use open(fields={new: stored})")
    return tuple(
        map(dataset._check_field, dataset.fields if fields is None else field_names(fields))
    )


def _rows(dataset: Dataset) -> bytes | tuple[int, int, int]:
    rows = dataset._rows
    if not len(rows):
        raise ArgumentError("the subset has no samples to make batches of")
    if dataset._is_whole():
        return b""
    return (rows.start, len(rows), rows.step) if isinstance(rows, range) else packed(rows)


class _StreamHandle(int):
    """Keeps its stream alive, since CuPy destroys one with its last reference."""

    owner: object


def _stream(stream: Any) -> int:
    """The handle of a PyTorch or CuPy stream, or of one that speaks __cuda_stream__."""
    if stream is None:
        return 0
    if hasattr(stream, "__cuda_stream__"):
        address = stream.__cuda_stream__()[1]
    else:
        address = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    handle = _StreamHandle(whole("stream", address, 0) or LEGACY_DEFAULT_STREAM)
    handle.owner = stream
    return handle


def loader_options(
    dataset: Dataset,
    *,
    batch_size: int,
    shuffle: bool,
    seed: int,
    drop_last: bool,
    pad_last: bool,
    fields: Sequence[str] | None,
    transforms: Transforms | None,
    mix: Mixes | None,
    weights: Any,
    num_samples: int | None,
    shard: Shard,
    on_error: str,
    device: str,
    prefetch: int | None,
    stream: Any,
    ipc: str | None,
) -> Options:
    if ipc not in (None, "classic"):
        raise ArgumentError(f'ipc must be "classic" or None, not {ipc!r}')
    if on_error not in ("raise", "skip"):
        raise ArgumentError(f'on_error must be "raise" or "skip", not {on_error!r}')
    rank, world = _shard(shard)
    epoch = len(dataset) if num_samples is None else whole("num_samples", num_samples, 1)
    names = _fields(dataset, fields)
    links = chain_links(dataset, transforms)
    mixes = mix_links(dataset, list(map(os.fsdecode, names)), mix)
    check_labels(dataset, links + mixes)
    return Options(
        batch_size=whole("batch_size", batch_size, 1),
        shuffle=shuffle if shuffle is SHUFFLE_BY_DEFAULT else flag("shuffle", shuffle),
        seed=whole("seed", seed, -(2**63)) % 2**64,
        drop_last=flag("drop_last", drop_last),
        pad_last=flag("pad_last", pad_last),
        rank=rank,
        world=world,
        device=find_device(device),
        fields=names,
        transforms=links,
        mix=mixes,
        prefetch=0 if prefetch is None else whole("prefetch", prefetch, 1, _LARGEST_COUNT),
        stream=_stream(stream),
        classic=ipc == "classic",
        rows=_rows(dataset),
        weights=b"" if weights is None else sample_weights(dataset, weights),
        num_samples=0 if epoch == len(dataset) else epoch,
        skips_bad=on_error == "skip",
    )
