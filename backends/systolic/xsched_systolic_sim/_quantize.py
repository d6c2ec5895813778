"""Turns floats into words whose products cannot overflow, and tells when that lost too much."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from xsched_systolic_sim._array import Array, Words
from xsched_systolic_sim._errors import SystolicError

Floats = NDArray[np.floating[Any]]

# A vector goes as a sum of terms: its rounded value, what that missed, and so on. A 16-bit sum
# leaves its factors too few bits for a deep network, so it starts with two.
FIRST_TERMS = {16: 2, 32: 1}
MOST_TERMS = {16: 8, 32: 4}
# The error that a row or a column of a result may have, as a share of its length. Ordinary data
# is several times better.
TOLERANCE = {16: 1e-2, 32: 5e-3}
# One of a few sums is often near zero by chance. Lines shorter than this are therefore judged by
# the size of what was added up.
_SHORT_LINE = 16
# Float32 itself does no better on a longer line whose sums cancel to this share of their terms.
_CANCELLED = 1e-4


class PrecisionWarning(RuntimeWarning):
    """The values of a product span too many magnitudes for the array's words."""


class Scales(NamedTuple):
    """What quantizing did to each vector."""

    steps: Floats
    """The worth of 1, by batch, term and vector."""
    lengths: Floats
    """By batch and vector."""


def quantize(
    array: Array, vectors: Floats, padded: tuple[int, int], terms: int
) -> tuple[Words, Scales]:
    """Turn (batch, k, count) floats into padded words, with each term's vectors side by side.

    Each term is scaled to a length whose square fits in a word. A dot product is at most the
    product of the two lengths, so neither it nor any of its partial sums can overflow.
    """
    batch, k, count = vectors.shape
    rounding = math.sqrt(k) / 2  # the most that rounding adds to a length
    longest = math.isqrt(2 ** (array.data_bits - 1) - 1) - rounding
    words = np.zeros((batch, *padded), array.dtype)
    steps: list[Floats] = []
    for term in range(terms):
        if term:
            vectors = vectors - words[:, :k, (term - 1) * count : term * count] * steps[-1]
        lengths = np.sqrt(np.einsum("bki,bki->bi", vectors, vectors, dtype=np.float64))
        if not np.isfinite(lengths).all():
            raise SystolicError("cannot quantize a matrix that holds infinity or NaN")
        steps.append(lengths[:, None] / longest)
        scaled = vectors / np.where(steps[-1] > 0, steps[-1], 1)
        np.rint(scaled, out=words[:, :k, term * count : (term + 1) * count], casting="unsafe")
    return words, Scales(np.concatenate(steps, axis=1), steps[0][:, 0] * longest)


def _lines_are_precise(
    lines: Floats, own: tuple[Floats, Scales], other: tuple[Floats, Scales], tolerance: float
) -> bool:
    """Check (batch, i, j) results, where line i comes from vector i of `own` and all of `other`."""
    (vectors, scales), (others, other_scales) = own, other
    # Rounding to a step adds a variance of step² / 12 to each value.
    noise = scales.steps[:, -1] ** 2 * (other_scales.lengths**2).sum(1, keepdims=True)
    noise += scales.lengths**2 * (other_scales.steps[:, -1] ** 2).sum(1, keepdims=True)
    doubtful = noise / 12 > (tolerance / 2) ** 2 * np.einsum("bij,bij->bi", lines, lines)
    # That is only an average, and zeros round exactly, so the host measures the doubtful lines.
    floor = 1 if lines.shape[2] < _SHORT_LINE else _CANCELLED
    for batch in np.flatnonzero(doubtful.any(1)):
        chosen = vectors[batch][:, doubtful[batch]].T.astype(np.float64)
        against = others[batch].astype(np.float64)
        exact = chosen @ against
        size = (exact**2).sum(1) + floor**2 * (chosen**2 @ (against**2).sum(1))
        if (((lines[batch, doubtful[batch]] - exact) ** 2).sum(1) > tolerance**2 * size).any():
            return False
    return True


def is_precise(
    product: Floats, x: tuple[Floats, Scales], w: tuple[Floats, Scales], tolerance: float
) -> bool:
    """Tell whether each row and column of a (batch, n, m) product is within the tolerance.

    One is not when a large value sets a vector's scale, and then adds little to the result.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        by_weight = _lines_are_precise(product, w, x, tolerance)
        return by_weight and _lines_are_precise(product.swapaxes(1, 2), x, w, tolerance)
