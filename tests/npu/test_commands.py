"""`xsched npu`, the examples, and the commands and code in docs/npu.md."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from xsched_npu_sim import NpuError, toolchain

from tests.npu.support import EXAMPLES, example, simulate
from tests.support import ROOT, XSCHED, run, xsched

HOST_OPTIONS = ("-x", "final.xclbin", "-i", "insts.txt", "-k", "MLIR_AIE")


@pytest.mark.parametrize(
    "design",
    [
        "add_one/design.py",
        "add_one/design.py --cores 3",
        "add_one/design_placed.py --device npu2",
        "add_one/design_placed.py --cores 3",
        "matmul/design.py",
        "matmul/design.py --columns 2",
        "conv2d/design.py",
    ],
)
def test_an_example_matches_numpy(design, tmp_path, monkeypatch, capsys, caplog):
    toolchain.save(example(*design.split()), tmp_path)
    monkeypatch.chdir(tmp_path)
    capsys.readouterr()
    caplog.clear()
    toolchain.run_script(EXAMPLES / design.partition("/")[0] / "host.py", HOST_OPTIONS)
    assert capsys.readouterr().out.startswith("PASS")
    assert caplog.text == ""


def test_both_levels_lower_to_the_same_timing():
    cycles = set()
    for name in ("design.py", "design_placed.py"):
        built = example(f"add_one/{name}", "--cores", 3, "--size", 480)
        cycles.add(simulate(built, np.zeros(480, np.int32), np.zeros(480, np.int32)).clock.now)
    assert len(cycles) == 1


OLDER_SPELLING = """
from aie.dialects.aie import *
from aie.dialects.aiex import *
from aie.dialects.scf import *
from aie.extras.dialects.ext.func import func

@device(AIEDevice.npu)
def negate():
    line = T.memref(8, T.i16())
    down = object_fifo("down", tile(0, 0), tile(0, 2), 2, TypeAttr.get(ObjectFifoType.get(line)))
    up = object_fifo("up", tile(0, 2), tile(0, 0), 2, line)

    @func(emit=True)
    def flip(source, result):
        for i in for_(8):
            result[i] = 0 - source[i]
            yield_([])

    @core(tile(0, 2))
    def program():
        flip(down.acquire(ObjectFifoPort.Consume, 1), up.acquire(ObjectFifoPort.Produce, 1))
        up.release(ObjectFifoPort.Produce, 1)

    @FuncOp.from_py_func(T.memref(4, T.i32()), T.memref(4, T.i32()))
    def sequence(source, result):
        npu_dma_memcpy_nd("down", 0, source, sizes=[1, 1, 1, 4], strides=[0, 0, 0])
        npu_writebd_shimtile(bd_id=1, buffer_length=4, ddr_id=1)
        npu_write32(column=0, row=0, address=0x1D204, value=1 << 31 | 1)
        npu_sync(column=0, row=0, direction=0, channel=0)
