"""The instruction set in plain NumPy, an instruction at a time, and random programs to try."""

import numpy as np
from xsched_systolic_sim import Array, Case, Layer

LOAD, STORE, GEMM, DRAIN = 0b0010, 0b0011, 0b0100, 0b0101
INPUT, WEIGHT, OUTPUT = 1, 2, 3


def encode(opcode, buffer=0, address=0):
    return opcode << 28 | buffer << 26 | address


def interpret(case):
    """DRAM after the program, and the cycles of each instruction."""
    rows, cols, depth = case.array.rows, case.array.cols, case.array.depth
    dram = case.dram.copy()
    inputs, weights = np.zeros((rows, depth), dram.dtype), np.zeros((depth, cols), dram.dtype)
    acc, output = np.zeros((rows, cols), dram.dtype), np.zeros((rows, cols), dram.dtype)
    cycles = []
    for layer in case.layers:
        for word in case.instructions[layer.first_instruction :][
            : layer.instruction_count
        ].tolist():
            opcode, buffer, address = word >> 28, word >> 26 & 3, word & 0x3FFFFFF
            if opcode == LOAD and buffer == INPUT:
                for d in range(depth):
                    start = address + d * layer.m_pad
                    inputs[:, d] = dram[start : start + rows]
                cycles.append(depth + rows + 3)
            elif opcode == LOAD and buffer == WEIGHT:
                for d in range(depth):
                    start = address + d * layer.n_pad
                    weights[d] = dram[start : start + cols]
                cycles.append(depth + rows + 3)
            elif opcode == GEMM:
                acc += inputs @ weights
                cycles.append(rows + cols + depth + 2)
            elif opcode == DRAIN:
                output, acc = acc, np.zeros_like(acc)
                cycles.append(rows + cols + 2)
            else:
                assert (opcode, buffer) == (STORE, OUTPUT)
                for c in range(cols):
                    start = address + c * layer.m_pad
                    dram[start : start + rows] = output[:, c]
                cycles.append(12)
    return dram, cycles


def bare_layer(m_pad, n_pad, first, count):
    return Layer(0, 0, 0, m_pad, n_pad, 0, 0, 0, 0, first, count)


def random_array(rng, largest):
    return Array(*rng.integers(1, largest + 1, 3), data_bits=rng.choice([16, 32]))


def random_case(rng, array, length=40):
    """Instructions in any order, with strides that may overlap, on DRAM full of noise."""
    side = max(array.rows, array.cols, array.depth)
    reach = side * (2 * side + 1)
    words = 3 * reach
    kinds = [(LOAD, INPUT), (LOAD, WEIGHT), (GEMM, 0), (GEMM, 3), (DRAIN, 0), (STORE, OUTPUT)]
    instructions = [
        encode(*kinds[rng.integers(len(kinds))], int(rng.integers(words - reach)))
        for _ in range(length)
    ]
    starts = [0, *sorted(rng.integers(0, length + 1, 2).tolist()), length]
    layers = [
        bare_layer(*rng.integers(1, 2 * side + 1, 2).tolist(), starts[i], starts[i + 1] - starts[i])
        for i in range(3)
    ]
    dram = rng.integers(0, 2**32, words).astype(array.dtype)
    return Case(array, layers, np.array(instructions, np.uint32), dram)
