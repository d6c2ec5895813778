"""The event ids of the four kinds of trace unit. They are the same on both generations."""

from __future__ import annotations

from collections.abc import Iterable

PORT_STATES = ("IDLE", "RUNNING", "STALLED", "TLAST")


def _run(first: int, names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _numbered(first: int, prefix: str, count: int) -> dict[str, int]:
    return _run(first, (f"{prefix}_{number}" for number in range(count)))


def _ports(first: int) -> dict[str, int]:
    return _run(first, (f"PORT_{state}_{port}" for port in range(8) for state in PORT_STATES))


def _dma(first: int, select: str = "") -> dict[str, int]:
    both_ways = ("START_TASK", "FINISHED_BD", "FINISHED_TASK", "STALLED_LOCK")
    rows = [(what, what) for what in both_ways]
    rows += [("STREAM_STARVATION", "STREAM_BACKPRESSURE")]
    rows += [("MEMORY_BACKPRESSURE", "MEMORY_STARVATION")]
    names = (
        f"DMA_{direction}_{select}{channel}_{what}"
        for row in rows
        for direction, what in zip(("S2MM", "MM2S"), row, strict=True)
        for channel in (0, 1)
    )
    return _run(first, names)


def _locks(first: int, count: int, select: str, release_select: str) -> dict[str, int]:
    names = (
        f"LOCK_{release_select if what == 'REL' else select}{lock}_{what}"
        for lock in range(count)
        for what in ("ACQ_EQ", "ACQ_GE", "REL", "EQUAL_TO_VALUE")
    )
    return _run(first, names)


_COMMON = {"NONE": 0, "TRUE": 1, "TIMER_SYNC": 3, "TIMER_VALUE_REACHED": 4}
_STALLS = ("GROUP_STALL", "MEMORY_STALL", "STREAM_STALL", "CASCADE_STALL", "LOCK_STALL")
_INSTRUCTIONS = (
    "EVENT_0", "EVENT_1", "CALL", "RETURN", "VECTOR", "LOAD", "STORE", "STREAM_GET", "STREAM_PUT",
    "CASCADE_GET", "CASCADE_PUT", "LOCK_ACQUIRE_REQ", "LOCK_RELEASE_REQ",
)  # fmt: skip

CORE = {
    **_COMMON,
    **_numbered(5, "PERF_CNT", 4),
    **_numbered(9, "COMBO_EVENT", 4),
    **_numbered(16, "PC", 4),
    **_run(22, (*_STALLS, "DEBUG_HALTED", "ACTIVE", "DISABLED")),
    "GROUP_PROGRAM_FLOW": 32,
    **_run(33, (f"INSTR_{name}" for name in _INSTRUCTIONS)),
    **_ports(74),
    **_numbered(107, "BROADCAST", 16),
    **_numbered(124, "USER_EVENT", 4),
}
CORE_MEMORY = {
    **_COMMON,
    **_dma(19),
    **_locks(44, 8, "SEL", ""),
    **_numbered(77, "CONFLICT_DM_BANK", 8),
    **_run(91, (f"DM_PARITY_ERROR_BANK_{bank}" for bank in range(2, 8))),
    **_numbered(107, "BROADCAST", 16),
    **_numbered(124, "USER_EVENT", 4),
}
SHIM = {
    **_COMMON,
    **_dma(14),
    **_locks(39, 6, "", ""),
    **_ports(77),
    **_numbered(110, "BROADCAST_A", 16),
    **_numbered(126, "USER_EVENT", 2),
}
MEM_TILE = {
    **_COMMON,
    **_dma(21, "SEL"),
    **_locks(46, 8, "SEL", "SEL"),
    **_ports(79),
    **_numbered(142, "BROADCAST", 16),
    **_numbered(159, "USER_EVENT", 2),
}
