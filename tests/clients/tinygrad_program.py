"""Prints a digest of each result, which slices must leave the same bit for bit."""

import hashlib

import numpy as np
from tinygrad import Tensor, TinyJit

random = np.random.default_rng(0)


def tensor(*shape):
    return Tensor(random.standard_normal(shape, dtype=np.float32))


def show(name, result):
    print(name, hashlib.sha256(result.numpy().tobytes()).hexdigest())


show("elementwise", (tensor(300, 70) * 2 + tensor(70)).tanh())
show("matmul", tensor(128, 96) @ tensor(96, 160))
show("convolution", tensor(4, 8, 20, 20).conv2d(tensor(16, 8, 3, 3)).relu().max_pool2d())
show("attention", tensor(2, 4, 32, 16).scaled_dot_product_attention(*[tensor(2, 4, 32, 16)] * 2))
show("cumulative sum", tensor(64, 100).cumsum(1))

weights, inputs = tensor(64, 32).realize(), tensor(48, 64).realize()


@TinyJit
def descend():
    (gradient,) = (inputs @ weights).sigmoid().square().mean().gradient(weights)
    weights.assign(weights - gradient).realize()


for _ in range(20):
    descend()
show("training", weights)
