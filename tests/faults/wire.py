"""A client that speaks to a test's own server by hand, and may say anything."""

import json
import mmap
import os
import socket

from xsched._base.native import ffi, lib
from xsched._server.client import connect


def _unpack(packed):
    """The fields of an XsReply that say something."""
    reply = ffi.from_buffer("XsReply *", packed)
    note = ffi.string(reply.note).decode()
    notes = {"error" if reply.refused else "warning": note} if note else {}
    return notes | ({"id": reply.id, "slot": reply.slot} if reply.id else {})


class Wire:
    def __init__(self, path):
        self.socket = connect(path, 60)
        self._answers = self.socket.makefile("rb")
        self.table = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._answers.close()
        self.socket.close()

    def ask(self, op, **fields):
        self.socket.sendall(json.dumps({"op": op, **fields}).encode() + b"\n")
        return self.answer()

    def answer(self):
        if self.table is None:
            return json.loads(self._answers.readline())
        while True:
            packed = self._answers.read(ffi.sizeof("XsReply"))
            if not ffi.from_buffer("XsReply *", packed).is_notice:
                return _unpack(packed)

    def hello(self, **environment):
        """Maps the rank table, as `memory` and as `table`."""
        greeting = {"op": "hello", "protocol": lib.XS_PROTOCOL, "environment": environment}
        self.socket.sendall(json.dumps(greeting).encode() + b"\n")
        answer, (descriptor,), _, _ = socket.recv_fds(self.socket, 4096, 1)
        self.memory = mmap.mmap(descriptor, 0)
        os.close(descriptor)
        self._buffer = ffi.from_buffer(self.memory)
        self.table = ffi.cast("XsTable *", self._buffer)
        return _unpack(answer)

    def add(self, device="bench", **hints):
        return self.ask("add", platform="wire", device=device, max_level=1, hints=hints)