"""


def test_a_design_in_the_spelling_of_2024_runs(tmp_path):
    (tmp_path / "design.py").write_text(OLDER_SPELLING)
    source, result = np.arange(8, dtype=np.int16), np.zeros(8, np.int16)
    simulate(toolchain.build(tmp_path / "design.py"), source, result)
    assert (result == -source).all()


def blocks(language):
    text = (ROOT / "docs" / "npu.md").read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.long
def test_the_docs_run(tmp_path, server):
    shutil.copytree(EXAMPLES, tmp_path / "examples" / "npu")
    for code in blocks("python"):
        (tmp_path / re.match(r"# (\S+\.py)\n", code)[1]).write_text(code)
    output = run("bash", "-euc", "".join(blocks("sh")), cwd=tmp_path).stdout
    assert output.count("PASS") >= 4
    names = {record["name"] for record in json.loads((tmp_path / "trace.json").read_text())}
    assert {"INSTR_VECTOR", "PORT_RUNNING_0", "LOCK_STALL"} <= names


def failure(*arguments, **options):
    result = xsched("npu", *arguments, check=False, **options)
    assert result.returncode == 1
    return result.stderr


def test_a_refused_design_names_its_line_and_keeps_the_old_files(tmp_path):
    toolchain.save(example("add_one/design.py"), tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    design = EXAMPLES / "add_one" / "design.py"
    message = failure("build", design, "--out", tmp_path, "--", "--object", 8192, "--size", 8192)
    line = int(re.fullmatch(r"xsched: \S*design.py:(\d+): compute tile .* 65536.*\n", message)[1])
    assert ".forward(" in design.read_text().splitlines()[line - 1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_deadlock_reaches_the_host_script(tmp_path):
    toolchain.save(example("add_one/design.py", "--cores", 3, "--size", 64), tmp_path)
    host = EXAMPLES / "add_one" / "host.py"
    message = failure("python", host, *HOST_OPTIONS, "--size", 64, cwd=tmp_path)
    assert "deadlock" in message
    assert "has moved 192 of 256 bytes" in message
    assert "Traceback" not in message


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("print(1)", "made no design"),
        (
            "from aie.iron import Warp",
            "design.py:1: the simulator has no aie.iron.Warp. It follows",
        ),
        ("def f(:", "invalid syntax (design.py, line 1)"),
    ],
)
def test_a_script_that_cannot_be_built_gets_one_line(script, expected, tmp_path):
    (tmp_path / "design.py").write_text(script)
    message = failure("build", "design.py", "--out", "out", "--", cwd=tmp_path)
    assert expected in message
    assert message.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("script", "what"),
    [
        ("import aie.compiler.aiecc", "module aie.compiler"),
        ("import aie.iron.device.tile.edge", "module aie.iron.device.tile.edge"),
        ("from aie.utils import regdb", "aie.utils.regdb"),
        ("import aie.iron as iron; iron.kernels.fft()", "aie.iron.kernels.fft"),
        ("import aie.iron.device as d; d.NPU1().is_mem_accessible", "NPU1.is_mem_accessible"),
        ("import pyxrt; pyxrt.ext", "pyxrt.ext"),
        ("from aie.iron import Worker; Worker(None, heap=4)", "option heap of Worker"),
        ("from aie.iron import ScratchpadParameter as P; P('n', int)", "scratchpad parameters"),
        ("from aie.dialects.aie import *; shim_dma(0)", "shim DMA outside the runtime sequence"),
        (
            "from aie.dialects.aie import *; bd_chain",
            "bd_chain in aie.dialects.aie, and the script does not define it",
        ),
    ],
)
def test_a_name_that_we_lack_gets_the_one_message(script, what, tmp_path):
    (tmp_path / "design.py").write_text(script)
    with pytest.raises(NpuError) as refusal:
        toolchain.run_script(tmp_path / "design.py")
    start = f"{tmp_path}/design.py:1: the simulator has no {what}. It follows mlir-aie from "
    assert str(refusal.value).startswith(start) and "2026 (commit " in str(refusal.value)


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("def tile(): pass\ntile(col=1)", TypeError),
        ("import aie.iron\n[].tile", AttributeError),
        ("import aie.iron\ntile", NameError),
        ("from os import tile", ImportError),
    ],
)
def test_a_scripts_own_fault_is_not_blamed_on_a_missing_name(script, fault, tmp_path):
    (tmp_path / "design.py").write_text(script)
    with pytest.raises(fault):
        toolchain.run_script(tmp_path / "design.py")


def test_a_host_script_keeps_its_arguments_status_and_traceback(tmp_path):
    (tmp_path / "host.py").write_text("import sys; print(sys.argv[1:]); sys.exit(7)")
    result = xsched("npu", "python", "host.py", "--help", "-x", cwd=tmp_path, check=False)
    assert (result.returncode, result.stdout) == (7, "['--help', '-x']\n")
    (tmp_path / "host.py").write_text("1 / 0")
    lines = failure("python", "host.py", cwd=tmp_path).splitlines()
    assert lines[1].startswith('  File "host.py", line 1')
    assert lines[-1].startswith("ZeroDivisionError")


def test_no_top_level_aie_package_is_installed():
    assert "No module named 'aie'" in run(sys.executable, "-c", "import aie", check=False).stderr


@pytest.mark.long
def test_each_action_has_an_example():
    actions = ("build", "python", "trace", "insts")
    helps = [
        subprocess.Popen([XSCHED, "npu", a, "--help"], stdout=subprocess.PIPE) for a in actions
    ]
    for action, process in zip(actions, helps, strict=True):
        assert f"example:\n  xsched npu {action} " in process.communicate()[0].decode()
