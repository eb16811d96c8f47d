"""Tar shards give the samples that the webdataset package reads from them."""

import gzip
import io
import os
import pickle
import subprocess
import tarfile

import numpy as np
import pytest

import gpufeed
from shard_support import (
    as_array,
    assert_bad_sample,
    assert_field,
    assert_refused,
    decoded,
    digest,
    encoded,
    expected_rows,
)
from support import assert_same, noise, scene


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def tar_bytes(members, kind=tarfile.PAX_FORMAT):
    """`members` are pairs of a name and bytes, or of a name and the name that it is linked to."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname, content = tarfile.LNKTYPE, content, b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def save(path, data):
    path.write_bytes(data)
    return path


def open_members(folder, members, name="shard.tar", **options):
    return gpufeed.open(save(folder / name, tar_bytes(members)), device="cpu", **options)


def open_arrays(folder, arrays):
    return open_members(folder, [(f"{n}.npy", npy(array)) for n, array in enumerate(arrays)])


def package_samples(path):
    from webdataset import tariterators

    with path.open("rb") as stream:
        files = tariterators.tar_file_expander([{"url": str(path), "stream": stream}])
        return list(tariterators.group_by_keys(files))


@pytest.mark.parametrize("ending", ["tar", "tar.gz"])
def test_shards_of_the_packages_writer(tmp_path, device, ending):
    import webdataset

    generator = np.random.default_rng(1)
    written = [
        {
            "__key__": f"part{number // 4}/{number:03}",
            "jpg": encoded(scene(*generator.integers(9, 40, 2), number), "JPEG"),
            "mask.png": encoded(noise((5, 7, 3), seed=number), "PNG"),
            "cls": int(generator.integers(-(2**63), 2**63)),
            "txt": "é" * int(generator.integers(0, 700)),
            "small.npy": noise(3, "float32", number),
            "large.npy": noise((30, 40), "int16", number),
            "boxes.npy": noise((number % 4, 4), "float32", number),
            "pyd": {"number": number},
        }
        for number in range(11)
    ]
    for shard, samples in enumerate([written[:1], written[1:6], written[6:]]):
        with webdataset.TarWriter(str(tmp_path / f"data-{shard:03}.{ending}")) as writer:
            for sample in samples:
                writer.write(sample)

    for source in (f"{tmp_path}/data-{{000..002}}.{ending}", tmp_path):
        dataset = gpufeed.open(source, device=device)
        assert list(dataset.names) == [sample["__key__"] for sample in written]
    assert dataset.fields["cls"] == ((), np.int64)
    assert dataset.fields["txt"] == ((None,), np.uint8)
    assert dataset.fields["large.npy"] == ((30, 40), np.int16)
    assert dataset.fields["boxes.npy"] == ((None, 4), np.float32)
    for field, convert, batch_size in [
        ("jpg", decoded, 1),
        ("mask.png", decoded, 1),
        ("cls", np.int64, 4),
        ("txt", lambda text: as_array(text.encode()), 4),
        ("pyd", lambda value: as_array(pickle.dumps(value)), 4),
        *((f"{name}.npy", np.asarray, 4) for name in ("small", "large", "boxes")),
    ]:
        expected = [convert(sample[field]) for sample in written]
        assert_field(dataset, field, expected, batch_size, device)


@pytest.mark.parametrize("kind", ["v7", "ustar", "gnu", "pax"])
def test_data_is_found_after_each_kind_of_header_of_gnu_tar(tmp_path, kind):
    """libarchive does not document how to get a member's offset, so this pins it."""
    depth = {"v7": 0, "ustar": 2}.get(kind, 12)
    folder = os.path.join(b"tree", *[b"d" * 60] * depth)
    (tmp_path / os.fsdecode(folder)).mkdir(parents=True)
    sizes = [0, 1, 511, 512, 513, 8191, 8192, 70_000, 3]
    stems = [b"0", b"1", b"2", b"3", b"4", b"5 \xe9", "6 e\u0301 猫".encode(), b"7", b"8"]
    contents = [noise(size, seed=size) for size in sizes]
    for stem, content in zip(stems, contents, strict=True):
        save(tmp_path / os.fsdecode(os.path.join(folder, stem + b".bin")), content.tobytes())
    command = ["tar", f"--format={kind}", "--sort=name", "-cf", "shard.tar", "tree"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    dataset = gpufeed.open(tmp_path / "shard.tar", device="cpu")
    assert_field(dataset, "bin", contents, 4)
    assert dataset.names[6] == os.path.join(folder, stems[6]).decode()


def test_keys_are_split_and_grouped_as_by_the_package(tmp_path):
    keys = ["v1.0/a", "v1.0/b", "./c", "/d/e.f/g", "v1.0/a", "__h", "i/__j__/k", "猫" * 90]
    members = [(f"{key}.{ending}", key.encode()) for key in keys for ending in ("TXT", "2.x.Bin")]
    members[3:3] = [("README", b""), ("v1.0/LICENSE", b""), ("__meta__/x.txt", b""), (".a", b"")]
    dataset = open_members(tmp_path, members)
    expected = package_samples(tmp_path / "shard.tar")
    assert list(dataset.names) == [sample["__key__"] for sample in expected] == keys
    assert list(dataset.fields) == ["txt", "2.x.bin", "txt_length", "2.x.bin_length"]
    assert_field(dataset, "2.x.bin", [as_array(sample["2.x.bin"]) for sample in expected], 3)


def test_litter_is_ignored_and_counted(tmp_path, daemon):
    litter = ["._a.cls", "x/._a.cls", "x/.DS_Store", "__MACOSX/x/._b.cls", "__meta__/a.cls"]
    members = [("x/a.cls", b"1"), *((name, b"?") for name in litter), ("x/a.id", b"2")]
    assert open_members(tmp_path, members)[0] == {"cls": 1, "id": 2}
    report = daemon.command("inspect", str(tmp_path / "shard.tar"))
    assert [line for line in report.splitlines() if "gnored" in line and "5" in line], report


def test_class_folders_read_as_the_package_reads_them(tmp_path):
    images = [encoded(scene(9, 12, number), "PNG" if number else "JPEG") for number in range(3)]
    members = [(f"n0{n // 2}/n0_{n}.JPEG", image) for n, image in enumerate(images)]
    dataset = open_members(tmp_path, members)
    assert list(dataset.fields) == ["jpeg"]
    assert_field(dataset, "jpeg", map(decoded, images))
    assert gpufeed.open(tmp_path, device="cpu", mode="gray")[1]["jpeg"].shape == (9, 12, 1)


@pytest.mark.parametrize(
    "shards",
    [[["jpg", "png", "JPEG", "webp"]], [["jpg"], ["png", "webp"], [], ["jpg", "png"], ["jpeg"]]],
    ids=str,
)
def test_images_of_several_extensions_are_one_field(tmp_path, shards):
    images, paths = [], []
    for number, endings in enumerate(shards):
        members = []
        for ending in endings:
            key = len(images)
            kind = {"png": "PNG", "webp": "WEBP"}.get(ending, "JPEG")
            images.append([encoded(scene(9, 12 + side, key), kind) for side in range(2)])
            members += zip([f"{key}.{ending}", f"{key}.left.{ending}"], images[-1], strict=True)
            members.append((f"{key}.mask.png", images[0][0]))
        paths.append(save(tmp_path / f"{number}.tar", tar_bytes(members)))
    dataset = gpufeed.open(paths if len(paths) > 1 else paths[0], device="cpu")
    assert list(dataset.fields) == ["image", "left.image", "mask.png"]
    assert_field(dataset, "image", [decoded(image) for image, _ in images])
    assert_field(dataset, "left.image", [decoded(left) for _, left in images])


@pytest.mark.parametrize(
    "names",
    [["a.jpg", "b.png", "b.webp"], ["a.jpg", "a.png", "b.webp"], ["a.jpg", "a.image", "b.png"]],
)
def test_images_stay_apart_if_a_sample_has_two_or_the_name_is_taken(tmp_path, names):
    dataset = open_members(tmp_path, [(name, encoded(scene(9, 12), "PNG")) for name in names])
    assert list(dataset.fields)[:3] == [name[2:] for name in names]


def test_a_missing_member_names_its_sample(tmp_path):
    members = [("v1.0/a.bin", b"a"), ("v1.0/a.cls", b"1"), ("v1.0/b.bin", b"b")]
    save(tmp_path / "1.tar", tar_bytes([("c.bin", b"c")]))
    open_members(tmp_path, members, "0.tar")
    dataset = gpufeed.open(tmp_path, device="cpu")
    assert dataset[0]["cls"] == 1
    assert_bad_sample(dataset, 1, "0.tar", "'v1.0/b'", "'cls'", "lacks")
    assert_bad_sample(dataset, 2, "1.tar", "'c'", "'cls'", "lacks")
    with pytest.warns(UserWarning, match="skipped a bad sample"):
        batch = dataset.loader(3, shuffle=False, on_error="skip").peek()
    assert batch.valid.tolist() == [True, False, False]
    assert_field(
        gpufeed.open(tmp_path, fields=["bin"], device="cpu"), "bin", as_array(b"abc")[:, None]
    )


def test_samples_that_are_torn_apart_get_a_warning(tmp_path):
    members = [("a.cls", b"1"), ("b.cls", b"2"), ("a.txt", b"x")]
    with pytest.warns(UserWarning, match="'a' are not next to each other.*--sort=name"):
        assert len(open_members(tmp_path, members)) == 3


def test_integers(tmp_path):
    good = [b"7", b" -3\r\n", b"+007\n", b"9223372036854775807"]
    bad = [b"", b"cat", b"1.5", b"1 2", b"1\0", b"9223372036854775808", b"1" * 3000]
    dataset = open_members(tmp_path, [(f"{n}.x.cls2", text) for n, text in enumerate(good + bad)])
    assert [dataset[row]["x.cls2"] for row in range(len(good))] == [int(text) for text in good]
    for row in range(len(good), len(dataset)):
        assert_bad_sample(dataset, row, f"'{row}'", "does not hold one integer")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "float16", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(), (2, 2), (3, 5, 7)], ids=str)
