"""The unmodified program that `xsched doctor` runs under the shim: one command, and a wait."""

from xsched_npu_sim import driver
from xsched_npu_sim.aie.dialects.aie import AIEDevice
from xsched_npu_sim.aie.iron import Program, Runtime
from xsched_npu_sim.aie.iron.device import Device


def main() -> None:
    built = Program(Device(AIEDevice.npu1_1col), Runtime()).resolve_program().built
    assert built
    with driver.Context("npu1") as context:
        queue = driver.Queue(context, built.xclbin)
        queue.wait(queue.launch(driver.Program(context, built.instructions), []))


if __name__ == "__main__":
    main()
