import pytest
from xsched_npu_sim import driver
from xsched_npu_sim.aie.utils.hostruntime import set_current_device


@pytest.fixture
def context():
    with driver.Context("npu1") as opened:
        yield opened


@pytest.fixture
def device():
    """Gives `set_current_device`, and forgets the choice when the test ends."""
    yield set_current_device
    set_current_device(None)
