from __future__ import annotations

import contextlib

from xsched._base.errors import XschedError
from xsched._plugins import registry
from xsched._server import client


def set_scheduler(scheduler: str, policy: str | None = None) -> None:
    """Choose who schedules this process's queues, present and future.

    "GLB" is the server, among everyone's queues. "LCL" is the server, among this process's alone,
    with `policy`. With "APP" nobody does, and the program suspends and resumes them itself.
    """
    from xsched._base.native import ffi, lib, libraries

    kinds = {"GLB": lib.XS_SCHEDULER_GLB, "LCL": lib.XS_SCHEDULER_LCL, "APP": lib.XS_SCHEDULER_APP}
    kind = registry.choose("scheduler", scheduler, kinds)
    if policy is not None and kind != lib.XS_SCHEDULER_LCL:
        raise XschedError("only LCL takes a policy: change the server's with `xsched policy`")
    if kind != lib.XS_SCHEDULER_APP:
        with contextlib.suppress(XschedError, OSError):  # the library says that there is none
            client.ensure_server()
    name = ffi.NULL if policy is None else policy.encode()
    if lib.XS_SCOPE_UNKNOWN_POLICY in [each.xs_set_scheduler(kind, name) for each in libraries]:
        raise XschedError(f"the server has no policy called {policy!r}: see `xsched policy`")
