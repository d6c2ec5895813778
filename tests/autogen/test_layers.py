"""Mistakes in the description of a layer with a table for each object. Vulkan's tests run one."""

import pytest
from xsched_autogen import AutogenError, Recipe, generate

HEADER = """
typedef struct pad *Pad;
typedef struct { const void *next; const int *numbers; int count; } List;
void padAdd(Pad pad, const List *list);
int padOpen(Pad pad);
"""
HELPERS = "void **table_of(Pad), *tape_of(Pad), *room(void *, size_t), note(XsRecord);"
TEXT = """
version = 1
include = "helpers.h"
dispatch = "table_of(object)"
handled = "padOpen"
tape = { of = "tape_of(pad)", allocate = "room(tape, size)", null = "next" }
[[record]]
functions = "pad*"
copy = { list = 1, "list->numbers" = "list->count" }
after = "note(record)"
"""


def generate_from(text, folder):
    for name, content in {"pad.h": HEADER, "helpers.h": HELPERS, "port.toml": text}.items():
        (folder / name).write_text(content)
    recipe = Recipe("pad", folder / "pad.h", None, "pad", folder / "port.toml")
    return generate(recipe, folder / "driver.h", folder / "intercept.c")


def test_a_handled_function_is_left_to_its_handler(tmp_path):
    generated = generate_from(TEXT, tmp_path)
    assert "int XOpen(Pad pad);" in generated.driver
    assert (
        "xs_replay_padAdd" in generated.intercept and "xs_replay_padOpen" not in generated.intercept
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('handled = "padOpen"', "", "padOpen: only a call that .* returns nothing"),
        (', null = "next"', "", "list->next is a pointer: give its length"),
        ('allocate = "room(tape, size)", ', "", "tape.allocate: this key is required"),
        ("table_of(", "tabel_of(", "dispatch: there is no argument or name tabel_of"),
        ("[[record]]", "[launch]", "launch: there is no such key"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    assert old in TEXT
    with pytest.raises(AutogenError, match=message):
        generate_from(TEXT.replace(old, new, 1), tmp_path)
