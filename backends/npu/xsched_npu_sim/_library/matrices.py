"""Kernels that add a product of matrices to a third."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._library.arrays import product, store, widened
from xsched_npu_sim._library.costs import per_product

Shape = tuple[int, int, int]

MAC_SHAPES: dict[str, dict[str, Shape]] = {
    "npu1": {"int8": (4, 8, 8), "int16": (4, 4, 4), "bfloat16": (4, 8, 4)},
    "npu2": {"int8": (8, 8, 8), "int16": (4, 4, 8), "bfloat16": (4, 8, 8)},
}
"""The (r, s, t) of the matrix instruction, by generation and input type."""
BLOCK_FLOAT_SHAPE: Shape = (8, 8, 8)
NO_BLOCKS: Shape = (1, 1, 1)

_TYPES = ("i8", "i16", "i32", "bf16", "f32")


@dataclass(frozen=True)
class Matmul:
    """C += A B. Each lies in memory as row-major blocks, of r by s, s by t and r by t."""

    sizes: Shape | None = None
    """M, K and N. None takes them from the objects' shapes."""
    blocks: Shape | None = None
    """None is the matrix instruction's."""
    b_transposed: bool = False
    c_transposed: bool = False
    block_float: bool = False

    def __call__(self, a: Any, b: Any, c: Any) -> None:
        m, k, n = self._sizes(a, b)
        r, s, t = self.blocks or MAC_SHAPES[builder.current().design.generation][a.dtype.name]
        left = _in_blocks(a, m, k, r, s, transposed=False).reshape(m, k)
        right = _in_blocks(b, k, n, s, t, transposed=self.b_transposed).reshape(k, n)
        if self.block_float:
            left, right = _as_block_floats(left), _as_block_floats(right.T).T
        result = _in_blocks(c, m, n, r, t, transposed=self.c_transposed)
        store(result, widened(result) + product(left, right).reshape(result.shape))

    def _sizes(self, a: Any, b: Any) -> Shape:
        return self.sizes or (a.shape[0], b.shape[0], b.size // b.shape[0])

    def defined(self) -> Definition:
        def macs(a: Any, b: Any, c: Any) -> int:
            return int(a.size * self._sizes(a, b)[2])

        return per_product(self, macs, scalar=self.blocks == NO_BLOCKS)


def _in_blocks(
    memory: Any, rows: int, columns: int, height: int, width: int, *, transposed: bool
) -> Any:
    """Return a view with the axes: row of blocks, row in it, column of blocks, column in it."""
    if transposed:
        return _in_blocks(memory, columns, rows, width, height, transposed=False).transpose(
            2, 3, 0, 1
        )
    return memory.reshape(rows // height, columns // width, height, width).swapaxes(1, 2)


def _as_block_floats(matrix: Any) -> Any:
    """Round each 8 neighbours in a row to 8-bit mantissas that share an exponent."""
    blocks = widened(matrix).reshape(-1, 8)
    _, exponents = np.frexp(abs(blocks).max(axis=1, keepdims=True))
    mantissas = np.rint(np.ldexp(blocks, 7 - exponents))
    return np.ldexp(mantissas, exponents - 7).reshape(matrix.shape)


def matvec(rows: int, columns: int, *, vectorized: bool) -> Definition:
    """Define c += A b. For the vector unit, A lies as pairs of columns, one pair after another."""

    def kernel(a: Any, b: Any, c: Any) -> None:
        matrix = a.reshape(columns // 2, rows, 2).swapaxes(0, 1) if vectorized else a
        total = product(matrix.reshape(rows, columns), b.reshape(-1))
        store(c, c + total.reshape(c.shape))

    return per_product(kernel, lambda *_: rows * columns, scalar=not vectorized)


KERNELS = {
    "matmul": per_product(Matmul(blocks=NO_BLOCKS), lambda a, b, c: a.size * b.shape[-1]),
    **{
        f"matmul_scalar_{a}_{c}": Matmul(blocks=NO_BLOCKS).defined() for a in _TYPES for c in _TYPES
    },
    **{
        f"matmul_{a}_{c}{suffix}": Matmul(b_transposed=bool(suffix)).defined()
        for a in ("i8", "i16", "bf16")
        for c in _TYPES
        for suffix in ("", "_b_col_maj")
    },
}
