"""A dispatch may be cut with no second build only where NumWorkgroups cannot change its results."""

import itertools
import random
import subprocess
from types import SimpleNamespace

import pytest

from tests.support import ROOT, run
from tests.vulkan.support import HERE

SHIM = ROOT / "platforms" / "vulkan" / "xsched_vulkan" / "shim"
SHAPES = [(x, y, z) for z, y, x in itertools.product((1, 2), repeat=3)]
SOURCE = """#version 450
#define id gl_WorkGroupID
#define count gl_NumWorkGroups
layout(binding = 0) buffer Target {{ uint x[]; }};
void main() {{ {} }}
"""
both_builds = pytest.mark.parametrize("optimizing", ["-O0", "-O"])


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    program = tmp_path_factory.mktemp("facts") / "counted_axes"
    run("cc", f"-I{SHIM}", "-o", program, HERE / "counted_axes.c", SHIM / "shader_facts.c")
    return program


@pytest.fixture
def counted(reader, optimizing):
    def counted(body, *base):
        compiler = ["glslc", "-fshader-stage=comp", optimizing, "-o", "-", "-"]
        code = subprocess.check_output(compiler, input=SOURCE.format(body).encode())
        lines = subprocess.check_output([reader, *base], input=code).decode().splitlines()
        return dict(zip(SHAPES, lines, strict=True))

    return counted


@both_builds
@pytest.mark.parametrize(
    ("body", "along_x", "along_x_and_y", "along_all"),
    [
        ("x[id.x] = 1;", "", "", ""),
        ("x[id.x + count.x * id.z] = 1;", "", "", "x"),
        ("x[(id.z * count.y + id.y) * count.x + id.x] = 1;", "", "x", "xy"),
        ("x[count.x * count.y * id.z + id.x] = 1;", "", "", "xy"),
        ("x[count.x * id.z] = count.x;", "x", "x", "x"),
        ("x[count.x * (id.z + 1)] = 1;", "x", "x", "x"),
        ("x[count.y * id.x] = 1;", "y", "y", "y"),
        ("x[count[x[0]] * id.z] = 1;", "xyz", "xyz", "xyz"),
        ("uint v = 1; for (uint n = 0; n < x[0]; n++) x[n] = v, v = count.x * n;", "x", "x", "x"),
    ],
)
def test_a_count_matters_unless_it_is_only_multiplied_by_0(
    counted, body, along_x, along_x_and_y, along_all
):
    found = counted(body)
    assert (found[2, 1, 1], found[2, 2, 1], found[2, 2, 2]) == (along_x, along_x_and_y, along_all)


@both_builds
def test_a_base_makes_an_id_differ_from_0(counted):
    assert counted("x[id.x + count.x * id.z] = 1;", "3")[2, 1, 1] == "x"


def random_formula(chance, depth):
    if not depth:
        return chance.choice(
            [*(f"{name}.{axis}" for name in ("id", "count") for axis in "xyz"), "3"]
        )
    one, other = (random_formula(chance, chance.randrange(depth)) for _ in range(2))
    return f"({one} {chance.choice('**+^')} {other})"


@both_builds
@pytest.mark.long
def test_no_count_that_changes_a_random_formula_is_missed(counted):
    chance, cleared = random.Random(1), 0
    for formula in (random_formula(chance, 3) for _ in range(25)):
        for shape, axes in counted(f"x[0] = {formula};").items():
            whole = dict(zip("xyz", shape, strict=True))
            other = {axis: size if axis in axes else 7 for axis, size in whole.items()}
            cleared += any(f"count.{axis}" in formula and axis not in axes for axis in "xyz")
            for x, y, z in itertools.product(*map(range, shape)):
                group = SimpleNamespace(x=x, y=y, z=z)
                names = ({"id": group, "count": SimpleNamespace(**n)} for n in (whole, other))
                assert len({eval(formula, each) for each in names}) == 1, (formula, shape)
    assert cleared
