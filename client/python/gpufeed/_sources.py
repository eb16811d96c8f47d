"""open and publish: from what a user has to a dataset."""

from __future__ import annotations

import functools
import grp
import os
import re
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gpufeed import _advice, _core
from gpufeed._checks import (
    HOST,
    class_names,
    device_name,
    encode,
    field_names,
    find_device,
    flag,
    whole,
)
from gpufeed._daemon import Daemon, connect
from gpufeed._dataset import Dataset
from gpufeed._errors import ArgumentError, NotFoundError, warn
from gpufeed._field import Field
from gpufeed._foreign import is_array, locate
from gpufeed._pairing import Member, as_labels, is_file_list, paired, paths_or_value
from gpufeed._paths import PATH, Target, expand, target_of
from gpufeed._tables import columns, is_table
from gpufeed._tables.sharing import drop_shared, open_shared, table_files

Fields = Sequence[str] | Mapping[str, str] | None
Groups = str | int | Iterable[str | int] | None
Selection = tuple[tuple[bytes, bytes], ...]
Options = Mapping[str, Any]

_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "eval", "dev"}


def open(
    source: Any, *, fields: Fields = None, device: str | None = None, **options: Any
) -> Dataset:
    """Opens a dataset in the daemon, starting a daemon if none answers.

    Args:
        source: A published or configured name ("./name" is always a path); a file, folder, glob or
            brace pattern; a list of files; a table in memory; or a dict from field name to files,
            to an array, or to an open dataset of one field.
        fields: A list of fields to select, or {new: stored} to select and rename.
        device: "cuda", "cuda:N" or "cpu". By default it is settled at first use: the GPU of the
            current CUDA context, else the first GPU, else the CPU.
        options: How to read the files. For images `mode` ("rgb", "gray" or "native") and `exif`;
            `classes`, to number labels by; for tokens `window`, `stride` and `dtype`; `split` for
            a folder that has several; `stack=True` where each npy file is one sample;
            `scaled=False` for NIfTI's stored values; for a table `label`, and for CSV `separator`,
            `decimal`, `quote`, `encoding`, `header`, `skip`, `footer`, `missing`, `text` and
            `day_first`.
    """
    _advice.refuse_keywords("open", options, _advice.OPEN_KEYWORDS)
    device = None if device is None else str(device)
    if device is not None and not re.fullmatch("cpu|cuda(:[0-9]+)?", device):
        # It fails here, where the mistake is. A GPU is looked for only at first use.
        find_device(device)
    if options.get("header", False) is None:
        # It is how pandas says that there is none, so it must not pass for the default.
        options["header"] = False
    options = {name: value for name, value in options.items() if value is not None}
    is_in_memory = _is_frame(source)
    daemon = connect("" if is_in_memory else _socket_of(source))
    if is_in_memory:
        data = columns(source, _names(_selection(fields)), options)
        dataset = Dataset(daemon, _publish_table(daemon, b"", data), device)
    elif isinstance(source, Mapping):
        dataset = _join(daemon, _select(source, fields), device, options)
    else:
        dataset = _open_files(daemon, source, _selection(fields), device, options)
    if dataset._warning:
        warn(dataset._warning)
    if "classes" not in options and dataset._has_names:
        _warn_of_splits(dataset)
    return dataset


def publish(
    name: str,
    data: Any,
    *,
    device: str | None = None,
    replace: bool = False,
    groups: Groups = None,
    **options: Any,
) -> Dataset:
    """Copies arrays into the daemon's cache, where any process can open them by name.

    Publishing the same content again only opens it, so every trainer may make this call.

    Args:
        name: What to open it as, until `drop` or the daemon's exit.
        data: A dict of arrays of one length: anything with DLPack or an array interface. Arrays on
            a GPU are copied on the GPU. Strings become int64 codes into the sorted `classes`.
            Or a table: a DataFrame, an Arrow table or a Hugging Face dataset.
        device: Where to cache it. By default the arrays' GPU, and otherwise as for `open`.
        replace: Let other content take the name over. Open datasets keep the old.
        groups: Names or ids of groups whose members may open it too, on a daemon that is shared.
        options: For a table, `fields` and the options that `open` takes.
    """
    replace = flag("replace", replace)
    options = {key: value for key, value in options.items() if value is not None}
    if _is_frame(data):
        data = columns(data, _names(_selection(options.pop("fields", None))), options)
    elif options:
        raise ArgumentError(f"the option {next(iter(options))!r} is for a table only")
    if not isinstance(data, Mapping) or not data:
        raise ArgumentError(
            'data must be a dict of arrays, as in {"image": x, "label": y}, or a table'
        )
    return _publish(connect(), encode("the name", name), data, device, replace, _group_ids(groups))


