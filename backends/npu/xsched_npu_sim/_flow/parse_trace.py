"""The stand-in for mlir-aie's parser of traces, which would look for MLIR in a printed design."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from xsched_npu_sim.aie.utils.trace.config import TraceConfig


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("parse.py", description=__doc__)
    for flag in ("--input", "--mlir", "--output"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--colshift", help="the shift is found without being told")
    options = parser.parse_args(arguments)
    TraceConfig(0, options.input).trace_to_json(options.mlir, options.output)
