"""Schedules the simulated systolic array. The Python classes are in `xsched_systolic.hw`."""
