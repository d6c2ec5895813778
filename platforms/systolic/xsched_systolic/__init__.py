"""The simulated systolic array. `xsched_systolic.hal` has the classes for Python programs."""
