"""Ready-made designs for iron.jit, which apply a function to tensors a tile at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._compiler.source import dtype_name, mistake
from xsched_npu_sim._design import ArrayType
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern
from xsched_npu_sim.aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.placers import SequentialPlacer
from xsched_npu_sim.aie.utils.hostruntime import get_current_device
from xsched_npu_sim.aie.utils.tensors import Tensor

__all__ = [
    "for_each",
    "transform",
    "transform_binary",
    "transform_parallel",
    "transform_parallel_binary",
]


def for_each(func: Any, tensor: Tensor, *params: Any, tile_size: int = 16) -> Module:
    return _mapping(func, [tensor], params, tile_size, 1)


def transform(
    func: Any, input: Tensor, output: Tensor, *params: Any, tile_size: int = 16
) -> Module:
    return _mapping(func, [input, output], params, tile_size, 1)


def transform_binary(
    func: Any, first: Tensor, second: Tensor, output: Tensor, *params: Any, tile_size: int = 16
) -> Module:
    return _mapping(func, [first, second, output], params, tile_size, 1)


def transform_parallel(
    func: Any, input: Tensor, output: Tensor, *params: Any, tile_size: int = 16
) -> Module:
    return _mapping(func, [input, output], params, tile_size, get_current_device().cols)


def transform_parallel_binary(
    func: Any, first: Tensor, second: Tensor, output: Tensor, *params: Any, tile_size: int = 16
) -> Module:
    return _mapping(func, [first, second, output], params, tile_size, get_current_device().cols)


def _type(tensor: Tensor) -> ArrayType:
    return ArrayType(tensor.shape, dtype_name(tensor.dtype))


def _mapping(
    func: Any, tensors: list[Tensor], params: Sequence[Any], tile_size: int, cores: int
) -> Module:
    """The last tensor is the output, and the input too if it is alone. Cores take equal shares."""
    whole = _type(tensors[0])
    if any(_type(tensor) != whole for tensor in tensors):
        raise mistake("the tensors must have the same shape and type")
    if whole.size % (tile_size * cores):
        raise mistake(f"{whole.size} elements do not divide into {cores} x tiles of {tile_size}")
    share, piece = whole.size // cores, ArrayType((tile_size,), whole.dtype)
    tables = {n: ObjectFifo(_type(p)) for n, p in enumerate(params) if isinstance(p, Tensor)}

    def work(inputs: list[Any], output: Any, table_ends: list[Any]) -> None:
        held = {n: end.acquire(1) for n, end in zip(tables, table_ends, strict=True)}
        for _ in range_(share // tile_size):
            sources, result = [end.acquire(1) for end in inputs], output.acquire(1)
            if isinstance(func, Kernel):
                func(*sources, result, *(held.get(n, p) for n, p in enumerate(params)), tile_size)
            else:
                for i in range_(tile_size):
                    result[i] = func(*(source[i] for source in sources))
            for end in (*inputs, output):
                end.release(1)
        for end in table_ends:
            end.release(1)

    rt = Runtime()
    with rt.sequence(
        *[whole] * len(tensors), *(table.obj_type for table in tables.values())
    ) as given:
        buffers = list(given) if len(rt.types) > 1 else [given]
        for table, buffer in zip(tables.values(), buffers[len(tensors) :], strict=True):
            rt.fill(table.prod(), buffer)
        *sources, result = buffers[: len(tensors)]
        drains = rt.task_group()
        for number in range(cores):
            tap = TensorAccessPattern([whole.size], number * share, [share], [1])
            inputs, output = [ObjectFifo(piece) for _ in sources or [result]], ObjectFifo(piece)
            ends = [
                [fifo.cons() for fifo in inputs],
                output.prod(),
                [t.cons() for t in tables.values()],
            ]
            rt.start(Worker(work, ends))
            for fifo, buffer in zip(inputs, sources or [result], strict=True):
                rt.fill(fifo.prod(), buffer, tap)
            rt.drain(output.cons(), result, tap, drains, wait=True)
    return Program(get_current_device(), rt).resolve_program(SequentialPlacer())
