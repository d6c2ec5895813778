import dataclasses
import functools
import itertools

import numpy as np
import pytest
from xsched_systolic_sim import (
    Accelerator,
    Array,
    OverflowWarning,
    SystolicError,
    _accelerator,
    compile_conv2d,
    compile_layers,
    read_case,
    simulate,
)

from tests.systolic.oracle import random_array

SMALL = Array(4, 4, 4, 16)


def convolve(images, filters, stride, padding, dilation, groups):
    """The definition, one kernel position at a time."""
    images = np.pad(images, [(0, 0), (0, 0), *((p, p) for p in padding)])
    count, depth, *kernel = filters.shape
    rows, cols = (
        np.arange(0, images.shape[2 + i] - (kernel[i] - 1) * dilation[i], stride[i]) for i in (0, 1)
    )
    result = np.zeros((len(images), count, len(rows), len(cols)))
    for f, c, y, x in np.ndindex(filters.shape):
        plane = images[:, f // (count // groups) * depth + c]
        taken = plane[:, rows + y * dilation[0]][:, :, cols + x * dilation[1]]
        result[:, f] += filters[f, c, y, x] * taken
    return result


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.filterwarnings("ignore::xsched_systolic_sim.OverflowWarning")
def test_chains_of_any_shape_give_the_product(rng):
    for _ in range(150):
        array = random_array(rng, 9)
        m, *widths = rng.integers(1, 25, rng.integers(3, 8))
        x = rng.integers(-99, 99, (m, widths[0]))
        weights = [rng.integers(-99, 99, (n, k)) for k, n in itertools.pairwise(widths)]
        case = compile_layers(array, x, weights)
        expected = functools.reduce(lambda y, w: y @ w.T, weights, x).astype(array.dtype)
        assert (case.layers[-1].output(simulate(case).dram) == expected).all()


def test_convolutions_give_the_definition(rng):
    accelerator = Accelerator(Array(4, 4, 4, 32))
    for _ in range(25):
        batch, groups, depth, count, *kernel = rng.integers(1, 4, 6).tolist()
        images = rng.integers(-9, 9, (batch, groups * depth, 8, 7))
        filters = rng.integers(1, 9, (groups * count, depth, *kernel))
        stride, dilation, padding = rng.integers([[1], [1], [0]], 4, (3, 2)).tolist()
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
        expected = convolve(images, filters, **options)
        case = compile_conv2d(random_array(rng, 6), images, filters, **options)
        dram = simulate(case).dram
        pixels = np.hstack([layer.output(dram) for layer in case.layers])
        assert (pixels == expected.transpose(0, 2, 3, 1).reshape(pixels.shape)).all()
        assert relative_error(accelerator.conv2d(images, filters, **options), expected) < 1e-3


def test_the_cost_of_a_layer_is_what_the_simulator_counts():
    array = Array(3, 5, 4, 32)
    case = compile_layers(array, np.ones((7, 9)), [np.ones((11, 9))])
    cost = array.cost(7, 11, 9)
    assert dataclasses.replace(cost, link_bytes=0, link_cycles=0) == simulate(case).counters
    assert (cost.operations, cost.link_bytes) == (2 * 9 * 15 * 12, 4 * len(case.dram))


@pytest.mark.filterwarnings("error")
def test_overflow_is_reported_from_the_first_value_that_does_not_fit():
    compile_layers(SMALL, [[32767], [-32768]], [[[1]]])
    with pytest.warns(OverflowWarning, match="layer 1 gives 32768"):
        compile_layers(SMALL, [[-32768]], [[[1]], [[-1]]])
    with pytest.warns(OverflowWarning):
        compile_conv2d(SMALL, np.full((1, 1, 2, 2), 100), np.full((1, 1, 2, 2), 100))


@pytest.mark.parametrize(
    ("x", "weights", "cause"),
    [
        ([[0.5]], [[[1]]], "whole numbers"),
        ([[np.inf]], [[[1]]], "needs over 16 bits"),
        ([[1]], [[[70000]]], "weights 0 holds 70000"),
        ([[1, 2]], [[[1]]], "weights 0 have 1 columns"),
        ([1], [[[1]]], "2 dimensions"),
        ([[1]], [], "no weights"),
        (np.ones((10**4, 1)), [np.ones((10**4, 1))], "over the limit"),
    ],
)
def test_bad_matrices_are_refused(x, weights, cause):
    with pytest.raises(SystolicError, match=cause):
        compile_layers(SMALL, x, weights)


@pytest.mark.parametrize(("bits", "tolerance"), [(16, 0.005), (32, 0.003)])
def test_quantized_products_cannot_overflow(rng, bits, tolerance):
    accelerator = Accelerator(Array(4, 4, 4, bits))
    for k in (1, 31, 256, 700, 20_000):
        # Parallel vectors reach the bound.
        for a in (np.full((2, k), -1e30), rng.normal(size=(8, k)) * 1e-30, np.eye(3, k)):
            assert relative_error(accelerator.matmul(a, a.T), a @ a.T) < tolerance
    assert not accelerator.matmul(np.zeros((2, 2)), np.zeros((2, 2))).any()
    with pytest.raises(SystolicError, match="infinity or NaN"):
        accelerator.matmul([[np.nan]], [[1]])


@pytest.mark.parametrize("bits", [16, 32])
def test_products_too_large_for_dram_are_cut_up(rng, monkeypatch, bits):
    monkeypatch.setattr(_accelerator, "SCRATCH_WORDS", 500)
    monkeypatch.setattr(_accelerator, "RESIDENT_WORDS", 700)
    monkeypatch.setattr(_accelerator, "_KEPT_PROGRAMS", 3)
    accelerator = Accelerator(Array(4, 4, 4, bits))
    for left, right in [((3, 1, 21, 9), (2, 9, 30)), ((2, 300), (300, 2)), ((5, 40, 7), (7, 33))]:
        a, b = rng.normal(size=left), rng.normal(size=right)
        for _ in range(2):
            assert relative_error(accelerator.matmul(a, b, keep_b=True), a @ b) < 1e-3


def test_kept_weights_cross_the_link_once_until_they_change(rng):
    accelerator = Accelerator(Array(4, 4, 4, 32))
    a, b = rng.normal(size=(4, 40)), rng.normal(size=(40, 40))

    def link_words():
        before = accelerator.queue.stats()
        assert relative_error(accelerator.matmul(a, b, keep_b=True), a @ b) < 1e-3
        return (accelerator.queue.stats() - before).link_bytes // 4

    assert [link_words(), link_words()] == [320 + 1600, 320]
    b[17, 3] = 50
    assert [link_words(), link_words()] == [320 + 1600, 320]


def test_launches_can_be_saved_as_cases(tmp_path):
    Accelerator(SMALL, save_to=tmp_path).matmul([[1.0, 0]], [[1.0, -1, 0], [0, 0, 1]])
    case = read_case(tmp_path / "0000")
    assert case.layers[0].output(simulate(case).dram)[0, :3].tolist() == [180**2, -(180**2), 0]
