"""The Jinja environment for generated C."""

import os
from pathlib import Path

import jinja2

TEMPLATES = Path(__file__).with_name("templates")


def c_string(text: object) -> str:
    """A C string literal, whatever the text holds."""
    plain = set(range(32, 127)) - set(b'"\\?')
    escaped = (chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(str(text)))
    return '"' + "".join(escaped) + '"'


def render(template: Path, values: dict[str, object]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, TEMPLATES]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["c_string"] = c_string
    return environment.get_template(template.name).render(values)
