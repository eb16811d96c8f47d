"""Turns what the system and pyarrow raise into errors that name the table."""

import os
import stat
from dataclasses import dataclass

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
_SYSTEM_ERRORS = {FileNotFoundError: NotFoundError, PermissionError: AccessError}
_ARROW_BASES = (OSError, ValueError, TypeError, LookupError, ArithmeticError, RuntimeError)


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


@dataclass(frozen=True)
class blamed_on:
    """Not a generator: on Python 3.12, its frame keeps an error and the file's text in a cycle."""

    name: str
    advice: str = "it is damaged or of another format"

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        name = self.name
        if isinstance(error, Error):
            return
        if isinstance(error, MemoryError):
            raise BudgetError(
                f"{name} does not fit in memory; open fewer files or fields"
            ) from error
        if isinstance(error, OSError) and error.errno:
            ours = _SYSTEM_ERRORS.get(type(error), OperatingSystemError)
            raise ours(f"{name}: {os.strerror(error.errno)}") from error
        if isinstance(error, _ARROW_BASES):
            cause = printable(str(error).strip())
            raise DataError(f"{name}: {cause:.300}; {self.advice}") from error
