"""TFRecord files give the features that TensorFlow wrote."""

import gzip
import importlib.util
import json
import shutil
import struct
import subprocess
import sys

import numpy as np
import pytest

import gpufeed
import tfrecord_cases as cases
from shard_support import (
    as_array,
    assert_bad_sample,
    assert_field,
    assert_refused,
    decoded,
    digest,
    encoded,
    expected_rows,
    read_field,
)
from support import assert_same, noise, scene


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """One process of its own writes all of TensorFlow's files."""
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("TensorFlow is not installed")
    folder = tmp_path_factory.mktemp("tfrecord")
    subprocess.run([sys.executable, cases.__file__, folder], check=True)
    return folder


# What TensorFlow's Python will not write is put together here.


def checksum(data):
    import google_crc32c

    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(*records):
    return b"".join(header(len(record)) + record + checksum(record) for record in records)


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number >> 7)


def nested(number, *parts):
    return varint(number << 3 | 2) + varint(sum(map(len, parts))) + b"".join(parts)


def strings(*values):
    return nested(1, *(nested(1, value) for value in values))


def integers(*values):
    return nested(3, nested(1, *map(varint, values)))


def entry(name, feature):
    return nested(1, nested(1, name.encode()), nested(2, feature))


def example(**features):
    return nested(1, *(entry(name, feature) for name, feature in features.items()))


def save(path, data):
    path.write_bytes(data)
    return path


def open_records(folder, *records):
    return gpufeed.open(save(folder / "data.tfrecord", framed(*records)), device="cpu")


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_numbers_and_bytes(written, device, compression):
    dataset = gpufeed.open(written / f"numbers{compression}.tfrecord", device=device)
    records = [cases.numbers(seed) for seed in range(40)]
    for dtype in ("int64", "float32"):
        for count, shape in {1: (), 8: (8,), 17: (17,), 300: (300,), "any": (None,)}.items():
            name = f"{dtype}/{count}"
            assert dataset.fields[name] == (shape, np.dtype(dtype))
            expected = [record[name] if shape else record[name][0] for record in records]
            assert_field(dataset, name, expected, 16, device)
    assert_field(dataset, "raw", [as_array(record["raw"][0]) for record in records], 16, device)


def test_imagenets_shards_open_as_they_are(written):
    """One shard has a single record with one box, and another has no box at all."""
    dataset = gpufeed.open(written / "imagenet", split="train", device="cpu")
    records = [cases.photograph(number) for number in range(7)]
    assert list(dataset.fields)[:5] == sorted(records[0])
    for name, convert, batch_size in [
        ("image/encoded", lambda values: decoded(values[0]), 1),
        ("image/class/label", lambda values: values[0], 4),
        ("image/class/text", lambda values: as_array(values[0]), 4),
        ("image/object/bbox/xmin", np.asarray, 4),
        ("image/object/bbox/label", np.asarray, 1),
    ]:
        assert_field(dataset, name, [convert(record[name]) for record in records], batch_size)
    assert len(gpufeed.open(written / "imagenet", split="validation", device="cpu")) == 2
    assert len(gpufeed.open(f"{written}/imagenet/train-0000[01]-*", device="cpu")) == 3


def test_splits_must_be_chosen(written):
    folder = written / "imagenet"
    assert_refused(folder, "several splits: 'train', 'validation'", "split=", error=ValueError)
    assert_refused(
        folder, "no split 'val', only 'train', 'validation'", split="val", error=ValueError
    )
    assert_refused(
        folder / "train-00000-of-00003", "open the folder", split="train", error=ValueError
    )


@pytest.mark.parametrize(
    ("names", "phrase"),
    [
        (
            ["a-00000-of-00003", "a-00002-of-00003"],
            "2 of the 3 shards of 'a', and the first that is missing is number 1",
        ),
        (["a-1-of-2.tfrec"], "missing is number 0"),
        (["a-0-of-1", "a-0-of-2", "a-1-of-2"], "does not belong in one set"),
        (["a-0-of-1", "a-0-of-1.gz"], "does not belong in one set"),
        (["a-0-of-1", "b.tfrecord-0-of-1"], "several splits: 'a', 'b.tfrecord'"),
        (["Train00.tfrec", "test.tfrecord"], "several splits: 'train', 'test'"),
    ],
)
def test_folders_that_are_refused(tmp_path, names, phrase):
    for name in names:
        save(tmp_path / name, framed(example(x=integers(1))))
    assert_refused(tmp_path, phrase, error=gpufeed.Error)


