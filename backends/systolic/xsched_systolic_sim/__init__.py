"""A simulated output-stationary systolic array, with its driver, compiler and Verilog.

PyTorch support is in `xsched_systolic_sim.pytorch`, which alone needs torch.
"""

from xsched_systolic_sim._accelerator import Accelerator
from xsched_systolic_sim._array import Array, Counters, Peaks
from xsched_systolic_sim._case import Case, Layer, Result
from xsched_systolic_sim._compiler import OverflowWarning, compile_conv2d, compile_layers
from xsched_systolic_sim._config import Architecture, read_architecture, read_buffers, read_config
from xsched_systolic_sim._driver import (
    Context,
    Memory,
    MemoryInfo,
    Program,
    Queue,
    Stats,
    swap_in,
    swap_out,
)
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._files import compile_folder, read_case, read_dump, write_case, write_dump
from xsched_systolic_sim._native import NATIVE_FOLDER
from xsched_systolic_sim._onnx import read_onnx
from xsched_systolic_sim._product import Product
from xsched_systolic_sim._quantize import PrecisionWarning
from xsched_systolic_sim._rtl import RTL_FOLDER, run_rtl
from xsched_systolic_sim._simulator import simulate
from xsched_systolic_sim._topology import read_topology
from xsched_systolic_sim._traffic import Buffers, TooLargeError, Traffic, count_traffic

__all__ = [
    "NATIVE_FOLDER",
    "RTL_FOLDER",
    "Accelerator",
    "Architecture",
    "Array",
    "Buffers",
    "Case",
    "Context",
    "Counters",
    "Layer",
    "Memory",
    "MemoryInfo",
    "OverflowWarning",
    "Peaks",
    "PrecisionWarning",
    "Product",
    "Program",
    "Queue",
    "Result",
    "Stats",
    "SystolicError",
    "TooLargeError",
    "Traffic",
    "compile_conv2d",
    "compile_folder",
    "compile_layers",
    "count_traffic",
    "read_architecture",
    "read_buffers",
    "read_case",
    "read_config",
    "read_dump",
    "read_onnx",
    "read_topology",
    "run_rtl",
    "simulate",
    "swap_in",
    "swap_out",
    "write_case",
    "write_dump",
]
