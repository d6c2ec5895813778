"""Against captures from real hardware."""

import json

import numpy as np
import pytest
from xsched_npu_sim import toolchain
from xsched_npu_sim.aie.dialects.aie import core, object_fifo, tile
from xsched_npu_sim.aie.dialects.aiex import dma_wait, npu_dma_memcpy_nd, runtime_sequence
from xsched_npu_sim.aie.iron.controlflow import range_
from xsched_npu_sim.aie.utils.xrt import execute, read_insts, setup_aie

from tests.npu.support import (
    CONSUME,
    FOREVER,
    PRODUCE,
    array,
    decoded,
    example,
    intervals,
    placed,
    simulate,
)
from tests.support import xsched


@pytest.fixture
def capture(reference_dir):
    return reference_dir / "npu" / "traces" / "scale_core"


@pytest.fixture
def real_insts(reference_dir):
    return reference_dir / "npu" / "insts" / "add_one_two" / "insts.txt"


def test_the_capture_decodes_to_its_golden_file(capture, tmp_path):
    out = tmp_path / "trace.json"
    xsched("npu", "trace", capture / "trace.txt", "--config", capture / "config.json", "--out", out)
    assert out.read_bytes() == (capture / "golden.json").read_bytes()


def test_our_run_of_the_captured_design_has_its_timing(capture):
    built = example("vector_scale/design.py")
    output = np.zeros(2 * 8192, np.uint8)
    simulate(built, np.arange(4096, dtype=np.int16), np.array([3], np.int32), output)
    ours = intervals(decoded(output[8192:], built))
    real = intervals(json.loads((capture / "golden.json").read_text()))

    for port in ("PORT_RUNNING_0", "PORT_RUNNING_1"):
        assert [end - begin for begin, end in ours[port]] == pytest.approx([512] * 4, rel=0.1)
    for trace in (ours, real):  # the capture watches the output, whose first object was held up
        (begin, end), (next_begin, _) = trace["PORT_RUNNING_1"][-2:]
        assert (end - begin, next_begin - end) == (512, 1)
        calls = zip(trace["INSTR_EVENT_0"], trace["INSTR_EVENT_1"], strict=True)
        assert [end[0] - begin[0] for begin, end in calls] == [72] * 4
        assert len(trace["INSTR_VECTOR"]) == 4 * 32


def add_two_design():
    def body():
        shim, place = tile(0, 0), tile(0, 2)
        fifo_in = object_fifo("in", shim, place, 2, array(8))
        fifo_out = object_fifo("out", place, shim, 2, array(8))

        @core(place)
        def program():
            for _ in range_(FOREVER):
                values, results = fifo_in.acquire(CONSUME, 1), fifo_out.acquire(PRODUCE, 1)
                for i in range_(8):
                    results[i] = values[i] + 2
                fifo_in.release(CONSUME, 1)
                fifo_out.release(PRODUCE, 1)

        @runtime_sequence(array(64), array(32), array(64))
        def sequence(a, _, c):
            npu_dma_memcpy_nd(metadata=fifo_out, bd_id=1, mem=c, sizes=[1, 1, 1, 64])
            npu_dma_memcpy_nd(metadata=fifo_in, bd_id=0, mem=a, sizes=[1, 1, 1, 64])
            dma_wait(fifo_out)

    return placed(body)


def test_the_real_instruction_stream_runs_on_the_shared_device(real_insts, tmp_path):
    toolchain.save(add_two_design(), tmp_path)
    app = setup_aie(tmp_path / "final.xclbin", real_insts, 64, np.int32, None, None, 64, np.int32)
    values = np.arange(64, dtype=np.int32)
    assert execute(app, values).tolist() == (values + 2).tolist()


def test_our_compiler_writes_the_real_stream(real_insts):
    real, ours = read_insts(real_insts).tolist(), add_two_design().instructions
    assert ours[:1] + ours[2:] == real[:1] + real[2:]  # word 1 counts the columns


def test_the_real_stream_is_disassembled(real_insts):
    lines = xsched("npu", "insts", real_insts).stdout.splitlines()
    assert lines[0] == "npu1, 5 columns, 7 operations"
    assert "BD 1: buffer_length=64" in lines[1]
    assert "argument 2 + 0" in lines[2]
    assert "S2MM 0 starts BD 1, token" in lines[3]
    assert lines[7].split() == ["6", "sync", "(0,0)", "S2MM", "0"]
