"""Schedules CUDA programs, through a shim in front of the driver. See docs/cuda.md."""
