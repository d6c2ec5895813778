"""OpenCL under xsched. `xsched_opencl.hal` has the classes for Python programs."""
