"""The keywords that `open` and `publish` take for a table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gpufeed._checks import class_names, whole
from gpufeed._errors import ArgumentError
from gpufeed._tables.spelling import GAPS

_FOR_IMAGES_TOO = ("classes", "mode", "exif")
_FOR_ANY_TABLE = ("label", *_FOR_IMAGES_TOO)


class Options(NamedTuple):
    """None leaves the choice to the reader."""

    label: str | None = None
    classes: tuple[str, ...] | dict[str, tuple[str, ...]] | None = None
    """The label's, or those of each column that is named."""
    mode: str | None = None
    exif: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    quote: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip: int | None = None
    """Lines above the header."""
    footer: int | None = None
    """Rows below the data."""
    missing: tuple[str, ...] | None = None
    text: tuple[str, ...] | None = None
    """Columns that are text, whatever they look like."""
    day_first: bool | None = None

    @staticmethod
    def check(given: Mapping[str, Any]) -> Options:
        for name in given:
            if name not in Options._fields:
                known = ", ".join(Options._fields)
                raise ArgumentError(f"a table has no option {name!r}; it has {known}")
        return Options(**{name: _check(name, value) for name, value in given.items()})

    def quote_mark(self) -> str:
        return '"' if self.quote is None else self.quote

    def gaps(self) -> list[str]:
        return ["", *(GAPS if self.missing is None else self.missing)]

    def refuse_those_for_csv(self) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in _FOR_ANY_TABLE:
                raise ArgumentError(f"the option {name!r} is for CSV files only")


def asks_for_table(given: Mapping[str, Any]) -> bool:
    return any(name in Options._fields and name not in _FOR_IMAGES_TOO for name in given)


def _check(name: str, value: Any) -> Any:
    if name in ("skip", "footer"):
        return whole(name, value, 0, 2**31)
    if name == "classes" and isinstance(value, Mapping):
        return dict(sorted((str(column), class_names(names)) for column, names in value.items()))
    if name == "classes":
        return class_names(value)
    if name in ("missing", "text"):
        is_single = isinstance(value, str) or not isinstance(value, Iterable)
        return tuple(sorted(map(str, [value] if is_single else value)))
    is_text = isinstance(value, str)
    is_mark = is_text and len(value) == 1 and value.isascii() and value not in "\0\r\n"
    is_valid, wanted = {
        "label": (is_text, "a column's name"),
        "mode": (is_text, "the name of a mode"),
        "separator": (is_mark and value != '"', "one ASCII character"),
        "decimal": (is_text and value in (".", ","), '"." or ","'),
        "quote": (is_text and value in ('"', "'", ""), "a quotation mark, or '' for none"),
        "encoding": (is_text, "an encoding's name"),
    }.get(name, (isinstance(value, bool), "True or False"))
    if not is_valid:
        raise ArgumentError(f"{name} must be {wanted}, not {value!r}")
    return value
