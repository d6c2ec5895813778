"""Replaces the functions that a plugin describes, in a module that the program has just imported.

This runs in the program's interpreter, which may be Python 3.9 and lack xsched. For each call it
only makes a plan, which calls.c carries out.
"""

from __future__ import annotations

import _thread
import atexit
import os
import re
import sys
import time
from collections import deque
from collections.abc import Callable
from functools import cache, lru_cache, partial, reduce, update_wrapper
from queue import SimpleQueue
from threading import RLock
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any

Function = Callable[..., Any]
Plan = tuple[Function, Any, Any, object, bool, Any, Any]
"""A function, its arguments and its keywords; its turn, and whether that outlasts the call; what to
call with the result; and what to call instead if the turn is not now. It may lack the turn and the
last two."""

CORES = len(os.sched_getaffinity(0))
EXIT_PATIENCE_S = 10
native = SimpleNamespace()
"""The functions of calls.c."""


def wrap_module(module: ModuleType, description: str, functions: dict[str, Function]) -> None:
    """Replaces all of the described functions, or says why not."""
    if os.environ.get("XSCHED_AUTO_XQUEUE", "").upper() in ("OFF", "0"):
        return
    vars(native).update(functions)
    try:
        with open(description, "rb") as file:
            platform = SimpleNamespace(**eval(file.read()))
        check_version(module, platform.versions)
        helpers = {"__name__": platform.name}
        exec(compile(platform.helpers, f"<helpers of {platform.name}>", "exec"), helpers)
        calls = [SimpleNamespace(**fields) for fields in platform.calls]
        for change in [replacement(module, platform, call, helpers) for call in calls]:
            setattr(*change)
    except Exception as error:
        native.warn(f"not scheduling {os.path.basename(description)}: {error}")


def check_version(module: ModuleType, versions: tuple[str, str] | None) -> None:
    def numbers(version: str) -> list[int]:
        return [int(part) for part in re.findall(r"\d+", version)]

    if versions:
        version = str(sys.modules[module.__name__.partition(".")[0]].__version__)
        first, last = map(numbers, versions)
        if not (first <= numbers(version) and numbers(version)[: len(last)] <= last):
            raise ValueError(f"its version is {version}, and xsched knows {' to '.join(versions)}")


def replacement(
    module: ModuleType, platform: SimpleNamespace, call: SimpleNamespace, helpers: dict[str, Any]
) -> tuple[object, str, object]:
    """Returns the arguments for `setattr`."""
    *path, name = call.function.partition(":")[2].split(".")
    owner: Any = reduce(getattr, path, module)
    function = getattr(owner, name)
    if isinstance(owner, type):
        function = next(vars(base)[name] for base in owner.__mro__ if name in vars(base))
    decorator = type(function) if isinstance(function, (classmethod, staticmethod)) else None
    function = function.__func__ if decorator else function
    planner = Planner(function, platform, call, helpers)
    wrapper = update_wrapper(Wrapper(native.with_planner(function, planner.plan)), function)
    return owner, name, decorator(wrapper) if decorator else wrapper


class Wrapper(partial[Any]):
    """Passes for a function, but has no frame of its own."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        return self.__qualname__

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Satisfies `isinstance`, by which `inspect` and `mock` know a function."""
        return type(self.__wrapped__)


def unscheduled(function: Function, args: Any, kwargs: Any, then: Function | None = None) -> Plan:
    return function, args, kwargs, None, False, then, None


def carry_out(plan: Plan) -> None:
    native.with_planner(plan[0], lambda: plan)()


