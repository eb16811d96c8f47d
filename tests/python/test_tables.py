"""The fields that Parquet and Arrow files and tables in memory give."""

import datetime
import decimal
import io
import os
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import gpufeed
from gpufeed._tables import is_table
from support import assert_same, assert_says, noise, run_python, scene
from tabular import contents, read


def encoded(pixels, kind="PNG"):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def write(path, table, rows_at_a_time=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    table = pa.table(table)
    if path.suffix.lower() in (".parquet", ".pq"):
        pq.write_table(table, path, row_group_size=rows_at_a_time, write_page_checksum=True)
    else:
        begin = pa.ipc.new_stream if path.suffix == ".arrow" else pa.ipc.new_file
        with begin(path, table.schema) as writer:
            writer.write_table(table, rows_at_a_time)
    return path


PNG = encoded(scene(4, 5))
DAY = datetime.date(1970, 1, 3)
KINDS = {
    "gaps": (pa.array([1, None, 3], pa.int16()), "float64", [1, None, 3]),
    "float gaps": (pa.array([1, None, 3], pa.float32()), "float32", [1, None, 3]),
    "bool gaps": ([True, None, False], "float64", [1, None, 0]),
    "nothing": ([None] * 3, "float64", [None] * 3),
    "text": (["b", None, ""], "text", ["b", None, ""]),
    "coded numbers": (pa.array([7, 5, 7]).dictionary_encode(), "int64", [7, 5, 7]),
    "decimal": ([decimal.Decimal("0.07"), None, decimal.Decimal(-3)], "float64", [0.07, None, -3]),
    "date": ([DAY, None, DAY], "float64", [172800, None, 172800]),
    "instant": (
        pa.array([1500, -250, None], pa.timestamp("ms", "+01:00")),
        "float64",
        [1.5, -0.25, None],
    ),
    "time": ([datetime.time(0, 1, 2)] * 3, "float64", [62] * 3),
    "duration": (pa.array([5 * 10**8] * 3, pa.duration("ns")), "float64", [0.5] * 3),
    "rows": ([[1, 2], [3, 4], [5, 6]], "int64", [[1, 2], [3, 4], [5, 6]]),
    "rows of text": ([["b", "a"]] * 3, "text", [["b", "a"]] * 3),
    "nested": ([[[1.5], [2]]] * 3, "float64", [[[1.5], [2]]] * 3),
    "ragged": ([[1, 2], None, [3]], "ragged int64", [[1, 2], [], [3]]),
    "ragged gaps": ([[1, None], [], [3]], "ragged float64", [[1, None], [], [3]]),
    "boxes": ([[[1, 2]], [], [[3, 4], [5, 6]]], "ragged int64", [[[1, 2]], [], [[3, 4], [5, 6]]]),
    "tensors": (
        pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(12, dtype="int8").reshape(3, 2, 2)),
        "int8",
        np.arange(12).reshape(3, 2, 2).tolist(),
    ),
    "bytes": ([b"BM", None, b"\0"], "ragged uint8", [[66, 77], [], [0]]),
    "images": ([PNG, None, PNG], "images", [list(PNG), [], list(PNG)]),
    "named images": ([{"bytes": PNG, "path": None}] * 3, "images", [list(PNG)] * 3),
}


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.FEATHER", None])
def test_each_kind_of_column(tmp_path, name):
    table = pa.table({name: values for name, (values, _, _) in KINDS.items()})
    # A slice's buffers begin before its first row.
    table = pa.concat_tables([table, table]).combine_chunks().slice(3)
    found = contents(write(tmp_path / name, table) if name else table)
    assert found == {name: (kind, rows) for name, (_, kind, rows) in KINDS.items()}


