"""A client as a process: importing, finding or starting a daemon, forks and interrupts."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import gpufeed
from support import PACKAGED_PROGRAM, interrupt_a_wait, run_python, start_python, wait_until

PREAMBLE = """
        import os, sys
        import numpy as np
        import gpufeed
"""


@pytest.fixture
def private_socket(monkeypatch):
    """Where a client starts this user's daemon, in a runtime folder that only this test has."""
    if os.path.exists("/run/gpufeed/gpufeed.sock"):
        pytest.skip("clients would use the system's daemon")
    with tempfile.TemporaryDirectory(prefix="gpufeed-test-") as folder:
        monkeypatch.delenv("GPUFEED_SOCKET")
        monkeypatch.delenv("SLURM_JOB_ID", raising=False)
        monkeypatch.setenv("XDG_RUNTIME_DIR", folder)
        yield Path(folder) / "gpufeed/gpufeed.sock"
        for socket in Path(folder).glob("gpufeed/*.sock"):
            subprocess.run([PACKAGED_PROGRAM, "stop", "--socket", socket], check=True)


def daemon_at(socket):
    command = [PACKAGED_PROGRAM, "status", "--json", "--socket", socket]
    return json.loads(subprocess.check_output(command))["pid"]


def test_importing_loads_no_framework_and_no_driver():
    code = """
        import sys
        import gpufeed
        print(*sys.modules, open("/proc/self/maps").read())
    """
    output = run_python(code)
    assert "gpufeed._core" in output.split()
    assert not {"torch", "cupy", "jax", "tensorflow", "keras", "PIL"} & set(output.split())
    assert "libcuda" not in output


def test_work_on_the_cpu_loads_no_driver():
    code = """
        dataset = gpufeed.open({"data": np.arange(9)}, device="cpu")
        print(len(list(dataset.loader(2))), dataset[0], open("/proc/self/maps").read())
    """
    output = run_python(PREAMBLE + code)
    assert output.startswith("5 ")
    assert "libcuda" not in output


def test_a_named_socket_without_a_daemon_is_an_error(private_socket, monkeypatch):
    named = private_socket.parents[1] / "named"
    monkeypatch.setenv("GPUFEED_SOCKET", str(named))
    with pytest.raises(gpufeed.DaemonError, match=f"no daemon answers at {named}.*gpufeed serve"):
        gpufeed.open("anything")
    assert list(named.parent.iterdir()) == []


def test_four_clients_at_once_start_one_daemon(private_socket):
    code = """
        print("ready", flush=True)
        sys.stdin.readline()
        dataset = gpufeed.publish("numbers", {"data": np.arange(9)}, device="cpu")
        print(dataset["data"].numpy().sum())
    """
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    clients = [start_python(PREAMBLE + code, **pipes) for _ in range(4)]
    for client in clients:
        assert client.stdout.readline() == "ready\n"
    for client in clients:
        print(file=client.stdin, flush=True)
    outputs, messages = zip(*(client.communicate() for client in clients), strict=True)
    assert outputs == ("36\n",) * 4
    (line,) = "".join(messages).splitlines()
    assert f"started a daemon at {private_socket}" in line
    assert len(gpufeed.open("numbers")) == 9


