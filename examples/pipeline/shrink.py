"""An IRON design that scales an int16 image down four times each way, on all of NPU1's columns."""

import argparse

import numpy as np
from aie.helpers.taplib import TensorAccessPattern
from aie.iron import Kernel, ObjectFifo, Program, Runtime, Worker
from aie.iron.device import NPU1Col4, Tile
from aie.iron.placers import SequentialPlacer
from xsched_npu_sim.kernels import kernel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--width", type=int, default=128)
parser.add_argument("--height", type=int, default=128, help="a multiple of 64")
options = parser.parse_args()

FACTOR, COLUMNS, BAND_ROWS = 4, 4, 16
PIXELS, BAND_PIXELS = options.width * options.height, options.width * BAND_ROWS


@kernel("shrink", cycles=8 + BAND_PIXELS // 16, operations=BAND_PIXELS)
def shrink(band, out):
    blocks = band.reshape(BAND_ROWS // FACTOR, FACTOR, options.width // FACTOR, FACTOR)
    out[:] = blocks.sum(axis=(1, 3)).reshape(-1) // FACTOR**2


def pixels(count):
    return np.ndarray[(count,), np.dtype[np.int16]]


def quarter(count, column):
    return TensorAccessPattern((1, count), column * count // COLUMNS, [count // COLUMNS], [1])


def work(bands, results, shrink):
    shrink(bands.acquire(1), results.acquire(1))
    bands.release(1)
    results.release(1)


band_type, result_type = pixels(BAND_PIXELS), pixels(BAND_PIXELS // FACTOR**2)
shrinker = Kernel("shrink", "shrink.o", [band_type, result_type])
runtime = Runtime()
with runtime.sequence(pixels(PIXELS), pixels(PIXELS // FACTOR**2)) as (image, small):
    for column in range(COLUMNS):
        bands = ObjectFifo(band_type, name=f"in{column}")
        results = ObjectFifo(result_type, name=f"out{column}")
        runtime.start(Worker(work, [bands.cons(), results.prod(), shrinker], Tile(column, 2)))
        runtime.fill(bands.prod(), image, quarter(PIXELS, column))
        runtime.drain(results.cons(), small, quarter(PIXELS // FACTOR**2, column), wait=True)

Program(NPU1Col4(), runtime).resolve_program(SequentialPlacer())
