"""What the tests share beside their fixtures."""

import functools
import io
import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import textwrap
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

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

    def __init__(self, *flags, prefix=(), socket_path=None, program=PROGRAM):
        # Not under pytest's folder, whose paths are too long for a socket.
        self.folder = Path(tempfile.mkdtemp(prefix="gpufeed-test-"))
        self.socket = socket_path or str(self.folder / "socket")
        with (self.folder / "log").open("wb") as log:
            command = [*prefix, program, "serve", "--socket", self.socket, *flags]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        self._was_killed = False
        wait_until(self._listens, "the daemon listens")

    def _listens(self):
        assert self.process.poll() is None, self.log()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.socket) == 0

    def connect(self):
        """A bare connection, on which nothing has been said."""
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self.socket)
        connection.settimeout(60)
        return connection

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
        assert "simulated CUDA:" not in log, log
        assert "ThreadSanitizer" not in log, log

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()


def start_python(code, *arguments, **options):
    """Another client: a new interpreter that runs `code`, with its output piped."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def interrupt_a_wait(client, daemon):
    """Lets a client go on to a call that the stopped daemon cannot answer, and presses Ctrl-C."""
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        print(file=client.stdin, flush=True)
        assert client.stdout.readline() == "waiting\n"
        state = Path(f"/proc/{client.pid}/stat")
        wait_until(lambda: state.read_text().rpartition(")")[2].split()[0] == "S", "it sleeps")
        client.send_signal(signal.SIGINT)
        assert client.stdout.readline() == "interrupted\n"
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def run_python(code, *arguments, **options):
    process = start_python(code, *arguments, **options)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output


def epoch(loader, field):
    """One field of a whole epoch, on the host."""
    return np.concatenate([batch[field].numpy() for batch in loader])


def token_of(dataset):
    """What names it in requests. A Reference begins with that, after a byte of tag."""
    return int.from_bytes(gpufeed._core.reference(dataset._open_handle())[1:9], "little")


def address_of(array: gpufeed.Array):
    return array._layout()[0]


def noise(shape, dtype="uint8", seed=0):
    """Random values, all finite, from the whole range of an integer type."""
    generator = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    if dtype.kind == "b":
        return generator.random(shape) < 0.5
    values = generator.normal(0, 100, shape)
    if dtype.kind == "c":
        values = values + 1j * generator.normal(0, 100, shape)
    return values.astype(dtype)


def scene(height, width, seed=0):
    """Waves of colour with some grain. It compresses as a photograph does."""
    generator = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width][..., None]
    across, down, phase = generator.uniform(0.03, 0.5, (3, 3))
    waves = 128 + 120 * np.sin(x * across + 20 * phase) * np.cos(y * down)
    return (waves + generator.normal(0, 4, waves.shape)).clip(0, 255).astype(np.uint8)


def zipped(members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def save_jpeg(path, pixels, mode="RGB", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).convert(mode).save(path, "JPEG", **options)
    return path


def save_scenes(folder, count, height=60, width=80):
    """A folder of different images of one size. Returns their paths, which are in sorted order."""
    return [
        save_jpeg(folder / f"{number:04}.jpg", scene(height, width, number))
        for number in range(count)
    ]


def save_megatron(stem, sequences, code):
    sizes = np.array([len(sequence) for sequence in sequences], np.int32)
    offsets = (np.cumsum(sizes, dtype=np.int64) - sizes) * sequences[0].itemsize
    documents = np.arange(len(sequences) + 1, dtype=np.int64)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, len(sizes), len(documents))
    stem.with_suffix(".idx").write_bytes(
        header + sizes.tobytes() + offsets.tobytes() + documents.tobytes()
    )
    np.concatenate(sequences).tofile(stem.with_suffix(".bin"))


def save_zarr(folder, array, chunks):
    """An array as a Zarr 2 store, for tests that should not wait for that package to load."""
    folder.mkdir()
    description = {"zarr_format": 2, "shape": array.shape, "chunks": chunks, "order": "C"}
    coding = {"dtype": array.dtype.str, "compressor": {"id": "zlib"}, "filters": None}
    (folder / ".zarray").write_text(json.dumps({**description, **coding, "fill_value": 0}))
    padded = np.pad(array, [(0, lacking) for lacking in np.negative(array.shape) % chunks])
    for place in np.ndindex(*np.floor_divide(padded.shape, chunks)):
        corner = np.multiply(place, chunks)
        chunk = padded[tuple(map(slice, corner, corner + chunks))]
        (folder / ".".join(map(str, place))).write_bytes(zlib.compress(chunk.tobytes(), 1))
    return folder


def save_nifti(path, volume):
    """One of (x, y, z, channel), for tests that run where nibabel is not installed."""
    code = {"uint8": 2, "int16": 4, "int32": 8, "float32": 16}[volume.dtype.name]
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 4, *volume.shape, 1, 1, 1)
    struct.pack_into("<2h2x9f", header, 70, code, 8 * volume.itemsize, *[1] * 8, len(header))
    header[344:347] = b"n+1"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(header + volume.tobytes("F"))
    return path


def pillow_pixels(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB"))


def samples(dataset, device, chain=(), field="image", **options):
    """A field's samples in stored order, one batch each, since their shapes may differ."""
    transforms = {field: chain}
    with dataset.loader(
        1, shuffle=False, device=device, transforms=transforms, **options
    ) as loader:
        return [batch[field].numpy()[0] for batch in loader]


def transformed(dataset, device, chain, field="data", batch_size=64, **options):
    """A whole field in stored order, after a chain of transforms."""
    options = {"shuffle": False, "device": device, "transforms": {field: chain}, **options}
    with dataset.loader(batch_size, **options) as loader:
        return epoch(loader, field)


def assert_same(actual, expected, what=""):
    """Equal in shape, type and values. NumPy's own check would broadcast and convert."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, what
    assert actual.dtype == expected.dtype.newbyteorder("="), what
    if not np.array_equal(actual, expected):
        np.testing.assert_array_equal(actual, expected, err_msg=str(what))


def assert_near(actual, expected, most, mean=None, what=""):
    """No element differs by more than `most`. A NaN fails."""
    assert actual.shape == expected.shape, what
    errors = np.abs(actual.astype(np.float64) - expected)
    assert errors.max() <= most, what
    assert mean is None or errors.mean() < mean, what


def assert_says(caught, *phrases):
    """The message of an error that pytest.raises caught has all of the phrases."""
    for phrase in phrases:
        assert str(phrase) in str(caught.value), f"{phrase!r} is not in: {caught.value}"


def assert_serves(dataset, expected, device, batch_size=7):
    """A shuffled epoch holds each row of `expected`, a dict of arrays, once."""
    assert list(dataset.fields) == list(expected)
    seen = []
    with dataset.loader(batch_size, device=device) as loader:
        for batch in loader:
            seen.extend(batch.indices)
            for name, array in expected.items():
                assert_same(batch[name].numpy(), array[batch.indices], name)
    assert sorted(seen) == list(range(len(next(iter(expected.values())))))
