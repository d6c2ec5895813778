"""Floating-point products on the device: quantize, launch, and scale the result back."""

from __future__ import annotations

import itertools
import threading
import warnings
from collections import OrderedDict
from collections.abc import Hashable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from xsched_systolic_sim._array import MAX_WORDS, Array, Words
from xsched_systolic_sim._case import Case
from xsched_systolic_sim._compiler import Pair, emit, im2col, place_side_by_side
from xsched_systolic_sim._driver import Context, Memory, Program, Queue
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath, write_case
from xsched_systolic_sim._quantize import (
    FIRST_TERMS,
    MOST_TERMS,
    Floats,
    PrecisionWarning,
    Scales,
    imprecise_lines,
    quantize,
)

# Weights that stay are at the bottom of DRAM. One launch's other matrices are at the top.
SCRATCH_WORDS = 1 << 24
RESIDENT_WORDS = MAX_WORDS - SCRATCH_WORDS
_KEPT_PROGRAMS = 1024
_KEPT_INSTRUCTIONS = 1 << 25
# The longer a sum, the fewer bits each term may have. Longer ones are cut, and added on the host.
_LONGEST_SUM = {16: 256, 32: 1 << 14}


class _Resident(NamedTuple):
    source: Floats  # a copy, to notice any change
    address: int
    scales: Scales


