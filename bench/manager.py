"""A stand-in for systemd's socket and descriptor store, for machines that have no systemd."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

# Python cannot place descriptors in a child, or tell it its own id, before it has started.
LAUNCH = """
import fcntl, os, sys
given = [int(number) for number in sys.argv[1].split()]
moved = [fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, 3 + len(given)) for number in given]
for number in given:
    os.close(number)
for place, number in enumerate(moved, 3):
    os.dup2(number, place)
os.execve(sys.argv[2], sys.argv[2:], {**os.environ, "LISTEN_PID": str(os.getpid())})
"""


class Manager:
    def __init__(self, program: str, log: int | None = None) -> None:
        self.program = program
        self.log = log
        self.folder = tempfile.TemporaryDirectory(prefix="gpufeed-")
        os.chmod(self.folder.name, 0o755)
        self.socket = f"{self.folder.name}/socket"
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(self.socket)
        self.listener.listen(1024)
        os.chmod(self.socket, 0o666)
        self.inbox = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.inbox.bind(f"{self.folder.name}/notify")

        self.store: dict[str, int] = {}
        self.faults: list[str] = []
        self.is_ready = threading.Event()
        self.has_read_all = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        while True:
            text, descriptors, _, _ = socket.recv_fds(self.inbox, 4096, 1)
            message = dict(line.split("=", 1) for line in text.decode().splitlines())
            name = message.get("FDNAME", "")
            if "FDSTORE" in message:
                if name in self.store:
                    self.faults.append(f"{name} was stored twice")
                self.store[name] = descriptors[0]
            if "FDSTOREREMOVE" in message and name in self.store:
                os.close(self.store.pop(name))
            if "READY" in message:
                self.is_ready.set()
            if "FLUSH" in message:
                self.has_read_all.set()
            if message.get("FLUSH") == "last":
                return

    def flush(self, word: str = "1") -> None:
        """Returns once all that the daemon has said so far has been done."""
        self.has_read_all.clear()
        self.inbox.sendto(f"FLUSH={word}".encode(), self.inbox.getsockname())
        self.has_read_all.wait()

    def start(self, flags: Sequence[str] = ()) -> None:
        """Does not wait. Clients may connect at once, and `is_ready` is set in time."""
        self.flush()
        self.is_ready.clear()
        given = {"listener": self.listener.fileno(), **self.store}
        environment = os.environ | {
            "LISTEN_FDS": str(len(given)),
            "LISTEN_FDNAMES": ":".join(given),
            "NOTIFY_SOCKET": self.inbox.getsockname(),
        }
        numbers = " ".join(map(str, given.values()))
        command = [sys.executable, "-S", "-c", LAUNCH, numbers, self.program, "serve", *flags]
        self.process = subprocess.Popen(
            command, env=environment, pass_fds=tuple(given.values()), stderr=self.log
        )

    def end(self, signal: int) -> int:
        self.process.send_signal(signal)
        status = self.process.wait()
        self.flush()
        return status

    def close(self) -> None:
        self.flush("last")
        for descriptor in self.store.values():
            os.close(descriptor)
        self.inbox.close()
        self.listener.close()
        self.folder.cleanup()
