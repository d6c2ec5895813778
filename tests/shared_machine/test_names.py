"""What the server calls a program, and what it says of its rank."""

import os
import pwd
import sys

import pytest

from tests.support import wait_until, xsched
from xsched import XschedError
from xsched._base.sizes import format_size, parse_size
from xsched._server.names import name_of

WITH_A_WORKER = """
import multiprocessing, time, tests.core.device as device, xsched
def work():
    queue = xsched.XQueue(device.Queue([]))
    multiprocessing.parent_process().join()
if __name__ == "__main__":
    multiprocessing.get_context("spawn").Process(target=work).start()
    input()
"""


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/opt/blender/blender -b scene.py", "blender"),
        ("/venv/bin/python3.12 -u -X dev -Wignore work/train.py -m 3", "train.py"),
        ("python -um torch.distributed.run train.py", "torch.distributed.run"),
        ("python -mpytest", "pytest"),
        ("python3 -Ic pass train.py", "python3"),
        ("python - data", "python"),
        ("python", "python"),
        ("pythonic train.py", "pythonic"),
        ("bash -euo pipefail ./job.sh", "job.sh"),
        ("-bash -lc ./job.sh", "bash"),
        ("node -r setup serve.mjs", "serve.mjs"),
        ("java -Xmx2g -cp lib -jar /srv/render.jar", "render.jar"),
        ("julia -t 4 solve.jl", "solve.jl"),
        ("", "?"),
    ],
)
def test_an_interpreter_goes_by_its_script(command, name):
    assert name_of(command.split()) == name


def test_a_worker_has_its_programs_name_and_user(server, spawn, tmp_path):
    (tmp_path / "train.py").write_text(WITH_A_WORKER)
    program = spawn(sys.executable, tmp_path / "train.py", env=os.environ | {"PYTHONPATH": "."})
    (queue,) = wait_until(server.queues)
    assert queue["pid"] != program.pid
    assert (queue["name"], queue["user"]) == ("train.py", pwd.getpwuid(os.geteuid()).pw_name)


def test_what_decides_the_rank_follows_the_policy(server, start):
    tenant = start("opencl", "-p", 2, "--utilization", 30, "--deadline", "5ms")
    os.setpriority(os.PRIO_PROCESS, tenant.pid, 19)
    for policy, reason in {
        "default": "priority 2, utilization 30%",
        "CHPF": "nice 19",
        "KEDF": "deadline 5ms",
        "AWF": "background",
        "MLFQ": "recent use",
    }.items():
        server.request("policy", name=policy)
        server.queue_of(tenant, ranked_by=reason)


@pytest.mark.parametrize("words", [["-p", "-5"], ["-p-5"], ["-p=-5"]])
def test_the_short_flag_is_told_from_the_program(server, words):
    result = xsched("run", *words, "printenv", "XSCHED_AUTO_XQUEUE_PRIORITY")
    assert result.stdout == "-5\n"


@pytest.mark.parametrize(
    ("text", "count", "shown"),
    [
        ("2GiB", 2 << 30, "2GiB"),
        (" 1.5 g", 3 << 29, "1.5GiB"),
        ("2gb", 2 * 10**9, "1.9GiB"),
        ("1023", 1023, "1023B"),
        ("0", 0, "0B"),
    ],
)
def test_sizes_take_units(text, count, shown):
    assert (parse_size(text), format_size(count)) == (count, shown)


@pytest.mark.parametrize("text", ["", "lots", "-1G", "1,5G", "2Gi", "0.5", "9" * 19, "9" * 5000])
def test_a_bad_size_is_refused(text):
    with pytest.raises(XschedError):
        parse_size(text)
