"""The checks. Each runs in a process of its own, since a shim is loaded when a process starts."""

from __future__ import annotations

import contextlib
import faulthandler
import runpy
import sys
import threading
import time
from collections.abc import Iterator

from xsched import HwCommand, HwQueue, XQueue
from xsched.conformance._rig import NOT_CLAIMED, Rig

PATIENCE_S = 100


class _Nothing(HwCommand):
    def enqueue(self) -> None:
        pass


class _Rival(HwQueue):
    """A more urgent queue on the same device, which is busy for as long as it is told to be."""

    platform = "conformance"

    def __init__(self, device: str) -> None:
        self._device = device
        self._running = threading.Event()
        self._done = threading.Event()
        self._queue = XQueue(self, priority=255)

    @property
    def device(self) -> str:
        return self._device

    def synchronize(self) -> None:
        self._running.set()
        self._done.wait()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        self._running.clear()
        self._done.clear()
        self._queue.submit(_Nothing())
        self._running.wait()
        try:
            yield
        finally:
            self._done.set()
            self._queue.wait_all()

    def close(self) -> None:
        self._done.set()
        self._queue.close()


class Subject:
    """The rig's queue: under an XQueue, or called directly for a shim to catch."""

    def __init__(self, rig: Rig, level: int, *, through_shim: bool) -> None:
        self.rig = rig
        self.level = level
        self._hw_queue = rig.open()
        if not through_shim and self._hw_queue.max_supported_level < level:
            sys.exit(NOT_CLAIMED)
        self.xqueue = None if through_shim else XQueue(self._hw_queue, level=level)
        self.rival = _Rival(self._hw_queue.device)
        self.count = 0

    def submit(self, *, long: bool = False) -> None:
        self.count += 1
        rig = self.rig
        self.send(rig.long_command(self.count, self.level) if long else rig.command(self.count))

    def send(self, command: HwCommand) -> None:
        if self.xqueue:
            self.xqueue.submit(command)
        else:
            self._hw_queue.launch(command)

    def wait(self) -> None:
        if self.xqueue:
            self.xqueue.wait_all()
        else:
            self._hw_queue.synchronize()

    def finish(self) -> None:
        self.wait()
        self.expect(self.count, "once the queue was empty")

    def expect(self, count: int, when: str) -> None:
        history = self.rig.history()
        if history != list(range(1, count + 1)):
            sys.exit(f"{when}, commands 1 to {count} should have run, but the log is {history}")


def keeps_order(subject: Subject) -> None:
    for burst in (1, 1, 10, 100):
        for _ in range(burst):
            subject.submit()
        subject.finish()


def holds_launches(subject: Subject) -> None:
    subject.submit()
    subject.finish()

    def submit_burst() -> None:
        for _ in range(30):
            subject.submit()

    # From another thread, since a shim may hold work by blocking its caller.
    submitter = threading.Thread(target=submit_burst, daemon=True)
    with subject.rival.busy():
        submitter.start()
        time.sleep(0.2)
        subject.expect(1, f"while a more urgent queue had {subject.rival.device}")
    submitter.join()
    subject.finish()
    subject.expect(31, "after the hold")


def survives_preemption(subject: Subject) -> None:
    done = threading.Event()

    def interfere() -> None:
        while not done.wait(0.002):
            with subject.rival.busy():
                time.sleep(0.001)

    thread = threading.Thread(target=interfere, daemon=True)
    thread.start()
    for _ in range(10):
        for _ in range(20):
            subject.submit()
            time.sleep(0.0002)
        subject.finish()
    done.set()
    thread.join()


def stops_running_work(subject: Subject) -> None:
    start = time.monotonic()
    subject.submit(long=True)
    subject.finish()
    duration = time.monotonic() - start
    # On a loaded machine, a command can end before the rival has been noticed.
    for _ in range(3):
        subject.submit(long=True)
        time.sleep(0.04)
        with subject.rival.busy():
            time.sleep(1.5 * duration)
            stopped = subject.count not in subject.rig.history()
        subject.finish()
        if stopped:
            return
    sys.exit(f"Level {subject.level} did not stop a command that takes {duration:.2f} s")


def main(file: str, rig_name: str, check: str, route: str, level: str) -> None:
    faulthandler.dump_traceback_later(PATIENCE_S, exit=True)
    rig = runpy.run_path(file)[rig_name]()
    globals()[check](Subject(rig, int(level), through_shim=route == "shim"))


if __name__ == "__main__":
    main(*sys.argv[1:])
