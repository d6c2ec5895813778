"""Loads this package's C libraries through their own headers."""

import re
from pathlib import Path

import cffi

NATIVE_FOLDER = Path(__file__).with_name("native")
"""Holds systolic.h and libsystolic.so, for C programs."""


def read_header(name: str) -> cffi.FFI:
    text = (NATIVE_FOLDER / name).read_text()
    ffi = cffi.FFI()
    ffi.cdef(re.sub(r"#ifdef __cplusplus\n.*\n#endif|^#.*", "", text, flags=re.MULTILINE))
    return ffi
