"""The instruction set, and a program with its DRAM."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_systolic_sim._array import Array, Counters, PerUnit, Words, count

# Bits 31-26 of each instruction. GEMM and DRAIN ignore all but the first four.
LOAD_INPUT = 0b0010_01 << 26
LOAD_WEIGHT = 0b0010_10 << 26
STORE = 0b0011_11 << 26
GEMM = 0b0100 << 28
DRAIN = 0b0101 << 28
ADDRESS_MASK = (1 << 26) - 1

Instructions = NDArray[np.uint32]


class Layer(NamedTuple):
    """One product, Y = X @ W.T. The device uses its strides, m_pad and n_pad, and no more."""

    m: int
    n: int
    k: int
    m_pad: int
    n_pad: int
    k_pad: int
    input_addr: int
    weight_addr: int
    output_addr: int
    first_instruction: int
    instruction_count: int

    def output(self, dram: Words) -> Words:
        """Y, without its padding, from the DRAM after a run."""
        stored = dram[self.output_addr : self.output_addr + self.n_pad * self.m_pad]
        return stored.reshape(self.n_pad, self.m_pad)[: self.n, : self.m].T


@dataclass(frozen=True, eq=False)
class Case:
    """A program and the DRAM that it starts from: what a case folder holds."""

    array: Array
    layers: Sequence[Layer]
    instructions: Instructions
    dram: Words

    @property
    def counters(self) -> Counters:
        """What a run costs, without the host's reads and writes."""
        kinds = _kinds(self.instructions)
        executed = (
            int((kinds == kind).sum()) for kind in (LOAD_INPUT, LOAD_WEIGHT, GEMM, DRAIN, STORE)
        )
        return count(self.array, PerUnit(*executed))


class Result(NamedTuple):
    dram: Words
    counters: Counters


def stride_table(layers: Sequence[Layer]) -> NDArray[np.uint32]:
    """The layers as C's `systolic_layer`. An empty program gets one too."""
    rows = [(layer.first_instruction, layer.m_pad, layer.n_pad) for layer in layers]
    return np.array(rows or [(0, 0, 0)], np.uint32)


def strides_by_instruction(case: Case) -> NDArray[np.uint32]:
    table = stride_table(case.layers)
    return table[np.searchsorted(table[:, 0], np.arange(len(case.instructions)), "right") - 1, 1:]


def _kinds(instructions: Instructions) -> Instructions:
    has_buffer = instructions >> 29 == LOAD_INPUT >> 29
    kinds: Instructions = np.where(has_buffer, instructions >> 26 << 26, instructions >> 28 << 28)
    return kinds


def first_fault(case: Case) -> tuple[int, str] | None:
    """The first instruction that the device would refuse, and why."""
    array, kinds = case.array, _kinds(case.instructions)
    m_pad, n_pad = strides_by_instruction(case).astype(np.int64).T
    bad = (kinds != GEMM) & (kinds != DRAIN)
    for kind, stride, lines, length in (
        (LOAD_INPUT, m_pad, array.depth, array.rows),
        (LOAD_WEIGHT, n_pad, array.depth, array.cols),
        (STORE, m_pad, array.cols, array.rows),
    ):
        end = (case.instructions & ADDRESS_MASK) + stride * (lines - 1) + length
        bad &= (kinds != kind) | (end > len(case.dram))
    if not bad.any():
        return None
    index = int(bad.argmax())
    return index, describe_fault(int(case.instructions[index]), len(case.dram))


def describe_fault(instruction: int, dram_words: int) -> str:
    opcode, buffer, address = instruction >> 28, instruction >> 26 & 3, instruction & ADDRESS_MASK
    name = {LOAD_INPUT >> 28: "LOAD", STORE >> 28: "STORE"}.get(opcode)
    if name is None:
        return f"unknown opcode {opcode:04b}"
    if instruction - address not in (LOAD_INPUT, LOAD_WEIGHT, STORE):
        return f"{name} cannot use buffer {buffer}"
    return f"{name} at address {address} reaches past the end of DRAM ({dram_words} words)"
