"""load, inspect and drop, on the command line and in Python."""

import json
import os
import subprocess

import numpy as np
import pytest

import gpufeed
from caching import (
    MIB,
    assert_epoch,
    budgets,
    cached,
    ledgers,
    load,
    rows,
    save,
    tier,
    view,
    viewed_values,
)
from support import PROGRAM, assert_same, assert_says, noise, save_scenes, wait_until

ODD_NAME = os.fsdecode('\x1b[2J"%s%n\n\u009b\u202egröße'.encode() + b"\xff")
ON_CPU = ("--option", "device=cpu")


def run(*arguments, **options):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, **options)


def output_of(*arguments, **options):
    result = run(*arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report_of(*arguments):
    return json.loads(output_of(*arguments, "--json"))


def names_in(daemon):
    return [entry["name"] for entry in daemon.status()["datasets"]]


def assert_printable(text):
    assert all(line.isprintable() for line in text.split("\n"))


@pytest.fixture
def path(tmp_path):
    return save(tmp_path / "array.npy", rows(4))


@pytest.fixture
def spoiled(tmp_path):
    """Six images, of which the second and the fifth are bad."""
    paths = save_scenes(tmp_path / "images", 6)
    paths[1].write_bytes(b"not an image")
    paths[4].write_bytes(paths[4].read_bytes()[:900])
    return tmp_path / "images"


# ---- load ----


def test_load_fills_the_cache_for_later_trainers(path, daemon, device):
    where = "in host memory" if device == "cpu" else "on the GPU"
    assert output_of("load", path, "--option", f"device={device}") == f"4.0 MiB {where}\n"
    assert daemon.dataset(path)["bytes_read"] == 4 * MIB
    assert_epoch(gpufeed.open(path, device=device).loader(16), rows(4))
    assert daemon.dataset(path)["bytes_read"] == 4 * MIB


def test_the_command_and_python_give_one_report(path, device):
    expected = {"device_bytes": 0, "host_bytes": 0, "storage_bytes": 0, "bad_count": 0, "bad": []}
    expected[tier(device)] = 4 * MIB
    assert load(path, device) == expected
    assert report_of("load", path, "--option", f"device={device}") == expected


def test_load_says_what_stays_on_storage(tmp_path, start_daemon, device):
    start_daemon(*budgets(device, 16))
    report = load(save(tmp_path / "large.npy", rows(30)), device)
    assert 8 * MIB <= report[tier(device)] <= 12 * MIB
    assert report["device_bytes"] + report["host_bytes"] + report["storage_bytes"] == 30 * MIB


def test_load_takes_only_the_chosen_fields(tmp_path):
    np.savez(tmp_path / "three.npz", a=rows(1), b=rows(2), c=rows(1))
    report = report_of("load", tmp_path / "three.npz", *ON_CPU, "--option", "fields=a,c")
    assert report["host_bytes"] == 2 * MIB


def test_a_subset_loads_only_what_it_needs(path, daemon):
    report = gpufeed.open(path, device="cpu").subset(range(32, 64)).load()
    assert (report["host_bytes"], report["storage_bytes"]) == (MIB, 3 * MIB)
    assert daemon.dataset(path)["bytes_read"] == MIB


@pytest.mark.gpu
def test_load_takes_another_device_than_the_datasets(path):
    assert gpufeed.open(path, device="cuda").load("cpu")["host_bytes"] == 4 * MIB


def test_load_lists_bad_samples_and_fails(spoiled):
    result = run("load", spoiled, *ON_CPU)
    first, second, count, where = result.stdout.splitlines()
    assert result.returncode == 1
    assert first.startswith(f"sample 1: {spoiled}/0001.jpg: ")
    assert second.startswith(f"sample 4: {spoiled}/0004.jpg: ")
    assert count == "2 bad samples"
    assert "in host memory" in where


def test_python_gets_bad_samples_by_their_rows_as_opened(spoiled, device):
    report = gpufeed.open(spoiled, device=device).subset([5, 4, 3]).load()
    assert (report["bad_count"], [bad["index"] for bad in report["bad"]]) == (1, [4])
    assert "0004.jpg" in report["bad"][0]["error"]


def test_a_bad_sample_that_a_subset_repeats_is_one_bad_sample(spoiled):
    report = gpufeed.open(spoiled, device="cpu").subset([1, 4, 1, 1]).load()
    assert (report["bad_count"], [bad["index"] for bad in report["bad"]]) == (2, [1, 4])


def test_there_are_never_more_bad_samples_than_samples(tmp_path):
    np.savez(tmp_path / "two.npz", a=rows(1), b=rows(1))
    dataset = gpufeed.open(tmp_path / "two.npz", device="cpu")
    (tmp_path / "two.npz").unlink()
    assert dataset.load()["bad_count"] == len(dataset)


def test_load_takes_a_pattern_expanded_or_not(tmp_path, start_daemon):
    daemon = start_daemon()
    paths = save_scenes(tmp_path, 3)
    output_of("load", *paths, *ON_CPU)
    output_of("load", "*.jpg", *ON_CPU, cwd=tmp_path)
    load(paths, "cpu")
    (entry,) = daemon.status()["datasets"]
    assert entry["bytes_read"] == entry["file_bytes"]


def test_python_refuses_what_cannot_be_loaded(path):
    dataset = gpufeed.open(path, device="cpu")
    with pytest.raises(gpufeed.ArgumentError, match="no samples"):
        dataset.subset([]).load()
    with pytest.raises(gpufeed.ArgumentError, match="tpu"):
        dataset.load("tpu")
    dataset.close()
    with pytest.raises(gpufeed.ArgumentError, match="closed"):
        dataset.load()


# ---- inspect ----


def test_inspect_describes_an_array_without_reading_it(path, daemon):
    assert output_of("inspect", path, *ON_CPU).splitlines() == [
        f"source   {path}",
        "format   npy",
        "files    1 of 4.0 MiB in all, and 0 ignored",
        "field    data: 128 samples of uint8 (32768), 4.0 MiB",
        "size     about 4.0 MiB when cached",
        "fits     yes: 4.0 MiB in host memory",
    ]
    assert cached(daemon, path, "bytes_read") == 0


def test_inspect_describes_class_folders(tmp_path):
    for number in range(12):
        save_scenes(tmp_path / f"c{number:02}", 1)
    (tmp_path / "c00/notes.txt").touch()
    text = output_of("inspect", tmp_path)
    assert "and 1 ignored" in text
    assert "image: 12 samples of uint8 (varies, varies, 3)" in text
    assert "classes  12: c00, c01, c02, c03, c04, c05, c06, c07, c08, c09, ...\n" in text
    assert report_of("inspect", tmp_path)["classes"] == [f"c{number:02}" for number in range(12)]


def test_inspect_shows_fields_that_cannot_be_opened_together(tmp_path):
    np.savez(tmp_path / "mixed.npz", train=noise(9), test=noise(4), notes=np.array([{}]))
    text = output_of("inspect", tmp_path / "mixed.npz")
    assert "train: 9 samples" in text
    assert "test: 4 samples" in text
    assert "notes: cannot be served" in text


def test_inspect_describes_published_data(start_daemon):
    start_daemon()
    gpufeed.publish("digits", {"image": noise((5, 2, 3), "float32")}, device="cpu")
    report = report_of("inspect", "digits")
    assert report["format"] == "published"
    field = {"name": "image", "samples": 5, "dtype": "float32", "shape": [2, 3], "bytes": 120}
    assert report["fields"] == [{**field, "gpu_codec": None, "gpu_codec_reason": None}]


def test_inspect_foretells_what_load_does_and_evicts_nothing(tmp_path, path, start_daemon, device):
    daemon = start_daemon(*budgets(device, 16))
    large = save(tmp_path / "large.npy", rows(30))
    load(path, device)
    fit = report_of("inspect", large, "--option", f"device={device}")["fit"]
    assert "fits     no: " in output_of("inspect", large, "--option", f"device={device}")
    assert cached(daemon, path, tier(device)) == 4 * MIB
    report = load(large, device)
    for key in ["device_bytes", "host_bytes", "storage_bytes"]:
        # A cache grows by whole segments, of at most 2 MiB here.
        assert abs(fit[key] - report[key]) <= 2 * MIB, key


@pytest.mark.parametrize("command", ["load", "inspect"])
@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ([], "SOURCE"),
        ([""], "is empty"),
        (["missing.npy"], "missing.npy: cannot open it"),
        (["*.png"], "*.png"),
        (["notes.txt"], "none of the formats"),
        (["array.npy", "--option", "colour=red"], "there is no option 'colour'"),
        (["array.npy", "--option", "fields"], "cannot use the option 'fields'"),
        (["array.npy", "--option", "fields=label"], "there is no field 'label'"),
        (["array.npy", "--option", "device=tpu"], "tpu"),
        (["array.npy", "--option"], "--option"),
    ],
)
def test_a_bad_source_or_option_is_explained(tmp_path, command, arguments, phrase):
    np.save(tmp_path / "array.npy", noise(3))
    (tmp_path / "notes.txt").write_text("some words")
    result = run(command, *arguments, cwd=tmp_path)
    assert result.returncode in (1, 2)
    assert result.stdout == ""
    assert phrase in result.stderr