def drop(name: Any) -> None:
    """Has the daemon forget a published name or a cached path, and free its memory.

    Datasets that are open go on, and published data lives until the last of them is closed.
    """
    daemon = connect()
    target = os.path.expanduser(encode("the name", name))
    try:
        _core.drop(daemon.handle, target)
    except NotFoundError:
        if not drop_shared(daemon, target):
            raise


def _group_ids(groups: Groups) -> bytes:
    ids = set()
    for group in [groups] if isinstance(groups, str | int) else groups or ():
        try:
            ids.add(
                grp.getgrnam(group).gr_gid
                if isinstance(group, str)
                else whole("a group", group, 0, 2**32 - 2)
            )
        except KeyError:
            raise ArgumentError(f"there is no group {group!r}") from None
    return struct.pack(f"{len(ids)}I", *sorted(ids))


def _publish(
    daemon: Daemon,
    name: bytes,
    data: Mapping[str, Any],
    device: str | None,
    replace: bool,
    groups: bytes = b"",
) -> Dataset:
    arrays = {encode("a field's name", key): locate(key, value) for key, value in data.items()}
    gpus = [array.device for array in arrays.values() if array.device != HOST]
    if device is None and gpus:
        device = device_name(gpus[0])

    layouts = tuple(
        (key, array.address, array.device, array.dtype, array.shape, array.strides)
        for key, array in arrays.items()
    )
    details = tuple(
        (
            tuple(map(os.fsencode, array.classes)),
            array.ends,
            array.packing,
            array.applies_exif,
            array.write,
        )
        for array in arrays.values()
    )
    handle = _core.publish(
        daemon.handle, name, layouts, details, find_device(device), replace, groups
    )
    return Dataset(daemon, handle, None if device is None else str(device))


# ---- Tables ----


def _is_frame(value: Any) -> bool:
    return not isinstance(value, bytes | list | tuple) and is_table(value)


def _names(selection: Selection) -> dict[str, str] | None:
    return {os.fsdecode(new): os.fsdecode(old) for new, old in selection} or None


def _publish_table(daemon: Daemon, name: bytes, data: Mapping[str, Any]) -> _core.DatasetHandle:
    """On the host, since published data never gives way, and its copy on a GPU does."""
    return _publish(daemon, name, data, "cpu", replace=False)._open_handle()


# ---- Files ----


def _selection(fields: Fields) -> Selection:
    if fields is None:
        return ()
    names = field_names(fields)
    stored = [fields[name] for name in names] if isinstance(fields, Mapping) else names
    return tuple(
        (encode("a field's name", new), encode("a field's name", old))
        for new, old in zip(names, stored, strict=True)
    )


def _warn_of_splits(dataset: Dataset) -> None:
    # One alone may be a class: a train is a vehicle too.
    splits = [name for name in dataset._classes or () if name.lower() in _SPLITS]
    if len(splits) > 1:
        warn(
            f"the folders {', '.join(splits)} are taken for classes; if they are splits, open "
            "each by itself, and if not, name all classes with classes="
        )


def _dtype_name(dtype: Any) -> str:
    try:
        stored = np.dtype(dtype)
    except TypeError:
        return str(dtype).removeprefix("torch.")
    return str(stored.name if stored.isnative else stored.str)


def _texts(name: str, value: Any) -> list[bytes]:
    if name == "classes":
        return [encode("a class", label) for label in class_names(value)]
    if name == "dtype":
        return [encode("dtype", _dtype_name(value))]
    return [encode(name, str(value))]


