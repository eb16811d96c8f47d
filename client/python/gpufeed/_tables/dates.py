"""Dates as people write them, in seconds since 1970."""

import contextlib
import datetime
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpufeed._errors import warn
from gpufeed._tables.spelling import DATE

# Not strptime's names, which follow the locale.
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# As in POSIX, 69 is 1969 and 68 is 2068.
_FIRST_SHORT_YEAR = 1969
# Spreadsheets put 30 to 68 in the century before.
_DISPUTED_YEAR = re.compile(r"(?![0-9]{4}).*[^0-9](3[0-9]|[45][0-9]|6[0-8])")


class DateError(Exception):
    """Its arguments are a date's place, and what is wrong with it."""


def _midnight(text: str, day_first: bool) -> float:
    """NaN if there is no such day."""
    first, second, last = re.findall(r"\w+", text.lower())
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, last
    elif first.isdigit() and (day_first or "." in text or not second.isdigit()):
        day, month, year = first, second, last
    else:
        month, day, year = first, second, last
    with contextlib.suppress(ValueError):
        return datetime.datetime(
            int(year) if len(year) == 4 else _FIRST_SHORT_YEAR + (int(year) - 69) % 100,
            int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1,
            int(day),
            tzinfo=datetime.timezone.utc,
        ).timestamp()
    return np.nan


def _midnights(days: pa.ChunkedArray, day_first: bool | None) -> pa.ChunkedArray:
    spellings = days.unique().drop_null()
    texts = spellings.to_pylist()
    orders = (True, False) if day_first is None else (day_first,)
    readings = [np.array([_midnight(text, order) for text in texts]) for order in orders]
    readings.sort(key=lambda reading: np.isnan(reading).sum())
    best, other = readings[0], readings[-1]
    if np.isnan(best).any():
        place = pc.index(days, spellings[np.isnan(best).argmax()]).as_py()
        raise DateError(place, "is no date, in the column's order of day and month; mend it")
    if not np.isnan(other).any() and (best != other).any():
        raise DateError(
            pc.index(days, spellings[(best != other).argmax()]).as_py(),
            "may have the day or the month first; pass day_first=True or day_first=False",
        )
    if disputed := next(filter(None, map(_DISPUTED_YEAR.fullmatch, texts)), None):
        warn(
            f"the date {disputed[0]!r} is taken to be in 20{disputed[1]}; if 19{disputed[1]} is "
            "meant, save the years with four digits"
        )
    return pa.array(best).take(pc.index_in(days, value_set=spellings))


def _zone_seconds(zone: str) -> int:
    digits = re.sub("[^0-9]", "", zone).ljust(4, "0")
    return (-60 if zone.startswith("-") else 60) * (int(digits[:2]) * 60 + int(digits[2:]))


def to_seconds(texts: pa.ChunkedArray, day_first: bool | None) -> pa.ChunkedArray:
    """Each text matches DATE, or is null. A time with no zone counts as UTC."""
    found = pc.extract_regex(texts, DATE)
    parts = {part.name: pc.struct_field(found, part.name) for part in found.type}
    hour, minute, second = (
        pc.utf8_lpad(parts[name], 1, "0").cast(pa.float64()).to_numpy()
        for name in ("hour", "minute", "second")
    )
    fraction = pc.utf8_replace_slice(parts["fraction"], 0, 0, "0.").cast(pa.float64()).to_numpy()
    half = pc.ascii_lower(parts["half"]).fill_null("")
    has_half = pc.not_equal(half, "").to_numpy()
    if (is_wrong := hour > np.where(has_half, 12, 24)).any():
        raise DateError(int(is_wrong.argmax()), "has no such hour; mend it")
    hour = np.where(has_half, hour % 12 + 12 * pc.equal(half, "pm").to_numpy(), hour)
    zones = parts["zone"].fill_null("").combine_chunks().dictionary_encode()
    offset = np.array([*map(_zone_seconds, zones.dictionary.to_pylist())])[zones.indices.to_numpy()]
    midnight = _midnights(parts["day"], day_first).to_numpy()
    return pa.chunked_array([midnight + hour * 3600 + minute * 60 + second - offset + fraction])
