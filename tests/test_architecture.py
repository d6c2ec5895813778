"""The import rules of docs/architecture.md, and what the base install may load."""

import ast
import inspect
import pkgutil
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.support import ROOT, run
from xsched._queues.hints import HINTS, Hints

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = ["xsched", "tools/autogen/xsched_*", "platforms/*/xsched_*", "backends/*/xsched_*"]
PACKAGES = {path.name: path for pattern in FOLDERS for path in sorted(ROOT.glob(pattern))}
PLATFORMS = [path.parent.name for path in ROOT.glob("platforms/*/xsched_*")]
# What an extra installs, and the only modules that may import it.
OPTIONAL = {
    "matplotlib": r"xsched\.roofline\._plot|xsched_systolic\._plot",
    "onnx": r"xsched_systolic_sim\._onnx(_shapes)?",
    "google": r"xsched_systolic_sim\._onnx_shapes|xsched\._server\.kubernetes\.api",  # protobuf
    "grpc": r"xsched\._server\.kubernetes\.(api|plugin)",
    "ray": r"xsched\.ray",
    "pytest": r"xsched\.conformance(\..*)?",
    "torch": r"xsched_systolic_sim\.(pytorch|_torch_\w+)|xsched_npu_sim\.aie\.utils\.tensors",
}


def ours_allowed(package):
    """The packages of ours that this one may use, besides itself."""
    folder = PACKAGES[package].relative_to(ROOT).parts
    if folder[0] == "platforms":
        return {"xsched", "xsched_autogen", f"xsched_{folder[1]}_sim"}
    if folder[0] == "backends":
        return {"xsched_sim_transport"}
    return {"xsched_autogen"} if package == "xsched" else set()


def modules(package):
    for path in sorted(PACKAGES[package].rglob("*.py")):
        parts = path.relative_to(PACKAGES[package].parent).with_suffix("").parts
        yield ".".join(parts).removesuffix(".__init__"), path


def imports(source):
    """The top-level names, wherever a statement stands, and those given to importlib as text."""
    names = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom(level=0):
                names.append(node.module)
            case ast.Call(func, [ast.Constant(str(name)), *_]) if re.search(
                "(import_module|__import__|find_spec)$", ast.unparse(func)
            ):
                names.append(name)
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {""}


def test_every_form_of_import_is_seen():
    source = "import os, a.b\ndef f():\n from c.d import e\n importlib.import_module('g.h')"
    assert imports(source) == {"a", "c", "g"}


def test_every_package_is_in_the_wheel():
    shipped = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {ROOT / folder for folder in shipped} == set(PACKAGES.values())


@pytest.fixture(scope="module")
def required():
    """The import names of the base install's dependencies."""

    def canonical(name):
        return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")

    wanted = set(map(canonical, PROJECT["project"]["dependencies"]))
    found = packages_distributions().items()
    return {name for name, sources in found if wanted & set(map(canonical, sources))}


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_imports_only_what_its_folder_may(package, required):
    generators = {"elftools", "jinja2", "pycparser", "safer"}
    others = generators if package == "xsched_autogen" else required
    allowed = {package, *ours_allowed(package), *others}
    breaches = [
        f"{module} imports {name}"
        for module, path in modules(package)
        for name in imports(path.read_text()) - allowed
        if not re.fullmatch(OPTIONAL.get(name, ""), module)
    ]
    assert not breaches


@pytest.mark.parametrize("package", PACKAGES)
def test_its_c_includes_only_what_its_folder_may(package):
    def headers(names):
        return {
            path.name for name in names & PACKAGES.keys() for path in PACKAGES[name].rglob("*.h")
        }

    foreign = headers(set(PACKAGES)) - headers({package, *ours_allowed(package)})
    breaches = [
        f"{path.relative_to(ROOT)} includes {name}"
        for path in PACKAGES[package].rglob("*.[ch]")
        for name in re.findall(r'#\s*include\s*(?:<|"(?:.*/)?)(.+)[">]', path.read_text())
        if name in foreign and not Path("/usr/include", name).exists()
    ]
    assert not breaches


def private_imports(source):
    """What it takes from our core, or from autogen, that has an underscore or is not in __all__."""
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [f"{node.module}.{alias.name}" for alias in node.names]

    def is_public(name):
        module, _, last = name.rpartition(".")
        if name == "xsched.ray":  # which can't be imported without Ray
            return True
        found = pkgutil.resolve_name(name)
        listed = getattr(sys.modules.get(module), "__all__", [last])
        return "._" not in name and (inspect.ismodule(found) or last in listed)

    ours = [name for name in names if name.split(".")[0] in ("xsched", "xsched_autogen")]
    return [name for name in ours if not is_public(name)]


def test_plugins_import_only_what_is_public():
    source = "from xsched import _plugins, warn\nfrom xsched.build import cache_folder"
    assert private_imports(source) == ["xsched._plugins", "xsched.build.cache_folder"]
    paths = [*ROOT.glob("platforms/*/xsched_*/**/*.py"), *ROOT.glob("examples/**/*.py")]
    assert not {path: names for path in paths if (names := private_imports(path.read_text()))}


def test_the_hints_that_policies_see_are_those_of_the_one_table():
    assert list(Hints._fields) == list(HINTS)


def test_the_core_names_no_platform():
    names = re.compile(rf"(?<![a-z])({'|'.join(PLATFORMS)})(?![a-z])", re.IGNORECASE)
    sources = [path for path in PACKAGES["xsched"].rglob("*") if path.suffix in (".py", ".c", ".h")]
    assert not [str(path.relative_to(ROOT)) for path in sources if names.search(path.read_text())]


def test_the_rest_imports_without_the_extras():
    needs_extra = "|".join(pattern for name, pattern in OPTIONAL.items() if name != "matplotlib")
    names = [
        module
        for package in PACKAGES
        for module, _ in modules(package)
        if not re.fullmatch(rf"{needs_extra}|.*\.(__main__|_probe)", module)
    ]
    code = f"import sys; sys.modules |= dict.fromkeys({[*OPTIONAL, 'pyopencl']})\n"
    run(sys.executable, "-c", f"{code}import {', '.join(names)}")


def test_planning_a_start_loads_nothing_heavy(server):
    command = ["-m", "xsched", "run", "--priority=1", "--", "true"]
    run(sys.executable, *command)  # which builds the shims
    log = run(sys.executable, "-X", "importtime", *command).stderr
    loaded = set(re.findall(r"(?m)\| +([\w.]+)$", log))
    assert "xsched._plugins.registry" in loaded
    heavy = {"numpy", "cffi", "jinja2", "pycparser", "rich", "xsched.roofline", *OPTIONAL}
    heavy |= {"elftools", "msgspec", "subprocess"}
    assert not loaded & heavy