def test_each_array_has_its_own_order_and_endianness(tmp_path, dtype, shape):
    arrays = [np.asarray(noise(shape, dtype, seed)) for seed in range(4)]
    arrays[1] = np.asarray(arrays[1], order="F")
    arrays[2] = arrays[2].astype(arrays[2].dtype.newbyteorder(">"))
    arrays[3] = arrays[3].astype(arrays[2].dtype, order="F")
    assert_field(open_arrays(tmp_path, arrays), "npy", arrays, 3)


@pytest.mark.parametrize(
    ("shapes", "common"),
    [
        ([(3,), (0,), (900,)], (None,)),
        ([(4, 5, 2), (4, 6, 2), (1, 1, 2)], (None, None, 2)),
        ([(2, 3, 4), (4, 3, 2)], (None, None, None)),
    ],
)
def test_arrays_whose_shapes_vary(tmp_path, shapes, common):
    arrays = [np.asfortranarray(noise(shape, "int16")) for shape in shapes]
    dataset = open_arrays(tmp_path, arrays)
    assert dataset.fields["npy"].shape == common
    assert_field(dataset, "npy", arrays)


def test_types_are_promoted_but_not_by_an_empty_list(tmp_path):
    arrays = [np.array([]), np.int8([[-1, 2]]), np.uint8([[200, 3], [4, 5]])]
    expected = [array.reshape(-1, 2).astype("int16") for array in arrays]
    assert_field(open_arrays(tmp_path, arrays), "npy", expected, 3)


