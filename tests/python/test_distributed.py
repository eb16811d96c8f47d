"""The examples for several processes. A "node" is a process tree with a daemon of its own."""

import contextlib
import gzip
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import Daemon, wait_until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
# Two ranks of 50 end each split with a step in which one has nothing but padding.
TRAINING, VALIDATION, BATCH = 4_030, 1_010, 50
STEPS = 41
SAVED_STEP = 25

pytestmark = [
    pytest.mark.skipif(not FASHION_MNIST.is_dir(), reason="dataset-fashion-mnist is not installed"),
    pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed"),
]

# Runs distributed.py as it is, noting each training batch and keeping the first checkpoint.
WATCHER = f"""
import json, os, runpy, shutil
import gpufeed

make_loader = gpufeed.Dataset.loader
steps = []

def note(batch):
    if len(steps) == {SAVED_STEP} and os.environ["RANK"] == "0":
        shutil.copy("state.pt", "early.pt")
    steps.append(batch.indices[batch.valid].tolist())
    return batch

def make_watched_loader(dataset, *arguments, **options):
    loader = make_loader(dataset, *arguments, **options)
    return loader.map(note) if len(dataset) == {TRAINING} else loader

gpufeed.Dataset.loader = make_watched_loader
runpy.run_path({str(EXAMPLES / "distributed.py")!r}, run_name="__main__")
with open(f"steps-{{os.environ['RANK']}}.json", "w") as file:
    json.dump(steps, file)
"""

# Runs a command where there is no network but loopback. The ioctl is SIOCSIFFLAGS, with IFF_UP.
ISOLATED = [
    *("unshare", "--map-root-user", "--net", sys.executable, "-c"),
    """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))
os.execvp(sys.argv[1], sys.argv[1:])
""",
]

SLURM_MOCKS = {
    "scontrol": """
        [[ $* == "show hostnames $SLURM_JOB_NODELIST" ]]
        printf '127.0.0.1\\n127.0.0.2\\n'
    """,
    "srun": """
        while [[ $1 != bash ]]; do shift; done
        for node in 0 1; do
            SLURM_NODEID=$node SLURM_PROCID=$node SLURM_NTASKS=2 SLURM_GPUS_ON_NODE=1 "$@" &
            tasks+=($!)
        done
        for task in "${tasks[@]}"; do wait "$task" || status=$?; done
        exit "${status:-0}"
    """,
    # The real command, with a last look at each daemon.
    "gpufeed": """
        if [[ $1 == stop ]]; then
            "$PYTHON" -m gpufeed status --json >"$RECORDS/status-$SLURM_NODEID.json"
        fi
        exec "$PYTHON" -m gpufeed "$@"
    """,
    "torchrun": 'exec "$PYTHON" -m torch.distributed.run "$@"',
}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The start of each of Fashion-MNIST's files."""
    folder = tmp_path_factory.mktemp("data")
    for path in FASHION_MNIST.glob("*.gz"):
        count = TRAINING if path.name.startswith("train") else VALIDATION
        shape_size, sample_size = (8, 784) if "images" in path.name else (0, 1)
        with gzip.open(path) as file:
            whole = file.read(8 + shape_size + count * sample_size)
        cut = whole[:4] + count.to_bytes(4, "big") + whole[8:]
        (folder / path.name).write_bytes(gzip.compress(cut, 1))
    return folder


@pytest.fixture(scope="module", autouse=True)
def _environment():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        # PyTorch looks up the names of its peers' addresses, for which no name server is needed.
        patch.setenv("RES_OPTIONS", "attempts:0")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


def on_cpu(**variables):
    """Two ranks would need two GPUs."""
    return {**os.environ, "CUDA_VISIBLE_DEVICES": "", **variables}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def size_of(data):
    return sum(path.stat().st_size for path in data.iterdir())


def total(status, key):
    return sum(dataset[key] for dataset in status["datasets"])


def validations(output):
    """The loss and the correct samples after each epoch, which must have judged every sample."""
    lines = re.findall(r"epoch (\d+): validation loss ([\d.]+), (\d+) of (\d+) correct", output)
    assert {int(count) for *_, count in lines} == {VALIDATION}, output
    return {int(epoch): (float(loss), int(correct)) for epoch, loss, correct, _ in lines}


def torchrun(folder, data, nodes):
    """Trains for two epochs with a rank on each node, and one size of global batch."""
    (folder / "watcher.py").write_text(WATCHER)
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = ["watcher.py", f"--data={data}", f"--batch-size={2 * BATCH // nodes}"]
    script += ["--checkpoint=state.pt", f"--save-every={SAVED_STEP}"]
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(Daemon()) for _ in range(nodes)]
        processes = []
        for node, daemon in enumerate(daemons):
            command = [*launcher, f"--node-rank={node}", *script]
            variables = on_cpu(GPUFEED_SOCKET=daemon.socket)
            process = subprocess.Popen(
                command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.terminate)
        output = "".join(process.communicate()[0] for process in processes)
        assert [process.returncode for process in processes] == [0] * nodes, output
        statuses = [daemon.status() for daemon in daemons]
    ranks = [json.loads((folder / f"steps-{rank}.json").read_text()) for rank in range(nodes)]
    return SimpleNamespace(
        statuses=statuses,
        ranks=ranks,
        steps=[sorted(row for part in step for row in part) for step in zip(*ranks, strict=True)],
        validations=validations(output),
    )


