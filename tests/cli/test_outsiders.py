"""Processes that use a device unscheduled. Those on the CPU are real; the GPUs are imitated."""

import json
import os
import re
import sys
import time
from pathlib import Path

import pytest

from tests.faults.test_users import MEMBER, acting_as, needs_root
from tests.support import run, wait_until, xsched
from xsched._outsiders import Survey, uses_a_device

NO_QUEUES = {"queues": [], "memory": []}
PID = 4_200_000  # above any that the kernel gives


def rows_of(process, listing):
    return [row for row in json.loads(listing) if row["pid"] == process.pid]


def test_a_hog_is_found_with_its_use(server, start, cli):
    hog, tenant = start("opencl", wrapped=False), start("opencl")
    hog.tell("busy")
    assert not rows_of(hog, cli("list", "--json").out)
    listing = cli("list", "--all", "--json").out
    assert [row["scheduled"] for row in rows_of(tenant, listing)] == [True]
    (row,) = rows_of(hog, listing)
    expected = {"scheduled": False, "id": None, "device": "cpu", "name": "opencl-tenant"}
    assert expected.items() <= row.items()
    assert row["why_unscheduled"] == "not started under xsched"
    assert row["memory_bytes"] > 1 << 20
    assert re.search(rf"- +{hog.pid} +opencl +cpu .* unscheduled .*%\) ", cli("list", "-a").out)

    def seen_at_work():
        view = cli("top", "--interval", 0.2).out
        row = re.search(rf" {hog.pid} .* [1-9]\d*% .* unscheduled .*opencl-tenant", view)
        return row and re.search(r"cpu \(.*opencl.*\): [1-9]\d*% busy, \d+% unscheduled", view)

    wait_until(seen_at_work, "top to show the hog's share")
    metrics = cli("metrics", "--all").out
    seconds = re.search(rf'unscheduled_busy_seconds_total{{pid="{hog.pid}".*}} (.*)', metrics)[1]
    assert float(seconds) > row["busy_us"] / 1e6


def test_each_kind_of_user_is_told_apart_with_no_server(socket_path, start, spawn, cli):
    simulated, bystander = start("systolic", wrapped=False), spawn("cat")
    apart = start("opencl", env=os.environ | {"XSCHED_SCHEDULER": "APP"})
    listing = cli("list", "--all", "--json").out
    assert [(r["device"], r["busy_us"]) for r in rows_of(simulated, listing)] == [
        ("systolic:?", None)
    ]
    assert [r["why_unscheduled"] for r in rows_of(apart, listing)] == ["no queue on this server"]
    assert not rows_of(bystander, listing)
    assert [uses_a_device(pid) for pid in (simulated.pid, bystander.pid, PID)] == [1, 0, 0]


def test_a_hog_that_opted_out_is_not_hidden_by_its_account_of_memory(server, start, cli):
    hog = start("opencl", "--memory", "1GiB", env=os.environ | {"XSCHED_AUTO_XQUEUE": "OFF"})
    hog.do("batch")
    (row,) = rows_of(hog, cli("list", "--all", "--json").out)
    assert (row["scheduled"], row["state"], row["memory_cap_bytes"]) == (False, "no queue", 1 << 30)
    assert row["busy_us"] > 0


def test_a_vulkan_program_on_the_cpu_is_found(socket_path, spawn, cli, monkeypatch):
    manifests = list(Path("/usr/share/vulkan/icd.d").glob("lvp_*"))
    if not manifests:
        pytest.skip("lavapipe is not installed")
    monkeypatch.setenv("VK_DRIVER_FILES", str(manifests[0]))
    code = "from xsched_vulkan._driver import *; print(open_first_queue(), flush=True); input()"
    program = spawn(sys.executable, "-c", code)
    assert program.stdout.readline()
    rows = rows_of(program, cli("list", "--all", "--json").out)
    assert [(row["platform"], row["device"]) for row in rows] == [("vulkan", "cpu")]


@needs_root
def test_other_peoples_processes_are_counted_where_they_cannot_be_seen(spawn):
    survey = Survey()
    other = spawn("cat", user=MEMBER + 100)
    wait_until(lambda: Path(f"/proc/{other.pid}").stat().st_uid == MEMBER + 100)
    with acting_as(MEMBER):
        survey.look(NO_QUEUES)
    assert survey.hidden >= 1


class FakeProc:
    """One process, with PoCL loaded, and descriptors in the format of the kernel's DRM drivers."""

    def __init__(self, root):
        self._folder = root / str(PID)
        for name in ("fd", "fdinfo"):
            (self._folder / name).mkdir(parents=True)
        (self._folder / "stat").write_text(f"{PID} (a) b) S" + " 100" * 50)
        (self._folder / "maps").write_text("7f00-7f10 r-xp 0 fe:00 1 /usr/lib/libpocl.so.2\n")
        self._survey = Survey(root)

    def open(self, descriptor, keys, node="/dev/dri/renderD128"):
        link = self._folder / "fd" / str(descriptor)
        link.unlink(missing_ok=True)
        link.symlink_to(node)
        lines = "".join(
            f"drm-{key.strip().replace('=', ':' + chr(9))}\n" for key in keys.split(",")
        )
        (self._folder / "fdinfo" / str(descriptor)).write_text(f"pos:\t0\nino:\t685\n{lines}")

    def look(self, *fields, queues=()):
        rows = self._survey.look({"queues": queues, "memory": []})
        return [tuple(row[field] for field in fields) for row in rows if row["pid"] == PID]


