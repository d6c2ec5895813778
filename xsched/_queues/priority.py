from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator

from xsched._base.errors import XschedError


@functools.cache
def _warn_once() -> None:
    message = "xsched.priority has no effect, since nothing in this process is being scheduled"
    warnings.warn(f"{message}: start it with `xsched run`", RuntimeWarning, stacklevel=4)


@contextlib.contextmanager
def priority(value: int) -> Iterator[None]:
    """Give this priority to the queues on which the calling thread enqueues inside the block.

    It lasts until those commands finish. Where such hints overlap, the highest wins.
    """
    from xsched._base.native import libraries

    if type(value) is not int or not -255 <= value <= 255:
        raise XschedError(f"priority must be a whole number from -255 to 255, not {value!r}")
    outer = libraries[0].xs_set_thread_priority(value)
    for lib in libraries:
        lib.xs_set_thread_priority(max(outer, value))
    try:
        yield
    finally:
        for lib in libraries:
            lib.xs_set_thread_priority(outer)
    # Asked last, because the block may be what makes the first queue.
    if not any(lib.xs_is_scheduling() for lib in libraries):
        _warn_once()
