"""Chunked arrays that overflow a GPU stay compressed there, and give the same batches."""

import json

import numpy as np
import pytest

import gpufeed
from caching import MIB, assert_batch, assert_epoch, assert_within_budgets, budgets
from gpufeed import transforms as T
from support import assert_same, assert_says, noise, save_zarr, transformed

pytestmark = pytest.mark.gpu

# The host's budget, which decides the compressor.
HOSTS = {"LZ4": 256, "zstd": 16}


def ramps(dtype, row_elements, mebibytes=40):
    """Rows that suit no filter, the shuffle, and the delta with it, a hundred of each in turn."""
    dtype = np.dtype(dtype)
    count = mebibytes * MIB // (row_elements * dtype.itemsize)
    words = np.dtype(f"u{min(dtype.itemsize, 8)}")
    length = row_elements * dtype.itemsize // words.itemsize
    starts = noise((count, 1), words)
    kind = (np.arange(count) // 100 % 3)[:, None]
    places = np.arange(length).astype(words)
    repeating = starts + np.resize(noise(13, words), length)
    sparse = starts + (noise(length, "uint8") > 240)
    rising = starts + places * noise((count, 1), words, seed=1)
    return np.choose(kind, [repeating, sparse, rising]).view(dtype)


def inspect(daemon, folder):
    report = json.loads(daemon.command("inspect", folder, "--json"))
    return report["fields"][0]


@pytest.fixture
def start(start_daemon, tmp_path):
    def start(array, codec, chunk_rows=25):
        folder = save_zarr(tmp_path / "rows.zarr", array, (chunk_rows, array.shape[1]))
        daemon = start_daemon(*budgets("cuda", 48, HOSTS[codec]), "--cache-dir", tmp_path / "cache")
        if "no nvCOMP" in inspect(daemon, folder)["gpu_codec_reason"]:
            pytest.skip("nvCOMP is not installed")
        return daemon, folder

    return start


@pytest.mark.parametrize("codec", HOSTS)
@pytest.mark.parametrize(
    ("dtype", "row_elements"),
    [("uint8", 20_001), ("int16", 8192), ("uint32", 1027), ("int64", 4099)],
)
def test_all_of_it_fits_and_is_read_once(start, codec, dtype, row_elements):
    array = ramps(dtype, row_elements, mebibytes=52)
    daemon, folder = start(array, codec)
    assert inspect(daemon, folder)["gpu_codec"] == codec
    dataset = gpufeed.open(folder, device="cuda")
    with dataset.loader(32) as loader:
        assert_epoch(loader, array)
        for chunk in folder.glob("[0-9]*"):
            chunk.unlink()
        assert_epoch(loader, array)
    entry = daemon.dataset(folder)
    assert 0 < entry["device_bytes"] < array.nbytes / 3
    assert entry["host_bytes"] == entry["folder_bytes"] == 0
    assert_within_budgets(daemon)


def test_chunks_that_do_not_compress_lie_beside_those_that_do(start):
    array = ramps("uint16", 5000, mebibytes=64)
    array[1000:4500] = noise((3500, 5000), "uint16")
    daemon, folder = start(array, "LZ4")
    dataset = gpufeed.open(folder, device="cuda")
    with dataset.loader(32) as loader:
        assert_epoch(loader, array)
        assert_epoch(loader, array)
    assert daemon.dataset(folder)["host_bytes"] > 0
    assert_same(transformed(dataset, "cpu", []), array)


def test_a_band_that_the_host_has_no_room_to_compress_is_cached_as_it_is(start_daemon, tmp_path):
    array = np.tile(noise((2560, 64)), 256)
    folder = save_zarr(tmp_path / "rows.zarr", array, (640, 1024))
    daemon = start_daemon(*budgets("cuda", 48, 20), "--cache-dir", tmp_path / "cache")
    with gpufeed.open(folder, device="cuda").loader(4, shuffle=False) as loader:
        assert_batch(next(iter(loader)), array)
    assert "host's budget" in inspect(daemon, folder)["gpu_codec_reason"]


def test_transforms_and_views(start):
    array = ramps("int16", 6000)
    daemon, folder = start(array, "LZ4")
    dataset = gpufeed.open(folder, device="cuda")
    assert dataset.load()["device_bytes"] < array.nbytes / 3
    floats = transformed(dataset, "cuda", [T.ToDtype("float32")], batch_size=16)
    assert_same(floats, array.astype(np.float32))
    assert_same(dataset[7]["data"], array[7])
    with pytest.raises(BufferError) as caught:
        dataset["data"].__dlpack__()
    assert_says(caught, "caches it compressed", "--device-memory")
    assert "caches it compressed with LZ4, as" in daemon.command("inspect", folder)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: np.zeros((100, 4096), "uint8"), "it fits as it is"),
        (lambda: np.zeros((40_000, 512), "uint8"), "rows are too short"),
        (lambda: noise((3500, 4096)), "hardly compressed"),
        (lambda: np.zeros((4000, 4096), "uint8"), "no nvCOMP"),
    ],
)
def test_inspect_says_why_not(start_daemon, tmp_path, monkeypatch, make, reason):
    monkeypatch.setenv("GPUFEED_NVCOMP", "0")
    array = make()
    folder = save_zarr(tmp_path / "rows.zarr", array, (1000, array.shape[1]))
    field = inspect(start_daemon(*budgets("cuda", 16, 256)), folder)
    assert field["gpu_codec"] is None
    assert reason in field["gpu_codec_reason"]
