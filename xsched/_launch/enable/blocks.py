"""The text of the block that we add to a start-up file, in each file's syntax."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from xsched._base.errors import XschedError

Syntax = Literal["sh", "fish", "environment.d", "pam", "systemd"]
PYTHON = "XSCHED_PYTHON"
_FIRST, _LAST = "# >>> xsched enable >>>", "# <<< xsched enable <<<"
_NOTE = "# `xsched disable` removes this."
BLOCK = re.compile(rf"(?ms)^{_FIRST}\r?$((?:(?!^{_FIRST}).)*?)^{_LAST}\r?$\n?")
# Every line that some release has put into a block, except the end of version 1's condition.
_OUR_LINE = re.compile(
    rf"""{re.escape(_NOTE)}|\[Manager\]
    |(\w+=|DefaultEnvironment=|\ {{4}}(export|set\ -gx)\ ).*/xsched(/enabled/|-\w+\.json).*
    |case\ ":\$\{{\w+-\}}:"\ in\ .*\ esac|string\ match\ -q\ .*;\ or\ set\ -gx\ .*
    |(\ {{4}}export\ |DefaultEnvironment=")?{PYTHON}=.*"|export\ {PYTHON}="\$\{{{PYTHON}:-.*
    |(\ {{4}}|set\ -q\ {PYTHON};\ or\ )set\ -gx\ {PYTHON}\ .*
    |\ {{4}}set\ -q\ XDG_CONFIG_DIRS;.*""",
    re.VERBOSE,
)
_OLD_CONDITION = (f'if [ -z "${{{PYTHON}-}}" ]; then', f"if not set -q {PYTHON}")
_OPENS = re.compile(r"\s*(if|for|while|function|switch|begin)\b(?!.*\b(fi|end)\s*$)")


def make_block(syntax: Syntax, variables: Mapping[str, str], others: str) -> str:
    """`others` is the rest of the file."""
    for value in variables.values():
        if not value.isprintable() or set(value) & set("\"'`$\\#%"):
            raise XschedError(f"the path {value} has a character that start-up files cannot hold")
    lines = [_line(syntax, name, value, others) for name, value in variables.items()]
    return "\n".join([_FIRST, _NOTE, *["[Manager]"] * (syntax == "systemd"), *lines, _LAST, ""])


def _line(syntax: Syntax, name: str, value: str, others: str) -> str:
    """Puts our value before what the variable holds, unless that has some copy of it already."""
    file = Path(value).name
    if syntax in ("pam", "systemd"):  # which expand nothing
        earlier = re.findall(rf"""(?m)^\s*(?:export\s+)?{name}=["']?([^"'\n]+)""", others)[-1:]
        value = [value, *earlier][-1] if name == PYTHON else ":".join([value, *earlier])
        return f'{name}="{value}"' if syntax == "pam" else f'DefaultEnvironment="{name}={value}"'
    if syntax == "fish":
        if name == PYTHON:
            return f'set -q {name}; or set -gx {name} "{value}"'
        joined = f'(string join : "{value}" (string split -n : -- "${name}"))'
        return f'string match -q "*/{file}*" -- "${name}"; or set -gx {name} {joined}'
    if name == PYTHON:
        return f'{"export " * (syntax == "sh")}{name}="${{{name}:-{value}}}"'
    setting = f'{name}="{value}${{{name}:+:${name}}}"'
    once = f'case ":${{{name}-}}:" in *"/{file}:"*) ;; *) export {setting} ;; esac'
    return once if syntax == "sh" else setting


def users_lines(block: re.Match[str], syntax: Syntax) -> str:
    """Returns what somebody else has written inside our block."""
    kept, depth = [], 0  # within version 1's condition
    for line in block[1].splitlines(keepends=True)[1:]:
        text = line.rstrip()
        if text in _OLD_CONDITION:
            depth = 1
        elif depth == 1 and text in ("fi", "end"):
            depth = 0
        elif not _OUR_LINE.fullmatch(text):
            kept.append(line)
            opens = _OPENS.match(text) and (syntax == "fish" or text.split()[0] == "if")
            depth += bool(depth) * (bool(opens) - (text.strip() in ("fi", "end")))
    return "".join(["[Manager]\n", *kept] if kept and syntax == "systemd" else kept)
