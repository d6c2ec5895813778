"""Kernels on vectors: copies, arithmetic, reductions and activation functions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xsched_npu_sim._compiler.routines import Definition
from xsched_npu_sim._library.arrays import first, store, widened
from xsched_npu_sim._library.costs import per_element


def relu(x: Any) -> Any:
    return np.maximum(x, 0)


def silu(x: Any) -> Any:
    return x / (1 + np.exp(-x))


def gelu(x: Any) -> Any:
    """Return the usual approximation by tanh."""
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _swiglu(x: Any, linear_weights: Any, gate_weights: Any) -> Any:
    return x * linear_weights * silu(x * gate_weights)


def _applying(function: Callable[..., Any]) -> Callable[..., None]:
    """Return a kernel whose last argument gets the function of the others."""

    def kernel(*arrays: Any) -> None:
        *sources, out = (array.reshape(-1) for array in arrays)
        store(out, function(*map(widened, sources)))

    return kernel


def _softmax(source: Any, out: Any, count: Any) -> None:
    store(first(out, count), softmax(widened(first(source, count))))


def _pass_through(source: Any, out: Any, width: Any = None, height: Any = 1) -> None:
    count = source.size if width is None else width * height
    first(out, count)[:] = first(source, count)


def _scale(source: Any, out: Any, factor: Any, count: Any) -> None:
    factor = factor.reshape(-1)[0] if np.ndim(factor) else factor
    first(out, count)[:] = first(source, count) * factor


def _reduce(ufunc: np.ufunc, source: Any, out: Any, count: Any) -> None:
    first(out, 1)[:] = ufunc.reduce(first(source, count), keepdims=True)


def _greater(left: Any, right: Any, out: Any) -> None:
    first(out, 1)[:] = np.maximum(first(left, 1), first(right, 1))


def _zero(out: Any) -> None:
    out[...] = 0


def _named(names: str, function: Callable[..., None], **cost: Any) -> dict[str, Definition]:
    """Define the kernel under each name. A * in one stands for both "scalar" and "vector"."""
    spelt = {name.replace("*", unit) for name in names.split() for unit in ("scalar", "vector")}
    return {
        name: per_element(function, scalar="_scalar" in name.removeprefix("vector_scalar"), **cost)
        for name in spelt
    }


_ZEROS = " ".join(
    f"zero_{unit}{type}"
    for unit in ("", "scalar_", "vectorized_")
    for type in ("i8", "i16", "i32", "bf16", "f32")
)

KERNELS = {
    **_named("passthrough passThroughLine passThroughTile", _pass_through, operations_each=0),
    **_named(f"zero {_ZEROS}", _zero, operations_each=0),
    **_named(
        "scale vector_scalar_mul_aie vector_scalar_mul_* vector_scalar_mul_aie_* "
        "vector_scalar_mul_int16_* vector_scalar_mul_int32_*",
        _scale,
        elements=lambda source, out, factor, count: count,
    ),
    **_named("add eltwise_add_bf16_*", _applying(np.add)),
    **_named("mul eltwise_mul_bf16_*", _applying(np.multiply)),
    **_named("relu bf16_relu", _applying(relu)),
    **_named("exp_bf16_1024", _applying(np.exp), operations_each=2),
    **_named("silu_bf16", _applying(silu), operations_each=5),
    **_named("gelu_bf16", _applying(gelu), operations_each=9),
    **_named("swiglu_bf16", _applying(_swiglu), operations_each=8),
    **_named("softmax_bf16", _softmax, operations_each=4),
    **_named("reduce_add_*", functools.partial(_reduce, np.add)),
    **_named("reduce_min_*", functools.partial(_reduce, np.minimum)),
    **_named("reduce_max_* reduce_max_*_bfloat16", functools.partial(_reduce, np.maximum)),
    **_named("compute_max compute_max_bfloat16", _greater, elements=lambda *_: 1),
}
