"""Token files, served as windows."""

import json
import pickle
import struct

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import gpufeed
from gpufeed import transforms as T
from support import assert_same, assert_says, assert_serves, epoch, noise, save_megatron


def windows_of(tokens, window, stride):
    return sliding_window_view(tokens, window)[::stride]


def save_llmc(path, tokens, count=None):
    header = np.zeros(256, np.int32)
    header[:2] = (20240520, 1) if tokens.dtype == np.uint16 else (20240801, 7)
    header[2] = len(tokens) if count is None else count
    path.write_bytes(header.tobytes() + tokens.tobytes())
    return path


@pytest.mark.parametrize(
    ("dtype", "window", "stride"),
    [("uint16", 1024, None), ("uint16", 1025, 999), ("int32", 7, 3001), ("uint8", 280_000, 7001)],
)
def test_raw_tokens_come_as_windows(tmp_path, device, dtype, window, stride):
    tokens = noise(300_001, dtype)
    tokens.tofile(tmp_path / "train.bin")
    dataset = gpufeed.open(tmp_path / "train.bin", window=window, stride=stride, dtype=dtype)
    expected = windows_of(tokens, window, stride or window)
    assert dataset.fields["tokens"] == ((window,), dtype)
    assert_same(dataset[-1]["tokens"], expected[-1])
    assert_serves(dataset, {"tokens": expected}, device, batch_size=50)
    assert_same(pickle.loads(pickle.dumps(dataset))["tokens"].numpy(), expected)


def test_tokens_are_cached_once_at_any_window_and_stride(tmp_path, daemon, device):
    path, tokens = tmp_path / "train.bin", noise(1 << 20, "uint16")
    tokens.tofile(path)
    for window, stride in [(512, 1), (2048, 100), (64, 64)]:
        dataset = gpufeed.open(path, window=window, stride=stride, dtype=np.uint16, device=device)
        widen = {"tokens": [T.ToDtype("int64")]}
        for batch in dataset.loader(100, num_samples=300, transforms=widen):
            expected = windows_of(tokens, window, stride)[batch.indices]
            assert_same(batch["tokens"].numpy(), expected.astype(np.int64))
    entry = daemon.dataset(path)
    assert entry["bytes_read"] == tokens.nbytes
    assert entry["device_bytes"] + entry["host_bytes"] == tokens.nbytes


def test_windows_are_right_across_tiers(tmp_path, start_daemon, device):
    start_daemon("--host-memory", "16M", "--device-memory", "16M")
    tokens = noise(8 << 20, "uint32")
    tokens.tofile(tmp_path / "train.bin")
    dataset = gpufeed.open(tmp_path / "train.bin", window=30_001, stride=29_000, dtype="uint32")
    for _ in range(2):
        assert_serves(dataset, {"tokens": windows_of(tokens, 30_001, 29_000)}, device, 4)


def test_positions_past_32_bits_are_read(tmp_path):
    places = [2**30 + 3, 2**31 + 5, 2**32 + 7]
    with (tmp_path / "huge.bin").open("wb") as file:
        file.truncate(9 << 30)
        for number, place in enumerate(places, 1):
            file.seek(2 * place)
            file.write(struct.pack("<H", number))
    dataset = gpufeed.open(tmp_path / "huge.bin", window=3, stride=1, dtype="uint16", device="cpu")
    assert len(dataset) == (9 << 29) - 2
    served = epoch(
        dataset.subset([place - 1 for place in places]).loader(3, shuffle=False), "tokens"
    )
    assert served.tolist() == [[0, 1, 0], [0, 2, 0], [0, 3, 0]]


@pytest.mark.parametrize("dtype", ["uint16", "uint32"])
def test_no_window_spans_two_of_llmcs_shards(tmp_path, dtype):
    shards = [noise(count, dtype, seed=count) for count in (1000, 5, 777)]
    for number, tokens in enumerate(shards):
        save_llmc(tmp_path / f"train_{number:06}.bin", tokens)
    expected = np.concatenate([windows_of(tokens, 33, 32) for tokens in shards[::2]])
    for source in (tmp_path, tmp_path / "train_*.bin"):
        assert_serves(gpufeed.open(source, window=33, stride=32), {"tokens": expected}, "cpu")


@pytest.mark.parametrize(("dtype", "code"), [("uint16", 8), ("int32", 4)])
def test_megatrons_index_gives_the_type(tmp_path, dtype, code):
    sequences = [noise(count, dtype, seed=count) for count in (40, 3, 100)]
    save_megatron(tmp_path / "text_document", sequences, code)
    expected = {"tokens": windows_of(np.concatenate(sequences), 16, 16)}
    for name in ("text_document.bin", "text_document.idx", "text_document", "text_*", ""):
        assert_serves(gpufeed.open(tmp_path / name, window=16), expected, "cpu")


def test_a_pattern_counts_each_pair_once(tmp_path):
    for number, name in enumerate(["corpus.", "corpus.de."]):
        save_megatron(tmp_path / f"{name}bin", [np.full(2, number, np.uint16)], 8)
    assert gpufeed.open(tmp_path / "corpus*", window=2)["tokens"].numpy()[:, 0].tolist() == [0, 1]


