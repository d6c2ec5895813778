"""`torch.compile`, whose kernels Triton launches. It prints a digest of each result."""

import os
import tempfile

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
os.environ["TORCHINDUCTOR_DETERMINISTIC"] = "1"  # or it tunes its reductions by timing them
# With a cache of its own, each run starts the compiler's worker processes.
os.environ["TORCHINDUCTOR_CACHE_DIR"] = tempfile.mkdtemp(dir=".")
os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "2"

import torch
from sections import DEVICE, digest_tensors, section

torch.set_default_device(DEVICE)
torch.manual_seed(0)
weights, inputs = torch.randn(256, 256) / 16, torch.randn(64, 256)


def layer(x):
    return torch.tanh(x @ weights) * 0.9 + x.sin()


def repeat(compiled):
    x = inputs
    for _ in range(20):
        x = compiled(x).clone()
    return digest_tensors(x)


@section
def compiled():
    return repeat(torch.compile(layer))


@section
def compiled_into_a_graph():
    return repeat(torch.compile(layer, mode="reduce-overhead"))
