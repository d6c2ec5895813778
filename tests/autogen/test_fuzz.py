"""Whatever a header holds, it is read or refused with a message."""

import contextlib
import re

from hypothesis import given, settings
from hypothesis import strategies as st
from xsched_autogen import AutogenError, merge_headers, parse_header

from tests.autogen.support import DRIVERS

SEEDED = {"deadline": None, "derandomize": True, "database": None}
# Without its includes, which would take most of the time.
HEADER = re.sub(r"#include.*", "", (DRIVERS / "odd.h").read_text())
HEADER = "typedef long size_t, bool; typedef __builtin_va_list va_list;" + HEADER
TOKENS = re.findall(r"#.*\n|\s+|\w+|.", HEADER)
LINES = [
    *(f"#include {name}" for name in ('"a.h"', '"b.h"', "<c.h>", '"', "<>", "X", '"/"', '"\0"')),
    *("#if 1", "#ifndef G", "#define G", "#else", "#elif 0", "#endif", "#pragma once", "#"),
    *("/*", "*/", "// \\", '"', "int x;", "#if !defined(G)", "#ifx", f"#include <{'n' * 300}>"),
]


@settings(max_examples=30, **SEEDED)
@given(st.lists(st.tuples(st.integers(0, len(TOKENS) - 1), st.sampled_from(TOKENS)), max_size=2))
def test_a_mangled_header(tmp_path_factory, edits):
    tokens = list(TOKENS)
    for index, token in edits:
        tokens[index] = token
    path = tmp_path_factory.getbasetemp() / "mangled.h"
    path.write_text("".join(tokens))
    try:
        functions = parse_header(path).functions
    except AutogenError as error:
        assert edits
        assert re.search(r"mangled\.h:\d+", str(error))
    else:
        assert all(name in function.declare(name) for name, function in functions.items())


@settings(max_examples=300, **SEEDED)
@given(st.lists(st.lists(st.sampled_from(LINES), max_size=6), min_size=3, max_size=3))
def test_tangled_includes(tmp_path_factory, files):
    folder = tmp_path_factory.getbasetemp() / "tangled"
    folder.mkdir(exist_ok=True)
    for name, lines in zip("abc", files, strict=True):
        (folder / f"{name}.h").write_text("\n".join([f"/* notice {name} */", *lines]))
    with contextlib.suppress(AutogenError):
        merged = merge_headers(folder)
        assert all(f"notice {name}" in merged for name in "abc")
