"""CuPy's kernels, cuBLAS, streams and graphs. It prints a digest of each result."""

import hashlib

import cupy
import numpy as np

random = np.random.default_rng(0)


def array(*shape):
    return cupy.asarray(random.standard_normal(shape, dtype=np.float32))


def show(name, result):
    cupy.cuda.Device().synchronize()
    print(name, hashlib.sha256(result.get().tobytes()).hexdigest())


def relax(x):
    for _ in range(100):
        x *= 0.9
        cupy.tanh(x, out=x)
        x += 0.1
    return x


show("elementwise", relax(array(1000, 1000)))
show("matmul", array(1024, 512) @ array(512, 768))
show("sort", cupy.sort(array(100_000)))
for name, stream in ("created", cupy.cuda.Stream()), ("per-thread", cupy.cuda.Stream.ptds):
    with stream:
        show(f"{name} stream", relax(array(1000, 1000)).sum(axis=0))

with cupy.cuda.Stream(non_blocking=True) as stream:
    x = relax(array(1000, 1000))
    stream.begin_capture()
    relax(x)
    stream.end_capture().launch(stream)
    show("graph", x)
