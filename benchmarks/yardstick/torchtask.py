"""cltask.c's arguments and output, for a residual network in PyTorch. It knows of no scheduler.

    torchtask.py KERNELS GROUPS ITERS SECONDS PATTERN PHASE_MS EVENTS [HOST_MS]

With under 50 KERNELS a task is inference on one image, and otherwise a training step on 32.
With HOST_MS it is a step on 96, and the host spends that time before it waits for the step.
GROUPS, ITERS and EVENTS are not used. PyTorch is slow to load, so this says "ready" at once, and
"begun" when its SECONDS do. Copies that name one file in TORCHTASK_LOCK all begin together.
TORCHTASK_DEVICE is `cuda` by default. With `cpu`, which is for rehearsals, the model is tiny.
"""

import fcntl
import json
import os
import random
import sys
import tempfile
import time

PERIOD_S = 0.02


def make_task(trains, host_s):
    import torch
    from torch import nn

    class Block(nn.Sequential):
        def __init__(self, width):
            convolve = nn.Conv2d(width, width, 3, padding=1, bias=False)
            super().__init__(convolve, nn.BatchNorm2d(width), nn.ReLU())

        def forward(self, x):
            return x + super().forward(x)

    torch.set_default_device(device := os.environ.get("TORCHTASK_DEVICE", "cuda"))
    side, first = (34, 1) if device == "cpu" else (226, 32)
    layers = [nn.Conv2d(3, first, 4, stride=2)]
    for width in 2 * first, 4 * first, 8 * first, 16 * first:
        layers += [nn.Conv2d(width // 2, width, 2, stride=2), *(Block(width) for _ in range(8))]
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))
    images = torch.randn(96 if host_s else 32 if trains else 1, 3, side, side)
    labels = torch.randint(1000, images.shape[:1])
    optimizer = torch.optim.SGD(model.train(trains).parameters(), lr=1e-4)

    def task():
        with torch.set_grad_enabled(trains):
            loss = nn.functional.cross_entropy(model(images), labels)
        if trains:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        if host_s:
            time.sleep(host_s)
        return loss.isfinite().item()  # which waits for the device

    return task


def sleep_until(moment):
    time.sleep(max(0, moment - time.monotonic()))


def main(kernels, _groups, _iterations, seconds, pattern, phase_ms, _events, host_ms=0):
    path = os.getenv("TORCHTASK_LOCK")
    with open(path, "w+") if path else tempfile.TemporaryFile() as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        print("ready", flush=True)
        task, tasks = make_task(kernels >= 50, host_ms / 1e3), []
        correct = all(task() for _ in range(5))
        fcntl.flock(lock, fcntl.LOCK_EX)  # which gives up our share, and waits for the others'
    print("begun", flush=True)
    start, phase_s = time.monotonic(), phase_ms / 1e3
    while (begun := time.monotonic()) < start + seconds:
        phase = int(begun / phase_s)
        if (mode := pattern[phase % len(pattern)]) == "-":
            sleep_until((phase + 1) * phase_s + 1e-6)
            continue
        correct &= task()
        tasks.append([begun * 1e6, (time.monotonic() - begun) * 1e6])
        if mode == "p":
            sleep_until(begun + PERIOD_S * random.uniform(0.75, 1.25))
    print(json.dumps({"correct": correct, "tasks": tasks}))


if __name__ == "__main__":
    main(*(word if place == 4 else float(word) for place, word in enumerate(sys.argv[1:])))