def test_shards_may_count_from_one(tmp_path):
    for number in range(1, 12):
        save(
            tmp_path / f"part-{number}-of-11.gz", gzip.compress(framed(example(x=integers(number))))
        )
    assert sorted(gpufeed.open(tmp_path, device="cpu")["x"].numpy()) == list(range(1, 12))


@pytest.mark.parametrize(
    ("ending", "pack"), [("", bytes), (".tfrecord", bytes), (".gz", gzip.compress)]
)
def test_an_empty_shard_adds_nothing(tmp_path, ending, pack):
    five = framed(example(x=integers(5)))
    paths = [
        save(tmp_path / f"a-{number}-of-3{ending}", pack(content))
        for number, content in enumerate([b"", five, b""])
    ]
    for source in (tmp_path, paths):
        assert_field(gpufeed.open(source, device="cpu"), "x", np.int64([5]))
    for source in (paths[0], paths[::2]):
        assert_refused(source, "holds no samples")


def test_an_empty_gzip_file_must_be_whole(tmp_path):
    save(tmp_path / "a-0-of-2.gz", gzip.compress(b"")[:-1])
    save(tmp_path / "a-1-of-2.gz", gzip.compress(framed(example(x=integers(5)))))
    assert_refused(tmp_path, "a-0-of-2.gz", "cut off")


def assert_strings(dataset, name, lists):
    assert_field(dataset, name, [as_array(b"".join(each)) for each in lists], 3)
    lengths = [np.int64(list(map(len, each))) for each in lists]
    assert_field(dataset, f"string_lengths/{name}", lengths, 3)


def test_sequence_examples(written):
    with pytest.warns(UserWarning, match="left out") as caught:
        dataset = gpufeed.open(written / "clips", device="cpu")
    (warning,) = caught
    assert "lists/ragged'" in str(warning.message)
    assert "differ in length" in str(warning.message)
    assert_strings(dataset, "tags", [cases.clip(number)[0]["tags"] for number in range(4)])
    lists = [cases.clip(number)[1] for number in range(4)]
    assert_field(dataset, "id", np.arange(4), 3)
    assert_field(dataset, "feature_lists/frames", [each["frames"] for each in lists], 3)
    assert_field(dataset, "feature_lists/tokens", [each["tokens"][:, 0] for each in lists], 3)
    words = [[word for (word,) in each["words"]] for each in lists]
    assert_strings(dataset, "feature_lists/words", words)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("shard_records", [1, 4, 99])
@pytest.mark.parametrize("name", ["class", "text"], ids=["before its lengths", "after"])
def test_several_strings_in_a_feature(tmp_path, name, shard_records, pack):
    """Single strings have the sizes at which their own and their list's size take another byte."""
    lists = [
        [noise(size, seed=size).tobytes()] for size in (0, 1, 125, 126, 127, 128, 16381, 16384)
    ]
    lists += [[b"cat", b"", b"traffic light"], [b"", b""], []]
    features = [{name: strings(*each)} for each in lists] + [{name: b""}, {}]
    records = [example(id=integers(row), **each) for row, each in enumerate(features)]
    for first in range(0, len(records), shard_records):
        content = pack(framed(*records[first : first + shard_records]))
        path = save(tmp_path / f"{first:02}.tfrecord", content)
    dataset = gpufeed.open(path if shard_records == 99 else tmp_path, device="cpu")
    assert_strings(dataset, name, [*lists, [], []])


def test_several_images_in_a_feature_stay_bytes(tmp_path):
    picture = encoded(scene(8, 8, 0), "PNG")
    lists = [[picture], [picture], [picture, picture]]
    dataset = open_records(tmp_path, *(example(x=strings(*each)) for each in lists))
    assert_strings(dataset, "x", lists)


