"""Offer a Kubernetes node's pods the classes of config.toml, and shares, as extended resources.

It runs beside a server, as packaging/kubernetes does. A pod asks in its `resources.limits` for
`xsched.local/CLASS: 1`, `xsched.local/share: PERCENT`, or both. It needs the extra `kubernetes`.

example:
  xsched device-plugin --devices 2
"""

import argparse
import contextlib
import os
import secrets
import signal
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import make_state_folder, open_own, socket_path, state_folder
from xsched._base.terminal import warn
from xsched._cli.commands._options import add_container_options
from xsched._launch.containers import ContainerEdits, prepare_containers
from xsched._server.client import NoServerError, request
from xsched._server.kubernetes import SHARE

_CONTAINERS_IN_A_CLASS = 256  # more than the pods that a kubelet runs
_LOOK_EVERY_S = 1


def _count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text[:4]) <= 64:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 64, not {text!r}")
    return int(text)


def configure(parser: argparse.ArgumentParser) -> None:
    many = "the node's accelerators, for each of which it offers 100 shares; default 1"
    parser.add_argument("--devices", type=_count, default=1, metavar="N", help=many)
    add_container_options(parser)


def run(options: argparse.Namespace) -> int:
    try:
        import xsched._server.kubernetes.api  # noqa: F401
    except ModuleNotFoundError as error:
        raise XschedError(f"{error}: install xsched[kubernetes]") from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a pod's first process has no default
    _await_classes()
    edits = prepare_containers(options.platform, options.shims)
    secret = _secret(state_folder(socket_path()))
    while True:
        classes = _await_classes()
        counts = dict.fromkeys(classes, _CONTAINERS_IN_A_CLASS) | {SHARE: 100 * options.devices}
        try:
            _offer(counts, secret, edits)
        except XschedError as error:
            warn(error)
            time.sleep(_LOOK_EVERY_S)


def _offer(counts: Mapping[str, int], secret: bytes, edits: ContainerEdits) -> None:
    """Returns when the kubelet has started anew, or the classes have changed."""
    from xsched._server.kubernetes.plugin import Resource

    with contextlib.ExitStack() as stack:
        resources = []
        for name, count in counts.items():
            resources.append(Resource(name, count, secret, edits))
            stack.callback(resources[-1].close)
            resources[-1].register()
        print(f"offering {', '.join(counts)}", flush=True)
        while not any(resource.is_forgotten for resource in resources):
            time.sleep(_LOOK_EVERY_S)
            with contextlib.suppress(XschedError):  # pods may start while the server restarts
                if {*request("rules")["classes"], SHARE} != counts.keys():
                    return


def _await_classes() -> list[str]:
    while True:
        with contextlib.suppress(NoServerError):
            return list(request("rules")["classes"])
        time.sleep(0.1)


def _secret(folder: Path) -> bytes:
    """It outlasts us, since the kubelet remembers which pod has which device."""
    make_state_folder(folder)
    with open(folder / "device-secret", "a+b", opener=open_own) as file:
        if not os.fstat(file.fileno()).st_size:
            file.write(secrets.token_bytes(32))
        file.seek(0)
        return file.read()
