import pytest

from tests.faults.tenants import PLATFORMS, crowd


@pytest.fixture
def start():
    with crowd() as start:
        yield start


@pytest.fixture(params=PLATFORMS)
def platform(request):
    return request.param


@pytest.fixture(params=[PLATFORMS[0], pytest.param(PLATFORMS[1], marks=pytest.mark.long)])
def any_platform(request):
    """For what the server and the connection do, which is the same under every platform."""
    return request.param