@pytest.mark.parametrize(
    ("arrays", "phrase"),
    [
        ([np.array([{}])], "never unpickles"),
        ([np.array(["a"])], "holds strings"),
        ([np.zeros(1, "i4,f4")], "holds records"),
        ([np.zeros([1] * 16)], "more than 15 axes"),
        ([np.zeros(2), np.zeros((2, 2))], "number of axes"),
        ([np.zeros(2, "int64"), np.zeros(2, "uint64")], "no one type"),
    ],
)
def test_arrays_that_cannot_be_served(tmp_path, arrays, phrase):
    members = [("0.cls", b"4"), *((f"{n}.npy", npy(array)) for n, array in enumerate(arrays))]
    path = save(tmp_path / "shard.tar", tar_bytes(members))
    assert_refused(path, "shard.tar", "'npy'", phrase)
    assert gpufeed.open(path, fields=["cls"], device="cpu")[0] == {"cls": 4}


def test_a_damaged_array_is_a_bad_sample(tmp_path):
    good = npy(np.arange(3))
    dataset = open_members(tmp_path, [("a.npy", good[:-1]), ("b.npy", good), ("c.npy", b"")])
    assert_bad_sample(dataset, 0, "'a'", "cut off after 23 of the 24 bytes")
    assert_same(dataset[1]["npy"], np.arange(3))
    assert_bad_sample(dataset, 2, "'c'", "cut off")


