"""Write a Container Device Interface file, with a device for each class of config.toml.

That device then schedules an image that has nothing of xsched in it. Run this again after adding a
class, or upgrading xsched. A container cannot start a server, so keep one running.

examples:
  xsched cdi
  podman run --device xsched.local/class=batch IMAGE
"""

import argparse
import json
from pathlib import Path

import safer

from xsched._base.errors import XschedError
from xsched._base.paths import system_path
from xsched._base.terminal import printable
from xsched._cli.commands._options import add_container_options
from xsched._launch.containers import prepare_containers
from xsched._queues.job import CLASS_VARIABLE
from xsched._server.client import ensure_server, request
from xsched._server.kubernetes import DOMAIN

_KIND = f"{DOMAIN}/class"
_USUAL_FILE = "/etc/cdi/xsched.json"


def configure(parser: argparse.ArgumentParser) -> None:
    where = f"default {_USUAL_FILE}, where the engines look; - for stdout"
    parser.add_argument("--out", type=Path, metavar="FILE", help=where)
    add_container_options(parser)


def run(options: argparse.Namespace) -> int:
    ensure_server()
    classes = request("rules")["classes"]
    edits = prepare_containers(options.platform, options.shims)
    description = {
        "cdiVersion": "0.5.0",
        "kind": _KIND,
        "devices": [
            {"name": name, "containerEdits": {"env": [f"{CLASS_VARIABLE}={name}"]}}
            for name in classes
        ],
        "containerEdits": {
            "env": [f"{name}={value}" for name, value in edits.variables.items()],
            "mounts": [
                {"hostPath": str(outside), "containerPath": inside, "options": ["ro", "bind"]}
                for inside, outside in edits.mounts.items()
            ],
        },
    }
    text = json.dumps(description, indent=2) + "\n"
    if options.out == Path("-"):
        print(text, end="")
        return 0
    _write(path := options.out or system_path(_USUAL_FILE), text)
    print(printable(f"Wrote {path}. Give a container one of these:"))
    print(*(f"  --device {_KIND}={name}" for name in classes), sep="\n")
    return 0


def _write(path: Path, text: str) -> None:
    try:
        with safer.open(path, "w", temp_file=True, make_parents=True) as file:
            file.write(text)
        path.chmod(0o644)
    except OSError as error:
        cure = "ask as root, or choose a place with --out"
        raise XschedError(f"cannot write {path}: {error.strerror}: {cure}") from None
