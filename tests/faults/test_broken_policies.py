import pytest

from tests.core.device import Queue, Step, occupy, wait_until_held
from tests.faults.tenants import hog, hold
from tests.support import wait_until, xsched
from xsched import Decision, Policy, Scheduler, XQueue

PLUGIN = """
import xsched

class Flaky(xsched.Policy):
    name = "FLAKY"
    def decide(self, queues, now_us):
        if any(queue.priority == 13 for queue in queues):
            {fault}
        return xsched.Decision(dict.fromkeys((queue.id for queue in queues), 0))

@xsched.hookimpl
def xsched_policies():
    return [Flaky]
"""


@pytest.mark.parametrize(
    ("platform", "fault", "cause"),
    [
        ("opencl", "1 / 0", "ZeroDivisionError"),
        ("opencl", "while True: pass", "did not decide"),
        ("systolic", "import time; time.sleep(1000)", "did not decide"),
        ("systolic", "return 7", "7, not a Decision"),
    ],
)
@pytest.mark.long
def test_the_default_takes_over_from_a_failed_policy(
    server, start, tmp_path, monkeypatch, platform, fault, cause
):
    (tmp_path / "flaky.py").write_text(PLUGIN.format(fault=fault))
    (info := tmp_path / "flaky-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: flaky\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[xsched]\nflaky = flaky\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    server.kill()
    server.start("--policy", "flaky")

    tenant, urgent = start(platform), hog(server, start(platform))
    server.request("hint", pid=urgent.pid, hints={"priority": 13})
    status = xsched("server", "--status")
    assert "policy default" in status.stdout
    assert "the policy FLAKY failed" in status.stderr
    assert cause in status.stderr
    hold(server, tenant)
    urgent.kill()
    tenant.expect()


def leave(queues, now_us):
    raise SystemExit


@pytest.mark.parametrize(
    ("decide", "cause"),
    [
        (leave, "SystemExit"),
        (lambda queues, now_us: None, "None, not a Decision"),
        (lambda queues, now_us: Decision({}), "no rank to queue"),
        (lambda queues, now_us: Decision(None), "TypeError"),
        (lambda queues, now_us: Decision({q.id: float("nan") for q in queues}), "not nan"),
        (lambda queues, now_us: Decision({q.id: 2**64 for q in queues}), "a rank must be"),
        (lambda queues, now_us: Decision({q.id: 0 for q in queues}, width=0), "width must be"),
        (lambda queues, now_us: Decision({q.id: 0 for q in queues}, "soon"), "wake_at_us must"),
        (lambda queues, now_us: Decision({q.id: 0 for q in queues}, None, True), "TypeError"),
    ],
)
def test_nonsense_is_named(decide, cause, caplog):
    policy = type("Odd", (Policy,), {"name": "ODD", "decide": staticmethod(decide)})
    log = []
    with (
        Scheduler(policy) as scheduler,
        XQueue(Queue(log), scheduler=scheduler) as low,
        XQueue(Queue(log), scheduler=scheduler, priority=1) as high,
    ):
        finish = occupy(high, log, "high")
        low.submit(Step(log, "low"))
        wait_until_held(scheduler.queues, low)
        finish.set()
    assert "the policy ODD failed, so default took over" in caplog.text
    assert cause in caplog.text


def test_a_policy_that_always_wants_to_run_again_leaves_the_server_time_to_answer():
    class Restless(Policy):
        name = "RESTLESS"
        calls = 0

        def decide(self, queues, now_us):
            Restless.calls += 1
            return Decision({queue.id: 0 for queue in queues}, wake_at_us=0)

    with Scheduler(Restless) as scheduler, XQueue(Queue([]), scheduler=scheduler):
        wait_until(lambda: Restless.calls > 20)
        assert scheduler.queues()[0]["policy"] == "RESTLESS"