# ---- drop ----


@pytest.mark.parametrize("way", ["command", "python"])
@pytest.mark.parametrize("kind", ["path", "published"])
def test_drop_returns_with_the_memory_free(path, start_daemon, device, way, kind):
    daemon = start_daemon()
    if kind == "path":
        name = str(path)
        load(path, device)
    else:
        name = "digits"
        gpufeed.publish(name, {"data": rows(4)}, device=device).close()
    held = sum(ledger["used"] for ledger in ledgers(daemon))
    if way == "command":
        assert output_of("drop", name) == f"dropped {name}\n"
    else:
        gpufeed.drop(name)
    assert sum(ledger["used"] for ledger in ledgers(daemon)) <= held - 4 * MIB
    assert names_in(daemon) == []


def test_drop_takes_any_spelling_of_a_path(tmp_path, path, daemon):
    (tmp_path / "link").symlink_to(path)
    for spelling in ["array.npy", "link", f"../{tmp_path.name}//array.npy"]:
        load(path, "cpu")
        assert output_of("drop", spelling, cwd=tmp_path).startswith(f"dropped {path}")
        wait_until(lambda: str(path) not in names_in(daemon), "it is forgotten")


@pytest.mark.parametrize("spelling", ["absolute", "relative"])
def test_a_file_that_has_been_removed_can_be_dropped(tmp_path, path, spelling):
    load(path, "cpu")
    path.unlink()
    name = path if spelling == "absolute" else f"{path.name}/"
    assert output_of("drop", name, cwd=tmp_path).startswith(f"dropped {path}")


