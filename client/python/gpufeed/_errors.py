"""Every error is a gpufeed.Error, and also the built-in that fits it."""

import inspect
import warnings


class Error(Exception):
    """The base of all of gpufeed's errors."""


class ArgumentError(Error, ValueError, TypeError):
    """An argument is wrong, or does not fit the data."""


class FieldError(ArgumentError, KeyError):
    """There is no such field."""

    def __str__(self) -> str:
        # KeyError would put the whole message in quotes.
        return Exception.__str__(self)


class SampleIndexError(ArgumentError, IndexError):
    """There is no such sample."""


class NotFoundError(Error, FileNotFoundError):
    """There is no such file, and nothing is published under the name."""


class AccessError(Error, PermissionError):
    """The daemon may not read a file, or does not serve this user."""


class DataError(Error, ValueError):
    """A file is damaged, has changed or is of a kind that is not read, or fields do not match."""


class BudgetError(Error, MemoryError):
    """Memory, or the daemon's budget of it, has run out."""


class HeldError(BudgetError):
    """All of a loader's slots hold batches that are still referenced. Drop some and go on."""


class DeviceError(Error, RuntimeError):
    """The GPU or its driver is missing or has failed."""


class DaemonError(Error, ConnectionError):
    """No daemon answers, or it has gone away, or it is of a release that does not fit."""


class OperatingSystemError(Error, OSError):
    """The operating system refused something for another reason."""


class ViewError(Error, BufferError):
    """An array cannot be handed over as asked without copying it."""


class FrameworkError(Error, ImportError):
    """A package that the call needs is not installed."""


# By gf_status.
_CLASSES: dict[int, type[Error]] = {
    1: ArgumentError,
    2: NotFoundError,
    3: AccessError,
    4: DataError,
    5: BudgetError,
    6: ArgumentError,
    7: DeviceError,
    8: DaemonError,
    9: DaemonError,
    12: HeldError,
    13: ViewError,
}


def printable(message: str) -> str:
    """A file's name may hold anything, and the message will be printed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in message)


def from_status(status: int, message: str) -> Error:
    return _CLASSES.get(status, OperatingSystemError)(printable(message))


def warn(message: str) -> None:
    """Points at the line that called gpufeed, however deep in it the cause was found."""
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "gpufeed":
        frame = frame.f_back
        level += 1
    warnings.warn(printable(message), stacklevel=level)


def warn_of_skip(reason: str) -> None:
    warn(
        f'skipped a bad sample: {reason}. From here on, loader.stats()["skipped"] '
        "counts them; dataset.load() lists them all"
    )


for _class in (Error, *Error.__subclasses__(), *ArgumentError.__subclasses__(), HeldError):
    _class.__module__ = "gpufeed"
