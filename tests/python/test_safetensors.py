"""safetensors files give the tensors that their own library wrote."""

import json
import random
import struct

import numpy as np
import pytest

import gpufeed
from support import assert_same, assert_says, assert_serves, noise
from test_outside_data import assert_is_expected, expectations

DTYPES = ["bool", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8"]


def saved(path, tensors, **options):
    from safetensors.numpy import save_file

    save_file(tensors, path, **options)
    return path


def crafted(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def tensor(dtype="U8", shape=(4, 2), offsets=(0, 8)):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_every_type_in_the_order_of_the_names(tmp_path, device):
    generator = random.Random(0)
    tensors = {}
    for number, dtype in enumerate(generator.sample(DTYPES, len(DTYPES))):
        shape = [11, *(generator.randint(1, 5) for _ in range(generator.randint(0, 4)))]
        tensors[f'{number:02}.é/"{dtype}"'] = noise(shape, dtype, number)
    path = saved(tmp_path / "a.safetensors", tensors, metadata={"note": "[{,\0\\"})
    assert_serves(gpufeed.open(path, device=device), tensors, device)


def test_bfloat16_keeps_its_bits(tmp_path):
    import torch
    from safetensors.torch import save_file

    values = torch.from_numpy(noise((6, 5), "f4")).bfloat16()
    save_file({"values": values}, tmp_path / "a.safetensors")
    dataset = gpufeed.open(tmp_path / "a.safetensors", device="cpu")
    (batch,) = dataset.loader(6, shuffle=False, framework="torch")
    assert batch["values"].dtype == torch.bfloat16
    assert torch.equal(batch["values"], values)


def test_a_folder_of_shards_is_one_dataset(tmp_path):
    tensors = {"image": noise((20, 3, 2)), "label": noise(20, "i8")}
    for number, rows in enumerate([slice(0, 3), slice(3, 4), slice(4, 20)]):
        shard = {name: array[rows] for name, array in tensors.items()}
        saved(tmp_path / f"{number}.safetensors", shard)
    assert_serves(gpufeed.open(tmp_path, device="cpu"), tensors, "cpu")


@pytest.mark.parametrize("size", [61, 348, 540, 0x4D42, 0x8B1F, 0x1080000])
def test_a_header_whose_size_looks_like_another_magic(tmp_path, size):
    """Older writers did not pad the header, so the tensors are not aligned either."""
    values = noise((4, 2), "f8")
    header = b'{"a":{"dtype":"F64","shape":[4,2],"data_offsets":[0,64]}}'.ljust(size)
    (tmp_path / "a.safetensors").write_bytes(crafted(header, values.tobytes()))
    assert_serves(gpufeed.open(tmp_path / "a.safetensors", device="cpu"), {"a": values}, "cpu")


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (tensor("F8_E4M3", offsets=(8, 16)), "has the type F8_E4M3"),
        (tensor("F4", (4, 4), (8, 16)), "has the type F4"),
        (tensor("I64", (), (8, 16)), "is a single value"),
        (tensor("I64", (0, 3), (8, 8)), "has no rows"),
        (tensor("I64", [1] * 17, (8, 16)), "more than 16 axes"),
        (tensor("I64", [1] * 70, (8, 16)), "more than 16 axes"),
    ],
)
def test_a_tensor_that_cannot_be_served_leaves_the_others_usable(tmp_path, odd, cause):
    path = tmp_path / "a.safetensors"
    path.write_bytes(crafted({"odd": odd, "good": tensor()}, bytes(range(odd["data_offsets"][1]))))
    good = gpufeed.open(path, fields=["good"], device="cpu")["good"].numpy()
    assert_same(good, np.arange(8, dtype="u1").reshape(4, 2))
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(path, fields=["odd"], device="cpu")
    assert_says(caught, "'odd'", cause)


GOOD = crafted({"a": tensor()})
ENTRY = json.dumps(tensor()).encode()
MANY = {f"{number}": tensor(shape=[1], offsets=(number, number + 1)) for number in range(4097)}
BAD_FILES = {
    "header": (GOOD[:30], "header is cut off after 30 bytes"),
    "short": (GOOD[:-1], "cut off after 7 of the 8 bytes"),
    "long": (GOOD + b"..", "last 2 bytes belong to no tensor"),
    "huge": (struct.pack("<Q", 10**8 + 1) + b'{"a"', "past the limit of 100000000"),
    "busy": (crafted(b'{"a":[' + b"{}," * 125_000 + b"0]}"), "limit of 250000 values"),
    "deep": (crafted(b'{"a":' + b"[" * 5000), "maximum parsing depth"),
    "many": (crafted(MANY, bytes(4097)), "4096"),
    "broken": (crafted(b'{"a": {"dtype"}'), "header is damaged"),
    "latin": (crafted(b'{"\xe9":' + ENTRY + b"}"), "header is damaged"),
    "twice": (crafted(b'{"a":' + ENTRY + b',"a":' + ENTRY + b"}"), "duplicate object key"),
    "none": (crafted({"__metadata__": {}}, b""), "no tensors"),
    "metadata": (crafted({"__metadata__": {"n": 1}, "a": tensor()}), "not a map of strings"),
    "number": (crafted({"a": 1}), "tensor 'a' lacks a valid"),
    "negative": (crafted({"a": tensor(shape=(-4, -2))}), "tensor 'a' lacks a valid"),
    "backwards": (crafted({"a": tensor(offsets=(8, 0))}), "tensor 'a' lacks a valid"),
    "overlap": (crafted({"a": tensor(), "b": tensor(offsets=(4, 12))}), "'b' overlaps another"),
    "gap": (crafted({"a": tensor(offsets=(1, 9))}, bytes(9)), "'a' has a gap before it"),
    "mismatch": (crafted({"a": tensor("U16")}), "8 bytes, which do not match its shape"),
    "wrapping": (crafted({"a": tensor(shape=(2**61 + 1, 8))}), "do not match its shape"),
    "far": (crafted({"a": tensor(offsets=(0, 2**63 - 1))}), "cut off after 8 of the"),
    "text": (b'[1, 2, 3{"a": 1}]', "does not begin like one"),
    "binary": (crafted(b'{"\x12\x1a"}'), "does not begin like one"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_named_with_the_cause(tmp_path, name):
    content, cause = BAD_FILES[name]
    path = tmp_path / "bad.safetensors"
    path.write_bytes(content)
    with pytest.raises(gpufeed.DataError) as caught:
        gpufeed.open(path, device="cpu")
    assert_says(caught, path.name, cause)


def test_other_peoples_files(outside_data):
    for path, row in expectations(outside_data, "safetensors"):
        name = row["field"]
        if row["shape"] == "()":
            with pytest.raises(gpufeed.DataError, match="is a single value"):
                gpufeed.open(path, fields=[name], device="cpu")
        else:
            assert_is_expected(gpufeed.open(path, fields=[name], device="cpu")[name].numpy(), row)