@pytest.mark.parametrize("seed", range(8))
def test_numbers_are_read_back_from_several_files(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows = int(random.integers(3, 200))
    types = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64"]
    arrays = {dtype: noise(rows, dtype, seed) for dtype in types}
    lists = [noise(length, "int32", length).tolist() for length in random.integers(0, 9, rows)]
    table = pa.table({**arrays, "lists": pa.array(lists, pa.list_(pa.int32()))})
    cut = int(random.integers(rows))
    suffixes = random.choice(["pq", "arrow", "ipc"], 2)
    paths = [
        write(tmp_path / f"b.{suffixes[0]}", table[:cut], 17),
        write(tmp_path / f"a.{suffixes[1]}", table[cut:].select(table.column_names[::-1]), 50),
    ]
    fields = read(paths)
    for name, array in arrays.items():
        assert_same(fields[name], array, name)
    assert contents(paths, ["lists"]) == {"lists": ("ragged int32", lists)}


def test_structs_give_a_field_for_each_member():
    table = pa.table(
        {"a": [{"b": 1, "c": {"d": "x"}}, None], "found": [[{"id": 1}, {"id": 2}], [{"id": 3}]]}
    )
    assert contents(table) == {
        "a/b": ("float64", [1, None]),
        "a/c/d": ("text", ["x", None]),
        "found/id": ("ragged int64", [[1, 2], [3]]),
    }
    assert list(read(table, ["a/c", "found/id"])) == ["a/c/d", "found/id"]
    assert contents(table, ["a"], label="a/c/d")["features"] == ("float32", [[1], [None]])
    assert read(table, classes={"a/c/d": ["w", "x"]})["a/c/d"].codes.tolist() == [1, -1]
    with pytest.raises(gpufeed.FieldError, match="no column 'a/e'"):
        read(table, classes={"a/e": ["x"]})
    with pytest.raises(gpufeed.FieldError, match="no column 'a/e'; it has 'a/b', 'a/c/d'"):
        read(table, ["a/e"])


def nested(depth):
    values = pa.array([1, 2])
    for _ in range(depth):
        values = pa.StructArray.from_arrays([values], ["x"])
    return values


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (pa.array([[("k", 1)]] * 2, pa.map_(pa.string(), pa.int8())), "map<string, int8>"),
        ([[[1], [2, 3]], []], "inner lists differ"),
        ([["a"], []], "lists of text"),
        ([2**53 + 1, None], "would round 9007199254740993"),
        (nested(65), "more than 64 deep"),
        ([{}, {}], "struct of nothing"),
        (["a\0b", "a"], "NUL characters"),
    ],
    ids=range(7),
)
def test_a_column_that_cannot_be_served_matters_only_if_selected(values, cause):
    table = pa.table({"good": [1, 2], "odd": values})
    assert contents(table, ["good"]) == {"good": ("int64", [1, 2])}
    with pytest.raises(gpufeed.DataError) as caught:
        read(table)
    assert_says(caught, "column 'odd'", cause, "fields=")


def test_label_gathers_the_other_columns():
    table = pa.table(
        {
            "n": [1, None],
            "y": ["dog", "cat"],
            "v": [[2, 3], [4, 5]],
            "w": ["b", None],
            "r": [[1], []],
        }
    )
    assert contents(table, ["v", "w", "n", "y"], label="y", classes={"w": ["b"]}) == {
        "features": ("float32", [[2, 3, 0, 1], [4, 5, None, None]]),
        "label": ("text", ["dog", "cat"]),
    }
    assert contents(table, ["label"], label="n") == {"label": ("float64", [1, None])}
    with pytest.raises(gpufeed.DataError, match="'r' varies in size"):
        read(table, label="y")
    with pytest.raises(gpufeed.DataError, match=r"column 'x'.*does not fit float32"):
        read(pa.table({"x": [1e300], "y": [1]}), label="y")


@pytest.mark.parametrize(
    "values", [[datetime.datetime(2024, 1, 1, 0, 0, 30)], [2**24 + 1], [[0, -(2**40) - 1]]]
)
def test_features_that_lose_whole_units_bring_a_warning(values):
    table = pa.table({"x": values, "day": [DAY], "real": [0.1], "far": [np.inf], "y": [2**24 + 1]})
    with pytest.warns(UserWarning, match="float32.* in 'x'; do without label="):
        assert read(table, label="y")["label"].tolist() == [2**24 + 1]


