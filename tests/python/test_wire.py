"""A client that knows only docs/protocol.md and the .proto file."""

import contextlib
import fcntl
import mmap
import os
import socket
import time

import numpy as np
import pytest

import gpufeed
from generated import import_messages
from support import assert_same, noise, save_jpeg, scene, token_of, wait_until

DATA = noise((100, 3), "int32")


class Connection:
    def __init__(self, daemon, messages):
        self.socket = daemon.connect()
        self.messages = messages
        self.segments = []

    def send(self, **request):
        body = self.messages.Request(**request).SerializeToString()
        self.socket.sendall(len(body).to_bytes(4, "little") + body)

    def receive(self):
        """The next reply that is not a segment, or None once the daemon has closed."""
        while True:
            first, descriptors, _, _ = socket.recv_fds(self.socket, 1, 1)
            if not first:
                return None
            size = int.from_bytes(first + self._read(3), "little")
            reply = self.messages.Reply.FromString(self._read(size))
            if reply.segment.classic_handle:
                continue
            assert len(descriptors) == reply.HasField("segment")
            if not descriptors:
                return reply
            self.segments.append(mmap.mmap(descriptors[0], reply.segment.bytes))
            os.close(descriptors[0])

    def _read(self, size):
        content = b""
        while len(content) < size:
            piece = self.socket.recv(size - len(content))
            assert piece
            content += piece
        return content

    def ask(self, **request):
        self.send(**request)
        return self.receive()

    def array(self, array):
        memory = self.segments[array.segment]
        return np.ndarray(array.shape, array.typestr, memory, array.offset, array.strides)

    def batches(self, count, generation=1):
        batches = []
        while len(batches) < count:
            reply = self.receive()
            assert reply.group.generation == generation, reply
            batches += reply.group.batches
        return batches


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    return import_messages(tmp_path_factory.mktemp("messages"))


@pytest.fixture
def connect(daemon, messages):
    connections = []

    def connect(to=daemon):
        connections.append(Connection(to, messages))
        hello = connections[-1].ask(hello={"oldest_version": 1, "newest_version": 99}).hello
        assert (hello.oldest_version, hello.newest_version) == (1, 1)
        return connections[-1]

    yield connect
    for connection in connections:
        connection.socket.close()


@pytest.fixture
def token(connect, publish):
    return connect().ask(open={"name": publish({"x": DATA}, device="cpu")._name}).dataset.token


@pytest.fixture
def feed(connect, token):
    feed = connect()
    started = feed.ask(feed={"token": token, "device": "cpu", "batch_size": 30}).started
    assert (started.fields, started.length) == (["x"], 4)
    return feed


def test_batches_run_on_into_the_next_epoch(feed):
    feed.send(demand={"generation": 1, "batches": 2})
    feed.send(demand={"generation": 1, "batches": 5})
    batches = feed.batches(5)
    assert [batch.position.epoch for batch in batches] == [0, 0, 0, 0, 1]
    indices = np.frombuffer(b"".join(batch.indices for batch in batches), "<i8")
    assert indices.tolist() == [*range(100), *range(30)]
    assert_same(np.concatenate([feed.array(batch.arrays[0]) for batch in batches]), DATA[indices])


def test_a_new_generation_seeks_and_counts_from_zero(feed):
    feed.send(demand={"generation": 1, "batches": 3})
    slots = [batch.arrays[0].slot for batch in feed.batches(3)]
    start = {"epoch": 7, "samples": 60}
    feed.send(demand={"generation": 2, "start": start, "batches": 1, "slots": slots})
    (batch,) = feed.batches(1, generation=2)
    assert (batch.next.epoch, batch.next.samples) == (7, 90)
    assert_same(feed.array(batch.arrays[0]), DATA[60:90])


