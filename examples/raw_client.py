"""Pulls an epoch of batches with only protobuf and CuPy, as docs/protocol.md describes.

Make gpufeed_pb2 with `protoc -Iproto --python_out=examples gpufeed.proto`, set GPUFEED_SOCKET to
a running daemon's socket, and give a dataset's published name or path.
"""

import ctypes
import os
import socket
import sys
import uuid
from collections.abc import Iterator
from typing import Any

import cupy
import gpufeed_pb2


class Connection:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(os.environ["GPUFEED_SOCKET"])
        self.replies = self.socket.makefile("rb")
        self.ask(hello={"oldest_version": 1, "newest_version": 1, "release": "raw client"})

    def send(self, **request: Any) -> None:
        body = gpufeed_pb2.Request(**request).SerializeToString()
        self.socket.sendall(len(body).to_bytes(4, "little") + body)

    def receive(self) -> Any:
        size = int.from_bytes(self.replies.read(4), "little")
        reply = gpufeed_pb2.Reply.FromString(self.replies.read(size))
        if not size or reply.HasField("error"):
            raise RuntimeError(reply.error.message or "the daemon has gone")
        return reply

    def ask(self, **request: Any) -> Any:
        self.send(**request)
        return self.receive()


def gpu_name() -> str:
    raw = ctypes.create_string_buffer(16)
    ctypes.CDLL("libcuda.so.1").cuDeviceGetUuid_v2(raw, cupy.cuda.runtime.getDevice())
    return f"GPU-{uuid.UUID(bytes=raw.raw)}"


def wrap(array: Any, segments: list[Any]) -> Any:
    pointer = cupy.cuda.MemoryPointer(segments[array.segment], array.offset)
    return cupy.ndarray(tuple(array.shape), array.typestr, pointer, tuple(array.strides))


def epoch(token: int, batch_size: int) -> Iterator[dict[str, Any]]:
    """Each batch is good until the next is asked for."""
    feed = Connection()
    options = {"batch_size": batch_size, "shuffle": True, "classic": True}
    started = feed.ask(feed={"token": token, "device": gpu_name(), **options}).started
    segments: list[Any] = []
    slots: list[int] = []
    taken = demands = 0
    while taken < started.length:
        wanted = min(taken + started.window_size, started.length)
        feed.send(demand={"generation": 1, "batches": wanted, "slots": slots})
        demands += 1
        slots = []
        while not (reply := feed.receive()).HasField("group"):
            if reply.HasField("segment"):
                address = cupy.cuda.runtime.ipcOpenMemHandle(reply.segment.classic_handle)
                segments.append(cupy.cuda.UnownedMemory(address, reply.segment.bytes, feed))
            elif reply.stalled.demands == demands:
                raise RuntimeError(reply.stalled.error.message)
        for batch in reply.group.batches:
            if batch.HasField("error"):
                raise RuntimeError(batch.error.message)
            arrays = (wrap(array, segments) for array in batch.arrays)
            yield dict(zip(started.fields, arrays, strict=True))
            slots += (array.slot for array in batch.arrays)
            taken += 1
        # No queued kernel may still read a slot that goes back.
        cupy.cuda.runtime.deviceSynchronize()
    for segment in segments:
        cupy.cuda.runtime.ipcCloseMemHandle(segment.ptr)


def main(source: str) -> None:
    lease = Connection()
    dataset = lease.ask(open={"name": source, "paths": [os.path.abspath(source)]}).dataset
    totals = {field.name: 0.0 for field in dataset.fields}
    for batch in epoch(dataset.token, 64):
        for name, array in batch.items():
            totals[name] += array.sum(dtype="float64")
    for name, total in totals.items():
        print(f"the sum of {name} is {float(total)}")


if __name__ == "__main__":
    main(sys.argv[1])
