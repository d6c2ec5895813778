from tests.shared_machine.conftest import cli, configure, machine, start  # noqa: F401
