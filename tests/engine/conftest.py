from tests.faults.conftest import platform, start  # noqa: F401
