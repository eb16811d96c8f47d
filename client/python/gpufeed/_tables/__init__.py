"""Tables, which pyarrow reads in the client. It is imported only when one has to be read."""

from collections.abc import Mapping
from typing import Any

from gpufeed._errors import FrameworkError
from gpufeed._tables.options import Options
from gpufeed._tables.recognition import is_table

__all__ = ["columns", "is_table"]

# Releases before 14.0.1 unpickle what a file tells them to, and those before 18 lack some casts.
PYARROW_OLDEST = 18
_INSTALL = 'run: pip install "gpufeed[tables]"'


def columns(
    source: Any, fields: Mapping[str, str] | None, options: Mapping[str, Any] | Options
) -> dict[str, Any]:
    """A table's fields, as `publish` takes them. `fields` is None or {new name: stored name}."""
    checked = options if isinstance(options, Options) else Options.check(options)
    try:
        import pyarrow
    except ImportError as error:
        raise FrameworkError(f"a table needs the package pyarrow ({error}); {_INSTALL}") from error
    if int(pyarrow.__version__.partition(".")[0]) < PYARROW_OLDEST:
        raise FrameworkError(
            f"a table needs pyarrow {PYARROW_OLDEST} or later, not {pyarrow.__version__}; "
            + _INSTALL
        )
    from gpufeed._tables.selection import select

    return select(source, fields, checked)
