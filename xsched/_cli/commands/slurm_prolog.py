"""Print what Slurm's task prolog must, to schedule a task with no change to its script.

The job's shards become its share. The class that is named as its QOS, or else as its partition,
gives it a priority and a cap, and each 100 of its nice value lowers that priority by one. It
builds nothing: the shims are those of a bundle, whose variables are in a file.

examples:
  xsched env --bundle /usr/local/lib/xsched/slurm > /etc/slurm/xsched.env
  exec xsched slurm-prolog    # in the script that slurm.conf names as TaskProlog
"""

import argparse
import contextlib
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path

from xsched._base.errors import XschedError
from xsched._base.paths import config_paths
from xsched._base.terminal import encode_stdout, printable
from xsched._launch.environment import shim_variables
from xsched._plugins.platform import Shim
from xsched._queues.job import CLASS_VARIABLE, JOB_VARIABLE, NAME_VARIABLE
from xsched._server.client import request
from xsched._server.rulebook import Rulebook

_NICE_PER_PRIORITY = 100  # what `sbatch --nice` gives with no number
_PATIENCE_S = 10
_USUAL_FILE = Path("/etc/slurm/xsched.env")


def configure(parser: argparse.ArgumentParser) -> None:
    lines = f"what `xsched env --bundle` printed; default {_USUAL_FILE}"
    parser.add_argument("--variables", type=Path, default=_USUAL_FILE, metavar="FILE", help=lines)


def run(options: argparse.Namespace) -> int:
    """Slurm ends a task whose prolog fails, so every failure becomes a line in the job's output."""
    encode_stdout("surrogateescape")
    try:
        variables = _bundle_variables(options.variables)
        variables |= _job_variables(os.environ, _classes())
    except (XschedError, OSError, ValueError) as error:
        print(f"print xsched: running unscheduled: {printable(error)}")
        return 0
    for name, value in variables.items():
        print(f"export {name}={value}")
    return 0


def _bundle_variables(path: Path) -> dict[str, str]:
    """The shims go in front of what the task has in their variables."""
    settings = dict(word.split("=", 1) for word in shlex.split(path.read_text()) if "=" in word)
    ours = {name: value for name, value in settings.items() if name.startswith("XSCHED_")}
    lists = [(name, value.split(":")) for name, value in settings.items() if name not in ours]
    ours.pop("XSCHED_SOCKET", None)  # which was that of whoever made the file
    shims = [Shim(name, Path(item)) for name, items in lists for item in reversed(items)]
    variables = shim_variables(shims, os.environ)
    del variables["XSCHED_PYTHON"]
    return variables | ours


def _job_variables(
    environment: Mapping[str, str], classes: Mapping[str, Mapping[str, int]]
) -> dict[str, str]:
    if not (number := environment.get("SLURM_JOB_ID", "")).isdecimal():
        raise XschedError("this is for Slurm's TaskProlog, which sets SLURM_JOB_ID")
    job = _show("job", number)
    # Before its Command and Comment, which are the user's words, as its name is.
    facts = job.partition("\n")[2].partition("Command=")[0]
    qos, partition = (_field(facts, name).lower() for name in ("QOS", "Partition"))
    class_name = next((name for name in (qos, partition) if name in classes), "")
    values = ""
    if nice := int(_field(facts, "Nice") or 0):
        priority = classes.get(class_name, {}).get("priority", 0) + (-nice // _NICE_PER_PRIORITY)
        values += f",priority={min(max(priority, -255), 255)}"
    if share := _share(environment):
        values += f",utilization={share}"
    name = printable(environment.get("SLURM_JOB_NAME", ""))
    return {JOB_VARIABLE: f"0{values}", NAME_VARIABLE: name, CLASS_VARIABLE: class_name}


def _share(environment: Mapping[str, str]) -> int | None:
    """Its part of the shards of one of this node's GPUs."""
    if not (shards := environment.get("SLURM_SHARDS_ON_NODE", "")).isdecimal():
        return None
    counts = {"gpu": 0, "shard": 0}
    resources = _field(_show("node", environment.get("SLURMD_NODENAME", "")), "Gres")
    for kind, count in re.findall(r"\b(gpu|shard)(?::[^:,()]+)*:(\d+)", resources):
        counts[kind] += int(count)
    if not counts["shard"] or not int(shards):
        return None
    return min(max(round(100 * int(shards) * max(counts["gpu"], 1) / counts["shard"]), 1), 100)


def _show(kind: str, name: str) -> str:
    try:
        result = subprocess.run(
            ["scontrol", "show", kind, name],
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_S,
        )
    except subprocess.TimeoutExpired:
        raise XschedError(f"scontrol did not tell of the {kind} in {_PATIENCE_S} s") from None
    if result.returncode:
        raise XschedError(f"scontrol does not tell of the {kind}: {result.stderr.strip()}")
    return result.stdout


def _field(text: str, name: str) -> str:
    found = re.search(rf"(?:^|\s){name}=(\S*)", text)
    return found[1] if found else ""


def _classes() -> Mapping[str, Mapping[str, int]]:
    with contextlib.suppress(XschedError):
        return dict(request("rules")["classes"])
    return Rulebook(config_paths()).classes
