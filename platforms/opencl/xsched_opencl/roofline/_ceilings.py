"""Measures how fast a device computes, and how fast bytes reach it."""

from __future__ import annotations

import functools
import statistics
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from xsched_opencl import _driver
from xsched_opencl.roofline._bench import Bench

_WIDTHS = (4, 8, 16)
_GROUP = 256
_STEPS = 1024
_CHAINS = 8
_READS = 16
_LAUNCH_S = 0.015  # far longer than a launch costs
_ROUNDS = 9
_MIB = 1 << 20


class _Probe(NamedTuple):
    ceiling: str
    amount: int
    """The operations or bytes of one call of `enqueue`."""
    enqueue: Callable[[], None]


def measure(bench: Bench) -> tuple[dict[str, float], dict[str, float]]:
    """The compute ceilings and the bandwidths. Each is the median rate of its fastest probe."""
    compute, bandwidth = list(_compute_probes(bench)), list(_bandwidth_probes(bench))
    times: dict[_Probe, list[float]] = {probe: [] for probe in compute + bandwidth}
    # They take turns, since a device can be slow for a second at a time.
    for probe in list(times) * _ROUNDS:
        times[probe].append(bench.once(probe.enqueue))

    def ceilings(probes: list[_Probe]) -> dict[str, float]:
        found: dict[str, float] = {}
        for probe in probes:
            rate = probe.amount / statistics.median(times[probe])
            found[probe.ceiling] = max(rate, found.get(probe.ceiling, 0))
        return found

    return ceilings(compute), ceilings(bandwidth)


def _compute_probes(bench: Bench) -> Iterator[_Probe]:
    """Multiply-adds on floats. Only in "vector-ilp" does one not wait for the one before."""
    sink = bench.zeros(4 * max(_WIDTHS))

    def probe(ceiling: str, width: int, chains: int, steps: int) -> _Probe:
        kernel = bench.kernel(_build(bench, width, chains, steps), "multiply_add")
        _set_arguments(kernel, "Pf", sink, 0.5)
        return _kernel_probe(bench, ceiling, kernel, 4 * width * chains * steps)

    yield probe("scalar", 1, 1, _STEPS)
    for width in _WIDTHS:
        yield probe("vector", width, 1, _STEPS // width)  # as much work as a scalar work-item
    for width in _WIDTHS:
        yield probe("vector-ilp", width, _CHAINS, _STEPS // _CHAINS)


def _bandwidth_probes(bench: Bench) -> Iterator[_Probe]:
    size = min(max(16 * bench.cache_bytes, 256 * _MIB), 1024 * _MIB, bench.max_buffer // 2)
    size = _power_of_two_within(size)
    data, sink = bench.zeros(size), bench.zeros(4 * max(_WIDTHS))
    # Part of the cache serves other things, and others share it.
    footprints = {"cache": _power_of_two_within(max(bench.cache_bytes // 4, 1)), "memory": size}
    if not _group(bench) * _READS * 4 * max(_WIDTHS) <= footprints["cache"] < size:
        del footprints["cache"]
    for width in _WIDTHS:
        program, item_bytes = _build(bench, width), _READS * 4 * width
        for ceiling, footprint in footprints.items():
            kernel = bench.kernel(program, "gather")
            _set_arguments(kernel, "PPI", sink, data, footprint // (4 * width) - 1)
            yield _kernel_probe(bench, ceiling, kernel, item_bytes, footprint // item_bytes)
    host = _driver.ffi.new("char[]", size)
    for direction in ("Read", "Write"):  # in this order, which makes the host's pages real
        yield _Probe("link", size, functools.partial(bench.copy, direction, data, host, size))


def _build(bench: Bench, width: int, chains: int = 1, steps: int = 1) -> int:
    kind = f"float{width}" if width > 1 else "float"
    flags = f"-w -DT={kind} -DWIDTH={width} -DREADS={_READS} -DCHAINS={chains} -DSTEPS={steps}"
    return bench.build(Path(__file__).with_name("probes.cl").read_bytes(), flags)


def _set_arguments(kernel: int, codes: str, *values: float) -> None:
    for index, (code, value) in enumerate(zip(codes, values, strict=True)):
        _driver.set_argument(kernel, index, struct.pack(code, value))


def _kernel_probe(
    bench: Bench, ceiling: str, kernel: int, item_amount: int, least_items: int = 0
) -> _Probe:
    """Grows the launch until it is long enough to time."""
    group = _group(bench)
    items = max(least_items, 4 * bench.units * group)

    def launch() -> None:
        _driver.launch(bench.queue, kernel, [items], [group])

    # Twice, since a driver may compile again for a new size.
    while items < 1 << 31 and min(bench.once(launch), bench.once(launch)) < _LAUNCH_S:
        items *= 2
    return _Probe(ceiling, items * item_amount, launch)


def _group(bench: Bench) -> int:
    return min(_GROUP, _power_of_two_within(bench.max_group))


def _power_of_two_within(limit: int) -> int:
    return 1 << limit.bit_length() - 1
