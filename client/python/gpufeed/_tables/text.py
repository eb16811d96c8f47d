"""A CSV file's text, whatever its compression and encoding."""

import codecs
import io
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from gpufeed._errors import ArgumentError, DataError
from gpufeed._tables.failures import shown

# Past what gzip can reach. Small files are exempt.
EXPANSION_MAX = 1100
EXPANSION_EXEMPT_BYTES = 256 << 20
_SLICE_BYTES = 256 << 10
_MARK_BYTES = 256
HEAD_BYTES = 1 << 20

_ZIP = b"PK\3\4"
_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9](1AY|\x17rE)": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_OTHER_FORMATS = {
    _ZIP: "an Excel workbook or a zip file that is not of one CSV file; save or unpack one",
    b"\xd0\xcf\x11\xe0": "an Excel workbook, not CSV",
    b"\xfd7zXZ": "compressed with xz, which is not read; unpack it, or use gzip or zstd",
    b"PAR1\x15": "a compressed Parquet file; unpack it",
    b"version https://git-lfs": "a Git LFS pointer, not CSV",
    b"<!DOCTYPE": "a web page, not CSV",
    b"<!doctype": "a web page, not CSV",
    b"<html": "a web page, not CSV",
}


class Text(NamedTuple):
    data: memoryview
    """As UTF-8, with no byte-order mark."""
    has_zeros: bool
    last_quote: int
    """Its offset, or -1."""


def as_one_cell(data: memoryview | pa.Buffer) -> pa.Array:
    """For Arrow to check or search, with no copy."""
    offsets = pa.py_buffer(struct.pack("qq", 0, len(data)))
    return pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])


def _slices(data: memoryview) -> Iterator[memoryview]:
    return (data[start : start + _SLICE_BYTES] for start in range(0, len(data), _SLICE_BYTES))


def _surveyed(data: memoryview, slices: Iterable[memoryview], quote: bytes) -> Text:
    has_zeros, last_quote = False, -1
    for number, part in enumerate(map(bytes, slices)):
        has_zeros = has_zeros or b"\0" in part
        if quote and (place := part.rfind(quote)) >= 0:
            last_quote = number * _SLICE_BYTES + place
    return Text(data, has_zeros, last_quote)


def _read(path: bytes, quote: bytes) -> Text:
    """Each slice is surveyed while the kernel reads ahead, which costs a cold read little."""
    with pa.OSFile(path) as file:
        # Arrow's memory has huge pages, and so fills several times as fast as that of bytes.
        data = memoryview(pa.allocate_buffer(file.size())).cast("B")

        def filled(part: memoryview) -> memoryview:
            if file.readinto(part) < len(part):
                raise DataError(f"{shown(path)} changed while it was read; open it again")
            return part

        return _surveyed(data, map(filled, _slices(data)), quote)


def _unpacking(stored: memoryview) -> Any:
    """A stream of the text, if it is compressed."""
    if bytes(stored[:4]) == _ZIP and zipfile.is_zipfile(io.BytesIO(stored)):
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


def _is_bare_utf8(data: memoryview) -> bool:
    """To find out by decoding would take up to five times the file's size."""
    try:
        as_one_cell(data).cast(pa.large_string())
    except pa.ArrowInvalid:
        return False
    return bytes(data[:3]) != codecs.BOM_UTF8


def _as_utf8(path: bytes, data: memoryview, encoding: str) -> memoryview:
    try:
        return memoryview(str(data, encoding).removeprefix("\ufeff").encode())
    except LookupError:
        raise ArgumentError(f"there is no encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        if encoding == "utf-8" and 0 in data[:_MARK_BYTES]:
            raise DataError(
                f"{shown(path)} is not text, so not CSV; label= and CSV's options are for tables"
            ) from None
        line = error.object[: error.start].count(b"\n") + 1
        raise DataError(
            f"{shown(path)}: line {line}: {error.object[error.start : error.end]!r} is not "
            f'{encoding}; pass its encoding, as in encoding="cp1252"'
        ) from None


def read_text(path: bytes, encoding: str | None, quote: bytes) -> Text:
    stored = _read(path, quote)
    try:
        data = _expanded(path, stored.data)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(error) from error
    head = bytes(data[:_MARK_BYTES])
    for mark, kind in _OTHER_FORMATS.items():
        if head.lstrip().startswith(mark):
            raise DataError(f"{shown(path)} is {kind}")
    encoding = encoding or json.detect_encoding(head)
    if encoding != "utf-8" or not _is_bare_utf8(data):
        data = _as_utf8(path, data, encoding)
    return stored if data is stored.data else _surveyed(data, _slices(data), quote)


def read_head(path: bytes, encoding: str | None, quote: bytes) -> Text | None:
    """The first lines of a file that has many more, if it needs no unpacking or recoding."""
    with pa.OSFile(path) as file:
        head = file.read(HEAD_BYTES) if file.size() > 4 * HEAD_BYTES else b""
    data = memoryview(head)[: head.rfind(b"\n") + 1]
    is_packed = any(re.match(mark, head) for mark in (_ZIP, *_COMPRESSIONS))
    if not data or is_packed or (encoding or json.detect_encoding(head)) != "utf-8":
        return None
    return _surveyed(data, _slices(data), quote)
