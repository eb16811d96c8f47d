"""Splits a CSV file into columns: by Arrow if its rows are regular, and else by Python."""

import contextlib
import functools
import itertools
import re
import threading
import unicodedata
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from gpufeed._errors import DataError, Error
from gpufeed._tables.failures import blamed_on, shown
from gpufeed._tables.layout import Layout, find_layout
from gpufeed._tables.options import Options
from gpufeed._tables.records import Record, extent_of, long_cells, records
from gpufeed._tables.table import ROW_NAMES, distinct_names
from gpufeed._tables.text import Text, as_one_cell, read_head, read_text
from gpufeed._tables.titles import skip_advice

_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?")
_QUOTE_ADVICE = 'close the quotation, double the marks inside it, or pass quote="" if they are text'
# A row that is longer leaves the file to Python.
_BLOCK_BYTES = 2 << 20
# Arrow has work to do for each column of each block, so a wide file takes larger ones.
_BLOCK_BYTES_PER_COLUMN = 4 << 10
_BLOCK_BYTES_MAX = 32 << 20
_FOOTER_ROWS_LIKELY = 10


def _matches(body: pa.Buffer, pattern: str) -> bool:
    """Arrow's expressions take linear time, and are many times as fast as Python's."""
    return bool(pc.match_substring_regex(as_one_cell(body), pattern)[0].as_py())


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.not_equal(column, "") if column.type == pa.string() else column.is_valid()


def _is_empty(column: pa.ChunkedArray) -> bool:
    return not pc.any(_is_filled(column)).as_py()


def _started(work: Callable[[], None]) -> threading.Thread | None:
    """None at the limit on threads, or if Python is on its way out."""
    thread = threading.Thread(target=work)
    try:
        thread.start()
    except RuntimeError:
        return None
    return thread


