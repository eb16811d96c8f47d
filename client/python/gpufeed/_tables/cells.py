"""Gives a column of a CSV file the type that all of its cells have."""

import contextlib
import re
from typing import NamedTuple
from unicodedata import normalize

import pyarrow as pa
import pyarrow.compute as pc

from gpufeed._errors import warn
from gpufeed._tables.dates import DateError, to_seconds
from gpufeed._tables.options import Options
from gpufeed._tables.spelling import (
    BOOLEAN,
    DATE,
    GAPS_AMONG_NUMBERS,
    NUMBER,
    NUMBER_LIST,
    NUMBER_WITH_UNIT,
)
from gpufeed._tables.table import folded

# Among numbers, so few spellings or so small a share of other text is taken for a mistake.
_STRAY_SPELLINGS = 3
_STRAY_SHARE = 0.05
# More numbers than these are hardly the names of categories.
_CATEGORIES_LIKELY = 10
_CLASSES_COMPARED = 1000
_CELLS_TRIED = 64


class CellError(Exception):
    """Its arguments are a cell's text, and what is wrong with it."""


class Style(NamedTuple):
    options: Options
    decimal: str | None
    """What the file's first rows show."""
    has_semicolons: bool
    """Then the decimal mark is as likely a comma as a point."""

    def sure_decimal(self) -> str | None:
        return self.options.decimal or self.decimal or (None if self.has_semicolons else ".")


