"""Arrays that a client shares under a name."""

import re
import subprocess
import types

import numpy as np
import pytest
import torch

import gpufeed
from gpufeed import transforms as T
from support import (
    assert_same,
    assert_says,
    assert_serves,
    noise,
    start_python,
    transformed,
    wait_until,
)

BASE = noise((24, 6, 10), "int16")
LAYOUTS = {
    "compact": BASE,
    "every-third-row": BASE[::3],
    "inner-slice": BASE[:, 1:4, ::2],
    "reversed": BASE[::-1, :, ::-1],
    "transposed": BASE.transpose(2, 0, 1),
    "fortran": np.asfortranarray(BASE),
    "column": BASE[:, 2, 3],
    "broadcast-rows": np.broadcast_to(BASE[0], (9, 6, 10)),
    "broadcast-within": np.broadcast_to(BASE[:, :1, :1], (24, 3, 4)),
    "big-endian": BASE.astype(">i2"),
    "unaligned": np.frombuffer(b"\0" + BASE.tobytes(), np.int64, offset=1),
    "member": BASE.view(np.uint8).reshape(-1).view([("a", "u1"), ("b", "<i4")])["b"],
    "empty-rows": BASE[:, :0],
    "one-row": BASE[:1],
    "bool": BASE > 0,
    "complex": noise((5, 3), "complex128")[:, ::2],
}


@pytest.fixture
def name(request):
    return request.node.name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_arrays_in_any_layout(publish, device, layout):
    arrays = {"data": LAYOUTS[layout]}
    assert_serves(publish(arrays, device=device), arrays, device)


