"""The enums of the placed level."""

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


class TraceMode(enum.IntEnum):
    EventTime = 0
    EventPC = 1
    Execution = 2


class TracePacketType(enum.IntEnum):
    Core = 0
    Mem = 1
    ShimTile = 2
    MemTile = 3


class AIETileType(enum.IntEnum):
    CoreTile = 0
    MemTile = 1
    ShimNOCTile = 2
    ShimPLTile = 3


class AIEArch(enum.IntEnum):
    AIE1 = 1
    AIE2 = 2
    AIE2p = 3


class AIEDevice(enum.Enum):
    """A generation, and the columns of the partition."""

    npu1_1col = ("npu1", 1)
    npu1_2col = ("npu1", 2)
    npu1_3col = ("npu1", 3)
    npu1 = npu = npu1_4col = ("npu1", 4)
    npu2_1col = ("npu2", 1)
    npu2_2col = ("npu2", 2)
    npu2_3col = ("npu2", 3)
    npu2_4col = ("npu2", 4)
    npu2_5col = ("npu2", 5)
    npu2_6col = ("npu2", 6)
    npu2_7col = ("npu2", 7)
    npu2 = ("npu2", 8)
    xcvc1902 = ("Versal", 50)  # designs list it beside the NPUs


class ObjectFifoPort(enum.IntEnum):
    Produce = 0
    Consume = 1
