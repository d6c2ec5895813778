"""The process in which a core's compiled kernels run. cxx/core/core.c is its other end."""

from __future__ import annotations

import enum
import errno
import os
import signal
import socket
import struct
import subprocess
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from xsched_sim_transport import memfd_create

from xsched_npu_sim._array.memory import TileMemory
from xsched_npu_sim._design import DTYPES, DtypeName
from xsched_npu_sim._errors import NpuError

WORD_BYTES = 64
MOST_WORDS = 512
# A kernel that computes reports many times a millisecond, so only a blocked one is this quiet.
SILENCE_S = 10
_REQUEST = struct.Struct("=II")
_REPORT = struct.Struct("=QQIIII")
_SIGNAL = struct.Struct("=III")
_MOST_REPORT_BYTES = 1 << 16
_SHOWN_ERROR_BYTES = 400


class State(enum.IntEnum):
    RETURNED = 0
    RUNNING = 1
    STARVED = 2
    """It needs words from the cascade."""
    READS_CLOCK = 3


class Report(NamedTuple):
    """What a kernel has done since its last report."""

    state: State
    cycles: int
    operations: int
    memory_bytes: int
    signals: list[tuple[int, int, int]]
    """For the trace: event 0, event 1 or 2 for vector work, its first cycle and its length."""
    cascade_words: bytes
    warnings: list[str]
    """Where the hardware may differ, worded to follow "the kernel NAME"."""


def _end(child: subprocess.Popen[bytes], connection: socket.socket) -> None:
    child.kill()
    child.wait()
    connection.close()


class CoreProcess:
    """It starts at the first call. Errors are worded to follow "the kernel NAME"."""

    def __init__(self, executable: bytes, memory: TileMemory, *, traced: bool) -> None:
        self._executable = executable
        self._memory = memory
        self._traced = traced
        self._finalizer: weakref.finalize[Any, Any] | None = None

    def call(
        self, kernel: int, parameters: Sequence[DtypeName | None], arguments: Sequence[Any]
    ) -> Report:
        if self._finalizer is None:
            try:
                self._start()
            except OSError as error:
                advice = ": build the design on this machine" * (error.errno == errno.ENOEXEC)
                raise NpuError(f"cannot start ({error.strerror}){advice}") from None
        packed = b"".join(map(self._pack, parameters, arguments))
        return self._exchange(_REQUEST.pack(kernel, self._traced) + packed)

    def resume(self, answer: bytes = b"") -> Report:
        """Goes on, with the cascade's words or the clock if the kernel has asked for them."""
        return self._exchange(_REQUEST.pack(0, self._traced) + answer)

    def close(self) -> None:
        if self._finalizer:
            self._finalizer()

    def _pack(self, dtype: DtypeName | None, value: Any) -> bytes:
        if dtype is None:
            return struct.pack("=q", self._memory.offset(value))
        if dtype in ("float32", "float64"):
            return struct.pack("=d", value)
        if DTYPES[dtype].kind not in "biu":  # a 16-bit real goes as its bits
            value = np.asarray(value).view(np.uint16)
        return struct.pack("=Q", int(value) % (1 << 64))

    def _start(self) -> None:
        self._connection, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._connection.settimeout(SILENCE_S)
        self._errors = memfd_create(b"npu-errors")
        weakref.finalize(self, os.close, self._errors)
        with theirs, open(memfd_create(b"npu-core"), "wb") as draft:
            draft.write(self._executable)
            draft.flush()
            # A file that is open for writing cannot be run.
            with open(f"/proc/self/fd/{draft.fileno()}", "rb") as program:
                draft.close()
                self._child = subprocess.Popen(
                    ["npu-core", str(self._memory.file)],
                    executable=f"/proc/self/fd/{program.fileno()}",
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=self._errors,
                    pass_fds=(program.fileno(), self._memory.file),
                    env={},
                )
        self._finalizer = weakref.finalize(self, _end, self._child, self._connection)

    def _exchange(self, request: bytes) -> Report:
        try:
            self._connection.send(request)
            reply = self._connection.recv(_MOST_REPORT_BYTES)
            operations, memory_bytes, state, cycles, signals, words = _REPORT.unpack_from(reply)
            end = _REPORT.size + signals * _SIGNAL.size
            events = list(_SIGNAL.iter_unpack(reply[_REPORT.size : end]))
            text = end + words * WORD_BYTES
            warnings = reply[text:].decode(errors="replace").splitlines()
            return Report(
                State(state), cycles, operations, memory_bytes, events, reply[end:text], warnings
            )
        except TimeoutError:
            self.close()
            raise NpuError(f"has been blocked in a system call for {SILENCE_S} s") from None
        except (ConnectionError, struct.error, ValueError):
            self.close()
            raise NpuError(self._cause_of_death()) from None

    def _cause_of_death(self) -> str:
        status = self._child.returncode
        cause = f"crashed: {signal.strsignal(-status)}" if status < 0 else f"exited with {status}"
        size = os.fstat(self._errors).st_size
        tail = os.pread(self._errors, _SHOWN_ERROR_BYTES, max(0, size - _SHOWN_ERROR_BYTES))
        last_line = tail.decode(errors="replace").strip().rpartition("\n")[2]
        return f"{cause} ({last_line})" if last_line else cause
