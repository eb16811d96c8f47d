"""What the tests of the caches share."""

import gzip
import io
import os
import zipfile
from pathlib import Path

import numpy as np

import gpufeed
from support import assert_same, noise, wait_until

MIB = 1 << 20
ROW_BYTES = 1 << 15


def rows(mebibytes, seed=0):
    """Rows that all differ, and that compress quickly and well."""
    count = mebibytes * MIB // ROW_BYTES
    return np.tile(noise((count, 64), seed=seed), ROW_BYTES // 64)


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def save(path, array):
    """As an npy file, gzipped if the name says so."""
    content = npy_bytes(array)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def save_long_unpack(path):
    """A small gzip file of 2 GiB of zeros, which no test waits for the end of."""
    header = io.BytesIO()
    shape = (2048 * MIB // ROW_BYTES, ROW_BYTES)
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": shape}
    )
    path.write_bytes(gzip.compress(header.getvalue()) + gzip.compress(bytes(4 * MIB)) * 512)
    return path


def save_long_scan(path):
    """An npz with a hole of 256 GiB, whose checksum no test waits for."""
    header = io.BytesIO()
    size = 256 << 30
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (size // MIB, MIB)}
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.npy", header.getvalue())
        member = archive.getinfo("data.npy")
        member.file_size += size
        member.compress_size += size
        archive.start_dir += size
    return path


def budgets(device, mebibytes, host=None):
    """Flags for a budget on `device`. Beside a GPU the host has as much, unless `host` is given."""
    on_host = mebibytes if device == "cpu" or host is None else host
    return "--device-memory", f"{mebibytes}MiB", "--host-memory", f"{on_host}MiB"


def tier(device):
    """The key under which a report has the bytes on a device."""
    return "host_bytes" if device == "cpu" else "device_bytes"


def cached(daemon, name, key):
    """A dataset's bytes under a key of the status, which are 0 if the daemon has forgotten it."""
    return sum(entry[key] for entry in daemon.status()["datasets"] if entry["name"] == str(name))


def ledgers(daemon):
    memory = daemon.status()["memory"]
    return [memory["host"], memory["folder"], *memory["devices"]]


def assert_within_budgets(daemon):
    for ledger in ledgers(daemon):
        assert ledger["used"] <= ledger["budget"]


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def disk_bytes(daemon):
    """What the daemon has read that was not in the page cache."""
    words = Path(f"/proc/{daemon.process.pid}/io").read_text().split()
    return int(words[words.index("read_bytes:") + 1])


def open_files(daemon, folder):
    """The files under a folder that the daemon has open, removed ones included."""
    found = []
    for link in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
        try:
            found.append(os.readlink(link))
        except OSError:
            continue
    return [target for target in found if target.startswith(f"{folder}/")]


def holdings(daemon):
    """Memory in use on all devices, and the descriptors of shared memory and of connections."""
    return sum(ledger["used"] for ledger in ledgers(daemon)), descriptors(daemon)


def wait_for_holdings(daemon, before):
    def are_back():
        used, count = holdings(daemon)
        return used <= before[0] and count <= before[1] and not daemon.status()["loaders"]

    wait_until(are_back, f"the daemon holds no more than {before}", seconds=20)


def wait_until_idle(daemon):
    def is_idle():
        return not any(entry["in_use"] for entry in daemon.status()["datasets"])

    wait_until(is_idle, "no dataset is in use")


def load(path, device):
    """Leaves a source cached and closed."""
    with gpufeed.open(path, device=device) as dataset:
        return dataset.load()


def view(dataset, field="data"):
    """A field that is mapped for as long as it is referenced."""
    mapped = dataset[field]
    mapped.__dlpack__()
    return mapped


def viewed_values(mapped):
    """Through the mapping, where `numpy()` would ask the daemon for the rows."""
    return mapped._view().numpy()


def assert_batch(batch, array, field="data"):
    assert_same(batch[field].numpy(), array[batch.indices])


def assert_epoch(loader, array, field="data"):
    seen = []
    for batch in loader:
        assert_batch(batch, array, field)
        seen.extend(batch.indices)
    assert sorted(seen) == list(range(len(array)))
