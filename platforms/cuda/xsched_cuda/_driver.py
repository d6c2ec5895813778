"""Calls the driver from Python. Handles are integers."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from xsched import XschedError
from xsched.ports import bind
from xsched_cuda._locate import SONAME, find_header

_NAMES = """
    cuInit cuGetErrorName cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2
    cuCtxGetDevice cuCtxSetCurrent cuCtxPushCurrent_v2 cuCtxPopCurrent_v2
    cuStreamCreate cuStreamGetCtx cuStreamSynchronize
    cuMemAlloc_v2 cuMemsetD32Async cuModuleGetFunction cuLaunchKernel
"""


@functools.cache
def binding() -> tuple[Any, Any]:
    return bind(SONAME, find_header(), _NAMES.split())


def call(name: str, *arguments: object) -> None:
    ffi, driver = binding()
    if status := getattr(driver, name)(*arguments):
        driver.cuGetErrorName(status, text := ffi.new("const char **"))
        raise XschedError(f"{name} gave {ffi.string(text[0]).decode() if text[0] else status}")


def handle_from(name: str, *arguments: object) -> int:
    """Calls a function whose first argument is where it leaves a handle, and returns that."""
    ffi, driver = binding()
    handle = ffi.new(ffi.typeof(getattr(driver, name)).args[0])
    call(name, handle, *arguments)
    return int(handle[0])


@contextlib.contextmanager
def current(context: int) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", context)
    try:
        yield
    finally:
        handle_from("cuCtxPopCurrent_v2")
