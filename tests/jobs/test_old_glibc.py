"""What containers get asks for no C library newer than the docs say. tests/engines has one."""

import json
import re
from pathlib import Path

from tests.support import ROOT, run

FLOOR = (2, int(re.search(r"needs glibc 2\.(\d+)", (ROOT / "docs/cluster.md").read_text())[1]))


def assert_fit(shims, *names):
    libraries = list((shims / "shims").rglob("*.so"))
    assert set(names) <= {each.name for each in libraries}
    symbols = run("nm", "--dynamic", "--undefined-only", *libraries).stdout
    versions = re.findall(r"(\w+)@GLIBC_2\.(\d+)", symbols)
    assert versions and {name for name, minor in versions if (2, int(minor)) > FLOOR} == set()


def test_a_cdi_file_has_the_classes_and_shims_that_an_old_image_can_load(server, configure, cli):
    configure("[class.night]\npriority = -3")
    described = json.loads(cli("cdi", "--out", "-").out)
    assert [device["name"] for device in described["devices"]] == ["default", "batch", "night"]
    edits = described["containerEdits"]
    shims, door = (Path(mount["hostPath"]) for mount in edits["mounts"])
    assert (door / "socket").is_socket()
    assert not [line for line in edits["env"] if line.startswith(("LD_", "XSCHED_PYTHON"))]

    assert_fit(shims, "libxsched.so", "libxsched_opencl.so", "libxsched_vulkan.so")


def test_pythons_runtimes_come_only_when_named_and_fit_an_old_image_too(server, cli):
    edits = json.loads(cli("cdi", "--platform=litert", "--out", "-").out)["containerEdits"]
    assert {"LD_PRELOAD", "XSCHED_PYTHON_CALLS"} <= {line.split("=")[0] for line in edits["env"]}
    assert_fit(Path(edits["mounts"][0]["hostPath"]), "libxsched_python.so", "calls.so")
