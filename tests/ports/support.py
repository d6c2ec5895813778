"""Builds the shipped ports by the commands in their README, and a program for each.

tools/fetch_ports.sh fetches the libraries.
"""

import os
import re
import shlex
import sys

from tests.autogen.support import PIP_OPTIONS, build_library, build_program
from tests.support import ROOT, XSCHED, run

HERE = ROOT / "tests" / "ports"
FETCHED = ROOT / "build" / "ports"
SITE = FETCHED / "site"
PEBBLE = ROOT / "examples" / "blocking_driver"
NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}

# Sixteen layers of 512 by 512, over any number of rows.
MODEL = """
import sys, numpy as np, onnx
from onnx.helper import *
weights = np.random.default_rng(0).normal(0, 0.06, (512, 512)).astype("f")
names = ["x", *map(str, range(15)), "y"]
nodes = []
for a, b in zip(names, names[1:]):
    nodes += [make_node("MatMul", [a, "w"], [f"m{b}"]), make_node("Tanh", [f"m{b}"], [b])]
x, y = (make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", 512]) for name in "xy")
graph = make_graph(nodes, "layers", [x], [y], [onnx.numpy_helper.from_array(weights, "w")])
onnx.save(make_model(graph, ir_version=8, opset_imports=[make_opsetid("", 17)]), sys.argv[1])
"""


def commands_for(name):
    """The block of the documentation that makes this plugin, up to its installation."""
    pages = ROOT / "examples/ports/README.md", ROOT / "docs/porting.md"
    pattern = rf"(?s)xsched autogen template {name}\n.*?pip install \S+"
    return re.search(pattern, "".join(page.read_text() for page in pages))[0]


def driver(name, folder):
    """The folder of its headers, what a program adds to its include path, and its library."""
    if name == "pebble":
        (folder / "pebble.h").symlink_to(PEBBLE / "pebble.h")
        return PEBBLE, PEBBLE, build_library(folder / "libpebble.so", PEBBLE / "pebble.c")
    assert SITE.is_dir(), "run tools/fetch_ports.sh first"
    if name == "openvino":
        include = SITE / "openvino/include"
        return include / "openvino/c", include, next(SITE.glob("openvino/libs/libopenvino_c.so*"))
    # The wheel has no file with the library's SONAME.
    library = folder / "libonnxruntime.so.1"
    library.symlink_to(next(SITE.glob("onnxruntime/capi/libonnxruntime.so.*")))
    return FETCHED / "onnxruntime-include", FETCHED / "onnxruntime-include", library


class Port:
    def __init__(self, name, folder):
        headers, include, library = driver(name, folder)
        self.name, self.model = name, folder / "model.onnx"
        self.environment = NO_TELEMETRY | {"PYTHONPATH": f"{folder / 'site'}:{SITE}"}
        pip = shlex.join([sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--target", "site"])
        script = f'xsched() {{ {shlex.quote(XSCHED)} "$@"; }}\npip() {{ shift; {pip} "$@"; }}\n'
        variables = {"XSCHED": str(ROOT), "HEADERS": str(headers), "LIBRARY": str(library)}
        run("bash", "-ec", script + commands_for(name), cwd=folder, env=os.environ | variables)
        if name != "pebble":
            run(sys.executable, "-c", MODEL, self.model, env=os.environ | self.environment)
        source = HERE / f"{name}.c"
        self.program = build_program(folder / "loop", source, library, "-isystem", include)

    def command(self, *arguments, flags=None):
        """Bare, unless there are flags for `xsched run`."""
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        wrap = [] if flags is None else [XSCHED, "run", *flags, "--"]
        return list(map(str, ["env", *settings, *wrap, *arguments]))

    def loop(self, *arguments, flags=None):
        return self.command(self.program, self.model, *arguments, flags=flags)
