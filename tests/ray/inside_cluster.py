"""Tests that test_cluster.py runs inside the cluster. They share it, so their order matters."""

import os
import re
import signal
import socket
import sys
import threading
from pathlib import Path

import pytest
import ray

import xsched.ray
from tests.support import ROOT, run, wait_until
from xsched import XschedError
from xsched._server.client import is_listening, request
from xsched.ray import NodeWarning, options, queues, set_policy, steer

assert not Path("/proc/net/route").read_text().splitlines()[1:], "run these under two_nodes.py"
ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
NODES = ("first", "second")


def open_queue():
    import pyopencl as cl

    return cl.CommandQueue(cl.create_some_context(interactive=False))


def own_queues():
    if not is_listening(Path(os.environ["XSCHED_SOCKET"])):
        return []
    return [queue for queue in request("list")["queues"] if queue["pid"] == os.getpid()]


@ray.remote(num_cpus=0.5)
class Tenant:
    def __init__(self):
        import pyopencl as cl

        self.queue = open_queue()
        self.buffer = cl.Buffer(self.queue.context, 0, 4)
        source = "kernel void count(global volatile uint *x, uint n) { while (n--) ++*x; }"
        self.kernel = cl.Program(self.queue.context, source).build().count
        self.kernel.set_scalar_arg_dtypes([None, "u4"])
        self.step()

    def step(self, count=7):
        import numpy as np
        import pyopencl as cl

        result = np.zeros(1, "u4")
        cl.enqueue_copy(self.queue, self.buffer, result)
        self.kernel(self.queue, (1,), (1,), self.buffer, count)
        cl.enqueue_copy(self.queue, result, self.buffer)
        return int(result[0])

    def keep_busy(self):
        """The next kernel is always there before the last one ends."""

        def launch():
            return self.kernel(self.queue, (1,), (1,), self.buffer, 5_000_000)

        def feed(events):
            while not self.resting.is_set():
                events.append(launch())
                events.pop(0).wait()

        self.resting = threading.Event()
        threading.Thread(target=feed, args=([launch() for _ in range(200)],)).start()

    def rest(self):
        self.resting.set()

    def where(self):
        return {"pid": os.getpid(), "raylet": os.getppid(), "server": request("status")["pid"]}


@ray.remote(max_retries=0)
def report(wait_for_priority=None):
    """The worker's pid, and the scheduler's view of a queue that lasts as long as the task."""
    _queue = open_queue()
    if wait_for_priority is not None:
        wait_until(lambda: own_queues()[0]["priority"] == wait_for_priority)
    return os.getpid(), own_queues()


def on(node):
    return {"resources": {node: 0.01}}


def get(references):
    return ray.get(references, timeout=120)


def node_id(name):
    return next(node["NodeID"] for node in ray.nodes() if name in node["Resources"])


def queue_of(pid):
    return next(queue for queue in queues() if queue["pid"] == pid)


@pytest.fixture(scope="module", autouse=True)
def driver():
    ray.init()
    yield
    ray.shutdown()


@pytest.fixture(scope="module")
def actors():
    """By name, each with its handle and its processes' ids. The second node is left full."""
    handles = {
        "sharer": Tenant.options(**on("first"), **options(utilization=30, level=1)).remote(),
        "urgent": Tenant.options(**on("second"), num_cpus=1, **options(priority=2)).remote(),
        "batch": Tenant.options(**on("second"), num_cpus=1, **options()).remote(),
    }
    return {name: {"actor": actor} | get(actor.where.remote()) for name, actor in handles.items()}


def test_listing_starts_no_server():
    assert queues() == []
    assert not list(Path.home().glob("*.socket"))


def test_a_job_keeps_its_options_under_uv_run(tmp_path):
    (tmp_path / "job.py").write_text(
        "import os, ray, xsched.ray\n"
        "ray.init(**xsched.ray.options(priority=6))\n"
        "print(ray.get_runtime_context().runtime_env['py_executable'][:200].split()[:2])\n"
        "look = ray.remote(lambda: os.environ.get('XSCHED_AUTO_XQUEUE_PRIORITY'))\n"
        "print('priority', ray.get(look.remote()))\n"
    )
    command = ["uv", "run", "--offline", "--no-project", "--python", sys.executable, "job.py"]
    output = run(*command, cwd=tmp_path).stdout
    assert "uv', 'run']" in output and "priority 6" in output


