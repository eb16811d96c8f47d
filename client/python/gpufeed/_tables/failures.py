"""Turns what the system and pyarrow raise into errors that name the table."""

import contextlib
import os
import stat
from collections.abc import Iterator

from gpufeed._errors import (
    AccessError,
    BudgetError,
    DataError,
    Error,
    NotFoundError,
    OperatingSystemError,
    printable,
)

# A table is read whole, so this is past what most machines could hold.
TABLE_BYTES_MAX = 256 << 30


def shown(path: bytes) -> str:
    return printable(os.fsdecode(path))


def check_size(name: str, size: int) -> None:
    if size > TABLE_BYTES_MAX:
        raise DataError(
            f"{name}: a table is read whole and may take {TABLE_BYTES_MAX >> 30} GiB, but this "
            f"takes {size >> 30}; open fewer files or fields"
        )


def status_of(path: bytes) -> os.stat_result:
    with blamed_on(shown(path)):
        status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise DataError(f"{shown(path)} is not a regular file; save the table in one")
    return status


@contextlib.contextmanager
def blamed_on(name: str, advice: str = "it is damaged or of another format") -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except MemoryError as error:
        raise BudgetError(f"{name} does not fit in memory; open fewer files or fields") from error
    # pyarrow's errors derive from these.
    except (OSError, ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno:
            kinds = {FileNotFoundError: NotFoundError, PermissionError: AccessError}
            kind = kinds.get(type(error), OperatingSystemError)
            raise kind(f"{name}: {os.strerror(error.errno)}") from error
        raise DataError(f"{name}: {printable(str(error).strip()):.300}; {advice}") from error
