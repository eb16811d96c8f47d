"""Stands in for a daemon in states that a real one cannot be held in, such as another release."""

import contextlib
import json
import socket
import socketserver
import struct
import tempfile
import threading

from test_protocol import ERROR_REPLY, HELLO, STATUS_REPLY, field, frame, hello


@contextlib.contextmanager
def scripted_daemon(*statuses, refusal=None):
    """Gives its socket's path. It answers with each status in turn, or greets with an error."""
    remaining = iter(statuses)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while header := self.request.recv(4, socket.MSG_WAITALL):
                message = self.request.recv(*struct.unpack("<I", header), socket.MSG_WAITALL)
                self.request.sendall(self.reply(message[0] >> 3))

        def reply(self, kind):
            if refusal:
                code, message = refusal
                return frame(field(ERROR_REPLY, field(1, code) + field(2, message.encode())))
            if kind == HELLO:
                return hello()
            return frame(field(STATUS_REPLY, json.dumps(next(remaining)).encode()))

    with (
        tempfile.TemporaryDirectory(prefix="gpufeed-test-") as folder,
        socketserver.ThreadingUnixStreamServer(f"{folder}/socket", Handler) as server,
    ):
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_address
        finally:
            server.shutdown()
