"""The placed level: tiles, FIFOs, buffers, cores and routes. Names are upstream's."""

from __future__ import annotations

import difflib
import enum
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from xsched_npu_sim import _design, _insts
from xsched_npu_sim._compiler import builder, cores, source
from xsched_npu_sim._compiler.library import DEFINITIONS
from xsched_npu_sim._compiler.routines import Parameter, trace_routine
from xsched_npu_sim._compiler.sequence import Emitter
from xsched_npu_sim._compiler.source import integer, mistake, where
from xsched_npu_sim._hardware import GENERATIONS, MAX_LOCK_VALUE, ROWS, Tile
from xsched_npu_sim.aie.extras import types as T
from xsched_npu_sim.aie.extras.dialects.ext.arith import constant

__all__ = [
    "AIEDevice",
    "DMAChannelDir",
    "LockAction",
    "ObjectFifoPort",
    "ObjectFifoType",
    "T",
    "TypeAttr",
    "WireBundle",
    "buffer",
    "call",
    "cascade_flow",
    "constant",
    "core",
    "device",
    "event",
    "external_func",
    "flow",
    "lock",
    "mem",
    "memtile_dma",
    "np",  # designs rely on upstream's star import for it
    "npu_write_rtp",
    "object_fifo",
    "object_fifo_link",
    "packetflow",
    "shim_dma",
    "shim_dma_allocation",
    "tile",
    "use_lock",
]

_STACK_BYTES = 1024

mem = memtile_dma = source.not_simulated("hand-written DMA: use object_fifo")
shim_dma = shim_dma_allocation = mem
cascade_flow = source.not_simulated("cascade streams")
# Older designs wrap an object's type in these two, which adds nothing to it here.
TypeAttr = ObjectFifoType = SimpleNamespace(get=source.array_type)


class AIEDevice(enum.Enum):
    """A generation, and the columns of the partition."""

    npu1_1col = ("npu1", 1)
    npu1_2col = ("npu1", 2)
    npu1_3col = ("npu1", 3)
    npu1 = npu = npu1_4col = ("npu1", 4)
    npu2_1col = ("npu2", 1)
    npu2_2col = ("npu2", 2)
    npu2_3col = ("npu2", 3)
    npu2_4col = ("npu2", 4)
    npu2_5col = ("npu2", 5)
    npu2_6col = ("npu2", 6)
    npu2_7col = ("npu2", 7)
    npu2 = ("npu2", 8)


class ObjectFifoPort(enum.IntEnum):
    Produce = 0
    Consume = 1


class DMAChannelDir(enum.IntEnum):
    S2MM = 0
    MM2S = 1


class LockAction(enum.IntEnum):
    Acquire = 0
    Release = 1
    AcquireGreaterEqual = 2


class WireBundle(enum.IntEnum):
    Core = 0
    DMA = 1
    FIFO = 2
    South = 3
    West = 4
    North = 5
    East = 6
    PLIO = 7
    NOC = 8
    Trace = 9
    TileControl = 10


def device(kind: AIEDevice) -> Callable[[Callable[[], Any]], builder.Module]:
    """Runs the function at once, and checks the design that it describes."""
    if not isinstance(kind, AIEDevice):
        raise mistake(f"@device takes an AIEDevice, such as AIEDevice.npu1_1col, not {kind!r}")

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


def _tile(candidate: Any) -> Tile:
    if not isinstance(candidate, Tile):
        raise mistake(f"expected a tile(col, row), not {candidate!r}")
    return candidate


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
        via_DMA: bool | None = None,
        **unsupported: Any,
    ) -> None:
        source.refuse_options("object_fifo", unsupported)
        tiles = [_tile(item) for item in (producerTile, *source.as_list(consumerTiles))]
        depths = [integer(item, "a depth") for item in source.as_list(depth)]
        depths *= len(tiles) if len(depths) == 1 else 1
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
        builder.current().design.fifos.append(self._fifo)

    def acquire(self, port: ObjectFifoPort, num_elem: int) -> Any:
        return cores.current().acquire(self._fifo, num_elem, produce=port == ObjectFifoPort.Produce)

    def release(self, port: ObjectFifoPort, num_elem: int) -> None:
        cores.current().release(self._fifo, num_elem, produce=port == ObjectFifoPort.Produce)

    def set_repeat_count(self, num: int) -> None:
        """Send each object `num` times."""
        if integer(num, "a repeat count") < 1:
            raise mistake("a repeat count is at least 1")
        self._fifo.repeat = int(num)


