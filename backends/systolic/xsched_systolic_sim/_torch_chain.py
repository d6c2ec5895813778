"""Compiles a model that is nothing but products into one program, which needs no host."""

from __future__ import annotations

import contextlib
import itertools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from xsched_systolic_sim._array import Array, Words
from xsched_systolic_sim._case import Case
from xsched_systolic_sim._compiler import OverflowWarning, compile_conv2d, compile_layers
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._quantize import Floats, PrecisionWarning
from xsched_systolic_sim._simulator import simulate

Tensor = Any
_FEWEST_LEVELS = 16
_TOLERANCE = 0.02  # of the result's length
_OPERAND_NAMES = ("input", "weight", "other", "mat2")
_CONV_ARGUMENTS = ("input", "weight", "bias", "stride", "padding", "dilation", "groups")


class CompiledModel(NamedTuple):
    case: Case
    output_shape: tuple[int, ...]
    scale: float
    """The worth of 1 in the result. It is 1 if the model and its input hold only whole numbers."""
    is_convolution: bool

    def output(self, dram: Words) -> Tensor:
        """The model's result, as float64, from the DRAM after a run."""
        if self.is_convolution:
            pixels = np.hstack([layer.output(dram) for layer in self.case.layers])
            height, width = self.output_shape[-2:]
            words = pixels.reshape(-1, height, width, pixels.shape[1]).transpose(0, 3, 1, 2)
        else:
            words = self.case.layers[-1].output(dram)
        return torch.from_numpy(words.reshape(self.output_shape) * self.scale)


def _refuse(what: str) -> SystolicError:
    return SystolicError(
        f"one program cannot hold {what}, which needs the host. Use torch.compile(model, "
        'backend="systolic", options={"save_to": FOLDER}) to get a program for each product'
    )


