"""Writes the event-time wire format: frames, packed into words, packed into packets."""

from __future__ import annotations

import struct
from collections.abc import Callable

PACKET_WORDS = 8
PAYLOAD_BYTES = 4 * (PACKET_WORDS - 1)
GAP_WRAP = 1 << 18
MAX_REPEAT = 1023
START, STOP, FILLER, EVENT_SYNC = 0xF0, 0xDC, 0xFE, 0xFF


def packet_header(packet_id: int, packet_type: int, row: int, column: int) -> int:
    word = column << 21 | row << 16 | packet_type << 12 | packet_id
    return word if word.bit_count() % 2 else word | 1 << 31


def _frame(mask: int, gap: int) -> bytes:
    if mask.bit_count() == 1:
        slot = mask.bit_length() - 1
        if gap < 1 << 4:
            return (slot << 4 | gap).to_bytes(1)
        if gap < 1 << 10:
            return (0b100 << 13 | slot << 10 | gap).to_bytes(2)
        return (0b101 << 21 | slot << 18 | gap).to_bytes(3)
    if gap < 1 << 4:
        return (0b1100 << 12 | mask << 4 | gap).to_bytes(2)
    if gap < 1 << 10:
        return (0b110100 << 18 | mask << 10 | gap).to_bytes(3)
    return (0b110101 << 26 | mask << 18 | gap).to_bytes(4)


class Encoder:
    """One unit's trace, from its Start frame to its Stop frame."""

    def __init__(self, timer: int, send: Callable[[tuple[int, ...]], None]) -> None:
        self._send = send
        self._pending = bytearray((START << 56 | timer % (1 << 56)).to_bytes(8))
        self._mask = 0
        self._cycles = 0
        self._gap = 0
        self._open = False

    def hold(self, mask: int, cycles: int) -> None:
        """Exactly the slots of `mask` are high for the next `cycles`."""
        if cycles and mask != self._mask:
            self._end_run()
            self._mask = mask
        self._cycles += cycles

    def stop(self) -> None:
        self._end_run()
        if self._gap:
            self._close_slots()
        self._put((STOP << 24).to_bytes(4))
        while self._pending:
            self._put(bytes([FILLER]))

    def _end_run(self) -> None:
        cycles, self._cycles = self._cycles, 0
        if not self._mask:
            self._gap += cycles
            return
        if self._gap >= GAP_WRAP:
            self._close_slots()
        wraps, gap = divmod(self._gap, GAP_WRAP)
        for _ in range(wraps):
            self._put(bytes([EVENT_SYNC]))
        self._put(_frame(self._mask, gap))
        self._gap, self._open = 0, True
        cycles -= 1
        if cycles and gap:  # a Repeat would repeat the gap too
            self._put(_frame(self._mask, 0))
            cycles -= 1
        while cycles:
            count = min(cycles, MAX_REPEAT)
            short = count < 1 << 4
            self._put((0xE0 | count).to_bytes(1) if short else (0xD800 | count).to_bytes(2))
            cycles -= count

    def _close_slots(self) -> None:
        """Spend a cycle of the gap on an empty frame: only a frame ends a slot's interval."""
        if self._open:
            self._put(_frame(0, 0))
            self._gap -= 1
            self._open = False

    def _put(self, frame: bytes) -> None:
        room = -len(self._pending) % 4
        if 0 < room < len(frame):
            self._pending += bytes([FILLER]) * room
        self._pending += frame
        if len(self._pending) >= PAYLOAD_BYTES:
            self._send(struct.unpack_from(">7I", self._pending))
            del self._pending[:PAYLOAD_BYTES]
