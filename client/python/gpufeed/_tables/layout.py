"""Works out from a CSV file's first rows how it is laid out, or says what it cannot tell."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from gpufeed._errors import DataError
from gpufeed._tables.options import Options
from gpufeed._tables.records import Record, extent_of, records
from gpufeed._tables.spelling import DATE, NUMBER, is_value
from gpufeed._tables.titles import is_title, names_over_values, names_under_prose, skip_advice

ROWS_LOOKED_AT = 100
# A wide table shows its layout in fewer rows.
_CELLS_LOOKED_AT = 5_000
_SEPARATORS = "\t;|,"
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[\t,;]*[\r\n]', re.IGNORECASE)
_NUMBERS = {mark: re.compile(pattern) for mark, pattern in NUMBER.items()}
_DATE = re.compile(DATE)
_YEARS = range(1800, 2200)


class Layout(NamedTuple):
    separator: str
    quote: str
    decimal: str | None
    """If the first rows show it."""
    header: list[str] | None
    first: Record
    """The first row of data."""
    width: int
    """How many cells of a row may hold values."""
    lower_names: Record | None
    """A row that was taken for data, but would be the header if titles stood above it."""


def _sample(text: memoryview, separator: str, quote: str, skip: int) -> list[Record]:
    rows: list[Record] = []
    cells = 0
    for row in itertools.islice(records(text, separator, quote, skip), ROWS_LOOKED_AT):
        rows.append(row)
        cells += len(row.cells)
        if cells > _CELLS_LOOKED_AT and len(rows) > 5:
            break
    return rows


def _usual_width(rows: list[Record]) -> int:
    """Lines of one cell above the first of several are titles, however many they are."""
    widths = list(itertools.dropwhile(lambda width: width == 1, (len(row.cells) for row in rows)))
    return Counter(widths).most_common(1)[0][0] if widths else 1


def _fitness(rows: list[Record]) -> tuple[float, float]:
    """The right separator gives rows of one width, and leaves the fewest others in the text."""
    width = _usual_width(rows)
    if width == 1:
        return 0, 0
    # A separator after the last value is often on some lines only.
    near = [
        row for row in rows if width in (len(row.cells), len(row.cells) + 1, extent_of(row.cells))
    ]
    count = sum(len(row.cells) > 1 for row in near)
    if count < min(2, len(rows)):
        return 0, 0
    text = "".join(cell for row in near[-5:] for cell in row.cells if not is_value(cell))
    return count / len(rows), -sum(map(text.count, _SEPARATORS))


def _separator(text: memoryview, quote: str, skip: int, usual: str) -> str:
    fitness = {mark: _fitness(_sample(text, mark, quote, skip)) for mark in _SEPARATORS}
    best = max(dict.fromkeys(usual + _SEPARATORS), key=fitness.__getitem__)
    if fitness[best][0]:
        return best
    # Spaces are also in text and in dates, so they separate only numbers.
    rows = _sample(text, " ", quote, skip)
    last = [cell for cell in rows[-1].cells if cell] if rows else []
    is_numeric = 2 * sum(bool(_NUMBERS["."].match(cell)) for cell in last) > len(last)
    return " " if is_numeric and _fitness(rows)[0] == 1 else usual


def _counts_up(cells: list[str]) -> bool:
    """As the names of columns do, when they are numbers."""
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,9}", cell) for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(cells)}
    return steps == {1} or (len(cells) > 2 and len(steps) == 1 and min(steps) > 0)


def _is_in_order(cells: list[str]) -> bool:
    """As the wavelengths above a table of spectra are, and a row of data seldom is."""
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    rising = sorted(set(numbers))
    return len(numbers) > 4 and numbers in (rising, rising[::-1])


def _is_whole(cell: str) -> bool:
    return cell.lstrip("-").isdecimal()


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS


def _stands_out(top: list[str], columns: list[list[str]]) -> bool:
    """Whether numbers that differ, as names do, are mostly of a kind that their columns lack."""
    unlike = sum(
        len(column) > 2
        and any(
            is_kind(cell) and not any(map(is_kind, column)) for is_kind in (_is_whole, _is_year)
        )
        for cell, column in zip(top, columns, strict=True)
    )
    return unlike > 1 and 2 * min(unlike, len(set(top))) > len(top)


def _could_be_in(cell: str, column: list[str]) -> bool:
    """A date above numbers is their name."""
    return is_value(cell) and (not _DATE.match(cell) or any(map(_DATE.match, column)))


class _Evidence(NamedTuple):
    is_header: bool | None
    is_plain: bool = False
    """Whether names stand above values, and not only text above text."""


def _weigh(top: list[str], body: list[list[str]], gaps: set[str]) -> _Evidence:
    columns = [
        [cell for cell in column if cell not in gaps]
        for column in itertools.zip_longest(*body, fillvalue="")
    ][: len(top)]
    typed = [
        place
        for place, column in enumerate(columns)
        if top[place] and 2 * sum(map(is_value, column[:20])) > len(column[:20])
    ]
    values = [
        place for place in typed if _could_be_in(top[place], columns[place]) or top[place] in gaps
    ]
    names = len(typed) - len(values)
    if names > len(values):
        return _Evidence(True, is_plain=True)
    repeats = sum(name in column for name, column in zip(top, columns, strict=False))
    if not typed:
        is_data = not body and all(map(is_value, top))
        return _Evidence(None if 2 * repeats >= len(top) else not is_data)

    numbers = [top[place] for place in values]
    below = [columns[place][0] for place in values]
    has_fractions = not any(map(_is_whole, below))
    if _counts_up(numbers) and not _counts_up(below):
        is_named = int(numbers[0]) in _YEARS or (numbers[0] == "0" and has_fractions)
        return _Evidence(True if names or is_named or not top[0] else None, is_plain=True)
    # pandas names a lone series 0.
    is_series = top == ["0"] and has_fractions
    is_doubtful = (
        names
        or is_series
        or (_is_in_order(numbers) and not _is_in_order(below))
        or _stands_out(numbers, [columns[place] for place in values])
    )
    return _Evidence(None if is_doubtful else False)


def _decimal(rows: list[Record]) -> str | None:
    votes: Counter[str] = Counter()
    for cell in (cell for row in rows for cell in row.cells if "." in cell or "," in cell):
        marks = [mark for mark, pattern in _NUMBERS.items() if pattern.match(cell)]
        # An address such as 10.100.200.250 is no sign of decimal commas.
        if len(marks) == 1 and (marks == ["."] or "," in cell):
            votes.update(marks)
    return votes.most_common(1)[0][0] if votes else None


def _quoted(row: Record) -> str:
    return f"line {row.line} ({', '.join(row.cells)!r:.60})"


def find_layout(name: str, text: memoryview, usual_separator: str, options: Options) -> Layout:
    quote = options.quote_mark()
    declared = _SEPARATOR_LINE.match(text)
    skip = max(options.skip or 0, bool(declared))
    separator = (
        options.separator
        or (declared and declared[1].decode())
        or _separator(text, quote, skip, usual_separator)
    )
    rows = _sample(text, separator, quote, skip)
    width = _usual_width(rows)
    extent = max((extent_of(row.cells) for row in rows if len(row.cells) == width), default=0)
    titles = []
    while options.skip is None and len(rows) > 1:
        is_remark = rows[0].cells[0].startswith("#") and (
            is_title(rows[0], width, extent) or rows[1].cells[0].startswith("# ")
        )
        if not is_remark and not is_title(rows[0], width, extent):
            break
        titles += [] if is_remark else rows[:1]
        del rows[0]
    if not rows:
        raise DataError(f"{name}: there are no rows")

    lower_names = names_over_values(rows)
    may_have_titles = options.skip is None and options.header is not False
    if may_have_titles and (names := names_under_prose(text, separator, rows)):
        raise DataError(
            f"{name}: {_quoted(rows[0])} may be a title{skip_advice(lower_names or names)}, or "
            f"skip={rows[0].line - 1} if it is line {rows[0].line}"
        )
    evidence = _weigh(rows[0].cells, [row.cells for row in rows[1:]], set(options.gaps()))
    has_header = evidence.is_header if options.header is None else options.header
    is_sure = evidence.is_plain or all(sum(map(bool, row.cells)) == 1 for row in titles)
    if titles and not (has_header and is_sure):
        top = lower_names or rows[0]
        raise DataError(
            f"{name}: {_quoted(titles[-1])} does not fit the {width} columns of "
            f"{_quoted(top)}; pass skip={top.line - 1} if it is a title, or else the right "
            "separator=, or give it a name for each column"
        )
    if has_header is None:
        raise DataError(
            f"{name}: {_quoted(rows[0])} may be names or data"
            + (skip_advice(lower_names) + ", or else" if lower_names else ";")
            + " pass header=True or header=False"
        )
    header = rows.pop(0).cells if has_header else None
    if header and rows and set("".join(rows[0].cells)) == {"-"} and width > 1:
        # A rule under the names, or a row of units that has none.
        del rows[0]
    if not rows:
        raise DataError(f"{name}: there are no rows below the header")
    if header and len(header[0]) > 2:
        # As NumPy writes it.
        header[0] = header[0].removeprefix("# ")
    # Values past these mean that a row has slipped, as a decimal comma makes it do.
    used = len(rows[0].cells)
    if header:
        used = max(extent_of(header), min(extent_of(rows[0].cells), len(header)))
    return Layout(separator, quote, _decimal(rows), header, rows[0], used, lower_names)
