"""One daemon has a tier on each GPU that is asked for, and one copy in the host for all."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import gpufeed
from caching import MIB, assert_epoch, budgets, load, rows, save, view, viewed_values
from gpufeed import _core
from gpufeed import transforms as T
from support import assert_same, epoch, save_scenes

pytestmark = pytest.mark.gpu

GPUS = ["cuda:0", "cuda:1"]


@pytest.fixture(autouse=True)
def _two_gpus():
    try:
        _core.find_device(GPUS[1])
    except gpufeed.Error:
        pytest.skip("there are fewer than two GPUs")


def used_gpus(daemon):
    return [gpu for gpu in daemon.status()["memory"]["devices"] if gpu["used"]]


@pytest.mark.parametrize("name", ["array.npy", "array.npy.gz"])
def test_each_gpu_gets_a_copy_of_what_is_read_once(tmp_path, start_daemon, name):
    daemon = start_daemon(*budgets("cuda", 128))
    path = save(tmp_path / name, rows(8))
    loaders = [gpufeed.open(path, device=gpu).loader(16, seed=int(gpu[-1])) for gpu in GPUS]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(assert_epoch, loaders, [rows(8)] * 2))
    entry = daemon.dataset(path)
    assert (entry["device_bytes"], entry["host_bytes"]) == (16 * MIB, 0)
    assert entry["file_bytes"] - 1024 < entry["bytes_read"] <= entry["file_bytes"]
    assert [gpu["used"] >= 8 * MIB for gpu in used_gpus(daemon)] == [True, True]


def test_what_overflows_the_gpus_is_in_the_host_once(tmp_path, start_daemon):
    daemon = start_daemon(*budgets("cuda", 16, host=128))
    path = save(tmp_path / "array.npy", rows(32))
    reports = [load(path, gpu) for gpu in GPUS]
    assert [report["device_bytes"] for report in reports] == [12 * MIB] * 2
    assert daemon.dataset(path)["host_bytes"] == 20 * MIB
    for gpu in GPUS:
        assert_epoch(gpufeed.open(path, device=gpu).loader(8), rows(32))
    assert daemon.dataset(path)["bytes_read"] == 32 * MIB


@pytest.mark.parametrize("gpu", GPUS)
def test_a_gpu_that_nobody_asks_for_is_not_started(tmp_path, start_daemon, gpu):
    daemon = start_daemon()
    path = save(tmp_path / "array.npy", rows(1))
    daemon.command("inspect", path)
    load(path, "cpu")
    assert "with a budget of" not in daemon.log()
    assert_epoch(gpufeed.open(path, device=gpu).loader(8), rows(1))
    (used,) = used_gpus(daemon)
    (line,) = (line for line in daemon.log().splitlines() if "with a budget of" in line)
    assert used["uuid"] in line


def test_a_full_gpu_evicts_nothing_from_the_other(tmp_path, start_daemon):
    daemon = start_daemon(*budgets("cuda", 16, host=128))
    old, new = (save(tmp_path / f"{seed}.npy", rows(8, seed)) for seed in range(2))
    for path, gpu in [(old, GPUS[0]), (old, GPUS[1]), (new, GPUS[0])]:
        load(path, gpu)
    assert daemon.dataset(old)["device_bytes"] == 8 * MIB
    assert load(old, GPUS[1])["device_bytes"] == daemon.dataset(old)["bytes_read"] == 8 * MIB


def test_data_that_is_published_on_one_gpu_serves_the_other(start_daemon):
    start_daemon()
    gpufeed.publish("digits", {"data": rows(4)}, device=GPUS[0])
    dataset = gpufeed.open("digits", device=GPUS[1])
    assert_epoch(dataset.loader(16), rows(4))
    mapped = view(dataset)
    assert mapped.__dlpack_device__()[1] == 1
    assert_same(viewed_values(mapped), rows(4))


def test_the_second_gpus_copy_of_published_data_gives_way(tmp_path, start_daemon):
    start_daemon(*budgets("cuda", 32))
    dataset = gpufeed.publish("digits", {"data": rows(20)}, device=GPUS[0])
    dataset.load(GPUS[1])
    path = save(tmp_path / "array.npy", rows(20, seed=1))
    assert load(path, GPUS[1])["device_bytes"] == 20 * MIB
    assert_epoch(dataset.loader(16, device=GPUS[1]), rows(20))


def test_both_gpus_make_the_same_crops(tmp_path, daemon):
    save_scenes(tmp_path, 20)
    transforms = {"image": [T.RandomResizedCrop(24)]}
    dataset = gpufeed.open(tmp_path)
    assert_same(
        *(epoch(dataset.loader(8, transforms=transforms, device=gpu), "image") for gpu in GPUS)
    )
    assert daemon.dataset(tmp_path)["bytes_read"] == daemon.dataset(tmp_path)["file_bytes"]
