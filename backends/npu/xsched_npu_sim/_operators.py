"""What a core computes with: scalar operators, and the NumPy calls that a kernel may make.

A design names these and can run nothing else, so no code of a client's reaches the device.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from xsched_npu_sim._design import DTYPES, Data, Dtype, Items, Result, Routine, Step, Term


def _divide(left: Any, right: Any) -> Any:
    """Integers round towards zero, as in MLIR and C."""
    if np.result_type(left).kind in "iu":
        return np.floor_divide(left - np.fmod(left, right), right)
    return left / right


# Each works on NumPy scalars and on arrays, so a loop gives the same bits run either way.
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
BINARY: dict[str, Callable[[Any, Any], Any]] = {
    **COMPARISONS,
    **{
        name.rstrip("_"): getattr(operator, name)
        for name in ("add", "sub", "mul", "and_", "or_", "xor")
    },
    "lshift": np.left_shift,
    "rshift": np.right_shift,
    "floordiv": np.floor_divide,
    "truediv": _divide,
    "mod": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
}
REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
}

ARRAY_METHODS = (
    "all", "any", "argmax", "argmin", "argsort", "astype", "clip", "copy", "cumprod", "cumsum",
    "dot", "fill", "flatten", "max", "mean", "min", "prod", "ravel", "repeat", "reshape", "round",
    "sort", "squeeze", "std", "sum", "swapaxes", "take", "transpose", "var", "view",
)  # fmt: skip
_ARRAY_FUNCTIONS = (
    "arange", "array", "asarray", "empty", "eye", "full", "ones", "zeros",  # given like=
    "all", "amax", "amin", "any", "append", "argmax", "argmin", "argsort", "around", "array_split",
    "astype", "average", "bincount", "broadcast_to", "choose", "clip", "concatenate", "convolve",
    "copy", "copyto", "correlate", "count_nonzero", "cumprod", "cumsum", "diag", "diff", "dot",
    "einsum", "empty_like", "expand_dims", "flip", "fliplr", "flipud", "full_like", "hstack",
    "inner", "interp", "kron", "max", "mean", "median", "min", "moveaxis", "nan_to_num",
    "ones_like", "outer", "pad", "prod", "ravel", "repeat", "reshape", "roll", "rot90", "round",
    "searchsorted", "select", "sort", "split", "squeeze", "stack", "std", "sum", "swapaxes", "take",
    "take_along_axis", "tensordot", "tile", "trace", "transpose", "tril", "triu", "var", "vdot",
    "vstack", "where", "zeros_like",
)  # fmt: skip


def _method(name: str, array: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(array, name)(*arguments, **keywords)


NUMPY_CALLS: dict[str, Callable[..., Any]] = {
    "getitem": operator.getitem,
    "setitem": operator.setitem,
    "sliding_window_view": np.lib.stride_tricks.sliding_window_view,
    "norm": np.linalg.norm,
    **{name: getattr(np, name) for name in _ARRAY_FUNCTIONS if hasattr(np, name)},
    **{f"ndarray.{name}": functools.partial(_method, name) for name in ARRAY_METHODS},
    **{
        f"{ufunc.__name__}.{method}": getattr(ufunc, method)
        for ufunc in vars(np).values()
        if isinstance(ufunc, np.ufunc)
        for method in ("__call__", "reduce", "accumulate", "outer", "at")
    },
}

_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "tuple": tuple,
    "list": list,
    "slice": lambda items: slice(*items),
    "ellipsis": lambda _: ...,
}


def evaluate(term: Term, results: Sequence[Any]) -> Any:
    if isinstance(term, Result):
        return results[term.number]
    if isinstance(term, Items):
        return _CONTAINERS[term.kind]([evaluate(item, results) for item in term.items])
    if isinstance(term, Dtype):
        return DTYPES[term.name]
    if isinstance(term, Data):
        return np.frombuffer(term.content, DTYPES[term.type.dtype]).reshape(term.type.shape)[()]
    return term


def run_step(step: Step, results: Sequence[Any]) -> Any:
    arguments = [evaluate(term, results) for term in step.arguments]
    keywords = {name: evaluate(term, results) for name, term in step.keywords.items()}
    return NUMPY_CALLS[step.function](*arguments, **keywords)


def run_routine(routine: Routine, arguments: Sequence[Any]) -> tuple[int, int, int]:
    """Run a kernel, and return its cycles, operations and vector instructions."""
    results = list(arguments)
    for step in routine.steps:
        results.append(run_step(step, results))
    cycles, operations, vectors = (
        max(0, int(evaluate(term, results)))
        for term in (routine.cycles, routine.operations, routine.vector_instructions)
    )
    return max(cycles, 1), operations, vectors
