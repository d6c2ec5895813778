"""The AIE API's complex numbers, convolutions and Fourier transforms."""

import numpy as np
import pytest
from numpy import float32, int16, int32, int64

from tests.npu.expressions import AIE2, AIE2P, EVERY_MODE, Evaluator, Mode, check, exact, wrap

pytestmark = pytest.mark.long

RANDOM = np.random.default_rng(0)
both_generations = pytest.mark.parametrize("kind", [AIE2, AIE2P])


def as_complex(pairs):
    """Doubles hold every sum of products here exactly."""
    return pairs[..., 0] + 1j * pairs[..., 1].astype(float)


def as_pairs(values, dtype=int64):
    return np.stack([values.real, values.imag], axis=-1).astype(dtype)


def slide(coefficients, data, lanes, step=1):
    taken = (np.arange(lanes)[:, None] + np.arange(len(coefficients))) * step
    return data.take(taken, mode="wrap") @ coefficients


@both_generations
def test_complex_arithmetic_in_every_mode(kind):
    a, b = RANDOM.integers(-32768, 32768, (2, 16, 2)).astype(int16)
    a[0] = b[0] = b[1] = -32768
    w, r = RANDOM.integers(-(2**31), 2**31, (16, 2)).astype(int32), b[:, 0].copy()
    x, y = as_complex(a), as_complex(b)
    expected = {
        "add(a, b)": a + b,
        "sub(a, cint16(3, -4))": a - np.array([3, -4], int16),
        "saturating_add(a, b)": lambda m: m.narrow(exact(a) + b, int16),
        "conj(neg(a))": a * np.array([-1, 1], int16),
        "concat(real(a), imag(a))": a.T,
        "eq(a, b)": (a == b).all(axis=1),
        "upshift(a, 1)": lambda m: m.narrow(a, int16, -1),
        "mul(a, b)": as_pairs(x * y),
        "mul(a, op_conj(b)).to_vector<cint16>(15)": lambda m: m.narrow(
            as_pairs(x * y.conj()), int16, 15
        ),
        "msc(mul(r, a), a, cint16{0, 1})": as_pairs(r * x - 1j * x),
        "mul(w, a).to_vector<cint32>(14)": lambda m: m.narrow(
            as_pairs(as_complex(w) * x), int32, 14
        ),
        "accum<cacc48, 16>(a, 20)": a.astype(int64) << 20,
        "abs_square(a)": wrap((exact(a) ** 2).sum(axis=1), int32),
        "abs_square(a.unpack(), 3)": lambda m: m.narrow((exact(a) ** 2).sum(axis=1), int32, 3),
        "reduce_add(a)": a.sum(axis=0, dtype=int16),
        "to_fixed<cint16>(to_float(a, 2))": np.rint(a / 4).astype(int16),
        "cint32(a[2]) * b[2] + w[2]": as_pairs(x[2] * y[2] + as_complex(w)[2]).astype(int32),
    }
    check(expected, {"a": a, "b": b, "w": w, "r": r}, kind, EVERY_MODE)


@both_generations
def test_convolutions(kind):
    taps, data = RANDOM.integers(-9999, 9999, 16), RANDOM.integers(-9999, 9999, 64)
    mixer = RANDOM.integers(-9999, 9999, (32, 2))
    z, channels = as_complex(mixer), data.reshape(16, 4).T
    expected = {
        "sliding_mul<32, 8>(taps, 2, data, 50)": slide(taps[2:10], np.roll(data, -50), 32).astype(
            int32
        ),
        "sliding_mul_xy_ops<16, 4, 2, 2, int16, int16, acc64>::negmul(taps, 0, data, 1)": -slide(
            taps[:8:2], data[1:], 16, step=2
        ),
        "sliding_mac<16, 4>(sliding_mul<16, 4>(taps, 0, z, 0), taps, 4, z, 4)": as_pairs(
            slide(taps[:8], z, 16)
        ),
        "sliding_mul<16, 4>(op_conj(z.extract<8>(0)), 1, z, 0)": as_pairs(
            slide(z[1:5].conj(), z, 16)
        ),
        "sliding_mul_ch<8, 4, 4>(taps, 0, data, 1)": np.transpose(
            [slide(taps[c::4], channels[c, 1:], 8) for c in range(4)]
        ).astype(int32),
    }
    operands = {"taps": taps, "data": data, "z": mixer}
    check(expected, {name: values.astype(int16) for name, values in operands.items()}, kind)


