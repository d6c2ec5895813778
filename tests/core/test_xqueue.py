import asyncio
import contextlib
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait

import pytest

import xsched
from tests.core.device import Queue, Step, occupy, wait_until_held
from tests.support import wait_until
from xsched import XQueue, XQueueState, XschedError
from xsched._base.native import lib
from xsched._server.client import request


@pytest.fixture
def scheduler():
    with xsched.Scheduler("HPF") as scheduler:
        yield scheduler


@pytest.fixture
def log():
    return []


@pytest.fixture
def make(scheduler, log):
    made = []

    def make(device="bench", max_level=1, dynamic=True, **options):
        made.append(XQueue(Queue(log, device, max_level, dynamic), scheduler=scheduler, **options))
        return made[-1]

    yield make
    scheduler.close()
    for xqueue in made:
        xqueue.close()


def test_commands_run_once_and_in_order(make, log, scheduler):
    xqueue = make()
    for number in range(500):
        xqueue.submit(Step(log, number, kind=number % 3 + 1))
    xqueue.wait_all()
    assert log == list(range(500))
    assert xqueue.query() is XQueueState.IDLE
    assert scheduler.queues()[0]["commands_completed"] == 500


def test_a_command_with_no_estimate_is_a_window_of_its_own(make, log):
    xqueue = make()
    xqueue.suspend()
    for number in range(20):
        xqueue.submit(Step(log, number))
    xqueue.resume()
    xqueue.wait_all()
    assert xqueue.hw_queue.windows == [1] * 20


def test_a_threshold_bounds_the_commands_in_flight(make, log):
    xqueue = make()
    xqueue.set_launch_config(threshold=4)
    xqueue.suspend()
    for number in range(10):
        xqueue.submit(Step(log, number))
    xqueue.resume()
    xqueue.wait_all()
    assert xqueue.hw_queue.windows == [4, 4, 2]


def test_a_better_ready_queue_holds_the_others(make, log, scheduler):
    low, middle, high = make(priority=-1), make(), make(priority=1)
    finish = occupy(high, log, "high")
    low.submit(Step(log, "low"))
    middle.submit(Step(log, "middle"))
    wait_until_held(scheduler.queues, low)
    wait_until_held(scheduler.queues, middle)
    assert log == ["high"]
    finish.set()
    low.wait_all(60)
    assert log == ["high", "middle", "low"]


@pytest.mark.parametrize("other", [{"priority": 1}, {"priority": 0, "device": "elsewhere"}])
def test_equals_and_other_devices_are_not_held(make, log, other):
    finish = occupy(make(priority=1), log, "first")
    second = make(**other)
    second.wait(second.submit(Step(log, "second")), timeout=60)
    finish.set()


def test_queues_may_close_just_as_their_scheduler_does(log):
    """A queue that still pointed into the scheduler's table would crash once that is unmapped."""
    with ThreadPoolExecutor(8) as pool:
        for _ in range(120):
            with xsched.Scheduler("HPF") as scheduler:
                xqueues = [XQueue(Queue(log, "bench"), scheduler=scheduler) for _ in range(32)]
                assert all(xqueue.id for xqueue in xqueues)
                closed = pool.map(XQueue.close, xqueues)
            assert list(closed) == [None] * 32


def test_the_lowest_priority_never_runs_until_it_is_raised(make, log, scheduler):
    xqueue = make(priority=-256)
    done = xqueue.submit(Step(log, "work"))
    wait_until_held(scheduler.queues, xqueue)
    assert not log
    xqueue.hint(priority=-255)
    xqueue.wait(done, timeout=60)


@pytest.mark.parametrize(
    ("level", "stop", "go"),
    [
        (1, [], []),
        (2, ["deactivate"], ["reactivate"]),
        (3, ["deactivate", "interrupt"], ["restore", "reactivate"]),
    ],
)
def test_each_level_stops_what_is_in_flight_as_far_as_it_can(make, log, level, stop, go):
    low, high = make(max_level=3, level=level), make(priority=1)
    finish_low, finish_high = occupy(low, log, "low"), occupy(high, log, "high")

    def controls():
        return [entry for entry in log if entry not in ("low", "high")]

    wait_until(lambda: controls() == stop)
    finish_high.set()
    wait_until(lambda: controls() == stop + go)
    finish_low.set()


def test_a_level_is_capped_and_a_fixed_one_waits_for_an_idle_queue(make, log):
    xqueue = make(max_level=2, dynamic=False, level=1)
    finish = occupy(xqueue, log, "work")
    assert xqueue.set_level(3) == 2
    assert xqueue.level == 1
    finish.set()
    xqueue.wait_all()
    assert xqueue.level == 2


def test_a_suspended_queue_holds_nobody_and_can_drop_its_backlog(make, log):
    high, low = make(priority=1), make()
    high.suspend()
    dropped = high.submit(Step(log, "dropped"))
    low.wait(low.submit(Step(log, "low")), timeout=60)
    assert high.query() is XQueueState.SUSPENDED
    high.resume(drop=True)
    high.wait(high.submit(Step(log, "kept")), timeout=60)
    assert log == ["low", "kept"]
    with pytest.raises(CancelledError):
        high.wait(dropped)
    assert wait([dropped], timeout=0).done == {dropped}


def test_a_level_that_is_ordered_again_is_taken_again(make, scheduler):
    xqueue = make(max_level=3)
    for _ in range(2):
        assert xqueue.set_level(3) == xqueue.level == 3
        request("level", scheduler.socket, queue=xqueue.id, level=1)
        assert xqueue.level == 1


def test_a_failed_launch_is_raised_once_and_the_queue_goes_on(make, log):
    class Broken(Step):
        def enqueue(self):
            raise OSError("no such kernel")

    xqueue = make()
    xqueue.submit(Broken(log, "broken"))
    xqueue.submit(Step(log, "next"))
    with pytest.raises(OSError, match="no such kernel"):
        xqueue.wait_all()
    xqueue.wait_all()
    assert log == ["next"]


def test_a_thread_priority_lasts_until_its_commands_finish(make, log, scheduler):
    xqueue = make()
    with xsched.priority(3):
        finish_lower = occupy(xqueue, log, "lower")
        with xsched.priority(7), xsched.priority(5):
            highest = Step(log, "highest", held=True)
            xqueue.submit(highest)
    plain = Step(log, "plain", held=True)
    xqueue.submit(plain)
    wait_until(lambda: scheduler.queues()[0]["priority"] == 7)
    finish_lower.set()
    highest.may_end.set()
    wait_until(lambda: scheduler.queues()[0]["priority"] == 0)
    plain.may_end.set()


def test_under_asyncio_a_priority_is_its_own_tasks(make):
    def seen_by_shims():
        value = lib.xs_set_thread_priority(0)
        lib.xs_set_thread_priority(value)
        return None if value == lib.XS_NO_PRIORITY else value

    async def request(priority, steps):
        with xsched.priority(priority) if priority else contextlib.nullcontext():
            return [await asyncio.sleep(0) or seen_by_shims() for _ in range(steps)]

    async def serve():
        return await asyncio.gather(request(5, 1), request(2, 3), request(None, 2))

    make()
    assert asyncio.run(serve()) == [[5], [2, 2, 2], [None, None]]
    assert seen_by_shims() is None


def test_mistakes_are_named(make, log):
    with pytest.raises(XschedError, match="from -256 to 255"):
        make(priority=300)
    with pytest.raises(XschedError, match="no hint is called 'prio'"):
        make(prio=1)
    xqueue = make()
    xqueue.close()
    with pytest.raises(XschedError, match="closed"):
        xqueue.submit(Step(log, "late"))
