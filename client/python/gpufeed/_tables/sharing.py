"""Publishes a table's files under a name that any client can work out, so that one reads them.

The name is the file's own, and then digests of where the files are, of their state, and of what
was asked of them. daemon/server/drop.c knows this form, so that it can find a table by its path.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gpufeed import _core
from gpufeed._daemon import Daemon
from gpufeed._errors import AccessError, ArgumentError, DataError, NotFoundError
from gpufeed._paths import Target, expand
from gpufeed._tables import columns
from gpufeed._tables.failures import blamed_on, shown, status_of
from gpufeed._tables.options import Options, asks_for_table
from gpufeed._tables.recognition import files_of, is_table

_LETTERS_SHOWN = 40


def _digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), digest_size=6).hexdigest()


def _place(origin: Target) -> str:
    paths = list(map(os.path.realpath, [origin] if isinstance(origin, bytes) else origin))
    title = os.path.basename(paths[0]).decode(errors="replace")[:_LETTERS_SHOWN]
    checksum = zlib.crc32(b"\0".join(paths))
    return f"{title}@{checksum:08x}-"


def _state(source: Target) -> tuple[list[bytes], str]:
    """A program may put back the time of a file's last write, but not that of its last change."""
    with blamed_on(shown(source if isinstance(source, bytes) else source[0])):
        paths = files_of(source)
    stamps = [
        (os.path.realpath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        for path, status in zip(paths, map(status_of, paths), strict=True)
    ]
    return paths, _digest(stamps)


@contextlib.contextmanager
def _turn_at(path: bytes) -> Iterator[None]:
    """Where files cannot be locked, several clients read, and all but one publish in vain."""
    with blamed_on(shown(path)):
        descriptor = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        # A child that was forked meanwhile would keep the lock if it were only closed.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _publishers(daemon: Daemon) -> list[tuple[str, int | None]]:
    entries = json.loads(_core.status(daemon.handle))["datasets"]
    return [(entry["name"], entry["user"]) for entry in entries]


def _find(daemon: Daemon, name: str) -> _core.DatasetHandle | None:
    # What another user shares under this name need not be what the file holds.
    if (name, os.geteuid()) in _publishers(daemon):
        with contextlib.suppress(NotFoundError, AccessError):
            return _core.open(daemon.handle, name.encode(), (), ())
    return None


def _drop(daemon: Daemon, is_unwanted: Callable[[str], bool]) -> bool:
    has_dropped = False
    for name, _ in _publishers(daemon):
        if is_unwanted(name):
            # It may be gone already, or be another user's.
            with contextlib.suppress(NotFoundError, AccessError):
                _core.drop(daemon.handle, name.encode())
                has_dropped = True
    return has_dropped


def drop_shared(daemon: Daemon, origin: Target) -> bool:
    """Drops a table under all of its options. Returns whether there was one."""
    place = _place(origin)
    return _drop(daemon, lambda name: name.startswith(place))


def open_shared(
    daemon: Daemon,
    origin: Target,
    source: Target,
    fields: Mapping[str, str] | None,
    options: Mapping[str, Any],
    publish: Callable[[bytes, dict[str, Any]], _core.DatasetHandle],
) -> _core.DatasetHandle:
    """`origin` is the path, list or pattern that was given, and `source` is what it matches."""
    checked = Options.check(options)
    paths, state = _state(source)
    place = _place(origin)
    version = f"{place}{state}-"
    name = version + _digest((_core.version, list((fields or {}).items()), checked))

    def check_unchanged() -> None:
        if _state(source)[1] != state:
            raise DataError(f"{shown(paths[0])} changed while it was read; open it again")

    if (handle := _find(daemon, name)) is not None:
        return handle
    with _turn_at(paths[0]):
        if (handle := _find(daemon, name)) is not None:
            return handle
        try:
            data = columns(source, fields, checked)
        except DataError:
            # A file that is being written looks damaged.
            check_unchanged()
            raise
        check_unchanged()
        _drop(daemon, lambda other: other.startswith(place) and not other.startswith(version))
        return publish(name.encode(), data)


def table_files(daemon: Daemon, target: Target, options: Mapping[str, Any]) -> Target | None:
    """The files or folder that a path, list or pattern stands for, if they are a table."""
    is_files = bool(target) and not (isinstance(target, bytes) and os.path.isdir(target))
    if not (is_files and asks_for_table(options)) and not is_table(target):
        return None
    if isinstance(target, bytes) and not os.path.isabs(target):
        # A published or configured name comes before a path.
        with contextlib.suppress(AccessError, ArgumentError, DataError, NotFoundError):
            _core.open(daemon.handle, target, (), ())
            return None
    exists = all(map(os.path.lexists, [target] if isinstance(target, bytes) else target))
    return target if exists else expand(target) or target