@pytest.mark.parametrize("flags", ["-cf", "-czf"])
def test_hard_links(tmp_path, flags):
    image, array = encoded(scene(8, 8), "PNG"), noise((5, 9), "int32")
    (tmp_path / "tree").mkdir()
    for ending, content in {"PNG": image, "cls": b"12", "npy": npy(array)}.items():
        first = save(tmp_path / f"tree/a.{ending}", content)
        for key in ("b", "c" * 150):
            os.link(first, tmp_path / f"tree/{key}.{ending}")
    (tmp_path / "tree/d.cls").symlink_to("a.cls")
    subprocess.run(["tar", "--sort=name", flags, "shard.tar", "tree"], cwd=tmp_path, check=True)
    dataset = gpufeed.open(tmp_path / "shard.tar", device="cpu")
    for field, expected in {"png": decoded(image), "cls": np.int64(12), "npy": array}.items():
        assert_field(dataset, field, [expected] * 3)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_archives_that_were_concatenated(tmp_path, pack):
    contents = [noise(size) for size in (5, 600_000, 9)]
    parts = [pack(tar_bytes([(f"{n}.bin", data.tobytes())])) for n, data in enumerate(contents)]
    dataset = gpufeed.open(save(tmp_path / "no-ending", b"".join(parts)), device="cpu")
    assert_field(dataset, "bin", contents)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "size", [512, 513, 1024, 1030, 1536, 20_000, 1536 + 30_000, 31_744, 31_745]
)
def test_an_archive_that_is_cut_off(tmp_path, pack, size):
    whole = tar_bytes([("a.cls", b"1"), ("a.bin", b"x" * 30_000)])
    assert_refused(
        save(tmp_path / "cut.tar", pack(whole[:size])), "cut.tar", f"cut off after {size} bytes"
    )


def test_gzip_is_checked_to_its_end(tmp_path):
    whole = gzip.compress(tar_bytes([("a.cls", b"1")]) + bytes(600_000))
    assert_refused(save(tmp_path / "cut.tgz", whole[:-3]), "cut.tgz", "cut off")
    wrong = whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:]
    assert_refused(save(tmp_path / "wrong.tgz", wrong), "wrong.tgz", "damaged")


def test_a_damaged_header_names_its_shard(tmp_path):
    whole = tar_bytes([("a.cls", b"1"), ("b.cls", b"2")])
    save(tmp_path / "0.tar", whole)
    save(tmp_path / "1.tar", whole[:1024] + b"c" + whole[1025:])
    assert_refused(tmp_path, "1.tar", "a header after byte 1024 is damaged")


