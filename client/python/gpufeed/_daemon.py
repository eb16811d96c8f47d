"""Finding the daemon, or starting one."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

from gpufeed import _core

PROGRAM = Path(__file__).with_name("bin") / "gpufeed"


class Daemon(NamedTuple):
    handle: "_core.ClientHandle"
    socket: str


# A daemon that a client started leaves when it has none. These keep it, and what this process has
# published, for as long as the process lives.
_connected: dict[str, Daemon] = {}


def connect(socket: str = "") -> Daemon:
    """Connects afresh each time, so that a daemon that has been restarted is found."""
    handle, socket, started = _core.connect(os.fsencode(socket), os.fsencode(PROGRAM))
    if started:
        print(
            f"gpufeed: started a daemon at {socket}; it leaves after 10 minutes with no client",
            file=sys.stderr,
        )
    daemon = _connected[socket] = Daemon(handle, socket)
    return daemon
