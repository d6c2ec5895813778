"""Access patterns: the order in which a transfer visits a tensor's elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._compiler.source import integer, mistake, where
from xsched_npu_sim._design import Dims
from xsched_npu_sim._errors import warn
from xsched_npu_sim._patterns import MAX_DIMENSION_SIZE, visit

__all__ = ["TensorAccessPattern", "TensorAccessSequence", "TensorTiler2D"]

_HARDWARE_DIMS = 4


def _positive(values: Iterable[Any], what: str) -> list[int]:
    numbers = [integer(value, what) for value in values]
    if not numbers or min(numbers) < 1:
        raise mistake(f"{what} must be at least 1, not {numbers}")
    return numbers


def _no_plot(*_: Any, **__: Any) -> None:
    warn(f"{where()}: the simulator draws no plots of access patterns")


class TensorAccessPattern:
    """Nested loops, outermost first, that visit element `offset + sum(index * stride)`."""

    def __init__(
        self, tensor_dims: Sequence[int], offset: int, sizes: Sequence[int], strides: Sequence[int]
    ) -> None:
        self.tensor_dims = _positive(tensor_dims, "a tensor's sizes")
        self.offset = integer(offset, "an offset")
        self.sizes = _positive(sizes, "a pattern's sizes")
        self.strides = [integer(stride, "a stride") for stride in strides]
        if len(self.strides) != len(self.sizes) or min(self.strides) < 0:
            raise mistake("a pattern needs one stride, of 0 or more, for each size")
        if not 0 <= self.offset < math.prod(self.tensor_dims):
            raise mistake(f"the offset {offset} is outside a tensor of {self.tensor_dims}")

    visualize = _no_plot

    @property
    def transformation_dims(self) -> Dims:
        return list(zip(self.sizes, self.strides, strict=True))

    def _elements(self) -> NDArray[np.intp]:
        places = self.offset + visit(self.transformation_dims, 0, math.prod(self.sizes))
        return places % math.prod(self.tensor_dims)

    def access_generator(self) -> Iterator[int]:
        yield from self._elements().tolist()

    def accesses(self) -> tuple[NDArray[Any], NDArray[Any]]:
        return TensorAccessSequence.from_taps([self]).accesses()

    def access_order(self) -> NDArray[Any]:
        """For each element, the step that last visits it, or -1."""
        return self.accesses()[0]

    def access_count(self) -> NDArray[Any]:
        return self.accesses()[1]

    def compare_access_orders(self, other: TensorAccessPattern) -> bool:
        return np.array_equal(self._elements(), other._elements())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorAccessPattern) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return (
            f"TensorAccessPattern({self.tensor_dims}, offset={self.offset}, "
            f"sizes={self.sizes}, strides={self.strides})"
        )


class TensorAccessSequence(list[TensorAccessPattern]):
    """Each `*_fn` gives a step's value from the step's number and the value before it."""

    def __init__(
        self,
        tensor_dims: Sequence[int],
        num_steps: int,
        offset: int | None = None,
        sizes: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        offset_fn: Callable[[int, Any], int] | None = None,
        sizes_fn: Callable[[int, Any], Sequence[int]] | None = None,
        strides_fn: Callable[[int, Any], Sequence[int]] | None = None,
    ) -> None:
        super().__init__()
        self.tensor_dims = list(tensor_dims)
        for step in range(num_steps):
            offset = offset_fn(step, offset) if offset_fn else offset
            sizes = sizes_fn(step, sizes) if sizes_fn else sizes
            strides = strides_fn(step, strides) if strides_fn else strides
            self.append(TensorAccessPattern(tensor_dims, offset or 0, sizes or (), strides or ()))

    visualize = _no_plot

    @classmethod
    def from_taps(cls, taps: Sequence[TensorAccessPattern]) -> TensorAccessSequence:
        if not taps or any(tap.tensor_dims != taps[0].tensor_dims for tap in taps):
            raise mistake("a sequence needs one or more patterns over the same tensor")
        sequence = cls(taps[0].tensor_dims, 0)
        sequence.extend(taps)
        return sequence

    def accesses(self) -> tuple[NDArray[Any], NDArray[Any]]:
        elements = np.concatenate([tap._elements() for tap in self])
        order = np.full(self.tensor_dims, -1)
        order.reshape(-1)[elements] = np.arange(len(elements))
        return order, np.bincount(elements, minlength=order.size).reshape(order.shape)

    def access_order(self) -> NDArray[Any]:
        return self.accesses()[0]

    def access_count(self) -> NDArray[Any]:
        return self.accesses()[1]

    def compare_access_orders(self, other: TensorAccessSequence) -> bool:
        pairs = zip(self, other, strict=False)
        return len(self) == len(other) and all(a.compare_access_orders(b) for a, b in pairs)


class TensorTiler2D:
    """Cuts a matrix into tiles, and gives a pattern for each tile or group of tiles.

    `prune_step` changes how upstream spells a pattern and not its order, so it is ignored.
    """

    @classmethod
    def simple_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        tile_dims = tile_dims or tensor_dims
        return cls.group_tiler(
            tensor_dims, tile_dims, None, tile_col_major, False, iter_col_major, pattern_repeat
        )

    @classmethod
    def group_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_dims: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        pattern_repeat: int = 1,
        allow_partial: bool = False,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        orders = (tile_col_major, tile_group_col_major, iter_col_major)
        groups = tile_group_dims or (1, 1)
        return cls.step_tiler(
            tensor_dims, tile_dims, groups, None, *orders, allow_partial, pattern_repeat
        )

    @classmethod
    def step_tiler(
        cls,
        tensor_dims: Sequence[int],
        tile_dims: Sequence[int],
        tile_group_repeats: Sequence[int],
        tile_group_steps: Sequence[int] | None = None,
        tile_col_major: bool = False,
        tile_group_col_major: bool = False,
        iter_col_major: bool = False,
        allow_partial: bool = False,
        pattern_repeat: int = 1,
        prune_step: bool = True,
    ) -> TensorAccessSequence:
        """A group has `tile_group_repeats` tiles each way, `tile_group_steps` tiles apart."""
        given = (tensor_dims, tile_dims, tile_group_repeats, tile_group_steps or (1, 1))
        if any(len(pair) != 2 for pair in given):
            raise mistake("TensorTiler2D takes pairs of sizes")
        pairs = [_positive(pair, "a tiling's sizes") for pair in given]
        (_, width), (tile_height, tile_width) = pairs[:2]
        row_groups, column_groups = (
            _groups(*axis, partial=allow_partial) for axis in zip(*pairs, strict=True)
        )
        groups = list(itertools.product(row_groups, column_groups))
        if iter_col_major:
            groups = [(rows, columns) for columns in column_groups for rows in row_groups]
        inside = [(tile_height, width), (tile_width, 1)][:: -1 if tile_col_major else 1]
        taps = []
        for rows, columns in groups:
            between = [(len(rows), rows.step * width), (len(columns), columns.step)]
            between = between[:: -1 if tile_group_col_major else 1]
            sizes, strides = zip(*_fitted([(pattern_repeat, 0), *between, *inside]), strict=True)
            taps.append(TensorAccessPattern(pairs[0], rows[0] * width + columns[0], sizes, strides))
        return TensorAccessSequence.from_taps(taps)


def _groups(length: int, tile: int, repeats: int, step: int, *, partial: bool) -> list[range]:
    """Along one axis, where each group's tiles start."""
    block = tile * repeats * step
    if length % tile or (length % block and not partial):
        raise mistake(f"{length} elements do not divide into groups of {repeats} tiles of {tile}")
    return [
        range(first, min(start + block, length), tile * step)
        for start in range(0, length, block)
        for first in range(start, min(start + tile * step, length), tile)
    ]


def _fitted(dims: Dims) -> Dims:
    """The same order in four dimensions, merging neighbours that continue each other."""
    merged: Dims = []
    for size, stride in dims[:-1]:
        continues = merged and size > 1 and merged[-1][1] == size * stride > 0
        outermost = sum(step > 0 for _, step in merged) == 1  # the one size with no limit
        if continues and (outermost or merged[-1][0] * size <= MAX_DIMENSION_SIZE):
            merged[-1] = (merged[-1][0] * size, stride)
        elif size > 1:
            merged.append((size, stride))
    merged.append(dims[-1])
    if len(merged) > _HARDWARE_DIMS:
        raise mistake(f"this tiling needs more than {_HARDWARE_DIMS} dimensions")
    padding = [(1, 0)] * (_HARDWARE_DIMS - len(merged))
    repeats = merged[0][1] == 0
    return [merged[0], *padding, *merged[1:]] if repeats else [*padding, *merged]
