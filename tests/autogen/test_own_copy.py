"""A shim is attached to the very library that a program loads, however it finds that."""

import os
import sys

import pytest

from tests.autogen.support import build_library, build_program, traced, under
from tests.support import run
from xsched.ports import build_shim

HEADER = "int oat_run(void); int oat_name(void); extern int oat_release;"
LIBRARY = """
int oat_release = RELEASE;
#if RELEASE == 4
static int chosen(void) { return RELEASE; }
static int (*choose(void))(void) { return chosen; }
int oat_run(void) __attribute__((ifunc("choose")));
#else
int oat_run(void) { return RELEASE; }
#endif
#if RELEASE != 3
int oat_name(void) { return 0; }
#endif
#if RELEASE > 1
int oat_newer(void) { return 10 * RELEASE; }
#endif
"""
USER = """
#include <stdio.h>
#include "oat.h"
int oat_newer(void);
static int (*volatile kept)(void) = oat_run;
int main(void) { return printf("%d %d %d %d\\n", oat_run(), kept(), oat_release, oat_newer()) < 0; }
"""
RELEASES = {"system": 1, "newer": 2, "lacking": 3, "indirect": 4}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oat")
    for name, text in {"oat.h": HEADER, "oat.c": LIBRARY, "user.c": USER}.items():
        (folder / name).write_text(text)
    for name, release in RELEASES.items():
        (folder / name).mkdir()
        build_library(folder / name / "liboat.so.0", folder / "oat.c", f"-DRELEASE={release}")
    return folder


@pytest.fixture(scope="module")
def tracing(folder):
    library = folder / "system/liboat.so.0"
    shim = build_shim(name="oat", header=folder / "oat.h", library=library, prefix="oat_")
    return under(shim, XSCHED_TRACE_CALLS="1")


def user(folder, copy, *flags):
    return build_program(folder / "user", folder / "user.c", folder / copy / "liboat.so.0", *flags)


@pytest.mark.parametrize(
    "flags",
    [
        ["-Wl,-z,lazy"],
        ["-Wl,-z,now,-z,relro", "-fno-plt"],
        ["-Wl,--disable-new-dtags", "-no-pie", "-fno-pie"],
        ["-fsanitize=address"],
        ["-pg"],
    ],
    ids=lambda flags: flags[0],
)
def test_a_linked_program_keeps_its_copy_and_is_caught(folder, tracing, flags):
    result = run(user(folder, "newer", *flags), env=tracing, cwd=folder)
    assert (result.stdout, traced(result)) == ("2 2 2 20\n", ["oat_run"] * 2)


def test_a_script_may_choose_the_copy(folder, tracing):
    script = f"LD_LIBRARY_PATH={folder}/indirect exec {user(folder, 'newer')}"
    result = run("sh", "-c", script, env=tracing)
    assert (result.stdout, traced(result)) == ("4 4 4 40\n", ["oat_run"] * 2)


@pytest.mark.parametrize("copy", ["newer", "indirect"])
def test_a_wheels_copy_is_caught_when_it_is_loaded_later(folder, tracing, copy):
    library = folder / copy / "liboat.so.0"
    flags = [library, "-Wl,-z,now,-rpath,$ORIGIN"]
    module = build_library(folder / copy / "module.so", folder / "user.c", *flags)
    code = f"import ctypes as c; c.CDLL({str(module)!r}).main(); c.CDLL({str(library)!r}).oat_run()"
    bare, result = (run(sys.executable, "-Sc", code, env=env) for env in (os.environ, tracing))
    assert (result.stdout, traced(result)) == (bare.stdout, ["oat_run"] * 3)


def test_a_copy_that_does_not_fit_is_left_alone_and_named(folder, tracing):
    result = run(user(folder, "lacking"), env=tracing)
    assert result.stdout == "3 3 3 30\n"
    (line,) = traced(result)
    assert f"not scheduling {folder}/lacking/liboat.so.0" in line and "lacks oat_name" in line


def test_another_program_loads_neither_the_driver_nor_the_shim(tracing):
    mapped = run("cat", "/proc/self/maps", env=tracing).stdout
    assert not [name for name in ("liboat", "libxsched.so", "libxsched_oat.so") if name in mapped]


def test_two_ports_are_attached_in_one_program(folder, tracing, tmp_path):
    (header := tmp_path / "rye.h").write_text("int rye_run(void);")
    (tmp_path / "rye.c").write_text("int rye_run(void) { return 0; }")
    rye, oat = build_library(tmp_path / "librye.so", tmp_path / "rye.c"), folder / "system"
    shim = build_shim(name="rye", header=header, library=rye, prefix="rye_")
    code = f"from ctypes import *; CDLL('{oat}/liboat.so.0').oat_run(); CDLL('{rye}').rye_run()"
    both = tracing | {"LD_PRELOAD": f"{shim.path}:{tracing['LD_PRELOAD']}"}
    assert traced(run(sys.executable, "-Sc", code, env=both)) == ["oat_run", "rye_run"]
