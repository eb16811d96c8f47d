"""What pandas leaves in the Arrow tables and the files that it writes."""

import json

import numpy as np
import pyarrow as pa

from gpufeed._checks import require

_PERIOD = "pandas.period"
_NOT_A_TIME = np.iinfo(np.int64).min


def index_in(schema: pa.Schema) -> list[str]:
    """A plain range is described in a dict, and has no column."""
    described = dict(schema.pandas_metadata or {}).get("index_columns") or ()
    return [name for name in described if isinstance(name, str)]


def column_in(table: pa.Table, name: str) -> pa.ChunkedArray:
    """Periods are stored as counts of their own unit, and become the times at which they start."""
    field, column = table.field(name), table[name]
    # Arrow knows the type only after pandas has told it, and otherwise leaves it as metadata.
    metadata = field.metadata or {}
    if getattr(field.type, "extension_name", None) == _PERIOD:
        unit = field.type.freq
    elif metadata.get(b"ARROW:extension:name") == _PERIOD.encode():
        unit = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return column
    pandas = require("pandas", f"the column of periods {name!r}")
    counts = column.cast(pa.int64()).fill_null(_NOT_A_TIME).to_numpy()
    periods = pandas.arrays.PeriodArray(counts, dtype=pandas.PeriodDtype(unit))
    return pa.chunked_array([pa.array(periods.start_time, from_pandas=True)])