class Accelerator:
    """Multiplies floats on the shared device, through one queue. No product can overflow.

    With `save_to`, each launch is also written there as a numbered case folder.
    """

    def __init__(self, array: Array, *, save_to: StrPath | None = None) -> None:
        self.array = array
        self.queue = Queue(Context(array))
        self._memory = Memory(self.queue.context, MAX_WORDS)
        self._lock = threading.Lock()
        self._residents: dict[Hashable, _Resident] = {}
        self._resident_end = 0
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._save_to = save_to
        self._launches = itertools.count()

    def close(self) -> None:
        self.queue.context.close()

    def matmul(self, a: ArrayLike, b: ArrayLike, *, keep_b: bool = False) -> Floats:
        """Like `a @ b` for two or more dimensions. `keep_b` leaves b in DRAM for the next time."""
        left, right = _floats(a), _floats(b)
        if min(left.ndim, right.ndim) < 2 or left.shape[-1] != right.shape[-2]:
            raise SystolicError(f"cannot multiply shapes {left.shape} and {right.shape}")
        k, n = right.shape[-2:]
        if not left.size or not right.size:
            zeros: Floats = left @ right
            return zeros
        if right.ndim == 2:
            product = self._multiply(left.reshape(1, -1, k).swapaxes(1, 2), right[None], keep_b)
            return product.swapaxes(1, 2).reshape(*left.shape[:-1], n)
        batch, m = np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2]
        left = np.broadcast_to(left, (*batch, m, k)).reshape(-1, m, k)
        right = np.broadcast_to(right, (*batch, k, n)).reshape(-1, k, n)
        product = self._multiply(left.swapaxes(1, 2), right, keep_b)
        return product.swapaxes(1, 2).reshape(*batch, m, n)

    def conv2d(
        self,
        images: ArrayLike,
        filters: ArrayLike,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        keep_filters: bool = False,
    ) -> Floats:
        """Like PyTorch's conv2d, without a bias."""
        inputs, kernels = _floats(images), _floats(filters)
        if inputs.ndim != 4 or kernels.ndim != 4 or not inputs.size or not kernels.size:
            raise SystolicError(f"cannot convolve shapes {inputs.shape} and {kernels.shape}")
        options = {"stride": stride, "padding": padding, "dilation": dilation}
        # im2col repeats each pixel, so take only as many images at once as a launch could hold.
        at_once = max(1, SCRATCH_WORDS // (inputs[0].size * kernels[0, 0].size))
        outputs = []
        for start in range(0, len(inputs), at_once):
            columns = im2col(inputs[start : start + at_once], kernels, groups=groups, **options)
            k, *pixels = columns.shape[1:]
            weights = kernels.reshape(groups, -1, k).swapaxes(1, 2)
            product = self._multiply(columns.reshape(groups, k, -1), weights, keep_filters)
            outputs.append(product.reshape(-1, *pixels).swapaxes(0, 1))
        return np.concatenate(outputs) if len(outputs) > 1 else outputs[0]

    def _multiply(self, x: Floats, w: Floats, keep: bool, terms: int = 0) -> Floats:
        """Multiply (batch, k, m) by (batch, k, n) into (batch, n, m), all transposed as in DRAM."""
        terms = terms or FIRST_TERMS[self.array.data_bits]
        (batch, k, m), n = x.shape, w.shape[2]
        longest = _LONGEST_SUM[self.array.data_bits]
        if k > longest:
            parts = (
                self._multiply(x[:, p : p + longest], w[:, p : p + longest], keep)
                for p in range(0, k, longest)
            )
            return sum(parts, next(parts))

        m_pad, n_pad, k_pad = self.array.pad(terms * m, terms * n, k)
        words = batch * (m_pad * k_pad + n_pad * k_pad + m_pad * n_pad)
        tiles = batch * (m_pad // self.array.rows) * (n_pad // self.array.cols)
        if max(words, tiles * (3 * k_pad // self.array.depth + 2)) <= SCRATCH_WORDS:
            return self._multiply_precisely(x, w, keep, terms)
        if batch > 1:
            axis, halves = 0, zip(np.array_split(x, 2), np.array_split(w, 2), strict=True)
        elif m > self.array.rows and (m_pad >= n_pad or n <= self.array.cols):
            axis, halves = 2, zip(np.array_split(x, 2, axis=2), (w, w), strict=True)
        elif n > self.array.cols:
            axis, halves = 1, zip((x, x), np.array_split(w, 2, axis=2), strict=True)
        else:
            first, second = slice(k // 2), slice(k // 2, None)
            half = self._multiply(x[:, first], w[:, first], keep, terms)
            return half + self._multiply(x[:, second], w[:, second], keep, terms)
        return np.concatenate([self._multiply(*half, keep, terms) for half in halves], axis)

    def _multiply_precisely(self, x: Floats, w: Floats, keep: bool, terms: int) -> Floats:
        """Launch a product that fits, and again with one more term where rounding lost too much."""
        bits = self.array.data_bits
        with self._lock:
            product, x_scales, w_scales = self._launch(x, w, keep, terms)
        x_side, w_side = (x, x_scales), (w, w_scales)
        of_w = imprecise_lines(product, w_side, x_side, bits)
        of_x = imprecise_lines(product.swapaxes(1, 2), x_side, w_side, bits)
        if terms < MOST_TERMS[bits]:
            if of_w.mean() + of_x.mean() > 1 / 2:
                return self._multiply(x, w, keep, terms + 1)
            for b in np.flatnonzero(of_w.any(1)):
                again = self._multiply(x[b, None], w[b, None][..., of_w[b]], False, terms + 1)
                product[b, of_w[b]] = again[0]
            for b in np.flatnonzero(of_x.any(1)):
                again = self._multiply(x[b, None][..., of_x[b]], w[b, None], False, terms + 1)
                product[b][:, of_x[b]] = again[0]
        elif of_w.any() or of_x.any():
            warnings.warn(
                f"a product's values span too many magnitudes for {bits}-bit words, so part of "
                "its result is imprecise",
                PrecisionWarning,
                stacklevel=1,
            )
        return product.astype(np.result_type(x, w), copy=False)

    def _launch(
        self, x: Floats, w: Floats, keep: bool, terms: int
    ) -> tuple[Floats, Scales, Scales]:
        batch, k, m, n = len(x), x.shape[1], terms * x.shape[2], terms * w.shape[2]
        m_pad, n_pad, k_pad = self.array.pad(m, n, k)
        weight_addr, w_scales = self._place_weights(w, keep, (k_pad, n_pad), terms)
        inputs, x_scales = quantize(self.array, x, (k_pad, m_pad), terms)
        self.queue.write(self._memory, inputs, RESIDENT_WORDS)
        if self._save_to is not None:
            self._save(Path(self._save_to), inputs, (m, n, k), weight_addr)
        self.queue.launch(self._program(batch, (m, n, k), weight_addr), self._memory)
        words = self.queue.read(self._memory, RESIDENT_WORDS + inputs.size, batch * n_pad * m_pad)
        product = words.reshape(batch, n_pad, m_pad)[:, :n, :m] * x_scales.steps.reshape(
            batch, 1, m
        )
        product *= w_scales.steps.reshape(batch, n, 1)
        if terms > 1:
            product = product.reshape(batch, terms, n // terms, terms, m // terms).sum((1, 3))
        return product, x_scales, w_scales

    def _place_weights(
        self, w: Floats, keep: bool, padded: tuple[int, int], terms: int
    ) -> tuple[int, Scales]:
        key = (w.ctypes.data, w.shape, w.strides, terms)
        resident = self._residents.get(key)
        if resident and np.array_equal(resident.source, w):
            return resident.address, resident.scales
        words, scales = quantize(self.array, w, padded, terms)
        if resident:
            address = resident.address
        elif not keep:
            address = MAX_WORDS - words.size
        else:
            if self._resident_end + words.size > RESIDENT_WORDS:
                self._residents.clear()
                self._resident_end = 0
            address = self._resident_end
            self._resident_end += words.size
        self.queue.write(self._memory, words, address)
        if keep or resident:
            self._residents[key] = _Resident(w.copy("K"), address, scales)
        return address, scales

    def _program(self, batch: int, shape: tuple[int, int, int], weight_addr: int) -> Program:
        key = (batch, self.array.pad(*shape), weight_addr)
        if key not in self._programs:
            held = sum(program.instruction_count for program in self._programs.values())
            while len(self._programs) >= _KEPT_PROGRAMS or held > _KEPT_INSTRUCTIONS:
                with self._programs.popitem(last=False)[1] as oldest:
                    held -= oldest.instruction_count
            layers = place_side_by_side(
                self.array, batch, shape, weight_addr=weight_addr, input_addr=RESIDENT_WORDS
            )
            self._programs[key] = Program(self.queue.context, emit(self.array, layers), layers)
        self._programs.move_to_end(key)
        return self._programs[key]

    def _save(
        self, folder: Path, inputs: Words, shape: tuple[int, int, int], weight_addr: int
    ) -> None:
        """Write this launch with a DRAM that holds its own matrices and no others."""
        batch, (m_pad, n_pad, k_pad) = len(inputs), self.array.pad(*shape)
        weights = self.queue.read(self._memory, weight_addr, batch * n_pad * k_pad)
        outputs = np.zeros(batch * n_pad * m_pad, self.array.dtype)
        layers = place_side_by_side(
            self.array, batch, shape, weight_addr=0, input_addr=len(weights)
        )
        dram = np.concatenate([weights, inputs.ravel(), outputs])
        case = Case(self.array, layers, emit(self.array, layers), dram)
        write_case(folder / f"{next(self._launches):04}", case)


def _floats(values: ArrayLike) -> Floats:
    given = np.asarray(values)
    if given.dtype.kind not in "biuf":
        raise SystolicError(f"the array multiplies real numbers, not {given.dtype}")
    return given.astype(np.result_type(given, np.float32), copy=False)
