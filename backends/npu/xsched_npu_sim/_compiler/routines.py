"""Traces an external kernel's NumPy function into a list of named NumPy calls."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from xsched_npu_sim._compiler.source import dtype_name, mistake
from xsched_npu_sim._design import (
    DTYPES,
    ArrayType,
    Data,
    Dtype,
    DtypeName,
    Items,
    Result,
    Routine,
    Step,
    Term,
)
from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._operators import ARRAY_METHODS, NUMPY_CALLS, run_step

MAX_STEPS = 100_000

Amount = int | Callable[..., Any]
Parameter = ArrayType | DtypeName | int | float
"""An array, a scalar that the core computes, or a constant."""


class Definition(NamedTuple):
    function: Callable[..., None]
    cycles: Amount
    operations: Amount
    vector_instructions: Amount
    own: bool = False
    """The user bound it, and so chose it over any C++."""


class _Tape:
    """The calls so far, and what each gave on sample data, which is how shapes are known."""

    def __init__(self, arguments: Sequence[Any]) -> None:
        self.steps: list[Step] = []
        self.samples = list(arguments)

    def record(self, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if name not in NUMPY_CALLS:
            raise mistake(f"a kernel cannot call NumPy's {name}")
        if len(self.steps) >= MAX_STEPS:
            raise mistake(f"a kernel makes at most {MAX_STEPS} NumPy calls: work on whole arrays")
        step = Step(name, [_term(a) for a in arguments], {k: _term(v) for k, v in keywords.items()})
        sample = run_step(step, self.samples)
        self.steps.append(step)
        self.samples.append(sample)
        index = arguments[1] if name == "getitem" else None
        varies = any(item.varies for item in _traced_in(arguments)) or _shape_varies(index)
        result = Traced(self, len(self.samples) - 1, varies=varies)
        if isinstance(sample, tuple | list):
            return type(sample)(result[number] for number in range(len(sample)))
        return None if sample is None else result


def _traced_in(item: Any) -> Iterator[Traced]:
    if isinstance(item, Traced):
        yield item
    elif isinstance(item, slice):
        yield from _traced_in((item.start, item.stop, item.step))
    elif isinstance(item, tuple | list):
        for part in item:
            yield from _traced_in(part)


def _shape_varies(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return any(
        isinstance(part, slice) or traced.dtype == bool
        for part in parts
        for traced in _traced_in(part)
    )


def _term(item: Any) -> Term:
    if isinstance(item, Traced):
        return Result(item.number)
    if isinstance(item, np.ndarray | np.generic):
        return Data(ArrayType(item.shape, dtype_name(item.dtype)), item.tobytes())
    if item is None or isinstance(item, bool | int | float | str):
        return item
    if isinstance(item, slice):
        return Items("slice", [_term(part) for part in (item.start, item.stop, item.step)])
    if isinstance(item, tuple | list | range):
        return Items("tuple" if isinstance(item, tuple) else "list", [_term(p) for p in item])
    if item is Ellipsis:
        return Items("ellipsis", [])
    if isinstance(item, np.dtype | type):
        return Dtype(dtype_name(item))
    raise mistake(f"a kernel cannot pass a {type(item).__name__} to NumPy")


class Traced(NDArrayOperatorsMixin):
    """What a kernel's function gets in place of an array, or of a scalar from the core."""

    def __init__(self, tape: _Tape, number: int, *, varies: bool = False) -> None:
        self._tape = tape
        self.number = number
        self.varies = varies

    def __getattr__(self, name: str) -> Any:
        sample = self._tape.samples[self.number]
        if name in ARRAY_METHODS:
            return functools.partial(self._call_method, name)
        if name in ("shape", "size", "nbytes") and self.varies and np.ndim(sample):
            raise mistake(f"the {name} of this array is not known until the kernel runs")
        if name in ("shape", "size", "nbytes", "ndim", "dtype", "itemsize"):
            return getattr(np.asarray(sample), name)
        if name == "T":
            return self.transpose()
        raise AttributeError(f"a kernel's arrays have no {name}")

    def _call_method(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        return self._tape.record(f"ndarray.{name}", (self, *arguments), keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = f"{ufunc.__name__}.{method}"
        out = keywords.get("out", (None,))[0]
        if out is None or (isinstance(out, Traced) and out.ndim):
            return self._tape.record(name, inputs, keywords)
        # `total += x` cannot change a scalar or a constant in place, so the name gets a new value.
        del keywords["out"]
        return self._tape.record(name, inputs, keywords).astype(out.dtype)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        if function in (np.shape, np.size, np.ndim) and len(arguments) == 1:
            return getattr(self, function.__name__)
        return self._tape.record(function.__name__, arguments, keywords)

    def __getitem__(self, index: Any) -> Any:
        return self._tape.record("getitem", (self, index), {})

    def __setitem__(self, index: Any, value: Any) -> None:
        self._tape.record("setitem", (self, index, value), {})

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def _no_value(self, *_: Any, **__: Any) -> NoReturn:
        raise mistake(
            "a kernel is traced at build time, when its data has no values yet: use np.where for "
            "`if`, .astype for int() or np.asarray, and make tables and scratch arrays as in "
            "np.array(table, like=argument) and np.zeros(shape, dtype, like=argument)"
        )

    __bool__ = __int__ = __float__ = __index__ = __array__ = _no_value


def _samples(parameters: Sequence[Parameter]) -> list[Any]:
    random = np.random.default_rng(0)
    samples: list[Any] = []
    for parameter in parameters:
        if isinstance(parameter, ArrayType):
            samples.append(random.integers(1, 4, parameter.shape).astype(DTYPES[parameter.dtype]))
        else:
            samples.append(DTYPES[parameter].type(1) if isinstance(parameter, str) else parameter)
    return samples


def trace_routine(name: str, definition: Definition, parameters: Sequence[Parameter]) -> Routine:
    tape = _Tape(_samples(parameters))
    arguments = [
        parameter if isinstance(parameter, int | float) else Traced(tape, number)
        for number, parameter in enumerate(parameters)
    ]
    plain = _samples(parameters)
    try:
        with np.errstate(all="ignore"):
            returned: object = definition.function(*plain)
            definition.function(*arguments)
            costs = [_term(a(*arguments) if callable(a) else a) for a in definition[1:4]]
    except NpuError:
        raise
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        described = ", ".join(map(str, parameters))
        raise mistake(f"the kernel {name} fails on ({described}): {error}") from error
    if returned is not None:
        raise mistake(f"the kernel {name} returns a value: write to an argument, as `out[:] = x`")
    for expected, traced in zip(plain, tape.samples, strict=False):
        if isinstance(expected, np.ndarray) and expected.tobytes() != traced.tobytes():
            raise mistake(
                f"the kernel {name} cannot be traced: it keeps state between calls, or writes to "
                "an array that is not derived from its arguments (pass like=argument)"
            )
    return Routine(name, tape.steps, *costs)
