"""libxsched through cffi. The C headers describe it."""

import os
import re
from typing import Any

import cffi

from xsched._queues.hints import HINTS
from xsched.build import INCLUDE_FOLDER, LIBRARY

ffi = cffi.FFI()
# cffi has no preprocessor to expand hints.h with.
_hints = ", ".join(f"XS_HINT_{hint.constant}" for hint in HINTS.values())
ffi.cdef(f"typedef enum {{ {_hints}, XS_HINT_COUNT }} XsHint;")
_SHIM_HEADERS = ("../card.h", "fallback.h", "host.h", "queue.h")
for _header in (
    *(INCLUDE_FOLDER / "xsched" / "shim" / name for name in _SHIM_HEADERS),
    *(LIBRARY.parent / name for name in ("ranks/table.h", "client/scope.h")),
):
    ffi.cdef(re.sub(r"(?m)^#.*$", "", _header.read_text()))
# The server's part of host/host.h.
ffi.cdef("void xs_wake_promptly(void); void xs_futex_bump(uint32_t *word);")
lib: Any = ffi.dlopen(str(LIBRARY))
# After `xsched enable`, a shim that came first has loaded a copy, and its queues are in that one.
_first: Any = ffi.dlopen(LIBRARY.name, os.RTLD_NOLOAD)
libraries = [lib] if _first.xs_key_text == lib.xs_key_text else [lib, _first]
