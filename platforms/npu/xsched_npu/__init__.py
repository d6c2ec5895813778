"""The simulated XDNA NPUs. `xsched_npu.hal` has the classes for Python programs."""
