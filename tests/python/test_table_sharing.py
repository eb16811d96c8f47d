"""Tables as the daemon serves them, and that one client reads a file for all."""

import csv
import hashlib
import io
import os
import pickle
import subprocess
import warnings
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import gpufeed
from gpufeed._tables import sharing
from support import (
    assert_same,
    assert_says,
    assert_serves,
    samples,
    scene,
    start_python,
    wait_until,
)


@pytest.fixture
def path(tmp_path):
    # A name may be of any bytes.
    path = tmp_path / os.fsdecode(b"pets [\xff].csv")
    path.write_text("size,kind,town\n1.5,dog,b\n,cat,\n3,dog,a\n")
    return path


@pytest.fixture
def reads(monkeypatch):
    """What this process has read."""
    sources = []
    columns = sharing.columns

    def record(source, *rest):
        sources.append(source)
        return columns(source, *rest)

    monkeypatch.setattr(sharing, "columns", record)
    return sources


def versions(daemon, path):
    place = sharing._place(os.fsencode(path))
    return sum(entry["name"].startswith(place) for entry in daemon.status()["datasets"])


def test_a_file_is_served(path, device):
    codes = np.array([1, 0, 1])
    dataset = gpufeed.open(path, device=device)
    columns = {"size": np.array([1.5, np.nan, 3]), "kind": codes, "town": np.array([1, -1, 0])}
    assert_serves(dataset, columns, device)
    assert (dataset["kind"].classes, dataset["town"].classes) == (["cat", "dog"], ["a", "b"])

    with pytest.warns(UserWarning, match="'town' is in `features` as codes"):
        dataset = gpufeed.open(
            path, device=device, label="kind", fields={"x": "features", "y": "label"}
        )
    features = np.array([[1.5, 1], [np.nan, np.nan], [3, 0]], np.float32)
    assert_serves(pickle.loads(pickle.dumps(dataset)), {"x": features, "y": codes}, device)
    assert dataset.classes == ["cat", "dog"]


def test_images_and_lists_are_served(tmp_path, device):
    pictures = [scene(9, 7), scene(5, 12)]
    files = [io.BytesIO() for _ in pictures]
    for pixels, file in zip(pictures, files, strict=True):
        Image.fromarray(pixels).save(file, "JPEG")
    images = [{"bytes": file.getvalue(), "path": None} for file in files]
    table = pa.table({"image": images, "tokens": [[7], [8, 9]], "none": [b"", b""]})
    pq.write_table(table, tmp_path / "t.parquet")
    for mode, pillow_mode in (("rgb", "RGB"), ("gray", "L")):
        dataset = gpufeed.open(tmp_path / "t.parquet", device=device, mode=mode)
        for pixels, file in zip(samples(dataset, device), files, strict=True):
            assert_same(pixels, np.atleast_3d(Image.open(file).convert(pillow_mode)))
    batch = dataset.loader(2, shuffle=False, fields=["tokens", "tokens_length"]).peek()
    assert batch["tokens"].numpy().tolist() == [[7, 0], [8, 9]]
    assert batch["tokens_length"].numpy().tolist() == [1, 2]
    with pytest.raises(gpufeed.ArgumentError, match="are for images"):
        gpufeed.open(table, fields=["tokens"], mode="gray")


def test_a_table_in_memory_is_opened_or_published(publish):
    import pandas as pd

    frame = pd.DataFrame({"x": [1, 2], "y": ["b", "a"], "z": [0.5, 0.25]})
    assert_serves(gpufeed.open(frame, fields={"n": "x"}), {"n": np.array([1, 2])}, "cpu")
    dataset = gpufeed.open(publish(frame, label="y", fields=["z"])._name)
    expected = {"features": np.array([[0.5], [0.25]], np.float32), "label": np.array([1, 0])}
    assert_serves(dataset, expected, "cpu")
    assert dataset.classes == ["a", "b"]
    with pytest.raises(gpufeed.ArgumentError, match="'label' is for a table"):
        publish({"x": [1]}, label="x")


def test_patterns_folders_names_and_dicts(tmp_path, monkeypatch, reads):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts").mkdir()
    for number in range(2):
        pq.write_table(pa.table({"x": [number], "y": [5]}), f"parts/{number}.parquet")
    for source in ("parts", "parts/*", "parts/{0..1}.parquet", ["parts/*.parquet"]):
        assert gpufeed.open(source)["x"].numpy().tolist() == [0, 1], source
    assert gpufeed.open({"x": "parts", "z": [3, 4]})[1] == {"x": 1, "z": 4}

    (tmp_path / "taken.csv").write_text("a\nb\n")
    gpufeed.publish("taken.csv", {"other": [1]})
    assert list(gpufeed.open("taken.csv").fields) == ["other"]
    assert list(gpufeed.open("./taken.csv").fields) == ["a"]
    gpufeed.drop("taken.csv")
    reads.clear()
    assert list(gpufeed.open("taken.csv").fields) == ["a"]
    assert not reads
    assert len(gpufeed.open("taken.csv", header=None)) == 2
    with pytest.raises(gpufeed.NotFoundError, match=r"absent\.csv"):
        gpufeed.open("absent.csv")


