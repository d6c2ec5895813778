from tests.faults.conftest import start  # noqa: F401
