import pytest
from xsched_npu_sim import driver


@pytest.fixture
def context():
    with driver.Context("npu1") as opened:
        yield opened
