"""What every later release must pass; see docs/compatibility.md. If one fails, mend the code.

test_golden.py has the loader state, the order of samples and the random choices.
"""

import contextlib
import io
import json
import pickle
import re
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, message_factory

import gpufeed
import kept_cache
import saved
import surface
from generated import PROTO
from manager import Manager
from support import (
    PROGRAM,
    Daemon,
    assert_near,
    assert_same,
    epoch,
    noise,
    pillow_pixels,
    save_scenes,
    wait_until,
)
from test_wire import Connection

FIXTURES = Path(__file__).parents[1] / "fixtures"


def fixtures(pattern):
    paths = sorted(FIXTURES.glob(pattern))
    assert paths, pattern
    return paths


def each(name, pattern):
    return pytest.mark.parametrize(name, fixtures(pattern), ids=lambda path: path.name)


# ---- The protocol ----


def compile_proto(path):
    if not shutil.which("protoc"):
        pytest.skip("there is no protoc")
    with tempfile.NamedTemporaryFile() as output:
        subprocess.run(["protoc", f"-I{path.parent}", f"-o{output.name}", path.name], check=True)
        return descriptor_pb2.FileDescriptorSet.FromString(output.read()).file[0]


def declarations(scope, messages, enums):
    for enum in enums:
        yield from (f"{scope}.{enum.name}.{value.name} = {value.number}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        yield from declarations(name, message.nested_type, message.enum_type)
        for field in message.field:
            kind = (
                f"{field.Label.Name(field.label)} {field.type_name or field.Type.Name(field.type)}"
            )
            if field.HasField("oneof_index"):
                kind += f" in {message.oneof_decl[field.oneof_index].name}"
            yield f"{name}.{field.name} = {field.number}: {kind}"


@each("proto", "protocol-*.proto")
def test_the_messages_only_grow(proto):
    old, new = (
        set(declarations(file.package, file.message_type, file.enum_type))
        for file in map(compile_proto, [proto, PROTO / "gpufeed.proto"])
    )
    assert sorted(old - new) == []


@pytest.fixture
def connect(daemon):
    """As a client that was built with protocol 1 and knows no other."""
    classes = message_factory.GetMessages([compile_proto(FIXTURES / "protocol-1.proto")])
    messages = SimpleNamespace(Request=classes["gpufeed.Request"], Reply=classes["gpufeed.Reply"])
    with contextlib.ExitStack() as stack:

        def connect():
            connection = Connection(daemon, messages)
            stack.enter_context(connection.socket)
            hello = connection.ask(hello={"oldest_version": 1, "newest_version": 1}).hello
            assert (hello.oldest_version, hello.newest_version) == (1, 1)
            return connection

        yield connect


def publish_by_hand(connection, name, arrays):
    fields = [
        {"name": field, "dtype": array.dtype.name, "shape": array.shape[1:]}
        for field, array in arrays.items()
    ]
    reply = connection.ask(publish={"name": name, "length": 6, "fields": fields, "device": "cpu"})
    for array, rows in zip(arrays.values(), reply.upload.piece_rows, strict=True):
        for first in range(0, len(array), rows):
            piece = array[first : first + rows].tobytes()
            connection.segments[0][: len(piece)] = piece
            reply = connection.ask(write={})
    assert reply.dataset.length == 6, reply
    return reply.dataset


def transform(name, field="", leader="", **arguments):
    listed = [
        {"name": key, "text" if isinstance(value, str) else "numbers": value}
        for key, value in arguments.items()
    ]
    return {"field": field, "name": name, "arguments": listed, "leader": leader}


def first_batch(feed, **request):
    reply = feed.ask(feed={"device": "cpu", "batch_size": 6, **request})
    assert reply.started.length == 1, reply
    feed.send(demand={"generation": 1, "batches": 1})
    (batch,) = feed.batches(1)
    assert (batch.position.epoch, batch.next.epoch, batch.next.samples) == (0, 1, 0)
    arrays = dict(zip(reply.started.fields, map(feed.array, batch.arrays), strict=True))
    return np.frombuffer(batch.indices, "<i8"), arrays


def test_a_client_of_protocol_1(connect):
    images = noise((6, 4, 5, 3)).astype(np.float32)
    arrays = {"image": images, "mask": noise((6, 4, 5), seed=1), "label": np.arange(6)}
    published = publish_by_hand(connect(), "protocol-1", arrays)
    dataset = connect().ask(open={"name": "protocol-1"}).dataset
    assert dataset.signature == published.signature
    assert [(field.name, field.dtype, field.shape) for field in dataset.fields] == [
        ("image", "float32", [4, 5, 3]),
        ("mask", "uint8", [4, 5]),
        ("label", "int64", []),
    ]

    flips = [
        transform("RandomHorizontalFlip", "image", p=[0.5]),
        transform("RandomHorizontalFlip", "mask", leader="image", p=[0.5]),
    ]
    order, batch = first_batch(
        connect(), token=dataset.token, shuffle=True, seed=8, transforms=flips
    )
    assert order.tolist() == [5, 1, 3, 2, 4, 0]
    flipped = [2, 3, 4]
    for name in ("image", "mask"):
        expected = arrays[name][order]
        expected[flipped] = expected[flipped, :, ::-1]
        assert_same(batch[name], expected, name)

    mix = [transform("MixUp", alpha=[1], num_classes=[6], labels_getter="label")]
    _, batch = first_batch(
        connect(), token=dataset.token, fields=["image", "label"], seed=7, mix=mix
    )
    share = 0.23177
    for name, plain, most in [("label", np.eye(6), 1e-4), ("image", images, 0.02)]:
        assert_near(batch[name], share * plain + (1 - share) * np.roll(plain, 1, 0), most)

    error = connect().ask(open={"name": "protocol-0"}).error
    assert error.code == error.NOT_FOUND


# ---- The configuration ----


def keys_at(tmp_path, template):
    """The daemon lists them when it meets one that it does not know."""
    (tmp_path / "wrong.yaml").write_text(template % "{unknown: 1}")
    command = [PROGRAM, "serve", "--check", "--config", tmp_path / "wrong.yaml"]
    message = subprocess.run(command, capture_output=True, text=True).stderr
    return re.split(", | and ", re.search("the keys here are (.*)", message)[1])


@pytest.mark.parametrize(
    "template",
    [
        "%s",
        "memory: %s",
        "limits: %s",
        "datasets: [%s]",
        "datasets: [{name: a, path: /, options: %s}]",
    ],
)
def test_every_key_is_in_a_configuration(tmp_path, template):
    text = "".join(path.read_text() for path in fixtures("configuration-*.yaml"))
    assert sorted(set(keys_at(tmp_path, template)) - set(re.findall(r"(\w+):", text))) == []


@each("configuration", "configuration-*.yaml")
def test_a_configuration_is_accepted(configuration):
    subprocess.run([PROGRAM, "serve", "--check", "--config", configuration], check=True)


def test_a_configuration_keeps_its_meaning(start_daemon):
    # Not under pytest's folder, whose paths are too long for a socket.
    with tempfile.TemporaryDirectory() as name, socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
        free.close()
        folder = Path(name).resolve()
        save_scenes(folder / "pets/cat", 2, 8, 8)
        save_scenes(folder / "pets/dog", 1, 8, 8)
        np.arange(8, dtype="<u2").tofile(folder / "tokens.bin")
        text = (FIXTURES / "configuration-0.1.0.yaml").read_text()
        path = folder / "gpufeed.yaml"
        path.write_text(text.replace("9464", str(port)).replace("/FOLDER", str(folder)))
        daemon = start_daemon("--config", path)

        wait_until(
            lambda: any(entry["host_bytes"] for entry in daemon.status()["datasets"]), "it preloads"
        )
        status = daemon.status()
        memory = status["memory"]
        assert (status["threads"], memory["host"]["budget"], memory["devices"]) == (3, 96 << 20, [])
        assert (memory["folder"]["path"], memory["folder"]["budget"]) == (
            f"{folder}/cache",
            1 << 30,
        )
        pets = gpufeed.open("pets", device="cpu")
        assert (pets.classes, pets.fields["image"].shape[-1]) == (["dog", "cat"], 1)
        (tokens,) = gpufeed.open("tokens", device="cpu").loader(3, shuffle=False).peek().values()
        assert_same(tokens.numpy(), np.uint16([[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 6, 7]]))
        with socket.create_connection(("127.0.0.1", port)) as metrics:
            metrics.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            assert b"\ngpufeed_threads 3\n" in metrics.makefile("rb").read()


# ---- The kept cache ----


@pytest.fixture
def manager(daemon, monkeypatch):
    manager = Manager(PROGRAM)
    monkeypatch.setenv("GPUFEED_SOCKET", manager.socket)
    yield manager
    status = manager.end(signal.SIGTERM)
    manager.close()
    assert (status, manager.faults) == (0, [])


@each("archive", "kept-cache-*.tar.xz")
def test_a_kept_cache_is_taken_over(manager, tmp_path, archive):
    folder = kept_cache.make_folder(tmp_path)
    files = kept_cache.read_archive(archive, "files")
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    # Reads from the cache folder count as reads, so this file is made one that cannot be unpacked.
    with (folder / "large.npy.gz").open("r+b") as file:
        file.seek(512)
        file.write(bytes(1024))
    kept_cache.fill_store(manager, kept_cache.read_archive(archive, "keepsakes"), folder)
    manager.start(kept_cache.flags(folder))

    photos = [pillow_pixels(io.BytesIO(files[name])) for name in files if name.endswith(".jpg")]
    for source, field, expected in [
        ("published", "row", kept_cache.ROWS),
        ("published", "label", kept_cache.LABELS),
        (folder / "rows.npy", "data", kept_cache.ROWS),
        (folder / "photos", "image", photos),
        (folder / "large.npy.gz", "data", kept_cache.LARGE_ROWS),
    ]:
        with gpufeed.open(source, device="cpu").loader(2, shuffle=False, prefetch=1) as loader:
            assert_same(epoch(loader, field), expected, source)
            status = json.loads(Daemon.command(manager, "status", "--json"))
        (entry,) = (entry for entry in status["datasets"] if entry["name"] == str(source))
        assert entry["bytes_read"] == 0 or entry["folder_bytes"], source


# ---- What is saved beside a model ----


@pytest.fixture(params=fixtures("saved-*.tar.xz"), ids=lambda path: path.name)
def saved_folder(request, tmp_path):
    subprocess.run(["tar", "xf", request.param, "-C", tmp_path], check=True)
    return tmp_path


def test_a_saved_state_goes_on_in_each_kind_of_source(saved_folder):
    cases = json.loads((saved_folder / "states.json").read_text())
    assert cases
    for case in cases:
        with saved.loader_for(case["source"], case["options"], saved_folder) as loader:
            loader.load_state_dict(case["state"])
            assert saved.indices(loader) == case["rest"], case


def test_saved_objects_load(saved_folder):
    content = (saved_folder / "objects.pickle").read_bytes()
    assert not re.search(rb"gpufeed[.a-z]*\._", content)
    old, new = pickle.loads(content), saved.objects()
    assert (old["chain"], old["field"]) == (new["chain"], new["field"])
    np.testing.assert_allclose(old["stats"].mean, saved.ROWS.mean(axis=0), rtol=1e-6)
    assert_same(old["step"].transform(saved.ROWS), saved.ROWS.astype("float32"))


# ---- The public surface ----


@each("frozen", "surface-*.json")
def test_python_keeps_its_names_and_signatures(frozen):
    old = json.loads(frozen.read_text())["python"]
    new = surface.python_names()
    assert sorted(old.keys() - new.keys()) == []
    assert [name for name in old if not surface.takes_the_same_calls(old[name], new[name])] == []


@pytest.mark.parametrize(
    ("new", "is_taken"),
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 d=3 * e=4 c=2", True),
        ("a b=1 c=2", True),
        ("a b=1", False),
        ("a * b=1 c=2", False),
        ("a d=3 b=1 * c=2", False),
        ("z b=1 * c=2", False),
        ("a b=5 * c=2", False),
        ("a b=1 * c", False),
        ("a b=1 * c=2 d", False),
    ],
)
def test_which_changes_of_a_signature_count(new, is_taken):
    assert surface.takes_the_same_calls(["a", "b=1", "*", "c=2"], new.split()) == is_taken


@each("frozen", "surface-*.json")
def test_the_command_keeps_its_flags(frozen):
    old = json.loads(frozen.read_text())["command"]
    assert sorted(set(old) - set(surface.command_flags())) == []


@each("frozen", "surface-*.json")
def test_the_c_header_keeps_its_declarations(frozen):
    old = json.loads(frozen.read_text())["c"]
    assert sorted(set(old) - set(surface.c_declarations())) == []
