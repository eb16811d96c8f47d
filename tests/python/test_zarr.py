"""Zarr stores give the arrays that were saved in them."""

import gzip
import json
import os
import shutil
import struct
import warnings

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, assert_serves, noise, save_scenes

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*absent and read as the fill value"),
    pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning"),
    pytest.mark.filterwarnings("ignore::FutureWarning"),
]

TYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
LITTLE = {"name": "bytes", "configuration": {"endian": "little"}}
BIG = {"name": "bytes", "configuration": {"endian": "big"}}
CRC = {"name": "crc32c"}
VALUES = np.arange(1, 49, dtype="int32").reshape(8, 6)


def codec(name, /, **configuration):
    return {"name": name, "configuration": configuration}


def sharding(chunks, codecs=(LITTLE,), index=(LITTLE, CRC), location="end"):
    return codec(
        "sharding_indexed",
        chunk_shape=list(chunks),
        codecs=list(codecs),
        index_codecs=list(index),
        index_location=location,
    )


def describe_2(shape=(8, 6), chunks=(4, 6), dtype="<i4", **others):
    plain = {"compressor": None, "filters": None, "fill_value": 0, "order": "C"}
    return {"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": dtype, **plain, **others}


def describe_3(shape=(8, 6), chunks=(4, 6), dtype="int32", **others):
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype,
        "chunk_grid": codec("regular", chunk_shape=chunks),
        "chunk_key_encoding": {"name": "default"},
        "fill_value": 0,
        "codecs": [LITTLE],
        **others,
    }


def save_metadata(path, metadata):
    path.mkdir(parents=True, exist_ok=True)
    name = ".zarray" if metadata["zarr_format"] == 2 else "zarr.json"
    (path / name).write_text(json.dumps(metadata))
    return path


def save(path, metadata, values=VALUES, where=...):
    """zarr-python writes the chunks. Its own calls do not offer every list of codecs."""
    import zarr

    array = zarr.open_array(save_metadata(path, metadata), mode="r+")
    array[where] = values[where]
    return array


def mark_group(path):
    (path / "zarr.json").write_text('{"zarr_format": 3, "node_type": "group"}')


def read(path, field="data"):
    return gpufeed.open(path, fields=[field], device="cpu")[field].numpy()


def assert_same_bits(actual, expected, what=""):
    assert_same(actual, expected, what)
    assert actual.tobytes() == expected.astype(actual.dtype).tobytes(), what


def assert_refused(path, *phrases, field="data"):
    with pytest.raises(gpufeed.DataError) as caught:
        read(path, field)
    assert_says(caught, *phrases)


