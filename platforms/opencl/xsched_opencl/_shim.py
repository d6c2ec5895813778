"""Builds the shim on first use: a layer, which can also be attached to a loader that takes none."""

import json
import re
import tomllib
from pathlib import Path

from xsched import ports
from xsched_opencl._locate import find_headers

SHIM = Path(__file__).with_name("shim")
_KEY_HEADER = "xsched/opencl/device_key.h"
_FLAGS = ("-D_GNU_SOURCE", "-Wno-missing-field-initializers", "-Wno-unused-parameter", "-fno-plt")
_DEPRECATED = ("1_0", "1_1", "1_2", "2_0", "2_1", "2_2")
# They need the headers of Windows, or of VA-API.
_FOREIGN = ("cl_d3d*", "cl_dx9*", "cl_va_api*", "cl_layer.h")


def _drivers() -> str:
    """drivers.toml, as the rows of a C array of Driver."""
    rows = []
    for entry in tomllib.loads(SHIM.with_name("drivers.toml").read_text())["driver"]:
        fields = [f".manners.{name} = true" for name in entry.get("manners", ())]
        fields += [f".{name} = true" for name in entry.get("traits", ())]
        fields.append(f".manners.most_gated = {entry.get('most_gated', 0)}")
        for platform in entry["platforms"]:
            for device in entry.get("devices", [""]):
                rows.append(f"{{{', '.join([json.dumps(platform), json.dumps(device), *fields])}}}")
    return ", ".join(rows)


def build_shim() -> Path:
    guard = re.sub(r"(?s)/\*.*?\*/", "", (SHIM / "guard.cl").read_text())
    shim = ports.build_shim(
        name="opencl",
        header=find_headers() / "CL",
        exclude=_FOREIGN,
        library=None,
        loaders="libOpenCL*",
        prefix="cl",
        port=SHIM.with_name("port.toml"),
        sources=sorted(SHIM.glob("*.c")),
        defines=[
            "CL_TARGET_OPENCL_VERSION=300",
            *(f"CL_USE_DEPRECATED_OPENCL_{version}_APIS" for version in _DEPRECATED),
        ],
        flags=[*_FLAGS, f"-DGUARD={json.dumps(guard)}", f"-DDRIVER_ROWS={_drivers()}"],
        # As a copy, so that a change to it makes a new build.
        files={_KEY_HEADER: (SHIM.with_name("include") / _KEY_HEADER).read_text()},
    )
    return shim.path / "libxsched_opencl.so"
