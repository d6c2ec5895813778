"""Kernels on vectors, and what the activation functions should give."""

from __future__ import annotations

from typing import Any

import numpy as np

from xsched_npu_sim._library import elementwise
from xsched_npu_sim.aie.iron.kernels._shipped import (
    FIXED_TILE,
    Shipped,
    array,
    fixed_tile,
    one_of,
    unit,
)


def passthrough(tile_size: int = 4096, dtype: Any = np.int32) -> Shipped:
    tile = array(tile_size, one_of(dtype, ("uint8", "int16", "int32")))
    return Shipped("passThroughLine", [tile, tile, np.int32])


def scale(
    tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True, use_chess: bool = False
) -> Shipped:
    tile = array(tile_size, one_of(dtype, ("int16", "int32")))
    types = [tile, tile, array(1, np.int32), np.int32]
    return Shipped(f"vector_scalar_mul_{unit(vectorized)}", types)


def add(tile_size: int = FIXED_TILE, dtype: Any = "bfloat16", vectorized: bool = True) -> Shipped:
    return _of_two("add", tile_size, dtype, vectorized)


def mul(tile_size: int = FIXED_TILE, dtype: Any = "bfloat16", vectorized: bool = True) -> Shipped:
    return _of_two("mul", tile_size, dtype, vectorized)


def _of_two(operation: str, tile_size: int, dtype: Any, vectorized: bool) -> Shipped:
    tile = fixed_tile(tile_size)
    one_of(dtype, ("bfloat16",))
    return Shipped(f"eltwise_{operation}_bf16_{unit(vectorized)}", [tile] * 3)


def reduce_add(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Shipped:
    return _reduction(f"reduce_add_{unit(vectorized)}", tile_size, one_of(dtype, ("int32",)))


def reduce_min(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Shipped:
    return _reduction(f"reduce_min_{unit(vectorized)}", tile_size, one_of(dtype, ("int32",)))


_RESULTS = {"int32": ("", 1), "bfloat16": ("_bfloat16", 2)}
"""The end of a reduction's name, and the elements of its result, which fills a 32-bit word."""


def reduce_max(tile_size: int = 1024, dtype: Any = np.int32, vectorized: bool = True) -> Shipped:
    return _reduction(f"reduce_max_{unit(vectorized)}", tile_size, one_of(dtype, _RESULTS))


def _reduction(name: str, tile_size: int, dtype: str) -> Shipped:
    suffix, size = _RESULTS[dtype]
    return Shipped(name + suffix, [array(tile_size, dtype), array(size, dtype), np.int32])


def compute_max(dtype: Any = np.int32) -> Shipped:
    """Return the kernel that gives the greater of two results of `reduce_max`."""
    suffix, size = _RESULTS[one_of(dtype, _RESULTS)]
    return Shipped(f"compute_max{suffix}", [array(size, dtype)] * 3)


def relu(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("bf16_relu", [fixed_tile(tile_size)] * 2)


def silu(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("silu_bf16", [fixed_tile(tile_size)] * 2)


def gelu(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("gelu_bf16", [fixed_tile(tile_size)] * 2)


def bf16_exp(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("exp_bf16_1024", [fixed_tile(tile_size)] * 2)


def swiglu(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("swiglu_bf16", [fixed_tile(tile_size)] * 4)


def softmax(tile_size: int = FIXED_TILE) -> Shipped:
    return Shipped("softmax_bf16", [*[fixed_tile(tile_size)] * 2, np.int32])


def _in_float32(function: Any, x: Any) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return function(x.astype(np.float32)).astype(x.dtype)


def relu_ref(x: Any) -> Any:
    return _in_float32(elementwise.relu, x)


def silu_ref(x: Any) -> Any:
    return _in_float32(elementwise.silu, x)


def gelu_ref(x: Any) -> Any:
    return _in_float32(elementwise.gelu, x)


def bf16_exp_ref(x: Any) -> Any:
    return _in_float32(np.exp, x)


def softmax_ref(x: Any, *, tile_size: int = FIXED_TILE) -> Any:
    return _in_float32(elementwise.softmax, x.reshape(-1, tile_size)).reshape(x.shape)
