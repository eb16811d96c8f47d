"""Shows a long wait on standard error: as a bar where that can be redrawn, else now and then."""

import os
import sys
import time

_LOG_SECONDS = 10


class _Display:
    width = 0
    logged_at: float | None = None


def show(line: str | None) -> None:
    """None ends the wait."""
    if os.environ.get("GPUFEED_PROGRESS") == "0":
        return
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        text = (line or "").ljust(_Display.width)
        print("\r" + text, end="" if line else "\r", file=sys.stderr, flush=True)
        _Display.width = len(line or "")
    elif line is None:
        _Display.logged_at = None
    elif _Display.logged_at is None:
        # The first line comes after two seconds.
        _Display.logged_at = time.monotonic() - _LOG_SECONDS + 1.5
    elif time.monotonic() - _Display.logged_at >= _LOG_SECONDS:
        print(f"gpufeed: {line}", file=sys.stderr, flush=True)
        _Display.logged_at = time.monotonic()
