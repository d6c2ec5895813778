"""The placed level: tiles, FIFOs, buffers, cores and routes. Names are upstream's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from xsched_npu_sim import _design, _insts
from xsched_npu_sim._compiler import builder, cores, source
from xsched_npu_sim._compiler.sequence import Emitter
from xsched_npu_sim._compiler.source import fifo_name, integer, mistake, tile_of, where
from xsched_npu_sim._errors import lacking
from xsched_npu_sim._hardware import GENERATIONS, ROWS, Tile
from xsched_npu_sim.aie.dialects._dma import (
    dma_bd_packet,
    dma_start,
    mem,
    next_bd,
    shim_dma_allocation,
)
from xsched_npu_sim.aie.dialects._enums import (
    AIEArch,
    AIEDevice,
    AIETileType,
    DMAChannelDir,
    LockAction,
    ObjectFifoPort,
    TraceMode,
    TracePacketType,
    WireBundle,
)
from xsched_npu_sim.aie.dialects._kernels import call, external_func
from xsched_npu_sim.aie.dialects._locks import lock, use_lock
from xsched_npu_sim.aie.dialects._routes import (
    cascade_flow,
    connect,
    flow,
    packetflow,
    shim_mux,
    switchbox,
)
from xsched_npu_sim.aie.dialects._tasks import EndOp, bds, dma_bd
from xsched_npu_sim.aie.dialects._traces import (
    trace,
    trace_event,
    trace_host_config,
    trace_mode,
    trace_packet,
    trace_port,
    trace_start,
    trace_start_config,
    trace_stop,
)
from xsched_npu_sim.aie.extras import types as T
from xsched_npu_sim.aie.extras.dialects.ext.arith import constant

__all__ = [
    "AIEArch",
    "AIEDevice",
    "AIETileType",
    "Buffer",
    "DMAChannelDir",
    "EndOp",
    "LockAction",
    "ObjectFifoPort",
    "ObjectFifoType",
    "T",
    "TraceMode",
    "TracePacketType",
    "TypeAttr",
    "WireBundle",
    "aie",
    "bds",
    "buffer",
    "call",
    "cascade_flow",
    "connect",
    "constant",
    "core",
    "device",
    "dma_bd",
    "dma_bd_packet",
    "dma_start",
    "end",
    "event",
    "external_func",
    "flow",
    "lock",
    "mem",
    "memtile_dma",
    "next_bd",
    "np",  # designs rely on upstream's star import for it
    "npu_write_rtp",
    "object_fifo",
    "object_fifo_link",
    "packetflow",
    "shim_dma",
    "shim_dma_allocation",
    "shim_mem",
    "shim_mux",
    "switchbox",
    "tile",
    "trace",
    "trace_event",
    "trace_host_config",
    "trace_mode",
    "trace_packet",
    "trace_port",
    "trace_start",
    "trace_start_config",
    "trace_stop",
    "use_lock",
]

_STACK_BYTES = 1024

aie = sys.modules[__name__]  # upstream's star import gives the dialect by this name too
memtile_dma = mem
end = EndOp
shim_dma = shim_mem = source.not_simulated("shim DMA outside the runtime sequence")
# Older designs wrap an object's type in these two, which adds nothing to it here.
TypeAttr = ObjectFifoType = SimpleNamespace(get=source.array_type)


def device(
    kind: AIEDevice, sym_name: str | None = None
) -> Callable[[Callable[[], Any]], builder.Module]:
    """Runs the function at once, and checks the design that it describes."""
    kind = getattr(kind, "kind", kind)  # the high level's device, as iron.get_current_device gives
    if not isinstance(kind, AIEDevice):
        raise mistake(f"@device takes an AIEDevice, such as AIEDevice.npu1_1col, not {kind!r}")
    if kind.value[0] not in GENERATIONS:
        raise mistake("only the NPU1 and NPU2 devices are simulated")

    def describe(body: Callable[[], Any]) -> builder.Module:
        module = builder.module_in_use.get() or builder.Module()
        generation: Any = GENERATIONS[kind.value[0]].name
        with builder.building(_design.Design(generation, kind.value[1]), module):
            body()
        return module

    return describe


def tile(col: int, row: int, *, allocation_scheme: str | None = None) -> Tile:
    col, row = integer(col, "a column"), integer(row, "a row")
    columns = builder.current().design.columns
    if not (0 <= col < columns and 0 <= row < ROWS):
        size = f"columns 0-{columns - 1} and rows 0-{ROWS - 1}"
        raise mistake(f"tile ({col},{row}) is outside the device's {size}")
    return Tile(col, row)


class object_fifo:
    """`depth` is one number for every end, or a list with the producer's first."""

    def __init__(
        self,
        name: str,
        producerTile: Tile,
        consumerTiles: Tile | Sequence[Tile],
        depth: int | Sequence[int],
        datatype: Any,
        dimensionsToStream: Any = None,
        dimensionsFromStreamPerConsumer: Any = None,
        *,
        initValues: Sequence[Any] | None = None,
        via_DMA: bool | None = None,
        padDimensions: Any = None,
        padValue: int | None = None,
        disable_synchronization: bool | None = None,
        iter_count: int | None = None,
        consumer_datatype: Any = None,
        **unsupported: Any,
    ) -> None:
        source.refuse_options("object_fifo", unsupported)
        tiles = [tile_of(item) for item in (producerTile, *source.as_list(consumerTiles))]
        depths = [integer(item, "a depth") for item in source.as_list(depth)]
        if len(depths) == 1:
            depths *= len(tiles)
            builder.current().one_depth.add(str(name))
        dims = [dimensionsToStream, *(dimensionsFromStreamPerConsumer or [None] * len(tiles[1:]))]
        if len(tiles) < 2 or not len(tiles) == len(depths) == len(dims):
            raise mistake(
                f"{name!r} has a producer and {len(tiles) - 1} consumers, with "
                f"{len(depths)} depths and {len(dims) - 1} lists of consumer dimensions"
            )
        ends = map(_design.End, tiles, depths, map(source.dims_of, dims))
        self.name = str(name)
        self._fifo = _design.Fifo(
            self.name, source.array_type(datatype), list(ends), where(), bool(via_DMA)
        )
        dtype = _design.DTYPES[self._fifo.type.dtype]
        for values in () if initValues is None else initValues:
            self._fifo.initial.append(np.asarray(values).astype(dtype).tobytes())
        self._fifo.padding = source.dims_of(padDimensions)
        self._fifo.pad_word = integer(padValue or 0, "padValue") & 0xFFFFFFFF
        if consumer_datatype is not None:
            self._fifo.consumer_type = source.array_type(consumer_datatype)
        if iter_count is not None:
            self._fifo.passes = _count(iter_count, "iter_count")
        if disable_synchronization and len(set(tiles)) > 1:
            raise mistake(lacking("disable_synchronization for a FIFO that leaves its core"))
        self._fifo.has_locks = not disable_synchronization
        builder.current().design.fifos.append(self._fifo)

    def acquire(self, port: ObjectFifoPort, num_elem: int) -> Any:
        return cores.current().acquire(self._fifo, num_elem, produce=port == ObjectFifoPort.Produce)

    def release(self, port: ObjectFifoPort, num_elem: int) -> None:
        cores.current().release(self._fifo, num_elem, produce=port == ObjectFifoPort.Produce)

    def set_repeat_count(self, num: int) -> None:
        """Send each object `num` times."""
        self._fifo.repeat = _count(num, "a repeat count")

    def allocate(self, tile: Tile) -> None:
        """Keep the objects in the memory of that tile, which both ends must reach."""
        self._fifo.home = tile_of(tile)

    def set_prod_dma_channel(self, channel: int) -> None:
        self._fifo.ends[0].channel = source.natural(channel, "a channel")

    def set_cons_dma_channels(self, channels: Sequence[int]) -> None:
        """Choose each consumer's channel. -1 leaves one open."""
        for consumer, channel in zip(self._fifo.ends[1:], channels, strict=False):
            consumer.channel = None if channel == -1 else source.natural(channel, "a channel")

    set_aie_stream = source.not_simulated("streams that a core reads or writes itself")


