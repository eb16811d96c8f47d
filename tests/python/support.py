"""What the tests share beside their fixtures."""

import functools
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import numpy as np

import gpufeed
from gpufeed import _core
from gpufeed._daemon import PROGRAM as PACKAGED_PROGRAM

PROGRAM = os.environ.get("GPUFEED_TEST_DAEMON") or str(PACKAGED_PROGRAM)


@functools.cache
def has_gpu():
    return _core.find_device(None) >= 0


def gpu_is_simulated():
    return bool(os.environ.get("GPUFEED_SIMULATED_GPUS"))


def wait_until(condition, what, seconds=60):
    """For what the daemon does in its own time. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)
    return result


class Daemon:
    """A `gpufeed serve` that must end cleanly, which under the sanitizers means with no leak."""

    def __init__(self, *flags, prefix=(), socket_path=None):
        # Not under pytest's folder, whose paths are too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="gpufeed-test-"))
        self.socket = socket_path or str(self.folder / "socket")
        with (self.folder / "log").open("wb") as log:
            command = [*prefix, PROGRAM, "serve", "--socket", self.socket, *flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self._was_killed = False
        wait_until(self._listens, "the daemon listens")

    def _listens(self):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def command(self, *arguments):
        command = [str(PACKAGED_PROGRAM), *arguments, "--socket", self.socket]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def status(self):
        return json.loads(self.command("status", "--json"))

    def dataset(self, name):
        """The one entry of the status for a path or a published name."""
        (entry,) = (entry for entry in self.status()["datasets"] if entry["name"] == str(name))
        return entry

    def kill(self):
        self._was_killed = True
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        status = self.process.wait(timeout=120)
        log = self.log()
        shutil.rmtree(self.folder)
        assert self._was_killed or status == 0, log

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


def start_python(code, *arguments, **options):
    """Another client: a new interpreter that runs `code`, with its output piped."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def run_python(code, *arguments, **options):
    process = start_python(code, *arguments, **options)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output


def epoch(loader, field):
    """One field of a whole epoch, on the host."""
    return np.concatenate([batch[field].numpy() for batch in loader])


def address_of(array: gpufeed.Array):
    return array._layout()[0]