@pytest.mark.parametrize(
    "shape", [(4099, 8191), (2, (17 << 20) + 1)], ids=["many-rows", "huge-rows"]
)
def test_arrays_larger_than_one_piece(publish, device, shape):
    arrays = {"data": noise(shape)[::-1], "label": np.arange(shape[0])}
    assert_serves(publish(arrays, device=device), arrays, device, batch_size=shape[0] // 9 + 1)


@pytest.mark.parametrize("make", [list, np.array, np.bytes_, lambda words: np.array(words, object)])
def test_strings_become_codes_into_sorted_classes(publish, device, make):
    dataset = publish({"label": make(["dog", "cat", "dog", "ant eater"])}, device=device)
    assert dataset.classes == ["ant eater", "cat", "dog"]
    assert_same(dataset["label"].numpy(), np.array([2, 1, 2, 0]))


def test_any_text_survives_as_a_class_or_a_field(publish):
    words = ["", "größe", "a\nb", "猫", "%s"]
    dataset = publish({"größe %s": words}, device="cpu")
    assert [dataset.classes[code] for code in dataset["größe %s"].numpy()] == words


def test_torch_tensors(publish, device):
    tensor = torch.from_numpy(noise((12, 5, 12), "float32"))
    tensors = {
        "plain": tensor,
        "permuted": tensor.permute(2, 1, 0)[:, 1:],
        "expanded": tensor[:1].expand(12, 5, 12),
        "learning": tensor.clone().requires_grad_(),
        "bool": tensor > 0,
    }
    expected = {key: value.detach().numpy() for key, value in tensors.items()}
    assert_serves(publish(tensors, device=device), expected, device)


def test_torch_bfloat16(publish, device):
    tensor = torch.from_numpy(noise((12, 5), "float32")).bfloat16()
    dataset = publish({"data": tensor}, device=device)
    assert dataset.fields["data"] == ((5,), "bfloat16")
    assert_same(transformed(dataset, device, [T.ToDtype("float32")]), tensor.float().numpy())


def test_an_object_with_only_the_array_interface(publish, device):
    array = BASE[::2, ::-1]
    holder = types.SimpleNamespace(__array_interface__=array.__array_interface__)
    assert_serves(publish({"data": holder}, device=device), {"data": array}, device)


def test_a_batch_and_a_field_can_be_published(publish, device):
    dataset = publish({"data": BASE}, device=device)
    (batch,) = dataset.loader(24)
    again = publish({"batch": batch["data"], "field": dataset["data"]}, device=device)
    assert_serves(again, {"batch": BASE[batch.indices], "field": BASE}, device)


def test_what_is_published_is_a_copy(publish, device):
    array = BASE.copy()
    dataset = publish({"data": array}, device=device)
    array[:] = 0
    assert_serves(dataset, {"data": BASE}, device)


def test_a_name_outlives_its_publisher(name, device):
    gpufeed.publish(name, {"data": BASE, "label": ["b", "a"] * 12}, device=device).close()
    dataset = gpufeed.open(name, fields={"y": "label"}, device=device)
    assert dataset.classes == ["a", "b"]
    assert_serves(dataset, {"y": np.array([1, 0] * 12)}, device)


@pytest.mark.gpu
@pytest.mark.parametrize(("home", "other"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_data_published_on_one_device_serves_the_other(publish, home, other):
    arrays = {"data": noise((3000, 1001))}
    assert_serves(publish(arrays, device=home), arrays, other, batch_size=100)


def test_a_name_wins_over_a_file_unless_it_is_written_as_a_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("twofold.npy", np.arange(3))
    gpufeed.publish("twofold.npy", {"data": np.arange(5)}, device="cpu")
    sources = ["twofold.npy", "./twofold.npy", tmp_path / "twofold.npy"]
    assert [len(gpufeed.open(source)) for source in sources] == [5, 3, 3]


@pytest.mark.parametrize("replace", [False, True])
def test_the_same_content_again_is_one_dataset(name, daemon, device, replace):
    first = gpufeed.publish(name, {"data": BASE}, device=device)
    entry = daemon.dataset(name)
    second = gpufeed.publish(
        name, {"data": np.asfortranarray(BASE)}, device=device, replace=replace
    )
    assert daemon.dataset(name) == entry
    for dataset in (first, second):
        assert_serves(dataset, {"data": BASE}, device)


@pytest.mark.parametrize("replace", [False, True])
def test_the_same_content_needs_no_room_for_a_second_copy(start_daemon, device, replace):
    host_memory = "128MiB" if device == "cpu" else "32MiB"
    start_daemon("--host-memory", host_memory, "--device-memory", "128MiB")
    arrays = {"data": noise((70, 1 << 20))}
    for _ in range(2):
        dataset = gpufeed.publish("large", arrays, device=device, replace=replace)
    assert_serves(dataset, arrays, device, batch_size=1)


def with_last_changed(array):
    changed = array.copy()
    changed.flat[-1] += 1
    return changed


@pytest.mark.parametrize(
    "other",
    [
        pytest.param({"data": with_last_changed(BASE)}, id="value"),
        pytest.param({"data": BASE[::-1]}, id="order"),
        pytest.param({"data": BASE.view(np.uint16)}, id="type"),
        pytest.param({"data": BASE.reshape(24, 10, 6)}, id="shape"),
        pytest.param({"data": BASE[:-1]}, id="length"),
        pytest.param({"other": BASE}, id="field"),
    ],
)
def test_other_content_is_refused_and_the_old_stays(name, device, other):
    gpufeed.publish(name, {"data": BASE}, device=device)
    with pytest.raises(gpufeed.ArgumentError) as caught:
        gpufeed.publish(name, other, device=device)
    assert_says(caught, name, "other content", "replace")
    assert_serves(gpufeed.open(name, device=device), {"data": BASE}, device)


def test_other_classes_are_other_content(name):
    gpufeed.publish(name, {"label": ["a", "b"]}, device="cpu")
    with pytest.raises(gpufeed.ArgumentError, match="other content"):
        gpufeed.publish(name, {"label": ["a", "c"]}, device="cpu")


def test_replace_leaves_the_old_data_to_those_who_have_it(name, daemon, device):
    old = gpufeed.publish(name, {"data": BASE}, device=device)
    gpufeed.publish(name, {"data": ~BASE}, device=device, replace=True)
    assert_serves(old, {"data": BASE}, device)
    assert_serves(gpufeed.open(name, device=device), {"data": ~BASE}, device)
    old.close()
    wait_until(
        lambda: [entry["name"] for entry in daemon.status()["datasets"]].count(name) == 1,
        "the old data goes",
    )


def test_data_that_does_not_fit_is_refused_and_leaves_its_room(start_daemon, device):
    start_daemon("--host-memory", "32MiB", "--device-memory", "32MiB")
    with pytest.raises(gpufeed.BudgetError) as caught:
        gpufeed.publish("large", {"data": np.zeros((80, 1 << 20), np.uint8)}, device=device)
    assert_says(caught, "80.0 MiB", "must fit", "-memory")
    with pytest.raises(gpufeed.NotFoundError):
        gpufeed.open("large")
    arrays = {"data": noise((160, 1 << 16))}
    assert_serves(gpufeed.publish("large", arrays, device=device), arrays, device)


def test_data_within_the_room_that_a_refusal_names_fits(start_daemon, device):
    start_daemon("--host-memory", "64MiB", "--device-memory", "64MiB")
    with pytest.raises(gpufeed.BudgetError) as caught:
        gpufeed.publish("large", {"data": np.zeros((200, 1 << 20), np.uint8)}, device=device)
    mebibytes = int(re.search(r"room for (\d+)\.\d MiB", str(caught.value))[1]) * 9 // 10
    data = {"data": np.zeros((mebibytes, 1 << 20), np.uint8)}
    assert len(gpufeed.publish("large", data, device=device)) == mebibytes


def test_trainers_that_publish_at_once_share_one_copy(name, daemon, device):
    code = """
        import sys
        import numpy as np
        import gpufeed
        array = np.arange(3_000_000).reshape(1000, -1)
        print("ready", flush=True)
        sys.stdin.read()
        dataset = gpufeed.publish(sys.argv[1], {"data": array}, device=sys.argv[2])
        print(np.array_equal(dataset["data"].numpy(), array))
    """
    trainers = [start_python(code, name, device, stdin=subprocess.PIPE) for _ in range(3)]
    for trainer in trainers:
        assert trainer.stdout.readline() == "ready\n"
    for trainer in trainers:
        trainer.stdin.close()
    for trainer in trainers:
        with trainer:
            assert trainer.stdout.read() == "True\n"
    entry = daemon.dataset(name)
    assert 24_000_000 <= entry["device_bytes" if device == "cuda" else "host_bytes"] < 30_000_000


def test_hashed_numbers_in_another_order_are_other_content(name, device):
    step = np.uint64(0x9E3779B97F4A7C15)
    for numbers in ([2, 0], [1, 1], [1, 2, 0], [2, 0, 1]):
        hashed = np.uint64(numbers) * step
        dataset = gpufeed.publish(name, {"x": hashed}, device=device, replace=True)
        assert_same(dataset["x"].numpy(), hashed)