class CsvFile:
    def __init__(self, path: bytes, options: Options, head: Text | None = None) -> None:
        """With a `head`, it is as if the file ended there."""
        self.name = shown(path)
        self._options = options
        self._split_early: dict[str | None, list[pa.ChunkedArray]] = {}
        with blamed_on(self.name), long_cells():
            text = head or read_text(path, options.encoding, options.quote_mark().encode())
            self._text = text.data
            usual = "\t" if b".tsv" in path[-8:].lower() else ","
            self.layout = find_layout(self.name, self._text, usual, options)
            self._has_quotes = text.last_quote >= self._body_start()
            self._suits_arrow = (
                (not self._has_quotes or self._check_quotes())
                and not options.footer
                and self.layout.separator != " "
                and not text.has_zeros
            )

    @classmethod
    def open(cls, path: bytes, options: Options, decimal_for: Callable[[Layout], str]) -> "CsvFile":
        """A thread splits a long file as its head suggests, while this one reads and checks it.

        Only the whole file decides: what the thread made is used if the head turns out to be right.
        """
        with blamed_on(shown(path)):
            text = read_head(path, options.encoding, options.quote_mark().encode())
        head = None
        with contextlib.suppress(Error):
            head = cls(path, options, text) if text else None
        if not head or not head._suits_arrow:
            return cls(path, options)
        decimal = decimal_for(head.layout)
        with blamed_on(head.name):
            stored = pa.OSFile(path)
            size = stored.size()
            body = stored.get_stream(head._body_start(), size - head._body_start())
        splitter = _started(lambda: head._split_ahead(body, decimal))
        try:
            file = cls(path, options)
        except BaseException:
            # This ends the splitting, and leaves the file open for a read that is under way.
            body.close()
            raise
        finally:
            if splitter:
                splitter.join()
        is_alike = (file.layout, file._has_quotes) == (head.layout, head._has_quotes)
        if is_alike and len(file._text) == size:
            file._split_early = head._split_early
        return file

    @functools.cached_property
    def texts(self) -> dict[str, pa.ChunkedArray]:
        """Each cell as it is written, but trimmed."""
        with blamed_on(self.name), long_cells():
            return self._named(self._split_quickly(None) or self._split_carefully())

    def parsed(self, decimal: str) -> dict[str, pa.ChunkedArray]:
        """As `texts`, but with the types that Arrow finds for columns that start with a number."""
        with blamed_on(self.name):
            columns = self._split_quickly(decimal)
            return self._named(columns) if columns else self.texts

    def line_of(self, row: int) -> str:
        with long_cells():
            return f"{self.name}: line {next(itertools.islice(self._rows(), row, None)).line}"

    def _rows(self, *, strict: bool = False) -> Iterator[Record]:
        layout = self.layout
        skip = layout.first.line - 1
        return records(self._text, layout.separator, layout.quote, skip, strict=strict)

    def _body_start(self) -> int:
        ends = re.finditer(rb"\r\n?|\n", self._text)
        above = list(itertools.islice(ends, self.layout.first.line - 1))
        return above[-1].end() if above else 0

    def _body(self) -> pa.Buffer:
        return pa.py_buffer(self._text)[self._body_start() :]

    def _check_quotes(self) -> bool:
        """Both readers would let a stray mark swallow rows. Returns whether Arrow's will do."""
        quote = self.layout.quote
        ends = rf"\x{ord(self.layout.separator):02x}\r\n"
        quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote} *"
        bare = f" *(?:[^ {quote}{ends}][^{ends}]*)?"
        for margin in ("", " *"):
            cell = f"(?:{margin}{quoted}|{bare})"
            if _matches(self._body(), f"^{cell}(?:[{ends}]{cell})*$"):
                return not margin
        with blamed_on(self.name, _QUOTE_ADVICE):
            for _ in self._rows(strict=True):
                pass
        return False

    def _read_csv(
        self, body: pa.Buffer | pa.NativeFile, decimal: str | None
    ) -> list[pa.ChunkedArray]:
        cells = {str(place): cell for place, cell in enumerate(self.layout.first.cells)}
        gaps = self._options.gaps()
        texts = [
            name
            for name, cell in cells.items()
            if not (decimal and (cell in gaps or _NUMBER.fullmatch(cell)))
        ]
        block_bytes = min(max(_BLOCK_BYTES_PER_COLUMN * len(cells), _BLOCK_BYTES), _BLOCK_BYTES_MAX)
        table = pyarrow.csv.read_csv(
            body,
            pyarrow.csv.ReadOptions(column_names=list(cells), block_size=block_bytes),
            pyarrow.csv.ParseOptions(
                delimiter=self.layout.separator,
                quote_char=self.layout.quote or False,
                newlines_in_values=self._has_quotes,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(texts, pa.string()),
                check_utf8=False,
                null_values=gaps,
                decimal_point=decimal or ".",
            ),
        )
        return [
            pc.utf8_trim_whitespace(column) if column.type == pa.string() else column
            for column in table.columns
        ]

    def _split_ahead(self, body: pa.NativeFile, decimal: str) -> None:
        """Whatever is wrong will be found again, and reported, in the whole file."""
        with contextlib.suppress(Error), blamed_on(self.name):
            self._split_early[decimal] = self._read_csv(body, decimal)

    def _split_quickly(self, decimal: str | None) -> list[pa.ChunkedArray] | None:
        """None if the rows are at all irregular."""
        if not self._suits_arrow:
            return None
        try:
            columns = self._split_early.pop(decimal, None) or self._read_csv(self._body(), decimal)
        except pa.ArrowInvalid:
            return None
        width = self.layout.width
        if len(columns) < width or not all(map(_is_empty, columns[width:])):
            return None
        if pc.all(_is_filled(columns[0])).as_py():
            return columns
        is_filled = functools.reduce(pc.or_, map(_is_filled, columns))
        if pc.all(is_filled).as_py():
            return columns
        # A row of gaps is kept and an empty one is not, and only the text tells them apart.
        if decimal or len(columns) == 1:
            return None
        return [column.filter(is_filled) for column in columns]

    def _split_carefully(self) -> list[pa.ChunkedArray]:
        """Rows may differ in how many separators they end with, but in nothing else."""
        separator, _, _, header, first, width, _ = self.layout
        least = width if header else width - (not first.cells[-1])
        footer = self._options.footer or 0
        rows = list(self._rows())
        if footer >= len(rows):
            raise DataError(f"{self.name}: there are no rows above the footer")
        del rows[len(rows) - footer :]
        misfits = [row for row in rows if len(row.cells) < least or any(row.cells[width:])]
        if misfits:
            line, cells = misfits[0]
            # A footer must not take a good row with it.
            is_footer = len(misfits) <= _FOOTER_ROWS_LIKELY and misfits == rows[-len(misfits) :]
            raise DataError(
                f"{self.name}: line {line} ({separator.join(cells)!r:.60}) does not fit the "
                f"{least} columns, for it has {len(cells)}; mend the line or pass "
                + (f"footer={len(misfits) + footer}" if is_footer else "the right separator=")
                + skip_advice(self.layout.lower_names)
            )
        columns = itertools.zip_longest(*(row.cells for row in rows), fillvalue="")
        return [pa.chunked_array([column], pa.string()) for column in columns]

    def _refuse_total(self, columns: list[pa.ChunkedArray]) -> None:
        row = len(columns[0]) - 1
        column = next((column for column in columns if column[row].as_py() not in ("", None)), None)
        last = column[row].as_py() if column else None
        if _TOTAL.fullmatch(str(last)) and pc.index(column, last).as_py() == row:
            raise DataError(
                f"{self.line_of(row)}: {last!r} looks like a row of totals; pass footer=1 to leave "
                "it out, or footer=0 to keep it"
            )

    def _named(self, columns: list[pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
        if self._options.footer is None:
            self._refuse_total(columns)
        header = self.layout.header
        if header is None:
            while len(columns) > max(extent_of(self.layout.first.cells), 1) and _is_empty(
                columns[-1]
            ):
                columns.pop()
            return {str(place): column for place, column in enumerate(columns)}
        names = [
            unicodedata.normalize("NFC", name) for name in [header[0] or ROW_NAMES, *header[1:]]
        ]
        return {
            name: column
            for given, name, column in zip(names, distinct_names(names), columns, strict=False)
            if given or not _is_empty(column)
        }
