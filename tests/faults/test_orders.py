"""An order that is given by pid reaches all that it was meant for."""

import pytest

from tests.faults.tenants import build
from tests.support import XSCHED, wait_until, xsched


@pytest.fixture
def script(server, spawn):
    """Runs a step for each line of its stdin, each time with the same parent."""
    step = f"echo begun; read _ | {build('opencl')} > /dev/null; echo ended"
    return spawn(XSCHED, "run", "--", "sh", "-c", f"echo idle; while read _; do {step}; done")


def advance(script, line, answer):
    print(line, file=script.stdin, flush=True)
    assert script.stdout.readline() == f"{answer}\n"


def test_a_script_s_later_steps_get_its_hints_suspension_and_level(server, script):
    def next_step():
        wait_until(lambda: not server.queues())
        advance(script, "", "begun")
        return wait_until(server.queues)[0]

    assert script.stdout.readline() == "idle\n"
    xsched("level", 1, "--pid", script.pid)  # before it has any queue
    next_step()
    wait_until(lambda: server.queues()[0]["level"] == 1)
    xsched("hint", "--pid", script.pid, "--priority", 7)
    advance(script, "", "ended")
    xsched("suspend", "--pid", script.pid)  # between two steps
    assert {"priority": 7, "state": "suspended"}.items() <= next_step().items()
    xsched("resume", "--pid", script.pid)
    advance(script, "", "ended")
    assert next_step()["state"] != "suspended"
    advance(script, "", "ended")


def test_every_target_is_steered_even_if_one_is_refused(server, start):
    first, second, other = (start("opencl") for _ in range(3))
    pids = [f"--pid={pid}" for pid in (first.pid, 1, second.pid)]
    result = xsched("hint", *pids, "--priority", 4, check=False)
    assert (result.returncode, result.stderr.count("the process 1 has no queue")) == (1, 1)
    assert [queue["priority"] for queue in server.queues()] == [4, 4, 0]
    xsched("suspend", *(f"--queue={server.queue_of(each)['id']}" for each in (first, other)))
    assert [queue["state"] for queue in server.queues()] == ["suspended", "idle", "suspended"]
