"""Products of floats whose values span many magnitudes."""

import numpy as np
import pytest
from xsched_systolic_sim import Accelerator, Array, PrecisionWarning

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[16, 32])
def accelerator(request):
    opened = Accelerator(Array(4, 4, 4, request.param))
    yield opened
    opened.close()


def worst_error(actual, expected):
    """The largest error of any row or column, as a share of its length."""
    return max(
        (np.linalg.norm(actual - expected, axis=axis) / np.linalg.norm(expected, axis=axis)).max()
        for axis in (-1, -2)
    )


def ignored_column(x, w):
    x[:, 3] *= 2e4
    w[3] = 0


def column_with_small_weights(x, w):
    x[:, 3] *= 1e5
    w[3] /= 1e5


def column_that_one_output_ignores(x, w):
    x[:, 3] *= 2e4
    w[3, 7] = 0


def one_large_value(x, w):
    x[5, 3] = 1e5
    w[3] = 0


def large_weights_of_an_idle_input(x, w):
    x[:, 3] = 0
    w[3] *= 2e4


def columns_that_cancel(x, w):
    x[:, 3] = x[:, 4] = 2e4 * x[:, 3]
    w[4] = -w[3]


def offset_that_the_weights_remove(x, w):
    x += 3e3
    w -= w.mean(0)


@pytest.mark.parametrize(
    "distort",
    [
        ignored_column,
        column_with_small_weights,
        column_that_one_output_ignores,
        one_large_value,
        large_weights_of_an_idle_input,
        columns_that_cancel,
        offset_that_the_weights_remove,
    ],
)
def test_large_values_do_not_cost_the_others_their_precision(accelerator, rng, distort):
    x, w = rng.normal(size=(20, 64)), rng.normal(size=(64, 24))
    distort(x, w)
    for keep in (False, True, True):
        assert worst_error(accelerator.matmul(x, w, keep_b=keep), x @ w) < 0.01


def test_no_size_of_an_ignored_column_gives_much_error(accelerator, rng):
    x, w = rng.normal(size=(20, 64)), rng.normal(size=(64, 24))
    w[3] = 0
    for _ in range(20):
        x[:, 3] *= 2
        assert np.linalg.norm(accelerator.matmul(x, w) - x @ w) < 0.005 * np.linalg.norm(x @ w)


def test_only_the_imprecise_part_runs_again(accelerator, rng):
    x, w = rng.normal(size=(40, 64)), rng.normal(size=(64, 80))
    accelerator.matmul(x, w)
    once = accelerator.queue.stats().cycles
    column_that_one_output_ignores(x, w)
    assert worst_error(accelerator.matmul(x, w), x @ w) < 0.01
    assert once < accelerator.queue.stats().cycles - once < 2 * once


@pytest.mark.parametrize("scale", [1e-37, 1e36])
def test_float32_at_the_ends_of_its_range(accelerator, rng, scale):
    x, w = rng.normal(size=(20, 64)) * scale, rng.normal(size=(64, 24))
    assert worst_error(accelerator.matmul(x.astype("f"), w.astype("f")), x @ w) < 0.01


def test_a_single_row_and_one_product_of_a_batch(accelerator, rng):
    x, w = rng.normal(size=(3, 1, 64)), rng.normal(size=(3, 64, 24))
    column_that_one_output_ignores(x[1], w[1])
    assert accelerator.matmul(x, w)[1, 0, 7] == pytest.approx((x @ w)[1, 0, 7], abs=0.08)


def test_a_large_channel_of_a_convolution(accelerator, rng):
    images, filters = rng.normal(size=(1, 4, 8, 8)), rng.normal(size=(16, 4, 3, 3))
    filters[:, 2] = 0
    expected = accelerator.conv2d(images, filters).reshape(16, -1)
    images[:, 2] *= 2e4
    assert worst_error(accelerator.conv2d(images, filters).reshape(16, -1), expected) < 0.01


@pytest.mark.parametrize("shape", [(1, 200, 1), (1, 200, 300), (40, 64, 30)])
def test_ordinary_and_sparse_data_take_one_launch(accelerator, rng, shape):
    x, w = rng.normal(size=shape[:2]), rng.normal(size=shape[1:])
    accelerator.matmul(x, w)
    x[:, ::2], w[1::2] = 0, 0
    assert not accelerator.matmul(x, w).any()
    assert accelerator.queue.stats().submitted == 2


def test_what_more_terms_cannot_mend_is_warned_of(accelerator, rng):
    x, w = rng.normal(size=(16, 16)), rng.normal(size=(16, 16))
    x[:, 3:6] *= 1e60
    w[3:6] /= 1e60
    with pytest.warns(PrecisionWarning, match="span too many magnitudes"):
        accelerator.matmul(x, w)
