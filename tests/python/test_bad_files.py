"""Bad data gives a typed error that names the file and the cause, and harms nobody else."""

import gzip
import io
import os
import random
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image

import gpufeed
from gpufeed import transforms as T
from support import (
    assert_same,
    assert_says,
    epoch,
    noise,
    pillow_pixels,
    save_scenes,
    scene,
    zipped,
)

ARRAY = noise((40, 500))


def written(write, *arguments, **options):
    file = io.BytesIO()
    write(file, *arguments, **options)
    return file.getvalue()


def picture(kind="JPEG", **options):
    return written(Image.fromarray(scene(120, 160)).save, kind, **options)


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :]


def with_size(jpeg, height, width):
    place = jpeg.index(b"\xff\xc0") + 5
    return jpeg[:place] + struct.pack(">HH", height, width) + jpeg[place + 4 :]


NPY = written(np.save, ARRAY)
NPZ = written(np.savez, data=ARRAY)
DEFLATED = written(np.savez_compressed, data=ARRAY)
IDX = struct.pack(">xxBBII", 8, 2, *ARRAY.shape) + ARRAY.tobytes()
JPEG = picture()

BAD_FILES = {
    "empty.npy": (b"", "empty"),
    "empty.npz": (b"", "empty"),
    "empty.jpg": (b"", "empty"),
    "empty.gz": (gzip.compress(b""), "empty"),
    "header.npy": (NPY[:50], "header is cut off"),
    "short.npy": (NPY[:-1], "cut off after 19999 of the 20000 bytes"),
    "short.npz": (NPZ[:-30], "cut off"),
    "short-deflated.npz": (DEFLATED[:9000], "cut off"),
    "short-member.npz": (zipped({"data.npy": NPY[:-7]}), "cut off"),
    "short.idx": (IDX[:-1], "cut off"),
    "short-idx.gz": (gzip.compress(IDX)[:-2000], "cut off"),
    "short-within.gz": (gzip.compress(IDX[:-9]), "holds 20003 of the 20012 bytes"),
    "damaged.npz": (flipped(DEFLATED, 9000), "damaged"),
    "damaged-stored.npz": (flipped(NPZ, 9000), "field 'data' does not match its checksum"),
    "damaged-shape.npz": (NPZ.replace(b"(40, 500)", b"(50, 400)"), "checksum"),
    "damaged-idx.gz": (flipped(gzip.compress(IDX), 9000), "damaged"),
    "text.npy": (b"1,2,3\n4,5,6\n", "does not begin like one"),
    "picture.npy": (JPEG, "is an image"),
    "page.npz": (b"<!DOCTYPE html><title>404</title>", "web page"),
    "pointer.npy": (b"version https://git-lfs.example/spec/v1\n", "git lfs pull"),
    "unknown.dat": (b"\x07" * 100, "none of the formats"),
    "pictures.zip": (zipped({"a.jpg": JPEG}), "unzip it"),
    "bzip.npz": (zipped({"data.npy": NPY}, zipfile.ZIP_BZIP2), "another method"),
    "objects.npy": (written(np.save, np.array([{}, []], object)), "Python objects"),
    "objects.npz": (written(np.savez, x=np.array([{}, []], object)), "Python objects"),
    "dates.npy": (written(np.save, np.zeros(3, "datetime64[s]")), "dates"),
    "scalar.npy": (written(np.save, np.float32(3)), "single value"),
    "rowless.npy": (written(np.save, np.zeros((0, 3))), "no rows"),
    "huge.npy": (
        NPY.replace(b"(40, 500), }" + b" " * 18, b"(40, 500" + b"0" * 18 + b"), }"),
        "header",
    ),
    "huge.jpg": (with_size(JPEG, 65_000, 65_000), "65000 x 65000"),
}

