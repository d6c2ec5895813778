"""Trace files, configurations, instruction streams and xclbins, as people save and damage them."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from xsched_npu_sim import DeviceError, NpuError, _insts, driver, pyxrt, toolchain
from xsched_npu_sim._array import Partition
from xsched_npu_sim._design import MAGIC, from_xclbin
from xsched_npu_sim._disassemble import disassemble
from xsched_npu_sim._trace.units import units_from_insts
from xsched_npu_sim._words import read_words
from xsched_npu_sim.aie.utils.trace import write_out_trace
from xsched_npu_sim.aie.utils.xrt import read_insts

from tests.npu.support import Loaded, decoded, example, simulate

TRACE = "00220001\nf0000000\n00000000\n05c030fe\n" + "fefefefe\n" * 4
UNIT = {"kind": "core", "row": 2, "col": 1, "events": [33, 'my "name"']}


@pytest.fixture
def decode(tmp_path):
    def run(trace=TRACE, config=None, **changes):
        (tmp_path / "trace.txt").write_bytes(trace.encode())
        (tmp_path / "config.json").write_text(config or json.dumps({"units": [UNIT | changes]}))
        out = tmp_path / "out.json"
        toolchain.decode_trace(tmp_path / "trace.txt", out, config=tmp_path / "config.json")
        return json.loads(out.read_text())

    return run


@pytest.mark.parametrize(
    "spelling",
    [
        TRACE.upper().replace("\n", "\r\n"),
        "\ufeff\n" + TRACE.replace("\n", " \n\n"),
        "".join(f"{int(word, 16):#x}\n" for word in TRACE.split()),
        TRACE[:36].strip(),
    ],
)
def test_other_spellings_of_a_trace_decode_alike(decode, spelling):
    assert [(r["name"], r["ts"]) for r in decode()[9:]] == [("INSTR_EVENT_0", 6), ('my "name"', 7)]
    assert decode(spelling) == decode()


def test_columns_may_be_those_of_the_design_or_of_another_partition(decode):
    assert decode(col=0, kind="Core") == decode(col=3) == decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trace": "Trace of run 3\n" + TRACE}, "trace.txt:1: expected one 32-bit word"),
        ({"trace": TRACE + "100000000"}, "trace.txt:9"),
        ({"trace": ""}, "holds no packets"),
        ({"config": "{"}, "not a trace configuration"),
        ({"config": "[" * 100_000}, "not a trace configuration"),
        ({"kind": "dsp"}, "'dsp' is none of"),
        ({"events": [1] * 9}, r"units\[0\].events"),
        ({"row": 3}, "other units than those described: type 0 row 2 column 1"),
        ({"mode": 2}, "'execution' trace mode"),
    ],
)
def test_a_bad_input_is_named_and_leaves_the_old_output(decode, tmp_path, options, message):
    before = decode()
    with pytest.raises(NpuError, match=message):
        decode(**options)
    assert json.loads((tmp_path / "out.json").read_text()) == before
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("words.txt", b"1\n" * 101, "more than 100 lines"),
        ("words.txt", b"\n" * 101, "more than 100 lines"),
        ("words.txt", b"0" * 1000, "words.txt:1: the line is too long"),
        ("words.txt", bytes(9999), "larger than 100 lines"),
        ("words.bin", bytes(404), "is larger than"),
    ],
    ids=["words", "blanks", "line", "size", "binary"],
)
def test_a_file_past_its_limit_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(NpuError, match=message):
        read_words(tmp_path / name, 100)


def test_an_endless_input_is_refused(tmp_path):
    with pytest.raises(NpuError, match="/dev/zero:1: expected one 32-bit word"):
        read_insts("/dev/zero")
    with pytest.raises(NpuError, match="larger than 32 MiB"):
        pyxrt.xclbin("/dev/zero")
    with pytest.raises(NpuError, match="larger than 1 MiB"):
        toolchain.decode_trace("/dev/zero", tmp_path / "out.json", config="/dev/zero")


def test_a_damaged_trace_gives_an_error_or_json_and_nothing_else():
    built, rng, refused = example("vector_scale/design.py"), random.Random(0), 0
    buffers = np.zeros((3, 4096), np.uint32)
    simulate(built, *buffers)
    packets = np.trim_zeros(buffers[2, 2048:], "b")
    for _ in range(300):
        words = packets[rng.choice([0, 0, 0, 3]) : rng.randrange(8, len(packets))].copy()
        for _ in range(rng.choice([1, 20])):
            words[rng.randrange(len(words))] ^= rng.getrandbits(32) & rng.getrandbits(32)
        try:
            times = [record["ts"] for record in decoded(words, built) if "ts" in record]
        except NpuError:
            refused += 1
        else:
            assert times == sorted(times)
    assert 0 < refused < 150


def test_a_saved_trace_keeps_the_zero_words_inside_packets(tmp_path):
    words = [int(word, 16) for word in TRACE.split()]
    write_out_trace(np.array(words + [0] * 24, np.uint32), tmp_path / "trace.txt")
    assert (tmp_path / "trace.txt").read_text() == TRACE


def test_binary_instructions_are_the_same_words(tmp_path):
    words = example("add_one/design.py").instructions
    np.array(words, "<u4").tofile(tmp_path / "insts.bin")
    assert read_insts(tmp_path / "insts.bin").tolist() == words


def test_every_operation_survives_encoding():
    stream = _insts.decode(example("matmul/design.py").instructions)
    stream.instructions.extend(
        [_insts.MaskWrite(4, 5, 6), _insts.LoadPdi(1, 2, 3 << 32), _insts.Nop()]
    )
    assert _insts.decode(_insts.encode(stream)) == stream
    names = {line.split()[1] for line in list(disassemble(stream))[1:]}
    assert len(names) == 8


@pytest.mark.long
def test_damaged_instructions_give_an_error_or_a_run_and_nothing_else():
    built, rng, refused = example("vector_scale/design.py"), random.Random(0), 0
    design = from_xclbin(built.xclbin)
    for _ in range(600):
        words = built.instructions[: None if rng.random() < 0.95 else rng.randrange(99)]
        for _ in range(2 if words else 0):
            words[rng.randrange(len(words))] ^= 1 << rng.randrange(32)
        try:
            stream = _insts.decode(words)
            list(disassemble(stream))
            partition = Partition(design)
            partition.begin(stream, list(np.zeros((3, 4096), np.uint32)))
            partition.run(20_000)
            units_from_insts(stream)
        except NpuError:
            refused += 1
    assert 100 < refused < 600


def test_the_device_outlives_damaged_xclbins(context):
    built, rng, failures = example("conv2d/design.py"), random.Random(0), []
    program = driver.Program(context, built.instructions)
    buffers = [driver.Buffer(context, 1 << 14) for _ in range(3)]
    for _ in range(150):
        content = bytearray(built.xclbin)
        content[rng.randrange(2000)] = rng.choice([0, 1, 3, 40, 127, 255])
        try:
            with driver.Queue(context, bytes(content)) as queue:
                queue.wait(queue.launch(program, buffers), 200)
        except NpuError as error:
            failures.append(str(error))
    assert failures
    assert not [message for message in failures if "internal error" in message]
    with driver.Queue(context, built.xclbin) as queue:
        assert queue.wait(queue.launch(program, buffers))


def test_a_foreign_newer_or_mismatched_xclbin_is_named(context):
    with pytest.raises(NpuError, match="make one with `xsched npu build`"):
        driver.Queue(context, b"xclbin2\0" + bytes(99))
    with pytest.raises(NpuError, match="format version 9"):
        driver.Queue(context, MAGIC + b"\x09")
    with pytest.raises(DeviceError, match="is for npu2, and this is npu1"):
        driver.Queue(context, example("add_one/design.py", "--device", "npu2").xclbin)


def test_an_xclbin_of_version_1_gives_the_same_results_and_trace(context):
    """version_1/ has the files and the trace that release 0.1 made of examples/npu/vector_scale."""
    folder = Path(__file__).with_name("version_1")
    xclbin = (folder / "final.xclbin").read_bytes()
    assert xclbin.startswith(MAGIC + b"\x01")
    built = toolchain.Built(xclbin, read_words(folder / "insts.txt", 1000))
    values = np.arange(4096, dtype=np.int16)
    output = Loaded(
        context, built, values, np.array([3], np.int32), np.zeros(8192, np.int16)
    ).run()[2]
    assert output[:8192] == (values * 3).tobytes()
    assert output[8192:].rstrip(b"\0") == read_words(folder / "trace.txt", 1000).tobytes().rstrip(
        b"\0"
    )


def test_an_xclbin_of_version_2_gives_the_same_results():
    """version_2/ has the files that were made in that format of examples/npu/conv2d."""
    folder = Path(__file__).with_name("version_2")
    xclbin = (folder / "final.xclbin").read_bytes()
    assert xclbin.startswith(MAGIC + b"\x02")
    stored = toolchain.Built(xclbin, read_words(folder / "insts.bin", 1000).tolist())
    image, weights = np.random.default_rng(0).integers(-30, 30, (2, 8192), np.int8)
    results = np.zeros((2, 16 * 32 * 24), np.int8)
    for built, result in zip((stored, example("conv2d/design.py")), results, strict=True):
        simulate(built, image, weights, result)
    assert (results[0] == results[1]).all() and len(set(results[0])) > 100
