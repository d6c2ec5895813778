"""What containers get asks for no C library newer than the docs say. tests/engines has one."""

import json
import re
from pathlib import Path

from tests.support import ROOT, run

FLOOR = (2, int(re.search(r"needs glibc 2\.(\d+)", (ROOT / "docs/cluster.md").read_text())[1]))


def test_a_cdi_file_has_the_classes_and_shims_that_an_old_image_can_load(server, configure, cli):
    configure("[class.night]\npriority = -3")
    described = json.loads(cli("cdi", "--out", "-").out)
    assert [device["name"] for device in described["devices"]] == ["default", "batch", "night"]
    edits = described["containerEdits"]
    shims, door = (Path(mount["hostPath"]) for mount in edits["mounts"])
    assert (door / "socket").is_socket()
    assert not [line for line in edits["env"] if line.startswith(("LD_", "XSCHED_PYTHON"))]

    libraries = list((shims / "shims").rglob("*.so"))
    assert {"libxsched.so", "libxsched_opencl.so", "libxsched_vulkan.so"} <= {
        each.name for each in libraries
    }
    symbols = run("nm", "--dynamic", "--undefined-only", *libraries).stdout
    versions = re.findall(r"(\w+)@GLIBC_2\.(\d+)", symbols)
    assert versions and {name for name, minor in versions if (2, int(minor)) > FLOOR} == set()
