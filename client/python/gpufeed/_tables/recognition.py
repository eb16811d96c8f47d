"""Which sources are tables, and which files they are made of. Nothing heavy is imported."""

import itertools
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from gpufeed._errors import ArgumentError, DataError

PARTITION_DEPTH_MAX = 16
_ENTRIES_LOOKED_AT = 64

_KINDS = {
    "csv": re.compile(rb"\.[ct]sv(\.(gz|bz2|zst|lz4))?\Z", re.IGNORECASE),
    "parquet": re.compile(rb"\.(parquet|parq|pq)\Z", re.IGNORECASE),
    "arrow": re.compile(rb"\.(arrows?|feather|ipc)\Z", re.IGNORECASE),
}
# What Spark, Dask and people leave beside Parquet files.
_BYSTANDER = re.compile(rb"[._].*|readme.*|licen[cs]e.*|.*\.(json|md|ya?ml)", re.IGNORECASE)
_SPLIT = re.compile(rb"(train|test|valid(?:ation)?|val|dev)[-_.]", re.IGNORECASE)


def kind_of(path: bytes) -> str | None:
    return next((kind for kind, pattern in _KINDS.items() if pattern.search(path)), None)


def is_instance(value: object, package: str, name: str) -> bool:
    """No object is of a package that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_table(source: Any) -> bool:
    if isinstance(source, bytes):
        if os.path.isdir(source):
            return _is_saved(source) or _has_splits(source) or _holds_parquet(source)
        return kind_of(source) is not None
    if isinstance(source, list | tuple):
        return bool(source) and all(isinstance(path, bytes) and kind_of(path) for path in source)
    if is_instance(source, "pandas", "DataFrame") or any(
        is_instance(source, "datasets", name) for name in ("Dataset", "DatasetDict")
    ):
        return True
    # A series can be streamed too, but it is an array and has no columns.
    kind = type(source)
    return hasattr(kind, "__arrow_c_stream__") and (
        hasattr(kind, "columns") or not hasattr(kind, "__array__")
    )


def _is_saved(folder: bytes) -> bool:
    """By Hugging Face's save_to_disk."""
    names = (b"state.json", b"dataset_info.json")
    return all(os.path.isfile(os.path.join(folder, name)) for name in names)


def _has_splits(folder: bytes) -> bool:
    return os.path.isfile(os.path.join(folder, b"dataset_dict.json"))


def _is_partition(entry: os.DirEntry[bytes]) -> bool:
    return b"=" in entry.name and entry.is_dir()


def _holds_parquet(folder: bytes, depth: int = 0) -> bool:
    """And nothing else, since a folder of images may have its labels in a table."""
    try:
        with os.scandir(folder) as listing:
            wanted = (entry for entry in listing if not _BYSTANDER.fullmatch(entry.name))
            entries = list(itertools.islice(wanted, _ENTRIES_LOOKED_AT))
    except OSError:
        return False
    if entries and all(map(_is_partition, entries)):
        return depth < PARTITION_DEPTH_MAX and _holds_parquet(entries[0].path, depth + 1)
    return bool(entries) and all(kind_of(entry.name) == "parquet" for entry in entries)


def _parquet_under(folder: bytes, depth: int = 0) -> list[bytes]:
    if depth > PARTITION_DEPTH_MAX:
        raise DataError(f"{os.fsdecode(folder)!r} is over {PARTITION_DEPTH_MAX} partitions deep")
    paths = []
    with os.scandir(folder) as listing:
        for entry in listing:
            if _is_partition(entry):
                paths += _parquet_under(entry.path, depth + 1)
            elif kind_of(entry.name) == "parquet" and not entry.name.startswith((b".", b"_")):
                paths.append(entry.path)
    return sorted(paths)


def files_of(source: bytes | Sequence[bytes]) -> list[bytes]:
    """The files that hold a table's rows, in order."""
    if not isinstance(source, bytes):
        return list(source)
    if not os.path.isdir(source):
        return [source]
    folder = os.fsdecode(source)
    if _has_splits(source):
        splits = sorted(entry.name for entry in os.scandir(folder) if entry.is_dir())
        raise ArgumentError(f"{folder!r} holds the splits {splits}; open the folder of one")
    if _is_saved(source):
        return _saved_files(source)
    paths = _parquet_under(source)
    matches = filter(None, (_SPLIT.match(os.path.basename(path)) for path in paths))
    splits = sorted({match[1].decode() for match in matches})
    if len(splits) > 1:
        pattern = os.path.join(folder, splits[-1] + "*")
        raise ArgumentError(f"{folder!r} holds the splits {splits}; open one, as in {pattern!r}")
    return paths


def _saved_files(folder: bytes) -> list[bytes]:
    import json

    path = os.path.join(folder, b"state.json")
    try:
        with open(path, "rb") as file:
            names = [os.fsencode(entry["filename"]) for entry in json.load(file)["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        names = []
    if not names or any(kind_of(name) != "arrow" or re.search(b"[/\0]", name) for name in names):
        raise DataError(f"{os.fsdecode(path)!r} lists no Arrow files; save the dataset again")
    return [os.path.join(folder, name) for name in names]
