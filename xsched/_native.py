"""libxsched through cffi. The C headers are the only description of it."""

import re
from typing import Any

import cffi

from xsched.build import INCLUDE_FOLDER, LIBRARY

ffi = cffi.FFI()
for _header in ("engine.h", "table.h"):
    ffi.cdef(re.sub(r"(?m)^#.*$", "", (INCLUDE_FOLDER / _header).read_text()))
lib: Any = ffi.dlopen(str(LIBRARY))
