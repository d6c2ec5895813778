"""Runs a core's program. Results are computed at once, and the time they take is slept off before
anyone else can see them: at the next lock operation."""

from __future__ import annotations

import functools
import itertools
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim import _design as design
from xsched_npu_sim._array.cascade import CascadeStream
from xsched_npu_sim._array.clock import END, Actor, Clock, Steps
from xsched_npu_sim._array.memory import TileMemory
from xsched_npu_sim._array.process import CoreProcess, Report, State
from xsched_npu_sim._array.rings import Port, Semaphore
from xsched_npu_sim._array.scalar import Action, Cost, Registers, cost_of, scalar_action
from xsched_npu_sim._array.tracing import TraceUnit
from xsched_npu_sim._array.vector import VectorNest, vectorize
from xsched_npu_sim._design import DTYPES, FOREVER, INDEX
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import CORE_MEMORY_BYTES_PER_CYCLE, MM2S, S2MM, Tile
from xsched_npu_sim._operators import run_routine
from xsched_npu_sim._trace.events import CORE as EVENTS

LOCK_CYCLES = 8
CALL_CYCLES = 6
_MOST_CYCLES_AHEAD = 512
_MOST_VECTOR_PULSES = 1 << 16
_KERNEL_SIGNALS = [EVENTS[name] for name in ("INSTR_EVENT_0", "INSTR_EVENT_1", "INSTR_VECTOR")]

Statement = Callable[[], Steps | None]
"""Does its work and returns None, or returns the steps of one that takes its time."""

Obstacle = design.Acquire | design.UseLock | CascadeStream

CorePort = tuple[Port, list[NDArray[Any]]]
"""With one typed view of each buffer, since vector loops tell aliases by identity."""


class Surroundings(NamedTuple):
    """What a design's cores share."""

    design: design.Design
    memory: TileMemory
    ports: dict[tuple[str, int], CorePort]
    buffers: list[NDArray[Any]]
    locks: list[Semaphore]
    cascades: dict[tuple[Tile, int], CascadeStream]
    """By tile, and S2MM for the way in or MM2S for the way out."""
    clock: Clock
    counters: Counter[str]
    warn: Callable[[str], None]


