import os
import sys

import pytest

from tests.autogen.support import DRIVERS, STRICT, build_program, tool, traced, under
from tests.support import run
from xsched import XschedError
from xsched.ports import build_shim

pytestmark = pytest.mark.long


def odd_shim(library, **options):
    return build_shim(
        name="odd", header=DRIVERS / "odd.h", library=library, prefix="odd", **options
    )


def gen(folder, library, header=DRIVERS / "odd.h", prefix="odd", **options):
    outputs = ["--driver", folder / "driver.h", "--intercept", folder / "intercept.cpp"]
    arguments = ["-s", header, "--platform", "odd", "--prefix", prefix, "--lib", library]
    return tool("gen", *arguments, *outputs, **options)


@pytest.fixture(scope="module")
def linked(odd_library, tmp_path_factory):
    output = tmp_path_factory.mktemp("linked") / "linked"
    return build_program(output, DRIVERS / "odd_linked.c", odd_library)


def test_a_linked_program_gets_the_same_results_and_only_its_own_calls_count(odd_library, linked):
    result = run(linked, env=under(odd_shim(odd_library), XSCHED_TRACE_CALLS="1"))
    assert result.stdout == run(linked).stdout
    assert " ".join(traced(result)) == (
        "oddAlloc_v2 oddMove oddEach oddDouble oddPick oddFormat oddFail oddLabelled64 "
        "oddOldStyle oddTwice oddTail oddVersioned"
    )


def test_it_is_silent_unless_asked(odd_library, linked):
    assert run(linked, env=under(odd_shim(odd_library))).stderr == ""


def test_dlsym_and_get_proc_address_are_caught(odd_library, tmp_path):
    program = build_program(tmp_path / "loaded", DRIVERS / "odd_loaded.c", None, "-ldl")
    result = run(program, odd_library, env=under(odd_shim(odd_library), XSCHED_TRACE_CALLS="1"))
    assert result.stdout == run(program, odd_library).stdout
    assert " ".join(traced(result)) == (
        "oddTail oddGetProcAddress oddDouble oddGetProcAddress oddExtension oddGetProcAddress "
        "oddGetProcAddress_v2 oddGetProcAddress_v2 oddAlloc_v2"
    )


@pytest.mark.parametrize("suffix", ["c", "cpp"])
def test_a_handler_takes_over_by_existing(odd_library, linked, tmp_path, suffix):
    source = tmp_path / f"shim.{suffix}"
    source.write_text(
        '#include "driver.h"\n'
        "int XAlloc(size_t size) { return 1000 + xs_next(oddAlloc)(size); }\n"
        "int XDouble(int value) { return 500 + xs_real(oddDouble)(value); }\n"
    )
    lines = run(linked, env=under(odd_shim(odd_library, sources=[source]))).stdout.splitlines()
    assert lines[0] == "42 1007"
    assert lines[2] == "510"
    assert lines[-3:-1] == ["13", "6"], "the driver's calls to itself reached the handler"


def test_a_handler_with_the_wrong_parameters_is_refused(odd_library, tmp_path):
    (tmp_path / "shim.cpp").write_text('#include "driver.h"\nint XDouble(long x) { return x; }\n')
    with pytest.raises(XschedError, match="XDouble does not match"):
        odd_shim(odd_library, sources=[tmp_path / "shim.cpp"])


def test_hooks_go_around_a_call(odd_library, linked, tmp_path):
    (tmp_path / "hooks.h").write_text(
        "static inline int begins(int value) { return value + 1; }\n"
        "static inline void ends(const char *name, int a, int b) {"
        'printf("%s %d %d\\n", name, a, b); }'
    )
    (tmp_path / "port.toml").write_text(
        'version = 1\ninclude = ["hooks.h"]\n[[around]]\nfunctions = ["oddT*", "oddNone*"]\n'
        'before = "begins(value)"\nafter = "ends(name, call, result)"'
    )
    output = run(linked, env=under(odd_shim(odd_library, port=tmp_path / "port.toml"))).stdout
    assert "oddTwice 4 13\n13\noddTail 4 6\n6\n" in output


def test_a_warm_start_imports_no_parser(odd_library):
    odd_shim(odd_library)
    script = f"""
import sys, pathlib, xsched.ports
header, library = map(pathlib.Path, {[str(DRIVERS / "odd.h"), str(odd_library)]})
xsched.ports.build_shim(name="odd", header=header, library=library, prefix="odd")
print(*sys.modules)"""
    assert not {"pycparser", "jinja2"} & set(run(sys.executable, "-c", script).stdout.split())


def test_gen_reports_what_it_leaves_out_and_is_deterministic(odd_library, tmp_path):
    outputs = []
    for seed in "12":
        report = gen(tmp_path / seed, odd_library, env=os.environ | {"PYTHONHASHSEED": seed}).stdout
        outputs.append({path.name: path.read_bytes() for path in (tmp_path / seed).iterdir()})
    assert outputs[0] == outputs[1]
    assert "left out oddInline: the header defines it" in report
    assert "left out oddExtension: the library does not export it" in report
    assert "left out oddUndeclared: the header does not declare it" in report
    run("c++", *STRICT, "-Wpedantic", "-c", "-o", tmp_path / "o", tmp_path / "1" / "intercept.cpp")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int oddA(void);\n\nint oddB(int,,);\n", "bad.h:3"),
        ("int oddA(void);\nmystery oddB(void);\n", "bad.h:2"),
        ('\n#include "absent.h"\n', "bad.h:2"),
        ("struct s {\nint x;\n", "bad.h:"),
        ("int oddAbsent(void);", "exports none of the odd functions"),
        ("", "declares no function with the prefix odd"),
    ],
)
def test_a_bad_header_gets_one_line_and_no_output(odd_library, tmp_path, text, message):
    (tmp_path / "bad.h").write_text(text)
    result = gen(tmp_path / "out", odd_library, tmp_path / "bad.h", check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_gen_refuses_what_is_no_library_and_keeps_a_hand_written_file(odd_library, tmp_path):
    assert "is not a shared library" in gen(tmp_path, DRIVERS / "odd.c", check=False).stderr
    (tmp_path / "intercept.cpp").write_text("// mine")
    assert "was not generated" in gen(tmp_path, odd_library, check=False).stderr
    assert (tmp_path / "intercept.cpp").read_text() == "// mine"