def test_two_nodes_share_each_epoch_and_one_resumes_their_work(data, tmp_path):
    two_nodes = torchrun(tmp_path, data, 2)
    assert [total(status, "bytes_read") for status in two_nodes.statuses] == [size_of(data)] * 2
    assert [len(steps) for steps in two_nodes.ranks] == [2 * STEPS] * 2
    first, second = two_nodes.steps[:STEPS], two_nodes.steps[STEPS:]
    for epoch in (first, second):
        assert sorted(row for step in epoch for row in step) == list(range(TRAINING))
    assert first != second
    assert two_nodes.validations[2][0] < two_nodes.validations[1][0]
    assert two_nodes.validations[2][1] > 0.7 * VALIDATION

    (tmp_path / "early.pt").replace(tmp_path / "state.pt")
    resumed = torchrun(tmp_path, data, 1)
    assert resumed.steps == two_nodes.steps[SAVED_STEP:]
    # One rank has no padding, so these agree only if two ranks gave theirs no weight.
    for epoch, (loss, correct) in two_nodes.validations.items():
        assert resumed.validations[epoch] == (pytest.approx(loss, abs=1e-4), correct)


def submit(folder, *arguments, **replacements):
    """Runs the Slurm script on two mock nodes. Returns its result and each daemon's last status."""
    for name, body in {**SLURM_MOCKS, **replacements}.items():
        (folder / name).write_text(f"#!/usr/bin/env bash\nset -e\n{body}\n")
        (folder / name).chmod(0o755)
    variables = on_cpu(
        PATH=f"{folder}:{os.environ['PATH']}",
        PYTHON=sys.executable,
        RECORDS=str(folder),
        MASTER_PORT=free_port(),
        SLURM_JOB_ID="1",
        SLURM_JOB_NODELIST="127.0.0.[1-2]",
        SLURM_JOB_NUM_NODES="2",
        SLURM_CPUS_PER_TASK="1",
    )
    command = ["bash", EXAMPLES / "distributed.sbatch", *arguments]
    result = subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, text=True)
    statuses = [json.loads((folder / f"status-{node}.json").read_text()) for node in (0, 1)]
    for status in statuses:
        assert not Path(status["socket"]).parent.exists()
        wait_until(lambda pid=status["pid"]: has_ended(pid), "the node's daemon has ended")
    return result, statuses


def has_ended(pid):
    try:
        # That of a zombie is empty, and a container may have nothing that reaps them.
        return not Path(f"/proc/{pid}/cmdline").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_the_slurm_script_trains_with_a_daemon_on_each_node(data, tmp_path):
    checkpoint = tmp_path / "with a space.pt"
    result, statuses = submit(tmp_path, "--data", data, "--checkpoint", checkpoint)
    assert result.returncode == 0
    # Nodes that had not met would each have a rank 0 to report.
    assert result.stdout.count("epoch 2:") == 1
    assert validations(result.stdout)[2][1] > 0.7 * VALIDATION
    assert checkpoint.exists()
    assert statuses[0]["pid"] != statuses[1]["pid"]
    assert [total(status, "bytes_read") for status in statuses] == [size_of(data)] * 2


def test_the_slurm_script_fails_with_its_trainers_and_stops_its_daemons(tmp_path):
    result, _ = submit(tmp_path, torchrun="exit 7")
    assert result.returncode == 7


@pytest.mark.skipif(not find_spec("ray"), reason="ray is not installed")
def test_ray_workers_share_each_epoch(data, start_daemon, tmp_path):
    if subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("Ray is only run in a network namespace, and none can be made")
    daemon = start_daemon()
    # Without this file, Ray asks the clouds' metadata services where it is, even with no stats.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    # Not under pytest's folder, whose paths are too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        variables = on_cpu(
            HOME=str(tmp_path),
            RAY_TMPDIR=folder,
            RAY_USAGE_STATS_ENABLED="0",
            # On any system, this binds Ray to loopback, and stops its search for a route out.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            RAY_OVERRIDE_RESOURCES=json.dumps({"CPU": 2, "GPU": 0}),
        )
        command = [*ISOLATED, sys.executable, EXAMPLES / "distributed_ray.py", f"--data={data}"]
        output = subprocess.check_output(command, env=variables, text=True)

    first, second = map(int, re.findall(r"trained on (\d+) samples", output))
    assert first + second == 2 * TRAINING
    assert abs(first - second) <= 2 * 128
    ((correct, count),) = re.findall(r"(\d+) of (\d+) correct", output)
    assert int(count) == VALIDATION
    assert int(correct) > 0.7 * VALIDATION
    assert total(daemon.status(), "bytes_read") == size_of(data)


@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.real_gpu)], indirect=True
)
def test_a_sweep_learns_from_one_copy_that_was_read_once(data, start_daemon, device):
    daemon = start_daemon()
    command = [sys.executable, EXAMPLES / "sweep.py", f"--data={data}", f"--device={device}"]
    *trainers, cache = subprocess.check_output([*command, "--stagger=0.2"], text=True).splitlines()

    assert len(trainers) == 8
    for line in trainers:
        assert float(re.search(rf"([\d.]+)% test accuracy on {device}", line)[1]) > 70
    gpu, host, read, files = map(int, re.findall(r"\d+", cache.replace(",", "")))
    status = daemon.status()
    assert read == files == size_of(data) == total(status, "bytes_read")
    assert (gpu, host) == (total(status, "device_bytes"), total(status, "host_bytes"))

    used, unused = (gpu, host) if device == "cuda" else (host, gpu)
    one_copy = (TRAINING + VALIDATION) * 785
    # A GPU maps memory in pages of 2 MiB, and there are four files.
    rounding = 4 * (2**21 if device == "cuda" else os.sysconf("SC_PAGE_SIZE"))
    assert one_copy <= used <= one_copy + rounding
    assert unused == 0
