"""The C client against a real device process that runs toy_device.py."""

import os
import re
import select
import signal
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cffi
import pytest
import xsched_sim_transport
from xsched_sim_transport import running_devices, stop_devices

NATIVE = Path(xsched_sim_transport.__file__).with_name("native")
OK, INVALID, LIMIT, FAILED, TIMEOUT, LOST, SYSTEM = range(7)
DEACTIVATE, REACTIVATE, INTERRUPT, RESTORE = range(4)
UNLIMITED = 2**64 - 1
ffi = cffi.FFI()


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("xsim") / "libxsim.so"
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-DXSIM_API="]
    subprocess.run(["cc", *flags, "-o", path, *NATIVE.glob("*.c")], check=True)
    return path


@pytest.fixture(scope="module")
def xsim(library_path):
    header = (NATIVE / "xsim.h").read_text().replace("[XSIM_COUNTERS]", "[8]")
    ffi.cdef(re.sub(r"(?m)^#.*|XSIM_API|__attribute__.*\)\)\)", "", header))
    return ffi.dlopen(str(library_path))


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    with tempfile.TemporaryDirectory(prefix="sim") as name:
        monkeypatch.setenv("XSCHED_SIM_DIR", name)
        monkeypatch.setenv("XSCHED_SIM_PYTHON", sys.executable)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=":")
        yield Path(name)
        stop_devices(Path(name))


class Client:
    """A context with one queue and one buffer."""

    def __init__(self, xsim, name="toy-1"):
        self.xsim = xsim
        context, queue = ffi.new("xsim_context **"), ffi.new("uint32_t *")
        assert xsim.xsim_open(b"toy_device:Toy", name.encode(), context) == OK, self.error
        self.context, self.buffer = context[0], ffi.new("xsim_buffer *")
        assert xsim.xsim_queue_create(self.context, queue) == OK
        assert xsim.xsim_buffer_create(self.context, 8, self.buffer) == OK
        self.queue, self.pid = queue[0], xsim.xsim_device_pid(self.context)

    @property
    def error(self):
        return ffi.string(self.xsim.xsim_error()).decode()

    @property
    def count(self):
        return ffi.cast("uint64_t *", self.buffer.data)[0]

    @property
    def stats(self):
        stats = ffi.new("xsim_stats *")
        assert self.xsim.xsim_get_stats(self.context, self.queue, stats) == OK
        return stats

    def send(self, payload, buffer=None):
        buffers = [buffer or self.buffer.id]
        return self.xsim.xsim_submit(
            self.context, self.queue, payload, len(payload), buffers, 1, ffi.NULL
        )

    def submit(self, cycles, width=1):
        assert self.send(struct.pack("=QQ", cycles, width)) == OK

    def wait(self, ticket=0, timeout_ms=60_000):
        return self.xsim.xsim_wait(self.context, self.queue, ticket, timeout_ms)

    def preempt(self, action):
        assert self.xsim.xsim_preempt(self.context, self.queue, action) == OK

    def step(self, cycles):
        assert self.xsim.xsim_step(self.context, cycles) == OK


def try_open(xsim, name):
    status = xsim.xsim_open(b"toy_device:Toy", name.encode(), ffi.new("xsim_context **"))
    return status, ffi.string(xsim.xsim_error()).decode()


