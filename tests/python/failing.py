"""A daemon in which any one call can be made to fail. tests/failing/ is its other end."""

import contextlib
import re
import threading
from pathlib import Path

import numpy as np

from support import PROGRAM, Daemon, wait_until

FAILING_PROGRAM = Path(f"{PROGRAM}-failing")
KINDS = ["allocation", "file", "cuda"]
CALLS, DOOMED, FAILURES = range(3)


class FailingDaemon(Daemon):
    def __init__(self, folder, *flags, **options):
        path = folder / "countdown"
        self._countdowns = np.memmap(path, np.uint64, "w+", shape=(len(KINDS), 3))
        prefix = "env", f"GPUFEED_TEST_COUNTDOWN={path}"
        super().__init__(*flags, prefix=prefix, program=FAILING_PROGRAM, **options)

    @property
    def is_failing(self):
        return self._countdowns[:, DOOMED].any()

    def _threads(self):
        """Each thread's state, and how often it has run. This process's others count too, since it
        is one of libgpufeed's that hangs up when published data has gone."""
        return [
            re.findall(rb"(?:State|switches):\s*(\w+)", (thread / "status").read_bytes())
            for process in (self.process.pid, "self")
            for thread in Path(f"/proc/{process}/task").iterdir()
            if int(thread.name) != threading.get_native_id()
        ]

    def wait_until_asleep(self):
        def is_asleep():
            assert self.process.poll() is None, self.log()[-10_000:]
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                threads = self._threads()
                return all(state == b"S" for state, *_ in threads) and threads == self._threads()

        wait_until(is_asleep, "the daemon has nothing to do")

    def failures(self):
        return int(self._countdowns[:, FAILURES].sum())

    def last_failure(self):
        """The call that failed last, with its callers and all that was logged since."""
        return self.log().rpartition("made to fail: ")[2]

    @contextlib.contextmanager
    def failing(self, kind, number):
        """Of the calls that the block causes, at once or later, the one of that number fails."""
        countdown = self._countdowns[KINDS.index(kind)]
        self.wait_until_asleep()
        countdown[DOOMED] = int(countdown[CALLS]) + number
        try:
            yield
            self.wait_until_asleep()
        finally:
            countdown[DOOMED] = 0