@pytest.mark.parametrize("names", ["aa", "ab"], ids=["in a shard", "between shards"])
def test_strings_that_become_numbers_are_left_out(tmp_path, names):
    for name, feature in zip(names, [strings(b"a", b"b"), integers(1)], strict=True):
        with (tmp_path / f"{name}.tfrecord").open("ab") as file:
            file.write(framed(example(x=feature, y=integers(1))))
    with pytest.warns(UserWarning, match="'x' .*is not of one type"):
        assert list(gpufeed.open(tmp_path, device="cpu").fields) == ["y"]


@pytest.mark.parametrize("other", [strings(b"b", b"c"), integers(1), b""])
@pytest.mark.parametrize("names", ["aa", "ab"], ids=["in a shard", "between shards"])
def test_lengths_are_left_out_with_their_strings(tmp_path, names, other):
    for name, step in zip(names, [strings(b"a"), other], strict=True):
        with (tmp_path / f"{name}.tfrecord").open("ab") as file:
            file.write(framed(example(y=integers(1)) + nested(2, entry("x", nested(1, step)))))
    with pytest.warns(UserWarning, match="'feature_lists/x'"):
        assert list(gpufeed.open(tmp_path, device="cpu").fields) == ["y"]


def tensor(dtype, *sizes, encoding="none", kind="tensor"):
    shape = {"dimensions": list(map(str, sizes))} if sizes else {}
    return {kind: {"dtype": dtype, "encoding": encoding, "shape": shape}}


@pytest.fixture
def toy(written, tmp_path):
    """A folder of TensorFlow Datasets, with one version in it."""
    label = {"classLabel": {"numClasses": "2"}}
    each = {"bbox": tensor("float32", 4, kind="boundingBox"), "label": label}
    features = {
        "image": tensor("uint8", 8, 8, 3, kind="image"),
        "label": label,
        "grid": tensor("int32", 2, 3),
        "one": tensor("float32", 1),
        "flag": tensor("bool"),
        "hash": tensor("uint64"),
        "half": tensor("float16"),
        "raw": tensor("int16", -1, 2, encoding="bytes"),
        "objects": {"sequence": {"feature": {"featuresDict": {"features": each}}, "length": "-1"}},
        "misfit": tensor("int32", 2),
    }
    version = shutil.copytree(written / "toy", tmp_path / "toy") / "1.0.0"
    (version / "features.json").write_text(json.dumps({"featuresDict": {"features": features}}))
    (version / "dataset_info.json").write_text("{}")
    (version / "label.labels.txt").write_text("tabby cat\r\n\r\ndog\n")
    (version / "objects-label.labels.txt").write_text("a\nb\n")
    return version


def test_a_folder_of_tensorflow_datasets(toy):
    records = [cases.described(number) for number in (1, 0, 2, 3)]
    for folder in (toy, toy.parent):
        assert_refused(folder, "'train-extra', 'train'", error=ValueError)
        dataset = gpufeed.open(folder, split="train", device="cpu")
        assert list(dataset.classes) == ["tabby cat", "dog"]
    assert_field(dataset, "image", [decoded(record["image"][0]) for record in records])
    assert_field(dataset, "raw", [noise((number, 2), "int16") for number in (1, 0, 2, 3)], 3)
    for name, shape, dtype in [
        ("label", (), "int64"),
        ("grid", (2, 3), "int32"),
        ("one", (1,), "float32"),
        ("flag", (), "bool"),
        ("hash", (), "uint64"),
        ("half", (), "float16"),
        ("objects/bbox", (-1, 4), "float32"),
        ("objects/label", (-1,), "int64"),
        ("misfit", (3,), "int64"),
    ]:
        assert dataset.fields[name].shape == tuple(None if size < 0 else size for size in shape)
        expected = [record[name].astype(dtype).reshape(shape) for record in records]
        assert_field(dataset, name, expected, 3)


def test_a_damaged_description(toy):
    (toy / "features.json").write_text('{"featuresDict":\n')
    assert_refused(toy, "features.json", "line 2", split="train")
    (toy / "features.json").write_bytes(b" " * (2**24 + 1))
    assert_refused(toy, "features.json", "the limit is 16", split="train")