def twiddles(radix, groups):
    """A table for each input of a butterfly but the first."""
    turns = np.arange(1, radix)[:, None] * np.arange(groups) / (radix * groups)
    return np.exp(-2j * np.pi * turns)


def in_q15(values):
    return as_pairs(np.round(values * 2**15), float).clip(-32768, 32767).astype(int16)


def transform(radices, lane, tables, settings):
    """C++ for the stages in turn, and the twiddle factors that it names."""
    points, groups, calls, operands = int(np.prod(radices)), 1, [], {}
    for number, radix in enumerate(radices):
        names = [f"tw{number}_{k}" for k in range(1, radix)]
        operands |= zip(names, tables(twiddles(radix, groups)), strict=True)
        if radix == 4:
            names[:2] = names[1::-1]
        groups *= radix
        source = f"stages[{number - 1}].data()" if number else "x_at"
        calls.append(
            f"fft_dit_r{radix}_stage<{points // groups}>({source}, {'_at, '.join(names)}_at, "
            f"{points}, {settings}, stages[{number}].data());"
        )
    room = f"alignas(64) std::array<{lane}, {points}> stages[{len(radices)}];"
    return f"[&] {{ {room} {' '.join(calls)} return stages[{len(radices) - 1}]; }}()", operands


@pytest.mark.parametrize("kind", [AIE2, AIE2P])
def test_stages_of_every_radix_make_a_fourier_transform(kind):
    x, radices = RANDOM.integers(-30000, 30000, (960, 2)).astype(int16), (3, 5, 2, 2, 4, 4)
    forward, operands = transform(radices, "cint32", in_q15, "15, 15, false")
    inverse, _ = transform(radices, "cint32", in_q15, "15, 15, true")
    evaluator = Evaluator([forward, inverse], {"x": x, **operands}, kind, [Mode("conv_even")])
    spectra = np.fft.fft(as_complex(x)), np.fft.ifft(as_complex(x), norm="forward")
    for expression, right in zip([forward, inverse], spectra, strict=True):
        (row,), warnings = evaluator.run(expression)
        error = abs(as_complex(row.view(int32).reshape(-1, 2)) - right)
        assert error.max() < 2e-4 * abs(right).max() and not warnings


def test_a_fourier_transform_of_floats():
    x = RANDOM.normal(size=(480, 2)).astype(float32)
    code, operands = transform((5, 3, 2, 4, 4), "cfloat", lambda t: as_pairs(t, float32), "false")
    (row,), (warning,) = Evaluator([code], {"x": x, **operands}).run(code)
    result = as_complex(row.view(float32).reshape(-1, 2))
    np.testing.assert_allclose(result, np.fft.fft(as_complex(x)), atol=5e-5)
    assert "multiplies vectors of float" in warning


def test_a_stage_rounds_as_the_hardware_does_in_every_mode():
    x = RANDOM.integers(-32768, 32768, (64, 2)).astype(int16)
    tables = in_q15(twiddles(4, 16))
    z, (w1, w2, w3) = as_complex(x), as_complex(tables)

    def stage(call, points):
        room = f"alignas(64) std::array<cint16, {points}> y;"
        return f"[&] {{ {room} fft_dit_{call}, {points}, 15, 16, false, y.data()); return y; }}()"

    def radix_3(mode):
        """Its outputs but the first take the turned inputs as cint32."""
        a, b, c = z[:48].reshape(2, 3, 8).swapaxes(0, 1)
        a, b, c = a * 2**15, b * w1[:2, None], c * w2[:2, None]
        d, e = (as_complex(mode.narrow(as_pairs(v), int32, 15)) for v in (b, c))
        k = 16384 + 28378j
        outputs = [a + b + c, a - d * k - e * k.conjugate(), a - d * k.conjugate() - e * k]
        return mode.narrow(as_pairs(np.array(outputs)), int16, 16)

    a, b, c, d = z.reshape(16, 4).T * [np.full(16, 2**15), w1, w2, w3]
    radix_4 = np.array(
        [a + b + c + d, a - 1j * b - c + 1j * d, a - b + c - d, a + 1j * b - c - 1j * d]
    )
    expected = {
        stage("r4_stage<1>(x_at, w2_at, w1_at, w3_at", 64): lambda m: m.narrow(
            as_pairs(radix_4), int16, 16
        ),
        stage("r3_stage<8>(x_at, w1_at, w2_at", 48): radix_3,
    }
    check(expected, {"x": x, "w1": tables[0], "w2": tables[1], "w3": tables[2]}, AIE2, EVERY_MODE)
