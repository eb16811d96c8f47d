"""A CSV file's text, and its rows as Python's reader sees them, which knows their lines."""

import contextlib
import csv
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpufeed._errors import ArgumentError, DataError
from gpufeed._tables.failures import shown

# Past what gzip can reach. Small files are exempt.
EXPANSION_MAX = 1100
EXPANSION_EXEMPT_BYTES = 256 << 20
CELL_LETTERS_MAX = 64 << 20
_SLICE_BYTES = 64 << 10

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY|\x17rE)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_OTHER_FORMATS = {
    b"PK\3\4": "an Excel workbook or a zip file that is not of one CSV file; save or unpack one",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, not CSV",
    b"\xfd7zXZ": "compressed with xz, which is not read; unpack it, or use gzip or zstd",
    b"PAR1\x15": "a compressed Parquet file; unpack it",
    b"version https://git-lfs": "a Git LFS pointer, not CSV",
    b"<!DOCTYPE": "a web page, not CSV",
    b"<!doctype": "a web page, not CSV",
    b"<html": "a web page, not CSV",
}


class Record(NamedTuple):
    line: int
    """Where it starts, counted from 1."""
    cells: list[str]


def extent_of(cells: list[str]) -> int:
    """How many there are, up to the last that is not empty."""
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def slices(text: memoryview) -> Iterator[bytes]:
    """For the methods that only bytes have, without a copy of the whole."""
    starts = range(0, len(text), _SLICE_BYTES)
    return (bytes(text[start : start + _SLICE_BYTES]) for start in starts)


def _unpacking(stored: memoryview) -> Any:
    """A stream of the text, if it is compressed."""
    if bytes(stored[:4]) == b"PK\3\4" and zipfile.is_zipfile(io.BytesIO(stored)):
        archive = zipfile.ZipFile(io.BytesIO(stored))
        # macOS adds a folder of its own.
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        return archive.open(names[0]) if len(names) == 1 else None
    codec = next((name for mark, name in _COMPRESSIONS.items() if re.match(mark, stored)), None)
    return codec and pa.input_stream(pa.py_buffer(stored), codec)


def _expanded(path: bytes, stored: memoryview) -> memoryview:
    stream = _unpacking(stored)
    if stream is None:
        return stored
    limit = max(EXPANSION_MAX * len(stored), EXPANSION_EXEMPT_BYTES)
    text = io.BytesIO()
    with stream:
        while text.write(stream.read(1 << 22)):
            if text.tell() > limit:
                raise DataError(
                    f"{shown(path)} expands more than {EXPANSION_MAX} times; unpack it first"
                )
    return text.getbuffer()


def read_text(path: bytes, encoding: str | None) -> memoryview:
    """As UTF-8, with no byte-order mark."""
    # Arrow's memory has huge pages, and so fills several times as fast as that of bytes.
    with pa.OSFile(path) as file:
        try:
            data = _expanded(path, memoryview(file.read_buffer()).cast("B"))
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(error) from error
    head = bytes(data[:256])
    for mark, kind in _OTHER_FORMATS.items():
        if head.lstrip().startswith(mark):
            raise DataError(f"{shown(path)} is {kind}")
    encoding = encoding or json.detect_encoding(head)
    if encoding == "utf-8" and np.frombuffer(data, np.uint8).max(initial=0) < 128:
        return data
    try:
        return memoryview(str(data, encoding).removeprefix("\ufeff").encode())
    except LookupError:
        raise ArgumentError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and b"\0" in head:
            raise DataError(
                f"{shown(path)} is not text, so not CSV; label= and CSV's options are for tables"
            ) from None
        line = error.object[: error.start].count(b"\n") + 1
        raise DataError(
            f"{shown(path)}: line {line}: {error.object[error.start : error.end]!r} is not "
            f'{encoding}; pass its encoding, as in encoding="cp1252"'
        ) from None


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
