"""A descriptor store's content as an archive, and the way back into a store on any machine.

As a program, it writes such an archive of today's daemon to a new file.
"""

import fcntl
import gzip
import io
import os
import signal
import struct
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import xxhash

import gpufeed
from manager import Manager
from support import PROGRAM, epoch, save_scenes

ROWS = np.arange(2400, dtype="<i2").reshape(12, 200) % 211
LABELS = np.arange(12, dtype="<i8") % 3
# More than the host's budget, so that it is unpacked into the cache folder.
LARGE_ROWS = np.broadcast_to(np.arange(160, dtype=np.uint8)[:, None], (160, 65_536))
FIELDS = {"large.npy.gz": "data", "rows.npy": "data", "photos": "image"}

# A record has its dataset's path after that path's length, so every folder here is equally long.
PLACEHOLDER = b"/".ljust(200, b"_")
# Where in a record of layout 3 these are: `origin` and `version`, and `owner` and `publisher`.
HASHES_OFFSET = 32
USER_OFFSET = 56


def make_folder(parent):
    folder = Path(f"{parent.resolve()}/".ljust(len(PLACEHOLDER), "_"))
    folder.mkdir()
    return folder


def flags(folder):
    return ["--host-memory", "8MiB", "--cache-dir", str(folder)]


def digest(*values):
    result = 0
    for value in values:
        content = os.fsencode(value) if isinstance(value, str) else struct.pack("<Q", value)
        result = xxhash.xxh3_64_intdigest(content, result)
    return result


def hashes(source):
    """Its `origin` and `version`, of paths and times that no archive can carry."""
    names = sorted(os.listdir(source)) if source.is_dir() else [""]
    files = {name: (source / name).stat() for name in names}
    changes = sum(status.st_ctime_ns for status in files.values()) % 2**64
    stamps = [part for name, s in files.items() for part in (name, s.st_size, s.st_mtime_ns)]
    return struct.pack("<QQ", digest(str(source)), digest(str(source), changes, *stamps))


def source_of(record, folder):
    """None for published data."""
    return next((folder / name for name in FIELDS if bytes(folder / name) in record), None)


def read_archive(path, part):
    with tarfile.open(path) as archive:
        return {
            member.name.removeprefix(f"{part}/"): archive.extractfile(member).read()
            for member in archive
            if member.name.startswith(f"{part}/")
        }


def fill_store(manager, keepsakes, folder):
    """With what the archive's daemon would have left, had it run as this user on these files."""
    for name, stored in keepsakes.items():
        content = bytearray(stored)
        if "." not in name:
            content = content.replace(PLACEHOLDER, bytes(folder))
            if source := source_of(content, folder):
                struct.pack_into("16s", content, HASHES_OFFSET, hashes(source))
            else:
                struct.pack_into("<Ii", content, USER_OFFSET, os.geteuid(), os.getpid())
        descriptor = os.memfd_create(name, os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        os.write(descriptor, content)
        fcntl.fcntl(descriptor, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
        manager.store[name] = descriptor


def collect(folder):
    np.save(folder / "rows.npy", ROWS)
    with gzip.GzipFile(folder / "large.npy.gz", "wb", mtime=0) as file:
        np.save(file, np.ascontiguousarray(LARGE_ROWS))
    # Five MCUs across make two runs.
    save_scenes(folder / "photos", 2, 24, 72)
    files = filter(Path.is_file, sorted(folder.rglob("*")))
    members = {f"files/{file.relative_to(folder)}": file.read_bytes() for file in files}

    manager = Manager(PROGRAM)
    manager.start(flags(folder))
    os.environ["GPUFEED_SOCKET"] = manager.socket
    try:
        gpufeed.publish("published", {"row": ROWS, "label": LABELS}, device="cpu")
        datasets = [gpufeed.open(folder / name, device="cpu") for name in FIELDS]
        for dataset, field in zip(datasets, FIELDS.values(), strict=True):
            with dataset.loader(1, prefetch=1) as loader:
                epoch(loader, field)
    finally:
        manager.end(signal.SIGKILL)
    for name, descriptor in manager.store.items():
        content = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        members[f"keepsakes/{name}"] = content.replace(bytes(folder), PLACEHOLDER)
    manager.close()
    return members


def write_archive(path):
    with tempfile.TemporaryDirectory() as parent, tarfile.open(path, "x:xz") as archive:
        for name, content in collect(make_folder(Path(parent))).items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    write_archive(sys.argv[1])
