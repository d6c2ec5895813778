"""SCALE-Sim's topology files."""

from __future__ import annotations

import dataclasses
import itertools
import re
import warnings
from pathlib import Path

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath
from xsched_systolic_sim._product import MAX_LAYERS, MAX_SIZE, Axis, Product
from xsched_systolic_sim._text import fault, quote, read_rows, whole_number

_GEMM_COLUMNS = ("M", "N", "K")
_CONV_COLUMNS = (
    *("IFMAP height", "IFMAP width", "filter height", "filter width"),
    *("channels", "num filter", "strides"),
)
_SPARSITY = re.compile(r"(\d{1,9})\s*:\s*(\d{1,9})")


def read_topology(path: StrPath) -> list[Product]:
    """Read a GEMM or convolution topology. A depthwise layer gives a product for each channel."""
    path = Path(path)
    products: list[Product] = []
    header: list[str] = []
    sparse = False
    for number, cells in read_rows(path):
        has_numbers = any(whole_number(cell) is not None for cell in cells[1:])
        is_title = len(cells) == 1 or (not header and not products and _is_prose(cells))
        if len(cells) >= 4 and not has_numbers and (not products or cells == header):
            if header and cells != header and _columns(header)[1]:
                raise fault(path, number, f"expected a layer's sizes, found {quote(cells[1])}")
            header = cells
        elif products and cells[0].lower() in ("total", "totals"):
            warnings.warn(f"line {number} is taken for a total, and left out", stacklevel=2)
        elif not is_title:
            try:
                products += _products(cells, header, MAX_LAYERS - len(products))
            except SystolicError as error:
                raise fault(path, number, str(error)) from None
            ratios = filter(None, map(_SPARSITY.fullmatch, cells[1:]))
            sparse |= any(ratio[1] != ratio[2] for ratio in ratios)
    if not products:
        raise SystolicError(f"{path} has no layers: expected lines such as `name, M, N, K,`")
    if sparse:
        warnings.warn("sparsity is not modelled, so every layer counts as dense", stacklevel=2)
    return products


def _is_prose(cells: list[str]) -> bool:
    return len(cells) < 4 and whole_number(cells[1]) is None


def _letters(text: str) -> str:
    return re.sub("[^a-z]", "", text.lower()).removesuffix("s")


def _columns(header: list[str]) -> tuple[tuple[str, ...], list[int] | None]:
    """The kind of layer that a header announces, and where it puts each column, if it names all."""
    names = [_letters(cell) for cell in header]
    for columns in (_GEMM_COLUMNS, _CONV_COLUMNS):
        if all(_letters(column) in names for column in columns):
            return columns, [names.index(_letters(column)) for column in columns]
    return (_CONV_COLUMNS if len(header) > len(_CONV_COLUMNS) else _GEMM_COLUMNS), None


def _size(cells: list[str], position: int, column: str) -> int:
    if position >= len(cells) or not cells[position]:
        raise SystolicError(f"{column} is missing")
    size = whole_number(cells[position])
    if size is None or not 1 <= size <= MAX_SIZE:
        found = quote(cells[position])
        raise SystolicError(f"{column} must be a whole number from 1 to {MAX_SIZE}, not {found}")
    return size


def _products(cells: list[str], header: list[str], room: int) -> list[Product]:
    # SCALE-Sim goes by position, and its own files have careless headers. So do we, unless the
    # header names every column.
    columns, positions = _columns(header)
    if positions is None:
        given = [cell for cell in itertools.takewhile(bool, cells) if not _SPARSITY.fullmatch(cell)]
        columns = _CONV_COLUMNS if len(given) > 1 + len(_GEMM_COLUMNS) else columns
        positions = list(range(1, len(columns) + 1))
    sizes = [_size(cells, *column) for column in zip(positions, columns, strict=True)]
    labels = [_letters(cell) for cell in header]
    named = [i for i, label in enumerate(labels) if label in ("layer", "layername", "name")]
    name = "".join(cells[(named or [0])[0] :][:1])

    after = max(positions) + 1
    extra, extra_label = "".join(cells[after : after + 1]), "".join(labels[after : after + 1])
    has_extra_size = whole_number(extra) is not None and after not in named
    if columns is _GEMM_COLUMNS:
        if has_extra_size and not extra_label:
            raise SystolicError("a GEMM layer has only a name, M, N and K")
        products, channels = [Product(name, *sizes)], 1
    else:
        has_stride_w = has_extra_size and (not extra_label or "stride" in extra_label)
        stride_w = _size(cells, after, "stride width") if has_stride_w else sizes[-1]
        height, width, filter_h, filter_w, channels, filters, stride_h = sizes
        if filter_h > height or filter_w > width:
            raise SystolicError("the filter is larger than the IFMAP")
        # SCALE-Sim rounds up, where PyTorch rounds down.
        axes = [
            Axis(size, -(-(size - taps) // stride) + 1, taps, stride)
            for size, taps, stride in ((height, filter_h, stride_h), (width, filter_w, stride_w))
        ]
        if "DP" in name:
            one = Product.of_convolution(name, axes, 1, filters)
            products = [
                dataclasses.replace(one, name=f"{name}Channel_{channel}")
                for channel in range(channels if channels <= room else 0)
            ]
        else:
            products = [Product.of_convolution(name, axes, channels, filters)]
    if not 0 < len(products) <= room:
        raise SystolicError(f"a topology has at most {MAX_LAYERS} layers and depthwise channels")
    return products
