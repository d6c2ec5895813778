from xsched_npu_sim.aie.dialects.scf import else_, if_, yield_
from xsched_npu_sim.aie.dialects.scf import for_ as _for

__all__ = ["_for", "else_", "if_", "yield_"]
