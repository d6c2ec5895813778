"""Traced core functions and external kernels compute what NumPy does."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16
from xsched_npu_sim import DesignError, NpuError, kernels
from xsched_npu_sim._array import vector
from xsched_npu_sim._library import DEFINITIONS
from xsched_npu_sim.aie.dialects.aie import AIEDevice, external_func
from xsched_npu_sim.aie.extras.dialects.ext import arith
from xsched_npu_sim.aie.helpers.dialects.ext.scf import else_, if_
from xsched_npu_sim.aie.iron import LocalBuffer
from xsched_npu_sim.aie.iron.controlflow import range_

from tests.npu.support import apply, array, one_core, simulate, type_of

RANDOM = np.random.default_rng(1)


@pytest.mark.parametrize("size", [4, 64])  # one at a time, and all at once
@pytest.mark.parametrize(
    ("dtype", "expression", "reference"),
    [
        (np.int8, lambda x, i: x * 77 + 100, None),
        (np.uint8, lambda x, i: (x >> 2 ^ 0x55) - (x << 3 | 1), None),
        (np.int32, lambda x, i: np.int32(3) * x + i, lambda x, i: 3 * x + i),
        (np.int32, lambda x, i: x / 7, lambda x, i: np.trunc(x / 7)),
        (np.int32, lambda x, i: x % 7 + x // 7, lambda x, i: np.fmod(x, 7) + x // 7),
        (
            np.int16,
            lambda x, i: arith.select(x > 0, x, -x // 2),
            lambda x, i: np.maximum(x, -x // 2),
        ),
        (np.float32, lambda x, i: 1.5 - x / 3, None),
        (bfloat16, lambda x, i: x * x + x, None),
    ],
)
def test_arithmetic_keeps_the_element_type(dtype, expression, reference, size):
    def function(source, result):
        for i in range_(size):
            result[i] = expression(source[i], i)

    values = RANDOM.integers(-120, 120, size).astype(dtype)
    expected = (reference or expression)(values, np.arange(size)).astype(dtype)
    assert apply(function, values).tobytes() == expected.tobytes()


def random_loops(seed, loop):
    """Nested loops whose iterations may or may not depend on each other."""

    def function(source, result):
        rng = random.Random()
        for i in loop(64):
            result[i] = source[63 - i]

        def place(i, j):
            return rng.choice([i * 6 + j, i * 6 + j, i * 6 + j + 1, j * 5 + i, i, j, 3])

        for i in loop(5):
            for j in loop(6):
                rng.seed(seed)  # the same body in every iteration
                for _ in range(rng.randint(1, 2)):
                    target, value = place(i, j), source[place(i, j)]
                    form = rng.randrange(4)
                    if form == 0:
                        result[target] = value
                    elif form == 1:
                        result[target] = result[target] + value
                    elif form == 2:
                        result[target] = result[place(i, j)] * 3 + value
                    else:
                        result[value & 63] = result[value & 63] ^ source[target]

    return function


@pytest.mark.parametrize("seed", range(80))
def test_running_a_loop_at_once_changes_neither_result_nor_time(seed, monkeypatch):
    values, expected = RANDOM.integers(0, 999, 64, np.int32), np.zeros(64, np.int32)
    with np.errstate(over="ignore"):
        random_loops(seed, range)(values, expected)
    built, outcomes = one_core(random_loops(seed, range_), array(64), array(64)), []
    for least in (vector.MIN_ITERATIONS, 1 << 30):
        monkeypatch.setattr(vector, "MIN_ITERATIONS", least)
        result = np.zeros(64, np.int32)
        partition = simulate(built, values, result)
        outcomes.append((result.tolist(), partition.clock.now, partition.counters))
    assert outcomes[0] == outcomes[1]
    assert outcomes[0][0] == expected.tolist()


def test_a_float_sum_adds_in_program_order():
    def total(source, result):
        result[0] = 0
        for i in range_(500):
            result[0] += source[i]

    values = (RANDOM.normal(size=500) * 1e4).astype(np.float32)
    assert apply(total, values, np.zeros(1, np.float32))[0] == np.cumsum(values)[-1]


def test_branches_tables_and_bounds_from_data():
    def function(source, result):
        table = LocalBuffer(initial_value=np.array([[10, 20], [30, 40]], np.int32))
        for i in range_(4):
            with if_(source[i] < 4) as branch:
                result[i] = table[source[i] // 2, source[i] % 2]
            with else_(branch):
                result[i] = 0
                for step in range_(1, source[i], 2):
                    result[i] += step

    assert apply(function, np.array([2, 6, 1, 9], np.int32)).tolist() == [30, 9, 20, 16]


@pytest.mark.parametrize("bad", [-1, 32])
def test_an_index_from_data_is_checked_when_it_runs(bad):
    def gather(source, result):
        for i in range_(32):
            result[i] = source[source[i]]

    values = np.zeros(32, np.int32)
    values[20] = bad
    with pytest.raises(NpuError, match=rf"test_cores.py:\d+: the index \[{bad}\] is outside"):
        apply(gather, values)


def call(name, *arguments, result, kind=AIEDevice.npu1):
    """The kernel's output. Arrays are its inputs, and None stands for `result`."""

    def function(_, out):
        given = [
            LocalBuffer(initial_value=a) if isinstance(a, np.ndarray) else out if a is None else a
            for a in arguments
        ]
        external_func(name, [getattr(item, "type", np.int32) for item in given])(*given)

    simulate(
        one_core(function, array(1), type_of(result), kind=kind), np.zeros(1, np.int32), result
    )
    return result


