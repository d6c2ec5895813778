"""What the shim concludes from a program's text. test_slices.py runs one program of each kind."""

from pathlib import Path

import pytest
from xsched_opencl._generate import SHIM
from xsched_opencl._shim import build_shim

from tests.support import run
from xsched.build import INCLUDE_FOLDER

WAITS, VARIABLES, REDEFINES = "may wait on each other", "variables of its own", "redefines or tests"
MODERN = "-cl-std=CL2.0"
SPIN = b"void wait(volatile global int *p) { while (!*p); }"


def looping(statement):
    return f"kernel void k(global int *p) {{ for (;;) {{ {statement} }} }}"


@pytest.fixture(scope="module")
def judge(compile_c):
    folders = [f"-I{folder}" for folder in (SHIM, INCLUDE_FOLDER, build_shim().parent)]
    main = Path(__file__).with_name("slices") / "judge.c"
    flags = ["-O0", "-D_GNU_SOURCE", "-fsanitize=address,undefined", "-fno-sanitize-recover"]
    program = compile_c(main, SHIM / "safety.c", SHIM / "sources.c", *flags, *folders)
    return lambda source, options="", **more: run(program, options, input=source, **more).stdout


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (looping("atomic_inc(p); if (*p) atomic_add(p + f(1), 2); else atom_dec(p);"), ""),
        ("kernel void k(global int *p) { p[atomic_inc(p)] = 1; }", ""),
        (looping("volatile int own = *p;"), ""),
        (looping('/* volatile */ printf("asm %: volatile"); // atomic_inc\n'), ""),
        ("#define ID get_global_id(0)\n#include <absent.h>\nint f(void);", "-w -DN=3 -D M -I x"),
        ("typedef struct { int *a; } S; constant int c[] = {1}; int *f(void) {}", MODERN),
        ("#define INLINE static inline\nconstant char *constant s = 0;", MODERN),
    ],
)
def test_ordinary_programs_are_safe(judge, source, options):
    assert judge(source, options) == "safe\n"


@pytest.mark.parametrize(
    "use", ["get_local_id(0)", "get_local_size(0)", "get_group_id(0)", "get_num_groups(0)", "get_"]
)
def test_a_kernel_that_can_tell_its_local_size_needs_one(judge, use):
    assert judge(looping(f"*p = {use};")) == "safe, given a local size\n"


@pytest.mark.parametrize(
    ("source", "options", "reason"),
    [
        (looping("if (atomic_add(p, 0)) break;"), "", WAITS),
        (looping("__volatile__ global int *flag = p;"), "", WAITS),
        ("struct S { volatile int flag; };" + looping(""), "", WAITS),
        (looping("int seen[] = {atomic_add(p, 0)};"), "", WAITS),
        (looping("atomic_add(p, 0) && (done = 1);"), "", WAITS),
        (looping("atomic_compare_exchange_weak(p, &seen, 1);"), "", WAITS),
        (looping("mem_fence(FLAGS); if (*p) break;"), "", WAITS),
        (looping("atomic_inc(p); while (*p < 9) barrier(CLK_GLOBAL_MEM_FENCE);"), "", WAITS),
        (looping("if (PEEK(p, 0)) break;"), "-DPEEK=atomic_or", WAITS),
        (looping("if (ato\\\nmic_inc(p)) break;"), "", WAITS),
        ("global int n;", MODERN, VARIABLES),
        ("int n __attribute__((aligned(4)));", MODERN, VARIABLES),
        ("constant int *p = 0;", MODERN, VARIABLES),
        ("#define STATE(n) global int n\nSTATE(n);", MODERN, VARIABLES),
        ("#define STATE global int n;\nSTATE void f(void) {}", MODERN, VARIABLES),
        ("#define KEPT static global\nvoid f(void) { KEPT int n; }", MODERN, VARIABLES),
        ("#if A\nvoid f(int a) {\n#else\nvoid f() {\n#endif\n}\nint n;", MODERN, VARIABLES),
        ("#undef get_group_id", "", REDEFINES),
        ("\ufeff#undef get_group_id", "", REDEFINES),
        ("/* */ # /* */ ifndef get_global_id\n#endif", "", REDEFINES),
        ("#ifndef get_local_id\n#endif", "", REDEFINES),
        ("#define xsched_group_id(d) 0", "", REDEFINES),
        (" ", "-Dsize_t=uint", REDEFINES),
        (" ", "-D get_local_size(d)=8", REDEFINES),
        ("%:undef get_group_id", "", "digraphs"),
        ("??=undef get_group_id", "", "trigraphs"),
        ("#include NAME", "", "named by a macro"),
        ("#if __has_include(<a.h>)\n#endif", "", "when or where"),
        ("constant char built[] = __TIME__;", "", "when or where"),
        ("#undef __asm__", "", REDEFINES),
        (looping("*p = __ockl_get_group_id(0);"), "", "vendor's built-ins"),
        (looping("enqueue_kernel(q, f, r, b);"), "", "enqueues kernels"),
        (" ", "-include a.h", "can't follow"),
        (" ", "@more-options", "can't follow"),
        (" ", "-I 'my headers'", "can't follow"),
        (" ", "-cl-std=CLC++", "can't follow"),
    ],
)
def test_a_doubtful_program_is_refused(judge, source, options, reason):
    assert reason in judge(source, options)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_headers_are_read_however_they_were_saved(judge, tmp_path, start, newline):
    folder = tmp_path / "my headers"
    folder.mkdir()
    (folder / "outer.h").write_bytes(start + b'#include \\%s"inner.h"' % newline)
    (folder / "inner.h").write_bytes(start + b"// caf\xe9" + newline + SPIN)
    assert WAITS in judge("#include <outer.h>", f'-I "{folder}"')


def test_options_from_the_environment_count(judge, tmp_path, monkeypatch):
    (tmp_path / "a.h").write_bytes(SPIN)
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", f"-I{tmp_path}")
    assert WAITS in judge("#include <a.h>")


def test_includes_that_never_end_are_bounded(judge, tmp_path):
    (tmp_path / "self.h").write_text('#include "self.h"')
    for number in range(40):
        (tmp_path / f"{number}.h").write_text(f'#include "{number + 1}.h"')
    assert judge('#include "self.h"', cwd=tmp_path) == "safe\n"
    assert "can't be read" in judge('#include "0.h"', cwd=tmp_path)
    assert "can't be read" in judge('#include "/dev/zero"')