@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        (["cat", "Cat"], "two classes"),
        (["14/01/85", "13/01/55"], "2055"),
        (["16777217", "1"], "drops the last digits"),
    ],
)
def test_a_warning_points_at_the_line_that_opened_the_table(tmp_path, cells, phrase):
    (path := tmp_path / "table.csv").write_text("x,y\n" + "".join(f"{cell},0\n" for cell in cells))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        gpufeed.open(path, label="y")
    assert [warning.filename for warning in caught if phrase in str(warning.message)] == [__file__]


def test_two_files_share_the_codes_of_their_features(tmp_path):
    (train := tmp_path / "train.csv").write_text("color,town,y\nblue,p,a\ngreen,q,b\nred,q,c\n")
    (test := tmp_path / "test.csv").write_text("color,town,y\nred,,c\ngreen,,b\n")
    with pytest.warns(UserWarning, match="'color', 'town' is in .*classes={'color'") as caught:
        gpufeed.open(train, label="y")
    assert [warning.filename for warning in caught] == [__file__]
    whole = gpufeed.open(train)
    classes = {name.upper(): whole[name].classes for name in whole.fields}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dataset = gpufeed.open(test, label="y", classes=classes)
    features = np.array([[2, np.nan], [1, np.nan]], np.float32)
    assert_serves(dataset, {"features": features, "label": np.array([2, 1])}, "cpu")
    assert gpufeed.open(test, classes=classes)["color"].numpy().tolist() == [2, 1]
    with pytest.raises(gpufeed.FieldError, match="no column 'colour'"):
        gpufeed.open(test, classes={"colour": ["red"]})


def test_a_folder_of_csv_files(tmp_path):
    for name, text in {"1.csv": "x\n5\n", "latest.TSV": "x\n7\n", "README.md": "Rows"}.items():
        (tmp_path / name).write_text(text)
    assert gpufeed.open(tmp_path)["x"].numpy().tolist() == [5, 7]
    for name in ("train.csv", "iris_test.csv", "irisValidationSet.csv", "training2.csv"):
        (tmp_path / name).write_text("x\n9\n")
        with pytest.raises(gpufeed.ArgumentError, match="holds the splits"):
            gpufeed.open(tmp_path)
        (tmp_path / name).unlink()
    for number in range(200):
        (tmp_path / f"{number}.csv").write_text("x\n9\n")
    Image.fromarray(scene(4, 5)).save(tmp_path / "0.png")
    assert list(gpufeed.open(tmp_path).fields) == ["image"]


def test_a_table_of_any_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "iris.data").write_text("5,a\n7,b\n")
    assert gpufeed.open("iris.data", label="1")["features"].numpy().tolist() == [[5], [7]]
    (tmp_path / "a.txt").write_text("x\ty\n5\t1\n7\t1\n")
    for source in ("a.txt", tmp_path / "a.txt", ["a.txt"], "*.txt"):
        assert gpufeed.open(source, separator="\t")["x"].numpy().tolist() == [5, 7], source
    with zipfile.ZipFile("a.csv.zip", "w") as archive:
        archive.write("a.txt")
    table = pa.table({"x": [5, 7]})
    for name in ("parquet.bin", "parquet.csv"):
        pq.write_table(table, name)
    for name, begin in (("file", pa.ipc.new_file), ("stream", pa.ipc.new_stream)):
        with begin(name, table.schema) as writer:
            writer.write_table(table)
    for source in ("a.csv.zip", "parquet.bin", "parquet.csv", "file", "stream", "*.bin"):
        assert gpufeed.open(source)["x"].numpy().tolist() == [5, 7], source


def test_clients_that_start_at_once_read_it_once(path):
    code = """
        import sys, gpufeed
        class NoPandas:
            def find_spec(name, *rest):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas)
        print(flush=True)
        input()
        print(len(gpufeed.open(sys.argv[1])), "pyarrow" in sys.modules)
    """
    clients = [start_python(code, path, stdin=subprocess.PIPE) for _ in range(3)]
    for client in clients:
        client.stdout.readline()
    for client in clients:
        print(file=client.stdin, flush=True)
    outputs = sorted(client.communicate()[0] for client in clients)
    assert outputs == ["3 False\n", "3 False\n", "3 True\n"]


