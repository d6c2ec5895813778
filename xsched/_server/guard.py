"""Runs a policy so that its failure, whatever kind, is an exception and never a stall."""

from __future__ import annotations

import ctypes
import queue
import reprlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

from xsched._base.native import lib
from xsched._plugins.policy import Decision, Limits, Policy, QueueView

# Shorter than a client's patience. Counted in steps, so that time for which the whole server was
# stopped is not held against the policy.
_STEP_S, _STEPS = 0.025, 12
_HOUR_US = 3_600_000_000


class PolicyError(Exception):
    pass


class Guard:
    """One policy's instance for one domain."""

    def __init__(self, policy: type[Policy], worker: Worker) -> None:
        self.policy = policy
        self._worker = worker
        self._instance: Policy | None = None

    def decide(self, queues: Sequence[QueueView], now_us: int) -> Decision:
        def attempt() -> Decision:
            try:
                self._instance = self._instance or self.policy()
                return _checked(self._instance.decide(list(queues), now_us), queues, now_us)
            except PolicyError:
                raise
            except BaseException as error:
                raise PolicyError(f"it raised {error!r}") from error

        # Ours cannot hang, and a trip to another thread would double what they cost.
        is_ours = self.policy.__module__.startswith("xsched.policies.")
        return attempt() if is_ours else self._worker.call(attempt)


def _checked(decision: object, queues: Sequence[QueueView], now_us: int) -> Decision:
    """A copy that is plain data, and fits the table."""
    if not isinstance(decision, Decision):
        raise PolicyError(f"it returned {reprlib.repr(decision)}, not a Decision")
    from_ready, ranks = frozenset(decision.from_ready), {}
    for view in queues:
        if view.id not in decision.ranks:
            raise PolicyError(f"it gave no rank to queue {view.id}")
        rank = ranks[view.id] = decision.ranks[view.id]
        if rank is not None:
            limit = 2**52 if view.id in from_ready else 2**62
            _check_number("a rank", rank, -limit, limit)
    _check_number("width", decision.width, 1, lib.XS_MAX_QUEUES)
    wake_at_us = decision.wake_at_us
    if wake_at_us is not None:
        _check_number("wake_at_us", wake_at_us, 0, 2**62)
        wake_at_us = min(max(wake_at_us, now_us), now_us + _HOUR_US)
    awaited, steady = frozenset(decision.wake_on_ready), frozenset(decision.steady)
    limits = {number: _checked_limits(chain) for number, chain in decision.limits.items()}
    return Decision(ranks, wake_at_us, awaited, decision.width, from_ready, steady, limits)


def _checked_limits(limits: Limits) -> Limits:
    chain = tuple(dict(limits).items())
    _check_number("the number of a queue's limits", len(chain), 0, lib.XS_MAX_NESTING + 2)
    for _, percent in chain:
        _check_number("a limit", percent, 1, 99)
    return chain


def _check_number(what: str, value: object, lowest: int, highest: int) -> None:
    if not isinstance(value, int) or not lowest <= value <= highest:
        allowed = f"a whole number from {lowest} to {highest}"
        raise PolicyError(f"{what} must be {allowed}, not {reprlib.repr(value)}")


class Worker:
    """A thread that makes calls, and is replaced when one does not return."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def call(self, function: Callable[[], Decision]) -> Decision:
        if not self._thread:
            self._calls = queue.SimpleQueue()
            self._thread = threading.Thread(
                target=_work, args=[self._calls], name="xsched-policy", daemon=True
            )
            self._thread.start()
        answers: queue.SimpleQueue[Decision | PolicyError] = queue.SimpleQueue()
        self._calls.put((function, answers))
        for _ in range(_STEPS):
            try:
                answer = answers.get(timeout=_STEP_S)
            except queue.Empty:
                continue
            if isinstance(answer, PolicyError):
                raise answer
            return answer
        # Left alone, a policy that spins would take a core, and the interpreter's lock with it.
        thread_id = ctypes.c_ulong(self._thread.ident or 0)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread_id, ctypes.py_object(SystemExit))
        self.close()
        raise PolicyError(f"it did not decide within {_STEPS * _STEP_S:.1f} s")

    def close(self) -> None:
        self._calls.put(None)
        self._thread = None


def _work(calls: queue.SimpleQueue[Any]) -> None:
    while call := calls.get():
        function, answers = call
        try:
            answers.put(function())
        except PolicyError as error:
            answers.put(error)
