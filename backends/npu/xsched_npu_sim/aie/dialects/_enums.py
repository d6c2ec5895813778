"""The enums of the placed level's DMA, locks and routes."""

import enum


class DMAChannelDir(enum.IntEnum):
    S2MM = 0
    MM2S = 1


class LockAction(enum.IntEnum):
    Acquire = 0
    Release = 1
    AcquireGreaterEqual = 2


class WireBundle(enum.IntEnum):
    Core = 0
    DMA = 1
    FIFO = 2
    South = 3
    West = 4
    North = 5
    East = 6
    PLIO = 7
    NOC = 8
    Trace = 9
    TileControl = 10
