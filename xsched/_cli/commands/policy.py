"""List the policies, with a * at the active one, or switch to another while programs run.

The choice lasts until `xsched server --stop`, even if the server leaves for want of clients.

example:
  xsched policy PUP
"""

import argparse

from xsched._base.errors import UnknownNameError, XschedError
from xsched._base.paths import config_paths, socket_path
from xsched._base.terminal import print_table, warn
from xsched._plugins import registry
from xsched._server.choice import PolicyChoice
from xsched._server.client import NoServerError, ensure_server, request, steer
from xsched._server.rulebook import Rulebook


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
        for name, policy in registry.policies().items()
    ]
    print_table(["", "POLICY", "RULE"], rows)
    if status.get("failure"):
        warn(status["failure"])


def _switch(name: str) -> None:
    try:
        ensure_server()
        steer("policy", name=name)
    except UnknownNameError:
        if name.casefold() in map(str.casefold, registry.policies()):
            cure = "run `xsched server --stop`, and try again"
            raise XschedError(f"{name} was installed after the server started: {cure}") from None
        raise
