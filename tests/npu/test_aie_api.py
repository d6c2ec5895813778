"""The AIE API's integer operations, against their definitions in exact arithmetic."""

import numpy as np
import pytest
from numpy import int8, int16, int32, int64, uint8, uint16, uint32

from tests.npu.expressions import AIE2, AIE2P, EVERY_MODE, check, exact, wrap

# Nothing here differs between the generations, so the second waits for the long run.
pytestmark = pytest.mark.parametrize("kind", [AIE2, pytest.param(AIE2P, marks=pytest.mark.long)])


def numbers(dtype, count, seed=0):
    """The type's limits, small numbers that give ties when shifted, and random ones."""
    limits = np.iinfo(dtype)
    edges = [limits.min, limits.max, *wrap([0, 2, 6, -2, -6, -1], dtype)]
    rest = np.random.default_rng(seed).integers(limits.min, limits.max, count - len(edges))
    return np.roll(np.r_[edges, rest].astype(dtype), seed)


def test_conversions_in_every_mode(kind):
    h, u, w, uw = (numbers(dtype, 32) for dtype in (int16, uint16, int32, uint32))
    s = (h // 40).astype(int32)
    expected = {
        "accum<acc32, 32>(s).to_vector<int8>(2)": lambda m: m.narrow(s, int8, 2),
        "accum<acc32, 32>(s).to_vector<uint8>(1)": lambda m: m.narrow(s, uint8, 1),
        "accum<acc32, 32>(s).to_vector<int8>(-2)": lambda m: m.narrow(s, int8, -2),
        "accum<acc64, 32>(w).to_vector<int16>(15)": lambda m: m.narrow(w, int16, 15),
        "accum<acc64, 32>(w, 8).to_vector<int32>(7)": lambda m: m.narrow(w, int32, -1),
        "accum<acc64, 32>(uw).to_vector<uint32>(2)": lambda m: m.narrow(uw, uint32, 2),
        "accum<acc32, 32>(h, 17)": lambda m: m.narrow(h, int32, -17),
        "accum<acc64, 32>(w, 33)": lambda m: m.narrow(w, int64, -33),
        "from_vector<acc32>(op_sign(h, false))": h.view(uint16).astype(int32),
        "aie::to_vector<int8>(op_sign(accum<acc32, 32>(s), false))": lambda m: m.narrow(s, uint8),
        # These two only move the bits, so not even the least int32 saturates.
        "accum<acc32, 32>(w).to_vector<int32>(4)": w,
        "accum<acc32, 32>(w, 4)": w,
        "accum<acc32, 32>(w).to_vector<uint32>()": w,
        "h.pack()": lambda m: m.narrow(h, int8),
        "h.pack<uint8>()": lambda m: m.narrow(h, int8),
        "pack(u)": lambda m: m.narrow(u, uint8),
        "w.pack<uint16>()": lambda m: m.narrow(w, uint16),
        "h.unpack()": h.astype(int32),
        "unpack(u)": u.astype(uint32),
        "upshift(h, 3)": lambda m: m.narrow(h, int16, -3),
        "upshift(w, 40)": lambda m: m.narrow(w, int32, -40),
        "downshift(h, 2)": lambda m: m.narrow(h, int16, 2),
        "logical_downshift(h, 2)": lambda m: m.narrow(h.view(uint16), uint16, 2),
        "ssrs(sups(h, 1), 9)": lambda m: m.narrow(h, int8, 8),
        "lsrs(lups(w, 1, false), 2, false)": lambda m: m.narrow(w.view(uint32), uint32, 1),
        "lsrs(lups(w, 0), 0, 0)": lambda m: m.narrow(w, uint32),
        "lsrs(lups(w, 0), 3)": lambda m: m.narrow(w, int32, 3),
    }
    ignored = "ignores: use acc64"
    warns = {"<int32>(4)": ignored, "(w, 4)": ignored, "downshift": "2026.1 always rounds down"}
    check(expected, {"h": h, "u": u, "w": w, "uw": uw, "s": s}, kind, EVERY_MODE, warns=warns)


def test_arithmetic_in_every_mode(kind):
    a, b = numbers(int16, 32), numbers(int16, 32, seed=1)
    c, u, w = numbers(int8, 64), numbers(uint8, 32), numbers(int32, 32)
    x, y = exact(a), exact(b)
    factors = np.array([7, -9, 5, 3, 11, 8, -6, 2], int16)

    def in_two_steps(values, dtype, left):
        """Sums that wrap until `left` lanes remain, and then one that follows the mode."""
        return lambda m: m.narrow(
            [exact(wrap(values.reshape(-1, left).sum(0), dtype)).sum()], dtype
        )

    def product_of_halves(mode, values=factors):
        low, high = exact(values).reshape(2, -1)
        halved = mode.narrow(low * high, int16)
        return halved if len(halved) == 1 else product_of_halves(mode, halved)

    expected = {
        "add(a, b)": wrap(x + y, int16),
        "sub(int16(7), a)": wrap(7 - x, int16),
        "saturating_add(a, b)": lambda m: m.narrow(x + y, int16),
        "saturating_sub(a, b)": lambda m: m.narrow(x - y, int16),
        "saturating_sub(u, uint8(100))": lambda m: m.narrow(exact(u) - 100, uint8),
        "saturating_add(w, w)": lambda m: m.narrow(2 * exact(w), int32),
        "neg(a)": wrap(-x, int16),
        "neg(u)": u,
        "aie::abs(a)": wrap(abs(x), int16),
        "maxdiff(a, b)": wrap(np.maximum(x - y, 0), int16),
        "clamp(a, int16(-5), int16(900))": a.clip(-5, 900),
        "bit_xor(bit_or(a, b), bit_and(bit_not(a), b))": a,
        "reduce_add(a)": in_two_steps(a, int16, 8),
        "reduce_add(b)": in_two_steps(b, int16, 8),
        "reduce_add(c)": in_two_steps(c, int8, 16),
        "reduce_add(u)": in_two_steps(u, uint8, 16),
        "reduce_add(w)": wrap(exact(w).sum(), int32),
        "vector<int16, 2>(reduce_max(b), reduce_min(b))": [b.max(), b.min()],
        "reduce_mul(factors)": product_of_halves,
        "mul(a, b).to_vector<int16>(14)": lambda m: m.narrow(x * y, int16, 14),
        "mac(mac_square(mul_square(a), a), a, a)": wrap(3 * x * x, int32),
        "msc(mul<acc64>(a, b), a, int16(-3))": wrap(x * y + 3 * x, int64),
        "negmul(w, a)": wrap(-exact(w) * x, int64),
        "mul(w, w).to_vector<int32>(30)": lambda m: m.narrow(exact(w) ** 2, int32, 30),
        "sub(add(mul(a, b), a), mul(b, b))": wrap(x * y + x - y * y, int32),
        "mul(op_neg(a, true), op_sign(u, true))": wrap(-x * exact(u.view(int8)), int32),
        "mac(op_sub(mul(a, a)), a, b)": wrap(x * x - x * y, int32),
        "mac(op_zero(mul(a, a), true), a, b)": wrap(x * y, int32),
        "accumulate<32, acc64>(a, 8, a, b)": wrap(x[8] * x + x[9] * y, int64),
        "mul_elem_16_2(a, b)": wrap((x * y).reshape(2, 16).sum(0), int64),
        "mmul<4, 4, 8, int16, int16, acc64>().mul(a.extract<16>(1), b).to_accum()": wrap(
            x[16:].reshape(4, 4) @ y.reshape(4, 8), int64
        ),
    }
    operands = {"a": a, "b": b, "c": c, "u": u, "w": w, "factors": factors}
    check(expected, operands, kind, EVERY_MODE)


def test_comparisons_and_moves(kind):
    a, b = numbers(int16, 32), numbers(int16, 32, seed=1)
    b[::3] = a[::3]
    both, less = np.stack([a, b]), a < b
    expected = {
        "std::array{lt(a, b), le(a, b), gt(a, b), ge(a, b), eq(a, b), neq(a, b)}": [
            *(a < b, a <= b, a > b, a >= b, a == b, a != b)
        ],
        "lt(a.cast_to<uint16>(), uint16(9))": a.view(uint16) < 9,
        "std::array{equal(a, a), equal(a, b), contains(int16(-6), a)}": [True, False, True],
        "aie::select(a, b, lt(a, b))": np.maximum(a, b),
        "std::get<1>(min_cmp(a, b))": a >= b,
        "lt(a, b).to_uint32()": np.packbits(less, bitorder="little"),
        "(mask<32>::from_uint32(0x0F0Fu) << 2).clz()": uint32(18),
        "lt(a, b) >> 3": np.r_[less[3:], [False] * 3],
        "concat(interleave_zip(a, b, 2))": both.reshape(2, 16, 2).swapaxes(0, 1),
        "concat(interleave_unzip(a, b, 4))": both.reshape(8, 2, 4).swapaxes(0, 1),
        "filter_odd(a, 2)": a.reshape(8, 2, 2)[:, 1],
        "transpose(a, 4, 8)": a.reshape(4, 8).T,
        "reverse(a)": a[::-1],
        "shuffle_up_fill(a, b, 3)": np.r_[b[-3:], a[:-3]],
        "shuffle_down_rotate(a, 5)": np.roll(a, -5),
        "shuffle_down_replicate(a, 5)": np.r_[a[5:], [a[-1]] * 5],
        "shuffle_up_replicate(a, 2)": np.r_[[a[0]] * 2, a[:-2]],
        "std::get<2>(a.split<8>()).push(b[9]).grow_replicate<16>()": [np.r_[b[9], a[16:23]]] * 2,
        "shuffle(a, b, T16_2x32_hi)": both.T[16:],
        "shift_bytes(a, b, 6)": np.r_[a[3:], b[:3]],
        "load_floor_v<16>(a_at + 19)": a[16:],
        "load_unaligned_v<16>(a_at + 3)": a[3:19],
        "begin_vector_random_circular<8>(a_at, 24)[-1]": a[16:24],
        "*++++++begin_circular<2>(b_at)": b[1],
        "[&] { auto shape = make_tensor_descriptor<int16, 8>(tensor_dim(2, 1), tensor_dim(2, 0),"
        "tensor_dim(1, 0), tensor_dim(2, 2)); auto outer = make_tensor_buffer_stream(a_at, shape);"
        "std::array<v8int16, 8> seen; for (int i = 0; i < 8; i += 2) outer.pop() >> seen[i] >>"
        "seen[i + 1]; return seen; }()": a.reshape(4, 8)[[0, 2, 0, 2, 1, 3, 1, 3]],
        "[&] { int all = 0; unroll_for<int, 7, 0, -3>([&](auto n) { all = 10 * all + n; });"
        "return all; }()": int32(741),
        "(~a + b << 1) ^ (a >> 2)": ((~a + b) << 1) ^ (a >> 2),
    }
    prelude = "#include <aie_api/operators.hpp>\nusing namespace aie::operators;"
    check(expected, {"a": a, "b": b}, kind, prelude=prelude)


def test_lookups_in_every_mode(kind):
    table, keys = numbers(int16, 32), np.r_[np.arange(-8, 8), np.arange(-400, 400, 50)]
    slopes, offsets = exact(table).reshape(16, 2).T
    operands = {"t": table.reshape(4, 8).repeat(2, axis=0).ravel(), "keys": keys.astype(int16)}
    of_table = "(lut<4, int16>(32, t_at, t_at)"

    def line(mode):
        index = np.minimum(mode.narrow(keys // 8 + 3, uint32), 15)
        return wrap(slopes[index] * (keys % 8) + 4 * offsets[index], int64)

    expected = {
        f"parallel_lookup<int16, lut<4, int16>>{of_table}, 1, 16).fetch(keys)": table[
            (keys // 2 + 16).clip(0, 31)
        ],
        # An address has four steps for each entry, and is rounded to one of those.
        f"parallel_lookup<int16, lut<4, int16>>{of_table}, 4, 16).fetch(keys)": lambda m: table[
            (m.narrow(keys, int32, 2) // 4 + 16).clip(0, 31)
        ],
        f"parallel_lookup<int16, lut<4, int16>, lut_oor_policy::truncate>{of_table}).fetch(keys)": (
            table[keys % 32]
        ),
        "linear_approx<int16, lut<4, int16>>({16, t_at, t_at}, 3, 3, 2).compute(keys)": line,
        "[&] { v64int8 low, high; auto at = upshift(bit_and(keys, 31), 2).unpack();"
        "load_lut_2x_int8(t_at, t_at, at.extract<16>(1), low, high);"
        "return shuffle(v32int16(low), v32int16(high), T16_16x4_lo).extract<16>(0); }()": table[
            keys[16:] % 32
        ],
    }
    check(expected, operands, kind, EVERY_MODE)
