"""Arrays that cannot be read a row at a time are unpacked once, into the caches or to storage."""

import gzip
import itertools
import os
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpufeed
from caching import (
    MIB,
    assert_batch,
    assert_epoch,
    budgets,
    cached,
    load,
    npy_bytes,
    open_files,
    rows,
    save,
    save_long_unpack,
    tier,
    view,
    viewed_values,
)
from support import (
    PROGRAM,
    assert_same,
    assert_says,
    assert_serves,
    noise,
    start_python,
    wait_until,
)

# With these, VALUES fits in no cache, nor in the GPU's and the host's together.
TIGHT = ("--host-memory", "8MiB", "--device-memory", "8MiB")
ROOMY = ("--host-memory", "128MiB", "--device-memory", "128MiB")

# An odd number of rows, so that the last chunk and the last band are short.
VALUES = np.tile(noise((3301, 3, 20), "int32"), 17)
BIG_ENDIAN = VALUES.astype(">i4")


def records():
    array = np.zeros(len(VALUES), [("label", ">i2"), ("data", ">i4", VALUES.shape[1:])])
    array["label"] = np.arange(len(VALUES))
    array["data"] = VALUES
    return array


def gzipped(content):
    return lambda file: file.write(gzip.compress(content(), 1))


WRITERS = {
    "gzip.npy.gz": gzipped(lambda: npy_bytes(VALUES)),
    "big-endian.npy.gz": gzipped(lambda: npy_bytes(BIG_ENDIAN)),
    "records.npy.gz": gzipped(lambda: npy_bytes(records())),
    "gzip.idx.gz": gzipped(
        lambda: struct.pack(">xxBB3I", 12, 3, *VALUES.shape) + BIG_ENDIAN.tobytes()
    ),
    "compressed.npz": lambda file: np.savez_compressed(file, data=VALUES),
    "fortran.npy": lambda file: np.save(file, np.asfortranarray(VALUES)),
    "fortran.npz": lambda file: np.savez_compressed(file, data=np.asfortranarray(VALUES)),
    "fortran-big-endian.npy.gz": gzipped(lambda: npy_bytes(np.asfortranarray(BIG_ENDIAN))),
}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """Gives the path of the file of that name in WRITERS."""
    folder = tmp_path_factory.mktemp("packed")

    def write(name):
        if not (folder / name).exists():
            with (folder / name).open("wb") as file:
                WRITERS[name](file)
        return folder / name

    return write


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache folder"


@pytest.fixture
def start_tight(start_daemon, folder):
    return lambda size="1GiB": start_daemon(*TIGHT, "--cache-dir", folder, "--cache-size", size)


def folder_used(daemon):
    return daemon.status()["memory"]["folder"]["used"]


@pytest.mark.parametrize("name", WRITERS)
def test_an_array_that_fits_is_unpacked_once_into_the_cache(
    written, start_daemon, folder, device, name
):
    daemon = start_daemon(*ROOMY, "--cache-dir", folder)
    path = written(name)
    dataset = gpufeed.open(path, fields=["data"], device=device)
    for _ in range(2):
        assert_serves(dataset, {"data": VALUES}, device, batch_size=100)
    entry = daemon.dataset(path)
    assert entry[tier(device)] >= VALUES.nbytes
    assert entry["file_bytes"] - 1024 < entry["bytes_read"] <= entry["file_bytes"]
    assert folder_used(daemon) == 0


@pytest.mark.parametrize("name", WRITERS)
def test_an_array_that_does_not_fit_is_unpacked_once_to_storage(
    written, start_tight, tmp_path, device, name
):
    daemon = start_tight()
    path = tmp_path / name
    path.write_bytes(written(name).read_bytes())
    dataset = gpufeed.open(path, fields=["data"], device=device)
    assert_same(dataset[-1]["data"], VALUES[-1])
    # Nothing more may be needed of it.
    path.unlink()
    assert_serves(dataset, {"data": VALUES}, device, batch_size=50)
    assert daemon.dataset(path)["folder_bytes"] == folder_used(daemon) == VALUES.nbytes
    assert daemon.log().count("was unpacked into") == 1


