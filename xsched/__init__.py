"""Priorities, shares and deadlines for programs that share an accelerator."""

import importlib
from typing import TYPE_CHECKING

from xsched._command import Command
from xsched._driver_queue import DriverQueue
from xsched._errors import XschedError
from xsched._hints import Hints
from xsched._hooks import hookimpl
from xsched._hw import HwCommand, HwQueue
from xsched._platform import Meter, Platform, Shim
from xsched._plugins import plugin_manager
from xsched._policy import Decision, Policy, QueueView
from xsched._priority import priority
from xsched._scope import set_scheduler
from xsched._terminal import print_table, printable, warn

if TYPE_CHECKING:
    from xsched._private_scheduler import Scheduler
    from xsched._xqueue import XQueue, XQueueState
else:
    # These load cffi and threads, which would double the time that `xsched run` takes.
    _LAZY = {"Scheduler": "_private_scheduler", "XQueue": "_xqueue", "XQueueState": "_xqueue"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'xsched' has no attribute {name!r}")
        return getattr(importlib.import_module(f"xsched.{_LAZY[name]}"), name)


__all__ = [
    "Command",
    "Decision",
    "DriverQueue",
    "Hints",
    "HwCommand",
    "HwQueue",
    "Meter",
    "Platform",
    "Policy",
    "QueueView",
    "Scheduler",
    "Shim",
    "XQueue",
    "XQueueState",
    "XschedError",
    "hookimpl",
    "plugin_manager",
    "print_table",
    "printable",
    "priority",
    "set_scheduler",
    "warn",
]
