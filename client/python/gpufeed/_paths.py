"""From what a user writes for some files to what the daemon is given."""

import glob
import itertools
import os
import re
from collections.abc import Iterator
from typing import Any

from gpufeed._checks import encode
from gpufeed._errors import ArgumentError, NotFoundError

PATH = (str, bytes, os.PathLike)
Target = bytes | tuple[bytes, ...]

_BRACES = re.compile(rb"\{(?:(\d{1,18})\.\.(\d{1,18})|([^{},]*(?:,[^{},]*)+))\}")
_URL = re.compile(rb"(?:https?|s3|gs|az|hf|hdfs|ftp|file)://")
_EXPANSIONS_MAX = 1_000_000


def is_path_list(value: object) -> bool:
    """A column of a table will do as well as a list."""
    return isinstance(value, list | tuple) or (
        hasattr(value, "tolist") and getattr(value, "ndim", None) == 1
    )


def _absolute(path: bytes) -> bytes:
    if _URL.match(path):
        raise ArgumentError(
            f"{os.fsdecode(path)!r} is a URL, and gpufeed reads files; download or mount the "
            "data, and give its path"
        )
    # Not abspath, which would resolve ".." before symbolic links.
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) else os.path.join(os.getcwdb(), path)


def target_of(source: Any) -> Target:
    """A bare name stays as it is, since it may be a dataset's."""
    if isinstance(source, PATH):
        target = os.path.expanduser(encode("the source", source))
        return _absolute(target) if isinstance(source, os.PathLike) or b"/" in target else target
    is_list = isinstance(source, list | tuple) and not (source and hasattr(source[0], "__dlpack__"))
    if is_path_list(source) and (is_list or isinstance(next(iter(source), None), PATH)):
        return tuple(_absolute(encode("a path", path)) for path in source)
    raise ArgumentError(
        f"cannot open a {type(source).__name__}; give a path, a list of paths, or a dict "
        'such as {"data": array}'
    )


def _choices(braces: re.Match[bytes]) -> Iterator[bytes]:
    first, last, listed = braces.groups()
    if listed is not None:
        return iter(listed.split(b","))
    is_padded = any(len(end) > 1 and end.startswith(b"0") for end in (first, last))
    width = max(len(first), len(last)) if is_padded else 0
    step = 1 if int(first) <= int(last) else -1
    return (b"%0*d" % (width, number) for number in range(int(first), int(last) + step, step))


def _unbrace(pattern: bytes) -> Iterator[bytes]:
    braces = _BRACES.search(pattern)
    if not braces:
        yield pattern
        return
    for choice in _choices(braces):
        yield from _unbrace(pattern[: braces.start()] + choice + pattern[braces.end() :])


def _matches(pattern: bytes) -> list[bytes]:
    """Braces keep their order, as in a shell, and each glob's matches are sorted."""
    paths = list(itertools.islice(_unbrace(pattern), _EXPANSIONS_MAX + 1))
    if len(paths) > _EXPANSIONS_MAX:
        raise ArgumentError(f"{os.fsdecode(pattern)!r} stands for over {_EXPANSIONS_MAX:,} names")
    found: list[bytes] = []
    for path in paths:
        is_plain = glob.escape(path) == path or os.path.lexists(path)
        matches = [path] if is_plain else sorted(glob.glob(path, recursive=True))
        if not matches:
            raise NotFoundError(f"no file is named or matches {os.fsdecode(path)!r}")
        found.extend(map(_absolute, matches))
    return found


def expand(source: Any) -> Target | None:
    """The files that a pattern or a list of patterns stands for, or None if there is no pattern."""
    is_one = isinstance(source, PATH)
    patterns = [os.path.expanduser(os.fsencode(path)) for path in ([source] if is_one else source)]
    if not any(glob.escape(path) != path or _BRACES.search(path) for path in patterns):
        return None
    paths = tuple(itertools.chain.from_iterable(map(_matches, patterns)))
    return paths[0] if is_one and len(paths) == 1 else paths
