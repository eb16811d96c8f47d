"""Fields whose length varies, and samples of many sizes that are published."""

import io

import numpy as np
import pytest

import gpufeed
from gpufeed import transforms as T
from gpufeed._foreign import Images, Ragged
from support import assert_same, assert_says, noise, pillow_pixels, samples, save_scenes


def make_rows(count, item=(), dtype="int32", longest=50):
    lengths = np.random.default_rng(count).integers(0, longest, count)
    return [noise((length, *item), dtype, seed) for seed, length in enumerate(lengths)]


def offsets_of(rows):
    return np.cumsum([0, *map(len, rows)])


def ragged(rows):
    return Ragged(np.concatenate(rows), offsets_of(rows))


def padded(rows):
    longest = max(map(len, rows))
    return np.stack(
        [np.pad(row, [(0, longest - len(row))] + [(0, 0)] * (row.ndim - 1)) for row in rows]
    )


def assert_pads(loader, rows, name="text"):
    for batch in loader:
        wanted = [rows[index] for index in batch.indices]
        assert_same(batch[name].numpy(), padded(wanted))
        assert batch[f"{name}_length"].numpy().tolist() == list(map(len, wanted))


@pytest.mark.parametrize(
    ("item", "dtype", "longest"),
    [
        ((2,), "complex128", 5),
        ((), "uint8", 40_000),
        ((), "uint64", 2),
        ((3,), "float16", 50),
        ((2, 5), "float64", 9),
    ],
)
def test_a_batch_is_padded_to_its_longest(publish, device, item, dtype, longest):
    rows = make_rows(100, item, dtype, longest)
    dataset = publish({"text": ragged(rows), "label": np.arange(100)}, device=device)
    assert dataset.fields == {
        "text": ((None, *item), dtype),
        "text_length": ((), "int64"),
        "label": ((), "int64"),
    }
    assert_pads(dataset.loader(3), rows)
    assert_same(dataset[7]["text"], rows[7])
    assert_same(dataset["text"].numpy(), padded(rows))


def test_rows_may_all_be_empty(publish, device):
    rows = [np.zeros(0, np.float32)] * 3
    assert_pads(publish({"text": ragged(rows)}, device=device).loader(2), rows)


def test_lengths_follow_their_field(publish):
    rows = make_rows(10)
    dataset = publish({"label": np.arange(10), "text": ragged(rows)})
    assert_pads(dataset.loader(4, fields=["text"]), rows)
    renamed = gpufeed.open(dataset._name, fields={"words": "text"})
    assert list(renamed.fields) == ["words", "words_length"]
    assert_pads(gpufeed.open({"ids": renamed, "more": np.ones(10)}).loader(4), rows, "ids")


def test_padded_rows_can_be_converted_but_not_resized(publish, device):
    rows = make_rows(20, (3,), "uint16")
    dataset = publish({"text": ragged(rows)}, device=device)
    chain = [T.ToDtype("int64"), T.ToDtype("float32"), T.Normalize([1, 2, 3], [1, 2, 4])]
    for batch in dataset.loader(6, transforms={"text": chain}):
        expected = (padded([rows[index] for index in batch.indices]) - [1, 2, 3]) / [1, 2, 4]
        assert_same(batch["text"].numpy(), expected.astype(np.float32))
    with pytest.raises(gpufeed.ArgumentError) as caught:
        dataset.loader(6, transforms={"text": [T.Resize(2)]})
    assert_says(caught, "Resize", "(None, 3)")


def test_longer_and_longer_batches_do_not_exhaust_the_slots(start_daemon):
    start_daemon("--host-memory", "128M")
    rows = [np.ones(length, np.uint8) for length in range(1000, 250_000, 1000)]
    dataset = gpufeed.open({"text": ragged(rows)}, device="cpu")
    assert_pads(dataset.loader(2, shuffle=False), rows)


def encoded(contents):
    return Images(np.frombuffer(b"".join(contents), np.uint8), offsets_of(contents))


def test_published_images_are_decoded_and_a_bad_one_is_named(tmp_path, publish, device):
    contents = [path.read_bytes() for path in save_scenes(tmp_path, 5, 120, 160)]
    dataset = publish({"image": encoded([*contents, b"", b"words"])}, device=device)
    assert list(dataset.fields) == ["image"]
    for pixels, content in zip(samples(dataset.subset(range(5)), device), contents, strict=True):
        assert_same(pixels, pillow_pixels(io.BytesIO(content)))
    assert [bad["index"] for bad in dataset.load()["bad"]] == [5, 6]


def test_each_field_of_strings_has_its_own_classes(publish):
    dataset = publish({"island": ["b", "a", "b"], "label": ["y", "z", "x"], "mass": [1, 2, 3]})
    assert [dataset[name].classes for name in dataset.fields] == [["a", "b"], ["x", "y", "z"], None]
    assert dataset.classes == ["x", "y", "z"]


def test_they_come_back_from_their_publisher(tmp_path, start_daemon, device, monkeypatch):
    monkeypatch.setenv("GPUFEED_RECONNECT_SECONDS", "60")
    first = start_daemon()
    rows = make_rows(5)
    paths = save_scenes(tmp_path, 5)
    images = encoded([path.read_bytes() for path in paths])
    data = {"text": ragged(rows), "kind": list("abcab"), "image": images}
    dataset = gpufeed.publish("mixed", data, device=device)
    loader = dataset.loader(2)
    assert_pads(loader, rows)
    first.kill()
    start_daemon(socket_path=first.socket)
    for _ in range(10):
        assert_pads(loader, rows)
    assert_same(dataset[4]["image"], pillow_pixels(paths[4]))
    assert gpufeed.open("mixed")["kind"].classes == ["a", "b", "c"]
