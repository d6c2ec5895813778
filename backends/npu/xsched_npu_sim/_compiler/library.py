"""The shipped kernels, under the names and with the data layouts of mlir-aie's aie_kernels.

Their costs follow one measurement: scaling 1,024 int16 took 32 vector instructions and 72 cycles.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._hardware import GENERATIONS, MAC_SLOWDOWN

VECTOR_BYTES = 64
SETUP_CYCLES = 8
SCALAR_CYCLES_PER_ELEMENT = 4

DEFINITIONS: dict[str, Definition] = {}

_TYPES = ("i8", "i16", "i32", "bf16", "f32")
# The (r, s, t) of the matrix instruction, by generation and input type.
_MAC_SHAPES = {
    "npu1": {"int8": (4, 8, 8), "int16": (4, 4, 4), "bfloat16": (4, 8, 4)},
    "npu2": {"int8": (8, 8, 8), "int16": (4, 4, 8), "bfloat16": (4, 8, 8)},
}


def _define(
    names: Iterable[str],
    function: Callable[..., None],
    operations: Callable[..., Any],
    vectors: Callable[..., Any],
    scalar_steps: Callable[..., Any],
    cycles_per_vector: int,
) -> None:
    for name in names:
        if name.endswith("scalar") or name.startswith(("zero_scalar", "matmul_scalar")):
            cycles = functools.partial(_cycles, scalar_steps, SCALAR_CYCLES_PER_ELEMENT)
            DEFINITIONS[name] = Definition(function, cycles, operations, 0)
        else:
            cycles = functools.partial(_cycles, vectors, cycles_per_vector)
            DEFINITIONS[name] = Definition(function, cycles, operations, vectors)


def _cycles(steps: Callable[..., Any], each: int, *arguments: Any) -> Any:
    return SETUP_CYCLES + each * steps(*arguments)


def _elementwise(
    names: Iterable[str],
    function: Callable[..., None],
    elements: Callable[..., Any] = lambda first, *_: first.size,
    operations_each: int = 1,
) -> None:
    def vectors(*arguments: Any) -> Any:
        return -(-elements(*arguments) * arguments[0].itemsize // VECTOR_BYTES)

    def operations(*arguments: Any) -> Any:
        return operations_each * elements(*arguments)

    _define(names, function, operations, vectors, elements, cycles_per_vector=2)


def _multiplying(
    names: Iterable[str], function: Callable[..., None], macs: Callable[..., Any]
) -> None:
    def vectors(*arguments: Any) -> Any:
        peak = GENERATIONS[builder.current().design.generation].int8_macs_per_core
        return -(-macs(*arguments) * MAC_SLOWDOWN.get(arguments[0].dtype.name, 16) // peak)

    def operations(*arguments: Any) -> Any:
        return 2 * macs(*arguments)

    _define(names, function, operations, vectors, macs, cycles_per_vector=1)


def _first(array: Any, count: Any) -> Any:
    if isinstance(count, int) and count > array.size:
        raise ValueError(f"it is asked for {count} elements, and the object has {array.size}")
    return array.reshape(-1)[:count]


def _pass_through(source: Any, out: Any, width: Any = None, height: Any = 1) -> None:
    count = source.size if width is None else width * height
    _first(out, count)[:] = _first(source, count)


def _scale(source: Any, out: Any, factor: Any, count: Any) -> None:
    factor = factor.reshape(-1)[0] if np.ndim(factor) else factor
    _first(out, count)[:] = _first(source, count) * factor


def _combine(ufunc: np.ufunc, left: Any, right: Any, out: Any) -> None:
    out.reshape(-1)[:] = ufunc(left.reshape(-1), right.reshape(-1))


def _relu(source: Any, out: Any) -> None:
    out.reshape(-1)[:] = np.maximum(source.reshape(-1), 0)


def _reduce(ufunc: np.ufunc, source: Any, out: Any, count: Any) -> None:
    out.reshape(-1)[:1] = ufunc.reduce(_first(source, count), keepdims=True)


def _zero(out: Any) -> None:
    out[...] = 0


def _product(left: Any, right: Any) -> Any:
    """At the accumulator's width. Doubles are exact for 16-bit integers, and far faster."""
    if left.dtype.kind not in "iu":
        return left.astype(np.float32) @ right.astype(np.float32)
    wide = np.float64 if max(left.itemsize, right.itemsize) <= 2 else np.int64
    return (left.astype(wide) @ right.astype(wide)).astype(np.int64)


def _matmul(a: Any, b: Any, c: Any) -> None:
    c[...] = c + _product(a, b)


