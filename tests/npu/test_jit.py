"""iron.jit, its tensors and ready-made designs, the host runtime, and upstream's moved modules."""

import sys

import numpy as np
import pytest
from xsched_npu_sim import DesignError, toolchain
from xsched_npu_sim.aie import iron
from xsched_npu_sim.aie.iron import CompileTime, In, InOut, Out, algorithms, kernels
from xsched_npu_sim.aie.utils import (
    DefaultNPURuntime,
    NPUKernel,
    TraceConfig,
    benchmark,
    test,
    verify,
)
from xsched_npu_sim.aie.utils.trace import get_cycles_summary

from tests.npu.support import EXAMPLES, apply, array, example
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


@pytest.mark.long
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
    with pytest.raises(
        DesignError, match="<lambda> must return what resolve_program gives, or use"
    ):
        iron.jit(lambda: None)()


def test_a_marked_design_is_described_once_for_each_set_of_values():
    described = []

    @iron.jit(size=32)
    def add(values: InOut, *, step: "CompileTime[int]", size: CompileTime[int]):
        described.append(iron.get_compile_arg("step"))
        return algorithms.for_each(lambda x: x + step, array(size))

    values = iron.full((32,), 100, dtype=np.int32)
    for step in (2, 5, 2):
        add(values, step=step)
    add.specialize(step=7)(values)
    assert (values.numpy() == 116).all() and described == [2, 5, 7]


@iron.jit
def triple(
    source: In, result: Out, factor: In, *, size: CompileTime[int], trace_size: CompileTime[int] = 0
):
    kernel, types = kernels.scale(16), (array(size), array(1))
    return algorithms.transform(kernel, *types, trace_size=trace_size)


def tensors_for_triple(size=64):
    values = iron.arange(size, dtype=np.int32)
    return values, iron.zeros_like(values), iron.tensor([3], np.int32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: triple(*tensors_for_triple()), "cannot build triple: missing .* 'size'"),
        (lambda: triple(*tensors_for_triple(), size=32), r"source has 64 elements, .* int32\[32\]"),
        (lambda: triple(*tensors_for_triple(), 64), "cannot call triple: too many positional"),
        (lambda: triple.specialize(length=3), "triple has no parameter length"),
        (lambda: triple.specialize(size=16).compile(full_elf_path="a.elf"), "has no full ELF"),
    ],
)
def test_a_wrong_call_is_explained(call, message):
    with pytest.raises(DesignError, match=message):
        call()


def test_a_marked_tensor_cannot_shape_the_design():
    @iron.jit
    def clear(values: InOut):
        return algorithms.for_each(lambda x: 0, array(*values.shape))

    with pytest.raises(
        DesignError, match="the tensor values is not known while the design is built"
    ):
        clear(iron.zeros(16, dtype=np.int32))


def test_a_traced_call_is_decoded_by_its_own_module(tmp_path):
    trace, tensors = TraceConfig(4096, tmp_path / "trace.txt"), tensors_for_triple()
    triple.specialize(trace_config=trace)(*tensors, size=64)
    trace.trace_to_json(trace.physical_mlir_path, tmp_path / "trace.json")
    ((_, *calls),) = get_cycles_summary(tmp_path / "trace.json")
    assert calls == [10] * 4 and (tensors[1].numpy() == 3 * tensors[0].numpy()).all()


def test_a_reduction_can_be_timed(capsys):
    @iron.jit
    def total(values: In, result: Out):
        return algorithms.reduce(kernels.reduce_add(64), array(64), array(1))

    values, result = iron.arange(64, dtype=np.int32), iron.zeros(1, dtype=np.int32)
    times = benchmark.run_iters(total, values, result, warmup=1, iters=2)
    assert 0 < times.npu.min_us <= times.npu.avg_us <= times.npu.max_us <= times.e2e.max_us
    verify.assert_close_with_benchmark(result.numpy(), np.array([2016]), bench=times)
    assert capsys.readouterr().out.endswith("PASS!\n")
    with pytest.raises(SystemExit, match=r"FAIL! wrong output, first at \[\[0\]\]"):
        verify.assert_close_with_benchmark(result.numpy(), [7], bench=times, mismatch_indices=True)


def test_results_are_compared_as_upstream_compares_them():
    wanted = [1, 100, 0, np.inf, 5]
    assert verify.nearly_equal([1.2, 130, 0, np.inf, np.nan], wanted).tolist() == [1, 0, 1, 1, 0]
    assert verify.count_mismatches([9, 100, 0, 0, 9], wanted) == (1, 3)
    assert verify.count_mismatches([9, 100, 0, 0, 9], wanted, stop_at_nonfinite=False) == (3, 5)
    verify.assert_pass([1.4], [1.0], rtol=0, atol=0.5)
    with pytest.raises(SystemExit, match="FAIL! too far"):
        verify.assert_pass([1.001], [1.0], fail_msg="too far")


def test_a_script_runs_its_design_or_writes_its_files(tmp_path, capsys, device):
    script, sizes = EXAMPLES / "bright_parts" / "design.py", ["--width", "8", "--height", "2"]
    toolchain.run_script(script, [*sizes, "-d", "npu2"])
    assert capsys.readouterr().out == "PASS!\n"
    files = [tmp_path / "new" / name for name in ("final.xclbin", "insts.bin")]
    toolchain.run_script(script, [*sizes, f"--xclbin-path={files[0]}", f"--insts-path={files[1]}"])
    image, mask = iron.arange(120, 136, dtype=np.uint8), iron.zeros(16, dtype=np.uint8)
    NPUKernel(*files)(image, image, mask)
    assert mask.numpy().tolist() == [0] * 8 + [255] * 8


def test_one_source_gives_a_core_two_variants_and_a_sibling():
    source = """extern "C" void step(int *in, int *out) { *out = *in * STEP; }
        extern "C" void SIBLING(int *in, int *out) { *out = *in + STEP; }"""
    types = [array(1)] * 2
    double, tenfold = (
        iron.ExternalFunction(
            "step",
            None,
            None,
            source,
            types,
            None,
            [f"-DSTEP={n}", f"-DSIBLING=add{n}", "-mllvm", "-x"],
            symbol_prefix=f"by{n}",
        )
        for n in (2, 10)
    )
    add = iron.Kernel("add10", tenfold.object_file_name, types)

    def work(values, result):
        double(values, result)
        add(result, result)
        tenfold(result, result)

    assert apply(work, np.int32([3])).tolist() == [160]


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
