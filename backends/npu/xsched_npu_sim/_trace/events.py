"""The event ids of the four kinds of trace unit. They are the same on both generations."""

from __future__ import annotations

from collections.abc import Iterable

PORT_STATES = ("IDLE", "RUNNING", "STALLED", "TLAST")


def _run(first: int, names: Iterable[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(names, first)}


def _group(first: int, group: str, members: Iterable[str]) -> dict[str, int]:
    """A group's own event comes just before those of its members."""
    return _run(first - 1, (f"GROUP_{group}", *members))


def _series(prefix: str, count: int) -> list[str]:
    return [f"{prefix}_{number}" for number in range(count)]


def _ports(first: int) -> dict[str, int]:
    names = (f"PORT_{state}_{port}" for port in range(8) for state in PORT_STATES)
    return _group(first, "STREAM_SWITCH", names)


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
    return _group(first, "DMA_ACTIVITY", names)


def _locks(first: int, count: int, select: str, release_select: str) -> dict[str, int]:
    names = (
        f"LOCK_{release_select if what == 'REL' else select}{lock}_{what}"
        for lock in range(count)
        for what in ("ACQ_EQ", "ACQ_GE", "REL", "EQUAL_TO_VALUE")
    )
    return _group(first, "LOCK", names)


def _errors(first: int, names: str) -> dict[str, int]:
    return _run(first, (f"{name}_ERROR" for name in names.split()))


def _signals(first: int, user_events: int) -> dict[str, int]:
    broadcasts = _group(first, "BROADCAST", _series("BROADCAST", 16))
    return broadcasts | _group(first + 17, "USER_EVENT", _series("USER_EVENT", user_events))


def _common(counters: list[str]) -> dict[str, int]:
    timer = ("GROUP_0", "TIMER_SYNC", "TIMER_VALUE_REACHED")
    derived = (*_series("COMBO_EVENT", 4), *_series("EDGE_DETECTION_EVENT", 2))
    return _run(0, ("NONE", "TRUE", *timer, *counters, *derived))


def _ecc(memory: str) -> list[str]:
    kinds = ("SCRUB_CORRECTED", "SCRUB_2BIT", "1BIT", "2BIT")
    return [f"{memory}_ECC_ERROR_{kind}" for kind in kinds]


_INSTRUCTIONS = (
    "EVENT_0", "EVENT_1", "CALL", "RETURN", "VECTOR", "LOAD", "STORE", "STREAM_GET", "STREAM_PUT",
    "CASCADE_GET", "CASCADE_PUT", "LOCK_ACQUIRE_REQ", "LOCK_RELEASE_REQ",
)  # fmt: skip

CORE = {
    **_common(_series("PERF_CNT", 4)),
    **_group(16, "PC_EVENT", (*_series("PC", 4), "PC_RANGE_0_1", "PC_RANGE_2_3")),
    **_group(23, "STALL", (f"{name}_STALL" for name in ("MEMORY", "STREAM", "CASCADE", "LOCK"))),
    **_run(27, ("DEBUG_HALTED", "ACTIVE", "DISABLED", "ECC_ERROR_STALL", "ECC_SCRUBBING_STALL")),
    **_group(33, "PROGRAM_FLOW", (f"INSTR_{name}" for name in _INSTRUCTIONS)),
    **_run(46, (*_series("GROUP_ERRORS", 2), "SRS_OVERFLOW", "UPS_OVERFLOW")),
    **_run(50, ("FP_HUGE", "INT_FP_0", "FP_INVALID", "FP_INF")),
    "PM_REG_ACCESS_FAILURE": 55,
    **_errors(56, "STREAM_PKT_PARITY CONTROL_PKT AXI_MM_SLAVE INSTR_DECOMPRSN"),
    **_run(60, ("DM_ADDRESS_OUT_OF_RANGE", *_ecc("PM"), "PM_ADDRESS_OUT_OF_RANGE")),
    **_run(66, ("DM_ACCESS_TO_UNAVAILABLE", "LOCK_ACCESS_TO_UNAVAILABLE")),
    **_run(68, ("INSTR_WARNING", "INSTR_ERROR", "DECOMPRESSION_UNDERFLOW")),
    **_errors(71, "STREAM_SWITCH_PORT_PARITY PROCESSOR_BUS"),
    **_ports(74),
    **_signals(107, 4),
}
CORE_MEMORY = {
    **_common(_series("PERF_CNT", 2)),
    **_group(16, "WATCHPOINT", _series("WATCHPOINT", 2)),
    **_dma(19),
    **_locks(44, 8, "SEL", ""),
    **_group(77, "MEMORY_CONFLICT", _series("CONFLICT_DM_BANK", 8)),
    **_group(87, "ERRORS", (*_ecc("DM"), *_series("DM_PARITY_ERROR_BANK", 8)[2:])),
    **_errors(97, "DMA_S2MM_0 DMA_S2MM_1 DMA_MM2S_0 DMA_MM2S_1 LOCK"),
    "DMA_TASK_TOKEN_STALL": 102,
    **_signals(107, 4),
}
SHIM = {
    **_common(_series("PERF_CNT", 2)),
    **_dma(14),
    **_locks(39, 6, "", ""),
    "GROUP_ERRORS": 63,
    **_errors(64, "AXI_MM_SLAVE CONTROL_PKT STREAM_SWITCH_PARITY"),
    **_errors(67, "AXI_MM_DECODE_NSU AXI_MM_SLAVE_NSU"),
    **_run(69, ("AXI_MM_UNSUPPORTED_TRAFFIC", "AXI_MM_UNSECURE_ACCESS_IN_SECURE_MODE")),
    **_errors(71, "AXI_MM_BYTE_STROBE DMA_S2MM DMA_MM2S LOCK"),
    "DMA_TASK_TOKEN_STALL": 75,
    **_ports(77),
    **_group(110, "BROADCAST_A", _series("BROADCAST_A", 16)),
    **_run(126, _series("USER_EVENT", 2)),
}
MEM_TILE = {
    **_common([f"PERF_CNT{number}_EVENT" for number in range(4)]),
    **_group(16, "WATCHPOINT", _series("WATCHPOINT", 4)),
    **_dma(21, "SEL"),
    **_locks(46, 8, "SEL", "SEL"),
    **_ports(79),
    **_group(112, "MEMORY_CONFLICT", _series("CONFLICT_DM_BANK", 16)),
    **_group(129, "ERRORS", _ecc("DM")),
    **_errors(133, "DMA_S2MM DMA_MM2S STREAM_SWITCH_PARITY STREAM_PKT CONTROL_PKT AXI_MM_SLAVE"),
    **_run(139, ("LOCK_ERROR", "DMA_TASK_TOKEN_STALL")),
    **_signals(142, 2),
}
