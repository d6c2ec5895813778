"""A design as plain data: what both API levels lower to, and what final.xclbin holds.

Every `where` is the file and line of the design script that made the item.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import Tile

MAGIC = b"XSCHEDNPU"
VERSION = 3
"""Each version only adds to the one before, and each field that it adds has a default."""
MAX_XCLBIN_BYTES = 32 << 20
MAX_REGISTERS = 1 << 16
MAX_KERNEL_ARGUMENTS = 64
FOREVER = 0xFFFFFFFF

DtypeName = Literal[
    "bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64",
    "bfloat16", "float16", "float32", "float64", "v8bfp16ebs8", "v16bfp16ebs16",
]  # fmt: skip
DTYPE_NAMES = get_args(DtypeName)
BLOCK_BYTES = {"v8bfp16ebs8": 9, "v16bfp16ebs16": 17}
"""Block floating point: an element is a whole block, which only a C++ kernel can look into."""


class _Dtypes(dict[str, np.dtype[Any]]):
    def __missing__(self, name: str) -> np.dtype[Any]:
        if name == "bfloat16":
            import ml_dtypes  # noqa: F401 (it teaches NumPy the name, and takes a second to load)
        return self.setdefault(
            name, np.dtype(f"V{BLOCK_BYTES[name]}" if name in BLOCK_BYTES else name)
        )


DTYPES = _Dtypes()
INDEX: DtypeName = "int64"

Natural = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Register = Annotated[int, Meta(ge=0, lt=MAX_REGISTERS)]
Word = Annotated[int, Meta(ge=0, lt=1 << 32)]
Dims = list[tuple[int, int]]
Padding = list[tuple[Natural, Natural]]
"""The elements that are sent before and after each dimension."""


class ArrayType(Struct, frozen=True):
    shape: tuple[Positive, ...]
    dtype: DtypeName

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return DTYPES[self.dtype].itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


# Data movement.


class End(Struct):
    tile: Tile
    depth: int
    dims: Dims
    channel: Natural | None = None
    """The DMA channel that the design asks for."""


class Fifo(Struct):
    name: str
    type: ArrayType
    ends: Annotated[list[End], Meta(min_length=2)]
    """The producer, then the consumers."""
    where: str
    via_dma: bool = False
    repeat: Positive = 1
    initial: list[bytes] = []
    """Objects that the producer's end holds, already released, when the design is loaded."""
    padding: Padding = []
    pad_word: Word = 0
    consumer_type: ArrayType | None = None
    """The consumers' objects, if they cut the stream up differently from the producer's."""
    home: Tile | None = None
    """The tile whose memory holds the objects of a FIFO between cores, if the design chose it."""
    passes: Positive | None = None
    """How often a mem tile's DMA goes round the objects. None is for ever."""
    has_locks: bool = True

    def seen_from(self, end: int) -> Fifo:
        """Return the FIFO with the type that its objects have at that end."""
        return replace(self, type=self.consumer_type) if end and self.consumer_type else self


class Link(Struct):
    inputs: Annotated[list[str], Meta(min_length=1)]
    outputs: Annotated[list[str], Meta(min_length=1)]
    offsets: list[int]
    where: str


class Buffer(Struct):
    name: str
    tile: Tile
    type: ArrayType
    initial: bytes
    where: str
    address: Natural | None = None


class Lock(Struct):
    name: str
    tile: Tile
    initial: int
    where: str
    id: Natural | None = None


class TraceRoute(Struct):
    tile: Tile
    port: int
    shim: Tile
    channel: int
    packet_id: int | None
    where: str


# Hand-written DMA.


class DmaPort(Struct, frozen=True):
    tile: Tile
    channel: Natural


class Flow(Struct):
    source: DmaPort
    target: DmaPort
    where: str
    packet_id: Natural | None = None
    keep_header: bool = False


class Descriptor(Struct):
    buffer: Natural
    offset: Natural
    length: Positive
    """In elements, like the offset and the dimensions."""
    dims: Dims
    where: str
    acquire: UseLock | None = None
    release: UseLock | None = None
    packet: tuple[Natural, Natural] | None = None
    """The type and id of a header to send first."""
    next: Natural | None = None
    padding: Padding = []
    iteration: tuple[Positive, Natural, Natural] = (1, 0, 0)
    """Each run moves the offset on: the number of steps, their stride, and the first step."""


class DmaProgram(Struct):
    port: DmaPort
    direction: Literal[0, 1]
    descriptors: list[Descriptor]
    passes: Positive
    where: str
    pad_word: Word = 0


class Cascade(Struct):
    source: Tile
    target: Tile
    where: str


# A core's program. Each register is assigned by one operation, and holds a scalar or an array.


class Binary(Struct, tag=True, array_like=True):
    out: Register
    operator: str
    left: Register
    right: Register
    dtype: DtypeName


class Cast(Struct, tag=True, array_like=True):
    out: Register
    source: Register
    dtype: DtypeName


