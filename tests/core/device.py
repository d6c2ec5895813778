"""A platform in Python alone, whose commands end only when the test says so."""

import threading

from tests.support import wait_until
from xsched import HwCommand, HwQueue


class Step(HwCommand):
    def __init__(self, log, name, *, held=False, kind=None):
        self.log, self.name, self.may_end = log, name, threading.Event()
        self._kind = kind or object()
        if not held:
            self.may_end.set()

    @property
    def kind(self):
        return self._kind

    def enqueue(self):
        self.log.append(self.name)


class Queue(HwQueue):
    def __init__(self, log, device="bench", level=1, dynamic=True):
        self.log, self._device, self._level, self._dynamic = log, device, level, dynamic
        self.launched, self.windows = [], []

    device = property(lambda self: self._device)
    max_supported_level = property(lambda self: self._level)
    supports_dynamic_level = property(lambda self: self._dynamic)

    def launch(self, command):
        command.enqueue()
        self.launched.append(command)

    def synchronize(self):
        window, self.launched = self.launched, []
        self.windows.append(len(window))
        for command in window:
            assert command.may_end.wait(60)

    def deactivate(self):
        self.log.append("deactivate")

    def reactivate(self):
        self.log.append("reactivate")

    def interrupt(self):
        self.log.append("interrupt")

    def restore(self):
        self.log.append("restore")


def occupy(xqueue, log, name):
    """Makes the queue ready until the returned event is set."""
    step = Step(log, name, held=True)
    xqueue.submit(step)
    wait_until(lambda: name in log, f"{name} to be launched")
    return step.may_end


def wait_until_held(list_queues, xqueue):
    def held():
        return any(row["id"] == xqueue.id and row["preemptions"] for row in list_queues())

    wait_until(held, "the queue to be held")