@pytest.mark.parametrize("kind", ["gnu", "pax"])
@pytest.mark.parametrize("tail", [b"", b"x"])
def test_sparse_members_are_refused(tmp_path, kind, tail):
    with (tmp_path / "a.bin").open("wb") as file:
        file.truncate(1 << 20)
        file.seek(0, os.SEEK_END)
        file.write(tail)
    command = ["tar", f"--format={kind}", "--sparse", "-cf", "shard.tar", "a.bin"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert_refused(tmp_path / "shard.tar", "'a.bin' is sparse", "without --sparse")


@pytest.mark.parametrize(
    ("members", "phrase"),
    [
        ([("a.cls", b"1"), ("a.CLS", b"2")], "member 'a.CLS': its sample already has a 'cls'"),
        ([("README", b"")], "no samples"),
        ([("a.cls", "b.cls"), ("b.cls", b"1")], "hard link to 'b.cls'"),
        ([("a.txt", b"1"), ("b.cls", "a.txt")], "--hard-dereference"),
        ([("a" * 4093 + ".cls", b"1")], "4097 bytes, and the limit is 4096"),
        ([("a." + "x" * 1025, b"")], "1 to 1024 bytes"),
        ([(f"a.{number}", b"") for number in range(4097)], "more than 4096 fields"),
    ],
)
def test_what_is_refused(tmp_path, members, phrase):
    assert_refused(save(tmp_path / "shard.tar", tar_bytes(members)), "shard.tar", phrase)


def test_a_member_that_is_too_large(tmp_path):
    entry = tarfile.TarInfo("a.bin")
    entry.size = 1 << 32
    assert_refused(save(tmp_path / "a.tar", entry.tobuf()), "'a.bin'", "less than 4 GiB")
    entry.size -= 1
    assert_refused(
        save(tmp_path / "a.tgz", gzip.compress(entry.tobuf())), "compressed bytes can hold"
    )


def test_members_past_four_gibibytes(tmp_path):
    entry = tarfile.TarInfo("hole")
    entry.size = 5 << 30
    with (tmp_path / "shard.tar").open("wb") as file:
        file.write(entry.tobuf())
        file.seek(entry.size, os.SEEK_CUR)
        file.write(tar_bytes([("a.bin", b"far")]))
    assert_field(gpufeed.open(tmp_path / "shard.tar", device="cpu"), "bin", [as_array(b"far")])


def test_an_empty_shard_adds_nothing(tmp_path):
    assert_refused(save(tmp_path / "0.tar", tar_bytes([])), "0.tar", "no samples")
    save(tmp_path / "1.tar", tar_bytes([("a.cls", b"5")]))
    assert_field(gpufeed.open(tmp_path, device="cpu"), "cls", np.int64([5]))
    save(tmp_path / "2.tar", bytes(20_480))
    assert_refused(tmp_path, "2.tar", "does not begin like one")


def test_splits_are_not_mixed_unasked(tmp_path):
    for label, name in enumerate(["in1k-train-0", "in1k-train-1", "in1k-validation-0"]):
        save(tmp_path / f"{name}.tar", tar_bytes([("a.cls", b"%d" % label)]))
    assert_refused(tmp_path, "'train', 'validation'", "split=", error=ValueError)
    assert_field(gpufeed.open(tmp_path, split="train", device="cpu"), "cls", np.arange(2))


def test_other_peoples_shards(outside_data):
    for path, rows in expected_rows(outside_data, "webdataset").items():
        dataset = gpufeed.open(path, device="cpu")
        assert len(dataset) == int(rows.pop("-")["shape"])
        assert {name.removesuffix("_length") for name in dataset.fields} == set(rows)
        stored = package_samples(path)
        assert list(dataset.names) == [sample["__key__"] for sample in stored]
        for field, row in rows.items():
            members = [sample[field] for sample in stored]
            assert digest(members) == row["sha256"]
            convert = {"jpg": decoded, "png": decoded, "cls": np.int64}.get(field, as_array)
            assert_field(dataset, field, map(convert, members))
