"""Short rows served as they are stored, which the daemon plans by the batch or the chunk."""

import numpy as np
import pytest
import zarr

import gpufeed
from support import assert_same, noise

ROWS = 50_000
BATCH_SIZE = 2048
ORDERS = {
    "stored": np.arange(ROWS),
    "late": np.arange(ROWS // 2 + 1, ROWS),
    "backwards": np.arange(ROWS)[::-1],
    "strided": np.arange(0, ROWS, 3),
    "one swap": np.r_[:5000, 5001, 5000, 5002:ROWS],
    "twice": np.r_[:3000, :3000, 40_000:ROWS],
}


@pytest.fixture(scope="module")
def data():
    """With chunks of different lengths."""
    return {"wide": noise((ROWS, 15), "float32"), "odd": noise((ROWS, 7)), "y": np.arange(ROWS)}


def assert_epochs(loader, data, order):
    """The first finds its rows missing from the device, and the second does not."""
    for _ in range(2):
        drawn = []
        for batch in loader:
            rows = batch["y"].numpy()
            for name, array in data.items():
                assert_same(batch[name].numpy(), array[rows])
            assert_same(batch.indices[batch.valid], rows[batch.valid])
            drawn.append(rows[batch.valid])
        assert_same(np.concatenate(drawn), order)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("home", ["file", "host"])
def test_rows_in_any_order(tmp_path, publish, data, device, home, order):
    np.savez(tmp_path / "rows.npz", **data)
    dataset = gpufeed.open(tmp_path / "rows.npz") if home == "file" else publish(data, device="cpu")
    loader = dataset.subset(ORDERS[order]).loader(BATCH_SIZE, shuffle=False, device=device)
    assert_epochs(loader, data, ORDERS[order])


def test_a_ranks_padded_share(publish, data, device):
    dataset = publish(data, device="cpu")
    loader = dataset.loader(BATCH_SIZE, shuffle=False, shard=(1, 5), device=device)
    assert_epochs(loader, data, np.flatnonzero(np.arange(ROWS) // BATCH_SIZE % 5 == 1))


@pytest.mark.parametrize("budget", [6, 9])
def test_fields_that_fit_apart_but_not_together(start_daemon, tmp_path, device, budget):
    start_daemon("--host-memory", f"{2 * budget}MiB", "--device-memory", f"{4 * budget}MiB")
    rows = 100_000
    data = {name: noise((rows, 100), seed=ord(name)) for name in "abc"} | {"y": np.arange(rows)}
    np.savez(tmp_path / "rows.npz", **data)
    loader = gpufeed.open(tmp_path / "rows.npz").loader(1024, shuffle=False, device=device)
    assert_epochs(loader, data, np.arange(rows))


@pytest.fixture
def damaged(tmp_path):
    """Rows 9000 to 11,999 cannot be read."""
    zarr.create_array(tmp_path, data=np.arange(ROWS), chunks=(3000,))
    (tmp_path / "c" / "3").write_bytes(b"not zstd")
    return gpufeed.open(tmp_path)


def test_a_bad_chunk_fails_its_own_batch(damaged, device):
    batches = iter(damaged.loader(BATCH_SIZE, shuffle=False, device=device))
    for first in range(0, 4 * BATCH_SIZE, BATCH_SIZE):
        assert_same(next(batches)["data"].numpy(), np.arange(first, first + BATCH_SIZE))
    with pytest.raises(gpufeed.DataError, match="c/3"):
        next(batches)


def test_each_row_of_a_bad_chunk_has_a_stand_in(damaged, device):
    loader = damaged.loader(BATCH_SIZE, shuffle=False, on_error="skip", device=device)
    with pytest.warns(UserWarning, match="c/3"):
        batches = [(batch["data"].numpy(), batch.valid) for batch in loader]
    values, valid = map(np.concatenate, zip(*batches, strict=True))
    good = np.r_[:9000, 12_000:ROWS]
    assert_same(np.flatnonzero(valid), good)
    assert_same(values[valid], good)
    assert np.isin(values, good).all()


def test_each_chunk_of_each_field_is_one_miss(start_daemon, tmp_path, device):
    daemon = start_daemon()
    # Four chunks each.
    np.savez(tmp_path / "rows.npz", **{name: noise((16_384, 64)) for name in "abc"})
    loader = gpufeed.open(tmp_path / "rows.npz").loader(16_384, shuffle=False, device=device)
    assert len(list(loader)) == 1
    assert daemon.status()["loaders"][0]["misses"] == 12
