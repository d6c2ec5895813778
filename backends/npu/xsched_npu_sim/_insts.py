"""The instruction stream that the NPU's firmware runs, and the shim's buffer descriptors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._hardware import GENERATIONS, ROWS, Generation

HEADER_WORDS = 4
MAX_WORDS = 4 << 20
VERSION = 0x0100


class Write(NamedTuple):
    address: int
    value: int


class BlockWrite(NamedTuple):
    address: int
    values: tuple[int, ...]


class MaskWrite(NamedTuple):
    address: int
    value: int
    mask: int


class Preempt(NamedTuple):
    level: int


class LoadPdi(NamedTuple):
    id: int
    size: int
    address: int


class Sync(NamedTuple):
    column: int
    row: int
    direction: int
    channel: int
    columns: int = 1
    rows: int = 1


class AddressPatch(NamedTuple):
    address: int
    argument: int
    offset: int


class Nop(NamedTuple):
    pass


Instruction = Write | BlockWrite | MaskWrite | Preempt | LoadPdi | Sync | AddressPatch | Nop


class InstructionStream(NamedTuple):
    generation: Generation
    columns: int
    instructions: list[Instruction]


def register_writes(instruction: Instruction) -> Iterator[MaskWrite]:
    """The three kinds of write, as one."""
    if isinstance(instruction, MaskWrite):
        yield instruction
    elif isinstance(instruction, Write):
        yield MaskWrite(instruction.address, instruction.value, 0xFFFFFFFF)
    elif isinstance(instruction, BlockWrite):
        for number, value in enumerate(instruction.values):
            yield MaskWrite(instruction.address + 4 * number, value, 0xFFFFFFFF)


def buffers_used(stream: InstructionStream) -> int:
    """Return how many host buffers a command must be given."""
    patches = (item for item in stream.instructions if isinstance(item, AddressPatch))
    return max((patch.argument + 1 for patch in patches), default=0)


def _words_of(instruction: Instruction) -> list[int]:
    match instruction:
        case Write(address, value):
            return [0x00, 0, address, 0, value, 24]
        case BlockWrite(address, values):
            return [0x01, 0, address, 16 + 4 * len(values), *values]
        case MaskWrite(address, value, mask):
            return [0x03, 0, address, 0, value, mask, 28]
        case Nop():
            return [0x05]
        case Preempt(level):
            return [level << 8 | 0x06]
        case LoadPdi(number, size, address):
            return [number << 16 | 0x08, size, address & 0xFFFFFFFF, address >> 32]
        case Sync(column, row, direction, channel, columns, rows):
            place = column << 16 | row << 8 | direction
            return [0x80, 16, place, channel << 24 | columns << 16 | rows << 8]
        case AddressPatch(address, argument, offset):
            return [0x81, 48, 0, 0, 0, 0, address, 0, argument, 0, offset, 0]


def encode(stream: InstructionStream) -> list[int]:
    body = [word for instruction in stream.instructions for word in _words_of(instruction)]
    return [
        ROWS << 24 | stream.generation.header_id << 16 | VERSION,
        1 << 8 | stream.columns,
        len(stream.instructions),
        4 * (HEADER_WORDS + len(body)),
        *body,
    ]


_LENGTHS = {0x00: 6, 0x01: 4, 0x03: 7, 0x05: 1, 0x06: 1, 0x08: 4, 0x80: 4, 0x81: 12}
_UNSUPPORTED = {0x02: "blockset", 0x04: "maskpoll"}


def _instruction_of(words: Sequence[int]) -> Instruction:
    match words[0] & 0xFF:
        case 0x00:
            return Write(words[2], words[4])
        case 0x01:
            return BlockWrite(words[2], tuple(words[4:]))
        case 0x03:
            return MaskWrite(words[2], words[4], words[5])
        case 0x06:
            return Preempt(words[0] >> 8 & 0xFF)
        case 0x08:
            return LoadPdi(words[0] >> 16, words[1], words[2] | words[3] << 32)
        case 0x80:
            _, column, row, direction = words[2].to_bytes(4)
            channel, columns, rows, _ = words[3].to_bytes(4)
            return Sync(column, row, direction & 1, channel, columns, rows)
        case 0x81:
            return AddressPatch(words[6], words[8], words[10])
    return Nop()


def decode(words: Sequence[int]) -> InstructionStream:
    if not HEADER_WORDS <= len(words) <= MAX_WORDS:
        raise NpuError(
            f"an instruction stream has {HEADER_WORDS} to {MAX_WORDS} words, not {len(words)}"
        )
    known = {ROWS << 24 | g.header_id << 16 | VERSION: g for g in GENERATIONS.values()}
    if words[0] not in known:
        expected = " or ".join(f"{word:08x}" for word in known)
        raise NpuError(f"an instruction stream starts with {expected}, not {words[0]:08x}")
    end = words[3] // 4
    if words[3] % 4 or end < HEADER_WORDS or end > len(words) or any(words[end:]):
        raise NpuError(
            f"the instruction stream has {4 * len(words)} bytes, and its header says {words[3]}"
        )
    instructions = []
    position = HEADER_WORDS
    while position < end:
        opcode = words[position] & 0xFF
        if opcode not in _LENGTHS:
            name = _UNSUPPORTED.get(opcode, f"{opcode:#04x}")
            raise NpuError(f"word {position}: the operation {name} is not supported")
        length = _LENGTHS[opcode]
        if opcode == 0x01 and position + length <= end:
            length = words[position + 3] // 4
        if length < _LENGTHS[opcode] or position + length > end:
            raise NpuError(f"word {position}: the operation is cut short")
        instructions.append(_instruction_of(words[position : position + length]))
        position += length
    if len(instructions) != words[2]:
        raise NpuError(
            f"the stream has {len(instructions)} operations, and its header says {words[2]}"
        )
    return InstructionStream(known[words[0]], words[1] & 0xFF, instructions)


# A descriptor's fields, by the names of npu_writebd: word, lowest bit, width.
# Lengths count 32-bit words. Strides and iteration_size hold one less than they mean.
DESCRIPTOR_FIELDS = {
    "buffer_length": (0, 0, 32),
    "buffer_offset": (1, 0, 32),
    "address_high": (2, 0, 16),
    "enable_packet": (2, 30, 1),
    "out_of_order_id": (2, 24, 6),
    "packet_id": (2, 19, 5),
    "packet_type": (2, 16, 3),
    "d0_size": (3, 20, 10),
    "d0_stride": (3, 0, 20),
    "burst": (4, 30, 2),
    "d1_size": (4, 20, 10),
    "d1_stride": (4, 0, 20),
    "d2_stride": (5, 0, 20),
    "iteration_current": (6, 26, 6),
    "iteration_size": (6, 20, 6),
    "iteration_stride": (6, 0, 20),
    "next_bd": (7, 27, 4),
    "use_next_bd": (7, 26, 1),
    "valid_bd": (7, 25, 1),
    "lock_rel_val": (7, 18, 7),
    "lock_rel_id": (7, 13, 4),
    "lock_acq_enable": (7, 12, 1),
    "lock_acq_val": (7, 5, 7),
    "lock_acq_id": (7, 0, 4),
}
DESCRIPTOR_WORDS = 8


def pack_descriptor(fields: dict[str, int]) -> tuple[int, ...]:
    words = [0] * DESCRIPTOR_WORDS
    for name, value in {"burst": 2, **fields}.items():
        word, shift, width = DESCRIPTOR_FIELDS[name]
        if not 0 <= value < 1 << width:
            raise NpuError(f"{name} is {value}, and a descriptor holds 0 to {(1 << width) - 1}")
        words[word] |= value << shift
    return tuple(words)


def unpack_descriptor(words: Sequence[int]) -> dict[str, int]:
    return {
        name: words[word] >> shift & (1 << width) - 1
        for name, (word, shift, width) in DESCRIPTOR_FIELDS.items()
    }


class TaskWord(NamedTuple):
    """What is written to a channel's task queue."""

    descriptor: int
    repeat: int
    token: bool

    @classmethod
    def unpack(cls, value: int) -> TaskWord:
        return cls(value & 0xF, value >> 16 & 0xFF, bool(value >> 31))

    def pack(self) -> int:
        return self.token << 31 | self.repeat << 16 | self.descriptor