def test_complex_numbers_can_be_cut(tmp_path, device):
    for dtype in ("complex64", "complex128"):
        signal = noise(50, dtype)
        np.save(tmp_path / f"{dtype}.npy", signal)
        dataset = gpufeed.open(tmp_path / f"{dtype}.npy", window=9, stride=2)
        assert_serves(dataset, {"tokens": windows_of(signal, 9, 2)}, device)


def test_any_array_of_one_axis_can_be_cut(tmp_path):
    tokens = noise(100, "int32")
    np.save(tmp_path / "train.npy", tokens.astype(">i4"))
    dataset = gpufeed.open(tmp_path / "train.npy", window=10, stride=4)
    assert_serves(dataset, {"tokens": windows_of(tokens, 10, 4)}, "cpu")
    assert len(gpufeed.open(tmp_path / "train.npy")) == 100


@pytest.mark.parametrize("start", [b"\x1f\x8b", b"PK\3\4", b"\0\0\x08\x01", b"\xff\xd8\xff\0"])
def test_raw_tokens_may_begin_like_another_format(tmp_path, start):
    (tmp_path / "train.bin").write_bytes(start.ljust(8, b"a"))
    dataset = gpufeed.open(tmp_path / "train.bin", window=4, dtype="uint16")
    assert dataset[0]["tokens"].tobytes() == start.ljust(8, b"a")


def test_a_state_is_for_its_own_windows(tmp_path):
    noise(104, "uint16").tofile(tmp_path / "train.bin")
    one, other = (
        gpufeed.open(tmp_path / "train.bin", window=window, stride=10, dtype="uint16").loader(2)
        for window in (10, 11)
    )
    with pytest.raises(gpufeed.ArgumentError):
        other.load_state_dict(one.state_dict())


def test_the_configuration_and_the_commands_take_options(tmp_path, start_daemon):
    path = save_llmc(tmp_path / "train.bin", noise(100, "uint16"))
    config = tmp_path / "config.yaml"
    config.write_text(f"datasets: [{{name: text, path: {path}, options: {{window: 10}}}}]")
    daemon = start_daemon("--config", config)
    assert len(gpufeed.open("text")) == 10
    assert len(gpufeed.open("text", stride=5)) == 19
    report = json.loads(daemon.command("inspect", path, "--option", "window=25", "--json"))
    assert (report["fields"][0]["samples"], report["bytes"]) == (4, 200)
    assert gpufeed.open("text", device="cpu").load()["host_bytes"] == 200


@pytest.mark.parametrize(
    ("name", "options", "phrase"),
    [
        ("raw.bin", {"window": 4}, 'dtype="uint16"'),
        ("raw.bin", {"dtype": "uint16"}, "window=1024"),
        ("raw.bin", {"window": 4, "dtype": "uint32"}, "no whole number of uint32"),
        ("raw.bin", {"window": 4, "dtype": "float32"}, "an integer type"),
        ("raw.bin", {"window": 4, "dtype": ">u2"}, "an integer type"),
        ("raw.bin", {"window": 100, "dtype": "uint16"}, "does not fit in its 11 tokens"),
        ("raw.bin", {"window": 0, "dtype": "uint16"}, "from 1 to"),
        ("raw.bin", {"window": 4.0}, "a whole number from 1"),
        ("raw.bin", {"stride": 4}, "needs a 'window'"),
        ("raw.bin", {"windows": 4}, "there is no option 'windows'"),
        ("llmc.bin", {"window": 4, "dtype": "int32"}, "are uint16, not int32"),
        ("llmc.bin", {"window": 4, "mode": "gray"}, "'mode' does not apply to a token file"),
        ("cut.bin", {"window": 4}, "22 bytes of tokens, but its header or index promises 24"),
        ("other.bin", {"window": 4}, "the .idx file beside it"),
        ("rows.npz", {"window": 4, "dtype": "uint16"}, "'dtype' does not apply to an npz file"),
        ("rows.npy", {"window": 4}, "rows of shape (2,)"),
    ],
)
def test_what_cannot_be_cut_says_why(tmp_path, name, options, phrase):
    tokens = np.arange(50, 61, dtype=np.uint16)
    tokens.tofile(tmp_path / "raw.bin")
    tokens.tofile(tmp_path / "other.bin")
    (tmp_path / "other.idx").write_bytes(b"TNTIDX\0\0" + bytes(60))
    save_llmc(tmp_path / "llmc.bin", tokens)
    save_llmc(tmp_path / "cut.bin", tokens, count=12)
    np.save(tmp_path / "rows.npy", np.zeros((9, 2)))
    np.savez(tmp_path / "rows.npz", tokens)
    with pytest.raises(gpufeed.Error) as caught:
        gpufeed.open(tmp_path / name, **options)
    assert_says(caught, phrase)


def test_windows_are_no_view(tmp_path):
    dataset = gpufeed.open(
        save_llmc(tmp_path / "a.bin", noise(9, "uint16")), window=3, device="cpu"
    )
    with pytest.raises(gpufeed.ViewError, match="a run of tokens"):
        np.from_dlpack(dataset["tokens"])
