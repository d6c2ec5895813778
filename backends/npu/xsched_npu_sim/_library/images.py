"""Kernels on a line of an image."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from xsched_npu_sim._library.arrays import first, saturated, widened
from xsched_npu_sim._library.costs import per_element

_LUMA_BITS = 15
_LUMA = [round(share * (1 << _LUMA_BITS)) for share in (0.299, 0.587, 0.114)]
_WEIGHT_BITS = 14
_HUE_SECTOR = 85
"""A sixth of the circle of hues, which here is 512 long before it is halved."""


def _colours(line: Any, width: Any) -> list[Any]:
    pixels = widened(first(line, 4 * width)).reshape(width, 4)
    return [pixels[:, colour] for colour in range(3)]


def _to_gray(line: Any, out: Any, width: Any) -> None:
    luma = sum(colour * share for colour, share in zip(_colours(line, width), _LUMA, strict=True))
    first(out, width)[:] = (luma + (1 << _LUMA_BITS - 1)) >> _LUMA_BITS


def _to_hue(line: Any, out: Any, width: Any) -> None:
    red, green, blue = _colours(line, width)
    top = np.maximum(np.maximum(red, green), blue)
    spread = top - np.minimum(np.minimum(red, green), blue)
    leads = [top == red, top == green]
    lean = np.select(leads, [green - blue, blue - red], red - green)
    turn = np.sign(lean) * (_HUE_SECTOR * abs(lean) // np.maximum(spread, 1))
    hue = _HUE_SECTOR * np.select(leads, [0, 2], 4) + turn
    first(out, width)[:] = (hue + 1) >> 1


def _to_rgba(line: Any, out: Any, width: Any) -> None:
    pixels = first(out, 4 * width).reshape(width, 4)
    pixels[:, :3] = first(line, width)[:, None]
    pixels[:, 3] = 255


def _like(line: Any, number: Any) -> Any:
    """Return a scalar argument as C gives it to a parameter of the line's type."""
    return (np.zeros(1, np.int64, like=line) + number).astype(line.dtype)


def _threshold(line: Any, out: Any, width: Any, level: Any, top: Any, kind: Any) -> None:
    """The kinds are OpenCV's: binary and its inverse, truncate, to zero and its inverse."""
    pixels, level, top = first(line, width), _like(line, level), _like(line, top)
    above = pixels > level
    results = {0: above * top, 1: ~above * top, 3: above * pixels, 4: ~above * pixels}
    chosen = [kind == number for number in results]
    first(out, width)[:] = np.select(chosen, list(results.values()), np.minimum(pixels, level))


def _bitwise(ufunc: np.ufunc, left: Any, right: Any, out: Any, width: Any) -> None:
    first(out, width)[:] = ufunc(first(left, width), first(right, width))


def _add_weighted(left: Any, right: Any, out: Any, width: Any, *weights: Any) -> None:
    """As in mlir-aie's kernel, gamma has the weights' 14 fractional bits too."""
    alpha, beta, gamma = weights
    total = widened(first(left, width)) * alpha + widened(first(right, width)) * beta
    first(out, width)[:] = saturated((total + _like(out, gamma)) >> _WEIGHT_BITS, out.dtype)


def _filter(above: Any, line: Any, below: Any, out: Any, width: Any, weights: Any) -> None:
    """The weights have 12 fractional bits, of which 4 are used. The end pixels are repeated."""
    taps = widened(weights.reshape(3, 3)) >> 8
    total: Any = 0
    for y, row in enumerate((above, line, below)):
        padded = np.pad(widened(first(row, width)), 1, mode="edge")
        total += sum(padded[x : x + width] * taps[y, x] for x in range(3))
    first(out, width)[:] = saturated(total >> 4, out.dtype)


KERNELS = {
    "rgba2grayLine": per_element(_to_gray, lambda *a: a[2], 8),
    "rgba2hueLine": per_element(_to_hue, lambda *a: a[2], 8, scalar=True),
    "gray2rgbaLine": per_element(_to_rgba, lambda *a: 4 * a[2], 0),
    "thresholdLine": per_element(_threshold, lambda *a: a[2], 2),
    "bitwiseANDLine": per_element(functools.partial(_bitwise, np.bitwise_and), lambda *a: a[3]),
    "bitwiseORLine": per_element(functools.partial(_bitwise, np.bitwise_or), lambda *a: a[3]),
    "addWeightedLine": per_element(_add_weighted, lambda *a: a[3], 4),
    "filter2dLine": per_element(_filter, lambda *a: a[4], 18),
}
