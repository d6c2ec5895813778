"""A twin is built only if we know all that the compiler could read."""

from pathlib import Path

import pytest
from xsched_opencl._shim import SHIM, build_shim

from tests.engine.support import NATIVE
from tests.support import run
from xsched.build import INCLUDE_FOLDER


@pytest.fixture(scope="module")
def judge(compile_c):
    folders = [f"-I{folder}" for folder in (SHIM, INCLUDE_FOLDER, build_shim().parent)]
    main = Path(__file__).with_name("slices") / "judge.c"
    flags = ["-O0", "-D_GNU_SOURCE", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    program = compile_c(
        main, SHIM / "text.c", SHIM / "sources.c", *flags, *folders, NATIVE / "host/settings.c"
    )

    def ask(source, options="", **more):
        return run(program, options, input=source, errors="replace", **more).stdout

    return ask


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("// we include nothing\nint included;", "-w -DN=3 -D M -I x -cl-mad-enable -O2"),
        ("#include <absent.h>", "-Dours_too=ours"),
    ],
)
def test_ordinary_builds_are_known(judge, source, options):
    assert judge(source, options).startswith("known\n")


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        ("??=include <a.h>", "", "trigraphs"),
        ("#include NAME", "", "named by a macro"),
        ("#include /* which */ <a.h>", "", "named by a macro"),
        (" ", "-include a.h", "can't follow"),
        (" ", "@more-options", "can't follow"),
        (" ", "-I 'my headers'", "can't follow"),
        (" ", "-cl-std=CLC++", "can't follow"),
        (" ", "-D ours(d)=8", "can't follow"),
    ],
)
def test_a_doubtful_build_is_refused(judge, source, options, reason):
    assert reason in judge(source, options).splitlines()[0]


@pytest.mark.parametrize(
    "source",
    [
        '#warning kernels/*.cl\n#include "a.h"',
        '# /* a\n comment */ include "a.h"',
        '%:include "a.h"',
        '#inc\\\nlude"a.h"',
        "#include_next <a.h>",
        "#import <a.h>",
        '#if 0\n#include "a.h"\n#endif',
    ],
)
def test_whatever_may_be_an_include_is_followed(judge, tmp_path, source):
    (tmp_path / "a.h").write_text("the header")
    assert "the header" in judge(source, cwd=tmp_path)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_headers_are_read_however_they_were_saved(judge, tmp_path, start, newline):
    folder = tmp_path / "my headers"
    folder.mkdir()
    (folder / "outer.h").write_bytes(start + b'#include \\%s"inner.h"' % newline)
    (folder / "inner.h").write_bytes(start + b"// caf\xe9" + newline + b"the header")
    assert "the header" in judge("#include <outer.h>", f'-I "{folder}"')


def test_options_from_the_environment_count(judge, tmp_path, monkeypatch):
    (tmp_path / "a.h").write_text("the header")
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", f"-I{tmp_path}")
    assert "the header" in judge("#include <a.h>")


def test_includes_that_never_end_are_bounded(judge, tmp_path):
    (tmp_path / "self.h").write_text('#include "self.h"')
    for number in range(40):
        (tmp_path / f"{number}.h").write_text(f'#include "{number + 1}.h"')
    assert judge('#include "self.h"', cwd=tmp_path).startswith("known\n")
    assert "can't be read" in judge('#include "0.h"', cwd=tmp_path)
    assert "can't be read" in judge('#include "/dev/zero"')
