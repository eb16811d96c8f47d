"""`gpufeed top`, in a pipe and on a terminal."""

import contextlib
import fcntl
import os
import re
import select
import signal
import struct
import subprocess
import termios
import threading
import unicodedata

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from scripted_daemon import scripted_daemon
from support import PROGRAM, noise, wait_until

CAUSES = ["reading", "decoding", "making", "memory"]
NEW_FRAME = "\033[H\033[J"
ENTER, LEAVE = "\033[?1049h", "\033[?25h\033[?1049l"


def top(*flags):
    command = [PROGRAM, "top", "--interval", "0.05", *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def loader(number=1, samples=0, misses=0, device="cpu", dataset="train", **waits):
    return {
        "id": number,
        "pid": 100 + number,
        "user": 0,
        "dataset": dataset,
        "device": device,
        "samples": samples,
        "misses": misses,
        "waited": sum(waits.values()),
        "waited_for": {cause: waits.get(cause, 0.0) for cause in CAUSES},
    }


def status(uptime, *loaders, pid=7, name="train", **dataset):
    return {
        "pid": pid,
        "uptime": uptime,
        "memory": {"host": {"used": 1024, "budget": 4096}},
        "loaders": loaders,
        "datasets": [{"name": name, "samples": 9, "file_bytes": 2048, **dataset}],
    }


def frame_between(before, after):
    """With all white space made single spaces."""
    with scripted_daemon(before, after) as path:
        result = top("--socket", path)
    assert result.returncode == 0, result.stderr
    return " ".join(result.stdout.split())


def columns(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


class Terminal:
    """A `gpufeed top` on a terminal of its own, which it must leave as it found it."""

    def __init__(self, *flags, size=(24, 80)):
        self.master, self.slave = os.openpty()
        self.resize(*size)
        self.settings = termios.tcgetattr(self.slave)
        self.received = b""
        command = ["setsid", "--ctty", PROGRAM, "top", "--interval", "0.05", *flags]
        self.process = subprocess.Popen(command, stdin=self.slave, stdout=self.slave)

    def resize(self, rows, width):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, width, 0, 0))

    def output(self):
        if select.select([self.master], [], [], 0)[0]:
            self.received += os.read(self.master, 1 << 20)
        return self.received.decode(errors="replace")

    def frame_with(self, text):
        """The lines of the next whole frame that has the text."""
        skipped = max(self.output().count(NEW_FRAME), 1)

        def find():
            frames = self.output().split(NEW_FRAME)[skipped:-1]
            return next((frame for frame in frames if text in frame), None)

        return wait_until(find, f"a frame has {text!r}", 20).split("\r\n")

    def type(self, keys):
        os.write(self.master, keys)

    def assert_leaves(self):
        wait_until(lambda: LEAVE in self.output().rpartition(ENTER)[2], "it leaves", 20)
        # It cannot end while a long last frame waits to be read.
        wait_until(lambda: self.output() and self.process.poll() is not None, "it ends")
        assert self.process.returncode == 0
        assert termios.tcgetattr(self.master) == self.settings

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


@contextlib.contextmanager
def draining(batches):
    """Takes batches as fast as they come."""
    is_over = threading.Event()

    def drain():
        while not is_over.is_set():
            for _ in batches:
                pass

    thread = threading.Thread(target=drain)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def test_a_pipe_gets_plain_frames(start_daemon):
    daemon = start_daemon("--host-memory", "64M")
    gpufeed.publish("digits", {"data": np.arange(321)})
    text = top().stdout
    assert text.count(f"process {daemon.process.pid},") == 1
    assert "No trainer has a loader open." in text
    assert re.search(r"^ +321 .* digits$", text, re.MULTILINE)
    assert re.search(r" 64.0 MiB \[.{20}\] host", text)
    assert "\033" not in text
    assert top("--count", "3").stdout.count("No trainer") == 3


def test_a_trainer_that_outruns_the_daemon_is_told_from_one_that_rests(start_daemon):
    start_daemon()
    dataset = gpufeed.publish("small", {"image": noise((8, 16, 16, 3))})
    with dataset.loader(4, device="cpu", transforms={"image": [T.Resize(512)]}) as batches:
        with draining(batches):
            verdict = rf"Process {os.getpid()} waits \d+% of the time for batches to be made"
            wait_until(lambda: re.search(verdict, top("--interval", "0.2").stdout), "it waits", 20)
        wait_until(lambda: "none is taking batches" in top().stdout, "it rests", 20)


def test_rates_are_of_the_interval_alone():
    before = status(100.0, loader(samples=1000, misses=1000, reading=50.0), bytes_read=0)
    after = status(102.0, loader(samples=1400, misses=1100, reading=50.02), bytes_read=2048)
    text = frame_between(before, after)
    assert "No trainer is waiting for data: batches are ready when they are wanted." in text
    assert "101 root cpu 200 75% 1% - train" in text
    assert "9 0 B 0 B 2.0 KiB 1.0 KiB train" in text
    assert "1.0 KiB 4.0 KiB [##### ] host" in text


