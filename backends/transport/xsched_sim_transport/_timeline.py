"""Decides which commands are on the device, and keeps its clock. It knows no sockets."""

from __future__ import annotations

import time
import traceback
from collections import Counter, deque
from dataclasses import dataclass

from xsched_sim_transport._model import Command, DeviceError, Job, Model, Outcome, Progress, Until
from xsched_sim_transport._protocol import Preemption

# How long a request may wait while a job is being computed.
_SLICE_S = 300e-6
_LONE_SLICE_S = 1200e-6  # with one queue there is no rival to wait, and each slice has a cost
_KEPT_FAILURES = 4096


def describe(error: Exception) -> str:
    """A fault in a model fails one client's request, and not the device that others share."""
    if isinstance(error, DeviceError):
        return str(error)
    traceback.print_exception(error)
    return f"internal error in the simulated device: {error!r}"


class Queue:
    def __init__(self) -> None:
        self.commands: deque[Command] = deque()  # the first stays here while it runs
        self.job: Job | None = None
        self.saved = False
        self.deactivated = False
        self.interrupted = False
        self.moved_out = False  # its context's memory is on the host, or on its way there
        self.asked_at: int | None = None  # the clock at a preemption that is still under way
        self.waiting_since = 0
        self.slice_cycles = 1024
        self.failures: dict[int, str] = {}  # by ticket
        self.unreported: dict[int, str] = {}
        self.stats: Counter[str] = Counter()
        self.counters: Counter[str] = Counter()

    @property
    def until(self) -> Until:
        if self.interrupted or self.moved_out:
            return Until.INTERRUPTIBLE
        return Until.PIECE_END if self.deactivated else Until.END


@dataclass
class _Tenant:
    """A job on the device. It is computed up to `time`, which may be ahead of the clock."""

    job: Job
    time: int
    leaving: Progress | None = None


