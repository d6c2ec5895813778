import pytest
from xsched_autogen import AutogenError, merge_headers, parse_header

from tests.autogen.support import STRICT, tool
from tests.support import run


def write(folder, **headers):
    for name, text in headers.items():
        path = folder / (name.replace("__", "/") + ".h")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return folder


def compiles(text, *flags):
    for language in ("c", "c++"):
        run("cc", *STRICT, *flags, "-fsyntax-only", "-x", language, "-", input=text)


def test_headers_come_once_in_dependency_order_with_their_notices(tmp_path):
    folder = write(
        tmp_path / "sdk",
        a="/* (c) A */\n#pragma once\n#include <sdk/z.h> /* the\n base */\n"
        '#include "sub/m.h"\nM a(Z);',
        sub__m='// (c) M\n  #  include "../z.h"\n#include <stdint.h>\ntypedef uint8_t M;',
        z='/* (c) Z\n#include "a.h"\n*/\ntypedef struct { int x; } Z;',
    )
    text = merge_headers(folder)
    compiles(text + text)
    assert [text.count(f"(c) {name}") for name in "AMZ"] == [1, 1, 1]
    assert "#include <stdint.h>" in text


def test_conditions_are_kept(tmp_path):
    write(
        tmp_path,
        api='#ifndef API\n#define API\n#define WIDTH 4\n#ifdef WIN\n#include "win.h"\n'
        '#include "base.h"\n#else\n#include "unix.h"\n#endif\n#include "base.h"\n#endif\n',
        base="typedef struct { char x[WIDTH]; } Base;",
        win="enum { ON_WINDOWS, SYSTEM };",
        unix="enum { ON_UNIX, SYSTEM };",
    )
    text = merge_headers(tmp_path)
    assert text.count("} Base;") == 1
    compiles(text + "Base b; int x = ON_UNIX;")
    compiles(text + "Base b; int x = ON_WINDOWS;", "-DWIN")


def test_a_header_under_two_conditions_is_there_for_each(tmp_path):
    write(
        tmp_path,
        api='#ifdef A\n#include "both.h"\n#endif\n#ifdef B\n#include "both.h"\n#endif\n',
        both="#pragma once\nenum { BOTH };",
    )
    for flags in (["-DA"], ["-DB"], ["-DA", "-DB"]):
        compiles(merge_headers(tmp_path) + "int x = BOTH;", *flags)


def test_a_cycle_ends(tmp_path):
    write(
        tmp_path, a='#pragma once\nenum { A };\n#include "b.h"', b='#include "a.h"\nenum { B = A };'
    )
    compiles(merge_headers(tmp_path) + "int x = B;")


def test_exclusions_include_folders_and_the_default_output(tmp_path):
    write(tmp_path / "sdk", api='#include <dep.h>\n#include "d3d9.h"\nDep f(void);', d3d9="#error")
    write(tmp_path / "sdk", private__x="#error")
    write(tmp_path / "deps", dep="typedef int Dep;", unused="#error")
    for _ in range(2):  # the second run must not take in its own output
        arguments = [
            "-d",
            ".",
            "-e",
            "d3d*",
            "-e",
            "private",
            "-I",
            "../deps",
            "-I",
            "/usr/include",
        ]
        tool("merge_headers", *arguments, cwd=tmp_path / "sdk")
        text = (tmp_path / "sdk" / "merged.h").read_text()
        compiles(text)
        assert text.count("Dep f(") == 1
    result = tool("merge_headers", "-d", ".", "-o", "api.h", cwd=tmp_path / "sdk", check=False)
    assert "is one of the headers" in result.stderr


def test_other_encodings_and_line_endings_survive(tmp_path):
    (tmp_path / "a.h").write_bytes(b'\xef\xbb\xbf#pragma once\r\n#include "b.h"\r\nB a(void);\r\n')
    (tmp_path / "b.h").write_bytes(b"/* \xa9 1999 */\ntypedef int B;")
    tool("merge_headers", "-d", tmp_path, "-o", tmp_path / "out" / "all.h")
    assert b"/* \xa9 1999 */" in (tmp_path / "out" / "all.h").read_bytes()
    run("cc", *STRICT, "-fsyntax-only", tmp_path / "out" / "all.h")


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({}, "has no .h file"),
        ({"a": "\n#endif"}, "a.h:2: #endif without #if"),
        ({"a": "#if 1\n"}, "has no #endif"),
        ({f"h{n}": f'#include "h{n + 1}.h"' for n in range(300)}, "nested too deeply"),
    ],
)
def test_bad_headers_are_refused(tmp_path, headers, message):
    with pytest.raises(AutogenError, match=message):
        merge_headers(write(tmp_path, **headers))


@pytest.mark.parametrize("line", ["#include <vector>", "namespace sdk { class Model; }"])
def test_a_cxx_header_is_named_and_not_the_merged_file(tmp_path, line):
    (folder := tmp_path / "sdk").mkdir()
    (folder / "plain.h").write_text("int plain(void);\n")
    (folder / "classes.h").write_text(f'#include "plain.h"\n{line}\n')
    (tmp_path / "merged.h").write_text(merge_headers(folder))
    with pytest.raises(AutogenError, match=r"^classes.h is C\+\+.*`-e classes.h`"):
        parse_header(tmp_path / "merged.h")
    with pytest.raises(AutogenError, match=r"sdk/classes.h is C\+\+"):
        parse_header(folder / "classes.h")
