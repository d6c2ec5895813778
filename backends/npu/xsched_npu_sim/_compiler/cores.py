"""Traces a core's Python function into the design's operations.

The function runs once, on stand-ins that record what is done with them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np

from xsched_npu_sim import _design as design
from xsched_npu_sim._compiler import builder
from xsched_npu_sim._compiler.source import integer, mistake, where
from xsched_npu_sim._design import DTYPES, INDEX, MAX_REGISTERS, ArrayType, DtypeName, Operation
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import MAX_LOCK_VALUE, Tile
from xsched_npu_sim._operators import COMPARISONS

MAX_NESTING = 32
_BITWISE = ("and", "or", "xor", "lshift", "rshift")

Block = list[Operation]


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Value, other: Any) -> Value:
        return current().binary(name, *((other, self) if reflected else (self, other)))

    return method


class Value:
    """A scalar that the core computes when it runs."""

    __array_ufunc__ = None  # so that `np.int32(3) * value` comes here

    def __init__(self, register: int, dtype: DtypeName, block: Block) -> None:
        self.register = register
        self.dtype = dtype
        self.block = block
        self.constant: int | float | None = None
        self.limits: tuple[int, int] | None = None
        """The least and greatest that it is sure to take."""

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __lshift__, __rlshift__ = _operator("lshift"), _operator("lshift", reflected=True)
    __rshift__, __rrshift__ = _operator("rshift"), _operator("rshift", reflected=True)
    __and__ = __rand__ = _operator("and")
    __or__ = __ror__ = _operator("or")
    __xor__ = __rxor__ = _operator("xor")
    __eq__, __ne__ = _operator("eq"), _operator("ne")
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")

    def __neg__(self) -> Value:
        return current().binary("mul", self, -1)

    def __invert__(self) -> Value:
        return current().binary("xor", self, -1)

    def __abs__(self) -> Value:
        return current().binary("max", self, -self)

    def __bool__(self) -> NoReturn:
        raise mistake("Python cannot branch on what a core computes: use `with if_(condition):`")

    def __index__(self) -> NoReturn:
        raise mistake("Python needs a number here, and the core computes this one: use range_")


class Array:
    """An object in tile memory."""

    def __init__(self, register: int, type: ArrayType, block: Block) -> None:
        self.register = register
        self.type = type
        self.block = block
        self.shape = type.shape
        self.dtype = DTYPES[type.dtype]
        self.is_view = False

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Value:
        core = current()
        indices = core.indices(self, index)
        value = core.new_value(self.type.dtype)
        core.add(design.Load(value.register, self.register, indices, self.type.dtype, where()))
        return value

    def __setitem__(self, index: Any, value: Any) -> None:
        core = current()
        indices = core.indices(self, index)
        stored = core.value(value, self.type.dtype)
        core.add(design.Store(stored.register, self.register, indices, self.type.dtype, where()))


class CoreTracer:
    def __init__(self, program: design.Core, link_with: str) -> None:
        self.program = program
        self.link_with = link_with
        self.tile = program.tile
        self._blocks = [program.body]
        self._conditional = 0
        self._known: dict[Any, Value] = {}
        self._buffers: dict[int, Array] = {}

    def add(self, operation: Operation) -> None:
        self._blocks[-1].append(operation)

    def new_register(self) -> int:
        if self.program.registers + 1 >= MAX_REGISTERS:
            raise mistake("the program is too large: use range_, since Python's range is unrolled")
        self.program.registers += 1
        return self.program.registers - 1

    def new_value(self, dtype: DtypeName) -> Value:
        return Value(self.new_register(), dtype, self._blocks[-1])

    def _in_scope(self, item: Value | Array) -> bool:
        return any(item.block is block for block in self._blocks)

    def check_scope(self, item: Value | Array) -> None:
        if not self._in_scope(item):
            raise mistake(
                "this uses something from a loop, branch or core that has ended: "
                "keep what must outlast it in a buffer"
            )

    def value(self, item: Any, dtype: DtypeName | None = None) -> Value:
        """A number or a Value, as a Value of that type."""
        if not isinstance(item, Value):
            return self._constant(item, dtype)
        self.check_scope(item)
        if dtype in (None, item.dtype):
            return item
        if item.constant is not None:
            return self._constant(item.constant, dtype)
        cast = self.new_value(dtype)
        self.add(design.Cast(cast.register, item.register, dtype))
        return cast

    def _constant(self, number: Any, dtype: DtypeName | None) -> Value:
        array = np.asarray(number) if np.isscalar(number) else None
        if array is None or array.dtype.name not in design.DTYPE_NAMES:
            raise mistake(f"expected a number or an element, not {type(number).__name__}")
        if dtype is None:
            dtype = INDEX if array.dtype.kind in "iu" else "float32"
        integral = DTYPES[dtype].kind in "biu"
        if integral and not float(array).is_integer():
            raise mistake(f"{number} is not an integer, and is used as {dtype}")
        plain = (int if integral else float)(array.astype(DTYPES[dtype]))
        key = (dtype, repr(plain))
        if key not in self._known:
            value = self._known[key] = Value(self.new_register(), dtype, self.program.body)
            value.constant = plain
            value.limits = (plain, plain) if isinstance(plain, int) else None
            self.program.constants[value.register] = (dtype, plain)
        return self._known[key]

    def unify(self, *items: Any) -> list[Value]:
        """Numbers and indices take the type of the data that they meet."""
        names = [item.dtype for item in items if isinstance(item, Value)]
        data = {name for name in names if name != INDEX} or set(names)
        if len(data) > 1:
            floats = [name for name in data if DTYPES[name].kind not in "biu"]
            data = {max(floats or sorted(data), key=lambda name: DTYPES[name].itemsize)}
        return [self.value(item, next(iter(data), None)) for item in items]

    def binary(self, operator: str, left: Any, right: Any) -> Value:
        left, right = self.unify(left, right)
        if operator in _BITWISE and DTYPES[left.dtype].kind not in "biu":
            raise mistake(f"{operator} needs integers, not {left.dtype}")
        # Equal expressions share a register, which lets `a[i + 1] = a[i + 1] + x` be seen as a sum.
        key = (operator, left.register, right.register)
        if key not in self._known or not self._in_scope(self._known[key]):
            out = self._known[key] = self.new_value(
                "bool" if operator in COMPARISONS else left.dtype
            )
            self.add(
                design.Binary(out.register, operator, left.register, right.register, left.dtype)
            )
        return self._known[key]

    def indices(self, array: Array, index: Any) -> list[int]:
        self.check_scope(array)
        if array.is_view:  # loops that run all at once tell aliases apart by their identity
            raise mistake("only a kernel can use the elements of a view")
        if array.type.dtype in design.BLOCK_BYTES:
            raise mistake(f"only a C++ kernel can use the elements of a {array.type}")
        items = list(index) if isinstance(index, tuple | list) else [index]
        if len(items) != len(array.shape) or any(isinstance(item, slice) for item in items):
            raise mistake(f"a {array.type} takes {len(array.shape)} indices, and no slices")
        values = [self.value(item, INDEX) for item in items]
        for value, size in zip(values, array.shape, strict=True):
            for limit in value.limits if value.limits and not self._conditional else ():
                if not 0 <= limit < size:
                    raise mistake(f"the index {limit} is outside a {array.type}")
        return [value.register for value in values]

    def buffer(self, number: int) -> Array:
        buffer = builder.current().design.buffers[number]
        self.check_reach(buffer.tile, f"the buffer {buffer.name!r}")
        if number not in self._buffers:
            self._buffers[number] = Array(self.new_register(), buffer.type, self.program.body)
            self.program.buffers[self._buffers[number].register] = number
        return self._buffers[number]

    def array(self, item: Any) -> Array:
        """Return an object of a FIFO, or a buffer of either API level, as an Array."""
        array = self.buffer(item.number) if hasattr(item, "number") else item
        if not isinstance(array, Array):
            raise mistake(f"expected a buffer or an object of a FIFO, not {type(item).__name__}")
        self.check_scope(array)
        return array

    def view(self, whole: Array, first_byte: int, type: ArrayType) -> Array:
        if first_byte + type.nbytes > whole.type.nbytes:
            raise mistake(f"a {type} at byte {first_byte} is outside a {whole.type}")
        part = Array(self.new_register(), type, self._blocks[-1])
        part.is_view = True
        self.add(design.View(part.register, whole.register, first_byte, type))
        return part

    def check_reach(self, tile: Tile, what: str) -> None:
        if not self.tile.reaches(tile):
            raise mistake(
                f"{what} is on {tile}, and the core of {self.tile} reaches only its own memory "
                "and that of its north, south and west neighbours"
            )

    def _end(self, fifo: design.Fifo, *, produce: bool) -> int:
        for number, end in enumerate(fifo.ends):
            if end.tile == self.tile and (number == 0) == produce:
                return number
        role = "the producer" if produce else "a consumer"
        raise mistake(f"{self.tile} is not {role} of {fifo.name!r}")

    def acquire(self, fifo: design.Fifo, count: int, *, produce: bool) -> Any:
        end, count = self._end(fifo, produce=produce), integer(count, "the number of objects")
        if not 1 <= count <= MAX_LOCK_VALUE:
            raise mistake(f"cannot acquire {count} of {fifo.name!r}")
        type = fifo.seen_from(end).type
        objects = [Array(self.new_register(), type, self._blocks[-1]) for _ in range(count)]
        self.add(design.Acquire([item.register for item in objects], fifo.name, end, where()))
        return objects[0] if count == 1 else objects

    def release(self, fifo: design.Fifo, count: int, *, produce: bool) -> None:
        if integer(count, "the number of objects") < 1:
            raise mistake(f"cannot release {count} of {fifo.name!r}")
        self.add(design.Release(int(count), fifo.name, self._end(fifo, produce=produce), where()))

    def _enter(self, block: Block) -> None:
        if len(self._blocks) > MAX_NESTING:
            raise mistake(f"loops and branches nest at most {MAX_NESTING} deep")
        self._blocks.append(block)

    def _leave(self, block: Block, place: str) -> None:
        if self._blocks.pop() is not block:
            raise DesignError(place, "a range_ loop in here is left early, and a core has no break")

    def loop(self, start: Any, stop: Any, step: Any) -> Iterator[Value]:
        place = where()
        first, last, stride = (self.value(bound, INDEX) for bound in (start, stop, step))
        if stride.constant is not None and stride.constant < 1:
            raise mistake("the step of range_ must be positive")
        loop = design.Loop(self.new_register(), first.register, last.register, stride.register, [])
        self.add(loop)
        self._enter(loop.body)
        variable = Value(loop.out, INDEX, loop.body)
        if steps := _fixed_range(self.program, loop):
            variable.limits = (steps[0], steps[-1])
        self._conditional += not steps
        yield variable
        self._conditional -= not steps
        self._leave(loop.body, place)

    @contextlib.contextmanager
    def branch(self, block: Block) -> Iterator[None]:
        place = where()
        self._enter(block)
        self._conditional += 1
        yield
        self._conditional -= 1
        self._leave(block, place)

    def finish(self) -> None:
        self._leave(self.program.body, self.program.where)
        _check_releases(self.program, self.program.body, {})


def _fixed_range(program: design.Core, loop: design.Loop) -> range | None:
    bounds = [program.constants.get(register) for register in (loop.start, loop.stop, loop.step)]
    known = [int(bound[1]) for bound in bounds if bound]
    return range(*known) if len(known) == len(bounds) else None


def _check_releases(program: design.Core, block: Block, held: dict[tuple[str, int], int]) -> bool:
    """Follow what the core holds. Returns False once that depends on data: the device checks on."""
    for operation in block:
        if isinstance(operation, design.Acquire):
            key = (operation.fifo, operation.end)
            held[key] = max(held.get(key, 0), len(operation.outs))
        elif isinstance(operation, design.Release):
            have = held.get((operation.fifo, operation.end), 0)
            if operation.count > have:
                raise DesignError(
                    operation.where,
                    f"this releases {operation.count} of {operation.fifo!r}, and holds {have}",
                )
            held[operation.fifo, operation.end] = have - operation.count
        elif isinstance(operation, design.Loop) and (steps := _fixed_range(program, operation)):
            for _ in steps:
                before = dict(held)
                if not _check_releases(program, operation.body, held):
                    return False
                if held == before:
                    break
        elif any(
            isinstance(op, design.Acquire | design.Release) for op in design.walk([operation])
        ):
            return False
    return True


_tracer: ContextVar[CoreTracer | None] = ContextVar("tracer", default=None)


def current() -> CoreTracer:
    if tracer := _tracer.get():
        return tracer
    raise mistake("this belongs in the function of a core or a Worker")


def trace_core(
    tile: Tile, function: Callable[[], None], stack_bytes: int, link_with: str, place: str
) -> None:
    program = design.Core(tile, [], 0, {}, {}, stack_bytes, place)
    tracer = CoreTracer(program, link_with)
    token = _tracer.set(tracer)
    try:
        function()
    finally:
        _tracer.reset(token)
    tracer.finish()
    builder.current().design.cores.append(program)
