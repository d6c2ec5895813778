"""Runs the C preprocessor."""

import os
import shlex
import subprocess

from xsched_autogen._errors import AutogenError


def compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "cc"))


def run_tool(command: list[str], package: str, text: str = "") -> str:
    """The command's output. A failure is raised with the tool's first error, file and line."""
    try:
        result = subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env={**os.environ, "LC_ALL": "C"},
        )
    except FileNotFoundError:
        raise AutogenError(f"{command[0]} is missing: install {package}") from None
    if result.returncode:
        lines = result.stderr.splitlines() or [f"{command[0]} failed and gave no reason"]
        raise AutogenError(next((line for line in lines if "error:" in line.lower()), lines[-1]))
    return result.stdout
