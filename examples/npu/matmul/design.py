"""C = A @ B on int16, with four cores in each of several columns.

Each core computes 32 by 32 tiles of C. A row of cores shares its tiles of A, and a column its
tiles of B. The mem tiles rearrange them into the 4 by 4 blocks of the matrix instruction.
"""

import argparse

import numpy as np
from aie.dialects.aiex import npu_preempt
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from aie.iron.controlflow import range_
from aie.iron.device import NPU1Col1, NPU1Col2, NPU1Col4, Tile
from aie.iron.placers import SequentialPlacer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=256, help="of each matrix: a multiple of 128")
parser.add_argument("--columns", type=int, choices=(1, 2, 4), default=4)
options = parser.parse_args()

SIZE, COLUMNS, ROWS, TILE, BLOCK = options.size, options.columns, 4, 32, 4


def matrix(rows, columns, dtype):
    return np.ndarray[(rows, columns), np.dtype[dtype]]


input_tile, output_tile = matrix(TILE, TILE, np.int16), matrix(TILE, TILE, np.int32)
blocks = TILE // BLOCK
into_blocks = [(blocks, BLOCK * TILE), (blocks, BLOCK), (BLOCK, TILE), (BLOCK, 1)]
out_of_blocks = [(blocks, BLOCK * TILE), (BLOCK, BLOCK), (blocks, BLOCK * BLOCK), (BLOCK, 1)]

zero = Kernel("zero_i32", "mm.o", [output_tile])
matmul = Kernel("matmul_i16_i32", "mm.o", [input_tile, input_tile, output_tile])


def multiply(a_tiles, b_tiles, c_tiles):
    c = c_tiles.acquire(1)
    zero(c)
    for _ in range_(SIZE // TILE):
        matmul(a_tiles.acquire(1), b_tiles.acquire(1), c)
        a_tiles.release(1)
        b_tiles.release(1)
    c_tiles.release(1)


# Each column brings in A for its share of the rows.
rows_each = ROWS // COLUMNS
a_in, a_of_row, b_in, c_out, workers = [], [], [], [], []
for column in range(COLUMNS):
    a_in.append(ObjectFifo(matrix(rows_each * TILE, TILE, np.int16), name=f"a{column}"))
    a_of_row += (
        a_in[-1]
        .cons()
        .split(
            [row * TILE * TILE for row in range(rows_each)],
            placement=Tile(column, 1),
            obj_types=[input_tile] * rows_each,
            dims_to_stream=[into_blocks] * rows_each,
        )
    )

for column in range(COLUMNS):
    b_in.append(ObjectFifo(input_tile, name=f"b{column}"))
    b_of_column = b_in[-1].cons().forward(Tile(column, 1), dims_to_stream=into_blocks)
    stack = matrix(ROWS * TILE, TILE, np.int32)
    c_out.append(ObjectFifo(stack, name=f"c{column}", dims_to_stream=out_of_blocks))
    offsets = [row * TILE * TILE for row in range(ROWS)]
    c_of_row = c_out[-1].prod().join(offsets, Tile(column, 1), obj_types=[output_tile] * ROWS)
    for row in range(ROWS):
        handles = [a_of_row[row].cons(), b_of_column.cons(), c_of_row[row].prod()]
        workers.append(Worker(multiply, handles, Tile(column, 2 + row)))


def pattern(row, column, *dims):
    sizes, strides = zip(*dims, strict=True)
    return TensorAccessPattern((SIZE, SIZE), row * SIZE + column, sizes, strides)


inputs, output = matrix(SIZE, SIZE, np.int16), matrix(SIZE, SIZE, np.int32)
steps, turns, hop = SIZE // TILE, SIZE // (COLUMNS * TILE), COLUMNS * TILE
runtime = Runtime()
with runtime.sequence(inputs, inputs, output) as (a, b, c):
    runtime.start(*workers)
    for top in range(0, SIZE, ROWS * TILE):
        band = runtime.task_group()
        for column in range(COLUMNS):
            left, height = column * TILE, rows_each * TILE
            a_dims = (turns, 0), (steps, TILE), (height, SIZE), (TILE, 1)
            b_dims = (turns, hop), (steps, TILE * SIZE), (TILE, SIZE), (TILE, 1)
            c_dims = (turns, hop), (ROWS * TILE, SIZE), (TILE, 1)
            runtime.fill(a_in[column].prod(), a, pattern(top + column * height, 0, *a_dims), band)
            runtime.fill(b_in[column].prod(), b, pattern(0, left, *b_dims), band)
            runtime.drain(c_out[column].cons(), c, pattern(top, left, *c_dims), band, wait=True)
        runtime.finish_task_group(band)
        # Level 2 may stop the command here. No data is live, and level 1 is the cheapest point.
        runtime.inline_ops(npu_preempt, [1])

device = {1: NPU1Col1, 2: NPU1Col2, 4: NPU1Col4}[COLUMNS]()
print(Program(device, runtime).resolve_program(SequentialPlacer()))
