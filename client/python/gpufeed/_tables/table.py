"""What each reader gives: the columns' names, and a way to read some of them."""

import json
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from gpufeed._errors import DataError, FieldError

# pandas stores an index that has no name so. It is served only when it is asked for.
ROW_NAMES = "__index_level_0__"
WAY_OUT = "leave it out with fields=[the other columns]"
EXACT_IN_FLOAT64 = 2**53
_NAMES_LISTED = 30


class Table(NamedTuple):
    name: str
    """For messages."""
    names: dict[str, None]
    """In order, and quick to look up among thousands."""
    read: Callable[[list[str]], list[pa.ChunkedArray]]
    features: Mapping[str, Any] = {}
    """Hugging Face's account of the columns, as in its JSON."""
    index_names: Collection[str] = ()
    """The columns that are pandas' index, which names rows and so is no feature."""


def distinct_names(given: Iterable[object]) -> list[str]:
    """A second "a" becomes "a.1", as in pandas, and a column with no name takes its number."""
    wanted = [str(name) or str(place) for place, name in enumerate(given)]
    taken = set(wanted)
    repeats: dict[str, int] = {}
    names = []
    for name in wanted:
        new = name
        while name in repeats and new in taken:
            repeats[name] += 1
            new = f"{name}.{repeats[name]}"
        repeats.setdefault(name, 0)
        taken.add(new)
        names.append(new)
    return names


def folded(text: str) -> str:
    """The same for texts that differ only in how they were typed."""
    return unicodedata.normalize("NFKC", text).casefold().strip()


def listed(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_LISTED} more" if len(names) > _NAMES_LISTED else ""
    return ", ".join(map(repr, list(names)[:_NAMES_LISTED])) + more


def find_name(table: str, wanted: str, names: Collection[str]) -> str:
    """Letter case counts only where it tells columns apart."""
    if wanted in names:
        return wanted
    matches = [name for name in names if folded(name) == folded(wanted)]
    if len(matches) != 1:
        raise FieldError(f"{table}: there is no column {wanted!r}; it has {listed(names)}")
    return matches[0]


def check_same_names(first: str, names: list[str], other: str, other_names: list[str]) -> None:
    if odd := sorted(set(names) ^ set(other_names)):
        raise DataError(
            f"only one of {first} and {other} has the columns {listed(odd)}; open them apart"
        )


def features_in(schema: pa.Schema) -> Mapping[str, Any]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", b"{}"))
    return dict(dict(dict(described).get("info") or {}).get("features") or {})
