"""From integer matrices to tiled products in DRAM."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from xsched_systolic_sim._array import MAX_INSTRUCTIONS, MAX_WORDS, Array, Words
from xsched_systolic_sim._case import (
    DRAIN,
    GEMM,
    LOAD_INPUT,
    LOAD_WEIGHT,
    STORE,
    Case,
    Instructions,
    Layer,
)
from xsched_systolic_sim._errors import SystolicError

Pair = int | Sequence[int]
Scalar = TypeVar("Scalar", bound=np.generic)


class OverflowWarning(RuntimeWarning):
    """A result does not fit in a word, so the array gives it modulo 2 ** data_bits."""


def as_words(array: Array, values: ArrayLike, name: str) -> Words:
    """Signed words. Unsigned values that fit are taken too."""
    given = np.asarray(values)
    if given.dtype == array.dtype:
        return given
    if given.dtype.kind not in "biuf" or (
        given.dtype.kind == "f" and (given != np.rint(given)).any()
    ):
        raise SystolicError(f"{name} must hold whole numbers: quantize it first")
    for value in (given.min(initial=0).item(), given.max(initial=0).item()):
        if not -(2 ** (array.data_bits - 1)) <= value < 2**array.data_bits:
            raise SystolicError(f"{name} holds {value}, which needs over {array.data_bits} bits")
    return given.astype(np.int64).astype(array.dtype)


def place(
    array: Array, shape: tuple[int, int, int], addresses: tuple[int, int, int], first: int
) -> Layer:
    """The layer of shape (m, n, k) whose input, weights and output are at these addresses."""
    m_pad, n_pad, k_pad = array.pad(*shape)
    tiles = m_pad // array.rows * (n_pad // array.cols)
    length = tiles * (3 * (k_pad // array.depth) + 2)
    return Layer(*shape, m_pad, n_pad, k_pad, *addresses, first, length)


def place_side_by_side(
    array: Array, count: int, shape: tuple[int, int, int], *, weight_addr: int, input_addr: int
) -> list[Layer]:
    """Independent products of one shape: their inputs are back to back, then their outputs."""
    m_pad, n_pad, k_pad = array.pad(*shape)
    output_addr = input_addr + count * m_pad * k_pad
    length = place(array, shape, (0, 0, 0), 0).instruction_count
    layers = []
    for i in range(count):
        addresses = (
            input_addr + i * m_pad * k_pad,
            weight_addr + i * n_pad * k_pad,
            output_addr + i * m_pad * n_pad,
        )
        layers.append(place(array, shape, addresses, i * length))
    return layers


def emit(array: Array, layers: Sequence[Layer]) -> Instructions:
    total = sum(layer.instruction_count for layer in layers)
    if total > MAX_INSTRUCTIONS:
        raise SystolicError(
            f"the program needs {total} instructions, and the limit is {MAX_INSTRUCTIONS}: "
            "use a larger array"
        )
    instructions = np.empty(total, np.uint32)
    for layer in layers:
        i = np.arange(0, layer.m_pad, array.rows)[:, None, None]
        j = np.arange(0, layer.n_pad, array.cols)[None, :, None]
        p = np.arange(0, layer.k_pad, array.depth)
        own = instructions[layer.first_instruction :][: layer.instruction_count]
        tiles = own.reshape(i.size, j.size, -1)
        tiles[..., 0:-2:3] = LOAD_INPUT + layer.input_addr + p * layer.m_pad + i
        tiles[..., 1:-2:3] = LOAD_WEIGHT + layer.weight_addr + p * layer.n_pad + j
        tiles[..., 2:-2:3] = GEMM + array.depth
        tiles[..., -2] = DRAIN
        tiles[..., -1:] = STORE + layer.output_addr + j * layer.m_pad + i
    return instructions


def _blank_case(array: Array, layers: Sequence[Layer], dram_words: int | None) -> Case:
    needed = max(
        max(one.input_addr + one.m_pad * one.k_pad, one.output_addr + one.m_pad * one.n_pad)
        for one in layers
    )
    if max(needed, dram_words or 0) > MAX_WORDS:
        wanted = max(needed, dram_words or 0)
        raise SystolicError(f"a DRAM of {wanted} words is over the limit of {MAX_WORDS}")
    if dram_words is not None and dram_words < needed:
        raise SystolicError(f"the layers need {needed} words, but dram_words is {dram_words}")
    return Case(array, layers, emit(array, layers), np.zeros(dram_words or needed, array.dtype))


def _put_transposed(dram: Words, address: int, stride: int, matrix: Words) -> None:
    rows, columns = matrix.shape
    dram[address : address + columns * stride].reshape(columns, stride)[:, :rows] = matrix.T


def _tensor(array: Array, values: ArrayLike, name: str, dimensions: int) -> Words:
    words = as_words(array, values, name)
    if words.ndim != dimensions or not words.size:
        raise SystolicError(
            f"{name} must have {dimensions} dimensions, none empty, and has shape {words.shape}"
        )
    return words


def first_overflow(array: Array, x: ArrayLike, weights: Iterable[ArrayLike]) -> str | None:
    """Describe the first result of a chain of layers that does not fit in a signed word."""
    y = np.asarray(x, np.float64)
    limit = 2 ** (array.data_bits - 1)
    for index, weight in enumerate(weights):
        y = y @ np.asarray(weight, np.float64).swapaxes(-1, -2)
        if y.max() >= limit or y.min() < -limit:
            worst = y.max() if y.max() >= limit else y.min()
            return f"layer {index} gives {worst:.0f}, which overflows {array.data_bits} bits"
    return None


def _warn_of_overflow(array: Array, x: Words, weights: Iterable[Words]) -> None:
    if overflow := first_overflow(array, x, weights):
        warnings.warn(f"{overflow} and wraps round", OverflowWarning, stacklevel=3)


def compile_layers(
    array: Array, x: ArrayLike, weights: Sequence[ArrayLike], *, dram_words: int | None = None
) -> Case:
    """Compile x @ weights[0].T @ weights[1].T ..., each layer reading the last where it lies.

    The result is `case.layers[-1].output(dram)`. DRAM is as small as it can be, unless given.
    """
    inputs = _tensor(array, x, "the input", 2)
    matrices = [_tensor(array, w, f"weights {i}", 2) for i, w in enumerate(weights)]
    if not matrices:
        raise SystolicError("there are no weights")
    m, width = inputs.shape
    sizes = [array.pad(m, *matrix.shape) for matrix in matrices]
    weights_end = sum(n_pad * k_pad for _, n_pad, k_pad in sizes)

    layers: list[Layer] = []
    input_addr, weight_addr, first = weights_end, 0, 0
    for matrix, (m_pad, n_pad, k_pad) in zip(matrices, sizes, strict=True):
        n, k = matrix.shape
        if k != width:
            raise SystolicError(
                f"weights {len(layers)} have {k} columns, but that layer's input has {width}"
            )
        fits_below = input_addr - weights_end >= m_pad * n_pad
        output_addr = weights_end if fits_below else input_addr + m_pad * k_pad
        layers.append(place(array, (m, n, k), (input_addr, weight_addr, output_addr), first))
        input_addr, width = output_addr, n
        weight_addr += n_pad * k_pad
        first += layers[-1].instruction_count

    case = _blank_case(array, layers, dram_words)
    _put_transposed(case.dram, weights_end, layers[0].m_pad, inputs)
    for layer, matrix in zip(layers, matrices, strict=True):
        _put_transposed(case.dram, layer.weight_addr, layer.n_pad, matrix)
    _warn_of_overflow(array, inputs, matrices)
    return case


def _pair(value: Pair, name: str, least: int) -> tuple[int, int]:
    values = np.ravel(value)
    if values.size not in (1, 2) or values.dtype.kind not in "iu" or values.min() < least:
        raise SystolicError(f"{name} must be one or two integers from {least} up, not {value!r}")
    return int(values[0]), int(values[-1])


def im2col(
    images: NDArray[Scalar],
    filters: NDArray[Any],
    *,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
) -> NDArray[Scalar]:
    """Each output pixel's inputs, with the shape (groups, k, batch, height, width)."""
    step_h, step_w = _pair(stride, "stride", 1)
    pad_h, pad_w = _pair(padding, "padding", 0)
    gap_h, gap_w = _pair(dilation, "dilation", 1)
    filter_count, depth, kernel_h, kernel_w = filters.shape
    if groups < 1 or filter_count % groups or images.shape[1] != depth * groups:
        raise SystolicError(
            f"filters of shape {filters.shape} in {groups} groups "
            f"do not fit images of shape {images.shape}"
        )
    if pad_h or pad_w:
        images = np.pad(images, [(0, 0), (0, 0), (pad_h, pad_h), (pad_w, pad_w)])
    span = ((kernel_h - 1) * gap_h + 1, (kernel_w - 1) * gap_w + 1)
    if span[0] > images.shape[2] or span[1] > images.shape[3]:
        raise SystolicError(f"the kernel spans {span}, more than the image's {images.shape[2:]}")
    windows = sliding_window_view(images, (1, 1, *span))[..., 0, 0, :, :]
    windows = windows[:, :, ::step_h, ::step_w, ::gap_h, ::gap_w]
    batch, _, height, width = windows.shape[:4]
    return windows.transpose(1, 4, 5, 0, 2, 3).reshape(groups, -1, batch, height, width)


def compile_conv2d(
    array: Array,
    images: ArrayLike,
    filters: ArrayLike,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    dram_words: int | None = None,
) -> Case:
    """Compile a convolution, with the shapes and options of PyTorch's conv2d.

    Each group is a layer. Its output has a row for each pixel of each image, and a column for each
    of its filters.
    """
    kernels = _tensor(array, filters, "the filters", 4)
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    columns = im2col(_tensor(array, images, "the images", 4), kernels, groups=groups, **options)
    k = columns.shape[1]
    inputs, weights = columns.reshape(groups, k, -1).swapaxes(1, 2), kernels.reshape(groups, -1, k)
    shape = (inputs.shape[1], weights.shape[1], k)
    _, n_pad, k_pad = array.pad(*shape)
    weights_end = groups * n_pad * k_pad
    layers = place_side_by_side(array, groups, shape, weight_addr=0, input_addr=weights_end)
    case = _blank_case(array, layers, dram_words)
    for layer, x, w in zip(layers, inputs, weights, strict=True):
        _put_transposed(case.dram, layer.input_addr, layer.m_pad, x)
        _put_transposed(case.dram, layer.weight_addr, layer.n_pad, w)
    _warn_of_overflow(array, inputs, [weights])
    return case
