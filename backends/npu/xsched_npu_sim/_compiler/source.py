"""What a design script wrote, and where."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import sys
import typing
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, TypeVar

import numpy as np

from xsched_npu_sim._design import BLOCK_BYTES, DTYPE_NAMES, ArrayType, Dims, DtypeName
from xsched_npu_sim._errors import DesignError, lacking
from xsched_npu_sim._hardware import Tile

_Function = TypeVar("_Function", bound=Callable[..., Any])

_NOT_THE_DESIGN = (
    str(Path(__file__).parents[1]) + os.sep,
    os.path.dirname(np.__file__) + os.sep,
    contextlib.__file__,
)


def is_of_the_design(file_name: str) -> bool:
    return not file_name.startswith(_NOT_THE_DESIGN)


def location(file_name: str, line: int | None) -> str:
    path = Path(file_name)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown}:{line}"


_assumed: ContextVar[str | None] = ContextVar("where", default=None)


@contextlib.contextmanager
def as_if_at(place: str | None) -> Iterator[None]:
    """While the high level is lowered, blame the line that made the item, and not the lowering."""
    token = _assumed.set(place)
    try:
        yield
    finally:
        _assumed.reset(token)


def where() -> str:
    """The file and line of the innermost caller that is not the simulator."""
    if place := _assumed.get():
        return place
    frame: FrameType = sys._getframe(1)
    while frame.f_back and not is_of_the_design(frame.f_code.co_filename):
        frame = frame.f_back
    return location(frame.f_code.co_filename, frame.f_lineno)


def mistake(message: str) -> DesignError:
    return DesignError(where(), message)


def integer(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise mistake(f"{what} must be an integer, not {value!r}") from None


def natural(value: Any, what: str) -> int:
    if (number := integer(value, what)) < 0:
        raise mistake(f"{what} cannot be {number}")
    return number


def dtype_name(spelling: Any) -> DtypeName:
    if (name := getattr(spelling, "__name__", "")) in BLOCK_BYTES:
        return typing.cast(DtypeName, name)
    if isinstance(spelling, str) and spelling in DTYPE_NAMES:
        return typing.cast(DtypeName, spelling)
    try:
        name = np.dtype(spelling).name
    except TypeError:
        name = repr(spelling)
    if name not in DTYPE_NAMES or spelling is None:
        raise mistake(f"{name} is not an element type of the NPU")
    return typing.cast(DtypeName, name)


def is_array_type(spelling: Any) -> bool:
    return isinstance(spelling, ArrayType) or typing.get_origin(spelling) is np.ndarray


def array_type(spelling: Any) -> ArrayType:
    """From `np.ndarray[(48,), np.dtype[np.int32]]`."""
    if isinstance(spelling, ArrayType):
        return spelling
    parts = typing.get_args(spelling) if is_array_type(spelling) else ()
    if len(parts) != 2 or not typing.get_args(parts[1]):
        raise mistake(f"expected a type like np.ndarray[(48,), np.dtype[np.int32]], not {spelling}")
    sizes = parts[0] if isinstance(parts[0], tuple | list) else (parts[0],)
    shape = tuple(integer(size, "a size") for size in sizes)
    if not shape or min(shape) < 1:
        raise mistake(f"the shape {shape} holds nothing")
    return ArrayType(shape, dtype_name(typing.get_args(parts[1])[0]))


def tile_of(candidate: Any) -> Tile:
    candidate = getattr(candidate, "op", candidate)  # as a tile of the high level has
    if not isinstance(candidate, Tile):
        raise mistake(f"expected a tile(col, row), not {candidate!r}")
    return candidate


def fifo_name(fifo: Any) -> str:
    name = fifo if isinstance(fifo, str) else getattr(fifo, "name", None)
    if not isinstance(name, str) or not (fifo is name or hasattr(fifo, "acquire")):
        raise mistake(f"expected an object_fifo or its name, not {fifo!r}")
    return name


def dims_of(pairs: Any) -> Dims:
    try:
        return [(operator.index(size), operator.index(stride)) for size, stride in pairs or ()]
    except (TypeError, ValueError):
        raise mistake(f"dimensions are a list of (size, stride) pairs, not {pairs!r}") from None


def as_list(items: Any) -> list[Any]:
    return list(items) if type(items) in (list, tuple) else [items]


def flattened(items: Iterable[Any]) -> Iterator[Any]:
    for item in items:
        yield from flattened(item) if type(item) in (list, tuple) else (item,)


def pad_word(value: Any, type: ArrayType) -> int:
    """Return the 32-bit word that is full of elements with that integer's bits."""
    if not (bits := integer(value or 0, "a pad value")):
        return 0
    if 4 % type.itemsize:
        raise mistake(f"a word of padding cannot be made of {type.dtype}")
    element = (bits % (1 << 8 * type.itemsize)).to_bytes(type.itemsize, "little")
    return int.from_bytes(element * (4 // type.itemsize), "little")


def refuse_options(function: str, options: dict[str, Any]) -> None:
    """For upstream options whose effect the simulator would otherwise drop in silence."""
    for name, value in options.items():
        if value not in (None, False, 0, []):
            raise mistake(lacking(f"option {name} of {function}"))


def renamed(**new_names: str) -> Callable[[_Function], _Function]:
    """Let a function also take keywords by the names that earlier releases of mlir-aie had."""

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            return function(*arguments, **{new_names.get(k, k): v for k, v in keywords.items()})

        return typing.cast(_Function, call)

    return decorate


def not_simulated(feature: str) -> Callable[..., NoReturn]:
    """Stands for an upstream function, so that a call says more than that its name is unknown."""

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise mistake(lacking(feature))

    return refuse
