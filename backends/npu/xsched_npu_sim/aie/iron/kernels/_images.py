"""Kernels on a line of an image."""

from __future__ import annotations

from typing import Any

import numpy as np

from xsched_npu_sim.aie.iron.kernels._shipped import Shipped, array, one_of


def _line(width: int, dtype: Any = np.uint8) -> Any:
    return array(width, one_of(dtype, ("uint8", "int16", "int32")))


def rgba2gray(line_width: int = 1920, use_chess: bool = False) -> Shipped:
    return Shipped("rgba2grayLine", [_line(4 * line_width), _line(line_width), np.int32])


def rgba2hue(line_width: int = 1920, use_chess: bool = False) -> Shipped:
    return Shipped("rgba2hueLine", [_line(4 * line_width), _line(line_width), np.int32])


def gray2rgba(line_width: int = 1920, use_chess: bool = False) -> Shipped:
    return Shipped("gray2rgbaLine", [_line(line_width), _line(4 * line_width), np.int32])


def threshold(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Shipped:
    line, level = _line(line_width, dtype), np.promote_types(dtype, np.int16).type
    return Shipped("thresholdLine", [line, line, np.int32, level, level, np.int8])


def bitwise_and(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Shipped:
    return Shipped("bitwiseANDLine", [*[_line(line_width, dtype)] * 3, np.int32])


def bitwise_or(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Shipped:
    return Shipped("bitwiseORLine", [*[_line(line_width, dtype)] * 3, np.int32])


def add_weighted(line_width: int = 1920, dtype: Any = np.uint8, use_chess: bool = False) -> Shipped:
    lines, gamma = [_line(line_width, dtype)] * 3, np.dtype(f"i{np.dtype(dtype).itemsize}").type
    return Shipped("addWeightedLine", [*lines, np.int32, np.int16, np.int16, gamma])


def filter2d(line_width: int = 1920, use_chess: bool = False) -> Shipped:
    weights = np.ndarray[(3, 3), np.dtype[np.int16]]  # type: ignore[misc, valid-type]
    return Shipped("filter2dLine", [*[_line(line_width)] * 4, np.int32, weights])
