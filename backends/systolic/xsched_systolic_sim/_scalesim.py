"""SCALE-Sim's topology and config files, and its count of compute cycles."""

from __future__ import annotations

import configparser
import itertools
import re
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath
from xsched_systolic_sim._text import fault, quote, read_rows, read_settings, whole_number

MAX_LAYERS = 1_000_000
MAX_SIZE = 2**40
_GEMM_COLUMNS = ("M", "N", "K")
_CONV_COLUMNS = (
    *("IFMAP height", "IFMAP width", "filter height", "filter width"),
    *("channels", "num filter", "strides"),
)
DATAFLOWS = {"os": "output-stationary", "ws": "weight-stationary", "is": "input-stationary"}
_SPARSITY = re.compile(r"(\d{1,9})\s*:\s*(\d{1,9})")


class Product(NamedTuple):
    """A layer of a topology, as an (m x k) by (k x n) product."""

    name: str
    m: int
    n: int
    k: int

    def compute_cycles(self, rows: int, cols: int, dataflow: str = "os") -> int:
        """SCALE-Sim's count, which has no time for loads and stores."""
        # What stays in the array is cut into folds. An operand first takes `rows` cycles to enter.
        match dataflow:
            case "os":
                height, width, steps = self.m, self.n, self.k
            case "ws":
                height, width, steps = self.k, self.n, rows + self.m
            case "is":
                height, width, steps = self.k, self.m, rows + self.n
            case _:
                raise SystolicError(f"the dataflow is os, ws or is, not {quote(dataflow)}")
        return -(-height // rows) * -(-width // cols) * (steps + rows + cols - 2) - 1

    def utilization(self, rows: int, cols: int, dataflow: str = "os") -> float:
        """The share of the cells' time, from cycle 0 to `compute_cycles`, that is useful."""
        cycles = self.compute_cycles(rows, cols, dataflow) + 1
        return self.m * self.n * self.k / (rows * cols * cycles)


class Architecture(NamedTuple):
    rows: int
    cols: int
    dataflow: str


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
        m = (-(-(height - filter_h) // stride_h) + 1) * (-(-(width - filter_w) // stride_w) + 1)
        if "DP" in name:
            products = [
                Product(f"{name}Channel_{channel}", m, filters, filter_h * filter_w)
                for channel in range(channels if channels <= room else 0)
            ]
        else:
            products = [Product(name, m, filters, filter_h * filter_w * channels)]
    if not 0 < len(products) <= room:
        raise SystolicError(f"a topology has at most {MAX_LAYERS} layers and depthwise channels")
    return products


def read_config(path: StrPath) -> tuple[int, int]:
    """The rows and columns of an array like the simulated one, which is output-stationary."""
    return read_architecture(path, dataflows=["os"])[:2]


def read_architecture(path: StrPath, dataflows: Collection[str] = tuple(DATAFLOWS)) -> Architecture:
    """A config that asks for another dataflow, or for what isn't modelled, is refused."""
    path = Path(path)
    # Indented keys would otherwise continue the value above them.
    lines = [line.strip() for line in read_settings(path).split("\n")]
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_file(lines)
    except configparser.MissingSectionHeaderError as error:
        raise fault(path, error.lineno, "expected a section, such as [general]") from None
    except configparser.ParsingError as error:
        raise fault(path, error.errors[0][0], "expected `key: value` or `[section]`") from None
    except (configparser.DuplicateOptionError, configparser.DuplicateSectionError) as error:
        raise fault(path, error.lineno or 1, "this key or section is given twice") from None
    values = {key: value.strip("\"'") for part in parser.values() for key, value in part.items()}

    def refuse(key: str, cause: str) -> SystolicError:
        for number, line in enumerate(lines, 1):
            if line.lower().startswith(key.lower()):
                return fault(path, number, cause)
        return SystolicError(f"{path}: {key} is missing")

    def size(key: str) -> int:
        value = whole_number(values.get(key.lower(), ""))
        if value is None or value < 1:
            found = quote(values.get(key.lower()))
            raise refuse(key, f"{key} must be a positive whole number, not {found}")
        return value

    dataflow = values.get("dataflow", "").lower()
    if dataflow not in dataflows:
        name = quote(dataflow) + (f" ({DATAFLOWS[dataflow]})" if dataflow in DATAFLOWS else "")
        raise refuse(
            "Dataflow", f"dataflow {name} is not modelled here: use {' or '.join(dataflows)}"
        )
    if parser.BOOLEAN_STATES.get(values.get("sparsitysupport", "").lower()):
        raise refuse("SparsitySupport", "sparsity is not modelled: set SparsitySupport to false")
    if values.get("interfacebandwidth", "").upper() == "USER":
        warnings.warn("compute_cycles has no stalls for InterfaceBandwidth USER", stacklevel=2)
    return Architecture(size("ArrayHeight"), size("ArrayWidth"), dataflow)
