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
# The error that a row or a column of a result may have, as a share of its length.
TOLERANCE = 1e-2
# The error that most of them may have. It is about twice that of random data in the longest sums.
_USUAL_TOLERANCE = {16: 3e-3, 32: 2e-3}
# One of a few sums is often near zero by chance. Lines shorter than this are therefore judged by
# the size of what was added up.
_SHORT_LINE = 16
# Float32 itself does no better on a longer line whose sums cancel to this share of their terms.
_CANCELLED = 1e-4
_LINES_AT_ONCE = 32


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
        gains = 1 / np.where(steps[-1] > 0, steps[-1], 1)
        # Float32 is twice as fast, and `longest` leaves room for its own rounding.
        fits = gains.max() < np.finfo(vectors.dtype).max
        scaled = vectors * (gains.astype(vectors.dtype) if fits else gains)
        np.rint(scaled, out=words[:, :k, term * count : (term + 1) * count], casting="unsafe")
    return words, Scales(np.concatenate(steps, axis=1), steps[0][:, 0] * longest)


def _is_off(lines: Floats, vectors: Floats, others: Floats, tolerance: float) -> bool:
    """Measure whether any of the `lines` is too far from its row of `vectors @ others`."""
    floor = 1 if lines.shape[1] < _SHORT_LINE else _CANCELLED
    # einsum makes no wide copy, and wakes no threads of BLAS to compete with the device.
    squares = np.einsum("kj,kj->k", others, others, dtype=np.float64)
    for start in range(0, len(lines), _LINES_AT_ONCE):
        some = slice(start, start + _LINES_AT_ONCE)
        factors = vectors[some].astype(np.float64)
        exact = np.einsum("ik,kj->ij", factors, others)
        size = (exact**2).sum(1) + floor**2 * (factors**2 * squares).sum(1)
        if (((lines[some] - exact) ** 2).sum(1) > tolerance**2 * size).any():
            return True
    return False


@np.errstate(over="ignore", invalid="ignore")
def imprecise_lines(
    lines: Floats, own: tuple[Floats, Scales], other: tuple[Floats, Scales], data_bits: int
) -> NDArray[np.bool_]:
    """Mark those of the (batch, i, j) results' lines that should be computed again.

    Line i comes from vector i of `own` and all of `other`. It is imprecise when a large value sets
    a vector's scale, and then adds little to the result.
    """
    (vectors, scales), (others, other_scales) = own, other
    # Rounding to a step adds a variance of step² / 12 to each value.
    noise = scales.steps[:, -1] ** 2 * (other_scales.lengths**2).sum(1, keepdims=True)
    noise += scales.lengths**2 * (other_scales.steps[:, -1] ** 2).sum(1, keepdims=True)
    power = np.einsum("bij,bij->bi", lines, lines)
    doubtful: NDArray[np.bool_] = noise / 12 > (TOLERANCE / 2) ** 2 * power
    tolerances = np.full(len(lines), TOLERANCE)
    coarse = noise / 12 > _USUAL_TOLERANCE[data_bits] ** 2 * power
    if lines.shape[2] >= _SHORT_LINE and (mostly := coarse.mean(1) > 1 / 2).any():
        doubtful[mostly], tolerances[mostly] = coarse[mostly], _USUAL_TOLERANCE[data_bits]
    # That is only an average, and zeros round exactly, so the host measures the doubtful lines.
    for b in np.flatnonzero(doubtful.any(1)):
        chosen = doubtful[b]
        chosen &= _is_off(lines[b, chosen], vectors[b].T[chosen], others[b], tolerances[b])
    return doubtful
