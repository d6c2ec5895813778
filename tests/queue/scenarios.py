"""What every queue must do, whatever its parts. Usage: scenarios.py WAY

They run on the mill driver, under a Python XQueue or else through whichever shim is loaded.
"""

import contextlib
import faulthandler
import multiprocessing
import os
import runpy
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

from xsched._server.client import request
from xsched.build import LIBRARY
from xsched.conformance import Rig, _checks

mill = SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parents[2] / "examples/gated_driver/queues.py"))
)
mill.ffi.cdef("""
    void *millEventNew(void);
    void millEventSet(void *), millEventRelease(void *);
    int millEventWait(void *);
    int HwQueueCreateNative(uint64_t *, char *, char *, void *, int (*)(void *));
    int XQueueGet(uint64_t *, uint64_t), XQueueSuspend(uint64_t, int64_t);
    int XQueueResume(uint64_t, int64_t);
""")
c_api = mill.ffi.dlopen(str(LIBRARY))
WAY = sys.argv[1]
HOLD, FINISH = WAY.split("-")[:2]


class MillRig(Rig):
    us = 100

    def open(self):
        self.queue = mill.MillQueue()
        if FINISH == "return":  # whose queue is made by the first call
            mill.driver.millRun(self.queue.native, 0, 0, mill.ffi.NULL, 0, *[mill.ffi.NULL] * 2)
        return self.queue

    def command(self, number):
        return mill.MillCommand(self.queue, number, self.us)

    def history(self):
        return self.queue.numbers()


def until(condition):
    while not (value := condition()):
        time.sleep(0.002)
    return value


def listed():
    """The subject's queue."""
    ours = [q for q in request("list")["queues"] if q["pid"] == os.getpid()]
    return next(queue for queue in ours if queue["platform"] == "mill")


