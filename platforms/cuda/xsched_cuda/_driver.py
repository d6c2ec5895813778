"""Calls the driver from Python."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator

from xsched import XschedError
from xsched_cuda._locate import SONAME


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(SONAME)
    except OSError as error:
        raise XschedError(f"{error}: install NVIDIA's driver") from None


def call(name: str, *arguments: object) -> None:
    if status := getattr(_library(), name)(*arguments):
        text = ctypes.c_char_p()
        _library().cuGetErrorName(status, ctypes.byref(text))
        raise XschedError(f"{name} gave {text.value.decode() if text.value else status}")


def handle_from(name: str, *arguments: object) -> ctypes.c_void_p:
    """For a function whose first argument is where it leaves a handle."""
    call(name, ctypes.byref(handle := ctypes.c_void_p()), *arguments)
    return handle


@contextlib.contextmanager
def current(context: ctypes.c_void_p) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        handle_from("cuCtxPopCurrent_v2")
