"""Kernels that make one row of a convolution. Those named bn_* are MobileNet's."""

from __future__ import annotations

from typing import Any

import numpy as np

from xsched_npu_sim._compiler.source import mistake
from xsched_npu_sim.aie.iron.kernels._shipped import (
    Shipped,
    array,
    integers,
    on_the_cascade,
    one_of,
)

_SHORT_NAMES = {"int8": "i8", "uint8": "ui8"}


def _short(dtype: Any) -> str:
    return _SHORT_NAMES[one_of(dtype, _SHORT_NAMES)]


def _signed(size: int) -> Any:
    return array(size, np.int8)


def _unsigned(size: int) -> Any:
    return array(size, np.uint8)


def _one_by_one(width: int, inputs: int, outputs: int, source: Any, result: Any) -> list[Any]:
    """Return the types of a row, its weights and the row that they make."""
    return [
        array(width * inputs, source),
        _signed(inputs * outputs),
        array(width * outputs, result),
    ]


def conv2dk1(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = np.int8,
) -> Shipped:
    types = _one_by_one(input_width, input_channels, output_channels, act_dtype, np.uint8)
    return Shipped(f"conv2dk1_{_short(act_dtype)}", [*types, *integers(4)])


def conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Shipped:
    types = _one_by_one(input_width, input_channels, output_channels, np.int8, np.int8)
    return Shipped("conv2dk1_i8", [*types, *integers(4)])


def conv2dk3(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = np.int8,
    weight_output_channels: int | None = None,
) -> Shipped:
    rows = [array(input_width * input_channels, act_dtype)] * 3
    weights = _signed(9 * input_channels * (weight_output_channels or output_channels))
    out = _unsigned(input_width * output_channels)
    return Shipped(f"conv2dk3_{_short(act_dtype)}", [*rows, weights, out, *integers(8)])


