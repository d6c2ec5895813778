"""Kernels that make one row of a convolution on 8-bit data.

A row lies in memory as [C/8][X][8], and weights as [O/8][I/8][Y][X][I8][O8]. Sums are shifted
right by `scale`, rounded and saturated. mlir-aie's kernels differ in how they round a half.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from xsched_npu_sim._library.arrays import first, product, saturated, widened
from xsched_npu_sim._library.costs import per_product

Rounding = Callable[[Any, Any], Any]

_POOLED_PIXELS = 49
_RGBA = 4


def _half_up(sums: Any, scale: Any) -> Any:
    return (sums + (1 << scale >> 1)) >> scale


def _half_outwards(sums: Any, scale: Any) -> Any:
    return np.sign(sums) * _half_up(abs(sums), scale)


def _half_to_even(sums: Any, scale: Any) -> Any:
    would_be_odd = (sums >> scale) & 1
    return _half_up(sums - (1 - would_be_odd) * (scale > 0), scale)


def _in_memory(row: Any, width: Any, channels: Any) -> Any:
    """Return a view of a row with the axes [X][C/8][8]."""
    return first(row, width * channels).reshape(channels // 8, width, 8).swapaxes(0, 1)


def _pixels(row: Any, width: Any, channels: Any) -> Any:
    return _in_memory(row, width, channels).reshape(width, channels)


def _store(out: Any, values: Any, width: Any, channels: Any) -> None:
    _in_memory(out, width, channels)[...] = saturated(values, out.dtype).reshape(width, -1, 8)


def _taps(weights: Any, inputs: Any, outputs: Any, size: int) -> Any:
    """Return the weights with the axes [Y][X][I][O]."""
    blocks = first(weights, outputs * inputs * size * size)
    blocks = blocks.reshape(outputs // 8, inputs // 8, size, size, 8, 8)
    return blocks.transpose(2, 3, 1, 4, 0, 5).reshape(size, size, inputs, outputs)


def _sums_1x1(row: Any, weights: Any, width: Any, inputs: Any, outputs: Any) -> Any:
    return product(_pixels(row, width, inputs), _taps(weights, inputs, outputs, 1)[0, 0])


def _conv_1x1(rounding: Rounding, row: Any, weights: Any, out: Any, *sizes: Any) -> None:
    width, inputs, outputs, scale = sizes
    _store(out, rounding(_sums_1x1(row, weights, width, inputs, outputs), scale), width, outputs)


def _plain_conv_1x1(row: Any, weights: Any, out: Any, *sizes: Any) -> None:
    """Two of mlir-aie's kernels have this one's name. The type of the output tells them apart."""
    _conv_1x1(_half_outwards if out.dtype.kind == "i" else _half_up, row, weights, out, *sizes)


def _with_skip(rounding: Rounding, sums: Any, skip: Any, scale: Any, skip_scale: Any) -> Any:
    return rounding(saturated(rounding(sums, scale), np.int8) + skip, skip_scale)


def _conv_1x1_skip(row: Any, weights: Any, out: Any, skip: Any, *sizes: Any) -> None:
    width, inputs, outputs, *scales = sizes
    sums = _sums_1x1(row, weights, width, inputs, outputs)
    _store(
        out, _with_skip(_half_to_even, sums, _pixels(skip, width, outputs), *scales), width, outputs
    )


def _joined(low: Any, high: Any, width: Any, channels: Any) -> Any:
    """Return the row that two objects each hold half of the channels of."""
    return np.concatenate([first(half, width * channels // 2) for half in (low, high)])


def _halves_skip(low: Any, high: Any, weights: Any, out: Any, skip: Any, *sizes: Any) -> None:
    width, inputs, outputs, *scales = sizes
    sums = _sums_1x1(_joined(low, high, width, inputs), weights, width, inputs, outputs)
    _store(out, _with_skip(_half_up, sums, _pixels(skip, width, outputs), *scales), width, outputs)


def _halves_convolved_skip(
    low: Any, high: Any, weights: Any, out: Any, skip: Any, *sizes: Any
) -> None:
    """The skip has a convolution of its own, whose weights follow the others."""
    width, inputs, outputs, skip_inputs, scale, skip_scale, skip_conv_scale = sizes
    sums = _sums_1x1(_joined(low, high, width, inputs), weights, width, inputs, outputs)
    skip_weights = weights.reshape(-1)[inputs * outputs :]
    skip_sums = _sums_1x1(skip, skip_weights, width, skip_inputs, outputs)
    skipped = saturated(_half_up(skip_sums, skip_conv_scale), np.int8)
    _store(out, _with_skip(_half_up, sums, skipped, scale, skip_scale), width, outputs)


def _pooled_conv_1x1(row: Any, weights: Any, out: Any, *sizes: Any) -> None:
    """Add a row to the totals of one part of the outputs. The last row makes them means."""
    width, inputs, outputs, padded_outputs, scale, y, parts, part = sizes
    count = outputs // parts
    sums = _half_to_even(_sums_1x1(row, weights, width, inputs, count), scale)
    totals = out.reshape(-1)[part * count :][:count]
    total = saturated(sums, np.uint8).sum(axis=0) + totals * (y != 0)
    # A mean counts as a half if its first decimal is 5.
    whole, tenths = np.divmod(total * 10 // _POOLED_PIXELS, 10)
    mean = whole + np.where(tenths == 5, whole % 2, tenths > 5)
    totals[:] = np.where(y == width - 1, mean, total)
    out.reshape(-1)[outputs:padded_outputs] = 0


def _fully_connected(row: Any, weights: Any, out: Any, *sizes: Any) -> None:
    width, inputs, padded_inputs, outputs, scale = sizes
    taps = _taps(weights, padded_inputs, outputs, 1)[0, 0, :inputs]
    sums = _half_to_even(product(_pixels(row, width, inputs), taps), scale)
    _store(out, saturated(sums, np.uint8), width, outputs)


def _window(
    rows: Sequence[Any], width: Any, channels: Any, edge: Any, stride: int
) -> Iterator[tuple[int, int, Any]]:
    """Give the pixels under each of the nine taps.

    `edge` is 0 on the image's top row, 1 inside it and 2 on its bottom row.
    """
    for y, row in enumerate(rows):
        pixels = _pixels(row, width, channels)
        padded = np.pad(pixels if y == 1 else pixels * (edge != y), ((1, 1), (0, 0)))
        for x in range(3):
            yield y, x, padded[x : x + width // stride * stride : stride]


def _conv_3x3(rounding: Rounding, stride: int, *arguments: Any) -> None:
    *rows, weights, out, width, inputs, outputs, _, _, edge, scale, first_output = arguments
    taps = _taps(weights, inputs, first_output + outputs, 3)[..., first_output:]
    window = _window(rows, width, inputs, edge, stride)
    sums = sum(product(pixels, taps[y, x]) for y, x, pixels in window)
    _store(out, rounding(sums, scale), width // stride, outputs)


def _depthwise(stride: int, above: Any, row: Any, below: Any, weights: Any, *rest: Any) -> None:
    """The weights lie as [C/8][Y][X][8]. With two outputs, each gets half of the channels."""
    *outs, width, _, channels, _, _, edge, scale, _ = rest
    taps = first(weights, 9 * channels).reshape(channels // 8, 3, 3, 8).transpose(1, 2, 0, 3)
    window = _window((above, row, below), width, channels, edge, stride)
    sums = sum(widened(pixels) * taps[y, x].reshape(-1) for y, x, pixels in window)
    values, share = _half_to_even(sums, scale), channels // len(outs)
    for number, out in enumerate(outs):
        _store(out, values[:, number * share :][:, :share], width // stride, share)


def _patches(row: Any, weights: Any, out: Any, *sizes: Any) -> None:
    """Convolve square patches of RGBA pixels that do not overlap.

    The input lies as [patch/8][pixel/2][8 patches][2 pixels][RGBA], and the weights as
    [O/8][pixel][RGBA][O8].
    """
    width, _, outputs, side, scale = sizes
    patches, values = width // side, side * side * _RGBA
    pixels = first(row, patches * values).reshape(patches // 8, -1, 8, 2 * _RGBA).swapaxes(1, 2)
    taps = first(weights, outputs * values).reshape(outputs // 8, values, 8).swapaxes(0, 1)
    sums = product(pixels.reshape(patches, values), taps.reshape(values, outputs))
    _store(out, _half_outwards(sums, scale), patches, outputs)


def _macs(position: int, taps: int = 1, stride: int = 1) -> Callable[..., Any]:
    """Count products from the width, inputs and outputs, which start at that argument."""
    return lambda *a: taps * (a[position] // stride) * a[position + 1] * a[position + 2]


def _depthwise_kernel(stride: int) -> Any:
    function = functools.partial(_depthwise, stride)
    return per_product(function, lambda *a: 9 * (a[-8] // stride) * a[-6], scalar=True)


def _for_both_types(name: str, function: Callable[..., None], macs: Any) -> dict[str, Any]:
    return dict.fromkeys((f"{name}_i8", f"{name}_ui8"), per_product(function, macs))


KERNELS = {
    **_for_both_types("conv2dk1", _plain_conv_1x1, _macs(3)),
    **_for_both_types("conv2dk1_skip", _halves_skip, _macs(5)),
    **_for_both_types("conv2dk1_skip_init", _halves_convolved_skip, _macs(5)),
    **_for_both_types("conv2dk3", functools.partial(_conv_3x3, _half_up, 1), _macs(5, 9)),
    "conv2dk14_i8": per_product(_patches, lambda *a: a[3] * a[6] * _RGBA * a[5]),
    # MobileNet's, which all run on the scalar unit.
    **dict.fromkeys(
        ("conv2dk1_relu_i8_ui8", "conv2dk1_ui8_i8"),
        per_product(functools.partial(_conv_1x1, _half_to_even), _macs(3), scalar=True),
    ),
    **dict.fromkeys(
        ("conv2dk1_skip_ui8_ui8_i8", "conv2dk1_skip_ui8_i8_i8"),
        per_product(_conv_1x1_skip, _macs(4), scalar=True),
    ),
    "conv2dk3_stride2_i8": per_product(
        functools.partial(_conv_3x3, _half_to_even, 2), _macs(5, 9, 2), scalar=True
    ),
    "conv2dk3_dw_stride1_relu_ui8_ui8": _depthwise_kernel(1),
    "conv2dk3_dw_stride2_relu_ui8_ui8": _depthwise_kernel(2),
    "bn13_conv2dk3_ui8_out_split": _depthwise_kernel(1),
    "bn14_conv2dk3_ui8_out_split": _depthwise_kernel(1),
    "conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8": per_product(
        _pooled_conv_1x1, lambda *a: a[3] * a[4] * a[5] // a[9], scalar=True
    ),
    "post_L2_conv2dk1_relu_i16_ui16_pad": per_product(
        _fully_connected, lambda *a: a[3] * a[4] * a[6], scalar=True
    ),
}