class Planner:
    """Plans the calls of one function, by the expressions of its PythonCall."""

    def __init__(
        self,
        function: Function,
        platform: SimpleNamespace,
        call: SimpleNamespace,
        helpers: dict[str, Any],
    ) -> None:
        def compiled(source: str | None) -> Any:
            return source and eval(source, helpers)

        self.function, self.platform, self.call = function, platform, call
        self.name = ".".join(call.function.partition(":")[2].split(".")[-2:])
        self.work, self.wait, self.refuse = map(compiled, (call.work, call.wait, call.refuse))
        self.before, self.after = compiled(call.before), compiled(call.after)
        self.is_plain = not (call.wait or call.callback or call.before or call.after)
        self.is_ours = cache(self._is_ours)
        self.shared_turn = lru_cache(256)(self._new_turn)
        self.has_complained = False

    def plan(self, /, *args: Any, **kwargs: Any) -> object:
        """Returns a Plan, or for a plain call only its turn, which saves it a third of our cost."""
        try:
            work = self.work(*args, **kwargs)
            return (self.is_plain and self.shared_turn(*work)) or self._plan(work, args, kwargs)
        except Exception as error:
            # If the call fails too, the fault is the program's, which gets its usual exception.
            return unscheduled(self.function, args, kwargs, partial(self._complain, repr(error)))

    def _new_turn(self, device: str, kind: object) -> object:
        if not device or not self.is_ours(device):
            return None
        # A runtime takes any number of these, and an urgent program would be behind them all.
        most_at_once = 0 if not self.refuse else CORES if device == "cpu" else 2
        return native.new_turn(self.platform.name, device, self.name, hash(kind), most_at_once)

    def _plan(self, work: tuple[str, object], args: Any, kwargs: dict[str, Any]) -> Plan:
        if self.before:
            self.before(*args, **kwargs)
        turn = self._new_turn(*work)
        if turn and self.call.callback:
            return self._plan_with_callback(list(args), kwargs, turn, work[0])
        if turn and self.wait:
            then = partial(background.end_after, self.wait(*args, **kwargs), turn, (args, kwargs))
            return self.function, args, kwargs, turn, True, then, None
        after = self.after and partial(self._run_after, args, kwargs)
        return self.function, args, kwargs, turn, False, after, None

    def _plan_with_callback(
        self, args: list[Any], kwargs: dict[str, Any], turn: object, device: str
    ) -> Plan:
        given, key = self._find(self.call.callback, args, kwargs)
        if callable(given[key]):
            given[key] = native.ending_turn(turn, given[key])
        put_off = self.refuse and partial(self._put_off, args, kwargs, turn, device)
        if put_off and device in background.backlogs:
            return unscheduled(put_off, (), {})
        return self.function, tuple(args), kwargs, turn, True, None, put_off

    def _put_off(self, args: list[Any], kwargs: dict[str, Any], turn: object, device: str) -> None:
        for name in self.call.copy:
            given, key = self._find(name, args, kwargs)
            if isinstance(given[key], (dict, list)):
                given[key] = given[key].copy()
        plan = self.function, tuple(args), kwargs, turn, True, None, None
        background.put_off(device, plan, lambda error: self.refuse(error, *args, **kwargs))

    def _find(self, name: str, args: list[Any], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        """Gives the list or the dict that has a parameter's value, and its place in that."""
        return (kwargs, name) if name in kwargs else (args, self.call.parameters.index(name))

    def _is_ours(self, device: str) -> bool:
        """Tells whether no shim beneath has the device's work already."""
        shims = [
            os.fsencode(f"/libxsched_{name}.so")
            for start, names in self.platform.beneath.items()
            if device.startswith(start)
            for name in names
        ]
        if not shims:
            return True
        with open("/proc/self/maps", "rb") as file:
            return not any(shim in line for line in file for shim in shims)

    def _run_after(self, args: tuple[Any, ...], kwargs: dict[str, Any], result: object) -> None:
        try:
            self.after(result, *args, **kwargs)
        except Exception as error:
            self._complain(repr(error))

    def _complain(self, cause: str, result: object = None) -> None:
        if not self.has_complained:
            self.has_complained = True
            native.warn(f"not scheduling {self.name}: {self.platform.name}'s plugin met {cause}")


class Background:
    """Waits for work that outlasts its call, and makes the calls that were put off.

    Its threads are not those of `threading`, which a program may list or join.
    """

    def __init__(self) -> None:
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)
        atexit.register(self._finish_waits)

    def _start_afresh(self) -> None:
        self._tasks: SimpleQueue[Function] = SimpleQueue()
        # These two are counts. A list's append and pop are atomic.
        self._idle_threads: list[None] = []
        self._waits: list[None] = []
        self._is_exiting = False
        self._backlogs_lock = RLock()
        self.backlogs: dict[str, deque[tuple[Plan, Function, int]]] = {}
        """For each device, the calls that were put off, until they have been made."""

    def _run(self, task: Function) -> bool:
        """Has it begin at once. Returns False if no thread can be had."""
        try:
            self._idle_threads.pop()
        except IndexError:
            try:
                _thread.start_new_thread(self._serve, ())
            except RuntimeError:
                return False
        self._tasks.put(task)
        return True

    def _serve(self) -> None:
        while True:
            # A wait is over only once its task is freed, since a request's destructor waits too.
            if self._tasks.get()():
                self._waits.pop()
            self._idle_threads.append(None)

    def end_after(self, wait: Function, turn: object, kept_alive: object, result: object) -> None:
        """With no thread for this, the turn ends with its capsule."""
        self._waits.append(None)
        if self._is_exiting or not self._run(partial(self._await_work, wait, turn, kept_alive)):
            self._waits.pop()

    def _await_work(self, wait: Function, turn: object, kept_alive: object) -> bool:
        try:  # noqa: SIM105, since `suppress` costs the program 3 us of the interpreter's lock
            wait()
        except Exception:  # which the program's own wait raises too
            pass
        native.end_turn(turn)
        return True

    def _finish_waits(self) -> None:
        """Waits, since a thread that left a C++ runtime after Python's end would abort it."""
        self._is_exiting = True
        deadline = time.monotonic() + EXIT_PATIENCE_S
        while self._waits and time.monotonic() < deadline:
            time.sleep(0.001)

    def put_off(self, device: str, plan: Plan, refuse: Function) -> None:
        priority = native.swap_priority(0)
        native.swap_priority(priority)
        with self._backlogs_lock:
            if device in self.backlogs or self._run(partial(self._make_calls, device)):
                self.backlogs.setdefault(device, deque()).append((plan, refuse, priority))
                return
        carry_out(plan)

    def _make_calls(self, device: str) -> None:
        while not self._is_exiting:
            with self._backlogs_lock:
                if not (backlog := self.backlogs.get(device)):
                    self.backlogs.pop(device, None)
                    return
                plan, refuse, priority = backlog.popleft()
            native.swap_priority(priority)
            try:
                carry_out(plan)
            except Exception as error:
                _thread.start_new_thread(refuse, (error,))  # where it cannot hold up the rest


background = Background()
