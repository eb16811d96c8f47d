"""From a table's columns to the fields that were asked for."""

import os
import re
from collections.abc import Mapping
from typing import Any

from gpufeed._errors import ArgumentError, DataError
from gpufeed._foreign import Codes, Images, Ragged
from gpufeed._tables.arrays import Leaf, convert, feature_of, is_plain, leaves
from gpufeed._tables.coding import with_classes
from gpufeed._tables.columnar import read_columnar
from gpufeed._tables.delimited import read_delimited
from gpufeed._tables.failures import blamed_on, check_size, shown, status_of
from gpufeed._tables.frames import read_frame
from gpufeed._tables.gathering import features_of
from gpufeed._tables.options import Options
from gpufeed._tables.recognition import files_of, kind_of
from gpufeed._tables.table import WAY_OUT, Table, find_name

# As in the daemon.
FIELDS_MAX = 4096
Classes = Mapping[str, tuple[str, ...]]
_INDEX = re.compile(r"__index_level_\d+__")


def _open(source: Any, options: Options) -> Table:
    if not isinstance(source, bytes | list | tuple):
        options.refuse_those_for_csv()
        return read_frame(source)
    name = shown(source if isinstance(source, bytes) else source[0])
    if not isinstance(source, bytes) and len(source) > 1:
        name += f" and {len(source) - 1} more"
    with blamed_on(name):
        paths = files_of(source)
        check_size(name, sum(status_of(path).st_size for path in paths))
        kinds = {kind_of(path) or "csv" for path in paths}
        if kinds == {"csv"}:
            return read_delimited(name, paths, options)
        if "csv" in kinds:
            raise ArgumentError(f"{name}: CSV files and other tables cannot be opened as one")
        options.refuse_those_for_csv()
        folder = source if isinstance(source, bytes) and os.path.isdir(source) else None
        return read_columnar(name, paths, folder)


def _column_of(table: Table, stored: str) -> str:
    """The column itself, or the one whose structs have such a member."""
    if stored not in table.names:
        for name in table.names:
            if stored.startswith(name + "/"):
                return name
    return find_name(table.name, stored, table.names)


def _stored_name(table: Table, given: str) -> str:
    column = _column_of(table, given)
    return given if given.startswith(column + "/") else column


def _converted(table: Table, name: str, leaf: Leaf, classes: Classes, is_gathered: bool) -> Any:
    if is_gathered and name not in classes and is_plain(leaf):
        return leaf.values
    where = f"{table.name}: column {name!r}"
    column = convert(where, leaf)
    return with_classes(where, column, classes[name]) if name in classes else column


def _read(
    table: Table, wanted: list[str], classes: Classes, label: str | None = None
) -> dict[str, dict[str, Any]]:
    """For each name, its fields by what follows the name: "", or "/member" for a struct's.

    Plain numbers beside a label are left in Arrow's chunks, since `features` will copy them.
    """
    columns = {stored: _column_of(table, stored) for stored in wanted}
    names = list(dict.fromkeys(columns.values()))
    with blamed_on(table.name):
        arrays = dict(zip(names, table.read(names), strict=True)) if names else {}
    if not arrays or not len(arrays[names[0]]):
        raise DataError(f"{table.name}: there are no rows")
    fields = {}
    for stored, name in columns.items():
        with blamed_on(f"{table.name}: column {name!r}", WAY_OUT):
            found = dict(leaves(name, Leaf(arrays[name], feature_of(table.features, name))))
        prefix = stored if stored.startswith(name + "/") else name
        members = [member for member in found if f"{member}/".startswith(f"{prefix}/")]
        if not found:
            raise DataError(f"{table.name}: column {name!r} is a struct of nothing; {WAY_OUT}")
        for given in classes:
            if _column_of(table, given) == name:
                find_name(table.name, given, list(found))
        is_gathered = label not in (None, stored)
        fields[stored] = {
            member.removeprefix(prefix): _converted(
                table, member, found[member], classes, is_gathered
            )
            for member in members or [find_name(table.name, stored, list(found))]
        }
    return fields


def _with_image_options(
    table: Table, columns: Mapping[str, Any], options: Options
) -> dict[str, Images]:
    images = {
        name: column._replace(mode=options.mode or column.mode, exif=bool(options.exif))
        for name, column in columns.items()
        if isinstance(column, Images)
    }
    if not images:
        raise ArgumentError(f"{table.name}: mode= and exif= are for images, and no field has any")
    return images


def _named(table: Table, fields: Mapping[str, str], classes: Classes) -> dict[str, Any]:
    if len(fields) > FIELDS_MAX:
        raise DataError(
            f"{table.name}: a dataset has at most {FIELDS_MAX} fields, not {len(fields)}; pass "
            "label= to gather the columns in one, or choose some with fields="
        )
    found = _read(table, list(fields.values()), classes)
    named = {}
    for new, stored in fields.items():
        for member, column in found[stored].items():
            if new + member in named:
                raise ArgumentError(
                    f"{table.name}: two fields would be named {new + member!r}; rename one with "
                    "fields={new: stored}"
                )
            named[new + member] = column
    for name, column in named.items():
        if isinstance(column, Ragged) and f"{name}_length" in named:
            raise ArgumentError(
                f"{table.name}: the lengths of {name!r} take the name '{name}_length'; rename the "
                "column that has it with fields={new: stored}, or leave it out"
            )
    return named


def _labelled(
    table: Table, label: str, others: list[str], has_features: bool, classes: Classes
) -> dict[str, Any]:
    label = _stored_name(table, label)
    others = [name for name in others if label not in (name, _column_of(table, name))]
    found = _read(table, [*others, label] if has_features else [label], classes, label)
    if list(found[label]) != [""]:
        raise ArgumentError(f"{table.name}: the label {label!r} is a struct; name a member of it")
    if not has_features:
        return {"label": found[label][""]}
    members = {
        _stored_name(table, name) + member: part
        for name in others
        for member, part in found[name].items()
    }
    members.pop(label, None)
    return {"features": features_of(table, members, classes), "label": found[label][""]}


def select(source: Any, fields: Mapping[str, str] | None, options: Options) -> dict[str, Any]:
    table = _open(source, options)
    everything = [name for name in table.names if not _INDEX.fullmatch(name)]
    # With a label, `fields` names either the columns that make `features`, or the two fields.
    names_columns = bool(fields and set(fields.values()) - {"features", "label"})
    by_column = options.classes if isinstance(options.classes, dict) else {}
    classes = {_stored_name(table, name): names for name, names in by_column.items()}
    if options.label is None:
        chosen = _named(table, fields or {name: name for name in everything}, classes)
    else:
        usual = [name for name in everything if name not in table.index_names]
        others = list(fields.values()) if fields and names_columns else usual
        has_features = not fields or set(fields.values()) != {"label"}
        chosen = _labelled(table, options.label, others, has_features, classes)
    if isinstance(options.classes, tuple):
        coded = [name for name, column in chosen.items() if isinstance(column, Codes)]
        if "label" not in chosen and len(coded) != 1:
            raise ArgumentError(
                f"{table.name}: say which column classes= is for, with label= or "
                "as in classes={column: names}"
            )
        name = "label" if "label" in chosen else coded[0]
        where = f"{table.name}: column {options.label or name!r}"
        chosen[name] = with_classes(where, chosen[name], options.classes)
    if options.mode or options.exif:
        chosen |= _with_image_options(table, chosen, options)
    if options.label is not None and fields and not names_columns:
        return {new: chosen[stored] for new, stored in fields.items()}
    return chosen
