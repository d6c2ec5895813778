"""Measures how fast a device computes, and how fast bytes reach it."""

from __future__ import annotations

import functools
import struct
from pathlib import Path

from xsched_opencl import _driver
from xsched_opencl.roofline._bench import Bench

_WIDTHS = (4, 8, 16)
_GROUP = 256
_STEPS = 1024
_CHAINS = 8
_READS = 16
_LAUNCH_S = 0.015  # far longer than a launch costs
_BUDGET_S = 0.1
_MIB = 1 << 20


def _kernel(bench: Bench, name: str, width: int, chains: int = 1) -> int:
    kind = f"float{width}" if width > 1 else "float"
    flags = f"-w -DT={kind} -DWIDTH={width} -DREADS={_READS}"
    flags += f" -DCHAINS={chains} -DSTEPS={_STEPS // chains}"
    return bench.kernel(
        bench.build(Path(__file__).with_name("probes.cl").read_bytes(), flags), name
    )


def _items_a_second(bench: Bench, kernel: int, least_items: int = 0) -> float:
    """Grows the launch until it is long enough to time."""
    group = _group(bench)

    def launch() -> None:
        _driver.launch(bench.queue, kernel, [items], [group])

    items = max(least_items, 4 * bench.units * group)
    bench.once(launch)
    while items < 1 << 31 and bench.once(launch) < _LAUNCH_S:
        items *= 2
    return items / bench.median(launch, _BUDGET_S)


def _group(bench: Bench) -> int:
    return min(_GROUP, _power_of_two_within(bench.max_group))


def _power_of_two_within(limit: int) -> int:
    return 1 << limit.bit_length() - 1


def compute(bench: Bench) -> dict[str, float]:
    """Multiply-adds on floats. Only in "vector-ilp" does one not wait for the one before."""
    sink = bench.zeros(4 * max(_WIDTHS))

    def rate(width: int, chains: int = 1) -> float:
        kernel = _kernel(bench, "multiply_add", width, chains)
        _driver.set_argument(kernel, 0, struct.pack("P", sink))
        _driver.set_argument(kernel, 1, struct.pack("f", 0.5))
        return _items_a_second(bench, kernel) * width * _STEPS * 4

    rates = {width: rate(width) for width in _WIDTHS}
    best = max(rates, key=rates.__getitem__)
    return {"scalar": rate(1), "vector": rates[best], "vector-ilp": rate(best, _CHAINS)}


def bandwidth(bench: Bench) -> dict[str, float]:
    size = min(max(16 * bench.cache_bytes, 256 * _MIB), 1024 * _MIB, bench.max_buffer // 2)
    size = _power_of_two_within(size)
    data, sink = bench.zeros(size), bench.zeros(4 * max(_WIDTHS))
    kernels = {width: _kernel(bench, "gather", width) for width in _WIDTHS}

    def rate(footprint: int, width: int) -> float:
        kernel, elements = kernels[width], footprint // (4 * width)
        _driver.set_argument(kernel, 0, struct.pack("P", sink))
        _driver.set_argument(kernel, 1, struct.pack("P", data))
        _driver.set_argument(kernel, 2, struct.pack("I", elements - 1))
        return _items_a_second(bench, kernel, elements // _READS) * _READS * 4 * width

    found = {}
    # Part of the cache serves other things, and others share it.
    in_cache = _power_of_two_within(max(bench.cache_bytes // 4, 1))
    if _group(bench) * _READS * 4 * max(_WIDTHS) <= in_cache < size:
        found["cache"] = max(rate(in_cache, width) for width in _WIDTHS)
    found["memory"] = max(rate(size, width) for width in _WIDTHS)
    host = _driver.ffi.new("char[]", size)
    copies = (functools.partial(bench.copy, way, data, host, size) for way in ("Read", "Write"))
    found["link"] = size / min(bench.median(copy, _BUDGET_S) for copy in copies)
    return found
