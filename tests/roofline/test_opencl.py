"""Placing kernels on a real OpenCL device. benchmarks/cluster.py checks the ceilings' values."""

import json
import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from xsched_opencl.roofline import _ceilings
from xsched_opencl.roofline._kernel import parse_amount

from tests.support import XSCHED, wait_until
from xsched import XschedError

STATED = ["--operations", "2k", "--bytes", "1Ki"]
SOURCE = """\ufeff// As a Windows editor saves it.\r
#include "scale.h"\r
kernel void show(int i, float f, ulong u, global float *x, local int *scratch) {\r
    int group = get_local_size(0);\r
    if (!get_global_id(0)) printf("given %d %.1f %lu %d\\n", i, f * SCALE, u, group);\r
}\r
kernel void wide(float4 v) {}\r
kernel void wild(global volatile int *x) { x[1L << 44] = 1; }\r
kernel void endless(global volatile int *x) { while (!*x) {} }\r
"""
ARGUMENTS = ["--arg=-3", "--arg=1.25", "--arg=1Gi", "--arg=4k", "--arg=64"]


@pytest.fixture
def kernel(tmp_path):
    (tmp_path / "scale.h").write_text("#define SCALE 2\n")
    (tmp_path / "my kernels.cl").write_text(SOURCE)
    return ["--kernel", tmp_path / "my kernels.cl", *STATED]


@pytest.fixture
def known_ceilings(monkeypatch):
    """Measuring takes seconds, which test_docs.py spends once."""
    ceilings = {"vector": 8e9}, {"cache": 4e9, "memory": 2e9, "link": 1e9}
    monkeypatch.setattr(_ceilings, "measure", lambda bench: ceilings)


def test_a_kernel_gets_its_arguments_and_its_printing_spares_the_json(kernel, cli, known_ceilings):
    sizes = ["--global", "64x2", "--local", "16,1", "--link-bytes", 512]
    status, output, errors = cli("opencl", *kernel, "--name=show", *sizes, *ARGUMENTS, "--json")
    assert status == 0
    assert set(errors.splitlines()) == {f"given -3 2.5 {2**30} 16"}
    (work,) = json.loads(output)["workloads"]
    assert (work["name"], work["operations"]) == ("show", 2000)
    assert work["traffic"] == {"cache": 1024, "link": 512}


def test_a_kernel_that_its_user_timed(measure, cli, known_ceilings):
    stated = ["--operations", "1G", "--bytes", "4G"]
    (work,) = measure("opencl", *stated, "--seconds", 4)["workloads"]
    assert (work["bound"], work["attainable"], work["efficiency"]) == ("memory", 5e8, 0.5)
    (work,) = measure("opencl", *stated, "--seconds", 4, "--served-by", "cache")["workloads"]
    assert (work["bound"], work["attainable"]) == ("cache", 1e9)
    assert "above its ceiling" in cli("opencl", *stated, "--seconds", 1)[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "one of the file's kernels: show, wide, wild, endless"),
        (["--name=show"], "5 arguments (i, f, u, x, scratch)"),
        (["--name=show", "--arg=1.5", *ARGUMENTS[1:]], "'1.5' does not fit i"),
        (["--name=show", *ARGUMENTS, "--local=7"], "--local must divide --global"),
        (["--name=wide", "--arg=1"], "give --seconds"),
        (["--name=wild", "--arg=4"], "the kernel crashed"),
        (["--name=wild", "--arg=900T"], "a buffer here has 1 to"),
        (["--kernel", __file__], "does not build"),
        (["--kernel", "missing.cl"], "missing.cl"),
        (["--device", 99], "no OpenCL device 99: choose from 0"),
        (["--local", "8,8"], "as many sizes"),
        (["--global", "0"], "sizes above 0"),
    ],
)
def test_a_mistake_in_a_kernel_is_refused(kernel, arguments, cause, refusal):
    assert cause in refusal("opencl", *kernel, "--global=64", *arguments)


def test_half_a_statement_is_refused(refusal):
    assert "give --kernel" in refusal("opencl", *STATED)
    assert "state the kernel's work" in refusal("opencl", "--seconds", 1)


def test_amounts():
    texts = ["4096", "2e9", "1.5G", "64Mi", "64 MiB", ".5k"]
    assert list(map(parse_amount, texts)) == [4096, 2e9, 1.5e9, 2**26, 2**26, 500]
    for text in ("", "-1", "nan", "1,5", "5m", "5ms", "1e999"):
        with pytest.raises(XschedError, match="not an amount"):
            parse_amount(text)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_endless_kernel_ends_with_the_command(kernel, ending, spawn):
    endless = [*kernel, "--name=endless", "--global=1", "--arg=4"]
    command = spawn(XSCHED, "roofline", "--platform=opencl", *endless, stderr=subprocess.PIPE)
    children = Path(f"/proc/{command.pid}/task/{command.pid}/children")

    def child_with_the_driver():
        maps = {pid: Path(f"/proc/{pid}/maps").read_text() for pid in children.read_text().split()}
        return next((pid for pid in maps if "libOpenCL" in maps[pid]), None)

    child = os.pidfd_open(int(wait_until(child_with_the_driver)))
    command.send_signal(ending)
    has_ended = select.select([child], [], [], 60)[0]
    if not has_ended:
        signal.pidfd_send_signal(child, signal.SIGKILL)
    os.close(child)
    assert has_ended
    assert command.stderr.read() == ""
