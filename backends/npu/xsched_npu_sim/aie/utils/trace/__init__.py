"""Sets up tracing in a design, and saves and decodes a trace on the host."""

from xsched_npu_sim.aie.utils.trace.config import TraceConfig, extract_trace, write_out_trace
from xsched_npu_sim.aie.utils.trace.events import (
    CoreEvent,
    DMAChannelDir,
    GenericEvent,
    MemEvent,
    MemTileEvent,
    MemTilePortEvent,
    PacketType,
    PLEvent,
    PortEvent,
    ShimTileEvent,
    ShimTilePortEvent,
    WireBundle,
)
from xsched_npu_sim.aie.utils.trace.parse import parse_trace
from xsched_npu_sim.aie.utils.trace.setup import (
    config_ctrl_pkts_aie,
    configure_packet_ctrl_flow,
    configure_packet_tracing_aie2,
    configure_packet_tracing_flow,
    configure_shim_trace_start_aie2,
    configure_simple_tracing_aie2,
    configure_trace,
    gen_trace_done_aie2,
    start_trace,
)
from xsched_npu_sim.aie.utils.trace.utils import (
    get_cycles,
    get_cycles_summary,
    pack4bytes,
    print_cycles_summary,
)

__all__ = [
    "CoreEvent",
    "DMAChannelDir",
    "GenericEvent",
    "MemEvent",
    "MemTileEvent",
    "MemTilePortEvent",
    "PLEvent",
    "PacketType",
    "PortEvent",
    "ShimTileEvent",
    "ShimTilePortEvent",
    "TraceConfig",
    "WireBundle",
    "config_ctrl_pkts_aie",
    "configure_packet_ctrl_flow",
    "configure_packet_tracing_aie2",
    "configure_packet_tracing_flow",
    "configure_shim_trace_start_aie2",
    "configure_simple_tracing_aie2",
    "configure_trace",
    "extract_trace",
    "gen_trace_done_aie2",
    "get_cycles",
    "get_cycles_summary",
    "pack4bytes",
    "parse_trace",
    "print_cycles_summary",
    "start_trace",
    "write_out_trace",
]
