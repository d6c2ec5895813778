from xsched_npu_sim.aie.dialects.scf import for_ as range_
from xsched_npu_sim.aie.dialects.scf import yield_

__all__ = ["range_", "yield_"]