def conv2dk1_skip(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = np.int8,
) -> Shipped:
    halves = [_unsigned(input_width * (input_channels // 2))] * 2
    weights, size = _signed(input_channels * output_channels), input_width * output_channels
    types = [*halves, weights, _unsigned(size), array(size, act_dtype), *integers(5)]
    return Shipped(f"conv2dk1_skip_{_short(act_dtype)}", types)


def conv2dk1_skip_init(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    act_dtype: Any = np.int8,
    skip_input_channels: int | None = None,
) -> Shipped:
    skipped = skip_input_channels or input_channels
    halves = [_unsigned(input_width * (input_channels // 2))] * 2
    weights = _signed((input_channels + skipped) * output_channels)
    out, skip = _unsigned(input_width * output_channels), array(input_width * skipped, act_dtype)
    types = [*halves, weights, out, skip, *integers(7)]
    return Shipped(f"conv2dk1_skip_init_{_short(act_dtype)}", types)


def conv2dk14(
    input_width: int = 224,
    input_channels: int = 16,
    output_channels: int = 16,
    kernel_width: int = 14,
) -> Shipped:
    patches, values = input_width // kernel_width, 4 * kernel_width**2
    types = [_unsigned(patches * values), _signed(output_channels * values)]
    return Shipped("conv2dk14_i8", [*types, _signed(8 * patches * output_channels), *integers(5)])


def bn_conv2dk1_relu(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Shipped:
    types = _one_by_one(input_width, input_channels, output_channels, np.int8, np.uint8)
    return Shipped("conv2dk1_relu_i8_ui8", [*types, *integers(4)])


def bn_conv2dk1_i8(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Shipped:
    types = _one_by_one(input_width, input_channels, output_channels, np.uint8, np.int8)
    return Shipped("conv2dk1_ui8_i8", [*types, *integers(4)])


def bn_conv2dk1_skip(
    input_width: int = 32,
    input_channels: int = 64,
    output_channels: int = 64,
    skip_dtype: Any = np.uint8,
) -> Shipped:
    types = _one_by_one(input_width, input_channels, output_channels, np.uint8, np.int8)
    skip = array(input_width * output_channels, skip_dtype)
    return Shipped(f"conv2dk1_skip_ui8_{_short(skip_dtype)}_i8", [*types, skip, *integers(5)])


def bn_conv2dk3(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64
) -> Shipped:
    rows = [_signed(input_width * input_channels)] * 3
    weights = _signed(9 * input_channels * output_channels)
    out = _unsigned(input_width // 2 * output_channels)
    return Shipped("conv2dk3_stride2_i8", [*rows, weights, out, *integers(8)])


def bn_conv2dk3_dw(
    input_width: int = 32, input_channels: int = 64, output_channels: int = 64, stride: int = 1
) -> Shipped:
    if stride not in (1, 2):
        raise mistake(f"this kernel's stride is 1 or 2, and not {stride}")
    rows = [_unsigned(input_width * input_channels)] * 3
    out = _unsigned(input_width // stride * output_channels)
    types = [*rows, _signed(9 * input_channels), out, *integers(8)]
    return Shipped(f"conv2dk3_dw_stride{stride}_relu_ui8_ui8", types)


def bn_conv2dk1_relu_xy_pool_padded(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 1280,
    weight_chunk_count: int | None = None,
) -> Shipped:
    weights = _signed(weight_chunk_count or input_channels * output_channels)
    types = [_signed(input_width * input_channels), weights, array(output_channels, np.uint16)]
    return Shipped("conv2dk1_xy_pool_fused_relu_large_padded_i8_ui8", [*types, *integers(8)])


def bn_fc_relu_ui16_pad(
    input_channels: int = 1280, output_channels: int = 16, weight_chunk_count: int | None = None
) -> Shipped:
    weights = _signed(weight_chunk_count or input_channels * output_channels)
    types = [array(input_channels, np.uint16), weights, array(output_channels, np.uint16)]
    return Shipped("post_L2_conv2dk1_relu_i16_ui16_pad", [*types, *integers(5)])


def _block(index: int) -> int:
    if index not in (13, 14):
        raise mistake(f"this kernel's block_index is 13 or 14, and not {index}")
    return index


def bn_conv2dk3_dw_out_split(
    input_width: int = 7,
    input_channels: int = 480,
    output_split_channels: int = 240,
    *,
    block_index: int = 13,
) -> Shipped:
    rows = [_unsigned(input_width * input_channels)] * 3
    outs = [_unsigned(input_width * output_split_channels)] * 2
    types = [*rows, _signed(9 * input_channels), *outs, *integers(8)]
    return Shipped(f"bn{_block(block_index)}_conv2dk3_ui8_out_split", types)


def bn_conv2dk1_partial_put_i8(
    input_width: int = 7,
    input_channels: int = 80,
    weight_count: int = 4800,
    *,
    block_index: int = 13,
) -> Any:
    name = f"bn{_block(block_index)}_1_conv2dk1_i8_ui8_partial_width_put_new"
    types = [_signed(input_width * input_channels), _signed(weight_count), *integers(7)]
    return on_the_cascade(name, types, PUT=name, INPUT=np.dtype(np.int8))


def bn_conv2dk1_partial_get_relu_i8(
    input_width: int = 7,
    input_channels: int = 80,
    output_channels: int = 480,
    weight_count: int = 4800,
    *,
    block_index: int = 13,
) -> Any:
    name = f"bn{_block(block_index)}_1_conv2dk1_i8_ui8_partial_width_get_new"
    row, out = _signed(input_width * input_channels), _unsigned(input_width * output_channels)
    types = [row, _signed(weight_count), out, *integers(9)]
    return on_the_cascade(name, types, GET=name, INPUT=np.dtype(np.int8))


def bn_conv2dk1_input_split_partial_put_ui8(
    input_width: int = 7,
    input_channels: int = 240,
    weight_count: int = 9600,
    *,
    block_index: int = 13,
) -> Any:
    name = f"bn{_block(block_index)}_1_conv2dk1_ui8_ui8_input_split_partial_width_put_new"
    types = [_unsigned(input_width * input_channels), _signed(weight_count), *integers(7)]
    return on_the_cascade(name, types, PUT=name, INPUT=np.dtype(np.uint8))


def bn_conv2dk1_input_split_partial_skip_get(
    input_width: int = 7,
    input_channels: int = 240,
    output_channels: int = 80,
    weight_count: int = 9600,
    *,
    block_index: int = 13,
) -> Any:
    name = f"bn_{_block(block_index)}_2_conv2dk1_ui8_i8_i8_scalar_input_split_partial_width_get_new"
    row, out = _unsigned(input_width * input_channels), _signed(input_width * output_channels)
    types = [row, _signed(weight_count), out, out, *integers(10)]
    return on_the_cascade(name, types, GET_WITH_SKIP=name, INPUT=np.dtype(np.uint8))