def test_each_member_of_records_goes_where_it_fits(written, start_tight, device):
    daemon = start_tight()
    expected = {"label": np.arange(len(VALUES), dtype=np.int16), "data": VALUES}
    assert_serves(gpufeed.open(written("records.npy.gz"), device=device), expected, device, 50)
    assert folder_used(daemon) == VALUES.nbytes


def test_arrays_that_fit_alone_but_not_together_are_all_served(tmp_path, start_daemon, device):
    start_daemon(*budgets(device, 16, host=8), "--cache-dir", tmp_path)
    arrays = {name: rows(7, seed) for seed, name in enumerate("abc")}
    np.savez_compressed(tmp_path / "three.npz", **arrays)
    assert_serves(gpufeed.open(tmp_path / "three.npz", device=device), arrays, device)


def test_trainers_that_start_together_share_one_unpacking(written, start_daemon, device):
    daemon = start_daemon(*ROOMY)
    path = written("gzip.npy.gz")
    loaders = [gpufeed.open(path, device=device).loader(20, seed=seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for batch in pool.map(lambda loader: loader.peek(), loaders):
            assert_batch(batch, VALUES)
    assert daemon.dataset(path)["bytes_read"] == path.stat().st_size


def test_a_compressed_array_has_a_view(written, device):
    mapped = view(gpufeed.open(written("fortran.npz"), device=device))
    assert_same(viewed_values(mapped), VALUES)


@pytest.mark.gpu
def test_an_array_is_unpacked_across_the_gpu_and_the_host(written, start_daemon):
    daemon = start_daemon(*budgets("cuda", 12, host=64))
    path = written("gzip.npy.gz")
    assert_epoch(gpufeed.open(path, device="cuda").loader(50), VALUES)
    entry = daemon.dataset(path)
    assert entry["device_bytes"] > 0
    assert entry["host_bytes"] > 0
    assert (entry["folder_bytes"], entry["bytes_read"]) == (0, entry["file_bytes"])


@pytest.mark.parametrize("cache_size", ["1GiB", "1MiB"])
def test_a_late_trainer_does_not_end_one_whose_data_was_unpacked_into_the_cache(
    tmp_path, start_daemon, folder, cache_size
):
    start_daemon("--host-memory", "32MiB", "--cache-dir", folder, "--cache-size", cache_size)
    array = rows(20)
    first = gpufeed.open(save(tmp_path / "first.npy.gz", array), device="cpu").loader(4, prefetch=1)
    assert_epoch(first, array)
    late = gpufeed.open(save(tmp_path / "late.npy", array), device="cpu").loader(200)
    try:
        assert_epoch(late, array)
    except gpufeed.BudgetError:
        # With nowhere to put the first one's data, it is the latecomer who must be refused.
        assert cache_size == "1MiB"
    assert_epoch(first, array)


def test_arrays_in_use_do_not_all_count_on_the_same_room_in_the_folder(
    tmp_path, start_daemon, folder
):
    start_daemon("--host-memory", "96MiB", "--cache-dir", folder, "--cache-size", "30MiB")
    paths = [save(tmp_path / f"{seed}.npy.gz", rows(14, seed)) for seed in range(3)]
    loaders = [gpufeed.open(path, device="cpu").loader(8, prefetch=1) for path in paths]
    for loader in loaders:
        loader.peek()
    with pytest.raises(gpufeed.BudgetError):
        gpufeed.publish("late", {"data": rows(62)}, device="cpu")
    for seed, loader in enumerate(loaders):
        assert_epoch(loader, rows(14, seed))


def test_an_array_that_the_folder_cannot_take_has_a_cache_in_use_give_way(
    tmp_path, start_daemon, folder
):
    start_daemon("--host-memory", "64MiB", "--cache-dir", folder, "--cache-size", "1MiB")
    first = gpufeed.open(save(tmp_path / "first.npy", rows(60)), device="cpu").loader(8)
    assert_epoch(first, rows(60))
    late = gpufeed.open(save(tmp_path / "late.npy.gz", rows(14, 1)), device="cpu")
    assert_epoch(late.loader(8), rows(14, 1))
    assert_epoch(first, rows(60))


def test_trainers_that_start_together_share_out_the_cache_and_the_folder(
    tmp_path, start_daemon, folder
):
    start_daemon("--host-memory", "64MiB", "--cache-dir", folder, "--cache-size", "52MiB")
    for seed in range(3):
        np.savez_compressed(tmp_path / f"{seed}.npz", one=rows(12, seed), other=rows(12, 9))
    datasets = [gpufeed.open(tmp_path / f"{seed}.npz", device="cpu") for seed in range(3)]
    loaders = [dataset.loader(1, prefetch=2) for dataset in datasets]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda seed: assert_epoch(loaders[seed], rows(12, seed), "one"), range(3)))


