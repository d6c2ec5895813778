"""Writes one small network in the formats of ONNX and LiteRT: tanh(x W), twice."""

from itertools import pairwise

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper

WIDTH = 16
WEIGHTS = np.random.default_rng(0).normal(0, 0.3, (WIDTH, WIDTH)).astype("f")
NAMES = ["x", "a", "b", "c", "y"]


def write_onnx(path):
    nodes = [
        helper.make_node("Tanh", [a], [b]) if i % 2 else helper.make_node("MatMul", [a, "w"], [b])
        for i, (a, b) in enumerate(pairwise(NAMES))
    ]
    x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, ["rows", WIDTH]) for n in "xy")
    graph = helper.make_graph(nodes, "net", [x], [y], [onnx.numpy_helper.from_array(WEIGHTS, "w")])
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=opsets), path)


def make(kind, **fields):
    item = getattr(schema, f"{kind}T")()
    vars(item).update(fields)
    return item


def write_litert(path):
    tensors = [make("Tensor", name=name, shape=[1, WIDTH], buffer=0) for name in NAMES]
    tensors.append(make("Tensor", name="w", shape=[WIDTH, WIDTH], buffer=1))
    dense = {
        "builtinOptionsType": schema.BuiltinOptions.FullyConnectedOptions,
        "builtinOptions": make("FullyConnectedOptions"),
    }
    operators = [
        make("Operator", opcodeIndex=1, inputs=[i], outputs=[i + 1])
        if i % 2
        else make("Operator", opcodeIndex=0, inputs=[i, 5, -1], outputs=[i + 1], **dense)
        for i in range(4)
    ]
    codes = schema.BuiltinOperator.FULLY_CONNECTED, schema.BuiltinOperator.TANH
    x, y = (make("TensorMap", name=name, tensorIndex=NAMES.index(name)) for name in "xy")
    model = make(
        "Model",
        version=3,
        operatorCodes=[make("OperatorCode", builtinCode=c, deprecatedBuiltinCode=c) for c in codes],
        subgraphs=[make("SubGraph", tensors=tensors, inputs=[0], outputs=[4], operators=operators)],
        buffers=[make("Buffer"), make("Buffer", data=np.frombuffer(WEIGHTS.T.tobytes(), "B"))],
        signatureDefs=[make("SignatureDef", signatureKey="net", inputs=[x], outputs=[y])],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
