"""PyTorch models on the array: `torch.compile(model, backend="systolic")`, and `compile_model`."""

from __future__ import annotations

from xsched_systolic_sim._torch_backend import Backend, backend
from xsched_systolic_sim._torch_chain import CompiledModel, compile_model
from xsched_systolic_sim._torch_offload import Report, report

__all__ = ["Backend", "CompiledModel", "Report", "backend", "compile_model", "report"]
