"""JAX's compiled training, loops, convolution and sorting. It prints a digest of each result."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"  # or it chooses kernels by timing them

import jax
import jax.numpy as jnp
import numpy as np
from sections import digest, section

random = np.random.default_rng(0)


def array(*shape):
    return jnp.asarray(random.standard_normal(shape, dtype=np.float32))


inputs, targets = array(64, 256), array(64, 256)


def loss(layers):
    x = inputs
    for weights in layers:
        x = jnp.tanh(x @ weights / 16)
    return ((x - targets) ** 2).mean()


@jax.jit
def step(layers):
    return jax.tree.map(lambda old, slope: old - slope, layers, jax.grad(loss)(layers))


@section
def training():
    layers = [array(256, 256) for _ in range(4)]
    for _ in range(20):
        layers = step(layers)
    return digest(*map(np.asarray, layers))


@section
def a_loop_on_the_device():
    return digest(np.asarray(jax.lax.fori_loop(0, 200, lambda i, x: jnp.sin(x) + i, inputs)))


@section
def convolution():
    return digest(
        np.asarray(jax.lax.conv(array(8, 16, 32, 32), array(16, 16, 3, 3), (1, 1), "SAME"))
    )


@section
def sorting():
    return digest(np.asarray(jnp.sort(array(100_000))))
