"""Bad messages and a scribbled table, on a server of the test's own."""

import contextlib
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.faults.tenants import hog
from tests.faults.wire import Wire
from tests.support import wait_until
from xsched import Hints
from xsched._base.native import ffi, lib
from xsched._queues.hints import VARIABLES
from xsched._server.connections import MAX_REQUEST_BYTES
from xsched._server.ledger import Ledger
from xsched._server.queues import Process
from xsched._server.requests import Requests
from xsched._server.rulebook import Rulebook
from xsched._server.scheduler import Scheduler
from xsched.policies import PriorityThenShares

CUT_OFF = [
    b"\xff\xfe\x00garbage\n",
    b"[" * 60_000 + b"\n",
    b'{"op": "list", "n": ' + b"9" * 10_000 + b"}\n",
    b"x" * (MAX_REQUEST_BYTES + 1),
]


def test_bad_messages_cost_only_their_sender(server, start, any_platform):
    tenant = start(any_platform)
    tenant.tell("busy")
    for message in CUT_OFF:
        with Wire(server.socket) as wire, contextlib.suppress(ConnectionError):
            wire.socket.sendall(message)
            assert wire.socket.recv(1) == b""
    assert server.request("status")["counts"]["clients_dropped"] == len(CUT_OFF)
    with Wire(server.socket) as half_sent, Wire(server.socket) as deaf:
        half_sent.socket.sendall(b'{"op": "sta')
        deaf.socket.sendall(b'{"op": "list"}\n' * 5000)  # and reads no answer
        tenant.rest()
        server.queue_of(start(any_platform))
        half_sent.socket.sendall(b'tus"}\n')
        assert half_sent.answer()["policy"] == "default"


OPS = [name.removeprefix("_do_") for name in dir(Requests) if name.startswith("_do_")]
WORDS = st.sampled_from(
    ["LCL", "GLB", "HHPF", "SPUP", "LAX", "MLFQ", "5ms", "1e999", "\ud800", "", "2.a,memory=1/2.b"]
)
NUMBERS = st.integers(-2, 6) | st.integers() | st.sampled_from([2**64, -256, 100, 5000])
ATOMS = NUMBERS | WORDS | st.none() | st.booleans() | st.floats() | st.text(max_size=5)
ANYTHING = ATOMS | st.lists(ATOMS, max_size=2) | st.dictionaries(WORDS, ATOMS, max_size=2)
NAMES = st.sampled_from(
    [*VARIABLES.values(), "XSCHED_POLICY", "XSCHED_SCHEDULER", "XSCHED_JOB", "XSCHED_CLASS"]
)
PLAUSIBLE = st.fixed_dictionaries(
    {
        "op": st.sampled_from([*OPS, "add", "add", "hello", "hint"]),
        "protocol": st.just(lib.XS_PROTOCOL),
        "environment": st.dictionaries(NAMES, ANYTHING, max_size=2),
        "hints": st.dictionaries(st.sampled_from(Hints._fields), NUMBERS, max_size=2),
        "suspended": st.booleans(),
        **dict.fromkeys(["platform", "device", "name", "scheduler", "policy"], WORDS),
        **dict.fromkeys(["max_level", "level", "pid"], NUMBERS),
    },
    optional={"queue": NUMBERS, "job": NUMBERS},
)
FIELDS = st.sampled_from(["op", "environment", "hints", "device", "name", "pid", "queue", "level"])
REQUESTS = st.builds(dict.__or__, PLAUSIBLE, st.dictionaries(FIELDS, ANYTHING, max_size=1))


class NoHost:
    adopt_policy = admit_containers = stop = staticmethod(lambda *_: [])


class AtOnce:
    """Stands in for Lookups, which needs an event loop."""

    patiently = contextlib.nullcontext

    def get(self, ask, subject, meanwhile):
        return ask(subject)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 1), REQUESTS | ANYTHING), min_size=8, max_size=20))
def test_any_request_gets_an_answer_and_leaves_nothing_behind(conversation):
    scheduler = Scheduler(PriorityThenShares)
    requests = Requests(scheduler, Rulebook(), Ledger(None), AtOnce(), NoHost())
    senders = [Process(pid=2, uid=0), Process(pid=3, uid=1, is_operator=False, is_unbounded=False)]
    try:
        for who, request in conversation:
            json.dumps(requests.answer(senders[who], request))
            scheduler.run_timers()
        for sender in senders:
            requests.members.remove(sender)
        assert not scheduler.counts["policy_failures"]
        assert not scheduler.queues
        assert scheduler.run_timers() is None
        assert scheduler.table.shared.slots_used == 0
    finally:
        scheduler.close()


def test_mangled_bytes_get_an_answer_or_end_the_connection(server):
    samples = [
        {"op": "add", "platform": "p", "device": "d", "max_level": 2, "hints": {"priority": 1}},
        {"op": "hint", "queue": 1, "hints": {"utilization": 30}},
        {"op": "check", "environment": {"XSCHED_AUTO_XQUEUE_LAXITY": "5ms"}},
        {"op": "scope", "scheduler": "LCL", "policy": "KEDF"},
    ]
    pieces = [
        b"",
        b'"',
        b"\\",
        b"\\ud800",
        b"\0",
        b"\xff",
        b"[",
        b"{",
        b"-",
        b"1e999",
        b"NaN",
        b"7",
    ]
    chance, answered = random.Random(1), 0
    for _ in range(1000):
        line = bytearray(json.dumps(chance.choice(samples)).encode())
        for at in chance.sample(range(len(line)), chance.randint(1, 2)):
            line[at : at + chance.randrange(3)] = chance.choice(pieces)
        with Wire(server.socket) as wire:
            wire.socket.sendall(line + b"\n")
            is_answered = wire.socket.recv(1) == b"{"
        # Only what is not JSON may cost the connection: anything else would be a crash.
        assert is_answered == is_json(line), line
        answered += is_answered
    assert 100 < answered < 900
    wait_until(lambda: not server.queues())


def is_json(line):
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


@pytest.mark.parametrize("policy", ["default", "SPUP"])
@pytest.mark.long
def test_honest_clients_finish_on_a_scribbled_table(server, start, any_platform, policy):
    server.request("policy", name=policy)
    tenants = [start(any_platform, "--utilization", 60), start(any_platform)]
    for tenant in tenants:
        tenant.tell("busy")
    chance = random.Random(policy)
    in_use = ffi.offsetof("XsTable", "slots") + 4 * ffi.sizeof("XsSlot")
    with Wire(server.socket) as wire:
        wire.hello()
        for _ in range(300):
            at = chance.randrange(in_use - 8)
            wire.memory[at : at + 8] = chance.choice([chance.randbytes(8), b"\xff" * 8, bytes(8)])
            server.queues()
        wire.memory[:] = chance.randbytes(len(wire.memory))
    for tenant in tenants:
        tenant.rest()
    assert server.request("status")["policy"] == policy

    # And scheduling comes back.
    server.request("policy", name="HPF")
    urgent = hog(server, start(any_platform, "--priority", 255))
    tenants[0].tell("busy")
    server.queue_of(tenants[0], state="waiting", priority=0, utilization=60)
    urgent.kill()
    tenants[0].rest()


def test_a_hold_that_only_a_scribble_made_is_mended(server, start):
    tenant = start("opencl")
    with Wire(server.socket) as wire:
        wire.hello()
        wire.table.slots[0].flags = lib.XS_SUSPENDED
        wire.table.slots_used = 0
        tenant.do("batch")
        assert not wire.table.slots[0].flags & lib.XS_SUSPENDED