def _count(value: Any, what: str) -> int:
    if (count := integer(value, what)) < 1:
        raise mistake(f"{what} is at least 1")
    return count


def object_fifo_link(
    fifoIns: Any,
    fifoOuts: Any,
    srcOffsets: Sequence[int] = (),
    dstOffsets: Sequence[int] = (),
    *,
    join_offsets: Sequence[int] = (),
    split_offsets: Sequence[int] = (),
) -> None:
    """Offsets count elements. Source offsets join, and destination offsets split."""
    inputs, outputs = ([fifo_name(f) for f in source.as_list(side)] for side in (fifoIns, fifoOuts))
    joins, splits = [*srcOffsets, *join_offsets], [*dstOffsets, *split_offsets]
    if not inputs or not outputs:
        raise mistake("a link needs a FIFO on each side")
    if len(inputs) == len(outputs) == 1:  # designs that vary their width keep their offsets
        splits = splits if len(splits) == 1 else []
    elif (len(joins) > 1 and len(inputs) == 1) or (len(splits) > 1 and len(outputs) == 1):
        raise mistake("a join's offsets are the third argument, and a split's the fourth")
    offsets = [integer(offset, "an offset") for offset in (joins if inputs[1:] else splits)]
    builder.current().design.links.append(_design.Link(inputs, outputs, offsets, where()))


