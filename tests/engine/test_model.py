"""The engine and the rank table against a model simple enough to be plainly right."""

import itertools
import os
import re
import shutil
import sys
from dataclasses import dataclass
from typing import Any

import cffi
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

from tests.engine.support import NATIVE, build_library
from tests.faults.wire import Wire
from tests.support import Server, wait_until
from xsched._base import native

ffi = cffi.FFI()
ffi.include(native.ffi)
for header in ("ranks/verdict.h", "engine/engine.h"):
    ffi.cdef(re.sub(r"(?m)^#.*$", "", (NATIVE / header).read_text()))
lib = ffi.dlopen(None)  # for the constants
NO_PRIORITY = native.lib.XS_NO_PRIORITY

QUEUES = st.integers(0, 2)
RUNNING = 1  # then deactivated is 2, and interrupted 3, like the levels
STOPS = {  # from, to
    lib.XS_DEACTIVATE: (1, 2),
    lib.XS_INTERRUPT: (2, 3),
    lib.XS_RESTORE: (3, 2),
    lib.XS_REACTIVATE: (2, 1),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """A library with leases of an hour, so that no stall changes a verdict."""
    folder = shutil.copytree(NATIVE, tmp_path_factory.mktemp("model") / "native")
    table, usual = folder / "ranks" / "table.h", f"XS_LEASE_MS = {native.lib.XS_LEASE_MS},"
    assert usual in table.read_text()
    table.write_text(table.read_text().replace(usual, "XS_LEASE_MS = 3600000,"))
    return str(build_library(folder, "libxsched.so", ["-O0"], folder))


@pytest.fixture
def patient(socket_path, library):
    """That library, with a server that uses it."""
    code = f"import xsched.build as b; b.LIBRARY = b.Path({library!r}); import xsched.__main__"
    server = Server(socket_path)
    server.start("--policy", "HPF", command=[sys.executable, "-c", code])
    yield ffi.dlopen(library)
    server.kill()


def follow_if_it_fits(lib, engine, key):
    command = (key, 1, True)
    fits = lib.xs_engine_fits(engine, command)
    return lib.xs_engine_submit(engine, command, NO_PRIORITY) if fits else 0


@dataclass(eq=False)
class Model:
    engine: Any
    slot: Any
    submitted: int = 0
    launched: int = 0
    completed: int = 0
    stop: int = RUNNING
    level: int = 3
    priority: int = 0
    suspended: bool = False
    wake_seen: int | None = None
    """Its futex when it last had nothing to do; None once its own driver has acted."""

    @property
    def barred(self):
        return self.suspended or self.priority == -256

    @property
    def competes(self):
        return self.completed < self.submitted and not self.barred


class Engines(RuleBasedStateMachine):
    devices = itertools.count()

    def __init__(self, library, socket, table):
        super().__init__()
        self.lib, self.socket, self.table = library, socket, table
        self.queues = []

    @initialize(depth=st.integers(1, 3), whole_windows=st.booleans())
    def create(self, depth, whole_windows):
        config = {
            "platform": ffi.new("char[]", b"model"),
            "device": ffi.new("char[]", b"device %d" % next(self.devices)),
            "socket": ffi.new("char[]", os.fsencode(self.socket)),
            "max_level": 3,
            "depth": depth,
            "whole_windows": whole_windows,
            "linger_us": 1,
        }
        for _ in range(3):
            engine = self.lib.xs_engine_create(ffi.new("XsEngineConfig *", config))
            number = wait_until(lambda engine=engine: self.lib.xs_engine_id(engine))
            slot = next(slot for slot in self.table.slots if slot.id == number)
            self.queues.append(Model(engine, slot))

    def teardown(self):
        for queue in self.queues:
            self.lib.xs_engine_destroy(queue.engine)

    def driven(self, which):
        self.queues[which].wake_seen = None
        return self.queues[which]

    @rule(which=QUEUES, key=st.integers(1, 3), count=st.sampled_from([1, 2, 70]))
    def submit(self, which, key, count):
        queue = self.driven(which)
        for _ in range(count):
            queue.submitted += 1
            number = self.lib.xs_engine_submit(queue.engine, (key, 1, False), NO_PRIORITY)
            assert number == queue.submitted

    @rule(which=QUEUES, key=st.integers(1, 3))
    def follow(self, which, key):
        queue = self.driven(which)
        if number := follow_if_it_fits(self.lib, queue.engine, key):
            assert number == queue.submitted + 1
            queue.launched += queue.launched == queue.submitted
            queue.submitted += 1

    @rule(which=QUEUES, count=st.sampled_from([1, 1000]))
    def complete(self, which, count):
        queue = self.driven(which)
        if queue.stop < 3:
            queue.completed = min(queue.completed + count, queue.launched)
            self.lib.xs_engine_completed(queue.engine, queue.completed, True)

    @rule(which=QUEUES, priority=st.sampled_from([-256, 0, 1, 2]))
    def hint(self, which, priority):
        self.queues[which].priority = priority
        assert self.lib.xs_engine_hint(self.queues[which].engine, 0, priority)

    @rule(which=QUEUES, suspended=st.booleans())
    def suspend(self, which, suspended):
        self.driven(which).suspended = suspended
        self.lib.xs_engine_suspend(self.queues[which].engine, suspended)

    @rule(which=QUEUES)
    def drop(self, which):
        queue = self.driven(which)
        queue.submitted = queue.launched
        self.lib.xs_engine_drop(queue.engine)

    @rule(which=QUEUES, level=st.integers(1, 3))
    def set_level(self, which, level):
        self.driven(which).level = level
        assert self.lib.xs_engine_set_level(self.queues[which].engine, level) == level

    @rule(which=QUEUES, threshold=st.integers(0, 3))
    def set_limits(self, which, threshold):
        self.lib.xs_engine_set_limits(self.driven(which).engine, threshold, 0)

    @invariant()
    def every_engine_does_what_the_model_allows(self):
        for queue in self.queues:
            self.settle(queue)

    def settle(self, queue):
        is_outranked = any(q.competes and q.priority > queue.priority for q in self.queues)
        is_allowed = not queue.barred and not is_outranked
        was_woken = queue.slot.wake != queue.wake_seen
        while (action := self.lib.xs_engine_next_action(queue.engine)).kind != lib.XS_DO_NOTHING:
            # A longer window is no reason to wake a queue that has work in flight.
            is_top_up = action.kind == lib.XS_DO_LAUNCH and queue.completed < queue.launched
            assert was_woken or is_top_up, "a sleeping driver would have missed this action"
            if action.kind == lib.XS_DO_LAUNCH:
                assert is_allowed
                assert queue.stop == RUNNING
                assert queue.launched < action.through <= queue.submitted
                queue.launched = action.through
            else:
                assert queue.stop == STOPS[action.control][0]
                queue.stop = STOPS[action.control][1]
        queue.wake_seen = queue.slot.wake

        is_in_flight = queue.completed < queue.launched
        assert action.through == queue.launched
        assert is_in_flight or not is_allowed or queue.launched == queue.submitted
        assert queue.stop == (queue.level if is_in_flight and not is_allowed else RUNNING)
        assert queue.slot.report.commands_completed == queue.completed


def test_variables_set_the_level_and_bound_windows_by_count(server, monkeypatch, library):
    lib = ffi.dlopen(library)
    for name, value in {"LEVEL": "2", "THRESHOLD": "6", "BATCH_SIZE": "3"}.items():
        monkeypatch.setenv(f"XSCHED_AUTO_XQUEUE_{name}", value)
    name, socket = ffi.new("char[]", b"model"), ffi.new("char[]", os.fsencode(server.socket))
    config = {"platform": name, "device": name, "socket": socket, "max_level": 3}
    engine = lib.xs_engine_create(ffi.new("XsEngineConfig *", config))
    try:
        assert lib.xs_engine_level(engine) == 2
        for _ in range(4):
            head = lib.xs_engine_submit(engine, (1, 1, False), NO_PRIORITY)
            followers = [follow_if_it_fits(lib, engine, 1) for _ in range(3)]
            assert followers == [head + 1, head + 2, 0]
        assert lib.xs_engine_next_action(engine).through == 6
        assert lib.xs_engine_next_action(engine).kind == lib.XS_DO_NOTHING
    finally:
        lib.xs_engine_destroy(engine)


def test_few_commands_are_in_flight_beside_a_rival_however_short_they_seem(server, library):
    lib = ffi.dlopen(library)
    name, socket = ffi.new("char[]", b"model"), ffi.new("char[]", os.fsencode(server.socket))
    config = ffi.new("XsEngineConfig *", {"platform": name, "device": name, "socket": socket})
    config.depth = 2
    engine, rival = lib.xs_engine_create(config), lib.xs_engine_create(config)

    def launch(count):
        """Returns how many of them go, and ends them all."""
        last = [lib.xs_engine_submit(engine, (1, 1, False), NO_PRIORITY) for _ in range(count)][-1]
        first = through = lib.xs_engine_next_action(engine).through
        while lib.xs_engine_completed(engine, through, True) or through < last:
            through = lib.xs_engine_next_action(engine).through
        return first - (last - count)

    try:
        wait_until(lambda: launch(100) == 100, "the commands to be known as short")
        assert lib.xs_engine_hint(rival, 0, 1)
        assert max(launch(100) for _ in range(20)) == 16
    finally:
        lib.xs_engine_destroy(engine)
        lib.xs_engine_destroy(rival)


def test_order_is_kept_and_no_command_or_wake_up_is_lost(socket_path, patient):
    seeded = settings(
        max_examples=100, stateful_step_count=60, derandomize=True, deadline=None, database=None
    )
    with Wire(socket_path) as wire:
        wire.hello()
        run_machine(lambda: Engines(patient, socket_path, wire.table), settings=seeded)
