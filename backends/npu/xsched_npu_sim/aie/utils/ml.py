"""Helpers for machine-learning host scripts. They take NumPy arrays and PyTorch tensors."""

from __future__ import annotations

import csv
import json
import math
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from xsched_npu_sim._errors import NpuError
from xsched_npu_sim._words import FileName
from xsched_npu_sim.aie.utils.hostruntime import NPUKernel
from xsched_npu_sim.aie.utils.tensors import Tensor
from xsched_npu_sim.aie.utils.trace.config import TraceConfig

__all__ = [
    "CSVLogger",
    "DataShaper",
    "fuse_single_conv_bn_pair",
    "load_class_label",
    "run_conv_torch_test",
    "unpickle",
]

_BATCH_NORM_EPSILON = 1e-5


class _BadValue(NpuError, ValueError):
    pass


class CSVLogger:
    """Appends rows to a CSV file, under the header that it has or else the first row's keys."""

    def __init__(self, filename: FileName, sep: str = ",") -> None:
        self.filename = str(filename)
        self._file = Path(filename).open("a+", newline="", encoding="utf-8")  # noqa: SIM115
        self._file.seek(0)
        lines = self._file.read().removeprefix("\ufeff").splitlines(keepends=True)
        self.columns = next(filter(None, csv.reader(lines, delimiter=sep)), None)
        if lines and not lines[-1].endswith(("\n", "\r")):
            self._file.write(csv.excel.lineterminator)
        self._writer = csv.writer(self._file, delimiter=sep)

    def set_columns(self, columns: Iterable[str]) -> None:
        if self.columns:
            raise _BadValue(f"{self.filename} already has the columns {self.columns}")
        self.columns = list(columns)
        self._writer.writerow(self.columns)

    def append(self, row: Mapping[str, Any]) -> None:
        if not self.columns:
            self.set_columns(row)
        self._writer.writerow(row.get(column, "-") for column in self.columns or ())
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load_class_label(class_label_file: FileName, num_classes: int) -> list[Any]:
    """The values of a JSON object's keys "0", "1" and so on."""
    try:
        labels = json.loads(Path(class_label_file).read_bytes())
        return [labels[str(number)] for number in range(num_classes)]
    except KeyError as error:
        raise _BadValue(f"{class_label_file} has no label for class {error}") from None
    except (TypeError, ValueError) as error:
        raise _BadValue(f"{class_label_file} is not a JSON object of labels: {error}") from None


def unpickle(file: FileName) -> Any:
    """Loads a Python 2 pickle, such as a CIFAR batch. It can run code, so trust its source."""
    with Path(file).open("rb") as content:
        return pickle.load(content, encoding="latin1")


def fuse_single_conv_bn_pair(
    bn_mean: Any, bn_var: Any, bn_wts: Any, bn_bias: Any, conv_wts: Any
) -> Any:
    """Scales each output channel, in place, by its batch norm's factor truncated to int8."""
    factors = bn_wts / (bn_var + _BATCH_NORM_EPSILON) ** 0.5
    factors = factors.astype(np.int8) if isinstance(factors, np.ndarray) else factors.char()
    conv_wts *= factors.reshape(-1, *[1] * (conv_wts.ndim - 1))
    return conv_wts


class DataShaper:
    """Reorders a tensor's memory. `defOrder` names its axes, with a letter each."""

    def __init__(self, defOrder: str = "RC", print_info: bool = False) -> None:
        self.defOrder = defOrder
        self.print_info = print_info
        self.log_msg: list[str] = []

    def reorder_mat(
        self, mat: ArrayLike, order: str, defOrder: str | None = None, inverse: bool = False
    ) -> NDArray[Any]:
        """A flat array whose axes are `order`, outermost first.

        A number after a letter is an inner block of that axis, and the bare letter is what
        remains, padded with zeros to fit: "CYX" to "YCXC8" gives [Y][C/8][X][8]. With `inverse`,
        `mat` has the original shape and holds reordered data.
        """
        array, axes = np.asarray(mat), defOrder or self.defOrder
        blocks = _blocks(array.shape, axes, order)
        # Each axis is cut into its blocks; `sources` says where each block of `order` then is.
        by_axis = sorted(range(len(blocks)), key=lambda block: blocks[block][0])
        sources = np.argsort(by_axis)
        padded = [math.prod(n for a, n in blocks if a == axis) for axis in range(len(axes))]
        if self.print_info:
            self.log_msg.append(f"reorder {array.shape} as {order}: {[n for _, n in blocks]}")
        if inverse:
            if tuple(padded) != array.shape:
                raise _BadValue(f"{order!r} pads a tensor of {array.shape}, so it has no inverse")
            return array.reshape([n for _, n in blocks]).transpose(by_axis).reshape(-1)
        array = np.pad(array, [(0, p - n) for p, n in zip(padded, array.shape, strict=True)])
        return array.reshape([blocks[b][1] for b in by_axis]).transpose(sources).reshape(-1)