@pytest.mark.parametrize(
    "wrong",
    [{"demand": {"generation": 0}}, {"demand": {"generation": 1, "slots": [5]}}, {"status": {}}],
)
def test_a_broken_rule_closes_the_connection(feed, messages, wrong):
    assert feed.ask(**wrong).error.code == messages.Error.INVALID
    assert feed.receive() is None


def test_a_refused_request_leaves_the_connection_free(connect, token, messages):
    connection = connect()
    assert connection.ask(open={"paths": ["/no/such"]}).error.code == messages.Error.NOT_FOUND
    assert connection.ask(attach={"token": token}).dataset.length == len(DATA)


def test_a_stall_ends_when_a_slot_goes_back(start_daemon, connect):
    own = start_daemon("--host-memory", "32M")
    gpufeed.publish("wide", {"x": noise((4, 1 << 20))}, device="cpu")
    token = connect(own).ask(open={"name": "wide"}).dataset.token
    feed = connect(own)
    feed.ask(feed={"token": token, "device": "cpu", "batch_size": 1})
    feed.send(demand={"generation": 1, "batches": 1000})
    held = []
    while (reply := feed.receive()).HasField("group"):
        held += reply.group.batches
    assert reply.stalled.demands == 1

    slot = held[0].arrays[0].slot
    feed.send(demand={"generation": 1, "slots": [slot]})
    (batch,) = feed.batches(1)
    assert (batch.position, batch.arrays[0].slot) == (held[-1].next, slot)
    assert feed.receive().stalled.demands == 2


@pytest.mark.parametrize("is_in_spare", [False, True])
def test_publishing_in_pieces_and_viewing(connect, is_in_spare):
    data = {"wide": noise((80, 1 << 17), "int64"), "label": np.arange(80)}
    fields = [{"name": name, "dtype": "int64", "shape": data[name].shape[1:]} for name in data]
    publisher = connect()
    upload = publisher.ask(publish={"length": 80, "fields": fields, "device": "cpu"}).upload
    assert upload.spare_offset
    offset = upload.spare_offset if is_in_spare else 0
    replies = []
    for array, rows in zip(data.values(), upload.piece_rows, strict=True):
        for first in range(0, 80, rows):
            piece = array[first : first + rows].tobytes()
            publisher.segments[0][offset : offset + len(piece)] = piece
            replies.append(publisher.ask(write={"is_in_spare": is_in_spare}))
    assert len(replies) > len(data)
    assert all(reply.HasField("done") for reply in replies[:-1])

    for name, expected in data.items():
        view = connect()
        request = {"token": replies[-1].dataset.token, "field": name, "device": "cpu"}
        array = view.ask(view=request).array
        view.segments = [b"".join(view.segments)]
        assert_same(view.array(array), expected)


@pytest.mark.gpu
@pytest.mark.parametrize("prefetch", [0, 3])
def test_a_wider_window_brings_larger_groups(daemon, connect, publish, prefetch):
    rows = np.broadcast_to(np.arange(400, dtype=np.uint16)[:, None], (400, 1 << 14))
    dataset = publish({"x": rows}, device="cuda")
    token = connect().ask(open={"name": dataset._name}).dataset.token
    gpu = daemon.status()["memory"]["devices"][0]["uuid"]
    request = {"token": token, "device": gpu, "batch_size": 200, "shuffle": True}
    request |= {"classic": True, "prefetch": prefetch}

    def take(count, widens):
        feed = connect()
        started = feed.ask(feed=request).started
        window = started.window_size_max if widens else started.window_size
        feed.send(demand={"generation": 1, "batches": count, "window_size": window})
        groups = []
        while sum(map(len, groups)) < count:
            groups.append([batch.indices for batch in feed.receive().group.batches])
        return started, max(map(len, groups)), [indices for group in groups for indices in group]

    started, usual, expected = take(40, widens=False)
    _, largest, found = take(40, widens=True)
    assert (started.window_size, started.window_size_max) == ((3, 3) if prefetch else (18, 64))
    assert (usual, largest) == ((1, 1) if prefetch else (6, 8))
    assert found == expected


