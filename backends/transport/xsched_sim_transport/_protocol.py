"""The messages between a driver and its device. Agrees with native/xsim.c."""

import enum
import struct

VERSION = 2
REQUEST = struct.Struct("=IIIIqQ")  # version, operation, target, buffer count, timeout_ms, value
REPLY = struct.Struct("=QQ")  # status, value
UNLIMITED = 2**64 - 1
COUNTERS = 8
MAX_REQUEST_BYTES = REQUEST.size + 64 * 4 + 65536
MAX_REPLY_BYTES = 4096


class Operation(enum.IntEnum):
    HELLO = 0
    BUFFER_CREATE = 1
    BUFFER_DESTROY = 2
    QUEUE_CREATE = 3
    QUEUE_DESTROY = 4
    SUBMIT = 5
    WAIT = 6
    PREEMPT = 7
    STATS = 8
    CONTROL = 9
    STEP = 10
    MEMORY_INFO = 11
    MOVE_OUT = 12
    MOVE_IN = 13


class Preemption(enum.IntEnum):
    DEACTIVATE = 0
    REACTIVATE = 1
    INTERRUPT = 2
    RESTORE = 3


class Status(enum.IntEnum):
    OK = 0
    INVALID = 1
    LIMIT = 2
    FAILED = 3
    TIMEOUT = 4
    LOST = 5
    SYSTEM = 6
    OUT_OF_MEMORY = 7
