"""List the policies, with a * at the active one, or switch to another while programs run.

The choice lasts until `xsched server --stop`, even if the server leaves for want of clients.

example:
  xsched policy PUP
"""

import argparse

from xsched import _plugins
from xsched._client import NoServerError, ensure_server, request, steer
from xsched._errors import UnknownNameError, XschedError
from xsched._paths import config_paths, socket_path
from xsched._server.choice import PolicyChoice
from xsched._server.rulebook import Rulebook
from xsched._terminal import print_table, warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="in any letter case")


def run(options: argparse.Namespace) -> int:
    if options.name is None:
        _show()
    else:
        _switch(options.name)
    return 0


def _show() -> None:
    try:
        status = request("status")
    except NoServerError:
        from_file = Rulebook(config_paths()).settings.get("policy", "default")
        status = {"policy": PolicyChoice(socket_path()).recall() or from_file}
    rows = [
        ["*" * (name == status["policy"]), name, (policy.__doc__ or "").strip().split("\n")[0]]
        for name, policy in _plugins.policies().items()
    ]
    print_table(["", "POLICY", "RULE"], rows)
    if status.get("failure"):
        warn(status["failure"])


def _switch(name: str) -> None:
    try:
        ensure_server()
        steer("policy", name=name)
    except UnknownNameError:
        if name.casefold() in map(str.casefold, _plugins.policies()):
            cure = "run `xsched server --stop`, and try again"
            raise XschedError(f"{name} was installed after the server started: {cure}") from None
        raise
