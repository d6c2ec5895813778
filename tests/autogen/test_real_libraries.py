"""The three tools, with no edit, on libraries that others wrote."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

import pytest
from xsched_autogen import parse_header

from tests.autogen.support import (
    STRICT,
    build_library,
    build_program,
    pip_install,
    register_plugin,
    tool,
    traced,
)
from tests.support import ROOT, run, xsched

LIBRARIES = Path("/usr/lib", sysconfig.get_config_var("MULTIARCH") or "")
CUDA_HEADER = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include", "cuda.h")


def need(*paths):
    for path in paths:
        if not (Path(path).exists() or shutil.which(path)):
            pytest.skip(f"{path} is not installed")


@pytest.fixture
def port(tmp_path, monkeypatch, socket_path):
    """Makes and installs the plugin `example`. A folder of headers is merged."""

    def port(platform, prefix, headers, library):
        need(headers, library)
        plugin = tmp_path / "example"
        hal = plugin / "hal" / "include" / "xsched" / platform / "hal"
        tool("setup_template", plugin, "--platform", platform)
        if Path(headers).is_dir():
            tool("merge_headers", "-d", headers, "-o", hal / "api.h")
            for language in ("c", "c++"):
                run("cc", *STRICT, "-fsyntax-only", "-x", language, hal / "api.h")
        else:
            shutil.copy(headers, hal / "api.h")
        arguments = ["-s", hal / "api.h", "--platform", platform, "--prefix", prefix]
        arguments += ["--lib", library, "--driver", hal / "driver.h"]
        tool("gen", *arguments, "--intercept", plugin / "shim" / "src" / "intercept.cpp")
        use(register_plugin(plugin), monkeypatch)
        return hal / "api.h"

    return port


def use(folder, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("XSCHED_CFLAGS", os.environ["XSCHED_CFLAGS"] + " -O0")


def calls_of(*command):
    """Checks that the program behaves as it does bare, and returns the calls that it made."""
    bare = run(*command, check=False)
    result = xsched("run", "--platform", "example", "--trace-calls", "--", *command, check=False)
    assert (result.returncode, result.stdout) == (bare.returncode, bare.stdout), result.stderr
    return traced(result)


def program(tmp_path, header, body, library, *flags):
    (tmp_path / "main.c").write_text(f'#include "{header}"\nint main(void) {{ {body} }}')
    return build_program(tmp_path / "main", tmp_path / "main.c", library, *flags)


@pytest.mark.long
def test_opencl_by_the_commands_in_the_docs(tmp_path, monkeypatch, socket_path):
    need("/usr/include/CL", "/usr/lib/x86_64-linux-gnu/libOpenCL.so", "clinfo")
    script = re.search(
        r"```sh\n(.*?)pip install", (ROOT / "docs/autogen.md").read_text(), re.DOTALL
    )
    (tmp_path / "tools").symlink_to(ROOT / "tools")
    run("bash", "-ec", script[1], cwd=tmp_path)
    plugin = tmp_path / "platforms" / "example"
    handler = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/autogen.md").read_text(), re.DOTALL)[1]
    with (plugin / "shim" / "src" / "shim.cpp").open("a") as file:
        file.write(handler)
    pip_install(plugin, tmp_path / "site")
    shutil.rmtree(plugin / "shim")  # what is installed must stand alone
    use(tmp_path / "site", monkeypatch)
    body = 'cl_int status; return !!clCreateKernel(NULL, "sum", &status);'
    header = plugin / "hal/include/xsched/opencl/hal/cl.h"
    main = program(tmp_path, header, body, LIBRARIES / "libOpenCL.so")
    assert calls_of(main) == ["clCreateKernel", "kernel sum"]
    assert {"clGetPlatformIDs", "clGetPlatformInfo"} <= set(calls_of("clinfo", "--list"))


@pytest.mark.long
def test_sqlite(port):
    need("sqlite3")
    port("sqlite", "sqlite3_", "/usr/include/sqlite3.h", LIBRARIES / "libsqlite3.so")
    sql = "create table t(x); insert into t values (1), (2.5); select sum(x) from t"
    calls = calls_of("sqlite3", ":memory:", sql)
    assert calls.count("sqlite3_open_v2") == 1
    assert calls.count("sqlite3_column_text") == 1


@pytest.mark.long
def test_vulkan(port, tmp_path):
    library = LIBRARIES / "libvulkan.so"
    header = port("vulkan", "vk", "/usr/include/vulkan", library)
    body = """uint32_t version; return ((PFN_vkEnumerateInstanceVersion)
        vkGetInstanceProcAddr(NULL, "vkEnumerateInstanceVersion"))(&version);"""
    calls = calls_of(program(tmp_path, header, body, library))
    assert calls == ["vkGetInstanceProcAddr", "vkEnumerateInstanceVersion"]


@pytest.mark.long
def test_level_zero(port, tmp_path):
    library = LIBRARIES / "libze_loader.so"
    header = port("levelzero", "ze", "/usr/include/level_zero", library)
    assert calls_of(program(tmp_path, header, "return zeInit(0) & 127;", library)) == ["zeInit"]


@pytest.mark.long
def test_cuda_header_over_a_stand_in_library(port, tmp_path):
    need(CUDA_HEADER)
    names = [name for name in parse_header(CUDA_HEADER).functions if name.startswith("cu")]
    source = "int none(void) { return 0; }\n"
    source += "".join(f'int {name}(void) __attribute__((alias("none")));\n' for name in names)
    (tmp_path / "cuda.c").write_text(source)
    library = build_library(tmp_path / "libcuda.so.1", tmp_path / "cuda.c")
    header = port("cuda", "cu", CUDA_HEADER, library)
    body = "CUdeviceptr memory; return cuMemAlloc(&memory, 1);"
    assert calls_of(program(tmp_path, header, body, library)) == ["cuMemAlloc_v2"]


@pytest.mark.long
def test_the_template_keeps_a_users_files_and_says_what_is_missing(tmp_path, monkeypatch):
    plugin = tmp_path / "my-card"
    xsched("autogen", "template", plugin, "--platform", "card")
    (plugin / "shim" / "src" / "shim.cpp").write_text("// mine")
    (plugin / "README.md").unlink()
    xsched("autogen", "template", plugin, "--platform", "card")
    assert (plugin / "shim" / "src" / "shim.cpp").read_text() == "// mine"
    assert (plugin / "README.md").exists()

    pip_install(plugin, tmp_path / "site")
    script = "from xsched._plugins.registry import platforms\n"
    script += "print(platforms()['my-card'].why_unavailable())"
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    assert "run `xsched autogen gen`" in run("python", "-c", script).stdout
