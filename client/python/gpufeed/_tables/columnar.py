"""Parquet and Arrow files."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from gpufeed._tables.failures import blamed_on, check_size, shown
from gpufeed._tables.from_pandas import column_in, index_in
from gpufeed._tables.recognition import kind_of
from gpufeed._tables.table import Table, check_same_names, distinct_names, features_in

_BUFFER_BYTES = 256 << 10
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _read_arrow(path: bytes) -> pa.Table:
    # Not mapped, because a file that is cut short meanwhile would then kill the process.
    with pa.OSFile(path) as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file).read_all()
    # The reader trusts the offsets in a file.
    table.validate(full=True)
    return table


def _read_parquet(path: bytes, wanted: list[str] | None) -> pa.Table:
    """With None, it gives the columns and no rows."""
    with pa.OSFile(path) as file:
        # To read the whole file first, or a whole column, would keep the cores idle meanwhile.
        reader = pq.ParquetFile(
            file, page_checksum_verification=True, pre_buffer=False, buffer_size=_BUFFER_BYTES
        )
        schema = reader.schema_arrow
        if wanted is None:
            return pa.Table.from_batches([], schema)
        check_size(shown(path), reader.metadata.num_rows * len(wanted))
        has_own_names = distinct_names(schema.names) == schema.names
        table = reader.read(wanted if has_own_names else None)
    table.validate(full=True)
    return table


def _read(path: bytes, wanted: list[str] | None) -> pa.Table:
    with blamed_on(shown(path)):
        table = _read_parquet(path, wanted) if kind_of(path) == "parquet" else _read_arrow(path)
        names = distinct_names(table.column_names)
        return table.rename_columns(names).replace_schema_metadata(table.schema.metadata)


def _partitions(folder: bytes, paths: Iterable[bytes]) -> dict[str, pa.Array]:
    """The columns that are in the names of folders, as in year=2024, with a value for each file."""
    places = [os.fsdecode(os.path.relpath(path, folder)).split("/")[:-1] for path in paths]
    splits = [[part.partition("=") for part in place] for place in places]
    pairs = [{unquote(key): unquote(value) for key, _, value in split} for split in splits]
    columns = {}
    for key in dict.fromkeys(key for pair in pairs for key in pair):
        texts = [None if pair.get(key) == _NO_PARTITION else pair.get(key) for pair in pairs]
        is_whole = all(re.fullmatch(r"-?[0-9]{1,18}", text or "0") for text in texts)
        columns[key] = pa.array(texts, pa.string()).cast(pa.int64() if is_whole else pa.string())
    return columns


def read_columnar(name: str, paths: list[bytes], folder: bytes | None) -> Table:
    heads = [_read(path, None) for path in paths]
    stored = dict.fromkeys(heads[0].column_names)
    for path, head in zip(paths, heads, strict=True):
        check_same_names(shown(paths[0]), list(stored), shown(path), head.column_names)
    partitions = _partitions(folder, paths) if folder else {}

    def read(names: list[str]) -> list[pa.ChunkedArray]:
        wanted = [name for name in names if name in stored] or list(stored)[:1]
        parts = [
            (_read(path, wanted) if kind_of(path) == "parquet" else head).select(wanted)
            for path, head in zip(paths, heads, strict=True)
        ]
        with blamed_on(name, "the files' columns differ in type, so open them apart"):
            table = pa.concat_tables(parts, promote_options="permissive")
        return [
            column_in(table, name)
            if name in stored
            else pa.chunked_array(map(pa.repeat, partitions[name], map(len, parts)))
            for name in names
        ]

    names = dict.fromkeys([*stored, *partitions])
    return Table(name, names, read, features_in(heads[0].schema), index_in(heads[0].schema))