class _Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Notes a chain of products, each of which takes the result of the one before."""

    def __init__(self) -> None:
        super().__init__()
        self.operands: list[Tensor] = []  # the first product's input, then each one's weights
        self.convolution: dict[str, Any] | None = None
        self.latest: Tensor = None
        self._latest_version = 0

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = function.__name__.strip("_")
        if name in ("linear", "conv2d", "matmul", "mm"):
            self._note(name, {**dict(zip(_CONV_ARGUMENTS, args, strict=False)), **(kwargs or {})})
            self.latest, self._latest_version = result, result._version
        elif self.operands and any(arg is self.latest for arg in args):
            is_new = isinstance(result, torch.Tensor) and result is not self.latest
            if is_new or self.latest._version != self._latest_version:
                raise _refuse(name)
        return result

    def _note(self, name: str, arguments: dict[str, Any]) -> None:
        x, weight = (arguments.pop(key) for key in _OPERAND_NAMES if key in arguments)
        if arguments.pop("bias", None) is not None:
            raise _refuse("a bias")
        if not self.operands:
            self.operands.append(x)
        elif name == "conv2d" or self.convolution is not None:
            raise _refuse("a convolution together with another layer")
        elif x is not self.latest:
            raise _refuse("a product that does not take the result of the one before")
        if name == "conv2d":
            self.convolution = arguments
        elif weight.ndim != 2:
            raise _refuse("a product with a vector or a batch of matrices on the right")
        self.operands.append(weight.T if name in ("matmul", "mm") else weight)


def _compile(array: Array, operands: list[Floats], convolution: dict[str, Any] | None) -> Case:
    x, *weights = operands
    if convolution is None:
        return compile_layers(array, x.reshape(-1, x.shape[-1]), weights)
    images, options = x.reshape(-1, *x.shape[-3:]), dict(convolution)
    if isinstance(options.get("padding"), str):
        spans = (np.array(weights[0].shape[2:]) - 1) * options.get("dilation", 1)
        spans *= options.pop("padding") == "same"
        images = np.pad(
            images, [(0, 0), (0, 0), *((span // 2, span - span // 2) for span in spans)]
        )
    return compile_conv2d(array, images, weights[0], **options)


def _balance(operands: list[Floats], convolution: dict[str, Any] | None) -> list[Floats]:
    """Even out the two factors of each term of each sum, which leaves the result as it is.

    A whole matrix shares one scale, so a large column would leave the others no bits.
    """
    balanced = [operand.copy() for operand in operands]
    for index, (left, right) in enumerate(itertools.pairwise(balanced)):
        # These views have the summed channels on their first axes.
        if convolution is None:
            left, right = (left if index else np.moveaxis(left, -1, 0))[None], right.T[None]
        else:
            groups = convolution.get("groups", 1)
            left = np.moveaxis(left, -3, 0)
            left = left.reshape(groups, -1, *left.shape[1:])
            right = right.reshape(groups, -1, *right.shape[1:]).swapaxes(1, 2)
        peaks = [abs(side).max(tuple(range(2, side.ndim)), keepdims=True) for side in (left, right)]
        shared = np.sqrt(peaks[0].ravel() * peaks[1].ravel())
        for side, peak in zip((left, right), peaks, strict=True):
            side *= shared.reshape(peak.shape) / np.where(peak > 0, peak, 1)
    return balanced


def compile_model(model: Callable[[Tensor], Tensor], x: Tensor, array: Array) -> CompiledModel:
    """Compile `model(x)`: a chain of Linear layers and matmuls, or one Conv2d, with no bias.

    Whole numbers are used as they are. Otherwise every matrix is quantized, as finely as the word
    allows. A result that would overflow is an error.
    """
    with torch.inference_mode(False), torch.no_grad(), _Recorder() as recorder:
        output = model(x)
    if not recorder.operands or output is not recorder.latest:
        raise _refuse("a result that is not that of the last product")
    operands = [tensor.double().numpy(force=True) for tensor in recorder.operands]
    if not all(np.isfinite(operand).all() for operand in operands):
        raise SystolicError("cannot quantize a matrix that holds infinity or NaN")

    def attempt(matrices: list[Floats], scale: float) -> CompiledModel:
        with warnings.catch_warnings(action="error", category=OverflowWarning):
            case = _compile(array, matrices, recorder.convolution)
        return CompiledModel(case, tuple(output.shape), scale, recorder.convolution is not None)

    largest = 2 ** (array.data_bits - 1) - 1
    if all(
        (operand % 1 == 0).all() and abs(operand).max(initial=0) <= largest for operand in operands
    ):
        try:
            return attempt(operands, 1.0)
        except OverflowWarning as overflow:
            raise SystolicError(f"{overflow}: use wider words or smaller values") from None

    def quantized(matrices: list[Floats]) -> CompiledModel:
        # The array cannot rescale between layers, so the matrices share the word's bits.
        levels = largest ** (1 / len(matrices))
        while levels >= _FEWEST_LEVELS:
            steps = [float(abs(matrix).max(initial=0)) / levels or 1.0 for matrix in matrices]
            try:
                words = [np.rint(one / step) for one, step in zip(matrices, steps, strict=True)]
                return attempt(words, math.prod(steps))
            except OverflowWarning:
                levels *= 0.8
        raise _refuse(f"this chain without overflowing {array.data_bits} bits, except by rescaling")

    def error(compiled: CompiledModel) -> float:
        missed = compiled.output(simulate(compiled.case).dram) - output
        return float(missed.norm() / output.double().norm()) if output.any() else 0.0

    candidates = [quantized(operands)]
    with contextlib.suppress(SystolicError):
        candidates.append(quantized(_balance(operands, recorder.convolution)))
    least, best = min(((error(one), one) for one in candidates), key=lambda pair: pair[0])
    if least > _TOLERANCE:
        cause = f"one program with {array.data_bits}-bit words gives this model an error of"
        cure = 'torch.compile(model, backend="systolic") is more precise'
        warnings.warn(f"{cause} {least:.0%}: {cure}", PrecisionWarning, stacklevel=2)
    return best
