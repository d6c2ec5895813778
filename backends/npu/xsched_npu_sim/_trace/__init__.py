"""The trace units: their events, registers and wire format."""
