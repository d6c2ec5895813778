from xsched_npu_sim.aie.dialects.scf import for_ as range_

__all__ = ["range_"]