def _name_of(fifo: object_fifo | str) -> str:
    if not isinstance(fifo, object_fifo | str):
        raise mistake(f"expected an object_fifo or its name, not {fifo!r}")
    return fifo if isinstance(fifo, str) else fifo.name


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
    inputs, outputs = ([_name_of(f) for f in source.as_list(side)] for side in (fifoIns, fifoOuts))
    joins, splits = [*srcOffsets, *join_offsets], [*dstOffsets, *split_offsets]
    if not inputs or not outputs:
        raise mistake("a link needs a FIFO on each side")
    if (len(joins) > 1 and len(inputs) == 1) or (len(splits) > 1 and len(outputs) == 1):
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
        buffers.append(
            _design.Buffer(self.name, _tile(tile), self.type, initial.tobytes(), where())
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


class lock:
    def __init__(
        self,
        tile: Tile,
        *,
        lock_id: int | None = None,
        init: int | None = None,
        sym_name: str | None = None,
    ) -> None:
        locks = builder.current().design.locks
        self.number = len(locks)
        self.name = sym_name or f"lock_{self.number}"
        self.tile = _tile(tile)
        locks.append(_design.Lock(self.name, self.tile, integer(init or 0, "init"), where()))


def use_lock(lock: lock, action: LockAction, *, value: int | None = None) -> None:
    core = cores.current()
    core.check_reach(lock.tile, f"the lock {lock.name!r}")
    amount = 1 if value is None else integer(value, "a lock's value")
    if not 0 <= amount <= MAX_LOCK_VALUE:
        raise mistake(f"a lock counts from 0 to {MAX_LOCK_VALUE}")
    verb: Any = ("equal", "release", "acquire")[action]
    core.add(_design.UseLock(lock.number, verb, amount, where()))


def event(value: int) -> None:
    """Fires INSTR_EVENT_0 or INSTR_EVENT_1."""
    if value not in (0, 1):
        raise mistake(f"a core fires event 0 or 1, not {value}")
    cores.current().add(_design.Event(1 if value else 0))


class external_func:
    """A kernel, bound by its name to a function of `xsched_npu_sim.kernels` when it is called."""

    def __init__(
        self, name: str, inputs: Sequence[Any], outputs: Any = None, visibility: str = "private"
    ) -> None:
        source.refuse_options("external_func", {"outputs": outputs})
        self.name = name
        self._inputs = [
            source.array_type(item) if source.is_array_type(item) else source.dtype_name(item)
            for item in inputs
        ]

    def __call__(self, *arguments: Any) -> None:
        core, design = cores.current(), builder.current()
        if len(arguments) != len(self._inputs):
            raise mistake(f"{self.name} takes {len(self._inputs)} arguments, not {len(arguments)}")
        registers, parameters = [], []
        for declared, argument in zip(self._inputs, arguments, strict=True):
            register, parameter = self._bind(core, declared, argument)
            registers.append(register)
            parameters.append(parameter)
        key = (self.name, *map(repr, parameters))
        if key not in design.routine_numbers:
            if self.name not in DEFINITIONS:
                near = difflib.get_close_matches(self.name, DEFINITIONS, 1)
                raise mistake(
                    f"no NumPy function is bound to the kernel {self.name!r}"
                    + (f" (the nearest is {near[0]!r})" if near else "")
                    + ": write one with xsched_npu_sim.kernels.kernel, and pass --kernels FILE"
                )
            routine = trace_routine(self.name, DEFINITIONS[self.name], parameters)
            design.routine_numbers[key] = len(design.design.routines)
            design.design.routines.append(routine)
        core.add(_design.Call(design.routine_numbers[key], registers, where()))

    def _bind(
        self, core: cores.CoreTracer, declared: _design.ArrayType | _design.DtypeName, argument: Any
    ) -> tuple[int, Parameter]:
        if isinstance(declared, str):
            value = core.value(argument, declared)
            return value.register, declared if value.constant is None else value.constant
        # A buffer of either API level has a number.
        array = core.buffer(argument.number) if hasattr(argument, "number") else argument
        if not isinstance(array, cores.Array):
            raise mistake(f"{self.name} takes a {declared} here, not {type(argument).__name__}")
        if (array.type.size, array.type.dtype) != (declared.size, declared.dtype):
            raise mistake(f"{self.name} is declared with a {declared}, and given a {array.type}")
        core.check_scope(array)
        return array.register, array.type


def call(function: Callable[..., Any], arguments: Sequence[Any] = ()) -> Any:
    return function(*arguments)


def core(
    tile: Tile,
    link_with: str | None = None,
    dynamic_objfifo_lowering: bool | None = None,
    stack_size: int | None = None,
) -> Callable[[Callable[[], None]], None]:
    """Traces the function at once, so one defined in a loop sees that turn's variables."""
    place, stack_bytes = where(), integer(stack_size or _STACK_BYTES, "stack_size")
    return lambda body: cores.trace_core(_tile(tile), body, stack_bytes, place)


def _route(origin: tuple[Any, Any, Any], target: tuple[Any, Any, Any], packet_id: Any) -> None:
    if (origin[1], target[1]) != (WireBundle.Trace, WireBundle.DMA):
        raise mistake(
            "a flow is simulated from WireBundle.Trace to WireBundle.DMA only: "
            "move data with object_fifo"
        )
    port, channel = integer(origin[2] or 0, "a port"), integer(target[2] or 0, "a channel")
    route = _design.TraceRoute(
        _tile(origin[0]), port, _tile(target[0]), channel, packet_id, where()
    )
    builder.current().design.trace_routes.append(route)


def flow(
    source: Tile,
    source_bundle: WireBundle | None = None,
    source_channel: int | None = None,
    dest: Tile | None = None,
    dest_bundle: WireBundle | None = WireBundle.DMA,
    dest_channel: int | None = None,
) -> None:
    """Routes a trace port to a shim channel of its own. Port 1 is a compute tile's memory."""
    _route((source, source_bundle, source_channel), (dest, dest_bundle, dest_channel), None)


def packetflow(
    pkt_id: int,
    source: Tile,
    source_port: WireBundle,
    source_channel: int,
    dest: Any = None,
    dest_port: Any = None,
    dest_channel: int | None = None,
    keep_pkt_header: bool | None = None,
    *,
    dests: Any = None,
) -> None:
    """Routes a trace port to a shim channel that several traces may share."""
    if not 0 <= integer(pkt_id, "a packet id") < 32:
        raise mistake(f"a packet id is 0 to 31, not {pkt_id}")
    targets = [(dest, dest_port, dest_channel)]
    if dests or not isinstance(dest, Tile):  # the newer form
        items = dests or dest
        items = [items] if isinstance(items, dict) else items
        targets = [(item["dest"], item["port"], item["channel"]) for item in items]
    for target in targets:
        _route((source, source_port, source_channel), target, int(pkt_id))