def test_fields_do_not_both_count_on_the_same_room_in_the_cache(tmp_path, start_daemon, folder):
    daemon = start_daemon("--host-memory", "32MiB", "--cache-dir", folder, "--cache-size", "20MiB")
    np.savez_compressed(tmp_path / "two.npz", one=rows(14), other=rows(14, 1))
    assert_epoch(gpufeed.open(tmp_path / "two.npz", device="cpu").loader(8), rows(14, 1), "other")
    assert folder_used(daemon) == 14 * MIB


# ---- The cache folder ----


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    folder = tmp_path_factory.mktemp("three")
    return [save(folder / f"{seed}.npy.gz", rows(8, seed)) for seed in range(3)]


def spooled_mebibytes(daemon, paths):
    return [cached(daemon, path, "folder_bytes") / MIB for path in paths]


def test_a_full_folder_lets_the_oldest_idle_array_go(start_tight, three, folder):
    daemon = start_tight("20MiB")
    datasets = [gpufeed.open(path, device="cpu") for path in three]
    for index in [0, 1, 0, 2]:
        datasets[index].load()
    assert spooled_mebibytes(daemon, three) == [8, 0, 8]
    assert len(open_files(daemon, folder)) == 2
    assert_epoch(datasets[1].loader(8), rows(8, 1))


def test_a_folder_that_is_full_of_arrays_in_use_refuses_another(start_tight, three):
    daemon = start_tight("12MiB")
    first = gpufeed.open(three[0], device="cpu").loader(8)
    first.peek()
    second = gpufeed.open(three[1], device="cpu").loader(8)
    with pytest.raises(gpufeed.BudgetError) as caught:
        second.peek()
    assert_says(caught, three[1], "8.0 MiB is needed", "--cache-size")
    assert_epoch(first, rows(8, 0))

    first.close()
    wait_until(lambda: not daemon.dataset(three[0])["in_use"], "the first is idle")
    assert_epoch(second, rows(8, 1))


def test_an_array_that_the_folder_cannot_take_evicts_nothing_from_it(start_tight, three, written):
    daemon = start_tight("20MiB")
    with gpufeed.open(three[0], device="cpu").loader(1) as busy:
        busy.peek()
        load(three[1], "cpu")
        with pytest.raises(gpufeed.BudgetError, match="--cache-size"):
            load(written("gzip.npy.gz"), "cpu")
        assert spooled_mebibytes(daemon, three) == [8, 8, 0]


def test_dropping_an_array_frees_its_place_in_the_folder(start_tight, three, folder):
    daemon = start_tight()
    load(three[0], "cpu")
    assert folder_used(daemon) == 8 * MIB
    gpufeed.drop(three[0])
    wait_until(lambda: not folder_used(daemon), "the folder is free")
    assert open_files(daemon, folder) == []


def test_a_killed_daemon_leaves_nothing_in_the_folder(start_tight, three, folder):
    daemon = start_tight()
    load(three[0], "cpu")
    assert len(open_files(daemon, folder)) == 1
    daemon.kill()
    assert os.listdir(folder) == []


def test_a_named_folder_that_cannot_be_made_stops_the_daemon_from_starting(tmp_path, daemon):
    (tmp_path / "file").touch()
    for unusable in [tmp_path / "file/folder", tmp_path / "file"]:
        # The socket is taken, so that a daemon that accepts the folder ends too.
        command = [PROGRAM, "serve", "--socket", daemon.socket, "--cache-dir", unusable]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode != 0
        assert f"cannot use the cache folder {unusable}" in result.stderr


