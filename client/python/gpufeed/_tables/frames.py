"""Tables that are in memory."""

from typing import Any

import pyarrow as pa

from gpufeed._errors import ArgumentError
from gpufeed._tables.failures import blamed_on
from gpufeed._tables.from_pandas import column_in, index_in
from gpufeed._tables.recognition import is_instance
from gpufeed._tables.table import WAY_OUT, Table, distinct_names, features_in


def _from_series(name: str, series: Any) -> pa.ChunkedArray:
    with blamed_on(f"the DataFrame: column {name!r}", f"give it one type, or {WAY_OUT}"):
        if series.dtype == "category" and series.cat.categories.dtype.kind == "O":
            series = series.cat.rename_categories(str)
        elif is_instance(series.dtype, "pandas", "PeriodDtype"):
            series = series.dt.start_time
        elif is_instance(series.dtype, "pandas", "SparseDtype"):
            series = series.sparse.to_dense()
        elif series.dtype == object and any(getattr(item, "ndim", 0) > 1 for item in series[:1]):
            # Arrow takes arrays of one axis, and lists of them.
            series = series.map(_as_lists, na_action="ignore")
        values = pa.array(series, from_pandas=True)
        return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _as_lists(array: Any) -> Any:
    return [_as_lists(part) for part in array] if array.ndim > 1 else array


def _from_pandas(frame: Any) -> Table:
    """Column by column, so that one which Arrow refuses matters only if it is wanted."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    names = distinct_names(
        "/".join(filter(None, map(str, name))) if isinstance(name, tuple) else name
        for name in frame.columns
    )
    places = {name: place for place, name in enumerate(names)}
    return Table(
        "the DataFrame",
        dict.fromkeys(names),
        lambda wanted: [_from_series(name, frame.iloc[:, places[name]]) for name in wanted],
        index_names=names[: len(levels)],
    )


def _from_hugging_face(dataset: Any) -> Table:
    if dataset.format["type"] == "custom":
        raise ArgumentError(
            "the dataset has a transform, which would not be run; apply it with map(), or take it "
            "off with with_format(None)"
        )

    def read(wanted: list[str]) -> list[pa.ChunkedArray]:
        # Unlike its `data`, this follows what shuffle, select and filter have done.
        rows = dataset.with_format("arrow").select_columns(wanted)[:]
        return [rows[name] for name in wanted]

    return Table(
        "the dataset", dict.fromkeys(dataset.column_names), read, dataset.features.to_dict()
    )


def read_frame(source: Any) -> Table:
    if is_instance(source, "pandas", "DataFrame"):
        return _from_pandas(source)
    if is_instance(source, "datasets", "DatasetDict"):
        raise ArgumentError(f"the DatasetDict holds the splits {list(source)}; choose one of them")
    if is_instance(source, "datasets", "Dataset"):
        return _from_hugging_face(source)
    with blamed_on("the table", "it cannot be taken as an Arrow table"):
        stored = source if isinstance(source, pa.Table) else pa.table(source)
        features = features_in(stored.schema)
        index = index_in(stored.schema)
    names = distinct_names(stored.column_names)
    table = stored.rename_columns(names)
    return Table(
        "the table",
        dict.fromkeys(names),
        lambda wanted: [column_in(table, name) for name in wanted],
        features,
        index,
    )
