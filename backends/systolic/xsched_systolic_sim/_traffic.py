"""The stalls and DRAM traffic of an array with SCALE-Sim's buffers. native/traffic counts them."""

from __future__ import annotations

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xsched_sim_transport._binding import read_header

from xsched_systolic_sim._array import MAX_BUFFER_WORDS
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._native import NATIVE_FOLDER
from xsched_systolic_sim._product import DATAFLOWS, Axis, Product
from xsched_systolic_sim._text import quote

MAX_SETTING = 1 << 30
MAX_UNROLLED_WORDS = 1 << 27
# These bound the time that one layer takes.
MAX_UNROLLED_READS = 1 << 33
MAX_FOLDS = 1 << 27
MAX_FILLINGS = 1 << 26


class TooLargeError(SystolicError):
    """A layer is past the limits of the memory model."""


def _check_setting(name: str, value: object, most: int = MAX_SETTING) -> None:
    if not isinstance(value, int | np.integer) or not 1 <= value <= most:
        raise SystolicError(f"{name} must be a whole number from 1 to {most}, not {quote(value)}")


@dataclass(frozen=True)
class Buffers:
    """The three double-buffered SRAMs around an array, and their links to DRAM.

    A word is one byte, as in SCALE-Sim. A bandwidth is in words a cycle, and None is unlimited.
    """

    ifmap_kb: int = 64
    filter_kb: int = 64
    ofmap_kb: int = 64
    ifmap_bandwidth: int | None = None
    filter_bandwidth: int | None = None
    ofmap_bandwidth: int | None = None

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value is not None or name.endswith("_kb"):
                _check_setting(name, value)


class Traffic(NamedTuple):
    """How long the array waits for DRAM, and the words that each buffer moves."""

    stall_cycles: int
    ifmap_dram_reads: int
    filter_dram_reads: int
    ofmap_dram_writes: int


@functools.cache
def _library() -> tuple[Any, Any]:
    ffi = read_header(NATIVE_FOLDER / "traffic" / "traffic.h")
    return ffi, ffi.dlopen(str(NATIVE_FOLDER / "libsystolic_traffic.so"))


@functools.lru_cache(maxsize=64)
def _places(axes: tuple[Axis, ...]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the `struct place` of each output pixel, and of each tap of the filter."""
    pixels = taps = np.zeros((1, 2), np.int32)

    def extend(places: NDArray[np.int32], size: int, at: Any, edges: Any) -> NDArray[np.int32]:
        inner = np.column_stack([at, edges]).astype(np.int32)
        return (places[:, None] * np.array([size, 2], np.int32) + inner).reshape(-1, 2)

    for axis in axes:
        output, tap = np.arange(axis.outputs), np.arange(axis.taps)
        starts = np.minimum(output * axis.stride, axis.size)
        pixels = extend(pixels, axis.size, starts, output == axis.outputs - 1)
        taps = extend(taps, axis.size, tap * axis.dilation, tap >= axis.taps - axis.taps_beyond)
    return pixels, taps


def _check_size(product: Product, rows: int, cols: int, dataflow: str, buffers: Buffers) -> None:
    folds, steps = product.folds(rows, cols, dataflow)
    smallest = 512 * min(buffers.ifmap_kb, buffers.filter_kb, buffers.ofmap_kb)
    sizes = [
        ("folds", folds, MAX_FOLDS),
        ("fillings of a buffer", folds * steps * max(rows, cols) // smallest, MAX_FILLINGS),
    ]
    if product.axes:
        unrolled = product.m * product.k
        rounds = 1 if dataflow == "is" else -(-product.n // cols)
        words = max(unrolled, math.prod(axis.size for axis in product.axes))
        sizes += [
            ("words of unrolled input", words, MAX_UNROLLED_WORDS),
            ("reads of its unrolled input", unrolled * rounds, MAX_UNROLLED_READS),
        ]
    for what, size, limit in sizes:
        if size > limit:
            raise TooLargeError(
                f"layer {quote(product.name)} has over {limit:,} {what}, "
                "which is too many to count its stalls and traffic"
            )


def count_traffic(
    product: Product, rows: int, cols: int, dataflow: str, buffers: Buffers
) -> Traffic:
    """Count a layer's stalls and DRAM traffic, as SCALE-Sim 3 does.

    Each of the layer's `count` products starts with empty buffers.
    """
    for name, size in (("rows", rows), ("cols", cols)):
        _check_setting(name, size, MAX_BUFFER_WORDS)
    if min(product.m, product.n, product.k) < 1:
        raise SystolicError(f"layer {quote(product.name)} is empty")
    _check_size(product, rows, cols, dataflow, buffers)
    ffi, native = _library()
    layer: dict[str, Any] = {"m": product.m, "n": product.n, "k": product.k}
    if product.axes:
        pixels, taps = (ffi.from_buffer("struct place[]", each) for each in _places(product.axes))
        within = math.prod(axis.outputs * axis.taps - axis.taps_beyond for axis in product.axes)
        layer |= {
            "pixels": pixels,
            "taps": taps,
            "addresses": math.prod(axis.size for axis in product.axes),
            "words_beyond": product.m * product.k - within,
            "overlaps": any(axis.overlaps for axis in product.axes),
        }
    design = {
        "rows": rows,
        "cols": cols,
        "dataflow": list(DATAFLOWS).index(dataflow),
        "ifmap": (1024 * buffers.ifmap_kb, buffers.ifmap_bandwidth or 0),
        "filter": (1024 * buffers.filter_kb, buffers.filter_bandwidth or 0),
        "ofmap": (1024 * buffers.ofmap_kb, buffers.ofmap_bandwidth or 0),
    }
    counted = ffi.new("struct traffic *")
    arguments = ffi.new("struct layer *", layer), ffi.new("struct design *", design), counted
    outcome = native.traffic_count(*arguments)
    if outcome == native.OUT_OF_MEMORY:
        raise SystolicError(f"out of memory while counting layer {quote(product.name)}")
    if outcome == native.TOO_MANY_READS:
        raise TooLargeError(f"layer {quote(product.name)} reads too many words to count")
    return Traffic(*(product.count * getattr(counted, name) for name in Traffic._fields))