def buffers_mapped(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("xsched-sim-buffer")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_command_runs_on_shared_memory_and_is_counted(xsim):
    client = Client(xsim)
    client.submit(12_345)
    assert client.wait() == OK
    assert client.count == client.stats.busy_cycles == client.stats.counters[0] == 12_345


def test_racing_starts_give_one_device_for_each_configuration(xsim):
    with ThreadPoolExecutor(8) as pool:
        clients = list(pool.map(lambda i: Client(xsim, f"toy-{1 + i % 2}"), range(8)))
    devices = running_devices()
    assert [client.pid for client in clients] == [devices["toy-1"], devices["toy-2"]] * 4
    assert devices["toy-1"] != devices["toy-2"]


def test_queues_take_turns_a_whole_command_at_a_time(xsim):
    first, second = Client(xsim), Client(xsim)
    first.step(0)
    for client in (first, first, second, second):
        client.submit(1000)
    counts = []
    for _ in range(4):
        first.step(1000)
        counts.append((first.count, second.count))
    assert counts == [(1000, 0), (1000, 1000), (2000, 1000), (2000, 2000)]
    assert (first.stats.wait_cycles, second.stats.wait_cycles) == (1000, 2000)


def test_contexts_run_side_by_side_where_they_fit(xsim):
    clients = [Client(xsim, "toy-4") for _ in range(3)]
    clients[0].step(0)
    for client, cycles, width in zip(clients, (500, 90_000, 40), (2, 2, 3), strict=True):
        client.submit(cycles, width)
    clients[0].step(10**6)
    spans = [(client.stats.last_start, client.stats.last_end) for client in clients]
    assert spans == [(0, 500), (0, 90_000), (90_000, 90_040)]


@pytest.mark.parametrize(("name", "end"), [("toy-2", 200), ("toy-3", 100)])
def test_the_model_says_whether_one_contexts_queues_overlap(xsim, name, end):
    client = Client(xsim, name)
    client.step(0)
    client.submit(100)
    second = ffi.new("uint32_t *")
    assert xsim.xsim_queue_create(client.context, second) == OK
    client.queue = second[0]
    client.submit(100)
    client.step(1000)
    assert client.stats.last_end == end


@pytest.mark.parametrize(
    ("hold", "release", "delay", "switches"),
    [(DEACTIVATE, REACTIVATE, 70, 0), (INTERRUPT, RESTORE, 7, 7 + 5)],
)
def test_preemption_while_another_thread_waits(xsim, hold, release, delay, switches):
    slow, urgent = Client(xsim), Client(xsim)
    slow.step(0)
    slow.submit(1000)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(slow.wait)
        slow.step(230)
        urgent.submit(10)
        slow.preempt(hold)
        slow.step(UNLIMITED)
        assert urgent.wait() == OK
        assert (urgent.stats.last_start - 230, slow.stats.preemption_delay) == (delay, delay)
        assert slow.wait(timeout_ms=0) == slow.wait(timeout_ms=5) == TIMEOUT
        slow.preempt(release)
        assert waiting.result() == OK
    assert (slow.count, slow.stats.preemptions, slow.stats.switch_cycles) == (1000, 1, switches)


def test_a_bad_command_fails_alone(xsim):
    client = Client(xsim)
    assert client.send(b"") == client.send(b"breaks the model") == OK
    client.send(b"short")
    client.submit(10)
    assert (client.wait(), client.error) == (FAILED, "the command is empty")
    assert (client.wait(), client.error) == (FAILED, "the command is wider than the device")
    assert client.wait() == FAILED
    assert "internal error" in client.error
    assert [client.wait(ticket) for ticket in (0, 4, 1, 5)] == [OK, OK, FAILED, INVALID]
    assert client.count == 10


def test_one_context_cannot_use_the_handles_of_another(xsim):
    owner, other = Client(xsim), Client(xsim)
    assert other.send(struct.pack("=QQ", 1, 1), owner.buffer.id) == INVALID
    assert xsim.xsim_preempt(other.context, owner.queue, DEACTIVATE) == INVALID
    assert "no queue" in other.error


def test_limits_are_refused_by_name(xsim):
    client = Client(xsim)
    assert client.send(bytes(65_537)) == LIMIT
    assert "limit of 65536" in client.error
    assert xsim.xsim_buffer_create(client.context, 2**40, ffi.new("xsim_buffer *")) == LIMIT
    assert xsim.xsim_buffer_create(client.context, 0, ffi.new("xsim_buffer *")) == INVALID
    reply, size = ffi.new("char[]", 3), ffi.new("size_t *", 3)
    assert xsim.xsim_control(client.context, b"abc", 3, reply, size) == OK
    assert ffi.buffer(reply)[:] == b"cba"
    assert xsim.xsim_control(client.context, b"abcd", 4, reply, size) == LIMIT


def test_a_full_queue_makes_submit_wait(xsim):
    client = Client(xsim)
    client.preempt(DEACTIVATE)
    with ThreadPoolExecutor() as pool:
        filling = pool.submit(lambda: [client.submit(1) for _ in range(4100)])
        eventually(lambda: client.stats.submitted == 4097)
        assert not filling.done()
        client.preempt(REACTIVATE)
    assert (client.wait(), client.count) == (OK, 4100)


def test_a_dead_device_fails_its_clients_and_the_next_starts_another(xsim):
    client = Client(xsim)
    client.preempt(DEACTIVATE)
    client.submit(1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.wait, 0, -1)
        os.kill(client.pid, signal.SIGKILL)
        assert waiting.result(60) == LOST
    assert client.send(b"") == LOST
    assert Client(xsim).pid != client.pid


def test_a_dead_client_is_cleared_though_its_child_lives(xsim, library_path):
    survivor = Client(xsim)
    script = """if True:
        import ctypes as c, os, sys
        xsim, context = c.CDLL(sys.argv[1]), c.c_void_p()
        assert xsim.xsim_open(b"toy_device:Toy", b"toy-1", c.byref(context)) == 0
        assert xsim.xsim_buffer_create(context, c.c_size_t(8), c.create_string_buffer(24)) == 0
        assert xsim.xsim_step(context, c.c_uint64(0)) == 0
        if os.fork():
            print(flush=True)
        sys.stdin.read()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, library_path], **pipes) as victim:
        assert victim.stdout.readline()
        assert buffers_mapped(survivor.pid) == 2
        victim.kill()
        survivor.submit(5)
        assert survivor.wait() == OK
        assert buffers_mapped(survivor.pid) == 1


def test_an_idle_device_exits(xsim, monkeypatch):
    monkeypatch.setenv("XSCHED_SIM_IDLE_S", "0.05")
    client = Client(xsim)
    with open(os.pidfd_open(client.pid), "rb") as process:
        assert not select.select([process], [], [], 0.2)[0]
        xsim.xsim_close(client.context)
        assert select.select([process], [], [], 60)[0]
    assert running_devices() == {}


def test_failures_to_start_name_their_cause(xsim, folder, monkeypatch):
    assert try_open(xsim, "toy-x") == (INVALID, "there is no toy called toy-x")
    assert try_open(xsim, "../toy")[0] == INVALID
    monkeypatch.setenv("XSCHED_SIM_PYTHON", str(folder / "missing"))
    status, error = try_open(xsim, "toy-1")
    assert status == LOST
    assert "XSCHED_SIM_PYTHON" in error
    folder.chmod(0o777)
    assert "private folder" in try_open(xsim, "toy-1")[1]