def test_an_unusable_default_folder_fails_only_what_needs_it(
    tmp_path, start_daemon, monkeypatch, three
):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    start_daemon(*TIGHT)
    with pytest.raises(gpufeed.BudgetError) as caught:
        load(three[0], "cpu")
    assert_says(caught, three[0], tmp_path / "file/gpufeed", "--cache-dir")
    small = save(tmp_path / "small.npy.gz", rows(1))
    assert_epoch(gpufeed.open(small, device="cpu").loader(8), rows(1))


def test_a_folder_that_has_gone_is_an_error_until_it_is_back(start_tight, three, folder):
    daemon = start_tight()
    folder.rmdir()
    loader = gpufeed.open(three[0], device="cpu").loader(8)
    with pytest.raises(gpufeed.BudgetError) as caught:
        next(iter(loader))
    assert_says(caught, folder, "No such file", "--cache-dir")
    assert folder_used(daemon) == 0
    folder.mkdir()
    assert_epoch(loader, rows(8, 0))


# ---- Damage, and clients that go ----


def damage(path, content, how):
    """All the rows still inflate, except of a file that is cut."""
    content = bytearray(content)
    if how == "cut":
        del content[-1000:]
    elif path.suffix == ".gz":
        content[-8] ^= 1
    else:
        content[14] ^= 1
        content[content.rindex(b"PK\1\2") + 16] ^= 1
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("flags", [ROOMY, TIGHT], ids=["cached", "on-storage"])
@pytest.mark.parametrize(
    ("name", "how"), [("gzip.npy.gz", "sum"), ("gzip.npy.gz", "cut"), ("fortran.npz", "sum")]
)
def test_a_damaged_stream_serves_nothing(
    tmp_path, written, start_daemon, folder, device, flags, name, how
):
    daemon = start_daemon(*flags, "--cache-dir", folder)
    path = damage(tmp_path / name, written(name).read_bytes(), how)
    dataset = gpufeed.open(path, device=device)
    for read in [dataset.loader(4, shuffle=False).peek, lambda: dataset[0]]:
        with pytest.raises(gpufeed.DataError) as caught:
            read()
        assert_says(caught, path, "'data'")
    assert dataset.load()["bad_count"] == len(VALUES)
    assert daemon.dataset(path)["bytes_read"] <= path.stat().st_size
    assert folder_used(daemon) == 0


def test_a_file_that_changes_before_it_is_unpacked_is_an_error(tmp_path):
    path = save(tmp_path / "array.npy.gz", rows(1))
    dataset = gpufeed.open(path, device="cpu")
    save(path, rows(2))
    with pytest.raises(gpufeed.DataError, match="changed since the dataset was opened"):
        dataset[0]


def test_a_file_that_was_away_is_unpacked_once_it_is_back(tmp_path):
    path = save(tmp_path / "array.npy.gz", rows(1))
    dataset = gpufeed.open(path, device="cpu")
    path.rename(tmp_path / "away")
    with pytest.raises(gpufeed.NotFoundError):
        dataset[0]
    (tmp_path / "away").rename(path)
    assert_epoch(dataset.loader(8), rows(1))


@pytest.mark.parametrize("wait", ["load()", "loader(1).peek()"])
def test_unpacking_ends_when_its_client_goes(tmp_path, start_tight, folder, wait):
    daemon = start_tight("4GiB")
    path = save_long_unpack(tmp_path / "long.npy.gz")
    client = start_python(f"import gpufeed; gpufeed.open({str(path)!r}, device='cpu').{wait}")
    wait_until(lambda: open_files(daemon, folder), "it is being unpacked")
    client.kill()
    client.communicate()
    wait_until(lambda: not folder_used(daemon), "the folder is free")
    assert "was unpacked into" not in daemon.log()


def test_unpacking_goes_on_for_the_client_that_stays(written, start_tight):
    daemon = start_tight()
    dataset = gpufeed.open(written("fortran.npz"), device="cpu")
    stays = dataset.loader(4, seed=1)
    code = "import gpufeed, sys; gpufeed.open(sys.argv[1], device='cpu').load(); input()"
    client = start_python(code, written("fortran.npz"), stdin=subprocess.PIPE)
    wait_until(lambda: folder_used(daemon), "it is being unpacked")
    client.kill()
    client.communicate()
    for batch in itertools.islice(stays, 3):
        assert_batch(batch, VALUES)
    assert daemon.log().count("was unpacked into") == 1