@pytest.fixture
def proc(tmp_path):
    return FakeProc(tmp_path)


def test_each_drm_client_counts_once_and_the_busiest_engine_is_the_share(proc, monkeypatch):
    def work(compute_ms):
        amd = "driver=amdgpu, pdev=0000:03:00.0, engine-gfx=7000000 ns"
        first = "client-id=1, memory-vram=2048 KiB, resident-vram=2 MiB, total-vram=9 MiB"
        for duplicate in (3, 4):
            proc.open(duplicate, f"{amd}, {first}, engine-compute={compute_ms}000000 ns")
        proc.open(5, f"{amd}, client-id=2, memory-gtt=512, engine-compute={compute_ms}000000 ns")
        return proc.look("device", "platform", "busy_us", "busy_percent", "memory_bytes")

    monkeypatch.setattr(time, "monotonic_ns", lambda: 10**9)
    assert work(100) == [("pci:0000:03:00.0", "amdgpu", 200_000, None, (2 << 20) + 512)]
    monkeypatch.setattr(time, "monotonic_ns", lambda: 2 * 10**9)
    assert work(400) == [("pci:0000:03:00.0", "amdgpu", 800_000, 60, (2 << 20) + 512)]


def test_a_driver_that_counts_cycles_gives_a_share_and_no_time(proc):
    xe = "driver=xe, client-id=3, pdev=0000:00:02.0, engine-capacity-ccs=4"
    proc.open(3, f"{xe}, cycles-ccs=400, total-cycles-ccs=5000")
    proc.look()
    proc.open(3, f"{xe}, cycles-ccs=1400, total-cycles-ccs=6000")
    assert proc.look("busy_us", "busy_percent", "memory_bytes") == [(None, 25, None)]


def test_an_npu_that_tells_only_what_is_allocated_is_in_use(proc):
    keys = "driver=amdxdna_accel_driver, client-id=1, pdev=0000:01:00.1, total-memory=4096 KiB"
    proc.open(3, f"{keys}, shared-memory=0", "/dev/accel/accel0")
    assert proc.look("device", "memory_bytes", "busy_us") == [("pci:0000:01:00.1", 4 << 20, None)]


def test_the_share_of_a_rocm_job_is_unknown_and_not_zero(proc):
    proc.open(
        3, "driver=amdgpu, client-id=1, pdev=0000:03:00.0, memory-vram=9 MiB, engine-gfx=0 ns"
    )
    proc.open(4, "", "/dev/kfd")
    proc.look()
    assert proc.look("platform", "busy_us", "busy_percent") == [("amdgpu", None, None)]


def test_a_gpu_that_was_only_opened_is_not_in_use(proc):
    proc.open(3, "driver=i915, client-id=1, engine-render=0 ns, resident-system0=0, x=nonsense")
    proc.open(4, "")
    assert proc.look("device") == [("cpu",)]


@pytest.mark.parametrize(
    ("uuid", "is_the_same"),
    [
        ("00000000030000000000000001000000", True),  # as Mesa makes it for AMD
        ("8680a056080000000300010000000000", True),  # and for Intel
        ("00000000040000000000000001000000", False),
    ],
)
def test_a_gpu_has_the_key_that_its_queues_have(proc, uuid, is_the_same):
    proc.open(3, "driver=any, pdev=0000:03:00.1, engine-gfx=5000 ns")
    key = f"uuid:{uuid}" if is_the_same else "pci:0000:03:00.1"
    assert proc.look("device", queues=[{"pid": 1, "device": f"uuid:{uuid}"}]) == [(key,)]


def test_nvml_tells_of_nvidias_gpus(socket_path, start, tmp_path):
    source = Path(__file__).with_name("nvml.c")
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "libnvidia-ml.so.1", source)
    program = start("opencl", wrapped=False)
    variables = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "GPU_USER": str(program.pid)}
    key = "uuid:0123456789abcdef0123456789abcdef"
    rows = json.loads(xsched("list", "--all", "--json", env=variables).stdout)
    found = [row for row in rows if row["pid"] == program.pid or row["device"] == key]
    told = [(r["pid"], r["device"], r["busy_percent"], r["memory_bytes"]) for r in found]
    assert told == [(program.pid, key, 87, 3 << 30)]
    view = xsched("top", "--interval", 0.01, env=variables | {"GPU_KEEPS_NO_SAMPLES": "1"}).stdout
    assert f"{key} (nvidia): use unknown" in view
    assert "NVML does not tell who uses GPU 0: GPU is lost" in view

    divided = xsched("list", "--all", "--json", env=variables | {"GPU_IS_DIVIDED": "1"})
    told = [(r["device"], r["busy_percent"]) for r in rows_of(program, divided.stdout)]
    assert told == [("uuid:" + "f" * 32, None)]
    refused = xsched("list", "--all", env=variables | {"GPU_IS_DIVIDED": "hidden"}).stderr
    assert "who uses GPU 1: Insufficient Permissions: ask as root" in refused
