"""A simulator of AMD's XDNA NPUs, with the IRON programming API and a C driver.

`toolchain` builds designs and decodes traces, `kernels` adds external kernels, and `driver`
reaches the shared device. `aie` and `pyxrt` are what design and host scripts import.
"""

from pathlib import Path

from xsched_npu_sim._errors import DesignError, DeviceError, NpuError

__all__ = ["NATIVE_FOLDER", "DesignError", "DeviceError", "NpuError"]

NATIVE_FOLDER = Path(__file__).with_name("native")
"""Holds npu.h and libnpu.so, for C programs."""
