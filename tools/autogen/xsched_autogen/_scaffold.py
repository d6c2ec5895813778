"""The files of a new plugin. They are the templates in templates/plugin/, under the same names."""

import os
import re
from pathlib import Path

from xsched_autogen._errors import AutogenError
from xsched_autogen._render import TEMPLATES, render


def scaffold(folder: Path, platform: str | None) -> dict[Path, str]:
    name = Path(os.path.abspath(folder)).name
    if not re.fullmatch(r"[A-Za-z]([\w-]*[A-Za-z0-9])?", name, re.ASCII):
        cure = "use a letter, then letters, digits, _ and -"
        raise AutogenError(f"a plugin is named after its folder, and {name!r} won't do: {cure}")
    package = "xsched_" + name.replace("-", "_").lower()
    values: dict[str, object] = {
        "name": name,
        "platform": platform or name,
        "package": package,
        "Name": "".join(word.capitalize() for word in re.split(r"[-_]", name)),
    }
    source = TEMPLATES / "plugin"
    files = {}
    for template in sorted(source.rglob("*.j2")):
        path = str(template.relative_to(source).with_suffix(""))
        path = path.replace("PACKAGE", package).replace("PLATFORM", platform or name)
        files[folder / path] = render(template, values)
    return files