def test_a_list_is_dropped_by_its_name_in_the_status(tmp_path, start_daemon):
    daemon = start_daemon()
    load(save_scenes(tmp_path, 3), "cpu")
    gpufeed.drop(*names_in(daemon))
    wait_until(lambda: not names_in(daemon), "it is forgotten")


def test_dropping_an_open_dataset_frees_its_cache_and_leaves_it_usable(path, daemon, device):
    dataset = gpufeed.open(path, device=device)
    for _ in range(2):
        dataset.load()
        gpufeed.drop(path)
        assert daemon.dataset(path)[tier(device)] == 0
    assert_epoch(dataset.loader(16), rows(4))


def test_a_trainer_and_a_view_outlast_a_drop(path, daemon, device):
    dataset = gpufeed.open(path, device=device)
    loader, mapped = dataset.loader(16), view(dataset)
    assert "its memory goes when its last client has closed it" in output_of("drop", path)
    assert_epoch(loader, rows(4))
    assert_same(viewed_values(mapped), rows(4))
    assert daemon.dataset(path)["bytes_read"] == 4 * MIB


def test_dropped_published_data_frees_its_name_and_goes_with_its_last_client(start_daemon):
    daemon = start_daemon()
    with gpufeed.publish("digits", {"data": rows(1)}, device="cpu") as old:
        gpufeed.drop("digits")
        with pytest.raises(gpufeed.NotFoundError):
            gpufeed.open("digits")
        gpufeed.publish("digits", {"data": rows(2)}, device="cpu")
        assert_same(old["data"].numpy(), rows(1))
    wait_until(lambda: names_in(daemon) == ["digits"], "the old data goes")
    assert daemon.dataset("digits")["samples"] == len(rows(2))


def test_dropping_an_unknown_name_is_an_error():
    name = "nothing of the kind"
    with pytest.raises(gpufeed.NotFoundError) as caught:
        gpufeed.drop(name)
    assert_says(caught, f"no dataset '{name}'", "gpufeed status")
    result = run("drop", name)
    assert result.returncode == 1
    assert f"no dataset '{name}'" in result.stderr


def test_an_empty_name_does_not_drop_data_that_has_none():
    with gpufeed.open({"data": noise(3)}, device="cpu"):
        result = run("drop", "")
    assert (result.returncode, result.stdout) == (1, "")


@pytest.mark.parametrize("name", [None, 7, "", "a\0b"])
def test_python_refuses_to_drop_what_is_no_name(name):
    with pytest.raises(gpufeed.ArgumentError, match="the name"):
        gpufeed.drop(name)


# ---- Names ----


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["text", "json"])
def test_odd_names_stay_text(tmp_path, start_daemon, flags):
    daemon = start_daemon()
    folder = tmp_path / ODD_NAME
    save_scenes(folder / ODD_NAME, 1)
    (folder / ODD_NAME / f"{ODD_NAME}.jpg").write_bytes(b"not an image")
    results = [
        run("inspect", folder, *flags),
        run("inspect", folder, "--option", f"fields={ODD_NAME}", *flags),
        run("inspect", folder, "--option", ODD_NAME, *flags),
        run("load", folder, *ON_CPU, *flags),
        run("drop", folder),
        run("drop", folder),
    ]
    assert [result.returncode for result in results] == [0, 1, 2, 1, 0, 1]
    for result in results:
        assert_printable(result.stdout + result.stderr)
        assert "%s%n" in result.stdout + result.stderr
        assert "größe" in result.stdout + result.stderr
    assert_printable(daemon.log())


def test_an_odd_name_stays_text_when_it_is_unpacked_and_evicted(tmp_path, start_daemon):
    daemon = start_daemon("--host-memory", "8MiB", "--cache-dir", tmp_path, "--cache-size", "12MiB")
    for number in range(2):
        load(save(tmp_path / f"{ODD_NAME}{number}.npy.gz", rows(8)), "cpu")
    for event in ["was unpacked", "host: evicting", "folder: evicting"]:
        assert any(event in line and "%s%n" in line for line in daemon.log().split("\n")), event
    assert_printable(daemon.log())
