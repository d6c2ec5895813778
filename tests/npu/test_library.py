"""iron.kernels, against plain statements of what each should compute."""

import colorsys
import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16
from xsched_npu_sim import DesignError
from xsched_npu_sim.aie.iron import (
    Buffer,
    CascadeFlow,
    Kernel,
    ObjectFifo,
    Worker,
    algorithms,
    kernels,
)
from xsched_npu_sim.aie.iron.device import NPU1, NPU2
from xsched_npu_sim.aie.utils.ml import DataShaper

from tests.npu.support import array, copy, program_of, simulate, type_of

RANDOM = np.random.default_rng(3)
OUT = object()


def integers(shape, dtype=np.int8, limit=9):
    return RANDOM.integers(max(-limit, np.iinfo(dtype).min), limit, shape).astype(dtype)


def chain(calls, target=NPU1):
    """Makes each (kernel, arguments) call on a core, down a cascade. Returns the last one's OUT.

    An argument (OUT, values) is an output that starts with those values.
    """
    workers = []
    for kernel, arguments in calls:
        given, out = [], None
        for argument, type in zip(arguments, kernel.arg_types(), strict=True):
            if argument is OUT or isinstance(argument, tuple):
                given.append(out := Buffer(type, None if argument is OUT else argument[1]))
            else:
                given.append(Buffer(type, argument) if np.ndim(argument) else argument)
        fifo = ObjectFifo(out.type) if len(workers) == len(calls) - 1 else None

        def work(given, end, kernel=kernel, out=out):
            kernel(*given)
            if end:
                copy(out, end.acquire(1))
                end.release(1)

        workers.append(Worker(work, [given, fifo and fifo.prod()], while_true=False))
        if workers[1:]:
            CascadeFlow(*workers[-2:])
    result = np.zeros(out.shape, out.dtype)
    program = program_of(
        lambda c, end: end.drain(c, wait=True), [type_of(result), fifo.cons()], workers, target
    )
    simulate(program.resolve_program().built, result)
    return result


def call(kernel, *arguments, target=NPU1):
    return chain([(kernel, arguments)], target)


def test_reductions():
    values = integers(64, np.int32, 1000)
    assert call(kernels.reduce_add(64), values, OUT, 60)[0] == values[:60].sum()
    assert call(kernels.reduce_min(64), values, OUT, 64)[0] == values.min()
    floats = values.astype(bfloat16)
    assert call(kernels.reduce_max(64, bfloat16), floats, OUT, 64)[0] == floats.max()
    assert call(kernels.compute_max(), np.int32([-4]), np.int32([-2]), OUT)[0] == -2


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("relu", lambda x: max(x, 0)),
        ("silu", lambda x: x * sigmoid(x)),
        ("gelu", lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
        ("bf16_exp", math.exp),
    ],
)
def test_activations_and_their_references(name, function):
    values = np.linspace(-3, 3, 1024).astype(bfloat16)
    expected = [function(float(value)) for value in values]
    for result in (
        call(getattr(kernels, name)(), values, OUT),
        getattr(kernels, f"{name}_ref")(values),
    ):
        np.testing.assert_allclose(result.astype(float), expected, rtol=2**-7, atol=6e-4)


def test_softmax_and_swiglu():
    x, linear, gate = RANDOM.normal(size=(3, 1024)).astype(bfloat16).astype(float)
    result = call(kernels.softmax(), x, OUT, 1024).astype(float)
    np.testing.assert_allclose(result, np.exp(x) / np.exp(x).sum(), rtol=2**-7)
    result = call(kernels.swiglu(), x, linear, gate, OUT).astype(float)
    np.testing.assert_allclose(result, x * linear * x * gate / (1 + np.exp(-x * gate)), rtol=2**-7)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kernels.gelu(512), "tile_size is 1024, and not 512"),
        (lambda: kernels.scale(dtype=np.int8), "takes int16 or int32, and not int8"),
        (lambda: kernels.mm(6, 8, 8), "not multiples of the matrix instruction's"),
    ],
)
def test_what_upstream_has_no_kernel_for_is_refused(make, message):
    with pytest.raises(DesignError, match=message):
        make()


def in_blocks(matrix, height, width):
    rows, columns = matrix.shape
    corners = [(y, x) for y in range(0, rows, height) for x in range(0, columns, width)]
    return np.concatenate([matrix[y : y + height, x : x + width].ravel() for y, x in corners])


