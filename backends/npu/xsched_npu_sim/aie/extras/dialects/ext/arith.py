"""A core's arithmetic, spelt as calls."""

from __future__ import annotations

import functools
from typing import Any

from xsched_npu_sim._compiler import cores
from xsched_npu_sim._compiler.cores import Value
from xsched_npu_sim._compiler.source import dtype_name
from xsched_npu_sim._design import INDEX, Select


def _binary(operator: str, left: Any, right: Any) -> Value:
    return cores.current().binary(operator, left, right)


addi = addf = functools.partial(_binary, "add")
subi = subf = functools.partial(_binary, "sub")
muli = mulf = functools.partial(_binary, "mul")
divsi = divf = functools.partial(_binary, "truediv")
remsi = functools.partial(_binary, "mod")
andi, ori, xori = (functools.partial(_binary, name) for name in ("and", "or", "xor"))
shli, shrsi = (functools.partial(_binary, name) for name in ("lshift", "rshift"))
minsi = minimumf = functools.partial(_binary, "min")
maxsi = maximumf = functools.partial(_binary, "max")


def constant(value: float, type: Any = None, index: bool = False) -> Value:
    if type is None:
        type = INDEX if index else "float32" if isinstance(value, float) else "int32"
    return cores.current().value(value, dtype_name(type))


def index_cast(value: Any, *, to: Any = INDEX) -> Value:
    return cores.current().value(value, dtype_name(to))


def _convert(type: Any, value: Any) -> Value:
    return index_cast(value, to=type)


extsi = extf = trunci = truncf = sitofp = fptosi = _convert


def select(condition: Any, chosen: Any, otherwise: Any) -> Value:
    core = cores.current()
    test, (first, second) = core.value(condition, "bool"), core.unify(chosen, otherwise)
    out = core.new_value(first.dtype)
    core.add(Select(out.register, test.register, first.register, second.register))
    return out
