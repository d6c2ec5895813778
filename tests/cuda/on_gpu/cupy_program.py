"""CuPy's kernels, cuBLAS, streams and graphs. It prints a digest of each result."""

import cupy
import numpy as np
from sections import digest, section

random = np.random.default_rng(0)
cupy.cuda.Device().synchronize()  # which fails if there is no GPU


def array(*shape):
    return cupy.asarray(random.standard_normal(shape, dtype=np.float32))


def finished(result):
    cupy.cuda.Device().synchronize()
    return digest(result.get())


def relax(x):
    for _ in range(100):
        x *= 0.9
        cupy.tanh(x, out=x)
        x += 0.1
    return x


@section
def elementwise():
    return finished(relax(array(1000, 1000)))


@section
def matmul():
    return finished(array(1024, 512) @ array(512, 768))


@section
def sorting():
    return finished(cupy.sort(array(100_000)))


@section
def per_thread_stream():
    with cupy.cuda.Stream.ptds:
        return finished(relax(array(1000, 1000)).sum(axis=0))


@section
def graph_on_a_created_stream():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = relax(array(1000, 1000))
        stream.begin_capture()
        relax(x)
        stream.end_capture().launch(stream)
        return finished(x)