class Timeline:
    """Serves queues round-robin, a whole command at a time, side by side where they fit."""

    def __init__(self, model: Model) -> None:
        self.clock = 0
        self.stop_at: int | None = None
        self._model = model
        self._turns: list[Queue] = []
        self._tenants: dict[Queue, _Tenant] = {}

    def add(self, queue: Queue) -> None:
        self._turns.append(queue)

    def remove(self, queue: Queue) -> None:
        self._turns.remove(queue)
        self._tenants.pop(queue, None)

    def is_running(self, queue: Queue) -> bool:
        return queue in self._tenants

    def submit(self, queue: Queue, command: Command) -> None:
        if not queue.commands:
            queue.waiting_since = self.clock
        queue.commands.append(command)
        queue.stats["submitted"] += 1

    def preempt(self, queue: Queue, action: Preemption) -> None:
        was_held = queue.deactivated or queue.interrupted
        if action in (Preemption.DEACTIVATE, Preemption.REACTIVATE):
            queue.deactivated = action is Preemption.DEACTIVATE
        else:
            queue.interrupted = action is Preemption.INTERRUPT
        queue.stats["held_level"] = 3 if queue.interrupted else 2 if queue.deactivated else 0
        if not queue.deactivated and not queue.interrupted:
            queue.asked_at = None
        elif not was_held:
            queue.stats["preemption_delay"] = 0
            queue.asked_at = self.clock if queue in self._tenants else None

    def advance(self) -> bool:
        """Do a short slice of work. Return False if there was none to do."""
        self._admit()
        if not self._tenants:
            return False
        # Whoever is furthest behind goes next, so that commands end in the order of modelled time.
        queue, tenant = min(self._tenants.items(), key=lambda t: (t[1].time, not t[1].leaving))
        self.clock = tenant.time if self.stop_at is None else min(tenant.time, self.stop_at)
        if tenant.leaving and tenant.time == self.clock:
            self._leave(queue, tenant.leaving)
        elif self.clock == self.stop_at:
            return False
        else:
            self._run(queue, tenant)
            self._catch_up()
        return True

    def _catch_up(self) -> None:
        earliest = min(tenant.time for tenant in self._tenants.values())
        self.clock = earliest if self.stop_at is None else min(earliest, self.stop_at)
        for queue, tenant in list(self._tenants.items()):
            if tenant.leaving and tenant.time == self.clock:
                self._leave(queue, tenant.leaving)

    def _admit(self) -> None:
        room = self._model.capacity - sum(tenant.job.width for tenant in self._tenants.values())
        if room <= 0 or self.clock == self.stop_at:
            return
        for queue in [queue for queue in self._turns if queue.commands]:
            if queue.until or queue in self._tenants or self._context_is_busy(queue):
                continue
            job = self._next_job(queue)
            if job is None:
                continue
            if job.width > room:
                return  # letting narrow jobs pass would starve a wide one
            self._enter(queue, job)
            room -= job.width
            if not room:
                return

    def _context_is_busy(self, queue: Queue) -> bool:
        context = queue.commands[0].context
        running = (other.commands[0].context for other in self._tenants)
        return self._model.queues_share_state and context in running

    def _next_job(self, queue: Queue) -> Job | None:
        while queue.job is None and queue.commands:
            try:
                job = self._model.start(queue.commands[0])
                if job.width > self._model.capacity:
                    raise DeviceError("the command is wider than the device")
                queue.job = job
            except Exception as error:
                self._finish(queue, describe(error))
        return queue.job

    def _enter(self, queue: Queue, job: Job) -> None:
        tenant = self._tenants[queue] = _Tenant(job, self.clock)
        queue.stats["wait_cycles"] += self.clock - queue.waiting_since
        if not queue.saved:
            queue.stats["last_start"] = self.clock
            return
        queue.saved = False
        try:
            self._switch(queue, tenant, job.restore())
        except Exception as error:
            tenant.leaving = Progress(0, Outcome.DONE, describe(error))

    def _run(self, queue: Queue, tenant: _Tenant) -> None:
        cycles = queue.slice_cycles
        if self.stop_at is not None:
            cycles = min(cycles, self.stop_at - tenant.time)
        began = time.perf_counter()
        try:
            progress = tenant.job.run(cycles, queue.until)
            tenant.time += progress.cycles
            queue.stats["busy_cycles"] += progress.cycles
            if progress.outcome is Outcome.STOPPED:
                self._switch(queue, tenant, tenant.job.save())
        except Exception as error:
            progress = Progress(0, Outcome.DONE, describe(error))
        if progress.outcome is not Outcome.RUNNING:
            tenant.leaving = progress
        elif cycles == queue.slice_cycles:
            slice_s = _SLICE_S if len(self._turns) > 1 else _LONE_SLICE_S
            growth = slice_s / max(time.perf_counter() - began, slice_s / 2)
            queue.slice_cycles = max(16, int(cycles * max(growth, 0.25)))

    @staticmethod
    def _switch(queue: Queue, tenant: _Tenant, cycles: int) -> None:
        tenant.time += cycles
        queue.stats["switch_cycles"] += cycles

    def _leave(self, queue: Queue, progress: Progress) -> None:
        del self._tenants[queue]
        queue.waiting_since = self.clock
        self._turns.remove(queue)
        self._turns.append(queue)
        if queue.asked_at is not None:
            queue.stats["preemption_delay"] = self.clock - queue.asked_at
            queue.asked_at = None
        if progress.outcome is Outcome.DONE:
            self._finish(queue, progress.error)
        else:
            queue.saved = True
            queue.stats["preemptions"] += 1

    def _finish(self, queue: Queue, error: str | None) -> None:
        queue.commands.popleft()
        queue.job = None
        queue.stats["completed"] += 1
        queue.stats["last_end"] = self.clock
        if error is not None:
            queue.stats["failed"] += 1
            for failures in (queue.failures, queue.unreported):
                failures[queue.stats["completed"]] = error
                if len(failures) > _KEPT_FAILURES:
                    del failures[next(iter(failures))]