def test_a_started_daemon_inherits_nothing_of_its_client(private_socket, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = """
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.set_inheritable(os.open("private", os.O_CREAT | os.O_WRONLY), True)
        gpufeed.publish("numbers", {"data": np.arange(9)}, device="cpu")
    """
    run_python(PREAMBLE + code, cwd=tmp_path)
    daemon = daemon_at(private_socket)
    process = Path(f"/proc/{daemon}")
    assert os.getsid(daemon) != os.getsid(0)
    assert os.sched_getaffinity(daemon) >= os.sched_getaffinity(0)
    assert b"CUDA_VISIBLE_DEVICES" not in (process / "environ").read_bytes()
    held = [os.path.realpath(link) for link in [process / "cwd", *(process / "fd").iterdir()]]
    assert not any(path.startswith(str(tmp_path)) for path in held)


def test_a_slurm_job_has_a_daemon_of_its_own(private_socket, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "77")
    gpufeed.publish("numbers", {"data": np.arange(9)}, device="cpu")
    assert [path.name for path in private_socket.parent.glob("*.sock")] == ["job-77.sock"]


def test_a_client_starts_a_daemon_in_place_of_a_killed_one(
    private_socket, start_daemon, monkeypatch
):
    private_socket.parent.mkdir(mode=0o700)
    killed = start_daemon(socket_path=str(private_socket))
    killed.kill()
    monkeypatch.delenv("GPUFEED_SOCKET")
    assert len(gpufeed.publish("numbers", {"data": np.arange(9)}, device="cpu")) == 9
    assert daemon_at(private_socket) != killed.process.pid


def test_a_childs_exit_leaves_the_parents_loader_be(device):
    code = """
        loader = gpufeed.open({"data": np.arange(500)}, device=sys.argv[1]).loader(2, shuffle=False)
        batches = iter(loader)
        first = next(batches)
        if not os.fork():
            del first
            loader.close()
            sys.exit()
        print(os.wait()[1], sum(batch["data"].numpy().sum() for batch in [first, *batches]))
    """
    assert run_python(PREAMBLE + code, device).split() == ["0", str(sum(range(500)))]


def test_a_child_that_lives_on_does_not_hold_the_parents_lease(start_daemon, device):
    daemon = start_daemon()
    code = """
        loader = gpufeed.open({"data": np.arange(500)}, device=sys.argv[1]).loader(2)
        next(iter(loader))
        if os.fork():
            os._exit(0)
        sys.stdin.read()
        print("lived")
    """
    parent = start_python(PREAMBLE + code, device, stdin=subprocess.PIPE)
    assert parent.wait() == 0
    try:
        wait_until(lambda: not daemon.status()["datasets"], "the parent's arrays go", seconds=20)
    finally:
        output, _ = parent.communicate()
    assert output == "lived\n"


def test_an_inherited_loader_says_whose_it_is(device):
    code = """
        loader = gpufeed.open({"data": np.arange(9)}, device=sys.argv[1]).loader(2)
        if not os.fork():
            try:
                list(loader)
            except gpufeed.ArgumentError as error:
                print(error)
            sys.exit()
        os.wait()
    """
    assert "forked from; make one here" in run_python(PREAMBLE + code, device)


def test_an_inherited_dataset_works(tmp_path):
    np.save(tmp_path / "array.npy", np.arange(9))
    code = """
        dataset = gpufeed.open(sys.argv[1], device="cpu")
        if not os.fork():
            print(dataset[7]["data"], dataset.loader(9).peek()["data"].numpy().sum())
            sys.exit()
        print(os.wait()[1], dataset[8]["data"])
    """
    assert run_python(PREAMBLE + code, tmp_path / "array.npy").split() == ["7", "36", "0", "8"]


def test_a_client_exits_cleanly_with_everything_open(device):
    code = """
        dataset = gpufeed.open({"data": np.arange(500)}, device=sys.argv[1])
        batches = iter(dataset.loader(2))
        kept = [next(batches)["data"].__dlpack__(), dataset["data"].__dlpack__(), next(batches)]
        kept.append(kept)
    """
    assert run_python(PREAMBLE + code, device, stderr=subprocess.STDOUT) == ""


@pytest.mark.parametrize(
    "wait",
    ["for batch in batches: seen += list(batch.indices)", "gpufeed.open('numbers')", "dataset[0]"],
    ids=["batch", "open", "sample"],
)
def test_ctrl_c_interrupts_a_wait_and_loses_nothing(start_daemon, device, wait):
    daemon = start_daemon()
    code = f"""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dataset = gpufeed.publish("numbers", {{"data": np.arange(500)}}, device=sys.argv[1])
        batches = iter(dataset.loader(1, shuffle=False, prefetch=2))
        seen = list(next(batches).indices)
        print("ready", flush=True)
        sys.stdin.readline()
        try:
            print("waiting", flush=True)
            {wait}
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(seen + [batch.indices[0] for batch in batches] == list(range(500)))
    """
    client = start_python(PREAMBLE + code, device, stdin=subprocess.PIPE)
    assert client.stdout.readline() == "ready\n"
    interrupt_a_wait(client, daemon)
    assert client.communicate()[0] == "True\n"
