"""CSV files as one table, whose columns are typed by all of their rows."""

import pyarrow as pa
import pyarrow.compute as pc

from gpufeed._errors import DataError
from gpufeed._tables.cells import CellError, Style, typed, without_gaps
from gpufeed._tables.layout import Layout
from gpufeed._tables.options import Options
from gpufeed._tables.splitting import CsvFile
from gpufeed._tables.table import EXACT_IN_FLOAT64, Table, check_same_names, find_name
from gpufeed._tables.titles import skip_advice

_CELLS_TRIED = 1024


def _joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks])


def _starts_with_fractions(numbers: pa.ChunkedArray) -> bool:
    first = numbers[:_CELLS_TRIED]
    return bool(pc.any(pc.less(pc.floor(first), first)).as_py())


def _as_parsed(parts: list[pa.ChunkedArray], style: Style) -> pa.ChunkedArray | None:
    """Arrow's numbers, if they are sure to be those that the text would give."""
    kinds = {part.type for part in parts}
    if kinds == {pa.int64()}:
        return _joined(parts)
    if style.sure_decimal() and kinds <= {pa.int64(), pa.float64()}:
        numbers = _joined([part.cast(pa.float64(), safe=False) for part in parts])
        # It rounds whole numbers that do not fit, which is as it should be among fractions.
        if (
            _starts_with_fractions(numbers)
            or (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_IN_FLOAT64
        ):
            return numbers
    return None


def _place_of(files: list[CsvFile], column: str, value: str) -> tuple[CsvFile, int]:
    rows = ((file, pc.index(file.texts[column], value).as_py()) for file in files)
    return next((file, row) for file, row in rows if row >= 0)


def _style(options: Options, layouts: list[Layout]) -> Style:
    marks = {layout.decimal for layout in layouts} - {None}
    decimal = marks.pop() if len(marks) == 1 else None
    return Style(options, decimal, any(layout.separator == ";" for layout in layouts))


def read_delimited(name: str, paths: list[bytes], options: Options) -> Table:
    def decimal_for(layout: Layout) -> str:
        return _style(options, [layout]).sure_decimal() or "."

    files = [CsvFile.open(path, options, decimal_for) for path in paths]
    style = _style(options, [file.layout for file in files])
    parsed = [file.parsed(style.sure_decimal() or ".") for file in files]
    names = list(parsed[0])
    for file, columns in zip(files, parsed, strict=True):
        check_same_names(files[0].name, names, file.name, list(columns))
    texts = {find_name(name, wanted, names) for wanted in options.text or ()}

    def read(column: str) -> pa.ChunkedArray:
        parts = [columns[column] for columns in parsed]
        if column not in texts and (numbers := _as_parsed(parts, style)) is not None:
            return without_gaps(numbers, options)
        parts = [
            part if part.type == pa.string() else file.texts[column]
            for file, part in zip(files, parts, strict=True)
        ]
        try:
            return typed(
                f"{name}: column {column!r}", _joined(parts), style, is_text=column in texts
            )
        except CellError as error:
            value, problem = error.args
            file, row = _place_of(files, column, value)
            raise DataError(
                f"{file.line_of(row)}: {value!r:.60} in column {column!r} "
                f"{problem}, or pass text={[*sorted(texts), column]!r} if the column is text"
                + skip_advice(file.layout.lower_names)
            ) from None

    return Table(name, dict.fromkeys(names), lambda wanted: list(map(read, wanted)))
