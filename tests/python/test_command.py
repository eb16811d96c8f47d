"""The gpufeed command: serve, status and stop."""

import json
import os
import signal
import stat
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import gpufeed
from support import PROGRAM, assert_serves, noise, save_scenes, wait_until

SHIPPED_CONFIG = Path(__file__).parents[2] / "config/gpufeed.yaml"
ARRAYS = {"data": noise((100, 1000))}


def run(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, timeout=60)


def test_status_as_json(tmp_path, start_daemon, device):
    daemon = start_daemon("--host-memory", "512MiB", "--device-memory", "256MiB")
    np.save(tmp_path / "array.npy", ARRAYS["data"])
    loader = gpufeed.open(tmp_path / "array.npy", device=device).loader(25)
    assert len(list(loader)) == 4

    status = json.loads(run("status", "--json").stdout)
    assert status["pid"] == daemon.process.pid
    host, gpus = status["memory"]["host"], status["memory"]["devices"]
    assert host["budget"] == 512 << 20
    assert all(gpu["budget"] == 256 << 20 and gpu["uuid"].startswith("GPU-") for gpu in gpus)
    (dataset,) = status["datasets"]
    assert dataset["name"] == str(tmp_path / "array.npy")
    assert (dataset["samples"], dataset["bytes_read"]) == (100, 100_000)
    cached = dataset["host_bytes" if device == "cpu" else "device_bytes"]
    assert cached >= 100_000
    (entry,) = status["loaders"]
    assert (entry["pid"], entry["batch_size"]) == (os.getpid(), 25)
    used = host["used"] if device == "cpu" else sum(gpu["used"] for gpu in gpus)
    assert used >= cached + loader.stats()["slot_bytes"]


def test_status_as_a_table(start_daemon):
    daemon = start_daemon("--host-memory", "512MiB")
    with gpufeed.publish("digits", ARRAYS, device="cpu").loader(25):
        lines = run("status").stdout.splitlines()
    assert f"process {daemon.process.pid}, at {daemon.socket}" in lines[0]
    assert any(line.endswith("512.0 MiB  host") for line in lines)
    dataset, loader = (line.split() for line in lines if line.endswith("digits"))
    assert dataset[0] == "100"
    assert loader[:3] == [str(os.getpid()), "cpu", "25"]


def test_names_stay_text_in_the_status_and_the_log(tmp_path, start_daemon):
    daemon = start_daemon()
    folder = tmp_path / os.fsdecode('\x1b[2J"%s%n\n\u009b\u202egröße'.encode() + b"\xff")
    save_scenes(folder, 1)
    with gpufeed.open(folder, device="cpu").loader(1):
        table = daemon.command("status")
        (entry,) = daemon.status()["datasets"]
    assert entry["name"].isprintable()
    assert '[2J"%s%n' in entry["name"]
    assert "größe" in entry["name"]
    assert table.count(entry["name"]) == 2
    assert all(line.isprintable() for line in (table + daemon.log()).split("\n"))


def test_stop_returns_once_the_socket_is_free(start_daemon):
    daemon = start_daemon()
    assert run("stop").returncode == 0
    assert not os.path.exists(daemon.socket)
    assert daemon.process.wait(timeout=60) == 0


