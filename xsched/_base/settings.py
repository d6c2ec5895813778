"""Calls xsched/shim/settings.h, with ctypes because loading cffi would double a start's time."""

import ctypes
import errno
import functools
import os
from pathlib import Path

from xsched._base.errors import XschedError

LIBRARY = Path(__file__).parents[1] / "native" / "libxsched.so"
_PATH_MAX = 4096


@functools.cache
def library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        raise XschedError(f"{error}: install xsched again") from None


def chosen_path(function: str) -> Path:
    """Returns the path that this function of settings.h writes, made absolute."""
    written = ctypes.create_string_buffer(_PATH_MAX)
    error = getattr(library(), function)(written)
    path = Path(os.fsdecode(written.value)).absolute()
    if error == errno.EPERM:
        raise XschedError(f"{path} belongs to another user: remove it, or choose another place")
    if error:
        raise OSError(error, os.strerror(error), str(path))
    return path
