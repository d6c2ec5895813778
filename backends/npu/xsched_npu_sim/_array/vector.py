"""Runs all iterations of a loop nest at once with NumPy, when that gives the same result.

Whether iterations are independent is tested on the addresses that they really touch. If they are
not, memory is put back and the caller runs the loop one iteration at a time.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._array.scalar import Action, Cost, Registers, arithmetic, cost_of
from xsched_npu_sim._design import Binary, Cast, Load, Loop, Scalar, Select, Store
from xsched_npu_sim._operators import REDUCTIONS

MIN_ITERATIONS = 12
MAX_ITERATIONS = 1 << 18


class _Level(NamedTuple):
    loop: Loop
    operations: list[Scalar]
    cost: Cost


class _Access(NamedTuple):
    array: NDArray[Any]
    places: NDArray[np.intp]
    writes: bool
    reduces: bool


def vectorize(loop: Loop, registers: Registers) -> VectorNest | None:
    """A nest qualifies if its bounds are fixed, and only its innermost loop touches memory."""
    levels: list[_Level] = []
    assigned: set[int] = set()
    while not assigned & {loop.start, loop.stop, loop.step}:
        operations = [operation for operation in loop.body if isinstance(operation, Scalar)]
        levels.append(_Level(loop, operations, cost_of(operations)))
        if len(operations) == len(loop.body):
            return VectorNest(levels, registers)
        assigned |= {loop.out, *(op.out for op in operations if not isinstance(op, Store))}
        *before, inner = loop.body
        if not (isinstance(inner, Loop) and all(isinstance(op, Binary | Cast) for op in before)):
            return None
        loop = inner
    return None


@functools.lru_cache(maxsize=32)
def _grid(ranges: tuple[range, ...]) -> list[NDArray[np.int64]]:
    """Each loop variable's value in every iteration, in the order that they would run."""
    axes = [np.arange(steps.start, steps.stop, steps.step) for steps in ranges]
    return [axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")]


def _operands(operation: Scalar) -> list[int]:
    match operation:
        case Binary():
            return [operation.left, operation.right]
        case Cast():
            return [operation.source]
        case Select():
            return [operation.condition, operation.chosen, operation.otherwise]
        case Load():
            return operation.indices
        case Store():
            return [operation.value, *operation.indices]


class VectorNest:
    def __init__(self, levels: list[_Level], registers: Registers) -> None:
        self._levels = levels
        self._registers = registers
        self._given_up = False
        self._iterations = 0
        self._accesses: list[_Access] = []
        self._saved: dict[int, tuple[NDArray[Any], NDArray[Any]]] = {}
        self._actions = self._compile([op for level in levels for op in level.operations])

    def run(self) -> Cost | None:
        """Run the nest and return its cost, or else change nothing and return None."""
        registers = self._registers
        loops = [level.loop for level in self._levels]
        ranges = tuple(range(*(registers[r] for r in (x.start, x.stop, x.step))) for x in loops)
        self._iterations = math.prod(map(len, ranges))
        if self._given_up or not MIN_ITERATIONS <= self._iterations <= MAX_ITERATIONS:
            return None
        for loop, values in zip(loops, _grid(ranges), strict=True):
            registers[loop.out] = values
        self._accesses, self._saved = [], {}
        try:
            for action in self._actions:
                action()
            self._given_up = not all(self._independent(array) for array, _ in self._saved.values())
        except ValueError:  # an index is out of range: the slow way finds which, and reports it
            self._given_up = True
        if self._given_up:
            for array, content in self._saved.values():
                array[...] = content
            return None

        cycles = operations = memory_bytes = 0
        turns = 1
        for level, steps in zip(self._levels, ranges, strict=True):
            turns *= len(steps)
            cycles += turns * (level.cost.cycles + 1)
            operations += turns * level.cost.operations
            memory_bytes += turns * level.cost.memory_bytes
        return Cost(cycles, operations, memory_bytes)

    def _compile(self, operations: list[Scalar]) -> list[Action]:
        uses = Counter(register for operation in operations for register in _operands(operation))
        only_use = {
            op.out: op for op in operations if isinstance(op, Binary | Load) and uses[op.out] == 1
        }
        actions: dict[int, Action] = {}
        for operation in operations:
            if isinstance(operation, Load):
                actions[id(operation)] = functools.partial(self._load, operation)
            elif not isinstance(operation, Store):
                actions[id(operation)] = arithmetic(operation, self._registers)
            elif found := _reduction(operation, only_use):
                load, combine = found
                del actions[id(load)], actions[id(combine)]
                term = combine.right if combine.left == load.out else combine.left
                ufunc = REDUCTIONS[combine.operator]
                actions[id(operation)] = functools.partial(self._store, operation, term, ufunc)
            else:
                store = functools.partial(self._store, operation, operation.value, None)
                actions[id(operation)] = store
        return list(actions.values())

    def _locate(self, operation: Load | Store) -> tuple[NDArray[Any], Any]:
        array = self._registers[operation.array]
        indices = [self._registers[register] for register in operation.indices]
        return array, np.ravel_multi_index(indices, array.shape)

    def _load(self, operation: Load) -> None:
        array, places = self._locate(operation)
        self._accesses.append(_Access(array, places, writes=False, reduces=False))
        self._registers[operation.out] = array.reshape(-1)[places]

    def _store(self, operation: Store, value: int, reduction: np.ufunc | None) -> None:
        array, places = self._locate(operation)
        if not places.ndim:
            places = np.full(self._iterations, places)
        self._accesses.append(_Access(array, places, writes=True, reduces=reduction is not None))
        if id(array) not in self._saved:
            self._saved[id(array)] = (array, array.copy())
        if reduction:
            reduction.at(array.reshape(-1), places, self._registers[value])
        else:
            array.reshape(-1)[places] = self._registers[value]

    def _independent(self, array: NDArray[Any]) -> bool:
        """Whether each element that is written is touched by one iteration only."""
        accesses = [access for access in self._accesses if access.array is array]
        if len(accesses) == 1:  # NumPy stores and reduces in the order of the iterations
            return True
        if any(access.reduces for access in accesses[1:]):  # its load was moved to its store
            return False
        iteration = np.arange(self._iterations)
        writer = np.full(array.size, -1)
        for access in accesses:
            if access.writes:
                writer[access.places] = iteration
        return all(
            np.all((writer[access.places] == iteration) | (writer[access.places] < 0))
            for access in accesses
        )


def _reduction(store: Store, only_use: dict[int, Binary | Load]) -> tuple[Load, Binary] | None:
    """The other two operations of `a[i] = a[i] + x`, or the like, if nothing else needs them."""
    combine = only_use.get(store.value)
    if isinstance(combine, Binary) and combine.operator in REDUCTIONS:
        for operand in (combine.left, combine.right):
            load = only_use.get(operand)
            if isinstance(load, Load) and (load.array, load.indices) == (
                store.array,
                store.indices,
            ):
                return load, combine
    return None
