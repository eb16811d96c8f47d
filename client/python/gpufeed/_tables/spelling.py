"""How numbers, dates and gaps are written. Python and Arrow read these patterns alike."""

import re

GAPS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N", "?")
# Among text, these may well be meant.
GAPS_AMONG_NUMBERS = r"(?i)^(na|n/a|n\.a\.|nan|nat|null|nil|none|-+|\.+|\x{2013}|\x{2014})$"


def _number(decimal: str, thousands: str) -> str:
    # India groups by twos, but for the last three.
    grouped = rf"[1-9][0-9]{{0,2}}(?:{thousands}[0-9]{{2,3}})*{thousands}[0-9]{{3}}"
    digits = rf"(?:(?:[0-9]+|{grouped})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)"
    return rf"^[-+]?(?:{digits}(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


NUMBER = {".": _number(r"\.", "[, ']"), ",": _number(",", "[. ']")}
"""By decimal mark."""

_CURRENCY = "[$€£¥₹]"
_DIGITS = "[-+]?[0-9][0-9., ]*"
NUMBER_WITH_UNIT = (
    rf"^(?:-?{_CURRENCY} ?{_DIGITS}|{_DIGITS}(?:{_CURRENCY}|%|-| [A-Za-z°]{{1,3}})"
    rf"|\({_CURRENCY}?{_DIGITS}\))$"
)

_ITEM = r"(?:np\.\w+\()?(?:[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?|-?inf|nan|None)"
_BETWEEN = r"[\[\]()\s,;]"
_ITEMS = rf"{_BETWEEN}*(?:{_ITEM}(?:{_BETWEEN}+{_ITEM})*{_BETWEEN}*)?"
# As Python, NumPy, PyTorch and SQL print them. A range such as "(0, 2]" is a category.
NUMBER_LIST = rf"^(?:\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|(?:array|tensor)\(\[{_ITEMS}\].*\))$"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]*\.?"
_DAY = "|".join(
    [
        r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        r"[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}",
        r"[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}",
        r"[0-3][0-9]\.[01][0-9]\.[0-9]{2}",
        rf"[0-9]{{1,2}}\.?[- /]{_MONTH}[- /](?:[0-9]{{4}}|[0-9]{{2}})",
        rf"{_MONTH} [0-9]{{1,2}},? [0-9]{{4}}",
    ]
)
DATE = (
    rf"^(?P<day>{_DAY})(?:(?:T|,? +)(?P<hour>[0-9]{{1,2}}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)? ?(?P<half>(?i:am|pm))?"
    r" ?(?P<zone>Z|UTC|GMT|[-+][01][0-9](?::?[0-5][0-9])?)?)?$"
)
BOOLEAN = "(?i)^(?:true|false)$"
_VALUES = [*map(re.compile, (*NUMBER.values(), NUMBER_WITH_UNIT, DATE, BOOLEAN))]


def is_value(cell: str) -> bool:
    """Rather than a name or other text."""
    return any(pattern.match(cell) for pattern in _VALUES)