class buffer:
    """Memory of a tile. The runtime sequence can set its elements: run-time parameters."""

    def __init__(
        self,
        tile: Tile,
        datatype: Any,
        name: str | None = None,
        address: int | None = None,
        initial_value: Any = None,
        use_write_rtp: bool = False,
    ) -> None:
        buffers = builder.current().design.buffers
        self.number = len(buffers)
        self.name = name or f"buffer_{self.number}"
        self.type = source.array_type(datatype)
        self.shape = self.type.shape
        self.dtype = _design.DTYPES[self.type.dtype]
        initial = np.asarray(() if initial_value is None else initial_value).astype(self.dtype)
        initial = np.tile(initial, self.type.size) if initial.size == 1 else initial
        address = address and source.natural(address, "an address")
        buffers.append(
            _design.Buffer(self.name, tile_of(tile), self.type, initial.tobytes(), where(), address)
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> cores.Value:
        return cores.current().buffer(self.number)[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        if builder.current().in_sequence:
            npu_write_rtp(self, index, value)
        else:
            cores.current().buffer(self.number)[index] = value


def Buffer(
    tile: Tile,
    shape: Sequence[int],
    datatype: Any,
    name: str | None = None,
    initial_value: Any = None,
) -> buffer:
    """How designs of 2024 spell `buffer`."""
    return buffer(tile, T.memref(*shape, datatype), name, None, initial_value)


def npu_write_rtp(buffer: buffer | str, index: Any, value: Any) -> None:
    name = buffer if isinstance(buffer, str) else buffer.name
    buffers = builder.current().design.buffers
    numbers = [number for number, known in enumerate(buffers) if known.name == name]
    if not numbers:
        raise mistake(f"there is no buffer named {name!r}")
    number = numbers[0] if isinstance(buffer, str) else buffer.number
    type = buffers[number].type
    try:
        element = int(np.ravel_multi_index(source.as_list(index), type.shape))
    except (TypeError, ValueError):
        raise mistake(f"the index {index} is outside a {type}") from None
    if type.itemsize > 4:
        raise mistake("a run-time parameter has at most 32 bits")
    offset, byte = divmod(element * type.itemsize, 4)
    content = np.asarray(value).astype(_design.DTYPES[type.dtype]).tobytes()
    bits, mask = (
        int.from_bytes(b, "little") << 8 * byte for b in (content, b"\xff" * len(content))
    )

    def emit(emitter: Emitter) -> None:
        address = buffers[number].tile.address(emitter.layout.buffer_addresses[number] + 4 * offset)
        whole = type.itemsize == 4
        emitter.add(_insts.Write(address, bits) if whole else _insts.MaskWrite(address, bits, mask))

    builder.defer(emit)


def event(value: int) -> None:
    """Fires INSTR_EVENT_0 or INSTR_EVENT_1."""
    if value not in (0, 1):
        raise mistake(f"a core fires event 0 or 1, not {value}")
    cores.current().add(_design.Event(1 if value else 0))


def core(
    tile: Tile,
    link_with: str | None = None,
    dynamic_objfifo_lowering: bool | None = None,
    stack_size: int | None = None,
) -> Callable[[Callable[[], None]], None]:
    """Traces the function at once, so one defined in a loop sees that turn's variables."""
    place, stack_bytes = where(), integer(stack_size or _STACK_BYTES, "stack_size")
    return lambda body: cores.trace_core(tile_of(tile), body, stack_bytes, link_with or "", place)
