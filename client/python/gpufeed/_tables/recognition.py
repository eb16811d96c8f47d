"""Which sources are tables, and which files they are made of. Nothing heavy is imported."""

import contextlib
import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

from gpufeed._errors import ArgumentError, DataError

PARTITION_DEPTH_MAX = 16

_KINDS = {
    "csv": re.compile(rb"\.[ct]sv(\.(gz|bz2|zst|lz4|xz|zip))?\Z", re.IGNORECASE),
    "parquet": re.compile(rb"\.(parquet|parq|pq)\Z", re.IGNORECASE),
    "arrow": re.compile(rb"\.(arrows?|feather|ipc)\Z", re.IGNORECASE),
}
_BEGINNINGS = {
    "parquet": re.compile(rb"\APAR1\x15"),
    # A stream has no name in it: a marker, its schema's size, and the place of that one's root.
    "arrow": re.compile(rb"\A(ARROW1\0\0|\xff{4}...\0[\x04\x08\x0c\x10\x14]\0\0\0)", re.DOTALL),
}
# What Spark, Dask and people leave beside tables.
_BYSTANDER = re.compile(rb"[._].*|readme.*|licen[cs]e.*|.*\.(json|md|ya?ml)", re.IGNORECASE)
_SHARD = re.compile(rb"(.*?)[-_.]?[0-9]{1,9}-of-([0-9]{1,9})[^/]*", re.DOTALL)
# A word of a name, as in "train-0", "iris_test" or "irisTestSet".
_SPLIT = re.compile(
    rb"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
    rb"(?i:(train|test|valid|val|dev|eval|holdout)(?:ing|ation|uation)?(?:set|data)?)(?![a-z])"
)


def _matching(patterns: dict[str, re.Pattern[bytes]], text: bytes) -> str | None:
    return next((kind for kind, pattern in patterns.items() if pattern.search(text)), None)


def kind_of(path: bytes) -> str | None:
    """By its content, or else by its name."""
    head = b""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
            head = file.read(12)
    return _matching(_BEGINNINGS, head) or _matching(_KINDS, path)


def is_instance(value: object, package: str, name: str) -> bool:
    """No object is of a package that has not been imported."""
    return isinstance(value, getattr(sys.modules.get(package), name, ()))


def is_table(source: Any) -> bool:
    if isinstance(source, bytes):
        if os.path.isdir(source):
            return _is_saved(source) or _has_splits(source) or _holds_tables(source)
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


def _is_part(entry: os.DirEntry[bytes]) -> bool:
    return not entry.name.startswith((b".", b"_")) and kind_of(entry.path) is not None


def _holds_tables(folder: bytes, depth: int = 0) -> bool:
    """And nothing else, since a folder of images may have its labels in a table."""
    parts = []
    partitions = []
    try:
        with os.scandir(folder) as listing:
            for entry in listing:
                if _is_partition(entry):
                    partitions.append(entry.path)
                elif _is_part(entry):
                    parts.append(entry.path)
                elif not _BYSTANDER.fullmatch(entry.name):
                    return False
    except OSError:
        return False
    if partitions and not parts:
        return depth < PARTITION_DEPTH_MAX and _holds_tables(partitions[0], depth + 1)
    # CSV files would lose the columns that are in the names of partitions.
    return bool(parts) and not partitions and not (depth and kind_of(parts[0]) == "csv")


def _parts_under(folder: bytes, depth: int = 0) -> list[bytes]:
    if depth > PARTITION_DEPTH_MAX:
        raise DataError(f"{os.fsdecode(folder)!r} is over {PARTITION_DEPTH_MAX} partitions deep")
    paths = []
    with os.scandir(folder) as listing:
        for entry in listing:
            if _is_partition(entry):
                paths += _parts_under(entry.path, depth + 1)
            elif _is_part(entry):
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
    paths = _parts_under(source)
    matches = [_SPLIT.search(os.path.basename(path)) for path in paths]
    splits = sorted({match[1].decode() for match in matches if match})
    if len(splits) + (None in matches) > 1:
        others = " and other files" if None in matches else ""
        pattern = os.path.join(folder, f"*{splits[-1]}*")
        raise ArgumentError(
            f"{folder!r} holds the splits {splits}{others}; open one, as in {pattern!r}, or give "
            "a list of the files to join"
        )
    _check_sets(paths)
    return paths


def _check_sets(paths: Sequence[bytes]) -> None:
    """A download that was interrupted leaves some of a numbered set."""
    shards = filter(None, map(_SHARD.fullmatch, paths))
    for (name, total), count in Counter((shard[1], int(shard[2])) for shard in shards).items():
        if count < total:
            raise DataError(
                f"there are only {count} of the {total} shards of {os.fsdecode(name)!r}; fetch the "
                "rest, or name the files with a pattern"
            )


def _saved_files(folder: bytes) -> list[bytes]:
    import json

    path = os.path.join(folder, b"state.json")
    try:
        with open(path, "rb") as file:
            names = [os.fsencode(entry["filename"]) for entry in json.load(file)["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        names = []
    if not names or any(
        _matching(_KINDS, name) != "arrow" or re.search(b"[/\0]", name) for name in names
    ):
        raise DataError(f"{os.fsdecode(path)!r} lists no Arrow files; save the dataset again")
    return [os.path.join(folder, name) for name in names]
