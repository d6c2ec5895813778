import pytest

from tests.faults.tenants import crowd


@pytest.fixture
def start():
    with crowd() as start:
        yield start
