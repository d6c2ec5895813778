"""The AIE API's floating-point operations, on both generations."""

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy import float32, int8, int16, int32, uint8

from tests.npu.expressions import AIE2, AIE2P, EVERY_MODE, Evaluator, Mode, check, exact, wrap

RANDOM = np.random.default_rng(0)
TIES = [1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, -1 - 3 * 2**-8]
F = np.r_[TIES, RANDOM.normal(size=28)].astype(float32)
A, B = RANDOM.normal(size=(2, 32)).astype(bfloat16)
POSITIVE = np.exp(RANDOM.uniform(-9, 9, 32)).astype(bfloat16)
both_generations = pytest.mark.parametrize("kind", [AIE2, AIE2P])

pytestmark = pytest.mark.long


@both_generations
def test_arithmetic_and_conversions_in_every_mode(kind):
    a, b = A.astype(float), B.astype(float)
    halves = np.r_[0.75, 1.5, 2.5, -0.25, -2.5, -3.5, 300, -40000, 3e9, -7.875, A[:22] * 9]
    halves, w = halves.astype(bfloat16), RANDOM.integers(-(2**31), 2**31, 32).astype(int32)
    h = halves.astype(float)
    small = RANDOM.integers(-100, 100, 32).astype(bfloat16)
    tiny = np.full(32, 2.0**-127, float32)

    def nearest(values, dtype):
        return np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    below = nearest(np.floor(h), int32)
    expected = {
        "accum<accfloat, 32>(f).to_vector<bfloat16>()": lambda m: m.bfloat16(F),
        "bfloat16(f[1])": lambda m: m.bfloat16(F[1]),
        "broadcast<bfloat16, 8>(0.1f)": np.full(8, 0.1, bfloat16),
        "add(a, b)": lambda m: m.bfloat16((a + b).astype(float32)),
        "sub(f, 0.3f)": F - float32(0.3),
        "maxdiff(a, b)": lambda m: m.bfloat16(np.maximum(a - b, 0).astype(float32)),
        "aie::max(aie::abs(a), neg(b))": np.maximum(abs(A), -B),
        "aie::abs(broadcast<float, 4>(-0.0f))": np.zeros(4, int32),
        "add(tiny, tiny)": np.zeros(32, float32),
        "mac(accum<accfloat, 32>(f), a, b)": (F + a * b).astype(float32),
        "mul(a, b).to_vector<bfloat16>()": lambda m: m.bfloat16(a * b),
        "reduce_add(small)": lambda m: m.bfloat16(small.astype(float).sum()),
        "reduce_add(f.extract<4>(1))": (F[4] + F[6]) + (F[5] + F[7]),
        "to_fixed<int32>(halves)": below,
        "to_fixed<int16>(halves, 1)": nearest(np.floor(2 * h), int32).astype(int16),
        "to_fixed_floor<int32>(halves)": below,
        "to_fixed<int8>(halves)": nearest(h, int8),
        "to_fixed<int16>(accum<accfloat, 32>(halves))": nearest(h, int16),
        "to_fixed(f, 8)": nearest(F * 256, int32),
        "to_fixed(halves[1])": int32(2),
        "to_fixed<int8>(halves[1])": int8(2 if kind is AIE2 else 1),
        "to_fixed<int16>(halves[7])": int16(-32768) if kind is AIE2 else wrap(int(h[7]), int16),
        "to_float(w, 3)": (w / 8).astype(float32),
        "to_float<bfloat16>(w)": lambda m: m.bfloat16(w.astype(float32)),
        "to_float(accum<acc64, 32>(w), 1)": (w / 2).astype(float32),
    }
    operands = {"f": F, "a": A, "b": B, "halves": halves, "w": w, "small": small, "tiny": tiny}
    changed = "2026.1 rounds to the nearest"
    warns = {"to_fixed<int32>(halves)": changed, "(halves, 1)": changed}
    check(expected, operands, kind, EVERY_MODE, warns=warns)


