"""A long wait shows how far it has got, and Ctrl-C ends it.

The work here takes many seconds, and the daemon is let run only in short bursts until the test has
seen what it waits for. So the wait is long on any machine, and little of the work is ever done.
"""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest

import gpufeed
from caching import (
    assert_epoch,
    ledgers,
    rows,
    save,
    save_long_scan,
    save_long_unpack,
    wait_until_idle,
)
from support import PROGRAM, interrupt_a_wait, noise, save_jpeg, start_python, wait_until

BAR = r" \[#* *\] +\d+% [\d.]+( \w+)? of "

PREAMBLE = """
import signal, sys
import numpy as np
import gpufeed
signal.signal(signal.SIGINT, signal.default_int_handler)
long, picture, device = sys.argv[1:]
zeros = np.broadcast_to(np.uint8(0), (2048, 1 << 20))
"""

# What a client calls, and what it is then shown.
WAITS = {
    "open": ("gpufeed.open([picture] * 500_000)", r"listing a list of files: \d+ files"),
    "batch": ("next(iter(gpufeed.open(long, device=device).loader(1)))", "unpacking long.npy.gz"),
    "view": ("gpufeed.open(long, device=device)['data'].__dlpack__()", "unpacking long.npy.gz"),
    "load": ("gpufeed.open([picture] * 5000, device=device).load()", "loading noise.jpg" + BAR),
    "publish": ("gpufeed.publish('zeros', {'data': zeros}, device=device)", "publishing zeros"),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    picture = save_jpeg(folder / "noise.jpg", noise((500, 500, 3)), quality=95)
    return save_long_unpack(folder / "long.npy.gz"), picture


@pytest.fixture
def slow_daemon(start_daemon, monkeypatch):
    monkeypatch.delenv("GPUFEED_PROGRESS", raising=False)
    return start_daemon("--host-memory", "4GiB", "--device-memory", "4GiB", "--threads", "1")


class Watched:
    """A process whose standard error is read, through a terminal or a pipe."""

    def __init__(self, command, on_terminal):
        self._reader, writer = pty.openpty() if on_terminal else os.pipe()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": writer}
        self.process = subprocess.Popen(command, text=True, **pipes)
        os.close(writer)
        self._shown = b""

    @property
    def shown(self):
        # A terminal that its last writer has closed gives an error, where a pipe gives nothing.
        with contextlib.suppress(OSError):
            while select.select([self._reader], [], [], 0)[0] and (
                more := os.read(self._reader, 1 << 16)
            ):
                self._shown += more
        return self._shown.decode()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.communicate()
        os.close(self._reader)


def watch_python(code, sources, device="cpu", on_terminal=True):
    return Watched([sys.executable, "-c", PREAMBLE + code, *sources, device], on_terminal)


@contextlib.contextmanager
def held_back_until(daemon, condition, what):
    """The daemon stays stopped for the length of the block."""

    def after_a_burst():
        daemon.process.send_signal(signal.SIGCONT)
        time.sleep(0.01)
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(0.05)
        return condition()

    try:
        wait_until(after_a_burst, what)
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def held_back_until_shown(daemon, watched, pattern):
    def is_shown():
        assert watched.process.poll() is None, watched.shown
        return re.search(pattern, watched.shown)

    return held_back_until(daemon, is_shown, f"{pattern!r} is shown")


def last_line_on_screen(shown):
    line = ""
    for part in shown.rpartition("\n")[2].split("\r"):
        line = part.removesuffix("\033[K") + ("" if "\033[K" in part else line[len(part) :])
    return line.strip()


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_long_wait_clears_its_bar_and_frees_its_memory(
    slow_daemon, sources, device, wait
):
    call, pattern = WAITS[wait]
    code = f"try:\n    {call}\nexcept KeyboardInterrupt:\n    print('interrupted', flush=True)\n"
    with watch_python(code + "input()", sources, device) as client:
        with held_back_until_shown(slow_daemon, client, pattern):
            client.process.send_signal(signal.SIGINT)
            assert client.process.stdout.readline() == "interrupted\n"
        assert last_line_on_screen(client.shown) == ""

        wait_until_idle(slow_daemon)
        for entry in slow_daemon.status()["datasets"]:
            assert entry["bytes_read"] < entry["file_bytes"]
            gpufeed.drop(entry["name"])
        wait_until(
            lambda: not any(ledger["used"] for ledger in ledgers(slow_daemon)),
            "all memory is back, while the client lives on",
        )


def test_the_load_command_draws_a_bar_on_a_terminal(slow_daemon, sources):
    command = [PROGRAM, "load", sources[0], "--option", "device=cpu"]
    with Watched(command, on_terminal=True) as client:
        with held_back_until_shown(slow_daemon, client, f"\runpacking long.npy.gz{BAR}2.0 GiB"):
            client.process.terminate()
        client.process.wait()
    wait_until_idle(slow_daemon)


def test_the_bar_of_one_long_file_counts_its_bytes(tmp_path, slow_daemon):
    command = [PROGRAM, "inspect", save_long_scan(tmp_path / "long.npz")]
    pattern = r"\rscanning long.npz .* [\d.]+ [MG]iB of 256.0 GiB"
    with (
        Watched(command, on_terminal=True) as client,
        held_back_until_shown(slow_daemon, client, pattern),
    ):
        assert "files" not in last_line_on_screen(client.shown)


def test_known_files_open_while_long_scans_take_every_thread(tmp_path, slow_daemon):
    known = save(tmp_path / "known.npy", rows(1))
    length = len(gpufeed.open(known))
    with contextlib.ExitStack() as stack:
        clients = []
        for number in range(4):
            command = [PROGRAM, "inspect", save_long_scan(tmp_path / f"{number}.npz")]
            clients.append(stack.enter_context(Watched(command, on_terminal=True)))
        for client in clients:
            stack.enter_context(held_back_until_shown(slow_daemon, client, "scanning"))
        slow_daemon.process.send_signal(signal.SIGCONT)
        assert len(gpufeed.open(known)) == length
        assert [client.process.poll() for client in clients] == [None] * 4


def test_a_bar_is_cleared_when_its_wait_ends(slow_daemon, sources):
    command = [PROGRAM, "load", *[sources[1]] * 200, "--option", "device=cpu"]
    with Watched(command, on_terminal=True) as client:
        with held_back_until_shown(slow_daemon, client, "loading noise.jpg"):
            assert last_line_on_screen(client.shown)
        assert client.process.stdout.read().endswith(" in host memory\n")
        assert last_line_on_screen(client.shown) == ""


def test_a_log_gets_whole_lines(slow_daemon, sources):
    with watch_python(WAITS["batch"][0], sources, on_terminal=False) as client:
        with held_back_until_shown(slow_daemon, client, "\n"):
            shown = client.shown
        assert re.fullmatch(f"(gpufeed: unpacking long.npy.gz{BAR}2.0 GiB *\n)+", shown)


def test_an_odd_name_stays_text_in_a_bar(tmp_path, slow_daemon, sources):
    path = save_long_unpack(tmp_path / os.fsdecode(b"\x1b[2J%n\n\xff.npy.gz"))
    with watch_python(WAITS["batch"][0], (path, sources[1])) as client:
        with held_back_until_shown(slow_daemon, client, "GiB"):
            shown = client.shown
        assert r"\x1b[2J%n\x0a\xff" in shown
        assert shown.replace("\r", "").isprintable()


def test_progress_can_be_turned_off(slow_daemon, sources, monkeypatch):
    monkeypatch.setenv("GPUFEED_PROGRESS", "0")
    with watch_python(WAITS["batch"][0], sources) as quiet:
        wait_until(lambda: slow_daemon.status()["loaders"], "the quiet one waits")
        monkeypatch.delenv("GPUFEED_PROGRESS")
        with (
            watch_python(WAITS["batch"][0], sources) as loud,
            held_back_until_shown(slow_daemon, loud, "(?s)(unpacking.*){2}"),
        ):
            assert quiet.shown == ""


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_that_lands_while_the_bar_is_drawn_is_not_lost(slow_daemon, sources, name):
    code = f"""
class Terminal:
    is_signalled = False
    def isatty(self): return True
    def flush(self): pass
    def write(self, text):
        if not self.is_signalled:
            self.is_signalled = True
            signal.raise_signal(signal.{name})
        elif text.strip():
            print("went on", flush=True)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
sys.stderr = Terminal()
try:
    {WAITS["batch"][0]}
except (KeyboardInterrupt, SystemExit):
    print("ended", flush=True)
"""
    with watch_python(code, sources) as client:
        output = client.process.stdout
        with held_back_until(
            slow_daemon, lambda: select.select([output], [], [], 0)[0], "the client speaks"
        ):
            assert output.readline() == "ended\n"


@pytest.mark.parametrize("call", ["dataset.load()", "dataset['data'].__dlpack__()", "publish()"])
def test_an_interrupted_call_can_be_made_again(tmp_path, start_daemon, device, call):
    daemon = start_daemon()
    path = save(tmp_path / "array.npy.gz", rows(2))
    code = f"""
        import signal, sys
        import gpufeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dataset = gpufeed.open(sys.argv[1], device=sys.argv[2])
        data = {{"data": gpufeed.open(sys.argv[1], device="cpu")["data"].numpy()}}
        def publish(): gpufeed.publish("again", data, device=dataset.device)
        print(dataset.device, flush=True)
        input()
        try:
            print("waiting", flush=True)
            {call}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        {call}
    """
    client = start_python(code, path, device, stdin=subprocess.PIPE)
    assert client.stdout.readline().startswith(device)
    interrupt_a_wait(client, daemon)
    client.communicate()
    assert client.returncode == 0
    source = "again" if call == "publish()" else path
    assert_epoch(gpufeed.open(source, device=device).loader(16), rows(2))