def test_features_are_gathered_across_chunks_of_any_length():
    rows = 40_000
    numbers = np.random.default_rng(0).integers(0, 100, (rows, 6))
    numbers[-1, 1] = -(2**24) - 1

    def chunked(place, dtype, cuts):
        whole = pa.array(numbers[:, place].astype(dtype))
        return pa.chunked_array(whole[start:end] for start, end in pairwise([0, *cuts, rows]))

    columns = {
        "aligned": chunked(0, "float16", [8000, 8000]),
        "uneven": chunked(1, "int64", [3, 5, 30_000]),
        "short": chunked(2, "uint8", range(7, rows, 999)),
        "pairs": pa.FixedSizeListArray.from_arrays(numbers[:, 3:5].ravel(), 2),
        "y": chunked(5, "int32", [11]),
    }
    with pytest.warns(UserWarning, match="float32.* in 'uneven'; do without label="):
        fields = read(pa.table(columns)[1:], label="y")
    assert_same(fields["features"], numbers[1:, :5].astype(np.float32))
    assert_same(fields["label"], numbers[1:, 5].astype(np.int32))


def test_plain_numbers_are_read_without_importing_pandas(tmp_path):
    (tmp_path / "t.csv").write_text("x,n,y\n1.5,2,0\n2.5,3,1\n")
    pq.write_table(pa.table({"x": [1.5], "y": [0]}), tmp_path / "t.parquet")
    code = """
        import sys, gpufeed
        print([len(gpufeed.open(path, label="y")) for path in sys.argv[1:]])
        print("pandas" in sys.modules)
    """
    assert run_python(code, tmp_path / "t.csv", tmp_path / "t.parquet") == "[2, 1]\nFalse\n"


@pytest.mark.filterwarnings("ignore:.*is in `features` as codes")
def test_classes_fix_the_codes():
    table = pa.table({"x": [0, 2, 2], "y": ["dog", None, "cat"], "z": [7, 3, 7]})
    for options, codes in [
        ({"classes": ["dog", "eel", "cat"]}, [0, -1, 2]),
        ({"label": "x", "classes": ["a", "b", "c"]}, [0, 2, 2]),
        ({"label": "z", "classes": ["7", "5", "3"]}, [0, 2, 0]),
    ]:
        field = read(table, **options)["label" if "label" in options else "y"]
        assert (field.codes.tolist(), list(field.classes)) == (codes, options["classes"])
    with pytest.raises(gpufeed.DataError, match="'y' has 'cat', which classes= lacks"):
        read(table, label="y", classes=["dog"])


def test_a_data_frame(tmp_path):
    import pandas as pd

    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["small", None, "large"], ["small", "medium", "large"]),
            "count": pd.array([1, None, 3], "Int64"),
            "name": ["b", np.nan, "a"],
            "when": pd.to_datetime(["1970-01-02", None, "1970-01-01"]),
        },
        index=[5, 3, 9],
    )
    frame.to_parquet(tmp_path / "frame.parquet")
    for source in (frame, tmp_path / "frame.parquet"):
        assert read(source)["size"].classes == ("small", "medium", "large")
        assert read(source)["name"].classes == ("a", "b")
        assert contents(source) == {
            "size": ("text", ["small", None, "large"]),
            "count": ("float64", [1, None, 3]),
            "name": ("text", ["b", None, "a"]),
            "when": ("float64", [86400, None, 0]),
        }
    other = pd.DataFrame(
        {0: list(np.ones((2, 1, 2), "uint8")), "bin": pd.cut([1, 3], [0, 2, 4]), "mixed": [1, "a"]}
    ).rename_axis("row")
    assert contents(other, ["row", "0", "bin"]) == {
        "row": ("int64", [0, 1]),
        "0": ("uint8", [[[1, 1]]] * 2),
        "bin": ("text", ["(0, 2]", "(2, 4]"]),
    }
    with pytest.raises(gpufeed.DataError, match=r"column 'mixed'.*give it one type"):
        read(other)
    assert is_table(frame)
    assert not is_table(frame["count"])


