"""Runs a core's program. Results are computed at once, and the time they take is slept off before
anyone else can see them: at the next lock operation."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim import _design as design
from xsched_npu_sim._array.clock import END, Actor, Clock, Steps
from xsched_npu_sim._array.rings import Port, Semaphore
from xsched_npu_sim._array.scalar import Action, Cost, Registers, cost_of, scalar_action
from xsched_npu_sim._array.tracing import TraceUnit
from xsched_npu_sim._array.vector import VectorNest, vectorize
from xsched_npu_sim._design import DTYPES, FOREVER, INDEX
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import CORE_MEMORY_BYTES_PER_CYCLE, MAX_LOCK_VALUE
from xsched_npu_sim._operators import run_routine
from xsched_npu_sim._trace.events import CORE as EVENTS

LOCK_CYCLES = 8
CALL_CYCLES = 6
_MOST_CYCLES_AHEAD = 512
_MOST_VECTOR_PULSES = 1 << 16

Statement = Callable[[], Steps | None]
"""Does its work and returns None, or returns the steps of one that takes its time."""

CorePort = tuple[Port, list[NDArray[Any]]]
"""With one typed view of each buffer, since vector loops tell aliases by identity."""


def _affects_others(operation: design.Operation) -> bool:
    if isinstance(operation, design.UseLock):
        return operation.action != "equal"
    return isinstance(operation, design.Release)


class Core(Actor):
    def __init__(
        self,
        program: design.Core,
        routines: list[design.Routine],
        ports: dict[tuple[str, int], CorePort],
        buffers: list[NDArray[Any]],
        locks: list[Semaphore],
        unit: TraceUnit | None,
        clock: Clock,
        counters: Counter[str],
    ) -> None:
        self.name = f"core ({program.tile.col},{program.tile.row})"
        self._routines = routines
        self._all_ports = ports
        self._locks = locks
        self._unit = unit
        self._clock = clock
        self._counters = counters
        self._ports: list[Port] = []
        self._ahead = 0  # cycles of work that is done and not yet slept off
        self._stalled_on: design.Acquire | design.UseLock
        self._ending = "has finished its program"
        self._registers: Registers = [None] * program.registers
        for register, (dtype, value) in program.constants.items():
            self._registers[register] = value if dtype == INDEX else DTYPES[dtype].type(value)
        for register, number in program.buffers.items():
            self._registers[register] = buffers[number]
        clock.start(self, self._run(self._compile(program.body)))

    def _run(self, statements: list[Statement]) -> Steps:
        self._signal("ACTIVE", +1)
        yield from self._block(statements)
        yield self._catch_up()
        self._signal("ACTIVE", -1)
        self._signal("DISABLED", +1)

    def _compile(self, block: list[design.Operation]) -> list[Statement]:
        statements: list[Statement] = []
        for is_scalar, group in itertools.groupby(block, lambda op: isinstance(op, design.Scalar)):
            if is_scalar:
                scalars = [operation for operation in group if isinstance(operation, design.Scalar)]
                actions = [scalar_action(operation, self._registers) for operation in scalars]
                statements.append(functools.partial(self._straight, actions, cost_of(scalars)))
            else:
                statements.extend(map(self._statement, group))
        return statements

    def _statement(self, operation: design.Operation) -> Statement:
        match operation:
            case design.Acquire():
                return functools.partial(self._acquire, operation, *self._claim(operation))
            case design.Release():
                return functools.partial(self._release, operation, self._claim(operation)[0])
            case design.UseLock():
                self._locks[operation.lock].users.append(self)
                return functools.partial(self._use_lock, operation)
            case design.Call():
                return functools.partial(self._call, operation)
            case design.Event():
                return functools.partial(self._event, f"INSTR_EVENT_{operation.number}")
            case design.If():
                branches = (self._compile(operation.otherwise), self._compile(operation.body))
                return functools.partial(self._branch, operation.condition, branches)
            case design.Loop():
                alone = not any(map(_affects_others, design.walk(operation.body)))
                nest = vectorize(operation, self._registers)
                body = self._compile(operation.body)
                return functools.partial(self._loop, operation, body, nest, alone=alone)
        raise AssertionError(operation)

    def _claim(self, operation: design.Acquire | design.Release) -> CorePort:
        port, objects = self._all_ports[operation.fifo, operation.end]
        if port not in self._ports:
            port.owner = self
            self._ports.append(port)
        return port, objects

    def _catch_up(self) -> int:
        cycles, self._ahead = self._ahead, 0
        return cycles

    def _charge(self, cost: Cost) -> None:
        self._ahead += cost.cycles
        self._counters["operations"] += cost.operations
        self._counters["memory_bytes"] += cost.memory_bytes

    def _signal(self, event: str, step: int) -> None:
        if self._unit:
            self._unit.change(EVENTS[event], self._clock.now, step)

    def _pulse(self, event: str, delay: int = 0) -> None:
        if self._unit:
            self._unit.pulse(EVENTS[event], self._ahead + delay)

    def _block(self, statements: list[Statement]) -> Steps:
        for statement in statements:
            if steps := statement():
                yield from steps

    def _straight(self, actions: list[Action], cost: Cost) -> None:
        for action in actions:
            action()
        self._charge(cost)

    def _event(self, name: str) -> None:
        self._pulse(name)
        self._ahead += 1

    def _branch(self, condition: int, branches: tuple[list[Statement], ...]) -> Steps:
        self._ahead += 1
        return self._block(branches[bool(self._registers[condition])])

    def _loop(
        self, loop: design.Loop, body: list[Statement], nest: VectorNest | None, *, alone: bool
    ) -> Steps:
        registers = self._registers
        start, stop, step = (int(registers[r]) for r in (loop.start, loop.stop, loop.step))
        if step < 1:
            raise NpuError(f"{self.name} has a loop with step {step}, and it must be positive")
        if alone and (stop - start) // step >= FOREVER:
            # Nobody can ever see what it computes, and it will never let anybody go on.
            self._ending = "is in an endless loop that releases nothing"
            registers[loop.out] = start
            yield from self._block(body)
            yield END
        if nest and (cost := nest.run()):
            self._charge(cost)
            yield self._catch_up()
            return
        for registers[loop.out] in range(start, stop, step):
            for statement in body:
                if steps := statement():
                    yield from steps
            self._ahead += 1
            if self._ahead > _MOST_CYCLES_AHEAD:
                yield self._catch_up()

    def _stall(self, operation: design.Acquire | design.UseLock, free: Callable[[], bool]) -> Steps:
        self._pulse("INSTR_LOCK_ACQUIRE_REQ")
        yield self._catch_up() + 1
        if not free():
            self._stalled_on = operation
            self._signal("LOCK_STALL", +1)
            self._signal("GROUP_STALL", +1)
            yield None
            while not free():
                yield None
            self._signal("LOCK_STALL", -1)
            self._signal("GROUP_STALL", -1)
        self._ahead = LOCK_CYCLES - 1

    def _acquire(self, operation: design.Acquire, port: Port, objects: list[Any]) -> Steps:
        count = len(operation.outs)
        if count > port.held:
            yield from self._stall(operation, lambda: port.try_acquire(count))
        for number, register in enumerate(operation.outs, port.released):
            self._registers[register] = objects[number % len(objects)]

    def _release(self, operation: design.Release, port: Port) -> Steps:
        self._pulse("INSTR_LOCK_RELEASE_REQ")
        yield self._catch_up() + 1
        if operation.count > port.held:
            raise NpuError(
                f"{operation.where}: {self.name} releases {operation.count} of {port.fifo!r}, "
                f"and holds {port.held}"
            )
        port.release(operation.count)
        self._ahead = LOCK_CYCLES - 1

    def _use_lock(self, operation: design.UseLock) -> Steps:
        lock, value = self._locks[operation.lock], operation.value
        if operation.action == "equal":
            yield from self._stall(operation, lambda: lock.value == value)
        elif operation.action == "acquire":
            yield from self._stall(operation, lambda: lock.value >= value)
            lock.set(lock.value - value)
        else:
            self._pulse("INSTR_LOCK_RELEASE_REQ")
            yield self._catch_up() + 1
            if lock.value + value > MAX_LOCK_VALUE:
                raise NpuError(f"{operation.where}: lock {lock.name!r} passes {MAX_LOCK_VALUE}")
            lock.set(lock.value + value)
            self._ahead = LOCK_CYCLES - 1

    def _call(self, call: design.Call) -> Steps:
        routine = self._routines[call.routine]
        arguments = [self._registers[register] for register in call.arguments]
        try:
            cycles, operations, vectors = run_routine(routine, arguments)
        except (ArithmeticError, LookupError, MemoryError, TypeError, ValueError) as error:
            raise NpuError(f"{call.where}: the kernel {routine.name} failed: {error}") from None
        if self._unit:
            self._trace_call(self._unit, cycles, vectors)
        memory_bytes = sum(item.nbytes for item in arguments if isinstance(item, np.ndarray))
        memory_bytes = min(memory_bytes, cycles * CORE_MEMORY_BYTES_PER_CYCLE)
        self._charge(Cost(CALL_CYCLES + cycles, operations, memory_bytes))
        yield self._catch_up()

    def _trace_call(self, unit: TraceUnit, cycles: int, vectors: int) -> None:
        first = CALL_CYCLES // 2
        self._pulse("INSTR_CALL")
        self._pulse("INSTR_EVENT_0", first)
        self._pulse("INSTR_EVENT_1", first + cycles)
        self._pulse("INSTR_RETURN", CALL_CYCLES + cycles - 1)
        signal = EVENTS["INSTR_VECTOR"]
        if not (vectors and unit.records(signal)):
            return
        begin = self._clock.now + self._ahead + first + 1
        spacing = (cycles - 1) // vectors
        if spacing < 2 or vectors > _MOST_VECTOR_PULSES:
            unit.span(signal, begin, begin + min(vectors, cycles))
        else:
            for time in range(begin, begin + vectors * spacing, spacing):
                unit.span(signal, time, time + 1)

    def awaited(self) -> Iterable[Actor]:
        operation = self._stalled_on
        if isinstance(operation, design.UseLock):
            return self._locks[operation.lock].users
        return self._all_ports[operation.fifo, operation.end][0].awaited(len(operation.outs))

    def explain(self) -> Iterator[str]:
        held = [f"{port.held} of {port.fifo!r}" for port in self._ports if port.held]
        holding = f"holding {' and '.join(held) or 'nothing'}"
        if self.ended:
            yield f"{self.name} {self._ending}, {holding}"
            return
        operation = self._stalled_on
        if isinstance(operation, design.UseLock):
            lock = self._locks[operation.lock]
            wanted = f"lock {lock.name!r} to go from {lock.value} to {operation.value}"
        else:
            wanted = self._all_ports[operation.fifo, operation.end][0].explain(len(operation.outs))
        yield f"{self.name} waits at {operation.where} for {wanted}, {holding}"