def rounded_down(exact):
    nearest = exact.astype(bfloat16)
    return np.where(nearest.astype(float) > exact, np.nextafter(nearest, bfloat16("-inf")), nearest)


def test_the_shipped_elementwise_kernels():
    a, b = RANDOM.normal(size=(2, 32)).astype(bfloat16)
    ints, factor = RANDOM.integers(-30000, 30000, 32, np.int16), np.array([7], np.int32)
    cases = [
        (("eltwise_add_bf16_vector", a, b, None), rounded_down(a.astype(float) + b.astype(float))),
        (("eltwise_mul_bf16_scalar", a, b, None), rounded_down(a.astype(float) * b.astype(float))),
        (("bf16_relu", a, None), np.where(a > 0, a, bfloat16(0))),
        (("passThroughLine", ints, None, 20), np.where(np.arange(32) < 20, ints, np.int16(0))),
        (("vector_scalar_mul_vector", ints, None, factor, 32), ints * np.int16(7)),
        (("reduce_max_vector", ints.astype(np.int32), None, 32), np.int32([ints.max()])),
    ]
    for arguments, expected in cases:
        assert call(*arguments, result=np.zeros_like(expected)).tobytes() == expected.tobytes()


def tiled(matrix, height, width):
    rows, columns = matrix.shape
    blocks = matrix.reshape(rows // height, height, columns // width, width).swapaxes(1, 2)
    return blocks.reshape(matrix.shape)


@pytest.mark.parametrize(
    ("name", "kind", "dtypes", "rst"),
    [
        ("matmul_scalar_i16_i32", AIEDevice.npu1, (np.int16, np.int32), (1, 1, 1)),
        ("matmul_i8_i8", AIEDevice.npu1, (np.int8, np.int8), (4, 8, 8)),
        ("matmul_bf16_f32", AIEDevice.npu1, (bfloat16, np.float32), (4, 8, 4)),
        ("matmul_i16_i32_b_col_maj", AIEDevice.npu2, (np.int16, np.int32), (4, 4, 8)),
    ],
)
def test_matrix_kernels_use_the_blocks_of_the_matrix_instruction(name, kind, dtypes, rst):
    (r, s, t), a, b = rst, RANDOM.integers(-99, 99, (8, 24)), RANDOM.integers(-99, 99, (24, 16))
    packed_b = tiled(b.T, t, s).reshape(b.shape) if "col_maj" in name else tiled(b, s, t)
    inputs = (tiled(a, r, s).astype(dtypes[0]), packed_b.astype(dtypes[0]))
    result = call(name, *inputs, None, result=np.zeros((8, 16), dtypes[1]), kind=kind)
    assert result.tolist() == tiled(a @ b, r, t).astype(dtypes[1]).tolist()


def test_the_1x1_convolution_rounds_and_saturates():
    row, weights = RANDOM.integers(-99, 99, (4, 16)), RANDOM.integers(-99, 99, (16, 8))
    packed_row = row.reshape(4, 2, 8).swapaxes(0, 1).ravel().astype(np.int8)
    arguments = (packed_row, weights.ravel().astype(np.int8), None, 4, 16, 8, 5)
    result = call("conv2dk1_i8", *arguments, result=np.zeros(32, np.uint8))
    assert result.tolist() == np.clip(np.floor(row @ weights / 32 + 0.5), 0, 255).ravel().tolist()


@pytest.fixture
def own_kernel():
    def run(function, values, cycles=10):
        kernels.kernel("own", cycles=cycles, operations=5)(function)

        def program(source, result):
            external_func("own", [source.type, result.type, np.int32])(source, result, source[0])

        result = np.zeros_like(values)
        return result, simulate(one_core(program, *[type_of(values)] * 2), values, result)

    yield run
    del DEFINITIONS["own"]


def test_a_users_kernel_runs_with_a_cost_that_depends_on_its_arguments(own_kernel):
    def function(source, out, count):
        total = np.zeros(8, np.int32)
        total += np.sort(source)[::-1]
        low, high = np.split(np.where(total > 3, total, -1), 2)
        out[:] = np.concatenate([high, low.cumsum()])
        out[:count] *= np.array(range(10, 20), like=source)[source[1]]

    cycles = []
    for count in (2, 5):
        values, expected = np.array([count, 4, 9, 1, 7, 3, 8, 6], np.int32), np.zeros(8, np.int32)
        function(values, expected, count)
        result, partition = own_kernel(function, values, lambda source, out, count: 100 * count)
        assert result.tolist() == expected.tolist()
        assert partition.counters["operations"] == 5
        cycles.append(partition.clock.now)
    assert cycles[1] - cycles[0] == 300


def writes_to_plain_array(source, out, _):
    scratch = np.zeros(8, np.int32)
    np.add(source, 1, out=scratch)
    out[:] = scratch


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda source, out, n: out.fill(1 if source[0] > 2 else 0), "use np.where"),
        (lambda source, out, n: source * 2, "returns a value"),
        (lambda source, out, n: out.fill(len(source[:n])), "not known until the kernel runs"),
        (lambda source, out, n: out.fill(np.unique(source)[0]), "cannot call NumPy's unique"),
        (lambda source, out, n: out.fill(source.reshape(3, 3)), r"fails on \(int32\[8\]"),
        (writes_to_plain_array, "cannot be traced"),
    ],
)
def test_a_kernel_that_cannot_be_traced_is_refused(own_kernel, function, message):
    with pytest.raises(DesignError, match=message):
        own_kernel(function, np.arange(8, dtype=np.int32))