class Chance:
    """Draws the arguments of zarr.create_array."""

    def __init__(self, seed):
        self.generator = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.generator.integers(len(choices))]

    def sizes(self, lowest, highest):
        return tuple(map(int, self.generator.integers(lowest, highest, endpoint=True)))

    def shape(self, rows):
        return (rows, *(self.pick(1, 2, 5, 9) for _ in range(self.pick(0, 1, 2, 3))))

    def chunks(self, shape):
        return self.sizes([-(-size // 3) for size in shape], [size + 1 for size in shape])

    def transposes(self, rank):
        orders = [self.generator.permutation(rank).tolist() for _ in range(self.pick(0, 1, 2))]
        return [codec("transpose", order=order) for order in orders]

    def layout_2(self, shape, dtype):
        import numcodecs

        filters = []
        if dtype.kind in "iu" and self.pick(True, False):
            filters.append(numcodecs.Delta(dtype))
        if self.pick(True, False):
            filters.append(numcodecs.Shuffle(dtype.itemsize))
        blosc = numcodecs.Blosc(
            self.pick("lz4", "lz4hc", "blosclz", "zstd", "zlib"), shuffle=self.pick(0, 1, 2)
        )
        others = [numcodecs.Zstd(), numcodecs.GZip(), numcodecs.Zlib(), numcodecs.LZ4()]
        return {
            "chunks": self.chunks(shape),
            "order": self.pick("C", "F"),
            "filters": filters or None,
            "compressors": self.pick(None, blosc, blosc, numcodecs.CRC32C(), *others),
            "chunk_key_encoding": {"name": "v2", "separator": self.pick(".", "/")},
        }

    def layout_3(self, shape, dtype):
        choices = [
            CRC,
            codec("zstd", level=1, checksum=self.pick(True, False)),
            codec("gzip", level=self.pick(0, 5)),
            codec("blosc", cname="lz4", clevel=5, shuffle="bitshuffle", blocksize=0, typesize=4),
            *(codec(f"numcodecs.{name}") for name in ("blosc", "zstd", "gzip", "zlib", "lz4")),
        ]
        compressors = [self.pick(*choices) for _ in range(self.pick(0, 1, 2))]
        if self.pick(True, False, False):
            compressors.insert(0, codec("numcodecs.shuffle", elementsize=dtype.itemsize))
        chunks = self.chunks(shape)
        factors = self.sizes([1] * len(shape), 3)
        shards = {
            "shape": tuple(size * factor for size, factor in zip(chunks, factors, strict=True)),
            "index_location": self.pick("start", "end"),
        }
        return {
            "chunks": chunks,
            "shards": self.pick(None, shards),
            "filters": self.transposes(len(shape)),
            "serializer": self.pick(LITTLE, BIG),
            "compressors": compressors,
            "chunk_key_encoding": {
                "name": self.pick("default", "v2"),
                "separator": self.pick(".", "/"),
            },
        }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("version", [2, 3])
def test_random_stores(tmp_path, version, seed):
    import zarr

    chance = Chance([version, seed])
    group = zarr.open_group(tmp_path, mode="w", zarr_format=version)
    rows = chance.pick(7, 20, 33)
    expected = {}
    for name in sorted(TYPES):
        shape = chance.shape(rows)
        dtype = np.dtype(name).newbyteorder(chance.pick("<", ">") if version == 2 else "=")
        layout = (chance.layout_2 if version == 2 else chance.layout_3)(shape, dtype)
        fill = noise(1, name, seed)[0]
        array = group.create_array(name, shape=shape, dtype=dtype, fill_value=fill, **layout)
        written = tuple(map(slice, chance.pick(shape, chance.sizes(1, shape))))
        expected[name] = np.full(shape, fill)
        array[written] = expected[name][written] = noise(shape, name, seed + 1)[written]
    assert_serves(gpufeed.open(tmp_path, device="cpu"), expected, "cpu")


@pytest.mark.parametrize(
    "layout",
    [{"zarr_format": 2}, {"zarr_format": 3}, {"zarr_format": 3, "shards": (200, 64, 50)}],
    ids=["2", "3", "sharded"],
)
def test_a_root_array_of_some_size(tmp_path, device, layout):
    import zarr

    values = noise((500, 40, 50), "int8").astype("float32")
    zarr.create_array(tmp_path, data=values, chunks=(100, 32, 50), **layout)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        dataset = gpufeed.open(tmp_path, device=device)
    assert_same(dataset[-1]["data"], values[-1])
    assert_serves(dataset, {"data": values}, device, batch_size=64)


@pytest.mark.parametrize("version", [2, 3])
def test_groups_name_their_arrays(tmp_path, version):
    import zarr

    root = zarr.open_group(tmp_path, mode="w", zarr_format=version)
    expected = {"a/b/0": VALUES, "a/c": VALUES + 1, "ab": VALUES[:, 0], "größe": VALUES + 2}
    for name, values in expected.items():
        root.create_array(name, data=values)
    zarr.consolidate_metadata(tmp_path)
    (tmp_path / "a" / (".zgroup" if version == 2 else "zarr.json")).unlink()
    assert_serves(gpufeed.open(tmp_path, device="cpu"), expected, "cpu")
    assert_same(read(tmp_path / "a/c"), VALUES + 1)


def test_a_store_whose_root_has_no_metadata(tmp_path):
    save(tmp_path / "store.zarr/group/array", describe_3())
    assert_same(read(tmp_path / "store.zarr", "group/array"), VALUES)


def test_what_is_opened_in_place_of_the_folder_gets_advice(tmp_path):
    save(tmp_path / "store", describe_3())
    assert_refused(tmp_path / "store/zarr.json", "open the folder that holds it")
    assert_refused(
        shutil.make_archive(tmp_path / "a.zarr", "zip", tmp_path / "store"), "Zarr, unzip"
    )


def test_a_group_with_no_arrays(tmp_path):
    mark_group(tmp_path)
    assert_refused(tmp_path, tmp_path, "no arrays")


@pytest.mark.parametrize(
    "codecs",
    [
        [codec("transpose", order=[1, 2, 0]), sharding((2, 3, 1))],
        [
            codec("transpose", order=[2, 0, 1]),
            sharding((3, 2, 2), [codec("transpose", order=[1, 0, 2]), BIG, CRC], location="start"),
        ],
        [sharding((2, 2, 3), index=[LITTLE])],
        [sharding((2, 2, 3), index=[BIG, CRC])],
    ],
    ids=["transposed", "transposed twice", "no checksum", "big-endian index"],
)
def test_unusual_shards(tmp_path, codecs):
    values = noise((8, 7, 7), "int32")
    save(tmp_path, describe_3(values.shape, (6, 6, 6), codecs=codecs), values)
    assert_same(read(tmp_path), values)


def test_a_shard_that_begins_as_a_gzip_file_does(tmp_path):
    values = np.frombuffer(b"\x1f\x8b\x08\x00" + b"\xff" * 44, "uint8").reshape(8, 6)
    save(tmp_path, describe_3(dtype="uint8", codecs=[sharding((2, 6))]), values)
    assert_same(read(tmp_path), values)


@pytest.mark.parametrize(
    ("dtype", "stored"),
    [
        *[(name, name) for name in ("<f2", ">f4", "<f8", "<c8", ">c16")],
        *[("<i8", "|i1"), (">i4", ">i2"), (">u2", "|i1"), ("<i4", "<u4")],
    ],
)
def test_delta_sums_as_numcodecs_does(tmp_path, dtype, stored):
    values = noise((8, 6), dtype[1:]) if dtype == stored else noise((8, 6)) // 3
    filters = [{"id": "delta", "dtype": dtype, "astype": stored}]
    array = save(tmp_path, describe_2(dtype=dtype, filters=filters, fill_value=None), values)
    assert_same_bits(read(tmp_path), array[:])


@pytest.mark.parametrize("stored", ["<i4", "<i2"])
@pytest.mark.parametrize("serializer", [LITTLE, BIG], ids=["little", "big"])
def test_delta_in_version_3(tmp_path, stored, serializer):
    codecs = [codec("numcodecs.delta", dtype="<i4", astype=stored), serializer]
    save(tmp_path, describe_3(codecs=codecs), -VALUES * 300)
    assert_same(read(tmp_path), -VALUES * 300)


def test_rounded_bits_are_read_as_stored(tmp_path):
    codecs = [codec("numcodecs.bitround", keepbits=3), LITTLE]
    array = save(tmp_path, describe_3(dtype="float32", codecs=codecs), noise((8, 6), "float32"))
    assert_same(read(tmp_path), array[:])


def test_chunks_of_several_members_or_frames(tmp_path):
    import numcodecs

    for name, compress in [("gzip", gzip.compress), ("zstd", numcodecs.Zstd().encode)]:
        path = save_metadata(tmp_path / name, describe_2(chunks=(8, 6), compressor={"id": name}))
        (path / "0.0").write_bytes(compress(VALUES[:3].tobytes()) + compress(VALUES[3:].tobytes()))
        assert_same(read(path), VALUES, name)


def test_bfloat16(tmp_path):
    import ml_dtypes

    values = VALUES.astype(ml_dtypes.bfloat16)
    save_metadata(tmp_path, describe_3(dtype="bfloat16", fill_value=-1.3, codecs=[BIG]))
    (tmp_path / "c/0").mkdir(parents=True)
    (tmp_path / "c/0/0").write_bytes(values[:4].view("uint16").astype(">u2").tobytes())
    values[4:] = -1.3
    assert_same_bits(read(tmp_path), values)


def test_each_spelling_of_a_fill_value(tmp_path):
    nan, infinity = float("nan"), float("inf")
    cases = [
        ("int32", None, 0),
        ("bool", True, True),
        ("bool", 1, True),
        ("int8", -128, -128),
        ("int16", -7.0, -7),
        ("int32", "12", 12),
        ("int64", -(2**63), -(2**63)),
        ("int64", 2**53 + 1, 2**53 + 1),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("float16", 1 + 2**-11 + 2**-30, 1 + 2**-10),
        ("float16", "NaN", nan),
        ("float16", "0xfc00", -infinity),
        ("float32", nan, nan),
        ("float32", -infinity, -infinity),
        ("float32", "Infinity", infinity),
        ("float32", "0x7fc00001", np.uint32(0x7FC00001).view("float32")),
        ("float32", 3, 3),
        ("float64", -0.0, -0.0),
        ("float64", 10**20, 1e20),
        ("float64", "-Infinity", -infinity),
        ("complex64", [1.5, "NaN"], complex(1.5, nan)),
        ("complex64", 2, 2),
        ("complex128", [infinity, "0x4000000000000000"], complex(infinity, 2)),
    ]
    mark_group(tmp_path)
    expected = {}
    for number, (dtype, spelling, value) in enumerate(cases):
        swapped = np.dtype(dtype).newbyteorder(">").str
        save_metadata(tmp_path / f"{number}-2", describe_2(dtype=swapped, fill_value=spelling))
        save_metadata(tmp_path / f"{number}-3", describe_3(dtype=dtype, fill_value=spelling))
        expected[f"{number}-2"] = expected[f"{number}-3"] = np.full(6, value, dtype)
    sample = gpufeed.open(tmp_path, device="cpu")[5]
    for name, values in expected.items():
        assert_same_bits(sample[name], values, name)


def test_absent_chunks_and_shards_are_filled_and_counted(tmp_path):
    mark_group(tmp_path)
    save(tmp_path / "full", describe_3())
    save(tmp_path / "plain", describe_3(fill_value=-1), where=np.s_[:4])
    sharded = describe_3(fill_value=-1, codecs=[sharding((2, 3))])
    save(tmp_path / "sharded", sharded, where=np.s_[:2])
    with pytest.warns(UserWarning, match="7 of 12 chunks are absent.*'plain'") as caught:
        dataset = gpufeed.open(tmp_path, device="cpu")
    assert len(caught) == 1
    rows = np.arange(8)[:, None]
    filled = {"plain": np.where(rows < 4, VALUES, -1), "sharded": np.where(rows < 2, VALUES, -1)}
    assert_serves(dataset, {"full": VALUES, **filled}, "cpu")


def test_files_that_are_no_chunks_are_ignored_and_counted(tmp_path, daemon):
    save(tmp_path, describe_2())
    strays = ["2.0", "0.1", "00.0", "0", "0.0.0", "1.0.partial", "._0.0", "9" * 30 + ".0"]
    for name in [*strays, ".zattrs"]:
        (tmp_path / name).write_bytes(b"\xff" * 96)
    dataset = gpufeed.open(tmp_path, device="cpu")
    assert_same(dataset["data"].numpy(), VALUES)
    assert daemon.dataset(tmp_path)["ignored_files"] == len(strays)


def test_nested_chunks_that_the_metadata_does_not_announce(tmp_path):
    save(tmp_path, describe_2(dimension_separator="/"))
    save_metadata(tmp_path, describe_2())
    assert_same(read(tmp_path), VALUES)


def test_metadata_as_python_and_editors_write_it(tmp_path):
    save(tmp_path, describe_3())
    odd = [float("nan"), -float("inf"), 10**30, "\ud800", {"\0": '"}]\\'}, list(range(50_000))]
    metadata = describe_3(codecs=["bytes"], chunk_key_encoding="default")
    metadata = {"attributes": {"odd": odd}, "hint": {"must_understand": False}, **metadata}
    text = json.dumps(metadata, indent="\t")
    (tmp_path / "zarr.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert_same(read(tmp_path), VALUES)


def test_a_rewritten_chunk_is_seen_by_a_new_open(tmp_path):
    array = save(tmp_path, describe_3())
    assert_same(read(tmp_path), VALUES)
    array[:] = -VALUES
    assert_same(read(tmp_path), -VALUES)


def test_a_loaders_state_fits_a_copy_but_not_other_values(tmp_path):
    for name, values in [("first", VALUES), ("copy", VALUES), ("other", -VALUES)]:
        save(tmp_path / name, describe_3(), values)
    state = gpufeed.open(tmp_path / "first", device="cpu").loader(2).state_dict()
    gpufeed.open(tmp_path / "copy", device="cpu").loader(2).load_state_dict(state)
    with pytest.raises(ValueError, match="files or fields are others"):
        gpufeed.open(tmp_path / "other", device="cpu").loader(2).load_state_dict(state)


def test_what_is_not_read_is_named_and_leaves_the_rest_usable(tmp_path):
    transpose = codec("transpose", order=[1, 0])
    delta = codec("numcodecs.delta", dtype="<i4")
    cases = [
        (describe_2(dtype="<U5"), "holds strings (type '<U5')"),
        (describe_2(dtype="|O", filters=[{"id": "pickle"}]), "Python objects"),
        (describe_2(dtype="<M8[ns]"), "holds dates"),
        (describe_2(dtype="|V2"), "type '|V2'"),
        (describe_2(dtype=[["x", "<i4"]]), "holds records"),
        (describe_3(dtype="string"), "holds strings"),
        (describe_3(dtype=codec("numpy.datetime64", unit="s")), "holds dates"),
        (describe_2(compressor={"id": "bz2"}), "codec 'bz2'"),
        (describe_2(filters=[{"id": "pickle"}]), "never unpickles"),
        (describe_2(filters={"id": "zlib"}), "'filters' that are no list"),
        (describe_2(filters=[{"id": "zlib"}] * 9), "more than 8 codecs"),
        (describe_2(filters=[{"id": "shuffle", "elementsize": -1}]), "'shuffle' with settings"),
        (describe_2(filters=[{"id": "crc32c", "location": "start"}]), "'crc32c' with settings"),
        (describe_2(filters=[{"id": "delta", "dtype": "<i4", "astype": "<f2"}]), "'delta' with"),
        (describe_3(codecs=[LITTLE, codec("numcodecs.lzma")]), "codec 'lzma'"),
        (describe_3(codecs=[codec("numcodecs.zfpy")]), "codec 'zfpy'"),
        (describe_3(codecs=[sharding((2, 6), [sharding((1, 6))])]), "shards within shards"),
        (describe_3(codecs=[sharding((2, 6)), CRC]), "'crc32c' where"),
        (describe_3(codecs=[delta, sharding((2, 6))]), "'delta' where"),
        (describe_3(codecs=[delta, transpose, LITTLE]), "'transpose' where"),
        (describe_3(codecs=[LITTLE, transpose]), "'transpose' where"),
        (describe_3(codecs=[CRC, LITTLE]), "'crc32c' where"),
        (describe_3(codecs=[delta, LITTLE], dtype="int16"), "another type than its own"),
        (describe_3(codecs=[]), "lacks the codec 'bytes'"),
        (describe_3(codecs=[codec("bytes", endian="middle")]), "byte order 'middle'"),
        (describe_3(codecs=[codec("transpose", order=[1, 1]), LITTLE]), "each axis once"),
        (describe_3(codecs=[sharding((3, 6))]), "do not divide"),
        (describe_3(codecs=[sharding((0, 6))]), "do not divide"),
        (describe_3(codecs=[sharding((2, 6), index=[LITTLE, "gzip"])]), "'index_codecs'"),
        (describe_3(codecs=[sharding((2, 6), location="middle")]), "'index_location'"),
        (describe_3(chunks=(2**24 + 1, 6), codecs=[sharding((1, 6))]), "16777216 chunks in a"),
        (describe_3(storage_transformers=[{"name": "manifest"}]), "transformer 'manifest'"),
        (describe_3(chunk_grid=codec("rectilinear")), "'rectilinear' grid"),
        (describe_3(chunk_key_encoding=codec("fanout")), "encoding 'fanout'"),
        (describe_3(offset={"must_understand": True}), "extension 'offset'"),
        (describe_3(offset=[1, 2]), "extension 'offset'"),
        (describe_3(zarr_format=4), "'zarr_format'"),
        (describe_2(dimension_separator="-"), "separator '-'"),
        (describe_2(order="K"), "C or F"),
        (describe_2(shape=(8, -6)), "each axis in 'shape'"),
        (describe_2(chunks=(4,)), "each axis in 'chunks'"),
        (describe_2(chunks=(4, 0)), "chunks of no size"),
        (describe_2(shape=[8] * 17, chunks=[8] * 17), "17 axes, and the limit is 16"),
        (describe_2(shape=(), chunks=()), "a single value"),
        (describe_2(shape=(8, 2**40), chunks=(1, 1)), "100 million chunks"),
        (describe_2(chunks=(2**20, 2**20)), "over 4 GiB"),
        (describe_2(shape=(8, 2**55, 2**55), chunks=(1, 2**55, 2**55)), "too long"),
        (describe_2(fill_value=2**31), "'fill_value' that is no int32"),
        (describe_2(fill_value=0.5), "no int32"),
        (describe_2(fill_value="NaN"), "no int32"),
        (describe_2(dtype="<u8", fill_value=2**64), "no uint64"),
        (describe_2(dtype="<u8", fill_value=-1), "no uint64"),
        (describe_3(dtype="float32", fill_value="0x7fc0"), "no float32"),
        (describe_3(dtype="complex64", fill_value=[1, 2, 3]), "no complex64"),
    ]
    mark_group(tmp_path)
    save(tmp_path / "good", describe_3())
    for number, (metadata, _) in enumerate(cases):
        save_metadata(tmp_path / f"bad{number}", metadata)
    good = gpufeed.open(tmp_path, fields=["good"], device="cpu")
    for number, (_, phrase) in enumerate(cases):
        assert_refused(tmp_path, f"'bad{number}'", phrase, field=f"bad{number}")
    assert_same(good["good"].numpy(), VALUES)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        pytest.param("", "damaged", id="empty"),
        pytest.param('{"zarr_format": 3, "node_ty', "damaged", id="cut off"),
        pytest.param('{"attributes": {"a": ["\\', "damaged", id="cut off in attributes"),
        pytest.param("[]", "not a JSON object", id="list"),
        pytest.param("[" * 5000, "damaged", id="deep"),
        pytest.param(json.dumps({"shape": [1] * 40_000}), "more than 64", id="long"),
        pytest.param('{"zarr_format": 3, "node_type": "link"}', "'node_type'", id="unknown"),
        pytest.param(
            '{"zarr_format": 3, "node_type": "group", "mount": {}}', "'mount'", id="extension"
        ),
    ],
)
def test_bad_metadata_is_named(tmp_path, text, phrase):
    mark_group(tmp_path)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/zarr.json").write_text(text)
    assert_refused(tmp_path, tmp_path, "inner/zarr.json", phrase)


def test_huge_metadata_is_refused_unread(tmp_path):
    mark_group(tmp_path)
    os.truncate(tmp_path / "zarr.json", 2**28 + 1)
    assert_refused(tmp_path, "zarr.json", "256")


@pytest.mark.parametrize(
    ("name", "word"),
    [("blosc", "Blosc"), ("zstd", "zstd"), ("gzip", "gzip"), ("zlib", "zlib"), ("lz4", "LZ4")],
)
def test_a_bad_compressed_chunk_is_named(tmp_path, name, word):
    import numcodecs

    compress = numcodecs.get_codec({"id": name}).encode
    whole = bytes(compress(VALUES[4:]))
    cases = [
        (whole[:-3], f"the {word} data is damaged"),
        (whole[:2], f"the {word} data is damaged"),
        (whole[:4] + b"\xff" * (len(whole) - 4), word),
        (compress(bytes(10**6)), f"the {word} data holds more than the 96 bytes"),
        (compress(bytes(100)), "96"),
        (compress(bytes(92)), "96"),
        (b"", "replace the file"),
    ]
    for number, (content, phrase) in enumerate(cases):
        path = save_metadata(tmp_path / str(number), describe_2(compressor={"id": name}))
        (path / "0.0").write_bytes(compress(VALUES[:4]))
        (path / "1.0").write_bytes(content)
        assert_refused(path, "1.0", phrase)


@pytest.mark.parametrize(
    ("codecs", "damage", "phrase"),
    [
        ([LITTLE], lambda data: data[:-4], "96"),
        ([LITTLE], lambda data: data + b"more", "96"),
        ([LITTLE, CRC], lambda data: b"?" + data[1:], "does not match its CRC-32C"),
        ([LITTLE, CRC], lambda data: data[:3], "cut off before its CRC-32C"),
        ([sharding((2, 6), [LITTLE, CRC])], lambda data: b"?" + data[1:], "CRC-32C"),
        ([sharding((2, 6))], lambda data: data[:-1], "index does not match its CRC-32C"),
        ([sharding((2, 6))], lambda data: data[:35], "its index alone takes 36"),
        ([sharding((2, 6), location="start")], lambda data: data[:-1], "chunk 1 outside"),
    ],
)
def test_a_damaged_chunk_or_shard_is_named(tmp_path, codecs, damage, phrase):
    save(tmp_path, describe_3(codecs=codecs))
    chunk = tmp_path / "c/1/0"
    chunk.write_bytes(damage(chunk.read_bytes()))
    assert_refused(tmp_path, "c/1/0", phrase)


@pytest.mark.parametrize(
    "entry", [(0, 48), (81, 48), (2**64 - 1, 48), (32, 2**64 - 1), (2**63, 2**63 + 80)], ids=str
)
def test_an_index_that_points_outside_its_shard(tmp_path, entry):
    save(tmp_path, describe_3(codecs=[sharding((2, 6), index=[LITTLE], location="start")]))
    with (tmp_path / "c/1/0").open("r+b") as shard:
        shard.write(struct.pack("<QQ", *entry))
    assert_refused(tmp_path, "c/1/0", "chunk 0 outside its data")


@pytest.mark.parametrize(
    "make", [lambda path: path.symlink_to("nowhere"), os.mkfifo], ids=["broken link", "pipe"]
)
def test_an_unreadable_chunk_is_not_taken_for_an_absent_one(tmp_path, make):
    save(tmp_path, describe_3())
    (tmp_path / "c/1/0").unlink()
    make(tmp_path / "c/1/0")
    with pytest.raises((gpufeed.DataError, FileNotFoundError), match="c/1/0"):
        read(tmp_path)


def test_other_writers_stores_are_what_zarr_python_sees(outside_data):
    from test_outside_data import assert_is_expected, expectations

    for path, row in expectations(outside_data, "zarr"):
        assert_is_expected(read(path, "data" if row["field"] == "-" else row["field"]), row)


# ---- Several stores ----


def save_stores(folder, names=("a.zarr", "b", "c.zarr")):
    """No store ends at the edge of a chunk, and no two are stored alike."""
    kinds = [
        describe_2(chunks=(3, 4), dtype=">i4", compressor={"id": "zlib", "level": 1}),
        describe_3(chunks=(6, 6), codecs=[sharding((3, 2), [LITTLE, CRC])]),
        describe_3(chunks=(5, 6), dtype="int16"),
    ]
    arrays = [VALUES + 100 * number for number in range(3)]
    for name, metadata, values in zip(names, kinds, arrays, strict=True):
        save(folder / name, metadata, values)
    return arrays


def test_a_folder_of_stores_is_one_dataset(tmp_path, device):
    arrays = save_stores(tmp_path)
    (tmp_path / "notes").mkdir()
    (tmp_path / "README").touch()
    assert_serves(gpufeed.open(tmp_path, device=device), {"data": np.concatenate(arrays)}, device)


def test_lists_and_patterns_of_stores_keep_their_order(tmp_path):
    a, b, c = save_stores(tmp_path)
    for source, expected in [
        (tmp_path / "*.zarr", [a, c]),
        (f"{tmp_path}/*/", [a, b, c]),
        (tmp_path / "{c,a}.zarr", [c, a]),
        ([tmp_path / "b", f"{tmp_path}/b/", tmp_path / "a.zarr"], [b, b, a]),
        ([tmp_path / "b"], [b]),
    ]:
        assert_same(read(source), np.concatenate(expected))
    save(tmp_path / "c.zarr", describe_3((2, 6), (5, 6), "int16"), c[:2])
    assert_same(read(tmp_path / "*.zarr"), np.concatenate([a, c[:2]]))


def test_groups_are_joined_array_by_array(tmp_path):
    names = ["one.zarr", "two.zarr", "zero.zarr"]
    x = save_stores(tmp_path, [f"{name}/deep/x" for name in names])
    y = save_stores(tmp_path, [f"{name}/y" for name in names[::-1]])[::-1]
    expected = {"deep/x": np.concatenate(x), "y": np.concatenate(y)}
    assert_serves(gpufeed.open(tmp_path, device="cpu"), expected, "cpu")
    shutil.rmtree(tmp_path / "two.zarr/y")
    with pytest.raises(gpufeed.DataError, match=r"'y' is missing from 'two\.zarr'"):
        gpufeed.open(tmp_path)


def test_stores_of_different_splits_are_not_mixed(tmp_path):
    arrays = save_stores(tmp_path, ["test.zarr", "train-0.zarr", "train-1.zarr"])
    with pytest.raises(gpufeed.ArgumentError, match="several splits: 'test', 'train'"):
        gpufeed.open(tmp_path)
    assert_same(gpufeed.open(tmp_path, split="train")["data"].numpy(), np.concatenate(arrays[1:]))
    for source in (tmp_path / "test.zarr", tmp_path / "*.zarr"):
        with pytest.raises(gpufeed.ArgumentError, match="split= chooses among"):
            gpufeed.open(source, split="train")


@pytest.mark.parametrize("pattern", ["", "*"])
def test_the_store_at_fault_is_named(tmp_path, pattern):
    def assert_fails(*phrases):
        with pytest.raises(gpufeed.DataError) as caught:
            read(tmp_path / pattern)
        assert_says(caught, *phrases)

    save_stores(tmp_path)
    shard = tmp_path / "b/c/1/0"
    shard.write_bytes(b"\xff" + shard.read_bytes()[1:])
    assert_fails(f"{tmp_path}/b: ", "at byte 0 of 'c/1/0'", "CRC-32C")
    (tmp_path / "c.zarr/zarr.json").write_text("{")
    assert_fails("c.zarr", "'zarr.json': the metadata is damaged")
    (tmp_path / "d.zarr").mkdir()
    assert_fails("d.zarr", "the folder is empty")


def test_stores_and_files_are_not_taken_for_each_other(tmp_path):
    save_stores(tmp_path)
    np.save(tmp_path / "mean.npy", VALUES)
    for source, phrase in [
        (tmp_path, "both stores such as 'a.zarr' and files such as 'mean.npy'"),
        (tmp_path / "*", "mean.npy: it is not a Zarr store"),
        ([tmp_path / "mean.npy", tmp_path / "b"], "b: it is a Zarr store, but the list begins"),
    ]:
        with pytest.raises(gpufeed.DataError) as caught:
            gpufeed.open(source)
        assert_says(caught, phrase)
    save_scenes(tmp_path, 1, 8, 8)
    with pytest.warns(UserWarning, match="not for stores such as 'a.zarr'"):
        assert list(gpufeed.open(tmp_path).fields) == ["image"]
