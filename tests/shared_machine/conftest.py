import os

import pytest

from tests.faults.conftest import start  # noqa: F401
from tests.policies.test_tools import cli  # noqa: F401


@pytest.fixture(autouse=True)
def machine(socket_path, monkeypatch):
    """A folder that others may enter, with a root and a home of the test's own in it."""
    folder = socket_path.parent
    folder.chmod(0o755)
    for name, variable in {"root": "XSCHED_ROOT", "home": "HOME"}.items():
        (folder / name).mkdir()
        (folder / name).chmod(0o755)
        monkeypatch.setenv(variable, str(folder / name))
    for variable in ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_CONFIG_DIRS", "ZDOTDIR"):
        monkeypatch.delenv(variable, raising=False)
    return folder


@pytest.fixture
def configure(machine):
    """Saves a config.toml as an editor does."""

    def save(text, place="home/.config"):
        path = machine / place / "xsched" / "config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(f"version = 1\n{text}")
        os.replace(path.with_suffix(".new"), path)
        return path

    return save
