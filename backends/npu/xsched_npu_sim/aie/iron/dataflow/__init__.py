"""How data moves at the high level: by FIFOs, or by flows and DMA that a design writes itself."""

from xsched_npu_sim.aie.iron.dataflow.endpoint import ObjectFifoEndpoint
from xsched_npu_sim.aie.iron.dataflow.flow import CascadeFlow, Flow, PacketDest, PacketFlow
from xsched_npu_sim.aie.iron.dataflow.objectfifo import (
    ObjectFifo,
    ObjectFifoHandle,
    ObjectFifoLink,
    PadDims,
    StreamDims,
)
from xsched_npu_sim.aie.iron.dataflow.tile_dma import (
    Acquire,
    Bd,
    BdIteration,
    DmaChannel,
    Release,
    TileDma,
)

__all__ = [
    "Acquire",
    "Bd",
    "BdIteration",
    "CascadeFlow",
    "DmaChannel",
    "Flow",
    "ObjectFifo",
    "ObjectFifoEndpoint",
    "ObjectFifoHandle",
    "ObjectFifoLink",
    "PacketDest",
    "PacketFlow",
    "PadDims",
    "Release",
    "StreamDims",
    "TileDma",
]
