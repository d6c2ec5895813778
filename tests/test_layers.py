"""What the C may use, judged by the symbols of its object files. See docs/architecture.md."""

import graphlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import ROOT, run
from xsched.build import INCLUDE_FOLDER, LIBRARY

NATIVE = LIBRARY.parent
# From the lowest. Each may use only those before it.
FOLDERS = [
    "host",
    "ranks",
    "client",
    "engine",
    "queue",
    "hold",
    "finish",
    "preempt",
    "swap",
    "port",
    "capi",
]
FUNCTION = re.compile(r"(?m)^(?!static|typedef|enum|#)\w[\w *]*?\b(\w+)\([^;{]*\{")


@pytest.fixture(scope="module")
def uses(tmp_path_factory):
    """For each of the library's sources, those whose symbols it uses."""
    folder = tmp_path_factory.mktemp("objects")

    def symbols_of(source):
        output = folder / f"{source.parent.name}-{source.stem}.o"
        run("cc", "-c", "-D_GNU_SOURCE", f"-I{NATIVE}", f"-I{INCLUDE_FOLDER}", "-o", output, source)
        lines = run("nm", "--extern-only", "--portability", output).stdout.splitlines()
        return {name: kind != "U" for name, kind, *_ in map(str.split, lines)}

    sources = sorted(NATIVE.glob("*/*.c"))
    with ThreadPoolExecutor(2) as pool:
        symbols = dict(zip(sources, pool.map(symbols_of, sources), strict=True))
    homes = {name: path for path in sources for name, is_own in symbols[path].items() if is_own}
    return {
        path: {homes[name] for name in homes.keys() & symbols[path]} - {path} for path in sources
    }


def test_a_folder_uses_only_those_below_it(uses):
    assert {path.parent.name for path in uses} == set(FOLDERS)
    pairs = [(user, used.parent.name) for user in uses for used in uses[user]]
    for path in NATIVE.glob("*/*.[ch]"):
        if path.parent.name in FOLDERS:
            pairs += [(path, name) for name in re.findall(r'#include "(\w+)/', path.read_text())]
    upwards = [
        f"{user.relative_to(NATIVE)} uses {folder}/"
        for user, folder in pairs
        if FOLDERS.index(folder) > FOLDERS.index(user.parent.name)
    ]
    assert not upwards


def test_the_librarys_files_form_no_circle(uses):
    assert NATIVE / "queue/groups.c" in uses[NATIVE / "queue/loop.c"]
    graphlib.TopologicalSorter(uses).prepare()


@pytest.mark.parametrize("platform", ["opencl", "vulkan"])
def test_a_platforms_files_form_no_circle(platform):
    texts = {path: path.read_text() for path in ROOT.glob(f"platforms/{platform}/*/shim/*.c")}
    defined = {path: set(FUNCTION.findall(text)) for path, text in texts.items()}
    uses = {
        path: {other for other in texts if other != path and defined[other] & words}
        for path, text in texts.items()
        for words in [set(re.findall(r"\b(\w+)\(", text))]
    }
    assert sum(map(len, uses.values())) > len(uses)
    graphlib.TopologicalSorter(uses).prepare()


def exported():
    return set(run("nm", "--dynamic", "--defined-only", "-j", LIBRARY).stdout.split())


def test_no_platform_can_call_the_engine_or_has_a_thread_of_its_own():
    assert "xs_queue_create" in exported()
    assert not [name for name in exported() if name.startswith(("xs_engine", "xs_start"))]
    assert not [
        path for path in ROOT.glob("platforms/**/*.[ch]") if "pthread_create" in path.read_text()
    ]


def test_each_export_has_a_user():
    listed = set(re.findall(r"(?m)^ +(\w+);", (NATIVE / "exports.map").read_text()))
    assert listed == exported()
    outside = [
        path
        for top in ("xsched", "platforms", "tools")
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".py", ".c", ".h", ".j2", ".toml") and NATIVE not in path.parents
    ]
    outside.append(INCLUDE_FOLDER / "xsched/shim/macros.h")
    words = set(re.findall(r"\w+", "".join(path.read_text() for path in outside)))
    assert {name for name in listed - words if name.startswith("xs_")} == set()