def test_aie2_approximates_bfloat16_step_by_step():
    x = POSITIVE.astype(float)

    def step(mode, values):
        return mode.bfloat16(values.astype(float32)).astype(float)

    def inv(m):
        y = (0x7EB5 - POSITIVE.view(int16)).astype(int16).view(bfloat16).astype(float)
        minus_y = step(m, -1.9375 * step(m, y * step(m, float32(1.436142) - x * y)))
        return m.bfloat16(-minus_y * step(m, 2 + minus_y * x))

    def invsqrt(m):
        y = step(m, (0x5F1FFFF9 - x.astype(float32).view(int32) // 2).view(float32))
        target = float32(0.703952253) * float32(2.38924456)
        return m.bfloat16(y * step(m, target - step(m, 0.703125 * x) * step(m, y * y)))

    for mode in EVERY_MODE[::3]:
        np.testing.assert_allclose(inv(mode).astype(float), 1 / x, rtol=0.02)
        np.testing.assert_allclose(invsqrt(mode).astype(float), x**-0.5, rtol=0.03)
    expected = {
        "inv(x)": inv,
        "inv(x[3])": lambda m: inv(m)[3],
        "invsqrt(x)": invsqrt,
        "inv(float(x[3]))": float32(1 / x[3]),
        "aie::sqrt(x)": lambda m: m.bfloat16(np.sqrt(x).astype(float32)),
    }
    check(expected, {"x": POSITIVE}, AIE2, EVERY_MODE[::3])


@both_generations
def test_functions_of_floats_are_as_close_as_the_hardware_and_warn(kind):
    x = POSITIVE.astype(float32)
    on_aie2 = kind is AIE2
    built_from = "multiplies vectors of float" if on_aie2 else "the hardware approximates"
    absent = "does not have for AIE2" if on_aie2 else "the hardware approximates"
    # The tuned step of AIE2's invsqrt leaves an error of up to 0.00065.
    cases = {
        "inv(x)": (1 / x, (0, 1e-6), built_from),
        "invsqrt(x)": (x**-0.5, (5e-4, 6.6e-4) if on_aie2 else (0, 1e-6), built_from),
        "mul(x, f).to_vector()": (x * F, (0, 1e-9), "multiplies vectors of float"),
        "accum<accfloat, 32>(aie::tanh(f))": (np.tanh(F), (1e-3, 2**-7), absent),
        "accum<accfloat, 32>(aie::exp2(f))": (np.exp2(F), (1e-3, 2**-7), absent),
    }
    evaluator = Evaluator(cases, {"x": x, "f": F}, kind)
    for expression, (right, (least, most), text) in cases.items():
        (row,), (warning,) = evaluator.run(expression)
        assert least <= abs(row.view(float32) / right - 1).max() <= most, expression
        assert text in warning


def test_matrices_and_blocks_on_aie2p():
    matrix = (RANDOM.normal(size=(8, 8)) * 2.0 ** np.arange(-4, 4)[:, None]).astype(bfloat16)
    values = matrix.astype(float)

    def blocks(rows, mode):
        exponents = np.floor(np.log2(abs(rows).max(axis=1, keepdims=True)))
        units = 2 ** (exponents - 6)
        mantissas = mode.narrow(exact((rows / units * 2**30).astype(np.int64)), int16, 30)
        return exponents, mantissas, mantissas * units

    def as_bytes(mode):
        exponents, mantissas, _ = blocks(values, mode)
        return np.c_[127 + exponents, mantissas].astype(int16).astype(uint8)

    def product(left, right):
        return lambda m: (blocks(left, m)[2] @ blocks(right.T, m)[2].T).astype(float32)

    of_m = "accum<accfloat, 64>(m).to_vector<bfp16ebs8>()"
    one_by_one = np.zeros((8, 4), float32)
    for k in range(8):
        one_by_one += np.outer(values[:, k], A.reshape(8, 4)[k].astype(float)).astype(float32)
    expected = {
        of_m: as_bytes,
        f"mul_8x8_8x8T({of_m}, {of_m})": product(values, values.T),
        f"mmul<8, 8, 8, bfloat16, bfp16ebs8>().mul(m, op_transpose({of_m}))": product(
            values, values.T
        ),
        "mmul<8, 8, 4, bfloat16>().mul(m, a)": one_by_one,
        "mmul<4, 8, 8, bfloat16>().mul(m.extract<32>(1), m)": product(values[4:], values),
    }
    modes = [Mode("floor"), Mode("symmetric_floor"), Mode("conv_even")]
    flags = ["-DAIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"]
    check(expected, {"m": matrix.ravel(), "a": A}, AIE2P, modes, flags=flags)


def test_linear_approximation_of_bfloat16():
    slopes, offsets = A[:8].astype(float32), F[:8]
    table = np.c_[slopes, offsets].reshape(4, 4).repeat(2, axis=0).ravel()
    keys = B[:16].astype(float) * 2
    segment = (np.floor(keys * 2) + 4).clip(0, 7).astype(int)
    approximation = "linear_approx<bfloat16, lut<4, float, bfloat16>>({8, t_at, t_at}, -1, 4)"
    right = (slopes[segment] * keys + offsets[segment]).astype(float32)
    check({f"{approximation}.compute(keys)": right}, {"t": table, "keys": keys.astype(bfloat16)})
