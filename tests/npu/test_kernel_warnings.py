"""What compiles as a C++ kernel, and the warnings where the hardware would do otherwise."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from xsched_npu_sim import NpuError
from xsched_npu_sim._compiler import gcc
from xsched_npu_sim._flow import compilers

from tests.npu.expressions import AIE2, AIE2P, Evaluator
from tests.npu.support import Loaded, array, cpp, one_core, simulate

pytestmark = pytest.mark.long

OPERANDS = {
    "a": np.arange(64, dtype=np.int16),
    "b": np.arange(1, 33).astype(bfloat16),
    "z": np.ones((32, 2), np.int16),
}
# Each expression, and a piece of its warning on AIE2 and on AIE2P.
SAME = object()
WARNINGS = {
    "load_v<16>(a_at + 1)": ("2 bytes past a multiple of 32", SAME),
    "load_v<8>(a_at + 8)": (None, None),
    "load_v<32>(a_at + 16)": (None, "32 bytes past a multiple of 64"),
    "store_v(a_at + 4, a.extract<8>(0))": ("8 bytes past a multiple of 16", SAME),
    "*begin_vector<16>(a_at + 8)": ("misaligned access", SAME),
    "*begin_unaligned_vector<16>(a_at + 8)": (None, None),
    "make_vector_input_buffer_stream<16>(a_at + 8).pop()": ("misaligned access", SAME),
    "load_unaligned_v<16>(a_at + 2, 4)": ("4 bytes past a multiple of 8", SAME),
    "mul(a, a).to_vector<int16>(60)": ("more than 59", SAME),
    "1 << (a[0] - 1)": ("shifts by -1 at source_string.cc:", SAME),
    "1 << a[31]": (None, None),
    "lt(b, bfloat16(NAN))": ("compares a NaN", SAME),
    "aie::max(b, bfloat16(NAN))": ("min or max of a NaN", SAME),
    "to_fixed<int8>(broadcast<float, 16>(-1e9f))": ("far below", SAME),
    "to_fixed<uint8>(b, 3)": ("top bit", None),
    "to_fixed(b)": (None, None),
    "downshift(a, 2)": (None, None),
    "mmul<4, 8, 4, bfloat16>().mul(b, b)": ("inner rounding", None),
    "mmul<4, 4, 4, int16>().mul(a.extract<16>(0), a.extract<16>(1))": (None, "a shape that"),
    "sliding_mul<16, 4, 1, 1, 2>(a.extract<16>(0), 0, a, 0)": ("with steps", SAME),
    "sliding_mul<16, 4>(a, 0, a, 0)": ("512 bits of coefficients", SAME),
    "(fft_dit_r2_stage<1>(z_at, z_at, 16, 0, 0, false, z_at + 16), 0)": (None, "too small"),
}
PUBLIC_HEADERS = """
    accum adf/io_buffer adf/stream adf/window aie aie_adf aie_declaration aie_doc aie_types
    block_vector concepts expr fft iterator mask operators sliding_mul sparse_vector tile types
    utils vector vector_elem_ref
"""


@pytest.mark.parametrize("kind", [AIE2, AIE2P])
def test_what_is_not_matched_warns_once(kind):
    evaluator = Evaluator(WARNINGS, OPERANDS, kind)
    for expression, (on_aie2, on_aie2p) in WARNINGS.items():
        due = on_aie2 if kind is AIE2 or on_aie2p is SAME else on_aie2p
        warnings = evaluator.run(expression)[1]
        assert [due in text for text in warnings] == [True] * bool(due), (expression, warnings)


COPY = """
extern "C" void copy(int8 *in, int8 *out) {
    for (int turn = 0; turn < 100; turn++)
        aie::store_v(out, aie::load_v<32>(in + in[0]));
}
"""


def test_alignment_counts_from_the_object_and_the_warning_reaches_the_program(context):
    # Objects of 36 bytes lie at addresses that AMD's compiler would not give them.
    line = array(36, dtype=np.int8)
    built = one_core(cpp(COPY, "copy", line, line), line, line)
    given = np.zeros(36, np.int8)
    assert not simulate(built, given, given.copy()).controller.warnings
    given[0] = 4
    loaded = Loaded(context, built, given, given)
    loaded.run()
    (warning,) = loaded.queue.take_warnings()
    assert warning.startswith("the kernel copy has a misaligned access at source_string.cc:4, 4 ")


@pytest.mark.parametrize("generation", ["npu1", "npu2"])
def test_every_public_header_can_be_included(generation):
    names = [*(f"aie_api/{name}.hpp" for name in PUBLIC_HEADERS.split()), "adf.h", "cmath"]
    source = "".join(f"#include <{name}>\n" for name in names)
    source += 'extern "C" int lanes() { return aie::vector<cint16>::size(); }'
    assert "lanes" in gcc.functions_in(gcc.compile_source(source, generation, []), "the kernel")


def test_a_kernel_has_the_standard_library_and_not_the_hosts_extensions():
    source = """
        static int y0, y1, gamma, index;
        extern "C" int canonicalize(int x) { return std::clamp(x, y0, y1) + sinf(M_PI * gamma); }
    """
    assert "canonicalize" in gcc.functions_in(gcc.compile_source(source, "npu1", []), "the kernel")


@pytest.mark.parametrize(
    ("compiler", "target", "size"),
    [(compilers.peano, "--target=aie2p-none-unknown-elf", 1), (compilers.chess, "aie2p", 9)],
)
def test_a_block_has_the_size_that_the_kernels_compiler_gives_it(tmp_path, compiler, target, size):
    source = tmp_path / "kernel.cc"
    source.write_text(f"static_assert(sizeof(bfp16ebs8) == {size});")
    compiler([target, "-c", str(source), "-o", str(tmp_path / "kernel.o")])
    assert (tmp_path / "kernel.o").exists()


def test_what_is_not_simulated_is_refused_with_the_cause():
    causes = {
        "aie::sincos_complex(1.0f)": "aie::sincos_complex for the first AI Engine",
        "aie::sparse_vector<int8, 128> sparse": "no sparse vectors",
        "aie::vector<int4, 64> nibbles": "has vectors of 8, 16 and 32-bit integers",
    }
    with pytest.raises(NpuError) as refusal:
        gcc.compile_source(f"void kernel() {{ {'; '.join(causes)}; }}", "npu1", [])
    assert all(cause in str(refusal.value) for cause in causes.values())
