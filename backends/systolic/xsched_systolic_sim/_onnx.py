"""The matrix products of an ONNX model."""

from __future__ import annotations

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import StrPath
from xsched_systolic_sim._product import MAX_SIZE, Axis, Product
from xsched_systolic_sim._text import quote

if TYPE_CHECKING:
    from onnx import NodeProto

    from xsched_systolic_sim._onnx_shapes import Shape, Shapes


class _Node(NamedTuple):
    """What a rule needs to know of a node."""

    name: str
    proto: NodeProto
    options: dict[str, Any]
    shapes: Shapes

    def input(self, index: int) -> Shape:
        return self.shapes.of(self.proto.input[index])

    def has_input(self, index: int) -> bool:
        return any(self.proto.input[index : index + 1])

    def output(self) -> Shape:
        return self.shapes.of(self.proto.output[0])


def _convolution(node: _Node, weights_at: int = 1) -> Iterator[Product]:
    filters, channels, *taps = node.input(weights_at)
    batch, _, *outputs = node.output()
    groups, ones = node.options.get("group", 1), [1] * len(taps)
    strides, dilations = node.options.get("strides", ones), node.options.get("dilations", ones)
    axes = [Axis(batch, batch)]
    for count, *window in zip(outputs, taps, strides, dilations, strict=True):
        axis = Axis(0, count, *window)
        axes.append(axis._replace(size=(count - 1) * axis.stride + axis.span))
    yield Product.of_convolution(node.name, axes, channels, filters // groups, groups)


def _transposed_convolution(node: _Node) -> Iterator[Product]:
    """Each input pixel is multiplied by every tap, and the results are added up elsewhere."""
    (batch, _, *pixels), (channels, *per_channel) = node.input(0), node.input(1)
    groups = node.options.get("group", 1)
    m = batch * math.prod(pixels)
    yield Product(node.name, m, math.prod(per_channel), channels // groups, count=groups)


def _gemm(node: _Node) -> Iterator[Product]:
    m, n = node.output()
    yield Product(node.name, m, n, node.input(0)[0 if node.options.get("transA") else 1])


def _contraction(name: str, left: dict[Any, int], right: dict[Any, int], kept: set[Any]) -> Product:
    """Make the product of two tensors, given the sizes of their labelled axes."""
    left, right = ({a: size for a, size in side.items() if size != 1} for side in (left, right))
    shared = left.keys() & right.keys()
    m = math.prod(left[axis] for axis in left.keys() - shared & kept)
    n = math.prod(right[axis] for axis in right.keys() - shared & kept)
    k = math.prod(left[axis] for axis in shared - kept)
    return Product(name, m, n, k, count=math.prod(left[axis] for axis in shared & kept))


def _from_the_end(shape: Shape) -> dict[Any, int]:
    return dict(enumerate(reversed(shape)))


def _matmul(node: _Node, right_at: int = 1) -> Iterator[Product]:
    a, b = node.input(0), node.input(right_at)
    node.output()  # it has none if the operands don't fit together
    left = _from_the_end(a[:-2]) | {"m": a[-2] if len(a) > 1 else 1, "k": a[-1]}
    right = _from_the_end(b[:-2]) | {"n": b[-1] if len(b) > 1 else 1, "k": a[-1]}
    yield _contraction(node.name, left, right, {*left, *right} - {"k"})


def _einsum(node: _Node) -> Iterator[Product]:
    terms, arrow, result = node.options["equation"].decode().replace(" ", "").partition("->")
    operands = []
    for index, term in enumerate(terms.split(",")):
        shape, (head, _, tail) = node.input(index), term.partition("...")
        middle = _from_the_end(shape[len(head) : len(shape) - len(tail)])
        ends = zip(head + tail[::-1], shape[: len(head)] + shape[::-1][: len(tail)], strict=True)
        operands.append(middle | dict(ends))
    kept: set[Any] = set(result) if arrow else {a for a in terms if terms.count(a) == 1}
    kept |= {axis for operand in operands for axis in operand if isinstance(axis, int)}
    # Operands are taken from the left. A pair that sums over nothing is no work for the array.
    left, *others = operands
    for index, right in enumerate(others):
        needed = kept.union(*others[index + 1 :])
        if (left.keys() & right.keys()) - needed:
            name = f"{node.name}/{index}" if len(others) > 1 else node.name
            yield _contraction(name, left, right, needed)
        axes = (left.keys() | right.keys()) & needed
        left = {axis: max(left.get(axis, 1), right.get(axis, 1)) for axis in axes}


def _recurrence(node: _Node) -> Iterator[Product]:
    """The inputs of all steps go at once, but each step's state needs the step before."""
    steps, batch, width = node.input(0)
    if node.options.get("layout"):
        steps, batch = batch, steps
    directions, gates, hidden = node.input(2)
    yield Product(f"{node.name}/input", steps * batch, gates, width, count=directions)
    yield Product(f"{node.name}/state", batch, gates, hidden, count=directions * steps)


def _attention(node: _Node) -> Iterator[Product]:
    def by_head(index: int, heads_option: str) -> Shape:
        if len(shape := node.input(index)) == 4:
            return shape
        heads = node.options[heads_option]
        return shape[0], heads, shape[1], shape[2] // heads

    batch, heads, queries, width = by_head(0, "q_num_heads")
    _, _, keys, value_width = by_head(2, "kv_num_heads")
    keys += node.input(4)[2] if node.has_input(4) else 0  # those of earlier tokens
    yield Product(f"{node.name}/scores", queries, keys, width, count=batch * heads)
    yield Product(f"{node.name}/values", queries, value_width, keys, count=batch * heads)


_RULES: dict[str, Callable[[_Node], Iterator[Product]]] = {
    "Attention": _attention,
    "Conv": _convolution,
    "ConvInteger": _convolution,
    "ConvTranspose": _transposed_convolution,
    "DeformConv": _convolution,
    "Einsum": _einsum,
    "GRU": _recurrence,
    "Gemm": _gemm,
    "LSTM": _recurrence,
    "MatMul": _matmul,
    "MatMulInteger": _matmul,
    "QLinearConv": lambda node: _convolution(node, weights_at=3),
    "QLinearMatMul": lambda node: _matmul(node, right_at=3),
    "RNN": _recurrence,
}


def read_onnx(path: StrPath, sizes: Mapping[str, int] | None = None) -> list[Product]:
    """Read the products of an ONNX model. `sizes` has those that its inputs leave open, by name.

    An input's first size, which is usually the batch, is 1 unless it is given.
    """
    try:
        from xsched_systolic_sim import _onnx_shapes as graphs
    except ImportError:
        raise SystolicError("an ONNX model needs the onnx package: install xsched[onnx]") from None

    def may_multiply(node: NodeProto) -> bool:
        inner = (each for graph in graphs.subgraphs(node) for each in graph.node)
        return not _is_standard(node) or node.op_type in _RULES or any(map(may_multiply, inner))

    model = graphs.load(Path(path))
    graphs.set_open_sizes(model.graph, sizes or {})
    shapes = graphs.Shapes(model)
    products: list[Product] = []
    left_out: Counter[str] = Counter()
    for index, node in enumerate(shapes.walk(model.graph)):
        if _is_standard(node) and node.op_type in _RULES:
            name = node.name or f"{node.op_type}_{index}"
            try:
                products += _products(_Node(name, node, graphs.attributes(node), shapes))
            except SystolicError as error:
                raise SystolicError(f"{path}, {node.op_type} {quote(name)}: {error}") from None
        elif may_multiply(node):
            left_out[f"{node.domain}.{node.op_type}".lstrip(".")] += 1
    listed = ", ".join(f"{count} {quote(kind)}" for kind, count in left_out.most_common(8))
    if not products:
        others = f", apart from any in {listed}" if listed else ""
        raise SystolicError(f"{path} has no convolution or matrix product{others}")
    if left_out:
        warnings.warn(f"any products in these nodes are not counted: {listed}", stacklevel=2)
    return products


def _is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def _products(node: _Node) -> list[Product]:
    try:
        products = list(_RULES[node.proto.op_type](node))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise SystolicError("its inputs or attributes are malformed") from None
    sizes = [(one.m, one.n, one.k, one.count) for one in products]
    if not all(0 <= size <= MAX_SIZE for own in sizes for size in own):
        raise SystolicError(f"a product's sizes are from 0 to {MAX_SIZE}")
    return [one for one, own in zip(products, sizes, strict=True) if all(own)]
