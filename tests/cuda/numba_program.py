"""numba-cuda: a kernel on two streams, and copies. The stand-in does not compute the kernel."""

import numpy as np
from numba import cuda


@cuda.jit
def double(x):
    x[cuda.grid(1)] *= 2


for stream in 0, cuda.stream():
    numbers = cuda.to_device(np.arange(4), stream=stream)
    print(numbers.copy_to_host())
    for _ in range(20):
        double[1, 4, stream](numbers)
    cuda.synchronize()