def _blocks(shape: tuple[int, ...], axes: str, order: str) -> list[tuple[int, int]]:
    """The axis and the size of each item of an order."""
    if len(shape) != len(axes) or len(set(axes)) != len(axes):
        raise _BadValue(f"{axes!r} must name each axis of a tensor of shape {shape} once")
    items = re.findall(r"(\D)(\d*)", order)
    if order[:1].isdigit() or {letter for letter, _ in items} != set(axes):
        raise _BadValue(f"{order!r} must use the letters of {axes!r}, block sizes and nothing else")
    remaining = list(shape)
    blocks = []
    for letter, digits in reversed(items):
        axis = axes.index(letter)
        size = int(digits) if digits else remaining[axis]
        if size < 1:
            raise _BadValue(f"{order!r} has a block of size 0")
        remaining[axis] = -(-remaining[axis] // size)
        blocks.append((axis, size))
    if max(remaining) > 1:
        raise _BadValue(f"the blocks of {order!r} do not cover a tensor of shape {shape}")
    return blocks[::-1]


def run_conv_torch_test(
    *,
    xclbin_path: FileName,
    insts_path: FileName,
    golden_model: Any,
    int_inp: Any,
    int_weights: Sequence[Any],
    out_shape_in_layout: Sequence[int],
    out_shape_final: Sequence[int],
    out_scale: Any,
    atol: float,
    kernel_name: str | None = None,
    in_layout: tuple[str, str] = ("YCXC8", "CYX"),
    wts_layout: tuple[str, str] = ("OIYXI8O8", "OIYX"),
    out_reorder: tuple[str, str] = ("CDYX", "YCXD"),
    dtype_in: Any = np.int8,
    dtype_wts: Any = np.int8,
    dtype_out: Any = np.int8,
    trace_size: int = 0,
    trace_file: FileName | None = None,
    log_dir: FileName | None = None,
) -> bool:
    """Run a design on an image and its weights, and say whether it agrees with a PyTorch model."""
    reorder = DataShaper().reorder_mat
    image = int_inp.detach().squeeze().numpy().astype(dtype_in)
    laid_out = reorder(image, *in_layout)
    layers = [reorder(w.detach().numpy().astype(dtype_wts), *wts_layout) for w in int_weights]
    weights = np.concatenate(layers, axis=None)
    out = Tensor(tuple(out_shape_in_layout), dtype_out)
    trace = TraceConfig(trace_size, trace_file or "trace.txt", True) if trace_size else None
    kernel = NPUKernel(xclbin_path, insts_path, trace_config=trace)
    kernel(Tensor(laid_out, dtype_in), Tensor(weights, dtype_wts), out)
    result = reorder(out.numpy() * out_scale, *out_reorder).reshape(out_shape_final)
    if log_dir is not None:
        Path(log_dir).mkdir(parents=True, exist_ok=True)
        logs = {"before_ifm": image, "after_ifm": laid_out, "weights": weights, "after_ofm": result}
        for name, values in logs.items():
            values.tofile(Path(log_dir, f"{name}.txt"), sep=",", format="%d")
    golden_model.eval()
    is_right = np.allclose(result, golden_model(int_inp).detach().numpy(), rtol=0, atol=atol)
    print("PASS!" if is_right else f"Failed: the output is more than {atol} from the model's.")
    return bool(is_right)