def _open_files(
    daemon: Daemon, source: Any, selection: Selection, device: str | None, options: Options
) -> Dataset:
    def open_table(origin: Target, files: Target) -> _core.DatasetHandle:
        publisher = functools.partial(_publish_table, daemon)
        return open_shared(daemon, origin, files, _names(selection), options, publisher)

    def open_in_daemon(target: Target) -> _core.DatasetHandle:
        settings = tuple(
            (encode("an option's name", name), text)
            for name, value in options.items()
            for text in _texts(name, value)
        )
        return _core.open(daemon.handle, target, selection, settings)

    target = target_of(source)
    if table := table_files(daemon, target, options):
        return Dataset(daemon, open_table(target, table), device)
    try:
        handle = open_in_daemon(target)
    except NotFoundError:
        # Only now, because a real name may have brackets in it.
        matches = expand(source)
        if matches is None:
            raise
        handle = open_table(target, matches) if is_table(matches) else open_in_daemon(matches)
    dataset = Dataset(daemon, handle, device)
    dataset._is_sorted = isinstance(source, PATH)
    unlabelled = {name: value for name, value in options.items() if name != "classes"}
    dataset._relist = functools.partial(_relist, daemon.socket, selection, device, unlabelled)
    return dataset


def _relist(
    socket: str, selection: Selection, device: str | None, options: Options, paths: list[str]
) -> Dataset:
    return _open_files(connect(socket), paths, selection, device, options)


# ---- Dicts ----


def _socket_of(source: Any) -> str:
    """A dict that holds open datasets belongs to their daemon, whichever is the default now."""
    for value in source.values() if isinstance(source, Mapping) else ():
        if isinstance(value, Dataset | Field):
            return (value.dataset if isinstance(value, Field) else value)._socket
    return ""


def _select(source: Mapping[str, Any], fields: Fields) -> Mapping[str, Any]:
    selection = [(os.fsdecode(new), os.fsdecode(old)) for new, old in _selection(fields)]
    for _, stored in selection:
        if stored not in source:
            raise ArgumentError(f"there is no field {stored!r} in the dict")
    return {new: source[stored] for new, stored in selection} or source


def _is_files(value: Any) -> bool:
    return isinstance(value, PATH) or is_file_list(value)


def _member(daemon: Daemon, name: str, value: Any, device: str | None, options: Options) -> Member:
    if isinstance(value, Field) and value._is_whole():
        return Member(name, value.dataset, value.name, is_sorted=False)
    if isinstance(value, Dataset) and not value._is_whole():
        raise ArgumentError(
            f"field {name!r} is a subset; join whole datasets, then take the subset"
        )
    if isinstance(value, Dataset):
        dataset = value
    elif _is_files(value):
        try:
            # The field of this name, if there is one, whatever the lengths of the others.
            dataset = _open_files(daemon, value, _selection([name]), device, options)
        except ArgumentError:
            dataset = _open_files(daemon, value, (), device, options)
    elif is_array(value) or isinstance(value, list | tuple | range):
        dataset = _publish(daemon, b"", {name: value}, device, replace=False)
    else:
        raise ArgumentError(f"field {name!r} is a {type(value).__name__}, not a source or an array")

    stored = [field for field in dataset.fields if not dataset._is_lengths(field)]
    if len(stored) > 1 and name not in dataset.fields:
        known = ", ".join(map(repr, stored))
        raise ArgumentError(
            f"field {name!r}: its source has the fields {known}; open it with fields=[one of them]"
        )
    field = name if name in dataset.fields else stored[0]
    return Member(
        name, dataset, field, dataset._is_sorted and bool(dataset._has_names or dataset._shards)
    )


def _join(
    daemon: Daemon, source: Mapping[str, Any], device: str | None, options: Options
) -> Dataset:
    for name in source:
        encode("a field's name", name)
    source = {name: paths_or_value(value) for name, value in source.items()}
    if "classes" in options and "label" in source and not _is_files(source["label"]):
        options = dict(options)
        source = {
            **source,
            "label": as_labels(source["label"], class_names(options.pop("classes"))),
        }
    if options and not any(map(_is_files, source.values())):
        raise ArgumentError(f"the option {next(iter(options))!r} applies to nothing in the dict")
    members = [_member(daemon, name, value, device, options) for name, value in source.items()]
    members = paired(members)
    # Arrays that are on a GPU settle the device, as they do for `publish`.
    device = device or next(filter(None, (item.dataset._wanted_device for item in members)), None)
    parts = tuple(
        (os.fsencode(member.name), member.dataset._open_handle(), os.fsencode(member.field))
        for member in members
    )
    return Dataset(daemon, _core.join(daemon.handle, parts), device)
