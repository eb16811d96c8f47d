"""Tells the lines above a CSV file's header from the header."""

import itertools
import re

from gpufeed._tables.records import Record, extent_of
from gpufeed._tables.spelling import GAPS, is_value

_TITLES_LOOKED_AT = 20


def is_title(row: Record, width: int, extent: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    if len(row.cells) < extent or extent_of(row.cells) > width:
        return True
    has_row_names = not row.cells[0] and len(filled) == extent - 1
    is_data = all(is_value(cell) or cell in GAPS for cell in filled)
    return 2 * len(filled) <= extent and not has_row_names and not is_data


def _may_be_names(row: Record, below: list[Record]) -> bool:
    """Names are not values or gaps, and do not come again in their columns."""
    if not row.cells[-1] and extent_of(row.cells) < extent_of(below[-1].cells):
        return False
    pairs = (pair for other in below for pair in zip(row.cells, other.cells, strict=False))
    is_data = any(is_value(cell) or cell in GAPS for cell in row.cells)
    return not is_data and not any(name and name == cell for name, cell in pairs)


def names_under_prose(text: memoryview, separator: str, rows: list[Record]) -> Record | None:
    """The likely header, if the first rows fit the columns but read as titles."""
    last = rows[-1]
    matches = itertools.islice(re.finditer(rb"[^\r\n]*(?:\r\n?|\n|$)", text), last.line)
    lines = [match[0] for match in matches]
    mark = separator + " "

    def is_spaced(row: Record) -> bool:
        return lines[row.line - 1].count(mark.encode()) > "\n".join(row.cells).count(mark)

    def is_prose(row: Record) -> bool:
        pairs = zip(row.cells[1:], last.cells[1:], strict=False)
        has_odd_value = any(is_value(cell) and not is_value(below) for cell, below in pairs)
        return (
            (row.cells[0].startswith("#") and row.cells[0] != "#")
            or (is_spaced(row) and not is_spaced(last))
            or (has_odd_value and bool(row.cells[0]) and not is_value(row.cells[0]))
            or extent_of(row.cells) < extent_of(last.cells)
        )

    count = len(list(itertools.takewhile(is_prose, rows[:_TITLES_LOOKED_AT])))
    is_found = 0 < count < len(rows) - 1 and _may_be_names(rows[count], rows[count + 1 :])
    return rows[count] if is_found else None


def names_over_values(rows: list[Record]) -> Record | None:
    """The row under which the values begin, if it is not the first and could be the header."""
    typed = {place for place, cell in enumerate(rows[-1].cells) if is_value(cell)}
    for count, row in enumerate(rows[1:_TITLES_LOOKED_AT]):
        filled = {place for place, cell in enumerate(row.cells) if is_value(cell) or cell in GAPS}
        if typed <= filled:
            return rows[count] if count and _may_be_names(rows[count], rows[count + 1 :]) else None
    return None


def skip_advice(names: Record | None) -> str:
    return f"; pass skip={names.line - 1} if the header is line {names.line}" if names else ""
