"""The requests that a server takes, and the two forms of its answers.

A request is a line of JSON whose `op` is the name of a class here, in lower case. A command gets a
line of JSON back. A shim, once it has said hello, gets the XsReply of native/table.h.
"""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal

import msgspec

from xsched._base.errors import XschedError
from xsched._base.native import ffi, lib
from xsched._base.sizes import MAX_BYTES
from xsched._base.terminal import printable
from xsched._server.queues import Terms

Reply = dict[str, Any]
"""May hold an `error` or a `warning`. With `table`, the rank table's descriptor goes with it."""
MAX_PLATFORM_LENGTH, MAX_DEVICE_LENGTH = 32, 160
_OTHER_VERSION = "the server is of another version: run `xsched server --stop`"


class Request(msgspec.Struct, kw_only=True):
    pass


class Scope(Request, kw_only=True):
    scheduler: str | None = None
    policy: str | None = None


class Hello(Scope, kw_only=True):
    environment: dict[str, str]
    session: int = 0


class Add(Request):
    platform: str
    device: str
    max_level: int
    hints: dict[str, Any]
    born_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)] = 0
    driver_priority: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0


class Account(Request):
    platform: str
    device: str


_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**32 - 1)]


class Room(Request):
    """As XsRoomRequest in native/client/rooms.h."""

    device: str
    ticket: _Number
    bytes: _Count
    device_bytes: _Count = 0
    has_failed: bool = False
    is_patient: bool = False


class Moved(Request):
    device: str
    order: _Number
    """0 for a move in."""
    bytes: _Count
    ns: _Count
    failure: str = ""


class Remove(Request):
    queue: int


class Check(Request):
    environment: dict[str, str]
    missing_shims: int = 0


class Targeted(Request, kw_only=True):
    queue: int | None = None
    job: int | None = None
    pid: int | None = None
    only: bool = False
    """The process alone, and not its job."""


class Hint(Targeted, kw_only=True):
    hints: dict[str, Any]
    memory: Annotated[int, msgspec.Meta(ge=0, le=MAX_BYTES)] | None = None
    reset: tuple[str, ...] = ()
    """The names of hints to take back, and `memory`."""


class HintAll(Request):
    """For all of the sender's present queues."""

    hints: dict[str, Any]


class History(Request):
    write: bool = False


class Suspend(Targeted, kw_only=True):
    suspended: bool
    swap: bool = False


class Level(Targeted, kw_only=True):
    level: Literal[1, 2, 3]


class Focus(Request):
    pid: int


class Policy(Request):
    name: str


_FROM_SHIMS = (Hello, Scope, Add, Account, Room, Moved, Remove)
_WITH_FIELDS = (*_FROM_SHIMS, Check, Hint, History, Suspend, Level, Focus, Policy)
KINDS: dict[str, type[Request]] = {
    **{kind.__name__.lower(): kind for kind in _WITH_FIELDS},
    "hint_all": HintAll,
    **dict.fromkeys(
        [
            "admit_containers",
            "ping",
            "refresh",
            "list",
            "names",
            "rules",
            "table",
            "status",
            "stop",
        ],
        Request,
    ),
}


class _Envelope(msgspec.Struct):
    op: str
    protocol: int | None = None


def parse(message: object) -> tuple[str, Request]:
    """The request's `op`, and its fields."""
    try:
        envelope = msgspec.convert(message, _Envelope)
        shares_table = envelope.op in ("hello", "table")
        if envelope.op not in KINDS or (shares_table and envelope.protocol != lib.XS_PROTOCOL):
            raise XschedError(_OTHER_VERSION)
        return envelope.op, msgspec.convert(message, KINDS[envelope.op])
    except (msgspec.ValidationError, UnicodeError) as error:
        raise XschedError(f"the request is malformed: {error}") from None


def encode_for_command(reply: Reply) -> bytes:
    return json.dumps(reply).encode() + b"\n"


def encode_for_shim(reply: Reply, terms: Terms) -> bytes:
    packed: Any = ffi.new("XsReply *", {"terms": terms})
    packed.protocol, packed.now_ns = lib.XS_PROTOCOL, lib.xs_now_ns()
    packed.id, packed.slot = reply.get("id", 0), reply.get("slot", 0)
    packed.is_notice = "is_notice" in reply
    packed.refused = "error" in reply
    note = printable(reply.get("error") or reply.get("warning", ""))
    packed.note = note.encode("ascii", "backslashreplace")[: len(packed.note) - 1]
    return bytes(ffi.buffer(packed))
