import json

import pytest

from xsched._cli.main import main


@pytest.fixture
def cli(capfd):
    """Runs `xsched roofline --platform ...` here, and gives its status, output and errors."""

    def call(platform, *arguments):
        try:
            status = main(["roofline", "--platform", platform, *map(str, arguments)])
        except SystemExit as ending:
            status = ending.code
        return status, *capfd.readouterr()

    return call


@pytest.fixture
def measure(cli):
    def call(*arguments):
        status, output, errors = cli(*arguments, "--json")
        assert status == 0, errors
        return json.loads(output)

    return call


@pytest.fixture
def refusal(cli):
    """The one line with which a mistake is refused."""

    def call(*arguments):
        status, output, errors = cli(*arguments)
        assert status in (1, 2)
        assert output == ""
        assert "Traceback" not in errors
        return errors.splitlines()[-1]

    return call
