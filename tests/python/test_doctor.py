"""`gpufeed doctor` names each fault, and exits with 1 only for one that stops gpufeed."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from scripted_daemon import scripted_daemon
from support import PROGRAM, gpu_is_simulated

PRIVATE = ["unshare", "--map-root-user", "--mount"]
PERMISSION, VERSION = 3, 9

# A seccomp filter that answers io_uring_setup, call 425 everywhere, with an errno value.
REFUSE_RINGS = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 425), (6, 0, 0, 0x50000 | int(sys.argv[1])),
         (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0
assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def doctor(*flags, prefix=(), **variables):
    """The report. Its exit status must agree with it."""
    result = subprocess.run(
        [*prefix, PROGRAM, "doctor", *map(str, flags)],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    lines = result.stdout.splitlines()
    assert lines, result.stderr
    assert all(re.match(r"(ok|note|warning|FAULT) +[\w ]+: ", line) for line in lines)
    assert result.returncode == any(line.startswith("FAULT") for line in lines), result.stderr
    assert not result.stderr
    return re.sub(" +", " ", result.stdout)


@pytest.fixture(scope="module")
def after():
    """Makes a prefix that runs a script among private mounts, with nothing in /run."""
    if subprocess.run([*PRIVATE, "true"], capture_output=True, check=False).returncode:
        pytest.skip("private namespaces are not allowed")
    start = "mount -t tmpfs none /run"
    return lambda script: [*PRIVATE, "sh", "-ec", f'{start}\n{script}\nexec "$@"', "sh"]


def leave_stale_socket(path):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))


def test_a_healthy_machine_passes(daemon):
    report = doctor()
    assert "FAULT" not in report
    assert f"ok socket: clients use {daemon.socket}, where process {daemon.process.pid} " in report
    assert "open files: " in report
    assert "locked memory: " in report


@pytest.mark.gpu
def test_each_gpu_is_tried():
    assert re.search(r"^ok GPU 0: .*; the kernels load$", doctor(), re.MULTILINE)
    report = doctor(CUDA_VISIBLE_DEVICES="")
    assert "note driver: no GPU is visible, and CUDA_VISIBLE_DEVICES is ''" in report
    assert "FAULT" not in report


@pytest.mark.skipif(not gpu_is_simulated(), reason="a real GPU cannot be told to")
def test_a_gpu_without_descriptors_is_a_warning():
    report = doctor(GPUFEED_SIMULATED_NO_DESCRIPTORS="1")
    assert "warning GPU 0: Simulated GPU cannot export memory as descriptors" in report


def test_an_old_driver_is_a_fault(tmp_path):
    mathematics = re.search(r"/\S+/libm\.so\.6", Path("/proc/self/maps").read_text())[0]
    (tmp_path / "libcuda.so.1").symlink_to(mathematics)
    report = doctor(LD_LIBRARY_PATH=str(tmp_path))
    assert "FAULT driver: the NVIDIA driver has no cuInit; install one for CUDA 12" in report


CARD = "mkdir -p $card; echo 0x10de > $card/vendor; echo 0x030200 > $card/class"
MODULE = "mkdir /sys/module/nvidia; echo 580.1 > /sys/module/nvidia/version"


@pytest.mark.parametrize(
    ("script", "has_library", "line"),
    [
        ("", False, "note driver: no NVIDIA GPU was found"),
        (CARD, False, "warning driver: there is an NVIDIA GPU, but its driver is not loaded"),
        (MODULE, False, "warning driver: the kernel's module is loaded, but libcuda.so.1 is"),
        (MODULE, True, "warning device nodes: /dev/nvidiactl is missing; run `nvidia-modprobe"),
        (f"{MODULE}; touch /dev/nvidiactl", True, "device nodes: /dev/nvidia-uvm is missing"),
    ],
    ids=["nothing", "card", "module", "library", "one node"],
)
def test_a_missing_gpu_is_explained(after, tmp_path, monkeypatch, script, has_library, line):
    if has_library and not gpu_is_simulated():
        pytest.skip("it takes the simulated driver")
    if not has_library:
        (tmp_path / "libcuda.so.1").touch()
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    empty = "for folder in /sys/bus /sys/module /dev; do mount -t tmpfs none $folder; done"
    prefix = after(f"{empty}; card=/sys/bus/pci/devices/0\n{script}")
    report = doctor(prefix=prefix, GPUFEED_SIMULATED_GPUS="0")
    assert line in report
    assert "FAULT" not in report


@pytest.mark.parametrize(
    ("number", "line"),
    [
        (1, "warning io_uring: it is refused (Operation not permitted), so files are read with"),
        (12, "warning locked memory: 64.0 KiB is too little for io_uring"),
    ],
)
def test_refused_rings_are_a_warning(number, line):
    prefix = ["prlimit", "--memlock=65536", sys.executable, "-c", REFUSE_RINGS, str(number)]
    assert line in doctor(prefix=prefix)


@pytest.mark.parametrize(
    ("limit", "line"),
    [
        ("--nofile=1024", "warning open files: the hard limit is 1024,"),
        ("--nofile=100", "FAULT open files: the hard limit is 100,"),
        ("--fsize=1048576", "warning file size: it is limited to 1.0 MiB"),
        (f"--as={1 << 50}", "warning address space: it is limited to 1.0 PiB"),
    ],
)
def test_a_low_limit_is_named(limit, line):
    assert line in doctor(prefix=["prlimit", limit])


def test_a_named_socket_must_answer(start_daemon):
    path = start_daemon().folder / "other\033"
    shown = str(path).replace("\033", r"\x1b")
    assert f"FAULT socket: {shown} is not there;" in doctor("--socket", path)
    assert not path.exists()
    path.touch()
    assert f"FAULT socket: {shown} is not a socket;" in doctor("--socket", path)
    path.unlink()
    leave_stale_socket(path)
    assert f"FAULT socket: {shown} was left by a daemon that is gone;" in doctor("--socket", path)


def test_a_socket_may_be_closed_to_the_user():
    without_rights = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    with scripted_daemon() as path:
        Path(path).chmod(0)
        report = doctor("--socket", path, prefix=without_rights)
    assert f"FAULT socket: {path} is closed to this user;" in report


def test_a_stopped_daemon_is_not_waited_for(start_daemon):
    process = start_daemon().process
    process.send_signal(signal.SIGSTOP)
    try:
        assert "has not answered in 2 seconds; it is stopped or stuck" in doctor()
    finally:
        process.send_signal(signal.SIGCONT)


def test_another_release_is_a_fault_only_if_it_refuses():
    with scripted_daemon({"version": "99.0"}) as path:
        report = doctor("--socket", path)
    assert "note version: the daemon is 99.0 and this is" in report
    assert "FAULT" not in report
    with scripted_daemon(refusal=(VERSION, "upgrade the older one")) as path:
        assert f"FAULT socket: {path}: upgrade the older one" in doctor("--socket", path)


def test_the_default_sockets_are_tried_as_a_client_would(after, daemon, monkeypatch):
    monkeypatch.delenv("GPUFEED_SOCKET")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", "/run/own")
    system, own = "/run/gpufeed/gpufeed.sock", "/run/own/gpufeed/gpufeed.sock"

    def with_links(**links):
        steps = [f"ln -s {shlex.quote(path)} ${name}" for name, path in links.items()]
        start = f"system={system}; own={own}; umask 77; mkdir -p /run/gpufeed /run/own/gpufeed"
        return doctor(prefix=after("\n".join([start, *steps])))

    assert f"ok socket: no daemon is running; the first client starts one at {own}" in with_links()
    assert f"ok socket: clients use {system}," in with_links(system=daemon.socket)
    with scripted_daemon(refusal=(PERMISSION, "not for you")) as path:
        report = with_links(system=path, own=daemon.socket)
    assert f"warning socket: {system}: not for you\nok socket: clients use {own}," in report
    with scripted_daemon(refusal=(VERSION, "too old")) as path:
        report = with_links(system=path, own=daemon.socket)
    assert report.endswith(f"FAULT socket: {system}: too old\n")
