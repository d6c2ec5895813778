"""Compiles a PyTorch MLP to the text files, and checks both engines against PyTorch.

usage: python mlp.py FOLDER
"""

import sys

import torch
from xsched_systolic_sim import Array, read_case, run_rtl, simulate, write_case
from xsched_systolic_sim.pytorch import compile_model

(folder,) = sys.argv[1:] or sys.exit(__doc__)

# One program has no bias or activation. With whole numbers, its result is exact.
torch.manual_seed(0)
sizes = [(13, 7), (7, 10), (10, 5)]
model = torch.nn.Sequential(*(torch.nn.Linear(k, n, bias=False) for k, n in sizes))
for layer in model:
    layer.weight.data = torch.randint_like(layer.weight, -3, 4)
x = torch.randint(-8, 9, (10, 13)).float()

compiled = compile_model(model, x, Array(rows=4, cols=4, depth=4, data_bits=16))
write_case(folder, compiled.case)

for engine in (simulate, run_rtl):
    dram, counters = engine(read_case(folder))
    assert torch.equal(compiled.output(dram).float(), model(x))
    print(f"{engine.__name__}: equal to PyTorch, in {counters.cycles} cycles")