def in_background(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread


def suspended(state):
    request("suspend", queue=listed()["id"], suspended=state)


def an_operator_holds_it(subject):
    suspended(True)
    thread = in_background(lambda: [subject.submit() for _ in range(5)])
    until(lambda: listed()["preemptions"])
    subject.expect(0, "while it was suspended")
    suspended(False)
    thread.join()
    subject.finish()


def little_is_in_flight_when_it_is_stopped(subject):
    subject.rig.us = 20_000
    thread = in_background(lambda: [subject.submit() for _ in range(12)])
    until(lambda: len(subject.rig.history()) >= 3)
    with subject.rival.busy():
        before = len(subject.rig.history())
        time.sleep(0.15)
        assert len(subject.rig.history()) <= before + 2
    thread.join()
    subject.finish()


def every_command_is_counted(subject):
    before = listed()["commands_completed"]
    for _ in range(50):
        subject.submit()
    subject.finish()
    until(lambda: listed()["commands_completed"] == before + 50)


def it_goes_idle_though_nobody_waits(subject):
    before = listed()["commands_completed"]
    for _ in range(2):  # the second time, after a wait has made us expect another
        for _ in range(20):
            subject.submit()
        until(lambda: listed()["commands_completed"] == before + subject.count)
        until(lambda: listed()["state"] == "idle")
        subject.finish()


def a_deep_backlog_keeps_its_order(subject):
    subject.rig.us = 0
    with subject.rival.busy():
        thread = in_background(lambda: [subject.submit() for _ in range(3000)])
        until(lambda: listed()["preemptions"])
        time.sleep(0.1)
    thread.join()
    subject.finish()


def threads_lose_nothing(subject):
    queue = subject.rig.queue

    def send(first):
        for number in range(first, first + 200):
            subject.send(mill.MillCommand(queue, number, 10))

    threads = [in_background(lambda first=first: send(first)) for first in (0, 1000, 2000)]
    for _ in range(20):
        with subject.rival.busy():
            time.sleep(0.001)
    for thread in threads:
        thread.join()
    subject.wait()
    assert len(queue.numbers()) == 600
    for first in (0, 1000, 2000):
        own = [number for number in queue.numbers() if first <= number < first + 200]
        assert own == list(range(first, first + 200))


def a_refused_command_harms_no_other(subject):
    refusals = 0
    for _ in range(3):
        subject.submit()
        try:
            subject.send(mill.MillCommand(subject.rig.queue, -1))
            subject.wait()
            raise AssertionError("the refusal was lost")
        except RuntimeError:
            refusals += 1
    subject.submit()
    subject.finish()
    assert refusals == 3


def an_idle_queue_has_no_thread(subject):
    def crew():
        names = []
        for path in Path("/proc/self/task").glob("*/comm"):
            with contextlib.suppress(OSError):
                names.append(path.read_text().strip())
        return {"xsched-worker", "xsched-pacer"} & set(names)

    suspended(True)
    thread = in_background(subject.submit)
    until(crew)
    suspended(False)
    thread.join()
    subject.finish()
    until(lambda: not crew())


# For the ways whose calls return before their work has ended.


def a_lone_program_is_never_blocked(subject):
    """Its first command ends only once it has launched all the rest."""
    subject.rival.close()
    queue, event = subject.rig.queue, mill.driver.millEventNew()
    after = mill.ffi.new("void *[]", [event])
    mill.driver.millRun(queue.native, 0, 0, mill.ffi.NULL, 1, after, mill.ffi.NULL)
    subject.rig.us = 0
    for _ in range(2500):
        subject.submit()
    subject.expect(0, "before the event was set")
    mill.driver.millEventSet(event)
    subject.finish()


def own_suspension(subject):
    """Returns the functions with which a program suspends and resumes its queue."""
    if subject.xqueue:
        return lambda: subject.xqueue.suspend() or True, subject.xqueue.resume
    handle = mill.ffi.new("uint64_t *")
    native, wait = subject.rig.queue.native, mill.driver.millStreamWait
    assert not c_api.HwQueueCreateNative(handle, b"mill", b"mill:0", native, wait)
    assert not c_api.XQueueGet(handle, handle[0])
    return lambda: not c_api.XQueueSuspend(handle[0], 0), lambda: c_api.XQueueResume(handle[0], 0)


def its_own_suspension_holds_or_is_refused(subject):
    suspend, resume = own_suspension(subject)
    subject.submit()
    subject.finish()
    is_held = suspend()
    assert is_held == ((HOLD, FINISH) != ("block", "event"))
    thread = in_background(lambda: [subject.submit() for _ in range(5)])
    if is_held:
        until(lambda: listed()["preemptions"])
        if HOLD != "block":
            thread.join()
        time.sleep(0.05)
        subject.expect(1, "while it had suspended itself")
    resume()
    thread.join()
    subject.finish()


# For the ways that see events.


def any_amount_can_wait_for_the_programs_own_event(subject):
    """Neither back-pressure nor a turn may block the thread that is to set it."""
    queue, event = subject.rig.queue, mill.driver.millEventNew()
    mill.driver.millRun(queue.native, 0, 0, mill.ffi.NULL, 1, [event], mill.ffi.NULL)
    subject.rig.us = 0
    for _ in range(2500):
        subject.submit()
    until(lambda: listed()["state"] == "idle")  # so it holds nobody back
    subject.expect(0, "before the event was set")
    mill.driver.millEventSet(event)
    subject.finish()


def a_wait_for_an_event_ends_with_its_command(subject):
    queue, done = subject.rig.queue, mill.ffi.new("void **")
    with subject.rival.busy():
        arguments = (queue.native, 7, 100, queue.log, 0, mill.ffi.NULL, done)
        thread = in_background(
            lambda: (mill.driver.millRun(*arguments), mill.driver.millEventWait(done[0]))
        )
        until(lambda: listed()["preemptions"])
        assert thread.is_alive() and not queue.numbers()
    thread.join()
    assert queue.numbers() == [7]


EVERYWHERE = [
    _checks.keeps_order,
    _checks.holds_launches,
    _checks.survives_preemption,
    an_operator_holds_it,
    little_is_in_flight_when_it_is_stopped,
    every_command_is_counted,
    it_goes_idle_though_nobody_waits,
    a_deep_backlog_keeps_its_order,
    threads_lose_nothing,
    a_refused_command_harms_no_other,
    an_idle_queue_has_no_thread,
]
WITH_LAUNCHES = [a_lone_program_is_never_blocked, its_own_suspension_holds_or_is_refused]
WITH_EVENTS = [
    any_amount_can_wait_for_the_programs_own_event,
    a_wait_for_an_event_ends_with_its_command,
]


def play(scenario):
    faulthandler.dump_traceback_later(60, exit=True)
    print(scenario.__name__, flush=True)
    scenario(_checks.Subject(MillRig(), 1, through_shim=not WAY.endswith("python")))


if __name__ == "__main__":
    scenarios = (
        EVERYWHERE + WITH_LAUNCHES * (FINISH != "return") + WITH_EVENTS * (FINISH == "event")
    )
    for scenario in scenarios:
        # Each has a process to itself, in which no queue of an earlier one is left.
        process = multiprocessing.get_context("fork").Process(target=play, args=[scenario])
        process.start()
        process.join()
        assert process.exitcode == 0, f"{scenario.__name__} ended with {process.exitcode}"
    print("done")
