"""libxsched through cffi. The C headers describe it."""

import re
from typing import Any

import cffi

from xsched.build import INCLUDE_FOLDER, LIBRARY

ffi = cffi.FFI()
for _header in ("engine.h", "table.h", "scope.h"):
    ffi.cdef(re.sub(r"(?m)^#.*$", "", (INCLUDE_FOLDER / _header).read_text()))
ffi.cdef("void xs_mark_inside_driver(bool inside);")  # the rest of xqueue.h is for shims
lib: Any = ffi.dlopen(str(LIBRARY))
