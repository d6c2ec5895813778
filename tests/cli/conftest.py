from tests.faults.conftest import start  # noqa: F401
from tests.policies.test_tools import cli  # noqa: F401