@pytest.mark.parametrize("target", [NPU1, NPU2])
@pytest.mark.parametrize("flags", [(True, False, False), (True, True, True), (False, True, False)])
def test_a_product_of_matrices(target, flags, device):
    device(target())
    vectorized, b_transposed, c_transposed = flags
    kernel = kernels.mm(8, 16, 24, np.int16, np.int32, *flags)
    r, s, t = kernel.mac_dims if vectorized else (1, 1, 1)
    a, b, c = integers((8, 16), np.int16), integers((16, 24), np.int16), integers((8, 24), np.int32)

    def laid_out(matrix, height, width, transposed):
        return (
            in_blocks(matrix.T, width, height) if transposed else in_blocks(matrix, height, width)
        )

    arguments = (
        in_blocks(a, r, s),
        laid_out(b, s, t, b_transposed),
        (OUT, laid_out(c, r, t, c_transposed)),
    )
    assert (
        call(kernel, *arguments, target=target) == laid_out(c + a @ b, r, t, c_transposed)
    ).all()
    assert not call(kernel.zero, (OUT, c.ravel())).any()


def test_block_floats_lose_what_is_small_beside_a_large_neighbour(device):
    device(NPU2())
    a, b = np.eye(8).ravel(), np.full((8, 8), 0.25)
    b[0, 0] = 256
    kernel = kernels.mm(8, 8, 8, bfloat16, np.float32, emulate_bf16_mmul_with_bfp16=True)
    result = call(kernel, a, b.ravel(), OUT, target=NPU2).reshape(8, 8)
    assert result[:, 0].tolist() == [256, *[0] * 7] and (result[:, 1:] == 0.25).all()


def test_a_product_with_a_vector():
    a, b = integers((16, 8), np.int16), integers(8, np.int16)
    assert (call(kernels.mv(16, 8, vectorized=False), a.ravel(), b, OUT) == a @ b).all()
    assert (call(kernels.mv(16, 8), in_blocks(a, 16, 2), b, OUT) == a @ b).all()


def test_a_kernel_can_name_the_object_file_of_a_shipped_one(caplog):
    zero = Kernel("zero_i16", kernels.mm().object_file_name, [array(4, dtype=np.int16)])
    assert not call(zero, (OUT, np.ones(4))).any() and not caplog.text


@pytest.mark.long
def test_a_product_along_a_cascade():
    kernel, a, b = kernels.cascade_mm(2, 3, 4), integers((3, 2, 3)), integers((3, 3, 4))
    roles = (kernel.put_only, kernel.put_get, kernel.get_only)
    result = chain([(role, (a[n].ravel(), b[n].ravel(), OUT)) for n, role in enumerate(roles)])
    assert (result == (a.astype(int) @ b).sum(axis=0).ravel()).all()


def test_colours():
    pixels = integers((64, 4), np.uint8, 256)
    pixels[0] = 7
    gray = call(kernels.rgba2gray(64), pixels.ravel(), OUT, 64)
    assert abs(gray - pixels[:, :3] @ [0.299, 0.587, 0.114]).max() < 0.51
    hue = call(kernels.rgba2hue(64), pixels.ravel(), OUT, 64)
    error = hue - np.array([255 * colorsys.rgb_to_hsv(*map(int, p[:3]))[0] for p in pixels])
    assert abs((error + 128) % 256 - 128).max() < 2.1
    rgba = call(kernels.gray2rgba(64), gray, OUT, 64).reshape(64, 4)
    assert (gray == rgba[:, :3].T).all() and (rgba[:, 3] == 255).all()


def test_operations_on_lines():
    line, other = np.uint8([0, 200, 201, 255]), np.uint8([1, 100, 3, 255])
    results = [
        call(kernels.threshold(4), line, OUT, 4, 200, 250, kind).tolist() for kind in range(5)
    ]
    assert results == [
        [0, 0, 250, 250],
        [250, 250, 0, 0],
        [0, 200, 200, 200],
        [0, 0, 201, 255],
        [0, 200, 0, 0],
    ]
    assert (call(kernels.bitwise_and(4), line, other, OUT, 4) == line & other).all()
    assert (call(kernels.bitwise_or(4), line, other, OUT, 4) == line | other).all()
    mixed = call(kernels.add_weighted(4), line, other, OUT, 4, 1 << 14, 1 << 13, 0)
    assert mixed.tolist() == [0, 250, 202, 255]
    weights = np.int16([[0, 0, 0], [-4096, 4096, 0], [0, 0, 2048]])
    assert call(kernels.filter2d(4), line, line, other, OUT, 4, weights).tolist() == [
        50,
        201,
        128,
        181,
    ]


