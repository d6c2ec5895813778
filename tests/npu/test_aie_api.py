"""The simulator's AIE API, against NumPy and against each rounding mode's definition."""

import math
from fractions import Fraction
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

from tests.npu.support import apply_cpp

SOURCE = Path(__file__).with_name("aie_api.cc").read_text()
RANDOM = np.random.default_rng(0)


def nearest(preference):
    return lambda x: min(math.floor(x), math.ceil(x), key=lambda n: (abs(n - x), preference(n)))


# floor, ceil, symmetric_floor, symmetric_ceil; then the nearest, by what each prefers in a tie.
ROUNDINGS = [
    *(math.floor, math.ceil, math.trunc, lambda x: math.ceil(x) if x > 0 else math.floor(x)),
    *map(nearest, (lambda n: n, lambda n: -n, abs, lambda n: -abs(n))),
    *map(nearest, (lambda n: n % 2, lambda n: 1 - n % 2)),
]


def test_every_rounding_and_saturation_mode():
    values = np.r_[np.arange(-14, 14, 2), RANDOM.integers(-900, 900, 50)].astype(np.int32)
    result = apply_cpp(SOURCE, "narrow", values, np.zeros((3, 10, 64), np.int8), 2)
    exact = np.array([[rule(Fraction(int(v), 4)) for v in values] for rule in ROUNDINGS])
    assert exact.min() < -128 and exact.max() > 127
    expected = [exact.astype(np.int8), exact.clip(-128, 127), exact.clip(-127, 127)]
    np.testing.assert_array_equal(result, expected)


def test_bfloat16_follows_the_mode_but_for_constants():
    values = np.r_[1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8, RANDOM.normal(size=29)].astype(np.float32)
    vector, scalar, constant, even = apply_cpp(
        SOURCE, "to_bfloat16", values, np.zeros((4, 32), bfloat16)
    )
    step = np.spacing(np.abs(values)) * 2**16
    np.testing.assert_array_equal(vector.astype(float), np.floor(values / step) * step)
    np.testing.assert_array_equal(scalar, vector)
    assert (constant == bfloat16(0.1)).all() and float(constant[0]) > 0.1
    np.testing.assert_array_equal(even, values.astype(bfloat16))


def test_operations_on_lanes():
    both = RANDOM.integers(-30000, 30000, (2, 32), np.int16)
    a, b = both
    expected = [
        *(a + b, a - 7, np.maximum(a, b), a * b - a * a),
        *both.reshape(2, 16, 2).swapaxes(0, 1).reshape(2, 32),
        *both.reshape(8, 2, 4).swapaxes(0, 1).reshape(2, 32),
        *(a.reshape(4, 8).T.ravel(), np.r_[b[-3:], a[:-3]], np.r_[a[5:], [a[-1]] * 5]),
        *(both.T.ravel()[32:], np.r_[a[3:], b[:3]], np.full(32, a.sum(dtype=np.int16))),
        sum(a[2 + point] * np.roll(b, -1 - point) for point in range(4)),
        a[1] * a + a[2] * b,
        np.tile((a.reshape(4, 8) @ b.reshape(8, 4)).ravel(), 2),
    ]
    result = apply_cpp(SOURCE, "lanes", both, np.zeros((len(expected), 32), np.int16))
    np.testing.assert_array_equal(result, expected)


def test_a_lookup_saturates_or_wraps():
    table, keys = RANDOM.integers(0, 999, 32), RANDOM.integers(-50, 50, 16)
    given = np.r_[table.reshape(4, 8).repeat(2, axis=0).ravel(), keys].astype(np.int16)
    result = apply_cpp(SOURCE, "look_up", given, np.zeros((2, 16), np.int16))
    np.testing.assert_array_equal(result, [table[(keys // 2 + 16).clip(0, 31)], table[keys % 32]])


def test_block_floating_point():
    matrix = (RANDOM.normal(size=(8, 8)) * 2.0 ** np.arange(-4, 4)[:, None]).astype(np.float32)
    result = apply_cpp(SOURCE, "blocks", matrix, np.zeros(72 + 256, np.uint8))
    blocks = result[:72].reshape(8, 9)
    exponents = np.floor(np.log2(np.abs(matrix).max(axis=1, keepdims=True)))
    mantissas = np.floor(matrix / 2 ** (exponents - 6))
    np.testing.assert_array_equal(blocks[:, :1], 127 + exponents)
    np.testing.assert_array_equal(blocks[:, 1:].view(np.int8), mantissas)
    rounded = mantissas * 2 ** (exponents - 6)
    np.testing.assert_array_equal(result[72:].view(np.float32).reshape(8, 8), rounded @ rounded.T)