class Core(Actor):
    def __init__(self, program: design.Core, around: Surroundings, unit: TraceUnit | None) -> None:
        self.name = f"core ({program.tile.col},{program.tile.row})"
        self.inside: str | None = None
        """The compiled kernel that it is running, and from which line."""
        self._routines, self._kernels = around.design.routines, around.design.kernels
        self._all_ports = around.ports
        self._locks = around.locks
        self._unit = unit
        self._clock = around.clock
        self._counters = around.counters
        self._warn = around.warn
        self._cascades = [around.cascades.get((program.tile, way)) for way in (S2MM, MM2S)]
        for cascade in filter(None, self._cascades):
            cascade.cores.append(self)
        self.process: CoreProcess | None = None
        if program.executable is not None:
            executable = around.design.executables[program.executable]
            self.process = CoreProcess(executable, around.memory, traced=unit is not None)
        self._ports: list[Port] = []
        self._ahead = 0  # cycles of work that is done and not yet slept off
        self._stalled_on: Obstacle
        self._ending = "has finished its program"
        self._registers: Registers = [None] * program.registers
        for register, (dtype, value) in program.constants.items():
            self._registers[register] = value if dtype == INDEX else DTYPES[dtype].type(value)
        for register, number in program.buffers.items():
            self._registers[register] = around.buffers[number]
        self._clock.start(self, self._run(self._compile(program.body)))

    def _run(self, statements: list[Statement]) -> Steps:
        self._signal("ACTIVE", +1)
        try:
            yield from self._block(statements)
        except (AttributeError, LookupError, TypeError) as error:  # it names the wrong register
            raise NpuError(f"the xclbin is damaged ({error}): build it again") from None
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
                return functools.partial(self._call, operation, self._routines[operation.routine])
            case design.Invoke():
                return functools.partial(self._invoke, operation, self._kernels[operation.kernel])
            case design.View():
                return functools.partial(self._view, operation)
            case design.Event():
                return functools.partial(self._event, f"INSTR_EVENT_{operation.number}")
            case design.If():
                branches = (self._compile(operation.otherwise), self._compile(operation.body))
                return functools.partial(self._branch, operation.condition, branches)
            case design.Loop():
                alone = not any(map(self._affects_others, design.walk(operation.body)))
                nest = vectorize(operation, self._registers)
                body = self._compile(operation.body)
                return functools.partial(self._loop, operation, body, nest, alone=alone)
        raise AssertionError(operation)

    def _affects_others(self, operation: design.Operation) -> bool:
        if isinstance(operation, design.UseLock):
            return operation.action != "equal"
        if isinstance(operation, design.Invoke):
            return any(self._cascades)
        return isinstance(operation, design.Release)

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

    def _view(self, view: design.View) -> None:
        whole = self._registers[view.array].reshape(-1).view(np.uint8)
        part = whole[view.first_byte : view.first_byte + view.part.nbytes]
        self._registers[view.out] = part.view(DTYPES[view.part.dtype]).reshape(view.part.shape)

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
            yield from self._wait(operation, "LOCK_STALL", free)
        self._ahead = LOCK_CYCLES - 1

    def _wait(self, obstacle: Obstacle, event: str, free: Callable[[], bool]) -> Steps:
        self._stalled_on = obstacle
        self._signal(event, +1)
        self._signal("GROUP_STALL", +1)
        yield None
        while not free():
            yield None
        self._signal(event, -1)
        self._signal("GROUP_STALL", -1)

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
        lock = self._locks[operation.lock]
        if operation.action != "release":
            yield from self._stall(operation, lambda: lock.try_acquire(operation))
        else:
            self._pulse("INSTR_LOCK_RELEASE_REQ")
            yield self._catch_up() + 1
            lock.release(operation)
            self._ahead = LOCK_CYCLES - 1

    def _call(self, call: design.Call, routine: design.Routine) -> Steps:
        try:
            arguments = [self._registers[register] for register in call.arguments]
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

    def _invoke(self, call: design.Invoke, kernel: design.Kernel) -> Steps:
        if self.process is None:
            raise NpuError(f"{call.where}: the kernel {kernel.name} was never linked")
        self.inside = f"the kernel {kernel.name}, called at {call.where}"
        self._pulse("INSTR_CALL")
        self._ahead += CALL_CYCLES // 2
        try:
            arguments = [self._registers[register] for register in call.arguments]
            report = self.process.call(call.kernel, kernel.parameters, arguments)
            while True:
                for warning in report.warnings:
                    self._warn(f"the kernel {kernel.name} {warning}")
                yield from self._live_through(report)
                if report.state is State.RETURNED:
                    break
                answer = b""
                if report.state is State.STARVED:
                    cascade = self._cascade(S2MM)
                    yield from self._wait_for_cascade(cascade, cascade.has_words)
                    answer = cascade.take()
                elif report.state is State.READS_CLOCK:
                    answer = struct.pack("=Q", self._clock.now)
                report = self.process.resume(answer)
        except NpuError as error:
            raise NpuError(
                f"{call.where}: the kernel {kernel.name} on {self.name} {error}"
            ) from None
        self.inside = None
        self._ahead += CALL_CYCLES // 2
        self._pulse("INSTR_RETURN", -1)

    def _live_through(self, report: Report) -> Steps:
        """Take the time of what a kernel has done."""
        if self._unit:
            start = self._clock.now + self._ahead
            for kind, begin, cycles in report.signals:
                if self._unit.records(signal := _KERNEL_SIGNALS[kind]):
                    self._unit.span(signal, start + begin, start + begin + cycles)
        self._charge(Cost(report.cycles, report.operations, report.memory_bytes))
        yield self._catch_up()
        if report.cascade_words:
            cascade = self._cascade(MM2S)
            yield from self._wait_for_cascade(cascade, cascade.has_room)
            cascade.put(report.cascade_words)

    def _cascade(self, direction: int) -> CascadeStream:
        if cascade := self._cascades[direction]:
            return cascade
        raise NpuError(f"uses a cascade that {'goes to' if direction else 'comes from'} no core")

    def _wait_for_cascade(self, cascade: CascadeStream, ready: Callable[[], bool]) -> Steps:
        if not ready():
            yield from self._wait(cascade, "CASCADE_STALL", ready)

    def awaited(self) -> Iterable[Actor]:
        operation = self._stalled_on
        if isinstance(operation, CascadeStream):
            return operation.cores
        if isinstance(operation, design.UseLock):
            return self._locks[operation.lock].users
        return self._all_ports[operation.fifo, operation.end][0].awaited(len(operation.outs))

    def explain(self) -> Iterator[str]:
        held = [f"{port.held} of {port.fifo!r}" for port in self._ports if port.held]
        holding = f"holding {' and '.join(held) or 'nothing'}"
        if self.ended:
            yield f"{self.name} {self._ending}, {holding}"
            return
        if not self.waiting:
            yield f"{self.name} is still in {self.inside}"
            return
        operation = self._stalled_on
        if isinstance(operation, CascadeStream):
            yield f"{self.name} waits for the cascade in {self.inside}, {holding}"
            return
        if isinstance(operation, design.UseLock):
            wanted = self._locks[operation.lock].explain(operation)
        else:
            wanted = self._all_ports[operation.fifo, operation.end][0].explain(len(operation.outs))
        yield f"{self.name} waits at {operation.where} for {wanted}, {holding}"
