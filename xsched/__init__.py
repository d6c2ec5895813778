"""Priorities, shares and deadlines for programs that share an accelerator."""

import importlib
from typing import TYPE_CHECKING

from xsched._base.errors import XschedError
from xsched._base.terminal import print_table, printable, warn
from xsched._launch.python.platform import PythonCall, PythonPlatform
from xsched._plugins.command import Command
from xsched._plugins.hooks import hookimpl
from xsched._plugins.platform import Meter, Platform, Shim
from xsched._plugins.policy import Decision, JobView, Policy, QueueView
from xsched._plugins.registry import plugin_manager
from xsched._queues.driver_queue import DriverQueue
from xsched._queues.hints import Hints
from xsched._queues.hw import HwCommand, HwQueue
from xsched._queues.priority import priority
from xsched._queues.scope import set_scheduler

if TYPE_CHECKING:
    from xsched._queues.private_scheduler import Scheduler
    from xsched._queues.xqueue import XQueue, XQueueState
else:
    # These load cffi and threads, which would double the time that `xsched run` takes.
    _LAZY = {"Scheduler": "private_scheduler", "XQueue": "xqueue", "XQueueState": "xqueue"}

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'xsched' has no attribute {name!r}")
        return getattr(importlib.import_module(f"xsched._queues.{_LAZY[name]}"), name)


__all__ = [
    "Command",
    "Decision",
    "DriverQueue",
    "Hints",
    "HwCommand",
    "HwQueue",
    "JobView",
    "Meter",
    "Platform",
    "Policy",
    "PythonCall",
    "PythonPlatform",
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