BAD_IMAGES = {
    "empty": (b"", "empty"),
    "text": (b"not found", "not a JPEG"),
    "gif": (picture("GIF"), "a GIF image"),
    "header": (JPEG[:200], "ends within its header"),
    "half": (JPEG[: len(JPEG) // 2], "of 120"),
    "progressive-half": (picture(progressive=True)[:4000], "ends in scan"),
}


@pytest.fixture(autouse=True)
def bystander(publish):
    """Another client, which is in the middle of an epoch throughout."""
    batches = iter(publish({"data": ARRAY}, device="cpu").loader(4, shuffle=False, prefetch=1))
    next(batches)
    yield
    assert_same(epoch(batches, "data"), ARRAY[4:])


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(tmp_path_factory, device, name):
    content, cause = BAD_FILES[name]
    path = tmp_path_factory.mktemp("case") / f"file.{name.rpartition('.')[2]}"
    path.write_bytes(content)
    with pytest.raises(gpufeed.DataError) as caught:
        list(gpufeed.open(path, device=device).loader(8))
    assert_says(caught, path, cause)


def test_a_long_stored_array_is_verified_to_its_last_byte(tmp_path):
    array = noise((7, 100_003))
    content = written(np.savez, first=array, last=array)
    (tmp_path / "sound.npz").write_bytes(content)
    assert_same(gpufeed.open(tmp_path / "sound.npz", device="cpu")["last"].numpy(), array)
    end = content.rindex(array.tobytes()) + array.nbytes
    (tmp_path / "damaged.npz").write_bytes(flipped(content, end - 1))
    with pytest.raises(gpufeed.DataError, match="'last' does not match its checksum"):
        gpufeed.open(tmp_path / "damaged.npz")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("count", [1, 2])
def test_the_sound_arrays_of_a_damaged_npz_can_be_selected(tmp_path, order, count):
    records = np.asarray(ARRAY.view([("left", "u1"), ("right", "u1")]), order=order)
    content = written(np.savez, before=ARRAY, records=records, after=ARRAY)
    paths = [tmp_path / f"{number}.npz" for number in range(count)]
    for path in paths[:-1]:
        path.write_bytes(content)
    paths[-1].write_bytes(flipped(content, len(content) // 2))
    for member in records.dtype.names:
        with pytest.raises(gpufeed.DataError) as caught:
            gpufeed.open(paths, fields=[f"records/{member}"])
        assert_says(caught, paths[-1], member, "does not match its checksum")
    sound = gpufeed.open(paths, fields=["before", "after"], device="cpu")
    for name in sound.fields:
        assert_same(sound[name].numpy(), np.concatenate([ARRAY] * count))


@pytest.mark.parametrize("wrap", [str, lambda path: [path], lambda path: {"image": path}])
def test_a_missing_file_is_named(tmp_path, wrap):
    with pytest.raises(FileNotFoundError) as caught:
        gpufeed.open(wrap(tmp_path / "absent.jpg"))
    assert isinstance(caught.value, gpufeed.Error)
    assert_says(caught, tmp_path / "absent.jpg", "No such file")


def test_an_unknown_name_is_neither_a_file_nor_published():
    with pytest.raises(gpufeed.NotFoundError, match="nothing is published as 'nameless'"):
        gpufeed.open("nameless")


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "data.npy")
    with pytest.raises(gpufeed.DataError, match=r"data\.npy: it is a pipe"):
        gpufeed.open(tmp_path / "data.npy")


def test_a_folder_of_arrays_points_to_its_files(tmp_path):
    np.savez(tmp_path / "train.npz", data=np.arange(3))
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(tmp_path)
    assert_says(caught, tmp_path, "no images", "train.npz")


def test_a_class_without_images_is_named(tmp_path):
    save_scenes(tmp_path / "cat", 1)
    (tmp_path / "dog").mkdir()
    with pytest.raises(gpufeed.DataError, match="'dog' holds no images"):
        gpufeed.open(tmp_path)


def test_a_link_that_loops_is_named(tmp_path):
    save_scenes(tmp_path / "cat", 1)
    (tmp_path / "cat/again").symlink_to(tmp_path / "cat")
    with pytest.raises(gpufeed.DataError, match=r"again.*leads back"):
        gpufeed.open(tmp_path)


@pytest.mark.parametrize("way", ["file", "dict", "publish"])
def test_fields_of_unequal_length_are_both_named(tmp_path, publish, way):
    arrays = {"image": ARRAY, "label": np.arange(39)}
    np.savez(tmp_path / "unequal.npz", **arrays)
    make = {
        "file": lambda: gpufeed.open(tmp_path / "unequal.npz"),
        "dict": lambda: gpufeed.open(arrays, device="cpu"),
        "publish": lambda: publish(arrays, device="cpu"),
    }[way]
    with pytest.raises(gpufeed.DataError) as caught:
        make()
    assert_says(caught, "'image' has 40", "'label' has 39")


def test_the_good_arrays_beside_an_object_array_can_be_had(tmp_path):
    np.savez(tmp_path / "mixed.npz", data=ARRAY, notes=np.array([{}] * 40))
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(tmp_path / "mixed.npz")
    assert_says(caught, "mixed.npz", "'notes'", "Python objects", "fields=")
    dataset = gpufeed.open(tmp_path / "mixed.npz", fields=["data"], device="cpu")
    assert_same(dataset["data"].numpy(), ARRAY)


@pytest.mark.parametrize("kind", BAD_IMAGES)
def test_a_bad_image_fails_its_own_batch_and_the_epoch_goes_on(tmp_path_factory, device, kind):
    content, cause = BAD_IMAGES[kind]
    paths = save_scenes(tmp_path_factory.mktemp("case"), 12)
    paths[7].write_bytes(content)
    loader = gpufeed.open(paths[0].parent, device=device).loader(2, shuffle=False)
    for _ in range(2):
        batches = iter(loader)
        good = [next(batches) for _ in range(3)]
        with pytest.raises(gpufeed.DataError) as caught:
            next(batches)
        assert_says(caught, paths[7], cause)
        expected = [pillow_pixels(path) for path in paths[:6] + paths[8:]]
        assert_same(epoch([*good, *batches], "image"), expected)


def test_a_bad_image_in_the_last_batch_ends_the_epoch(tmp_path):
    save_scenes(tmp_path, 1)[0].write_bytes(b"")
    batches = iter(gpufeed.open(tmp_path, device="cpu").loader(1))
    with pytest.raises(gpufeed.DataError):
        next(batches)
    assert list(batches) == []


def test_a_bad_image_fails_alone_by_index(tmp_path):
    paths = save_scenes(tmp_path, 2)
    paths[0].write_bytes(JPEG[:-3000])
    dataset = gpufeed.open(tmp_path, device="cpu")
    with pytest.raises(gpufeed.DataError, match=r"0000\.jpg.*ends at row"):
        dataset[0]
    assert_same(dataset[1]["image"], pillow_pixels(paths[1]))


@pytest.mark.parametrize(
    "options",
    [{}, {"progressive": True}, {"restart_marker_blocks": 4}],
    ids=["baseline", "progressive", "restarts"],
)
def test_damaged_images_decode_or_are_named(tmp_path, device, options):
    content = picture(**options)
    draw = random.Random(0)
    for number in range(100):
        place = draw.randrange(draw.choice([700, len(content)]))
        (tmp_path / f"{number:03}.jpg").write_bytes(flipped(content, place))
    dataset = gpufeed.open(tmp_path, device=device)
    batches = iter(dataset.loader(1, shuffle=False, transforms={"image": [T.CenterCrop(150)]}))
    errors = {}
    for number in range(100):
        try:
            assert next(batches)["image"].numpy().shape == (1, 150, 150, 3)
        except gpufeed.DataError as error:
            errors[f"{number:03}.jpg"] = str(error)
    assert 0 < len(errors) < 100
    assert all(name in message for name, message in errors.items())


def test_images_of_several_sizes_in_one_batch_ask_for_a_resize(tmp_path, device):
    save_scenes(tmp_path, 1)
    (tmp_path / "other.jpg").write_bytes(JPEG)
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.open(tmp_path, device=device).loader(2, shuffle=False).peek()
    assert_says(caught, "other.jpg", "(120, 160, 3)", "(60, 80, 3)", "'image'", "Resize")


def test_a_name_cannot_put_control_characters_in_a_message(tmp_path):
    (tmp_path / "\x1b[2J%s%n\n.jpg").write_bytes(b"")
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(tmp_path, device="cpu")[0]
    assert str(caught.value).isprintable()
    assert_says(caught, "[2J%s%n")


def test_a_long_path_leaves_room_for_the_cause(tmp_path):
    folder = tmp_path.joinpath(*["deep" * 50] * 12)
    save_scenes(folder, 1)[0].write_bytes(b"text")
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(folder, device="cpu")[0]
    assert_says(caught, "0000.jpg", "not a JPEG")


def test_a_compressed_array_that_nothing_has_room_for_is_refused(tmp_path, start_daemon, device):
    daemon = start_daemon(
        "--host-memory", "16MiB", "--device-memory", "16MiB", "--cache-size", "1M"
    )
    np.savez_compressed(tmp_path / "zeros.npz", zeros=np.zeros((400, 100_000), np.uint8))
    with pytest.raises(gpufeed.BudgetError) as caught:
        gpufeed.open(tmp_path / "zeros.npz", device=device).loader(2).peek()
    assert_says(caught, ".npz", "fits in no cache", "--cache-size")
    assert daemon.dataset(tmp_path / "zeros.npz")["host_bytes"] == 0


def test_a_batch_that_the_budget_cannot_hold_is_refused(tmp_path, start_daemon, device):
    start_daemon("--host-memory", "16MiB", "--device-memory", "16MiB")
    np.save(tmp_path / "wide.npy", np.ones((100, 100_000), np.uint8))
    dataset = gpufeed.open(tmp_path / "wide.npy", device=device)
    with pytest.raises(MemoryError) as caught:
        dataset.loader(100)
    assert_says(caught, "'data'", "16.0 MiB", "lower batch_size")
    assert epoch(dataset.loader(5), "data").sum() == 100 * 100_000
