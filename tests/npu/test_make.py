"""`xsched npu make`, and its stand-ins for the compilers, aiecc and XRT."""

import shutil

import pytest
from xsched_npu_sim import NpuError
from xsched_npu_sim._flow import aiecc, compilers

from tests.npu.support import EXAMPLES
from tests.support import XSCHED, run, xsched


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's made") / "blend"
    shutil.copytree(EXAMPLES / "blend", folder, ignore=shutil.ignore_patterns("build"))
    result = xsched("npu", "make", "-s", "-C", folder, "run", "devicename=npu2")
    assert (result.stdout, result.stderr) == ("PASS\n", "")
    return folder / "build"


@pytest.fixture
def build(made, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "build"))
    return tmp_path / "build"


@pytest.mark.long
def test_a_cpp_host_is_scheduled(made, server, monkeypatch):
    monkeypatch.setenv("XSCHED_VERBOSE", "1")
    result = run(
        XSCHED,
        "run",
        "--platform=npu",
        "--level=3",
        "--",
        "./host",
        "final.xclbin",
        "insts.bin",
        cwd=made,
    )
    assert result.stdout == "PASS\n" and "scheduling npu queue" in result.stderr


def test_the_flag_and_the_name_choose_text_or_binary(build):
    words = (build / "insts.bin").read_bytes()
    aiecc.main(
        ["--aie-generate-npu", "--npu-insts-name=old.txt", "--peano", "--no-xbridge", "aie.mlir"]
    )
    aiecc.main(
        ["--aie-generate-npu-insts", "--npu-insts-name=new.txt", "--aie-generate-elf", "aie.mlir"]
    )
    lines = (build / "old.txt").read_text().split()
    assert b"".join(int(line, 16).to_bytes(4, "little") for line in lines) == words
    assert (build / "new.txt").read_bytes() == (build / "design.elf").read_bytes() == words


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("aie.mlir", b"module {\n  aie.device(npu1) {}\n}", "reads no MLIR"),
        ("aie.mlir", b"xsched.npu.module 1 AAAA", "aie.mlir is damaged"),
        ("aie.mlir", b"xsched.npu.module 2 AAAA", "format version 2"),
        ("blend.o", b"\x7fELF", "blend.o has no code that was compiled for the simulator"),
        ("blend.o", None, r"design.py:\d+: the object file blend.o is not in"),
    ],
)
def test_aiecc_names_the_cause_and_keeps_the_old_xclbin(build, name, content, cause):
    before = (build / "final.xclbin").read_bytes()
    (build / name).unlink()
    if content:
        (build / name).write_bytes(content)
    with pytest.raises(NpuError, match=cause):
        aiecc.main(["--aie-generate-xclbin", "aie.mlir"])
    assert (build / "final.xclbin").read_bytes() == before


@pytest.mark.long
def test_a_checkouts_test_utils_stands_for_the_installed_library(tmp_path):
    library = tmp_path / "runtime_lib" / "test_lib"
    library.mkdir(parents=True)
    (tmp_path / "aie_runtime_lib").mkdir()
    (library / "test_utils.h").write_text("int answer();")
    (library / "test_utils.cpp").write_text("int answer() { return 42; }")
    (tmp_path / "host.cpp").write_text('#include "test_utils.h"\nint main() { return answer(); }')
    (tmp_path / "Makefile").write_text(
        "root := $(shell python3 -c 'from aie.utils.config import *; print(root_path())')\n"
        "lib := $(root)/runtime_lib/x86_64/test_lib\n"
        "host:\n\tg++-13 -I$(lib)/include host.cpp -L$(lib)/lib -ltest_utils -o host\n"
    )
    xsched("npu", "make", cwd=tmp_path)
    assert run(tmp_path / "host", check=False).returncode == 42


def test_what_is_not_simulated_is_refused():
    with pytest.raises(NpuError, match="no option --link_against_hsa"):
        aiecc.main(["--link_against_hsa", "aie.mlir"])
    with pytest.raises(NpuError, match="compiles for aie2 and aie2p, not for 'aie'"):
        compilers.chess(["aie", "-c", "kernel.cc"])


def test_a_designs_mistake_gets_one_line_and_makes_status(tmp_path):
    (tmp_path / "design.py").write_text("from aie.iron import Worker\nWorker(None, placement=3)")
    (tmp_path / "Makefile").write_text("all:\n\tpython3 design.py\n")
    result = xsched("npu", "make", "-s", cwd=tmp_path, check=False)
    assert result.returncode == 2
    assert result.stderr.startswith("npu: design.py:2: a placement is")


TRACED = """
import aie.iron as iron, numpy as np
from aie.utils import NPUKernel, TraceConfig

@iron.jit
def copy(source: iron.In, result: iron.Out):
    line = np.ndarray[(16,), np.dtype[np.int32]]
    return iron.algorithms.transform(iron.kernels.passthrough(16), line, trace_size=1024)

print(copy.as_mlir(), file=open("aie.mlir", "w"))
files = copy.compile("final.xclbin", "insts.bin")
NPUKernel(*files, trace_config=TraceConfig(1024))(*(iron.zeros(16) for _ in range(2)))
"""


@pytest.mark.long
def test_todays_aiecc_and_a_checkouts_parser_of_traces_have_stand_ins(tmp_path):
    parser = tmp_path / "python" / "utils" / "trace" / "parse.py"
    parser.parent.mkdir(parents=True)
    parser.write_text("#!/usr/bin/env python3\nraise SystemExit('this one reads MLIR')")
    parser.chmod(0o755)
    (tmp_path / "design.py").write_text(TRACED)
    (tmp_path / "Makefile").write_text(
        "all:\n\tpython3 design.py\n"
        "\taiecc --get-npu-insts --dynamic-objFifos=false --placer=sa_placer aie.mlir\n"
        "\tpython/utils/trace/parse.py --input trace.txt --output trace.json"
        " --mlir aie.mlir.prj/input_with_addresses.mlir\n"
    )
    xsched("npu", "make", cwd=tmp_path)
    assert (tmp_path / "npu_insts.bin").read_bytes() == (tmp_path / "insts.bin").read_bytes()
    assert '"INSTR_EVENT_1", "ts"' in (tmp_path / "trace.json").read_text()