def test_a_hugging_face_dataset(tmp_path):
    import datasets

    (tmp_path / "0.png").write_bytes(PNG)
    pictures = [PNG, encoded(scene(3, 3), "JPEG"), encoded(scene(2, 6), "BMP")]
    whole = datasets.Dataset.from_dict(
        {
            "image": [str(tmp_path / "0.png"), *({"bytes": data} for data in pictures[1:])],
            "label": [1, -1, 0],
            "grid": np.arange(6).reshape(3, 1, 2),
        },
        datasets.Features(
            image=datasets.Image(),
            label=datasets.ClassLabel(names=["zebra", "ant"]),
            grid=datasets.Array2D((1, 2), "int16"),
        ),
    )
    chosen = whole.select([2, 0, 1]).with_format("numpy")
    splits = datasets.DatasetDict(train=chosen, test=whole)
    splits.save_to_disk(tmp_path / "saved", num_shards={"train": 2, "test": 1})
    chosen.to_parquet(tmp_path / "chosen.parquet")
    for source in (chosen, tmp_path / "saved/train", tmp_path / "chosen.parquet"):
        assert is_table(source if source is chosen else os.fsencode(source))
        assert read(source)["label"].classes == ("zebra", "ant")
        assert contents(source) == {
            "image": ("images", [list(pictures[place]) for place in (2, 0, 1)]),
            "label": ("text", ["zebra", "ant", None]),
            "grid": ("int16", [[[4, 5]], [[0, 1]], [[2, 3]]]),
        }
    for source in (splits, tmp_path / "saved"):
        with pytest.raises(gpufeed.ArgumentError, match=r"holds the splits .*'train'"):
            read(source)
    with pytest.raises(gpufeed.ArgumentError, match="has a transform"):
        read(whole.with_transform(dict))


def test_a_folder_of_parquet_files(tmp_path):
    table = pa.table({"x": [1, 2, 3], "year": [2023, 2024, 2024], "town": ["a/b", "c", None]})
    pq.write_to_dataset(table, tmp_path / "parts", partition_cols=["year", "town"])
    (tmp_path / "parts/_SUCCESS").touch()
    assert is_table(os.fsencode(tmp_path / "parts"))
    assert contents(tmp_path / "parts", ["town"]) == {"town": ("text", ["a/b", None, "c"])}
    assert contents(tmp_path / "parts", ["x", "year"]) == {
        "x": ("int64", [1, 3, 2]),
        "year": ("int64", [2023, 2024, 2024]),
    }
    write(tmp_path / "hub/train-0.parquet", {"x": [1]})
    write(tmp_path / "hub/train-1.parquet", {"x": [0.5]})
    assert contents(tmp_path / "hub") == {"x": ("float64", [1, 0.5])}
    write(tmp_path / "hub/train-2.parquet", {"x": ["a"]})
    with pytest.raises(gpufeed.DataError, match="differ in type"):
        read(tmp_path / "hub")
    write(tmp_path / "hub/test-0.parquet", {"x": [1]})
    with pytest.raises(gpufeed.ArgumentError, match=r"splits \['test', 'train'\].*train\*"):
        read(tmp_path / "hub")


def test_what_is_a_table(tmp_path):
    write(tmp_path / "images/labels.parquet", {"x": [1]})
    (tmp_path / "images/cats").mkdir()
    table = pa.table({"x": [1]})
    for source in (b"/a.CSV", b"/a.tsv.gz", (b"/a.pq", b"/b.Feather"), table, table.to_reader()):
        assert is_table(source), source
    for source in (b"/a.txt", (), (b"/a.csv", b"/b.png"), table["x"], np.zeros(1), {"x": [1]}):
        assert not is_table(source), source
    assert not is_table(os.fsencode(tmp_path / "images"))
    assert contents(table.to_reader()) == {"x": ("int64", [1])}


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow", "t.feather"])
def test_a_damaged_file_is_named(tmp_path, name):
    path = write(tmp_path / name, {"text": ["abcdefgh", "ij", "k"]}, 3)
    whole = path.read_bytes()
    for data in (b"", b"a,b\n1,2\n", whole[:-30], whole.replace(b"abcdefgh", b"abc\xff\xffefg")):
        path.write_bytes(data)
        with pytest.raises(gpufeed.DataError) as caught:
            read(path)
        assert_says(caught, path, "damaged")


