"""Ready-made designs for iron.jit, which apply a function to tensors a tile at a time.

Each takes the type of its tensors, or as before June 2026 the tensors themselves.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from xsched_npu_sim._compiler.builder import Module
from xsched_npu_sim._compiler.source import array_type, dtype_name, is_array_type, mistake
from xsched_npu_sim._design import ArrayType
from xsched_npu_sim.aie.helpers.taplib import TensorAccessPattern
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.iron.dataflow import ObjectFifo
from xsched_npu_sim.aie.iron.kernel import Kernel
from xsched_npu_sim.aie.iron.program import Program
from xsched_npu_sim.aie.iron.runtime import Runtime
from xsched_npu_sim.aie.iron.worker import Worker
from xsched_npu_sim.aie.utils.hostruntime import get_current_device
from xsched_npu_sim.aie.utils.tensors import Tensor


def for_each(func: Any, tensor_ty: Any, *params: Any, tile_size: int = 16) -> Module:
    return _mapping(func, 0, tensor_ty, params, tile_size)


def transform(
    func: Any, tensor_ty: Any, *params: Any, tile_size: int = 16, trace_size: int = 0
) -> Module:
    return _mapping(func, 1, tensor_ty, params, tile_size, trace_size)


def transform_binary(
    func: Any, tensor_ty: Any, *params: Any, tile_size: int = 16, trace_size: int = 0
) -> Module:
    if is_array_type(tensor_ty) and params:  # with a type, the next argument is the tile's size
        tile_size, params = params[0], ()
    return _mapping(func, 2, tensor_ty, params, tile_size, trace_size)


def transform_parallel(
    func: Any,
    tensor_ty: Any,
    *params: Any,
    tile_size: int = 16,
    trace_size: int = 0,
    num_channels: int = 1,
    pass_size_to_kernel: bool = True,
) -> Module:
    cores = _cores(num_channels)
    return _mapping(func, 1, tensor_ty, params, tile_size, trace_size, cores, pass_size_to_kernel)


def transform_parallel_binary(
    func: Any,
    tensor_ty: Any,
    *params: Any,
    tile_size: int = 16,
    trace_size: int = 0,
    num_channels: int = 1,
    pass_size_to_kernel: bool = True,
) -> Module:
    if is_array_type(tensor_ty) and params:
        tile_size, params = params[0], ()
    cores = _cores(num_channels)
    return _mapping(func, 2, tensor_ty, params, tile_size, trace_size, cores, pass_size_to_kernel)


def reduce(func: Kernel, input_ty: Any, output_ty: Any, *, trace_size: int = 0) -> Module:
    """Call `func(input, output, size)` once, on the whole of the input."""
    types = [_type(input_ty), _type(output_ty)]
    source, result = ObjectFifo(types[0], name="in"), ObjectFifo(types[1], name="out")

    def work(values: Any, total: Any) -> None:
        func(values.acquire(1), total.acquire(1), types[0].size)
        values.release(1)
        total.release(1)

    def sequence(values: Any, total: Any, way_in: Any, way_out: Any) -> None:
        way_in.fill(values)
        way_out.drain(total, wait=True)

    runtime = Runtime(sequence, [*types, source.prod(), result.cons()])
    return _resolved(runtime, [Worker(work, [source.cons(), result.prod()])], trace_size)


def _cores(channels: int) -> int:
    if channels not in (1, 2):
        raise mistake(f"num_channels is 1 or 2, and not {channels}")
    return int(get_current_device().cols) * channels


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or is_array_type(item)


def _type(item: Any) -> ArrayType:
    if isinstance(item, Tensor):
        return ArrayType(item.shape, dtype_name(item.dtype))
    return array_type(item)


def _resolved(runtime: Runtime, workers: list[Worker], trace_size: int) -> Module:
    program = Program(get_current_device(), runtime, workers)
    program.enable_trace(trace_size)
    return program.resolve_program()


def _mapping(
    func: Callable[..., Any],
    inputs: int,
    first: Any,
    params: Sequence[Any],
    tile_size: int,
    trace_size: int = 0,
    cores: int = 1,
    passes_size: bool = True,
) -> Module:
    """Map inputs to an output, which with no inputs is read first. Cores take equal shares."""
    whole = _type(first)
    if isinstance(first, Tensor):
        others, params = params[:inputs], params[inputs:]
        if [_type(tensor) for tensor in others] != [whole] * inputs:
            raise mistake(f"this takes {inputs + 1} tensors of the same shape and type")
    if whole.size % (tile_size * cores):
        raise mistake(f"{whole.size} elements do not divide into {cores} x tiles of {tile_size}")
    share, piece = whole.size // cores, ArrayType((tile_size,), whole.dtype)
    tables = {
        place: ObjectFifo(_type(param), name=f"param{place}")
        for place, param in enumerate(params)
        if _is_array(param)
    }

    def work(ways_in: list[Any], way_out: Any, table_ends: list[Any]) -> None:
        held = {place: end.acquire(1) for place, end in zip(tables, table_ends, strict=True)}
        extra = [held.get(place, param) for place, param in enumerate(params)]
        for _ in range_(share // tile_size):
            sources, result = [end.acquire(1) for end in ways_in], way_out.acquire(1)
            if isinstance(func, Kernel):
                func(*sources, result, *extra, *[tile_size] * passes_size)
            else:
                for i in range_(tile_size):
                    result[i] = func(*(source[i] for source in sources))
            for end in (*ways_in, way_out):
                end.release(1)
        for end in table_ends:
            end.release(1)

    workers, host_ends = [], []
    for core in range(cores):
        fifos = [ObjectFifo(piece, name=f"in{n}_{core}") for n in range(inputs or 1)]
        out = ObjectFifo(piece, name=f"out_{core}")
        table_ends = [table.cons() for table in tables.values()]
        workers.append(Worker(work, [[fifo.cons() for fifo in fifos], out.prod(), table_ends]))
        host_ends.append(([fifo.prod() for fifo in fifos], out.cons()))

    def sequence(streams: list[Any], table_ends: list[Any], *buffers: Any) -> None:
        sources, result = buffers[: inputs or 1], buffers[inputs]
        for end, table in zip(table_ends, buffers[inputs + 1 :], strict=True):
            end.fill(table)
        for core, (ways_in, way_out) in enumerate(streams):
            tap = TensorAccessPattern([whole.size], core * share, [share], [1])
            for end, source in zip(ways_in, sources, strict=True):
                end.fill(source, tap)
            way_out.drain(result, tap, wait=True)

    ends = [host_ends, [table.prod() for table in tables.values()]]
    types = [*[whole] * (inputs + 1), *(table.obj_type for table in tables.values())]
    return _resolved(Runtime(sequence, [*ends, *types]), workers, trace_size)