def test_a_client_that_never_reads_is_dropped(start_daemon, connect, tmp_path):
    daemon = start_daemon()
    folder = tmp_path.joinpath(*["x" * 250] * 14)
    folder.mkdir(parents=True)
    path = save_jpeg(folder / "a.jpg", scene(8, 8))
    dataset = gpufeed.open([path] * 2000, device="cpu")
    deaf = connect(daemon)
    with contextlib.suppress(ConnectionError):
        for _ in range(100):
            deaf.send(names={"token": token_of(dataset), "count": 2000})
    wait_until(lambda: "does not read its replies" in daemon.log(), "it is dropped")
    assert dataset.names[1999] == str(path)


def take_keepsakes(connection, published):
    connection.send(keep={"name": published.name, "published_id": published.published_id})
    keepsakes = []
    while True:
        first, descriptors, _, _ = socket.recv_fds(connection.socket, 1, 1)
        size = int.from_bytes(first + connection._read(3), "little")
        reply = connection.messages.Reply.FromString(connection._read(size))
        if not descriptors:
            return keepsakes
        keepsakes.append((reply.keepsake.name, open(descriptors[0], "r+b", 0)))  # noqa: SIM115


def offer(connection, keepsakes):
    assert connection.ask(offer={"count": len(keepsakes)}).HasField("done")
    for name, file in keepsakes:
        body = connection.messages.Request(keepsake={"name": name}).SerializeToString()
        socket.send_fds(
            connection.socket, [len(body).to_bytes(4, "little") + body], [file.fileno()]
        )
    return connection.receive()


def in_memory(content, seals):
    file = open(os.memfd_create("test", os.MFD_ALLOW_SEALING), "r+b", 0)  # noqa: SIM115
    file.write(content)
    fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
    return file


def test_an_offer_is_taken_on_no_trust(start_daemon, connect):
    first = start_daemon()
    gpufeed.publish("rows", {"x": DATA}, device="cpu")
    published = connect(first).ask(open={"name": "rows"}).dataset
    (record_name, record), (name, segment) = take_keepsakes(connect(first), published)
    content = os.pread(record.fileno(), 1 << 20, 0)
    rows = os.pread(segment.fileno(), 1 << 20, 0)
    sealed = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_WRITE

    connection = connect(start_daemon())
    for parts in [
        [(record_name, record)],
        [(record_name, segment), (name, segment)],
        [(record_name, in_memory(content, fcntl.F_SEAL_SHRINK)), (name, segment)],
        [(record_name, in_memory(content[:-8], sealed)), (name, segment)],
        [(record_name, record), (name, in_memory(rows, 0))],
        [(record_name, record), (name, in_memory(rows[:100], fcntl.F_SEAL_SHRINK))],
    ]:
        assert offer(connection, parts).HasField("error")
    assert offer(connection, [(record_name, record), (name, segment)]).HasField("done")
    assert_same(gpufeed.open("rows", device="cpu")["x"].numpy(), DATA)

    # Whatever a damaged record is taken for, the daemon must come to no harm.
    for place in range(len(content)):
        damaged = content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :]
        assert offer(connection, [(record_name, in_memory(damaged, sealed)), (name, segment)])


def test_data_is_not_given_up_for_lost_between_its_publishers_offers(start_daemon, connect):
    first = start_daemon()
    gpufeed.publish("rows", {"x": DATA}, device="cpu")
    published = connect(first).ask(open={"name": "rows"}).dataset
    keepsakes = take_keepsakes(connect(first), published)
    earlier = {"name": "rows", "publisher": os.getuid(), "published_id": published.published_id ^ 1}

    connection = connect(start_daemon())
    began = time.monotonic()
    assert offer(connection, keepsakes).HasField("done")
    wait_until(lambda: connection.ask(open=earlier).HasField("dataset"), "its namesake is given")
    assert time.monotonic() - began >= 0.5
