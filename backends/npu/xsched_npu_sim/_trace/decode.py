"""Reads the event-time wire format, and writes the JSON that Perfetto opens."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._trace.encode import EVENT_SYNC, GAP_WRAP, PACKET_WORDS
from xsched_npu_sim._trace.registers import SLOTS
from xsched_npu_sim._trace.units import Unit
from xsched_npu_sim._words import Words

MAX_REPEATED_PULSES = 1 << 24
"""Two bytes can stand for a thousand pulses, so a small damaged file could fill a disk."""

_HEADER_FIELDS = 0x8FFF701F
_PADDING_WORD = 0xA5A5A5A5
_BATCH_FRAMES = 1 << 14

Source = tuple[int, int, int]
"""Packet type, row and column."""


class Summary(NamedTuple):
    units: int
    packets: int
    warnings: list[str]


def write_perfetto(words: Words, units: list[Unit], out: IO[str]) -> Summary:
    payloads, packets, skipped = _split(words)
    if not payloads:
        raise NpuError(
            "the trace holds no packets: check that a flow routes it, and the buffer and offset "
            "that the host reads it from"
        )
    units = sorted(_aligned(units, payloads), key=lambda unit: unit.kind.packet_type)
    unknown = payloads.keys() - set(map(_source, units))
    if len(unknown) == len(payloads):
        raise NpuError(f"the trace is of other units than those described: {_list(unknown)}")
    warnings = [f"skipped the packets of units not described: {_list(unknown)}"] if unknown else []
    if skipped:
        warnings.append(f"skipped {skipped} packets with a bad header: are zero words missing?")

    records = (record for pid, unit in enumerate(units) for record in _metadata(pid, unit))
    out.write("[" + ",\n".join(map(json.dumps, records)))
    for pid, unit in enumerate(units):
        out.writelines(_events(payloads.get(_source(unit), b""), pid, unit.event_names))
    out.write("]\n")
    return Summary(len(units), packets, warnings)


def _source(unit: Unit) -> Source:
    return unit.packet_type, unit.row, unit.column


def _list(sources: set[Source]) -> str:
    names = [f"type {kind} row {row} column {column}" for kind, row, column in sorted(sources)]
    return "; ".join(names[:4]) + ("; ..." if len(names) > 4 else "")


def _split(words: Words) -> tuple[dict[Source, bytes], int, int]:
    """Each unit's joined payload, with the counts of good and of damaged packets."""
    padding = np.full(-len(words) % PACKET_WORDS, _PADDING_WORD, np.uint32)
    packets = np.concatenate([words, padding]).reshape(-1, PACKET_WORDS)
    headers = packets[:, 0]
    parity = headers.copy()
    for shift in (16, 8, 4, 2, 1):
        parity ^= parity >> shift
    good = (parity & 1 == 1) & (headers | _HEADER_FIELDS == _HEADER_FIELDS)
    damaged = int(np.count_nonzero(headers[~good]))
    packets = packets[good]
    keys = packets[:, 0] >> 12 & 0xFFFF
    order = np.argsort(keys, kind="stable")
    sources, firsts = np.unique(keys[order], return_index=True)
    payloads = {}
    for key, rows in zip(sources.tolist(), np.split(order, firsts)[1:], strict=True):
        payload = packets[rows, 1:].ravel()
        source = (key & 7, key >> 4 & 0x1F, key >> 9)
        payloads[source] = payload[payload != _PADDING_WORD].astype(">u4").tobytes()
    return payloads, len(packets), damaged


def _aligned(units: list[Unit], payloads: dict[Source, bytes]) -> list[Unit]:
    """Packets carry physical columns, which depend on the partition that the run was given."""
    shifts = sorted(range(-7, 8), key=abs)
    candidates = [[unit._replace(column=unit.column + s) for unit in units] for s in shifts]
    return max(candidates, key=lambda moved: sum(_source(unit) in payloads for unit in moved))


def _metadata(pid: int, unit: Unit) -> Iterator[dict[str, object]]:
    title = f"{unit.kind.name}_trace for tile{unit.row},{unit.column}"
    yield {"name": "process_name", "ph": "M", "pid": pid, "args": {"name": title}}
    for slot, name in enumerate(unit.event_names):
        yield {"name": "thread_name", "ph": "M", "pid": pid, "tid": slot, "args": {"name": name}}


def _frames(data: bytes) -> Iterator[tuple[int, int]]:
    """(mask, gap) for a Single or Multiple, (-1, count) for a Repeat, (-2, 0) for Event_Sync."""
    position, end = 0, len(data)
    while position < end:
        first = data[position]
        if first < 0x80:
            position += 1
            yield 1 << (first >> 4), first & 0xF
            continue
        length = _LENGTHS[first]
        value = int.from_bytes(data[position : position + length])
        position += length
        if position > end:
            return
        if first < 0xC0:
            yield 1 << (first >> 2 & 7), value & (0x3FF if length == 2 else 0x3FFFF)
        elif first < 0xD0:
            yield value >> 4 & 0xFF, value & 0xF
        elif first < 0xD8:
            gap_bits = 10 if length == 3 else 18
            yield value >> gap_bits & 0xFF, value & (1 << gap_bits) - 1
        elif first < 0xDC:
            yield -1, value & 0x3FF
        elif 0xE0 <= first < 0xF0:
            yield -1, first & 0xF
        elif first == EVENT_SYNC:
            yield -2, 0


def _length(first: int) -> int:
    if first & 0xFB == 0xF0:
        return 8
    limits = (
        (0x80, 1),
        (0xA0, 2),
        (0xC0, 3),
        (0xD0, 2),
        (0xD4, 3),
        (0xD8, 4),
        (0xDC, 2),
        (0xE0, 4),
    )
    return next((length for limit, length in limits if first < limit), 1)


_LENGTHS = [_length(first) for first in range(256)]


def _events(data: bytes, pid: int, names: list[str]) -> Iterator[str]:
    """The unit's B and E records as text, in batches."""

    @functools.cache
    def around_times(mask: int, phase: str) -> list[str]:
        """The records of a set of slots, cut where the time goes, so one join writes them all."""
        records = (
            f',\n{{"name": {json.dumps(names[slot])}, "ts": \0, "ph": "{phase}", '
            f'"pid": {pid}, "tid": {slot}, "args": {{}}}}'
            for slot in range(SLOTS)
            if mask >> slot & 1
        )
        return "".join(records).split("\0")

    begins = [around_times(mask, "B") for mask in range(1 << SLOTS)]
    ends = [around_times(mask, "E") for mask in range(1 << SLOTS)]
    batch: list[str] = []
    time = high = last_gap = repeated = 0
    for mask, amount in _frames(data):
        if mask >= 0:
            closing = high if amount else high & ~mask
            opening = mask if amount else mask & ~high
            time += 1
            if closing:
                batch.append(str(time).join(ends[closing]))
            time += amount
            if opening:
                batch.append(str(time).join(begins[opening]))
            high, last_gap = mask, amount
        elif mask == -2:
            time += GAP_WRAP
        elif not last_gap or not high:
            time += amount * (1 + last_gap)
        else:
            repeated += amount
            if repeated > MAX_REPEATED_PULSES:
                raise NpuError(f"a unit repeats more than {MAX_REPEATED_PULSES} pulses")
            for _ in range(amount):
                batch.append(str(time + 1).join(ends[high]))
                time += 1 + last_gap
                batch.append(str(time).join(begins[high]))
        if len(batch) > _BATCH_FRAMES:
            yield "".join(batch)
            batch.clear()
    yield "".join(batch)
