"""A CSV file's rows as Python's reader sees them, which knows their lines."""

import contextlib
import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

CELL_LETTERS_MAX = 64 << 20


class Record(NamedTuple):
    line: int
    """Where it starts, counted from 1."""
    cells: list[str]


def extent_of(cells: list[str]) -> int:
    """How many there are, up to the last that is not empty."""
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


@contextlib.contextmanager
def long_cells() -> Iterator[None]:
    """Python's limit, which is the whole process's, is below the length of many a document."""
    before = csv.field_size_limit(CELL_LETTERS_MAX)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def records(
    text: memoryview, separator: str, quote: str, skip: int = 0, *, strict: bool = False
) -> Iterator[Record]:
    """The rows below the first `skip` lines that are not empty, with their cells trimmed."""
    last = ""

    def lines() -> Iterator[str]:
        nonlocal last
        for number, last in enumerate(io.TextIOWrapper(pa.BufferReader(text), "utf-8", newline="")):
            if number >= skip:
                yield last.replace("\0", "")

    reader = csv.reader(
        lines(),
        delimiter=separator,
        quotechar=quote or None,
        quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=strict,
    )
    line = skip + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            # Writers put "" for a gap in a file of one column.
            if any(cells) or last.strip() == 2 * quote != "":
                yield Record(line, cells)
            line = skip + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}") from None
