"""Priorities, shares and deadlines for programs that share an accelerator."""

from xsched._command import Command
from xsched._errors import XschedError
from xsched._hooks import hookimpl
from xsched._hw import HwCommand, HwQueue
from xsched._platform import Platform, Shim

__all__ = ["Command", "HwCommand", "HwQueue", "Platform", "Shim", "XschedError", "hookimpl"]
