"""The trace units, their wire format, and the helpers that set them up."""

import io
import json
import random

import numpy as np
import pytest
from xsched_npu_sim import NpuError, _insts
from xsched_npu_sim._trace import registers
from xsched_npu_sim._trace.decode import write_perfetto
from xsched_npu_sim._trace.encode import Encoder, packet_header
from xsched_npu_sim._trace.units import Unit
from xsched_npu_sim.aie.dialects import aie, aiex
from xsched_npu_sim.aie.dialects.aie import (
    WireBundle,
    event,
    flow,
    object_fifo,
    object_fifo_link,
    packetflow,
    tile,
)
from xsched_npu_sim.aie.iron import Kernel, ObjectFifo, Runtime, Worker
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.utils import trace
from xsched_npu_sim.aie.utils.trace import CoreEvent, PortEvent

from tests.npu.support import array, copy, decoded, intervals, one_core, placed, resolved, simulate

UNIT = Unit(registers.CORE, 0, 2, 1, list("abcdefgh"))
HEADER = 0x00220001


def decode_words(words):
    out = io.StringIO()
    write_perfetto(np.array(words, np.uint32), [UNIT], out)
    return json.loads(out.getvalue())


def edges(*payload):
    records = decode_words([HEADER, *payload])
    return " ".join(f"{r['ph']}{r['name']}{r['ts']}" for r in records if r["ph"] != "M")


def test_frames_that_no_capture_has():
    assert packet_header(1, 0, 2, 1) == HEADER
    multiple1, multiple2 = 0b110100 << 18 | 0b11 << 10 | 700, 0b110101 << 26 | 0b110 << 18 | 70000
    assert edges(multiple1 << 8 | 0xFE, 0xA5A5A5A5, multiple2) == (
        "Ba701 Bb701 Ea702 Eb702 Bb70702 Bc70702"
    )
    assert edges(0xFF05FEFE) == f"Ba{2**18 + 6}"
    assert edges(0xC032E2FE) == "Ba3 Bb3 Ea4 Eb4 Ba6 Bb6 Ea7 Eb7 Ba9 Bb9"


@pytest.mark.parametrize("seed", range(30))
def test_what_is_encoded_decodes_to_the_same_intervals(seed):
    rng, words, time = random.Random(seed), [], 1
    encoder = Encoder(rng.getrandbits(56), lambda payload: words.extend((HEADER, *payload)))
    expected = {name: [] for name in UNIT.event_names}
    for _ in range(100):
        mask = rng.choice([0, 1 << rng.randrange(8), rng.randrange(256)])
        cycles = rng.choice(
            [1, 2, 15, 16, 17, 1023, 1024, 1026, 2**18, 2**19 + 1][: 8 if mask else 10]
        )
        encoder.hold(mask, cycles)
        for slot, spans in enumerate(expected.values()):
            if mask >> slot & 1:
                begin = spans.pop()[0] if spans and spans[-1][1] == time else time
                spans.append((begin, time + cycles))
        time += cycles
    encoder.hold(0, 1)
    encoder.stop()
    assert intervals(decode_words(words)) == expected


@pytest.mark.parametrize("seed", range(10))
def test_any_payload_decodes_to_well_formed_json(seed):
    words = np.random.default_rng(seed).integers(0, 1 << 32, 203, np.uint32)
    words[::16] = HEADER
    times = [record["ts"] for record in decode_words(words) if record["ph"] != "M"]
    assert times == sorted(times)
    assert times


