"""Finds the shapes of an ONNX model's tensors, without running the model or loading its weights.

Exported models compute many shapes from other shapes, which ONNX's own inference does not follow
far. So this goes node by node, and evaluates the nodes whose inputs are small and known.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError, Message
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._product import MAX_SIZE
from xsched_systolic_sim._text import quote

Shape = tuple[int, ...]
MAX_MODEL_BYTES = 2**31  # protobuf's own limit; larger models keep their weights in other files
_MOST_KNOWN_VALUES = 256
_BRANCHES = {True: "then_branch", False: "else_branch"}


def _has_broken_text(message: Message) -> bool:
    """Tell whether a string field is not UTF-8, which protobuf hands out as bytes."""
    for field, content in message.ListFields():
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            for value in [content] if isinstance(content, str | bytes | Message) else content:
                if isinstance(value, bytes) or (
                    isinstance(value, Message) and _has_broken_text(value)
                ):
                    return True
    return False


def load(path: Path) -> onnx.ModelProto:
    """Read a model, with its functions written out in its graph."""
    if path.stat().st_size >= MAX_MODEL_BYTES:
        raise SystolicError(f"{path} is over 2 GiB: save the model with external data")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise SystolicError(f"{path} is not an ONNX model, or is cut short") from None
    if not model.graph.node:
        raise SystolicError(f"{path} is not an ONNX model, or has no nodes")
    if _has_broken_text(model):
        raise SystolicError(f"{path} is damaged: a name in it is not UTF-8")
    try:
        return onnx.inliner.inline_local_functions(model) if model.functions else model
    except (RuntimeError, ValueError, onnx.checker.ValidationError) as error:
        raise SystolicError(f"{path} has a function that cannot be expanded: {error}") from None


def set_open_sizes(graph: onnx.GraphProto, sizes: Mapping[str, int]) -> None:
    """Give the inputs' open sizes their values. One that has no name is called INPUT.AXIS."""
    constants = {tensor.name for tensor in graph.initializer}
    dimensions = [
        (dimension.dim_param or f"{value.name}.{axis}", axis, dimension)
        for value in graph.input
        if value.name not in constants
        for axis, dimension in enumerate(value.type.tensor_type.shape.dim)
        if dimension.dim_value < 1
    ]
    names = dict.fromkeys(name for name, _, _ in dimensions)
    for name, size in sizes.items():
        if name not in names:
            known = ", ".join(map(quote, names)) or "none"
            raise SystolicError(f"the model has no open size {quote(name)}: it has {known}")
        if not 1 <= size <= MAX_SIZE:
            raise SystolicError(f"{quote(name)} must be from 1 to {MAX_SIZE}, not {quote(size)}")
    batches = {name: 1 for name, axis, _ in dimensions if axis == 0 and name not in sizes}
    for name in batches:
        if "batch" not in name.lower():
            warnings.warn(f"the open size {quote(name)} is taken to be 1", stacklevel=3)
    sizes = {**batches, **sizes}
    if missing := [name for name in names if name not in sizes]:
        raise SystolicError(
            f"the model leaves {' and '.join(map(quote, missing))} open: "
            f"give each a size, as in --dim {quote(f'{missing[0]}=128')}"
        )
    for name, _, dimension in dimensions:
        dimension.dim_value = sizes[name]


def attributes(node: onnx.NodeProto) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _shape(kind: onnx.TypeProto | None) -> Shape | None:
    if kind is None or not kind.tensor_type.HasField("shape"):
        return None
    dimensions = kind.tensor_type.shape.dim
    if all(each.HasField("dim_value") and each.dim_value >= 0 for each in dimensions):
        return tuple(each.dim_value for each in dimensions)
    return None


