"""Show the accelerator APIs that have a plugin, and whether each can be scheduled here.

example:
  xsched platforms --json
"""

import argparse
import json

from xsched._base.terminal import print_table, printable
from xsched._launch.environment import describe
from xsched._plugins import registry
from xsched._plugins.platform import Platform


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print an array of objects")


def _why_not(platform: Platform) -> str | None:
    """Builds the shims too, since a missing compiler shows only then."""
    try:
        if not (why := registry.why_unavailable(platform)):
            platform.shims()
    except Exception as error:
        return describe(error)
    return why


def run(options: argparse.Namespace) -> int:
    reasons = {platform: _why_not(platform) for platform in registry.platforms().values()}
    rows = [
        {
            "name": platform.name,
            "max_level": platform.max_level,
            "simulated": platform.simulated,
            "available": why is None,
            "reason": why,
            "opt_in": platform.opt_in,
        }
        for platform, why in reasons.items()
    ]
    if options.json:
        print(json.dumps(rows, indent=2))
        return 0
    print_table(
        ["PLATFORM", "MAX LEVEL", "DEVICE", "AVAILABLE"],
        (
            [
                p.name,
                p.max_level,
                "simulated" if p.simulated else "real",
                f"no: {w}" if w else "yes",
            ]
            for p, w in reasons.items()
        ),
    )
    for platform in reasons:
        if platform.opt_in:
            print(printable(f"{platform.name} runs only under --platform: {platform.opt_in}"))
    return 0