@pytest.mark.parametrize("repeats", [1, 20], ids=["in the catalog", "in the file"])
def test_all_that_protobuf_allows(tmp_path, repeats):
    unknown = (
        varint(9 << 3) + varint(-1) + b"\x51" + bytes(8) + b"\x5d" + bytes(4) + nested(99, b"?")
    )
    whole = (b"\x08" + varint(-5) + unknown + nested(1, varint(6), varint(300))) * repeats
    floats = (b"\x0d" + struct.pack("<f", 1.5) + nested(1, struct.pack("<2f", 2, 3))) * repeats
    backwards = nested(1, nested(2, nested(2, floats), unknown), unknown, nested(1, b"floats"))
    two_lists = entry("whole", nested(3, whole) + integers(7))
    record = nested(1, entry("twice", integers(1)), backwards, unknown) + unknown
    record += nested(1, two_lists, entry("twice", integers(2)))
    sample = open_records(tmp_path, record)[0]
    assert_same(sample["whole"], [-5, 6, 300] * repeats + [7])
    assert_same(sample["floats"], np.float32([1.5, 2, 3] * repeats))
    assert_same(sample["twice"], 2)


def test_empty_and_missing_features(tmp_path):
    save(tmp_path / "0.tfrecord", framed(example(x=b"", y=b"", z=integers(1))))
    save(
        tmp_path / "1.tfrecord",
        framed(
            example(x=integers(4), y=strings(b"ab")), example(x=b"", y=strings(), z=integers(3))
        ),
    )
    dataset = gpufeed.open(tmp_path, device="cpu")
    assert_field(dataset, "x", map(np.int64, [[], [4], []]), 2)
    assert_field(dataset, "y", map(as_array, [b"", b"ab", b""]), 2)
    assert_same(dataset[2]["z"], 3)
    assert_bad_sample(dataset, 1, "1.tfrecord", "record 0", "'z'", "lacks")


@pytest.mark.parametrize(
    "shards",
    [[[[1, 2], [], [3]]], [[[], []], [[1, 2], []], [[3]], [[]]], [[[1]], [[], [2]], [[3] * 20]]],
    ids=str,
)
def test_a_varying_list_is_empty_where_it_is_absent(tmp_path, device, shards):
    def record(values):
        steps = b"".join(nested(1, integers(value, -value)) for value in values)
        lists = example(x=integers(*values)) + nested(2, entry("pairs", steps))
        return example(id=integers(0)) + (lists if values else b"")

    paths = [
        save(tmp_path / f"{n}.tfrecord", framed(*map(record, each)))
        for n, each in enumerate(shards)
    ]
    dataset = gpufeed.open(paths if len(paths) > 1 else paths[0], device=device)
    lists = [np.int64(values) for shard in shards for values in shard]
    assert_field(dataset, "x", lists, 2, device)
    assert_field(dataset, "feature_lists/pairs", [np.stack([x, -x], 1) for x in lists], 2, device)


def test_a_string_that_is_absent_is_not_taken_for_an_empty_one(tmp_path):
    dataset = open_records(tmp_path, example(x=strings(b"a")), b"", example(x=strings(b"bc")))
    assert_bad_sample(dataset, 1, "'x'", "lacks")


@pytest.mark.parametrize("names", ["aa", "ab"], ids=["in a shard", "between shards"])
def test_a_feature_that_changes_its_type_is_left_out(tmp_path, names):
    for name, feature in zip(names, [strings(b"a"), integers(1)], strict=True):
        with (tmp_path / f"{name}.tfrecord").open("ab") as file:
            file.write(framed(example(x=feature, y=integers(1))))
    with pytest.warns(UserWarning, match="'x' .*not of one type"):
        assert list(gpufeed.open(tmp_path, device="cpu").fields) == ["y"]


def test_most_records_decide_what_is_an_image(tmp_path):
    image = encoded(scene(8, 8), "PNG")
    pairs = [(b"damaged", image), (image, b"a"), (image, b"b")]
    dataset = open_records(tmp_path, *(example(x=strings(x), y=strings(y)) for x, y in pairs))
    assert_bad_sample(dataset, 0, "record 0", "'x'")
    assert_same(dataset[1]["x"], decoded(image))
    assert_field(dataset, "y", [as_array(y) for _, y in pairs])


