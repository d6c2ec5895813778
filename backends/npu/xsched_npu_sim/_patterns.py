"""The order in which a DMA channel visits the words of a buffer."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._design import ArrayType, Buffer, Descriptor, Dims, Padding
from xsched_npu_sim._errors import DesignError
from xsched_npu_sim._hardware import MEM_TILE, Tile

MAX_DIMENSION_SIZE = 1023
MAX_ITERATIONS = 64
PAD = -1

Places = slice | NDArray[np.intp]


def word_dims(dims: Dims, type: ArrayType, where: str) -> Dims:
    """(size, stride) pairs in elements, as pairs in 32-bit words with none of size 1."""
    if any(size < 1 or stride < 0 for size, stride in dims):
        raise DesignError(where, f"{dims} needs positive sizes, and no negative stride")
    in_bytes = [(size, stride * type.itemsize) for size, stride in dims if size > 1]
    run = type.itemsize
    if in_bytes and in_bytes[-1][1] == run:
        run *= in_bytes.pop()[0]
    if run % 4 or any(stride % 4 for _, stride in in_bytes):
        raise DesignError(
            where, f"DMA moves whole 32-bit words, but {dims} of {type.dtype} cuts through them"
        )
    in_words = [(size, stride // 4) for size, stride in in_bytes]
    return in_words if run == 4 and in_words else [*in_words, (run // 4, 1)]


def stream_order(
    dims: Dims, type: ArrayType, tile: Tile, length: int, user: str, where: str
) -> NDArray[np.intp]:
    """The word that a tile's DMA moves at each of `length` steps."""
    if len(dims) > tile.kind.dimensions:
        raise DesignError(
            where, f"{user} has {len(dims)} dimensions, and {tile} has {tile.kind.dimensions}"
        )
    if any(max(pair) > tile.kind.memory_bytes for pair in dims):
        raise DesignError(where, f"the dimensions of {user} leave its object")
    if all(size == 1 for size, _ in dims):  # no loop steps, whatever an element's width
        return np.arange(length)
    in_words = word_dims(dims, type, where)
    if any(size > MAX_DIMENSION_SIZE for size, _ in in_words[1:]):
        raise DesignError(where, f"a dimension's size is at most {MAX_DIMENSION_SIZE} words")
    visited = math.prod(size for size, _ in in_words)
    if length % visited:
        raise DesignError(where, f"the dimensions of {user} visit {visited} of its {length} words")
    return visit(in_words, 0, length)


def padded_order(
    dims: Dims, padding: Padding, type: ArrayType, tile: Tile, user: str, where: str
) -> NDArray[np.intp]:
    """The words that a mem tile sends with padding. PAD stands for a word of the padding."""
    if tile.kind is not MEM_TILE or len(padding) != len(dims):
        raise DesignError(where, "padding needs a mem tile, and a pair for each dimension")
    *outer, inner = zip(dims, padding, strict=True)
    innermost = [count * type.itemsize for count in (inner[0][0], *inner[1])]
    if any(count % 4 for count in innermost):
        raise DesignError(where, f"the padding of {user} cuts through 32-bit words")
    shape = [*(size for (size, _), _ in outer), innermost[0] // 4]
    margins = [*(pair for _, pair in outer), (innermost[1] // 4, innermost[2] // 4)]
    padded = math.prod(size + sum(pair) for size, pair in zip(shape, margins, strict=True))
    if not 0 < 4 * padded <= MEM_TILE.memory_bytes:
        raise DesignError(where, f"{user} is padded to {4 * padded} bytes")
    order = stream_order(dims, type, tile, math.prod(shape), user, where)
    return np.pad(order.reshape(shape), margins, constant_values=PAD).reshape(-1)


def shifted(order: NDArray[np.intp], words: int) -> NDArray[np.intp]:
    """Return the same order from a later word on. Padding stays padding."""
    return np.where(order == PAD, PAD, order + words)


def descriptor_orders(descriptor: Descriptor, buffer: Buffer, tile: Tile) -> list[NDArray[np.intp]]:
    """Return the words that a hand-written descriptor moves, for each step of its iteration."""
    type, user, where = buffer.type, "this descriptor", descriptor.where
    steps, stride, _ = descriptor.iteration
    start, size, step = (n * type.itemsize for n in (descriptor.offset, descriptor.length, stride))
    if start % 4 or size % 4 or step % 4:
        raise DesignError(where, f"DMA moves whole 32-bit words, not {size} bytes at {start}")
    if steps > MAX_ITERATIONS:
        raise DesignError(where, f"an iteration has at most {MAX_ITERATIONS} steps, not {steps}")
    dims = descriptor.dims or [(descriptor.length, 1)]
    if max(start, size, step) <= tile.kind.memory_bytes:
        if descriptor.padding:
            order = padded_order(dims, descriptor.padding, type, tile, user, where)
        else:
            order = stream_order(dims, type, tile, size // 4, user, where)
        if 4 * len(order) != size:
            raise DesignError(where, f"{user} is padded to {4 * len(order)} bytes, not its {size}")
        if start + (steps - 1) * step + 4 * order.max() < type.nbytes:
            return [shifted(order, (start + number * step) // 4) for number in range(steps)]
    raise DesignError(where, f"{user} leaves the {type} of {buffer.name!r}")


def visit(dims: Dims, first: int, count: int) -> NDArray[np.intp]:
    """Steps `first` onwards of nested loops. As in hardware, the outermost loop never wraps."""
    remaining = np.arange(first, first + count)
    offsets = np.zeros(count, np.intp)
    for size, stride in reversed(dims[1:]):
        remaining, index = np.divmod(remaining, size)
        offsets += index * stride
    return offsets + remaining * dims[0][1]
