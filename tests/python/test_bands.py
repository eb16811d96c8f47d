"""A chunk of many rows is decoded once, whichever tier has room for it."""

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_serves, noise, save_zarr

SMALL = ("--host-memory", "32M", "--device-memory", "16M")


@pytest.fixture
def store(tmp_path):
    """48 MiB, in bands of 16 rows that have two chunks each."""
    array = np.tile(noise((768, 64)), 1024)
    folder = save_zarr(tmp_path / "rows.zarr", array, (16, 1 << 15))
    return folder, array, sum(chunk.stat().st_size for chunk in folder.glob("[0-9]*"))


def test_single_rows_do_not_decode_their_chunk_again(store, daemon):
    folder, array, stored = store
    dataset = gpufeed.open(folder)
    for row in range(0, 768, 5):
        assert_same(dataset[row]["data"], array[row])
    assert daemon.dataset(folder)["bytes_read"] == stored


def test_what_fits_in_no_cache_goes_to_the_cache_folder(
    store, start_daemon, tmp_path, device, monkeypatch
):
    folder, array, _ = store
    monkeypatch.setenv("GPUFEED_NVCOMP", "0")
    daemon = start_daemon(*SMALL, "--cache-dir", tmp_path / "cache")
    dataset = gpufeed.open(folder, device=device)
    assert_serves(dataset, {"data": array}, device, batch_size=4)
    assert 0 < daemon.dataset(folder)["folder_bytes"] < array.nbytes
    for chunk in folder.glob("[0-9]*"):
        chunk.unlink()
    assert_serves(dataset, {"data": array}, device, batch_size=4)


@pytest.mark.parametrize("is_gone", [False, True])
def test_with_no_room_there_either_it_is_slow_but_right(store, start_daemon, tmp_path, is_gone):
    folder, array, _ = store
    daemon = start_daemon(*SMALL, "--cache-dir", tmp_path / "cache", "--cache-size", "3M")
    if is_gone:
        (tmp_path / "cache").rmdir()
    dataset = gpufeed.open(folder, device="cpu")
    assert_serves(dataset, {"data": array}, "cpu", batch_size=4)
    assert daemon.log().count("chunks are decoded for each of their rows") == 1