def traced(setup, *, objects=4, room=4096, routed=True, function=copy):
    """Runs a traced copy. Returns the design, the bytes after the output, and the warnings."""

    def before(shim, place):
        if routed:
            flow(place, WireBundle.Trace, 0, shim, WireBundle.DMA, 1)
        return lambda: setup(place, shim, offset=256 * objects)

    built = one_core(function, array(64), array(64), objects=objects, before=before)
    values = np.arange(64 * objects, dtype=np.int32)
    output = np.full(len(values) + room // 4, -1, np.int32)
    warnings = simulate(built, values, output).controller.warnings
    assert output[: len(values)].tolist() == values.tolist()
    return built, output[len(values) :], warnings


def simple(**options):
    def setup(place, shim, offset):
        trace.configure_simple_tracing_aie2(
            place, shim, **{"ddr_id": 1, "offset": offset, **options}
        )

    return setup


def writes(built):
    stream = _insts.decode(built.instructions).instructions
    return {i.address & 0xFFFFF: i.value for i in stream if isinstance(i, _insts.Write)}


def test_the_helper_packs_each_group_high_byte_first():
    built, words, _ = traced(simple(events=[0x4B, 0x22, 0x21, 0x25, 0x2D, 0x2C, 0x1A, 0x4F]))
    expected = {0x340D0: 0x10000, 0x340E0: 0x4B222125, 0x340E4: 0x2D2C1A4F, 0x3FF00: 0x121}
    assert expected.items() <= writes(built).items()
    assert trace.pack4bytes(0x4B, 0x22, 0x21, 0x25) == 0x4B222125
    records = decoded(words, built)
    assert records[0]["args"]["name"] == "core_trace for tile2,1"
    assert records[4]["args"]["name"] == "PORT_RUNNING_0"
    assert [end - begin for begin, end in intervals(records)["PORT_RUNNING_1"]] == [64] * 4


@pytest.mark.parametrize("events", [[CoreEvent.TRUE] * 9, [CoreEvent.PORT_RUNNING_0], [128]])
def test_bad_events_are_a_runtime_error(events):
    with pytest.raises(RuntimeError, match=r"test_tracing.py:\d+"):
        traced(simple(events=events))


def test_a_monitor_watches_the_port_that_is_selected():
    unused = PortEvent(CoreEvent.PORT_RUNNING_0, 2, master=True)
    stalled, idle = (PortEvent(CoreEvent[f"PORT_{s}_5"], 1) for s in ("STALLED", "IDLE"))
    built, words, _ = traced(simple(events=[unused, stalled, idle]), objects=8)
    found = intervals(decoded(words, built))
    assert set(found) == {"PORT_STALLED_5", "PORT_IDLE_5"}
    assert len(found["PORT_STALLED_5"]) == 6  # the core is slower, once both buffers are full


def test_events_start_and_stop_a_trace():
    def marked(source, result):
        event(0)
        copy(source, result)
        event(1)

    events = [CoreEvent.ACTIVE, CoreEvent.INSTR_EVENT_0, CoreEvent.INSTR_EVENT_1]
    setup = simple(events=events, start=CoreEvent.INSTR_EVENT_0, stop=CoreEvent.INSTR_EVENT_1)
    built, words, _ = traced(setup, function=marked)
    begins = {r["name"]: r["ts"] for r in decoded(words, built) if r["ph"] == "B"}
    assert begins == {"ACTIVE": 1, "INSTR_EVENT_0": 1, "INSTR_EVENT_1": 2 + 3 * 64}


def test_a_full_trace_stops_at_its_size_and_is_reported():
    built, words, warnings = traced(simple(size=64), objects=16)
    assert warnings == ["the trace buffer is full at 64 bytes: later events are lost"]
    assert (words[16:] == -1).all()
    assert intervals(decoded(words[:16], built))["LOCK_STALL"]


def test_a_trace_that_overlaps_the_output_spares_it():
    (warning,) = traced(simple(offset=0))[2]
    assert "full at 0 bytes, where it meets the data in host buffer 1" in warning


def test_a_length_given_in_bytes_stops_at_the_host_buffers_end():
    def by_hand(place, shim, offset):
        for address, value in {0x340D0: 0x10000, 0x340E0: 0x4B222125, 0x340E4: 0x2D2C1A4F}.items():
            aiex.npu_write32(column=0, row=2, address=address, value=value)
        aiex.npu_writebd(bd_id=3, buffer_length=128, buffer_offset=offset, column=0, ddr_id=1)
        aiex.npu_write32(column=0, row=0, address=0x1D20C, value=3)

    assert "full at 128 bytes" in traced(by_hand, objects=64, room=128)[2][0]
    assert "full at 512 bytes" in traced(by_hand, objects=128, room=4096)[2][0]


def test_a_trace_that_cannot_arrive_is_explained():
    assert "no flow routes it" in traced(simple(), routed=False)[2][0]
    assert "BROADCAST_15, never fired" in traced(simple(start=CoreEvent.BROADCAST_15))[2][0]
    with pytest.raises(NpuError, match="holds no packets"):
        decode_words([0] * 64)


def test_all_four_kinds_of_unit_share_a_packet_route_and_a_start():
    def body():
        shim, memory, place = (tile(1, row) for row in range(3))
        hops = [(shim, memory), (memory, place), (place, shim)]
        fifos = [object_fifo(f"f{n}", *hop, 2, array(100)) for n, hop in enumerate(hops)]
        object_fifo_link(fifos[0], fifos[1])
        object_fifo_link(fifos[1], fifos[2])
        tiles = [memory, shim, place, place]
        trace.configure_packet_tracing_flow(tiles, shim)

        @aiex.runtime_sequence(array(300), array(300))
        def sequence(source, result):
            trace.configure_packet_tracing_aie2(tiles, shim, 4096, ddr_id=2)
            aiex.npu_dma_memcpy_nd(fifos[2], 0, result)
            aiex.npu_dma_memcpy_nd(fifos[0], 1, source)
            aiex.dma_wait(fifos[2])
            trace.gen_trace_done_aie2(shim)

    built, words = placed(body), np.zeros(1024, np.uint32)
    assert simulate(built, *np.zeros((2, 300), np.int32), words).controller.warnings == []
    records = decoded(words, built)
    titles = [record["args"]["name"] for record in records if record["name"] == "process_name"]
    kinds_and_rows = (("core", 2), ("mem", 2), ("shim", 0), ("memtile", 1))
    assert titles == [f"{kind}_trace for tile{row},2" for kind, row in kinds_and_rows]
    core, memory, shim, mem_tile = (intervals(records, pid) for pid in range(4))
    assert core["PORT_RUNNING_0"] == mem_tile["PORT_RUNNING_4"]
    ends = [end for _, end in core["PORT_RUNNING_0"]]
    assert [begin for begin, _ in memory["DMA_S2MM_0_FINISHED_BD"]] == ends
    assert shim["DMA_S2MM_0_FINISHED_TASK"][0][0] == core["PORT_RUNNING_1"][2][1]


def test_a_packet_id_that_real_hardware_would_lose_is_reported():
    def before(shim, place):
        packetflow(5, place, WireBundle.Trace, 0, shim, WireBundle.DMA, 1, keep_pkt_header=True)
        return lambda: trace.configure_simple_tracing_aie2(place, shim)

    built = one_core(copy, array(4), array(4), before=before)
    (warning,) = simulate(built, *np.zeros((3, 2048), np.int32)).controller.warnings
    assert "packet id 0, and its packetflow has 5" in warning


def test_the_high_level_traces_workers_and_each_command_has_a_whole_trace():
    fifo_in, fifo_out = ObjectFifo(array(64)), ObjectFifo(array(64))

    def work(source, sink, kernel):
        for _ in range_(3):
            kernel(source.acquire(1), sink.acquire(1), 64)
            source.release(1), sink.release(1)

    kernel = Kernel("passThroughLine", "pass.o", [array(64), array(64), np.int32])
    worker, runtime = Worker(work, [fifo_in.cons(), fifo_out.prod(), kernel]), Runtime()
    with runtime.sequence(array(192), array(192)) as (source, result):
        runtime.enable_trace(4096, workers=[worker])
        runtime.start(worker)
        runtime.fill(fifo_in.prod(), source)
        runtime.drain(fifo_out.cons(), result, wait=True)
    built, buffers, partition = resolved(runtime), np.zeros((5, 1024), np.int32), None
    for _ in range(2):
        partition = simulate(built, *buffers, partition=partition)
        assert len(intervals(decoded(buffers[4], built))["INSTR_EVENT_0"]) == 3


def test_a_declared_trace_records_its_events_and_ports():
    def before(shim, place):
        aie.packetflow(1, place, aie.WireBundle.Trace, 0, shim, aie.WireBundle.DMA, 1, True)

        @aie.trace(place, "watch")
        def watch():
            aie.trace_packet(1, aie.TracePacketType.Core)
            aie.trace_event("PORT_RUNNING_0")
            aie.trace_port(0, aie.WireBundle.DMA, 0, aie.DMAChannelDir.S2MM)

        def setup():
            aie.trace_start_config("watch")
            aiex.npu_writebd(bd_id=9, buffer_length=256, ddr_id=2)
            aiex.npu_push_queue(0, 0, 0, 1, issue_token=False, repeat_count=0, bd_id=9)

        return setup

    built, words = one_core(copy, array(64), array(64), before=before), np.zeros(256, np.uint32)
    simulate(built, *np.zeros((2, 64), np.int32), words)
    ((begin, end),) = intervals(decoded(words, built))["PORT_RUNNING_0"]
    assert end - begin == 64
