"""Checks a little of PyOpenCL or tinygrad against NumPy, then waits to be looked at."""

import sys

import numpy as np

a, b = np.random.default_rng(0).integers(-9, 9, (2, 96, 96), dtype=np.int32)
if sys.argv[1] == "tinygrad":
    from tinygrad import Tensor

    got = (Tensor(a) @ Tensor(b)).relu().numpy()
    np.testing.assert_array_equal(got, np.maximum(a @ b, 0))
else:
    import pyopencl as cl
    from pyopencl import array

    queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
    got = array.dot(array.to_device(queue, a.ravel()), array.to_device(queue, b.ravel()))
    assert got.get() == (a * b).sum()
print("right", flush=True)
sys.stdin.read()
