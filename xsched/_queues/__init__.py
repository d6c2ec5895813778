"""Queues and hints for Python programs."""