def test_a_changed_file_is_read_anew(path, daemon, reads):
    old = gpufeed.open(path)
    gpufeed.open(path, label="kind", classes={"town": ["a", "b"]}).close()
    (link := path.with_name("link.csv")).symlink_to(path)
    gpufeed.open(link).close()
    assert len(reads) == 2

    before = path.stat()
    path.write_text(path.read_text().replace("1.5", "2.5"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert gpufeed.open(path)[0]["size"] == 2.5
    assert old[0]["size"] == 1.5
    old.close()
    wait_until(lambda: versions(daemon, path) == 1, "the stale versions are gone")


@pytest.mark.parametrize("written", ["a,b\n1,2\n", 'a,b\n1,2\n3,"cut sho'])
def test_a_file_that_changes_while_it_is_read_is_refused(path, monkeypatch, written):
    def changed(*arguments):
        path.write_text(written)
        return columns(*arguments)

    columns = sharing.columns
    monkeypatch.setattr(sharing, "columns", changed)
    with pytest.raises(gpufeed.DataError, match="changed while it was read"):
        gpufeed.open(path)


def test_drop_takes_the_path(path, daemon):
    gpufeed.open(path).close()
    gpufeed.open(path, fields=["kind"]).close()
    assert versions(daemon, path) == 2
    path.unlink()
    gpufeed.drop(path)
    wait_until(lambda: not versions(daemon, path), "both are gone")
    with pytest.raises(gpufeed.NotFoundError):
        gpufeed.drop(path)


def test_the_command_drops_by_the_path(path, daemon):
    other = path.parent / "other" / path.name
    other.parent.mkdir()
    other.write_bytes(path.read_bytes())
    gpufeed.open(other).close()
    gpufeed.open(path).close()
    held = gpufeed.open(path, fields=["kind"])
    (link := path.with_name("link.csv")).symlink_to(path)
    assert "].csv; its memory goes when its last client has closed it" in daemon.command(
        "drop", link
    )
    assert held[0] == {"kind": 1}
    held.close()
    wait_until(lambda: not versions(daemon, path), "both are gone")
    with pytest.raises(subprocess.CalledProcessError) as caught:
        daemon.command("drop", link)
    assert "has no dataset" in caught.value.stderr
    assert versions(daemon, other) == 1


def test_features_of_every_type_are_gathered_piece_by_piece(publish, device):
    rows = 300_000
    generator = np.random.default_rng(0)
    types = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
    columns = {name: generator.integers(-100, 100, rows).astype(name) for name in types}
    columns["f8"] = generator.choice([0.1, np.nan, np.inf, -(2.0**80)], rows)
    table = pa.table(columns | {"y": np.arange(rows)})
    table = pa.concat_tables([table[:70_001], table[70_001:]])
    with pytest.warns(UserWarning, match="in 'u4', 'u8'; do without") as caught:
        dataset = publish(table, label="y", device=device)
    assert len(caught) == 1
    expected = np.stack([column.astype(np.float32) for column in columns.values()], axis=1)
    assert_same(dataset["features"].numpy(), expected)


def test_a_late_number_that_does_not_fit_publishes_nothing():
    numbers = np.arange(1_000_000.0)
    gpufeed.publish("late", pa.table({"x": numbers, "y": numbers}), label="y")
    table = pa.table({"x": np.r_[numbers[:-1], 1e300], "y": numbers})
    with pytest.raises(gpufeed.DataError, match="column 'x': it does not fit float32"):
        gpufeed.publish("late", table, label="y", replace=True)
    assert_same(gpufeed.open("late")["features"].numpy()[:, 0], numbers.astype(np.float32))
    gpufeed.drop("late")


def test_a_wide_table_needs_a_label():
    table = pa.table({str(place): [place] for place in range(4097)})
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(table)
    assert_says(caught, "4097", "label=")
    assert_same(gpufeed.open(table, label="0")[0]["features"], np.arange(1, 4097, dtype="float32"))


def test_other_peoples_files_are_what_their_own_readers_see(outside_data):
    with (outside_data / "formats/EXPECTED.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    rows = [row for row in rows if row["path"].startswith(("csv/", "parquet/"))]
    assert rows
    names = {row["path"] for row in rows}
    datasets = {name: gpufeed.open(outside_data / "formats" / name, device="cpu") for name in names}
    for row in rows:
        dataset = datasets[row["path"]]
        assert len(dataset) == int(row["shape"]), row
        if row["field"] != "-":
            array = dataset[row["field"]].numpy()
            found = (array.dtype.name, hashlib.sha256(array).hexdigest())
            assert found == (row["dtype"], row["sha256"]), row