class Shapes:
    """What is known of the tensors so far in a walk over the model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model = model
        self._versions = {
            "" if each.domain == "ai.onnx" else each.domain: each.version
            for each in model.opset_import
        }
        self._types: dict[str, onnx.TypeProto] = {}
        self._values: dict[str, onnx.TensorProto] = {}
        self._causes: dict[str, str] = {}  # why a shape is unknown

    def of(self, tensor: str) -> Shape:
        shape = _shape(self._types.get(tensor))
        if shape is None:
            cause = self._causes.get(tensor, "the model does not give it")
            raise SystolicError(f"the shape of {quote(tensor)} is unknown: {cause}")
        return shape

    def walk(self, graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
        """Yield each node once its outputs are inferred. Enter an If whose condition is known."""
        for value in (*graph.value_info, *graph.output, *graph.input):
            self._types[value.name] = value.type
        for tensor in graph.initializer:
            self._set(tensor.name, tensor)
        for node in graph.node:
            if branch := self._branch_taken(node):
                yield from self.walk(branch)
                for outer, inner in zip(node.output, branch.output, strict=False):
                    self._infer(helper.make_node("Identity", [inner.name], [outer]))
            else:
                self._infer(node)
                yield node

    def _branch_taken(self, node: onnx.NodeProto) -> onnx.GraphProto | None:
        if node.op_type != "If" or not node.input or node.input[0] not in self._values:
            return None
        name = _BRANCHES[bool(numpy_helper.to_array(self._values[node.input[0]]).all())]
        return next((each.g for each in node.attribute if each.name == name), None)

    def _set(self, name: str, tensor: onnx.TensorProto) -> None:
        self._types[name] = helper.make_tensor_type_proto(tensor.data_type, list(tensor.dims))
        is_here = tensor.data_location != onnx.TensorProto.EXTERNAL
        if is_here and math.prod(tensor.dims) <= _MOST_KNOWN_VALUES:
            self._values[name] = tensor

    def _infer(self, node: onnx.NodeProto) -> None:
        inputs, outputs = list(filter(None, node.input)), list(filter(None, node.output))
        domain = "" if node.domain == "ai.onnx" else node.domain
        cause = f"it depends on the result of {quote(node.op_type)} {quote(node.name)}"
        try:
            inferred = onnx.shape_inference.infer_node_outputs(
                onnx.defs.get_schema(node.op_type, self._versions.get(domain, 1), domain),
                node,
                {name: self._types.get(name, onnx.TypeProto()) for name in self._seen_by(node)},
                {name: self._values[name] for name in inputs if name in self._values},
                opset_imports=list(self._model.opset_import),
            )
        except Exception as error:  # ONNX raises many kinds, and few nodes' shapes matter
            inferred, cause = {}, f"{cause} ({str(error).strip():.200})"
        for name in outputs:
            # The shape that the model declares is the last resort.
            if name in inferred and (_shape(inferred[name]) is not None or not self._knows(name)):
                self._types[name] = inferred[name]
            if not self._knows(name):
                earlier = (self._causes[each] for each in inputs if each in self._causes)
                self._causes[name] = next(earlier, cause)
        if inferred and not subgraphs(node) and all(map(self._is_small, outputs)):
            self._evaluate(node, inputs)

    def _seen_by(self, node: onnx.NodeProto) -> set[str]:
        """Return a node's inputs, with the tensors that its subgraphs take from outside."""
        inner = (self._seen_by(each) for graph in subgraphs(node) for each in graph.node)
        return {*filter(None, node.input), *(self._types.keys() & set().union(*inner))}

    def _knows(self, name: str) -> bool:
        return _shape(self._types.get(name)) is not None

    def _is_small(self, name: str) -> bool:
        return self._knows(name) and math.prod(self.of(name)) <= _MOST_KNOWN_VALUES

    def _evaluate(self, node: onnx.NodeProto, inputs: list[str]) -> None:
        needs_only_shape = node.op_type in ("Shape", "Size") and self._knows(inputs[0])
        if not needs_only_shape and not all(name in self._values for name in inputs):
            return
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            if needs_only_shape:
                feeds = {inputs[0]: np.broadcast_to(np.int8(0), self.of(inputs[0]))}
            else:
                feeds = {name: numpy_helper.to_array(self._values[name]) for name in inputs}
            names = list(filter(None, node.output))
            declare = helper.make_empty_tensor_value_info
            graph = helper.make_graph([node], "", [*map(declare, feeds)], [*map(declare, names)])
            results = ReferenceEvaluator(graph, opsets=self._versions).run(None, feeds)
            for name, result in zip(names, results, strict=True):
                self._set(name, numpy_helper.from_array(np.asarray(result)))
