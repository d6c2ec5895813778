"""iron.jit, its tensors and ready-made designs, the host runtime, and upstream's moved modules."""

import sys

import numpy as np
import pytest
from xsched_npu_sim import DesignError, toolchain
from xsched_npu_sim.aie import iron
from xsched_npu_sim.aie.iron import algorithms
from xsched_npu_sim.aie.utils import DefaultNPURuntime, test

from tests.npu.support import array, example
from tests.support import run

jit = iron.jit(is_placed=False)


def test_a_function_is_applied_on_every_column():
    first, second = iron.arange(256, dtype=np.int32), iron.randint(-9, 9, (256,), dtype=np.int32)
    result = iron.zeros_like(first)
    jit(algorithms.transform_parallel_binary)(lambda a, b: a * b, first, second, result)
    assert (result.numpy() == first.numpy() * second.numpy()).all() and result.numpy().any()


def test_each_call_has_its_own_constants():
    values = iron.ones(32, dtype=np.int16)
    for step in (2, 5, 2):
        jit(algorithms.for_each)(lambda x, step=step: x * step, values)
    assert (values.numpy() == 20).all()


def test_a_kernel_that_is_edited_is_compiled_again(tmp_path):
    values, offsets, result = (
        iron.arange(32, dtype=np.int32),
        iron.tensor([100], np.int32),
        iron.zeros(32, dtype=np.int32),
    )
    source = tmp_path / "kernel.cc"
    source.write_text("""#include "sign.h"
        extern "C" void shift(int *in, int *out, int *offset, int count) {
            for (int i = 0; i < count; i++) out[i] = SIGN * in[i] + *offset;
        }""")
    for sign in (1, -1):
        source.with_name("sign.h").write_text(f"#define SIGN {sign}")
        types = [array(16), array(16), array(1), np.int32]
        kernel = iron.ExternalFunction("shift", source_file=source, arg_types=types)
        jit(algorithms.transform)(kernel, values, result, offsets)
        assert (result.numpy() == 100 + sign * values.numpy()).all()


def test_a_function_that_makes_no_design_is_refused():
    with pytest.raises(DesignError, match="with is_placed=True, <lambda> must use @device"):
        iron.jit(lambda: None)()


@pytest.mark.parametrize(("factor", "status"), [(3, 0), (4, 1)])
def test_the_host_runtime_checks_results_and_saves_the_trace(tmp_path, factor, status):
    toolchain.save(example("vector_scale/design.py"), tmp_path)
    files = {"-x": "final.xclbin", "-i": "insts.bin", "--trace-file": "trace.txt"}
    arguments = [word for flag, name in files.items() for word in (flag, str(tmp_path / name))]
    options = test.parse_args([*arguments, "-k", "MLIR_AIE", "-t", "8192", "--trace-after-output"])
    values = iron.arange(4096, dtype=np.int16)
    tensors = [values, iron.tensor([3], np.int32), iron.zeros_like(values)]
    expected = {2: values.numpy() * factor}
    assert DefaultNPURuntime.run_test(options.npu_kernel, tensors, expected) == status
    assert (tmp_path / "trace.txt").read_text().startswith("80220000\n")


def test_old_and_new_module_names_give_the_same_things():
    script = """
import xsched_npu_sim.toolchain as toolchain
toolchain.install_aliases()
from aie.helpers.taplib.tap import TensorAccessPattern as new
from aie.helpers.taplib import TensorAccessPattern as old
from aie.extras.dialects import arith
import aie.extras.dialects.ext.arith as old_arith, aie.utils.trace as trace
from aie.utils.trace_events_enum import CoreEvent
print(new is old, arith is old_arith, trace.events.CoreEvent is CoreEvent)
"""
    assert run(sys.executable, "-c", script).stdout == "True True True\n"