def _any(cells: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _all(cells: pa.ChunkedArray, pattern: str) -> bool:
    return all(
        pc.all(pc.match_substring_regex(part, pattern), min_count=0).as_py()
        for part in (cells[:_CELLS_TRIED], cells)
    )


def _first(cells: pa.ChunkedArray, mask: pa.ChunkedArray) -> str:
    return str(cells[pc.index(mask, True).as_py()].as_py())


def _without(cells: pa.ChunkedArray, mask: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(mask, None, cells) if pc.any(mask).as_py() else cells


def _numbers(cells: pa.ChunkedArray, tidy: pa.ChunkedArray, style: Style) -> pa.ChunkedArray | None:
    marks = [mark for mark in style.options.decimal or ".," if _all(tidy, NUMBER[mark])]
    if marks == [","] and not style.options.decimal and "," not in (style.decimal or ""):
        # Addresses and versions have points between groups of digits too.
        marks = marks if _any(tidy, ",| ") else []
    if not marks:
        return None
    mark = style.decimal if style.decimal in marks else marks[0]
    if len(marks) > 1 and style.decimal is None:
        doubtful = "[.,]" if style.has_semicolons else ","
        if _any(tidy, doubtful):
            raise CellError(
                _first(cells, pc.match_substring_regex(tidy, doubtful)),
                'may have a decimal mark or a mark of thousands; pass decimal="." or decimal=","',
            )
    digits = pc.replace_substring_regex(tidy, "[+ '.]" if mark == "," else "[+ ',]", "")
    digits = pc.replace_substring(digits, ",", ".")
    if not _all(digits, "^-?[0-9]+$"):
        return digits.cast(pa.float64())
    for kind in (pa.int64(), pa.uint64()):
        with contextlib.suppress(pa.ArrowInvalid):
            return digits.cast(kind)
    sizes = pc.abs(digits.cast(pa.float64()))
    raise CellError(
        _first(cells, pc.equal(sizes, pc.max(sizes))), "does not fit 64 bits; write it as a float"
    )


def _refuse_strays(
    spellings: pa.ChunkedArray, tidy: pa.ChunkedArray, places: pa.Array, style: Style
) -> None:
    """A column of numbers with a slip in it must not pass for categories."""
    marks = style.options.decimal or ".,"
    kinds = [("a number", NUMBER[mark]) for mark in marks] + [("a date", DATE)]
    masks = [(kind, pc.match_substring_regex(tidy, pattern)) for kind, pattern in kinds]
    kind, fits = max(masks, key=lambda pair: pc.sum(pair[1]).as_py())
    strays = tidy.filter(pc.invert(fits))
    if not len(strays):
        return
    value = _first(spellings, pc.invert(fits))
    if _all(strays, NUMBER_WITH_UNIT):
        raise CellError(value, "is not a plain number; save it with no unit and its sign in front")
    if _all(strays, f"{NUMBER['.']}|{NUMBER[',']}") and kind == "a number" and _any(tidy, ","):
        raise CellError(value, "has another decimal mark than others; mend it or pass decimal=")
    share = 1 - pc.mean(fits.take(places)).as_py()
    is_mostly_values = share < 0.5 or pc.sum(fits).as_py() > _CATEGORIES_LIKELY
    if share <= _STRAY_SHARE or (len(strays) <= _STRAY_SPELLINGS and is_mostly_values):
        raise CellError(
            value, f"is not {kind} as others are; mend it, or list it in missing= if it is a gap"
        )


def _text(where: str, spellings: pa.ChunkedArray, places: pa.Array) -> pa.ChunkedArray:
    """Accents are composed, since some systems store them apart from their letters."""
    if not pc.all(pc.string_is_ascii(spellings), min_count=0).as_py():
        composed = [text and normalize("NFC", text) for text in spellings.to_pylist()]
        spellings = pa.chunked_array([composed], spellings.type)
    names = spellings.unique().drop_null().sort()
    seen: dict[str, str] = {}
    for name in names.to_pylist() if len(names) <= _CLASSES_COMPARED else ():
        other = seen.setdefault(folded(name).removesuffix("."), name)
        # Letters of either case are classes in their own right.
        if other != name and len(name) > 1:
            warn(f"{where} has both {other!r:.60} and {name!r:.60}, which count as two classes")
            break
    codes = pc.index_in(spellings, value_set=names).combine_chunks().take(places)
    return pa.chunked_array([pa.DictionaryArray.from_arrays(codes, names)])


def _tidied(cells: pa.ChunkedArray, options: Options) -> pa.ChunkedArray:
    """With the signs, digits and spaces of typesetting made plain."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        cells = pc.utf8_normalize(cells, "NFKC")
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        cells = pc.replace_substring(cells, "\N{RIGHT SINGLE QUOTATION MARK}", "'")
    if options.missing is not None:
        return cells
    return _without(cells, pc.match_substring_regex(cells, GAPS_AMONG_NUMBERS).fill_null(False))


def _values(spellings: pa.ChunkedArray, places: pa.Array, style: Style) -> pa.ChunkedArray | None:
    """What each spelling stands for, or None if they are text."""
    if spellings.null_count == len(spellings):
        return spellings.cast(pa.float64())
    tidy = _tidied(spellings, style.options)
    if tidy.null_count == len(tidy):
        return None
    if _all(tidy, BOOLEAN):
        return pc.equal(pc.ascii_lower(tidy), "true")
    if (numbers := _numbers(spellings, tidy, style)) is not None:
        return without_gaps(numbers, style.options)
    if _all(tidy, DATE):
        try:
            return to_seconds(tidy, style.options.day_first)
        except DateError as error:
            place, problem = error.args
            raise CellError(spellings[place].as_py(), problem) from None
    if _any(tidy, "[0-9]"):
        if _all(tidy, NUMBER_LIST) and not _all(tidy, NUMBER_WITH_UNIT):
            raise CellError(
                _first(spellings, tidy.is_valid()),
                "is a list of numbers; save the table as Parquet, or give each number a column",
            )
        _refuse_strays(spellings, tidy, places, style)
    return None


def without_gaps(numbers: pa.ChunkedArray, options: Options) -> pa.ChunkedArray:
    """If -999 is a gap, so is -999.0."""
    gaps = [float(gap) for gap in options.gaps() if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", gap)]
    if not gaps:
        return numbers
    return _without(numbers, pc.is_in(numbers.cast(pa.float64(), safe=False), pa.array(gaps)))


def typed(where: str, cells: pa.ChunkedArray, style: Style, *, is_text: bool) -> pa.ChunkedArray:
    """Each spelling is looked at once, however many cells have it."""
    coded = cells.cast(pa.large_string()).combine_chunks().dictionary_encode()
    written = pa.chunked_array([coded.dictionary])
    spellings = _without(written, pc.is_in(written, value_set=pa.array(style.options.gaps())))
    if is_text:
        return _text(where, spellings, coded.indices)
    if (values := _values(spellings, coded.indices, style)) is not None:
        return values.take(coded.indices)
    if style.options.missing is None and _all(spellings, "^[A-Z]{2}$") and _any(written, "^NA$"):
        raise CellError(
            "NA",
            'may be a code, as for Namibia, or a gap; pass missing=[] or missing=["NA"] to say so',
        )
    return _text(where, spellings, coded.indices)