def test_the_code_in_the_docs():
    page = (ROOT / "docs" / "cluster.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    run(sys.executable, "-c", code)
    wait_until(lambda: not queues(), "its actors to end")


def test_a_whole_job_s_options_and_two_nodes_that_share_one_server():
    job = """if True:
        import os, pyopencl as cl, ray, xsched.ray

        shared = {"env_vars": {"XSCHED_SOCKET": os.path.expanduser("~/shared")}}
        ray.init(**xsched.ray.options(priority=7, runtime_env=shared))

        @ray.remote
        def task():
            _queue = cl.CommandQueue(cl.create_some_context(interactive=False))
            return [queue["priority"] for queue in xsched.ray.queues()]

        print(ray.get(task.remote()))
    """
    assert "[7]" in run(sys.executable, "-c", job).stdout.splitlines()


def test_options_reach_whichever_node_an_actor_lands_on(actors):
    found = {queue["pid"]: queue for queue in queues()}
    sharer, urgent, batch = (found.pop(actor["pid"]) for actor in actors.values())
    assert not found
    assert (sharer["node_id"], sharer["utilization"], sharer["level"]) == (node_id("first"), 30, 1)
    assert (urgent["node_id"], urgent["priority"]) == (node_id("second"), 2)
    assert (batch["node_id"], batch["priority"]) == (node_id("second"), 0)
    assert sharer["hostname"] == socket.gethostname()


def test_each_node_has_its_own_server_which_opens_no_port(actors):
    first, second, same = (actor["server"] for actor in actors.values())
    assert first != second == same
    assert sorted(path.stem for path in Path.home().glob("*.socket")) == list(NODES)
    tables = (Path("/proc/net", name).read_text() for name in ("tcp", "tcp6", "udp", "udp6"))
    ports = {f"socket:[{row.split()[9]}]" for table in tables for row in table.splitlines()[1:]}
    assert ports, "Ray's own"
    for server in (first, second):
        assert not ports & {path.resolve().name for path in Path(f"/proc/{server}/fd").iterdir()}


def test_an_urgent_actor_holds_batch_work_on_its_own_node_alone(actors):
    sharer, urgent, batch = actors.values()
    get(urgent["actor"].keep_busy.remote())
    wait_until(lambda: queue_of(urgent["pid"])["state"] == "running")
    held = batch["actor"].step.remote()
    wait_until(lambda: queue_of(batch["pid"])["state"] == "waiting")
    assert get(sharer["actor"].step.remote()) == 7
    assert not ray.wait([held], timeout=0)[0]
    get(urgent["actor"].rest.remote())
    assert get(held) == 7


def test_one_call_steers_queues_on_both_nodes(actors):
    sharer, urgent, batch = actors.values()
    chosen = steer(lambda queue: queue["priority"] == 0, suspended=True, priority=1)
    assert {queue["node_id"] for queue in chosen} == set(map(node_id, NODES))
    assert [(queue["state"], queue["priority"]) for queue in chosen] == [("suspended", 1)] * 2
    held = [sharer["actor"].step.remote(), batch["actor"].step.remote()]
    assert get(urgent["actor"].step.remote()) == 7
    assert not ray.wait(held, timeout=0.3)[0]
    steer(chosen, suspended=False, priority=0, level=2)
    assert get(held) == [7, 7]
    wait_until(lambda: get(sharer["actor"].step.remote()) and queue_of(sharer["pid"])["level"] == 2)
    assert steer(lambda queue: False, priority=1) == []


def test_one_call_switches_every_node_s_policy(actors):
    with pytest.warns(NodeWarning, match="HPF ignores utilization"):
        set_policy("HPF")
    assert [queue["policy"] for queue in queues()] == ["HPF"] * 3
    with pytest.raises(XschedError, match=r"node \w{8} .*no policy is called 'fastest'"):
        set_policy("fastest")
    set_policy("default")


def test_a_reused_worker_does_not_keep_the_last_task_s_priority():
    urgent = report.options(**on("first"), **options(priority=5))
    steered = urgent.remote(wait_for_priority=9)
    steer(wait_until(lambda: [queue for queue in queues() if queue["priority"] == 5]), priority=9)
    workers = {get(steered)[0]}

    def reuses_a_worker():
        pid, (queue,) = get(urgent.remote())
        assert queue["priority"] == 5
        return pid in workers or workers.add(pid)

    wait_until(reuses_a_worker)
    _, (queue,) = get(report.options(**on("first"), **options()).remote())
    assert queue["priority"] == 0
    assert get(report.options(**on("first")).remote())[1] == []


def test_a_task_s_children_inherit_its_options_or_replace_them():
    @ray.remote(num_cpus=0)
    def parent():
        own = xsched.ray.options(utilization=40)
        children = [report.options(**on("first"), **given).remote() for given in ({}, own)]
        return os.environ["COLOUR"], [found for _, (found,) in get(children)]

    given = options(priority=3, runtime_env={"env_vars": {"COLOUR": "red"}})
    colour, (heir, other) = get(parent.options(**given).remote())
    assert colour == "red"
    assert (heir["priority"], heir["utilization"]) == (3, None)
    assert (other["priority"], other["utilization"]) == (0, 40)


def test_losing_a_node_leaves_the_other_working(actors):
    sharer, urgent, _ = actors.values()
    before, first = queues(), node_id("first")
    os.kill(urgent["raylet"], signal.SIGSTOP)
    with pytest.warns(NodeWarning, match="no answer in 3 s"):
        assert {queue["node_id"] for queue in queues(timeout_s=3)} <= {first}

    for pid in {actor[role] for actor in list(actors.values())[1:] for role in ("pid", "server")}:
        os.kill(pid, signal.SIGKILL)
    os.kill(urgent["raylet"], signal.SIGKILL)
    assert get(sharer["actor"].step.remote()) == 7
    wait_until(lambda: sum(node["Alive"] for node in ray.nodes()) == 1, "Ray to notice", 120)
    with pytest.warns(NodeWarning, match="it has left the cluster"):
        (changed,) = steer(before, priority=4)
    assert (changed["pid"], changed["priority"]) == (sharer["pid"], 4)
    assert [queue["node_id"] for queue in queues()] == [first]
    _, (queue,) = get(report.options(**options(priority=5)).remote())
    assert queue["priority"] == 5


def test_nothing_has_tried_to_leave_the_loopback():
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    counters = dict(zip(names, counts, strict=True))
    assert int(counters["OutRequests"]) > 0
    assert int(counters["OutNoRoutes"]) == 0
