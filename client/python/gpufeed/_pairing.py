"""What a dict's values mean, and whether their samples belong side by side."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from gpufeed._dataset import Dataset
from gpufeed._errors import ArgumentError, DataError
from gpufeed._field import Field
from gpufeed._foreign import Codes
from gpufeed._paths import PATH, is_path_list

_WAY_OUT = "rename the files, or give lists of them, which pair by position"
# A file that is missing must be reported, and not taken for a label.
_DATA_FILE = re.compile(
    r"\.(jpe?g|png|webp|bmp|tiff?|p[bgnp]m|np[yz]|nii|hdr|gz|h5|hdf5?|nc|mat|zarr|tar|tgz|bin"
    r"|tfrec\w*|safetensors|[ct]sv|parquet|arrow|feather)\Z|[*?{]",
    re.IGNORECASE,
)


class Member(NamedTuple):
    name: str
    dataset: Dataset
    field: str
    is_sorted: bool
    """Whether gpufeed chose the samples' order, as it does for a folder or a pattern."""


def is_file_list(value: Any) -> bool:
    """Strings may be paths or labels, and a label may have a dot, as "E.coli" does."""
    first = next(iter(value), None) if is_path_list(value) else None
    if not isinstance(first, PATH):
        return False
    path = os.fsdecode(first)
    has_extension = os.path.splitext(path)[1][1:2].isalpha()
    if os.path.lexists(os.path.expanduser(path)):
        return has_extension or "/" in path
    return has_extension and ("/" in path or bool(_DATA_FILE.search(path)))


def _texts(field: Field) -> list[str]:
    names = [*(field.classes or ()), ""]
    return [names[code] for code in field.numpy().flat]


def paths_or_value(value: Any) -> Any:
    """A table's column of paths has become codes, as all text does."""
    return _texts(value) if isinstance(value, Field) and is_file_list(value.classes) else value


def as_labels(value: Any, classes: tuple[str, ...]) -> Codes:
    """Numbers that name no class are taken to be places among them already."""
    if isinstance(value, Field):
        value = _texts(value) if value.classes else value.numpy()
    labels = np.asarray(value)
    found, codes = np.unique(labels.astype(str), return_inverse=True)
    places = {name: place for place, name in enumerate(classes)}
    unknown = [str(name) for name in found if name not in places]
    is_numbered = labels.dtype.kind in "iu" and len(unknown) == len(found)
    if is_numbered and ((labels >= 0) & (labels < len(classes))).all():
        return Codes(labels.astype(np.int64), classes)
    if unknown:
        raise ArgumentError(f"the label {unknown[0]!r} is not among `classes`")
    renumbered = np.array([places[name] for name in found], np.int64)
    return Codes(renumbered[codes].reshape(labels.shape), classes)


def _keys(paths: Sequence[str]) -> list[tuple[str, str]]:
    """Each one's stem, and its folder from the one that has them all."""
    folders = [os.path.normpath(os.path.join("/", os.path.dirname(path))) for path in paths]
    start = len(os.path.commonpath(folders))
    return [
        (PurePath(path.removesuffix(".gz")).stem, folder[start:])
        for path, folder in zip(paths, folders, strict=True)
    ]


def _beside(first: Member, second: Member) -> Member:
    """The second, with its samples in the order of the first's."""
    both = f"fields {first.name!r} and {second.name!r} pair by name"
    if not (first.dataset._has_names and second.dataset._has_names):
        if first.dataset._shards != second.dataset._shards:
            raise DataError(f"{both}, but their files' stems or counts of rows differ; {_WAY_OUT}")
        return second
    names, other_names = (list(member.dataset.names or ()) for member in (first, second))
    sides = [_keys(names), _keys(other_names)]
    # Masks often lie in one folder, for images that lie in many.
    parts = 2 if all(any(folder for _, folder in side) for side in sides) else 1
    keys, other_keys = ([key[:parts] for key in side] for side in sides)
    if keys == other_keys:
        return second

    # Folders and extensions take part in sorting, so the same stems can fall in another order.
    paths = dict(zip(other_keys, other_names, strict=True))
    is_reordered = sorted(keys) == sorted(other_keys) == sorted(paths)
    # A list has no folders to give labels, and a shard's keys are no files.
    relist = second.dataset._relist if second.field != "label" else None
    if is_reordered and relist and os.path.isfile(other_names[0]):
        return second._replace(dataset=relist([paths[key] for key in keys]))
    for one, other, key, other_key in zip(names, other_names, keys, other_keys, strict=False):
        if key != other_key:
            raise DataError(f"{both}, but {one!r} falls beside {other!r}; {_WAY_OUT}")
    return second


def paired(members: list[Member]) -> list[Member]:
    first = next((member for member in members if member.is_sorted), None)
    if first is None or len(first.dataset) == 1:
        return members
    for member in members:
        if not member.is_sorted:
            raise ArgumentError(
                f"field {first.name!r} is in sorted order, which need not be that of field "
                f"{member.name!r}; give {first.name!r} as a list of files in the same order"
            )
    return [member if member is first else _beside(first, member) for member in members]
