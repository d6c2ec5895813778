"""An instruction stream as text, with its registers named."""

from __future__ import annotations

from collections.abc import Iterator

from xsched_npu_sim import _insts as insts
from xsched_npu_sim._hardware import (
    DESCRIPTOR_BYTES,
    DIRECTION_NAMES,
    SHIM,
    TASK_QUEUES,
    descriptor_at,
    split_address,
)
from xsched_npu_sim._trace.registers import describe_register

_PREEMPT_LEVELS = {0: "no-op", 1: "mem tile", 2: "AIE tile", 3: "AIE registers"}


def disassemble(stream: insts.InstructionStream) -> Iterator[str]:
    count = len(stream.instructions)
    yield f"{stream.generation.name}, {stream.columns} columns, {count} operations"
    for number, instruction in enumerate(stream.instructions):
        name, text = _describe(instruction)
        yield f"{number:4}  {name:<13} {text}".rstrip()


def _describe(instruction: insts.Instruction) -> tuple[str, str]:
    match instruction:
        case insts.Write(address, value):
            return "write32", f"{_place(address)} = {value:#010x}{_meaning(address, value)}"
        case insts.MaskWrite(address, value, mask):
            return "maskwrite", f"{_place(address)} = {value:#010x} mask {mask:#010x}"
        case insts.BlockWrite(address, values):
            return "blockwrite", _place(address) + _block(address, values)
        case insts.AddressPatch(address, argument, offset):
            target = f"{_place(address)} = argument {argument} + {offset}"
            return "address_patch", target + _meaning(address, 0)
        case insts.Sync(column, row, direction, channel, columns, rows):
            area = f", {columns} columns by {rows} rows" if (columns, rows) != (1, 1) else ""
            return "sync", f"({column},{row}) {DIRECTION_NAMES[direction]} {channel}{area}"
        case insts.Preempt(level):
            return "preempt", f"level {level} ({_PREEMPT_LEVELS.get(level, 'unknown')})"
        case insts.LoadPdi(number, size, address):
            return "load_pdi", f"id {number}, {size} bytes at {address:#x}"
        case insts.Nop():
            return "nop", ""


def _place(address: int) -> str:
    tile, offset = split_address(address)
    return f"({tile.col},{tile.row}) {offset:#07x}"


def _meaning(address: int, value: int) -> str:
    tile, offset = split_address(address)
    if (descriptor := descriptor_at(tile, offset)) is not None:
        return f"  BD {descriptor} word {offset % DESCRIPTOR_BYTES // 4}"
    if tile.kind is SHIM and offset in TASK_QUEUES:
        direction, channel = TASK_QUEUES[offset]
        task = insts.TaskWord.unpack(value)
        extras = (f", repeat {task.repeat}" if task.repeat else "") + ", token" * task.token
        return f"  {DIRECTION_NAMES[direction]} {channel} starts BD {task.descriptor}{extras}"
    text = describe_register(tile, offset, value)
    return f"  {text}" if text else ""


def _block(address: int, values: tuple[int, ...]) -> str:
    descriptor = descriptor_at(*split_address(address))
    if descriptor is None or address % DESCRIPTOR_BYTES or len(values) != insts.DESCRIPTOR_WORDS:
        return " = " + " ".join(f"{value:08x}" for value in values)
    fields = insts.unpack_descriptor(values)
    return f"  BD {descriptor}: " + " ".join(f"{k}={v}" for k, v in fields.items() if v)