@pytest.mark.parametrize("command", ["status", "stop"])
def test_without_a_daemon_a_command_fails_and_starts_none(daemon, command):
    socket = daemon.folder / "absent"
    result = run(command, "--socket", socket)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"no daemon answers at {socket}" in result.stderr
    assert not socket.exists()


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "usage: gpufeed COMMAND"),
        (["start"], "no command 'start'"),
        (["--socket", "here", "status"], "options go after the command"),
        (["serve", "--memory", "1G"], "no option '--memory'; it has --config FILE, --check,"),
        (["serve", "--host", "1G"], "no option '--host'"),
        (["serve", "--config", "--check"], "--config needs a value; write --config FILE"),
        (["serve", "--socket="], "--socket needs a value"),
        (["serve", "--cache-dir=~/cache"], "did not expand '~/cache'; write $HOME"),
        (["drop"], "usage: gpufeed drop NAME"),
        (["drop", "--", "-my", "-data"], "takes one NAME, and '-data' is a second"),
        (["inspect", "data", "--option", "gray"], "write KEY=VALUE"),
        (["serve", "extra"], "'extra'"),
        (["serve", "--threads"], "--threads needs a value"),
        (["serve", "--threads", "0"], "--threads: '0'"),
        (["serve", "--threads", "-1"], "--threads: '-1'"),
        (["serve", "--idle-exit", "soon"], "--idle-exit: 'soon'"),
        (["serve", "--device-memory", "lots"], "--device-memory: 'lots' is not a size"),
        *(
            (["serve", "--host-memory", size], f"--host-memory: '{size}' is not a size")
            for size in ["-1G", "101%", "8X", "nan", "0x10", "1,5G", "99999999999T"]
        ),
        *(
            (["serve", "--host-memory", size], f"--host-memory: '{size}' has no unit; write it")
            for size in ["32", "0.5", "64000"]
        ),
        (["serve", "--socket", "/" + "s" * 200], "at most 107 bytes"),
        (["status", "--json=yes"], "--json takes no value"),
        (["status", "-json"], "'-json'"),
    ],
    ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "",
)
def test_a_bad_command_line_is_explained(arguments, phrase):
    result = run(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert phrase in result.stderr


def test_help_lists_the_commands_and_their_flags():
    assert all(word in run("--help").stdout for word in ["serve", "status", "stop"])
    text = run("serve", "--help").stdout
    assert all(
        flag in text for flag in ["--socket", "--device-memory", "--host-memory", "--threads"]
    )
    assert "--revivable" not in text
    assert run("help").stdout == run("--help").stdout


def test_output_that_cannot_be_written_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([PROGRAM, "status"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 1
    assert "No space left on device" in result.stderr


@pytest.mark.parametrize(("source", "files"), [("~/a.npy", 1), ("~/*.npy", 2)])
def test_a_quoted_source_may_begin_at_home(tmp_path, monkeypatch, source, files):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "ab":
        np.save(tmp_path / name, np.zeros(3))
    assert json.loads(run("inspect", "--json", source).stdout)["files"] == files


@pytest.mark.parametrize(
    ("operands", "phrase"),
    [
        (["train/**/*.jpg"], "are for the shell to expand; leave out the quotes"),
        (["shard-{00..99}.tar"], "are for the shell to expand; leave out the quotes"),
        (["train", "mode=gray"], "no file 'mode=gray'; for an option, put --option before it"),
    ],
)
def test_a_source_that_would_be_misread_is_explained(operands, phrase):
    result = run("load", *operands)
    assert result.returncode == 1
    assert phrase in result.stderr


def test_the_package_runs_the_command():
    command = [sys.executable, "-m", "gpufeed", "--version"]
    assert subprocess.check_output(command, text=True) == f"gpufeed {gpufeed.__version__}\n"


@pytest.mark.parametrize(
    ("size", "expected"),
    [("512MiB", 512 << 20), ("8G", 8 << 30), ("1.5 gib", 3 << 29), ("100000000", 100_000_000)],
)
def test_sizes_read_as_people_write_them(start_daemon, size, expected):
    assert start_daemon("--host-memory", size).status()["memory"]["host"]["budget"] == expected


def test_a_budget_past_the_machines_memory_is_warned_of():
    check = ("serve", "--check", "--config", SHIPPED_CONFIG, "--host-memory")
    assert "the host budget of 1.0 PiB is more than this machine's" in run(*check, "1P").stderr
    assert run(*check, "100%").stderr == ""


def test_the_default_budget_is_a_quarter(start_daemon):
    quarter = start_daemon().status()["memory"]["host"]["budget"]
    half = start_daemon("--host-memory", "50%").status()["memory"]["host"]["budget"]
    assert 0 < half <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
    assert quarter == half // 2


def test_the_socket_is_its_users_alone(daemon):
    assert stat.S_IMODE(os.stat(daemon.socket).st_mode) == 0o600


def test_a_second_daemon_leaves_the_socket_to_the_first(daemon):
    result = run("serve")
    assert result.returncode != 0
    assert f"a daemon already serves {daemon.socket}" in result.stderr
    assert f"`gpufeed stop --socket {daemon.socket}`" in result.stderr
    assert daemon.status()["pid"] == daemon.process.pid


def test_a_file_in_the_sockets_place_is_kept(daemon):
    path = daemon.folder / "notes"
    path.write_text("precious")
    result = run("serve", "--socket", path)
    assert result.returncode == 1
    assert "is not a socket" in result.stderr
    assert path.read_text() == "precious"
    assert not path.with_suffix(".lock").exists()


@pytest.mark.parametrize("flags", [[], ["--detach"]], ids=str)
def test_a_socket_needs_its_folder(daemon, flags):
    result = run("serve", "--socket", daemon.folder / "absent/socket", *flags)
    assert result.returncode == 1
    assert "No such file or directory; give --socket a path in an existing" in result.stderr


def test_a_killed_daemons_socket_is_taken_over(start_daemon):
    killed = start_daemon()
    killed.kill()
    with pytest.raises(gpufeed.DaemonError, match="no daemon answers"):
        gpufeed.open("anything")
    start_daemon(socket_path=killed.socket)
    assert_serves(gpufeed.publish("anything", ARRAYS, device="cpu"), ARRAYS, "cpu")


def test_a_signal_is_obeyed_as_soon_as_there_is_a_socket():
    for _ in range(10):
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/socket"
            with subprocess.Popen([PROGRAM, "serve", "--socket", path]) as process:
                # With no pause, which would give it time to catch up.
                while not os.path.exists(path):
                    assert process.poll() is None
                process.terminate()
            assert (process.returncode, os.path.exists(path)) == (0, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda number: number.name)
def test_a_signal_ends_the_daemon_cleanly_amid_work(tmp_path, start_daemon, device, number):
    daemon = start_daemon()
    dataset = gpufeed.open(save_scenes(tmp_path, 4) * 500, device=device)
    loaders = [dataset.loader(50, seed=seed) for seed in range(3)]
    for loader in loaders:
        next(iter(loader))
    daemon.process.send_signal(number)
    assert daemon.process.wait(timeout=60) == 0, daemon.log()
    assert not os.path.exists(daemon.socket)
    with pytest.raises(ConnectionError, match=daemon.socket):
        dataset[0]


def test_an_idle_daemon_leaves_only_after_its_last_client(start_daemon):
    daemon = start_daemon("--idle-exit", "1")
    with daemon.connect():
        time.sleep(1.5)
        assert daemon.process.poll() is None
    wait_until(lambda: daemon.process.poll() == 0, "the daemon leaves")
    assert not os.path.exists(daemon.socket)