def _tiled_matmul(a: Any, b: Any, c: Any, *, b_transposed: bool = False) -> None:
    """Each matrix lies in memory as row-major tiles, of r by s, s by t and r by t."""
    r, s, t = _MAC_SHAPES[builder.current().design.generation][a.dtype.name]

    def untiled(matrix: Any, height: int, width: int) -> Any:
        rows, columns = matrix.shape
        return matrix.reshape(rows // height, columns // width, height, width).swapaxes(1, 2)

    if b_transposed:
        right = untiled(b.reshape(b.shape[::-1]), t, s).reshape(b.shape[::-1]).T
    else:
        right = untiled(b, s, t).reshape(b.shape)
    product = _product(untiled(a, r, s).reshape(a.shape), right)
    tiles = untiled(c, r, t)
    tiles[...] = tiles + product.reshape(tiles.shape)


def _pixels(row: Any, width: int, channels: int) -> Any:
    """A row of an image, [C/8][X][8] in memory, as a view of shape [X][C/8][8]."""
    return _first(row, width * channels).reshape(channels // 8, width, 8).swapaxes(0, 1)


def _weights(weights: Any, inputs: int, outputs: int, size: int) -> Any:
    """[O/8][I/8][Y][X][I8][O8] in memory, as [Y][X][I][O]."""
    blocks = _first(weights, outputs * inputs * size * size)
    blocks = blocks.reshape(outputs // 8, inputs // 8, size, size, 8, 8)
    return blocks.transpose(2, 3, 1, 4, 0, 5).reshape(size, size, inputs, outputs)


def _store_scaled(sums: Any, out: Any, width: int, outputs: int, scale: Any) -> None:
    """Shift right, rounding halves up, and saturate."""
    rounded = (sums + (1 << scale >> 1)) >> scale
    limits = np.iinfo(out.dtype)
    _pixels(out, width, outputs)[...] = rounded.clip(limits.min, limits.max).reshape(width, -1, 8)


def _conv_1x1(
    row: Any, weights: Any, out: Any, width: int, inputs: int, outputs: int, scale: Any
) -> None:
    pixels = _pixels(row, width, inputs).reshape(width, inputs)
    sums = _product(pixels, _weights(weights, inputs, outputs, 1)[0, 0])
    _store_scaled(sums, out, width, outputs, scale)


def _conv_3x3(*arguments: Any) -> None:
    """`edge` is 0 on the image's top row, 1 inside it and 2 on its bottom row."""
    *rows, weights, out, width, inputs, outputs, _, _, edge, scale, first_output = arguments
    taps = _weights(weights, inputs, first_output + outputs, 3)[..., first_output:]
    sums = 0
    for y, row in enumerate(rows):
        padded = np.pad(_pixels(row, width, inputs).reshape(width, inputs), ((1, 1), (0, 0)))
        part = sum(_product(padded[x : x + width], taps[y, x]) for x in range(3))
        sums += part if y == 1 else part * (edge != y)
    _store_scaled(sums, out, width, outputs, scale)


def _both(*stems: str) -> list[str]:
    return [f"{stem}_{form}" for stem in stems for form in ("scalar", "vector")]


_elementwise(
    ["passthrough", "passThroughLine", "passThroughTile"], _pass_through, operations_each=0
)
_elementwise(
    [
        "scale",
        "vector_scalar_mul_aie",
        *_both("vector_scalar_mul", "vector_scalar_mul_aie"),
        *_both("vector_scalar_mul_int16", "vector_scalar_mul_int32"),
    ],
    _scale,
    lambda source, out, factor, count: count,
)
_elementwise(["add", *_both("eltwise_add_bf16")], functools.partial(_combine, np.add))
_elementwise(["mul", *_both("eltwise_mul_bf16")], functools.partial(_combine, np.multiply))
_elementwise(["relu", "bf16_relu"], _relu)
_elementwise(_both("reduce_add"), functools.partial(_reduce, np.add))
_elementwise(_both("reduce_max"), functools.partial(_reduce, np.maximum))
_elementwise(_both("reduce_min"), functools.partial(_reduce, np.minimum))
_elementwise(
    ["zero", *(f"zero_{form}{name}" for form in ("", "scalar_") for name in _TYPES)],
    _zero,
    operations_each=0,
)
_multiplying(
    ["matmul", *(f"matmul_scalar_{a}_{c}" for a in _TYPES for c in _TYPES)],
    _matmul,
    lambda a, b, c: a.size * b.shape[-1],
)
_multiplying(
    [f"matmul_{a}_{c}" for a in ("i8", "i16", "bf16") for c in _TYPES],
    _tiled_matmul,
    lambda a, b, c: a.size * b.shape[-1],
)
_multiplying(
    [f"matmul_{a}_{c}_b_col_maj" for a in ("i8", "i16", "bf16") for c in _TYPES],
    functools.partial(_tiled_matmul, b_transposed=True),
    lambda a, b, c: a.size * b.shape[-1],
)
_multiplying(
    ["conv2dk1_i8", "conv2dk1_ui8"],
    _conv_1x1,
    lambda row, weights, out, width, inputs, outputs, scale: width * inputs * outputs,
)
_multiplying(["conv2dk3_i8", "conv2dk3_ui8"], _conv_3x3, lambda *a: 9 * a[5] * a[6] * a[7])