def test_other_refusals(tmp_path):
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(gpufeed.DataError, match="not a regular file"):
        read(tmp_path / "pipe.csv")
    with pytest.raises(gpufeed.NotFoundError, match=r"absent\.pq: No such file"):
        read(tmp_path / "absent.pq")
    path = write(tmp_path / "empty.pq", {"x": pa.array([], pa.int8())})
    with pytest.raises(gpufeed.DataError, match=r"empty\.pq: there are no rows"):
        read(path)
    with pytest.raises(gpufeed.ArgumentError, match="'decimal' is for CSV files only"):
        read(path, decimal=",")


def test_fields_must_differ_in_name():
    with pytest.raises(gpufeed.ArgumentError, match="two fields would be named 'a/b'"):
        read(pa.table({"a": [{"b": 1}], "a/b": [2]}))
    with pytest.raises(gpufeed.ArgumentError, match="take the name 'a_length'"):
        read(pa.table({"a": [[1], []], "a_length": [1, 0]}))


def test_a_pickled_type_is_not_loaded(tmp_path):
    pickled = f"cos\nmkdir\n(V{tmp_path}/ran\ntR."
    marks = {"ARROW:extension:name": "arrow.py_extension_type", "ARROW:extension:metadata": pickled}
    table = pa.table({"x": [1]}, pa.schema([pa.field("x", pa.int64(), metadata=marks)]))
    assert contents(write(tmp_path / "t.arrow", table)) == {"x": ("int64", [1])}
    assert not (tmp_path / "ran").exists()


def test_pyarrow_is_needed_only_to_read(tmp_path, monkeypatch):
    run_python("""
        import sys
        from gpufeed._tables import is_table
        assert is_table(b"/a.csv") and not is_table(object())
        assert not {"pyarrow", "pandas", "datasets"} & set(sys.modules)
    """)
    monkeypatch.setattr(pa, "__version__", "14.0.0")
    with pytest.raises(gpufeed.FrameworkError, match="pyarrow 18 or later"):
        read(tmp_path / "a.csv")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(gpufeed.FrameworkError, match=r'pip install "gpufeed\[tables\]"'):
        read(tmp_path / "a.csv")


def as_every_source(frame, folder):
    pq.write_table(pa.table(frame), folder / "frame.parquet")
    return [frame, pa.table(frame), folder / "frame.parquet", write(folder / "a.feather", frame)]


@pytest.mark.parametrize("ids", [[7, 3, 9], range(3)], ids=["listed", "range"])
def test_an_index_is_no_feature(tmp_path, ids):
    import pandas as pd

    frame = pd.DataFrame({"a": [1, 2, 3], "y": [0, 1, 0]}, pd.Index(ids, name="id"))
    for source in as_every_source(frame, tmp_path):
        assert contents(source, label="y")["features"] == ("float32", [[1], [2], [3]])
        if isinstance(ids, list):
            assert contents(source)["id"] == ("int64", ids)
            assert contents(source, ["id", "a"], label="y")["features"][1][0] == [7, 1]


def test_periods_are_the_times_at_which_they_start(tmp_path):
    import pandas as pd

    frame = pd.DataFrame({"month": pd.PeriodIndex(["1970-02", None], freq="M")})
    for source in as_every_source(frame, tmp_path):
        assert contents(source) == {"month": ("float64", [31 * 86400, None])}
    # There pandas has not told Arrow of the type.
    code = "import sys, gpufeed; print(gpufeed.open(sys.argv[1])['month'][0])"
    assert float(run_python(code, tmp_path / "frame.parquet")) == 31 * 86400


def test_a_numbered_set_must_be_whole(tmp_path):
    for number in (0, 2):
        write(tmp_path / f"train-0000{number}-of-00003.parquet", {"a": [number]})
    with pytest.raises(gpufeed.DataError, match=r"only 2 of the 3 shards of .*train'"):
        gpufeed.open(tmp_path)
    assert len(gpufeed.open(tmp_path / "*.parquet")) == 2
    write(tmp_path / "train-00001-of-00003.parquet", {"a": [1]})
    assert gpufeed.open(tmp_path)["a"].numpy().tolist() == [0, 1, 2]
