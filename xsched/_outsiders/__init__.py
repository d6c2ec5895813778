"""Finds the processes that use a device and have no queue on our server."""

from xsched._outsiders.survey import Survey, uses_a_device

__all__ = ["Survey", "uses_a_device"]
