"""Counts with PyTorch's profiler what each of NVIDIA's libraries puts on the device.

For each section it prints the name, and then the count, and after either waits for a line.
"""

import torch
from sections import DEVICE, outcome
from torch import nn
from torch.profiler import DeviceType, profile

torch.set_default_device(DEVICE)
matrix, images = torch.randn(512, 512), torch.randn(8, 32, 32, 32)
heads = torch.randn(2, 4, 256, 64, dtype=torch.bfloat16)
convolution, norm, linear = nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.Linear(512, 512)


def with_triton():
    from triton_kernel import double

    double[(512,)](matrix.clone(), BLOCK=512)


SECTIONS = {
    "PyTorch's own kernels": lambda: matrix.relu().add(1).sum(0).sort(),
    "cuBLAS": lambda: (matrix @ matrix, matrix.bfloat16() @ matrix.bfloat16(), linear(matrix)),
    "cuDNN": lambda: norm(convolution(images)).sum().backward(),
    "attention": lambda: nn.functional.scaled_dot_product_attention(heads, heads, heads),
    "cuFFT": lambda: torch.fft.rfft2(matrix),
    "transfers": lambda: matrix.clone().cpu().to(DEVICE).zero_(),
    "Triton": with_triton,
}


def repeat(work):
    for _ in range(10):
        work()
    torch.get_device_module(DEVICE).synchronize()


def count(work):
    with profile() as profiler:
        repeat(work)
    on_device = [event for event in profiler.events() if event.device_type == DeviceType.CUDA]
    return sum(not event.is_user_annotation for event in on_device)


for name, work in SECTIONS.items():
    outcome(lambda work=work: repeat(work))  # which loads and compiles
    print(name, flush=True)
    input()
    print(outcome(lambda work=work: count(work)), flush=True)
    input()
