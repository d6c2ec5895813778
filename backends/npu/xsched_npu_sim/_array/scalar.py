"""A core's scalar operations, as functions over its registers, and what they cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from xsched_npu_sim._design import DTYPES, INDEX, Binary, Cast, Load, Scalar, Select, Store
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._operators import BINARY

Registers = list[Any]
Action = Callable[[], None]


class Cost(NamedTuple):
    cycles: int
    operations: int
    memory_bytes: int


def cost_of(operations: Sequence[Scalar]) -> Cost:
    """A cycle each. Arithmetic on indices takes time, but is not counted as work."""
    return Cost(
        sum(not isinstance(operation, Cast) for operation in operations),
        sum(isinstance(op, Binary) and op.dtype != INDEX for op in operations),
        sum(DTYPES[op.dtype].itemsize for op in operations if isinstance(op, Load | Store)),
    )


def arithmetic(operation: Binary | Cast | Select, registers: Registers) -> Action:
    """The action works whether the registers hold scalars, or a value for each iteration."""
    out = operation.out
    if isinstance(operation, Binary):
        function, left, right = BINARY[operation.operator], operation.left, operation.right

        def binary() -> None:
            registers[out] = function(registers[left], registers[right])

        return binary
    if isinstance(operation, Cast):
        source, dtype = operation.source, DTYPES[operation.dtype]

        def cast() -> None:
            registers[out] = np.asarray(registers[source]).astype(dtype)[()]

        return cast
    operands = (operation.condition, operation.chosen, operation.otherwise)

    def select() -> None:
        condition, chosen, otherwise = (registers[operand] for operand in operands)
        registers[out] = np.where(condition, chosen, otherwise)[()]

    return select


def _outside(operation: Load | Store, registers: Registers) -> NpuError:
    index = [int(registers[register]) for register in operation.indices]
    shape = list(registers[operation.array].shape)
    return NpuError(f"{operation.where}: the index {index} is outside an object of shape {shape}")


def scalar_action(operation: Scalar, registers: Registers) -> Action:
    if not isinstance(operation, Load | Store):
        return arithmetic(operation, registers)
    access, array, indices = operation, operation.array, operation.indices

    def index_of_vector() -> Any:
        index = registers[indices[0]]
        if 0 <= index < len(registers[array]):
            return index
        raise _outside(access, registers)

    def index_of_matrix() -> Any:
        index = tuple([registers[register] for register in indices])
        for place, size in zip(index, registers[array].shape, strict=True):
            if not 0 <= place < size:
                raise _outside(access, registers)
        return index

    checked_index = index_of_vector if len(indices) == 1 else index_of_matrix
    register = operation.out if isinstance(operation, Load) else operation.value

    def load() -> None:
        registers[register] = registers[array][checked_index()]

    def store() -> None:
        registers[array][checked_index()] = registers[register]

    return load if isinstance(operation, Load) else store