@pytest.mark.parametrize("length", [0x8B1F, 0x088B1F, 0x080000, 0x9C78], ids=hex)
def test_a_first_length_that_looks_like_another_format(tmp_path, length):
    overhead = len(example(x=strings(bytes(length)))) - length
    data = noise(length - overhead)
    record = example(x=strings(data.tobytes()))
    assert len(record) == length
    assert_field(open_records(tmp_path, record), "x", [data])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_damage_names_the_record_and_its_offset(tmp_path, pack):
    record = framed(example(x=integers(1)))
    where = f"record 2, at byte {2 * len(record)}"
    for place in range(len(record)):
        damaged = bytearray(record)
        damaged[place] ^= 4
        path = save(tmp_path / f"damaged{place}", pack(record * 2 + damaged + record))
        part = "length" if place < 12 else "data"
        assert_refused(path, path.name, where, f"the {part} does not match its checksum")
    for size in (1, 11, 12, 16, len(record) - 1):
        path = save(tmp_path / f"cut{size}", pack(record * 2 + record[:size]))
        assert_refused(path, path.name, where, f"cut off after {size} bytes")


def test_gzip_is_checked_to_its_end(tmp_path):
    whole = gzip.compress(framed(example(x=strings(bytes(9000)))))
    assert_refused(save(tmp_path / "cut", whole[:-3]), "cut off")
    assert_refused(save(tmp_path / "wrong", whole[:-8] + bytes(4) + whole[-4:]), "damaged")


def test_other_files_of_tensorflow(written):
    assert_refused(written / "numbersZLIB.tfrecord", "ZLIB", "write it with GZIP")
    assert_refused(written / "events.tfrecord", "record 0", "not a tf.Example")


@pytest.mark.parametrize(
    ("make", "phrase"),
    [
        (lambda: framed(b"some text"), "not a tf.Example"),
        (lambda: framed(example(x=integers(1))[:-1]), "not a tf.Example"),
        (lambda: framed(example(x=nested(3, nested(1, b"\x80")))), "not a tf.Example"),
        (lambda: framed(example(x=nested(2, nested(1, b"abc")))), "not a tf.Example"),
        (lambda: framed(b"", nested(7, b"x")), "no record has a feature"),
        (
            lambda: framed(nested(2, entry("x", nested(1, strings(b"a", b"b"))))),
            "'feature_lists/x' has steps that are not one byte string each",
        ),
        (lambda: framed(example(**{"x" * 1025: b""})), "1 to 1024 bytes"),
        (lambda: framed(example(**{f"{n}": b"" for n in range(4097)})), "more than 4096 fields"),
        (lambda: header(2**31), "less than 2 GiB"),
        (lambda: header(2**31 - 1) + bytes(600_000), "cut off after 600012 bytes"),
    ],
)
def test_what_is_refused(tmp_path, make, phrase):
    assert_refused(save(tmp_path / "data.tfrecord", make()), "data.tfrecord", phrase)


def test_many_fields_of_many_records_stay_within_the_budget(tmp_path, start_daemon):
    start_daemon("--host-memory", "32M")
    wide = example(**{f"{number}": b"" for number in range(4000)})
    path = save(tmp_path / "data.tfrecord", framed(wide) + framed(b"") * 100_000)
    assert_refused(path, "data.tfrecord", "--host-memory", error=MemoryError)


def test_other_peoples_files(outside_data):
    for path, rows in expected_rows(outside_data, "tfrecord").items():
        dataset = gpufeed.open(path, device="cpu")
        assert len(dataset) == int(rows.pop("-")["shape"])
        assert {name.removesuffix("_length") for name in dataset.fields} >= set(rows)
        for field, row in rows.items():
            if "PNG" in row["note"]:
                stored = path.read_bytes().split(b"\x89PNG")[1:]
                images = [b"\x89PNG" + rest[: rest.index(b"IEND") + 8] for rest in stored]
                assert digest(images) == row["sha256"]
                assert_field(dataset, field, map(decoded, images))
                continue
            arrays = read_field(dataset, field, 256)
            assert arrays[0].dtype == row["dtype"].replace("bytes", "uint8")
            assert digest(array.tobytes() for array in arrays) == row["sha256"], (path, field)
