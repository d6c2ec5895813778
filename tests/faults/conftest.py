import pytest

from tests.faults.tenants import PLATFORMS, crowd


@pytest.fixture
def start():
    with crowd() as start:
        yield start


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return request.param
