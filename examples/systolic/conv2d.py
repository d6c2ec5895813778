"""Compiles a float Conv2d to the text files, and checks both engines against PyTorch.

usage: python conv2d.py FOLDER
"""

import sys

import torch
from xsched_systolic_sim import Array, read_case, run_rtl, simulate, write_case
from xsched_systolic_sim.pytorch import compile_model

(folder,) = sys.argv[1:] or sys.exit(__doc__)

torch.manual_seed(0)
model = torch.nn.Conv2d(4, 6, kernel_size=3, stride=2, padding=1, groups=2, bias=False)
images = torch.randn(2, 4, 7, 7)

compiled = compile_model(model, images, Array(rows=8, cols=4, depth=6, data_bits=32))
write_case(folder, compiled.case)

for engine in (simulate, run_rtl):
    dram, counters = engine(read_case(folder))
    error = (compiled.output(dram) - model(images)).abs().max()
    assert error < 1e-3
    print(f"{engine.__name__}: within {error:.0e} of PyTorch, in {counters.cycles} cycles")