class Select(Struct, tag=True, array_like=True):
    out: Register
    condition: Register
    chosen: Register
    otherwise: Register


class Load(Struct, tag=True, array_like=True):
    out: Register
    array: Register
    indices: list[Register]
    dtype: DtypeName
    where: str


class Store(Struct, tag=True, array_like=True):
    value: Register
    array: Register
    indices: list[Register]
    dtype: DtypeName
    where: str


class View(Struct, tag=True, array_like=True):
    """A part of an array, for a kernel."""

    out: Register
    array: Register
    first_byte: Natural
    part: ArrayType


class Acquire(Struct, tag=True, array_like=True):
    outs: list[Register]
    fifo: str
    end: Natural
    where: str


class Release(Struct, tag=True, array_like=True):
    count: Natural
    fifo: str
    end: Natural
    where: str


class UseLock(Struct, tag=True, array_like=True):
    lock: Natural
    action: Literal["equal", "acquire", "release"]
    value: Natural
    where: str


class Event(Struct, tag=True, array_like=True):
    number: Literal[0, 1]


class Call(Struct, tag=True, array_like=True):
    routine: Natural
    arguments: list[Register]
    where: str


class Invoke(Struct, tag=True, array_like=True):
    """Calls a compiled kernel, where Call runs a NumPy one."""

    kernel: Natural
    arguments: Annotated[list[Register], Meta(max_length=MAX_KERNEL_ARGUMENTS)]
    where: str


class Loop(Struct, tag=True, array_like=True):
    out: Register
    start: Register
    stop: Register
    step: Register
    body: list[Operation]


class If(Struct, tag=True, array_like=True):
    condition: Register
    body: list[Operation]
    otherwise: list[Operation]


Scalar = Binary | Cast | Select | Load | Store
Operation = Scalar | View | Acquire | Release | UseLock | Event | Call | Invoke | Loop | If


def walk(block: list[Operation]) -> Iterator[Operation]:
    for operation in block:
        yield operation
        if isinstance(operation, Loop | If):
            yield from walk(operation.body)
        if isinstance(operation, If):
            yield from walk(operation.otherwise)


class Core(Struct):
    tile: Tile
    body: list[Operation]
    registers: Register
    constants: dict[Register, tuple[DtypeName, int | float]]
    buffers: dict[Register, Natural]
    stack_bytes: Natural
    where: str
    executable: Natural | None = None


class Kernel(Struct, frozen=True):
    """A function in one of the design's object files."""

    name: str
    object_file: str
    parameters: tuple[DtypeName | None, ...]
    """None is a pointer."""


# A NumPy kernel: the calls that its function made.


class Result(Struct, tag=True, tag_field="tag", array_like=True):
    """The kernel's arguments are numbered first, then each step's result."""

    number: Natural


class Items(Struct, tag=True, tag_field="tag", array_like=True):
    kind: Literal["tuple", "list", "slice", "ellipsis"]
    items: list[Term]


class Data(Struct, tag=True, tag_field="tag", array_like=True):
    type: ArrayType
    content: bytes


class Dtype(Struct, tag=True, tag_field="tag", array_like=True):
    name: DtypeName


Term = Result | Items | Data | Dtype | bool | int | float | str | None


class Step(Struct, array_like=True):
    function: str
    arguments: list[Term]
    keywords: dict[str, Term]


class Routine(Struct):
    name: str
    steps: list[Step]
    cycles: Term
    operations: Term
    vector_instructions: Term


class Design(Struct):
    generation: Literal["npu1", "npu2"]
    columns: Positive
    fifos: list[Fifo] = []
    links: list[Link] = []
    buffers: list[Buffer] = []
    locks: list[Lock] = []
    trace_routes: list[TraceRoute] = []
    cores: list[Core] = []
    routines: list[Routine] = []
    kernels: list[Kernel] = []
    executables: list[bytes] = []
    """Programs for the host's processor: the kernels of some cores, linked with cxx/core."""
    flows: list[Flow] = []
    dma_programs: list[DmaProgram] = []
    cascades: list[Cascade] = []


def to_xclbin(design: Design) -> bytes:
    return MAGIC + bytes([VERSION]) + msgspec.msgpack.encode(design)


def from_xclbin(content: bytes) -> Design:
    if not content.startswith(MAGIC) or len(content) == len(MAGIC):
        raise NpuError("this is not a simulator's xclbin: make one with `xsched npu build`")
    if not 1 <= (version := content[len(MAGIC)]) <= VERSION:
        raise NpuError(
            f"the xclbin has format version {version}, not 1 to {VERSION}: build it again"
        )
    if len(content) > MAX_XCLBIN_BYTES:
        raise NpuError(f"the xclbin is larger than {MAX_XCLBIN_BYTES >> 20} MiB")
    try:
        return msgspec.msgpack.decode(content[len(MAGIC) + 1 :], type=Design)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise NpuError(f"the xclbin is damaged ({error}): build it again") from None
