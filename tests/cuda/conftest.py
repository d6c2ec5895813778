import pytest

from tests.cuda.support import HERE, YARDSTICK, build, stand_in
from xsched import XschedError


@pytest.fixture(scope="session")
def driver():
    try:
        return stand_in()
    except XschedError as error:
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def on_stand_in(driver, monkeypatch, tmp_path):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.setenv("STAND_IN_DEVICE", str(tmp_path / "device"))
    monkeypatch.setenv("STAND_IN_TIMELINE", str(tmp_path / "timeline"))
    (tmp_path / "timeline").touch()


@pytest.fixture(scope="session")
def cases(driver, tmp_path_factory):
    return build(HERE / "cases.c", tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="session")
def cutask(driver, tmp_path_factory):
    return build(YARDSTICK / "cutask.c", tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="session")
def launch_path(driver, tmp_path_factory):
    return build(HERE / "launch_path.c", tmp_path_factory.mktemp("cuda"))
