import pytest

from tests.faults.tenants import crowd
from tests.vulkan.support import HERE, YARDSTICK, build, build_gpulike, driver, lavapipe


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("vulkan")


@pytest.fixture(scope="session")
def cases(folder):
    return build(HERE / "cases.c", folder)


@pytest.fixture(scope="session")
def vktask(folder):
    return build(YARDSTICK / "vktask.c", folder)


@pytest.fixture(scope="session")
def drivers(folder):
    return {"lavapipe": driver(lavapipe()), "gpulike": driver(build_gpulike(folder))}


@pytest.fixture(autouse=True)
def on_lavapipe(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))  # or Mesa complains
    for name, value in driver(lavapipe()).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def start():
    with crowd() as start:
        yield start
