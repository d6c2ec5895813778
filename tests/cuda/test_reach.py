"""Every way to reach every launch leads through the shim, to the function that was meant."""

import json
import os
import re
import sys
import tomllib
from pathlib import Path

import pytest
import xsched_cuda
from xsched_autogen import parse_header
from xsched_cuda._locate import find_header

from tests.cuda.stand_in.exports import versions
from tests.cuda.support import HERE, LAUNCH, assert_same_calls
from tests.support import XSCHED, run

SCHEDULED = [XSCHED, "run", "--platform=cuda", "--"]
TABLE = """
import ctypes
driver, table = ctypes.CDLL("libcuda.so.1"), ctypes.POINTER(ctypes.c_size_t)()
assert not driver.cuGetExportTable(ctypes.byref(table), bytes(16))
for line in open("/proc/self/maps"):
    start, end = (int(word, 16) for word in line.split()[0].split("-"))
    if start <= table[0] < end:
        print(line.split()[-1])
"""


@pytest.fixture(scope="module")
def functions(driver):
    return parse_header(find_header(), defines=["__CUDA_API_VERSION_INTERNAL"]).functions


@pytest.fixture(scope="module")
def launches(functions):
    return [
        [name, version, symbol, [(p.name, is_address(p)) for p in functions[symbol].parameters]]
        for name, version, symbol in versions(find_header(), functions)
        if LAUNCH.fullmatch(name)
    ]


def is_address(parameter):
    return parameter.type.kind == "pointer" or "CUdeviceptr" in str(parameter.type)


@pytest.mark.parametrize(
    ("way", "variables"),
    [
        ("dlsym", {}),
        ("cuGetProcAddress", {}),
        ("cuGetProcAddress_v2", {}),
        ("cuGetProcAddress_v2", {"STAND_IN_HIDES": "1"}),
    ],
)
def test_each_launch_is_scheduled_on_its_own_stream(server, launches, tmp_path, way, variables):
    variables = variables | {"XSCHED_AUTO_XQUEUE_THRESHOLD": "1"}  # for an event after each
    for prefix, log in ([], tmp_path / "bare"), (SCHEDULED, tmp_path / "scheduled"):
        environment = os.environ | variables | {"STAND_IN_CALLS": str(log)}
        command = [*prefix, sys.executable, HERE / "every_launch.py", way]
        run(*command, input=json.dumps(launches), env=environment)
    assert_same_calls(tmp_path / "bare", log)
    symbols = [symbol for _, _, symbol, _ in launches]
    called = re.findall(r"(?m)^(?!xsched-)\S+ (\w+)", log.read_text())
    seen = [name for name in called if name in (*symbols, "cuEventRecord")]
    assert len(symbols) > 50
    assert seen == [name for symbol in symbols for name in (symbol, "cuEventRecord")]
    assert len(server.request("names")["queues"]) == 2  # the legacy stream, and the thread's


def test_the_description_has_the_versions_that_nvidia_gives(functions):
    port = tomllib.loads(Path(xsched_cuda.__file__).with_name("port.toml").read_text())
    since = port["lookup"]["cuGetProcAddress*"]["since"]
    table = {symbol: version for _, version, symbol in versions(find_header(), functions)}
    assert all(table.get(symbol, version) == version for symbol, version in since.items())
    described = tuple({symbol.rpartition("_")[0] + "_v" for symbol in since})
    variants = {symbol for symbol in table if symbol.startswith(described) and "_pt" not in symbol}
    assert variants <= since.keys()


def test_export_tables_are_the_drivers_own(server, driver):
    assert run(*SCHEDULED, sys.executable, "-c", TABLE).stdout == f"{driver}/libcuda.so.1\n"
