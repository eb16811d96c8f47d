"""A client that speaks the protocol wrongly loses its own connection and nothing else."""

import contextlib
import os
import socket
import struct

import numpy as np
import pytest

import gpufeed
from support import assert_same, epoch, noise, token_of, wait_until

# The numbers that gpufeed.proto gives to the kinds of Request and Reply.
HELLO, OPEN, ATTACH, PUBLISH, WRITE, FEED, DEMAND, STATUS = 1, 2, 3, 5, 6, 8, 9, 11
ERROR_REPLY, UPLOAD_REPLY, STATUS_REPLY = 2, 6, 12


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def frame(content):
    return struct.pack("<I", len(content)) + content


def request(kind, *fields):
    return frame(field(kind, b"".join(fields)))


def hello(oldest=1, newest=1):
    return request(HELLO, field(1, oldest), field(2, newest), field(3, b"test"))


def receive(connection):
    """The next reply's kind and bytes."""
    with connection.makefile("rb", buffering=0) as stream:
        (length,) = struct.unpack("<I", stream.read(4))
        content = b""
        while len(content) < length:
            content += stream.read(length - len(content))
    return content[0] >> 3, content


def last_words(connection):
    """All that comes until the daemon closes the connection."""
    words = b""
    with contextlib.suppress(ConnectionResetError):
        while piece := connection.recv(1 << 16):
            words += piece
    return words


@pytest.fixture(autouse=True)
def dataset(publish):
    """Another client is in the middle of an epoch of it throughout."""
    dataset = publish({"data": np.arange(40)}, device="cpu")
    batches = iter(dataset.loader(4, shuffle=False, prefetch=1))
    next(batches)
    yield dataset
    assert_same(epoch(batches, "data"), np.arange(4, 40))


@pytest.fixture
def connection(daemon):
    with daemon.connect() as connection:
        yield connection


@pytest.fixture
def greeted(connection):
    connection.sendall(hello())
    assert receive(connection)[0] == HELLO
    return connection


@pytest.fixture
def feeding(greeted, dataset):
    token = varint(1 << 3 | 1) + struct.pack("<Q", token_of(dataset))
    greeted.sendall(request(FEED, token, field(2, b"cpu"), field(3, 4)))
    assert receive(greeted)[0] != ERROR_REPLY
    return greeted


def test_a_version_that_does_not_fit_is_told_both_sides(connection):
    connection.sendall(hello(7, 9))
    words = last_words(connection)
    assert b"versions 7 to 9" in words
    assert b"upgrade the older one" in words


def test_a_newer_client_is_given_the_daemons_version(connection):
    connection.sendall(hello(1, 9))
    kind, content = receive(connection)
    assert kind == HELLO
    assert field(1, 1) + field(2, 1) in content


def test_a_message_may_come_a_byte_at_a_time(connection, dataset):
    for byte in hello():
        connection.sendall(bytes([byte]))
        assert dataset[3]["data"] == 3
    assert receive(connection)[0] == HELLO


@pytest.mark.parametrize(
    ("content", "phrase"),
    [
        pytest.param(frame(b"\xff" * 50), b"a message is not a", id="garbage"),
        pytest.param(b"\xff\xff\xff\xff", b"past the limit", id="oversized"),
        pytest.param(b"GET / HTTP/1.1\r\n\r\n", b"past the limit", id="http"),
        pytest.param(frame(b""), b"out of turn", id="empty"),
        pytest.param(request(STATUS), b"out of turn", id="no-hello"),
    ],
)
def test_a_bad_opening_is_answered_and_dropped(connection, content, phrase):
    connection.sendall(content)
    assert phrase in last_words(connection)


@pytest.mark.parametrize("kind", [HELLO, WRITE, DEMAND])
def test_a_request_out_of_turn_is_answered_and_dropped(greeted, kind):
    greeted.sendall(request(kind))
    assert b"out of turn" in last_words(greeted)


@pytest.mark.parametrize("kind", [OPEN, ATTACH, 4, PUBLISH, 7, FEED, 10, 99])
def test_an_empty_or_unknown_request_is_refused_and_the_connection_stays(greeted, kind):
    greeted.sendall(request(kind))
    assert receive(greeted)[0] == ERROR_REPLY
    greeted.sendall(request(STATUS))
    assert receive(greeted)[0] == STATUS_REPLY


@pytest.mark.parametrize(
    ("fields", "phrase"),
    [([field(1, 0)], b"generation 0"), ([field(1, 1), field(4, varint(12_345))], b"12345")],
    ids=["generation", "slot"],
)
def test_a_bad_demand_is_answered_and_dropped(feeding, fields, phrase):
    feeding.sendall(request(DEMAND, *fields))
    assert phrase in last_words(feeding)


def test_a_descriptor_that_a_client_sends_is_not_kept(greeted):
    reader, writer = os.pipe()
    socket.send_fds(greeted, [request(STATUS)], [writer])
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert pipe.read() == b""


def test_a_publisher_that_leaves_halfway_leaves_the_name_free(greeted):
    column = field(1, b"data") + field(2, b"uint8")
    greeted.sendall(
        request(PUBLISH, field(1, b"half"), field(2, 9), field(3, column), field(5, b"cpu"))
    )
    assert [receive(greeted)[0] for _ in range(2)][-1] == UPLOAD_REPLY
    greeted.close()
    array = noise(9)
    assert_same(gpufeed.publish("half", {"data": array}, device="cpu")["data"].numpy(), array)


def test_silent_and_half_spoken_connections_hold_up_nobody(start_daemon, publish):
    # In a shared daemon, the last test's work or CUDA may still be opening descriptors.
    daemon = start_daemon()
    dataset = publish({"data": np.arange(40)}, device="cpu")

    def descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    before = descriptors()
    with contextlib.ExitStack() as stack:
        for number in range(100):
            stack.enter_context(daemon.connect()).sendall(hello()[: number % 8])
        assert dataset[3]["data"] == 3
    wait_until(lambda: descriptors() <= before, "the connections are closed")