@pytest.mark.parametrize(
    ("cause", "device", "dataset", "words"),
    [
        ("reading", "cpu", {"bytes_read": 100}, "storage. Its dataset is not cached yet"),
        ("reading", "cpu", {"bytes_read": 9000}, "storage. Its dataset does not fit"),
        ("reading", "cpu", {"bytes_read": 9000, "host_bytes": 1}, "storage. Its dataset is not"),
        ("decoding", "cpu", {"bytes_read": 100}, "the CPU to decode. Its dataset is not cached"),
        ("decoding", "cpu", {"bytes_read": 9000}, "the CPU to decode. Its dataset does not fit"),
        ("making", "cpu", {}, "batches to be made. Ask for smaller outputs, give the daemon"),
        ("making", "GPU-1", {}, "batches to be made. Ask for smaller outputs, or spread"),
        ("memory", "cpu", {}, "memory. There is no room for its batches"),
    ],
)
def test_each_cause_of_waiting_has_its_advice(cause, device, dataset, words):
    waits = {**dict.fromkeys(CAUSES, 0.1), cause: 0.9}
    before = status(1.0, loader(1), loader(2), loader(3))
    after = status(3.0, loader(1), loader(2, **{cause: 0.5}), loader(3, device=device, **waits))
    after["datasets"][0].update(dataset)
    text = frame_between(before, after)
    assert "Waiting for data: 2 of 3 loaders." in text
    assert f"Process 103 waits 60% of the time for {words}" in text.replace(", as does 1 more", "")
    assert ", as does 1 more." in text
    assert re.findall(r"(\d+) root", text) == ["103", "102", "101"]


@pytest.mark.parametrize(("uptime", "pid", "samples"), [(9.0, 8, 900), (1.0, 7, 900), (9.0, 7, 1)])
def test_counters_of_another_daemon_give_no_rate(uptime, pid, samples):
    after = status(uptime, loader(samples=samples, making=9.0), pid=pid)
    text = frame_between(status(5.0, loader(samples=500)), after)
    assert "Measuring..." in text
    assert "101 root cpu - - - - train" in text


def test_control_characters_are_spelled_out():
    name = "%s\033]0;title\a\n\x9b\u202e"
    report = status(1.0, loader(dataset=name), name=name)
    assert frame_between(report, report).count(r"%s\x1b]0;title\x07\x0a\xc2\x9b\xe2\x80\xae") == 2


@pytest.mark.parametrize(
    "flags", [("--interval", "0"), ("--interval", "nan"), ("--interval", "1,5"), ("--count", "-1")]
)
def test_a_bad_flag_is_named(flags):
    result = top(*flags)
    assert result.returncode == 2
    assert "{}: '{}' is not".format(*flags) in result.stderr


def test_with_no_daemon_it_says_so(daemon):
    result = top("--socket", str(daemon.folder / "none"))
    assert (result.returncode, result.stdout) == (1, "")
    assert "no daemon answers" in result.stderr


@pytest.mark.parametrize("how", [b"q", b"\x03", signal.SIGTERM])
def test_leaving_restores_the_terminal(how):
    with Terminal() as terminal:
        terminal.frame_with("MEMORY")
        assert not termios.tcgetattr(terminal.slave)[3] & termios.ECHO
        if isinstance(how, bytes):
            terminal.type(how)
        else:
            terminal.process.send_signal(how)
        terminal.assert_leaves()


def test_suspending_gives_the_terminal_back_meanwhile():
    with Terminal() as terminal:
        terminal.frame_with("MEMORY")
        terminal.type(b"\x1a")
        os.waitpid(terminal.process.pid, os.WUNTRACED)
        assert termios.tcgetattr(terminal.slave) == terminal.settings
        terminal.process.send_signal(signal.SIGCONT)
        wait_until(lambda: terminal.output().count(ENTER) == 2, "it is back", 20)
        terminal.type(b"q")
        terminal.assert_leaves()


def test_the_last_frame_of_a_count_stays():
    with Terminal("--count", "2") as terminal:
        terminal.assert_leaves()
        wait_until(lambda: "MEMORY" in terminal.output().rpartition(LEAVE)[2], "it prints", 20)


def test_frames_fit_the_terminal_as_it_changes(start_daemon):
    start_daemon()
    for number in range(30):
        gpufeed.publish("\u732b" * 40 + f"{number:02}", {"data": np.arange(3)})
    with Terminal(size=(20, 80)) as terminal:
        lines = terminal.frame_with(" more")
        shown = sum(bool(re.search(r"\.\.\.\u732b+\d\d$", line)) for line in lines)
        assert f"    and {30 - shown} more" in lines
        assert len(lines) == 20
        assert "MEMORY" in "".join(lines)
        assert max(map(columns, lines)) <= 80

        terminal.resize(4, 21)
        lines = terminal.frame_with("No trainer has a\r\nloader open.")
        assert len(lines) == 4
        assert max(map(columns, lines)) == 21


def test_it_outlives_the_daemon(start_daemon):
    first = start_daemon()
    with Terminal() as terminal:
        terminal.frame_with(f"process {first.process.pid},")
        first.kill()
        terminal.frame_with("Waiting for the daemon")
        second = start_daemon(socket_path=first.socket)
        terminal.frame_with(f"process {second.process.pid},")

        second.process.send_signal(signal.SIGSTOP)
        try:
            terminal.type(b"q")
            terminal.assert_leaves()
        finally:
            second.process.send_signal(signal.SIGCONT)
