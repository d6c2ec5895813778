"""PyTorch's inference, training and CUDA graphs. It prints a digest of each result."""

import os

import torch
from sections import DEVICE, digest_tensors, section
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.set_default_device(DEVICE)
torch.manual_seed(0)

blocks = [nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32)) for _ in range(6)]
model = nn.Sequential(*blocks, nn.ReLU(), nn.Flatten(), nn.Linear(32 * 16 * 16, 10))
inputs, targets = torch.randn(16, 32, 16, 16), torch.randn(16, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)


def step():
    nn.functional.mse_loss(model(inputs), targets).backward()
    optimizer.step()


def train():
    model.train()
    for _ in range(20):
        optimizer.zero_grad()
        step()


@section
def inference():
    with torch.no_grad():
        return digest_tensors(model.eval()(inputs))


@section
def training():
    train()
    return digest_tensors(*model.parameters())


@section
def training_on_a_side_stream():
    module = torch.get_device_module(DEVICE)
    side = module.Stream()
    side.wait_stream(module.current_stream())
    with module.stream(side):
        train()
    module.current_stream().wait_stream(side)
    return digest_tensors(*model.parameters())


@section
def graphs_captured_in_each_mode():
    for mode in "global", "thread_local", "relaxed":
        optimizer.zero_grad()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
            step()
        for _ in range(10):
            graph.replay()
        torch.cuda.synchronize()
    return digest_tensors(*model.parameters())