def row_layout(row):
    """A row is [C][X]."""
    return DataShaper().reorder_mat(row, "CXC8", "CX").ravel()


def weight_layout(weights):
    return DataShaper().reorder_mat(weights, "OIYXI8O8", "OIYX").ravel()


def convolved(rows, weights, stride=1):
    """Rows are [Y][C][X], and weights [O][C][Y][X]."""
    size = weights.shape[-1]
    padded = np.pad(np.array(rows, int), ((0, 0), (0, 0), (size // 2, size // 2)))
    starts = range(0, padded.shape[2] - size + 1, stride)
    return np.array(
        [np.einsum("ycx,ocyx->o", padded[..., x : x + size], weights) for x in starts]
    ).T


def up(exact):
    return math.floor(exact + Fraction(1, 2))


def outwards(exact):
    return up(exact) if exact > 0 else -up(-exact)


def scaled(sums, shift, rounding, dtype):
    """Python's `round` takes a half to the even side."""
    rounded = np.vectorize(lambda total: rounding(Fraction(int(total), 1 << shift)))(sums)
    return rounded.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)


@pytest.mark.parametrize(
    ("factory", "rounding"),
    [
        ("conv2dk1", up),
        ("conv2dk1_i8", outwards),
        ("bn_conv2dk1_relu", round),
        ("bn_conv2dk1_i8", round),
    ],
)
def test_a_1_by_1_convolution_rounds_in_its_own_way(factory, rounding):
    kernel = getattr(kernels, factory)(8, 16, 24)
    row, weights = integers((16, 8), kernel.arg_dtype(0)), integers((24, 16, 1, 1))
    result = call(kernel, row_layout(row), weight_layout(weights), OUT, 8, 16, 24, 1)
    assert (
        result == row_layout(scaled(convolved([row], weights), 1, rounding, result.dtype))
    ).all()


def test_convolutions_with_a_skip():
    row, weights = integers((16, 4), np.uint8), integers((8, 16, 1, 1))
    skip, skip_weights = integers((8, 4)), integers((8, 8, 1, 1))
    halves, sums = np.split(row_layout(row), 2), convolved([row], weights)
    taps, skipped = weight_layout(weights), row_layout(skip)

    def expected(rounding, added, dtype):
        return row_layout(scaled(scaled(sums, 2, rounding, np.int8) + added, 1, rounding, dtype))

    result = call(kernels.conv2dk1_skip(4, 16, 8), *halves, taps, OUT, skipped, 4, 16, 8, 2, 1)
    assert (result == expected(up, skip, np.uint8)).all()
    kernel = kernels.bn_conv2dk1_skip(4, 16, 8, np.int8)
    result = call(kernel, row_layout(row), taps, OUT, skipped, 4, 16, 8, 2, 1)
    assert (result == expected(round, skip, np.int8)).all()
    kernel, both = (
        kernels.conv2dk1_skip_init(4, 16, 8, np.int8, 8),
        np.append(taps, weight_layout(skip_weights)),
    )
    result = call(kernel, *halves, both, OUT, skipped, 4, 16, 8, 8, 2, 1, 3)
    assert (
        result == expected(up, scaled(convolved([skip], skip_weights), 3, up, np.int8), np.uint8)
    ).all()


@pytest.mark.parametrize("edge", range(3))
def test_3_by_3_convolutions(edge):
    rows, weights = integers((3, 16, 6), np.uint8), integers((16, 16, 3, 3))
    seen = rows * np.array([edge != 0, 1, edge != 2])[:, None, None]
    lines, numbers = list(map(row_layout, rows)), (6, 16, 16, 3, 3, edge, 2, 0)

    def expected(weights, stride, rounding):
        return row_layout(scaled(convolved(seen, weights, stride), 2, rounding, np.uint8))

    for factory, stride, rounding in ((kernels.conv2dk3, 1, up), (kernels.bn_conv2dk3, 2, round)):
        result = call(factory(6, 16, 16), *lines, weight_layout(weights), OUT, *numbers)
        assert (result == expected(weights, stride, rounding)).all()
    own, diagonal = weights[0], weights[0] * np.eye(16, dtype=int)[:, :, None, None]
    taps = DataShaper().reorder_mat(own, "CYXC8", "CYX").ravel()
    for stride in (1, 2):
        result = call(kernels.bn_conv2dk3_dw(6, 16, 16, stride), *lines, taps, OUT, *numbers)
        assert (result == expected(diagonal, stride, round)).all()
    second_half = call(kernels.bn_conv2dk3_dw_out_split(6, 16, 8), *lines, taps, OUT, OUT, *numbers)
    assert (second_half == expected(diagonal, 1, round)[48:]).all()


def test_a_convolution_of_patches():
    patches, weights = integers((8, 4, 4), np.uint8), integers((8, 4, 4))
    pixels = DataShaper().reorder_mat(patches, "TPT8P2C", "TPC").ravel()
    taps = DataShaper().reorder_mat(weights, "OPCO8", "OPC").ravel()
    kernel = kernels.conv2dk14(16, 4, 8, 2)
    sums = np.einsum("tpc,opc->to", patches.astype(int), weights)
    result = call(kernel, pixels, taps, OUT, 16, 4, 8, 2, 1)
    assert (result[:64] == scaled(sums, 1, outwards, np.int8).ravel()).all()


def test_the_last_layers_of_mobilenet():
    row, weights, totals = integers((8, 7)), integers((8, 8, 1, 1)), integers(24, np.uint16, 999)
    kernel = kernels.bn_conv2dk1_relu_xy_pool_padded(7, 8, 24, 64)
    total = totals[8:16] + scaled(convolved([row], weights), 1, round, np.uint8).sum(axis=1)
    for y, expected, error in ((3, total, 0), (6, total / 49, 0.6)):
        numbers = (7, 8, 16, 24, 1, y, 2, 1)
        result = call(kernel, row_layout(row), weight_layout(weights), (OUT, totals), *numbers)
        assert abs(result[8:16] - expected).max() <= error
        assert (result[:8] == totals[:8]).all() and not result[16:].any()
    values, weights = integers((16, 1), np.uint16), integers((8, 16, 1, 1))
    result = call(
        kernels.bn_fc_relu_ui16_pad(16, 8),
        values.ravel(),
        weight_layout(weights),
        OUT,
        1,
        8,
        16,
        8,
        1,
    )
    assert (
        result == scaled(convolved([values[:8]], weights[:, :8]), 1, round, np.uint8).ravel()
    ).all()


@pytest.mark.long
def test_convolutions_along_a_cascade():
    row, weights, skip = integers((16, 7), np.uint8), integers((8, 16, 1, 1)), integers((8, 7))
    taps = [weight_layout(half) for half in np.split(weights, 2, axis=1)]
    line, sums, putting = row_layout(row), convolved([row], weights), (7, 16, 8, 2, 0, 0, 0)
    put, get = (
        kernels.bn_conv2dk1_partial_put_i8(7, 16, 64),
        kernels.bn_conv2dk1_partial_get_relu_i8(7, 16, 8, 64),
    )
    result = chain(
        [(put, (line, taps[0], *putting)), (get, (line, taps[1], OUT, 7, 16, 8, 1, 2, 1, 0, 0, 0))]
    )
    assert (result == row_layout(scaled(sums, 1, round, np.uint8))).all()
    put = kernels.bn_conv2dk1_input_split_partial_put_ui8(7, 8, 64)
    get = kernels.bn_conv2dk1_input_split_partial_skip_get(7, 8, 8, 64)
    getting = (line[56:], taps[1], OUT, row_layout(skip), 7, 16, 8, 2, 1, 2, 1, 0, 0, 0)
    result = chain([(put, (line[:56], taps[0], *putting)), (get, getting)])
    assert (
        result == row_layout(scaled(scaled(sums, 2, round, np.int8) + skip, 1, round, np.int8))
    ).all()


def test_a_sliding_window_repeats_the_rows_at_its_edges():
    fifo_in, fifo_out = ObjectFifo(array(1), depth=4), ObjectFifo(array(1))

    def digits(above, row, below, out, _, edge):
        out[0] = 1000 * edge + 100 * above[0] + 10 * row[0] + below[0]

    def work(source, sink):
        algorithms.sliding_3row(source, sink, n_out_rows=4, do_kernel=digits)

    def sequence(source, result, way_in, way_out):
        way_in.fill(source)
        way_out.drain(result, wait=True)

    worker, result = Worker(work, [fifo_in.cons(), fifo_out.prod()]), np.zeros(4, np.int32)
    program = program_of(sequence, [array(4), array(4), fifo_in.prod(), fifo_out.cons()], [worker])
    simulate(program.resolve_program().built, np.int32([1, 2, 3, 4]), result)
    assert result.tolist() == [112, 1123, 1234, 2344]
