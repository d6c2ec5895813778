"""PyTorch's inference, training and CUDA graphs. It prints a digest of each result."""

import hashlib
import os

import torch
from torch import nn

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.set_default_device("cuda")
torch.manual_seed(0)


def show(name, *tensors):
    content = b"".join(tensor.detach().cpu().numpy().tobytes() for tensor in tensors)
    print(name, hashlib.sha256(content).hexdigest())


blocks = [nn.Sequential(nn.Conv2d(32, 32, 3, padding=1), nn.BatchNorm2d(32)) for _ in range(6)]
model = nn.Sequential(*blocks, nn.ReLU(), nn.Flatten(), nn.Linear(32 * 32 * 32, 10))
inputs, targets = torch.randn(64, 32, 32, 32), torch.randn(64, 10)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)


def train():
    nn.functional.mse_loss(model(inputs), targets).backward()
    optimizer.step()


with torch.no_grad():
    show("inference", model.eval()(inputs))

model.train()
side = torch.cuda.Stream()
for stream in torch.cuda.current_stream(), side:
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(20):
            optimizer.zero_grad()
            train()
    torch.cuda.current_stream().wait_stream(side)
    show("training", *model.parameters())

for mode in "global", "thread_local", "relaxed":
    optimizer.zero_grad()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
        train()
    for _ in range(10):
        graph.replay()
    show(f"graph, captured in {mode} mode", *model.parameters())
