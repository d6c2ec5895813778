"""Real Slurm on one node, with our task prolog. Its GPU is a dummy file, with four shards."""

import json
import os
import re

import pytest

from tests.engines import support
from tests.engines.support import JOB, MIB, WORK, Watcher, background, section, shell, write
from tests.support import run, wait_until, xsched

DOCS = section("Slurm")
SETTINGS = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
GresTypes=gpu,shard
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:1,shard:4 State=UNKNOWN
PartitionName=batch Nodes=ALL Default=YES State=UP
PartitionName=main Nodes=ALL State=UP
"""
AS_USER = [
    "setpriv",
    "--reuid=student",
    "--regid=student",
    "--init-groups",
    "env",
    "HOME=/var/student",
]
jobs = Watcher("job")


@pytest.fixture(scope="module", autouse=True)
def machine():
    support.install()
    run("useradd", "--create-home", "--home-dir", "/var/student", "--groups", "xsched", "student")
    run("ip", "addr", "add", "127.0.0.2/8", "dev", "lo")  # or else getaddrinfo finds no IPv4
    shell("mkdir -p /run/munge /var/{lib,log}/munge /var/spool/slurm{ctl,}d; mknod /run/gpu0 c 1 3")
    write("/etc/munge/munge.key", os.urandom(64).hex())
    os.chmod("/etc/munge/munge.key", 0o400)
    run("munged", "--force")
    write("/etc/slurm/slurm.conf", SETTINGS)
    write("/etc/slurm/gres.conf", "Name=gpu File=/run/gpu0\nName=shard Count=4\n")
    write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    write("/etc/xsched/config.toml", DOCS["toml"][0].replace("2GiB", "32MiB"))
    shell(DOCS["console"][0])
    for name in ("slurmctld", "slurmd", "slurmstepd"):  # as installing the packages would
        if not os.path.exists(f"/usr/sbin/{name}"):
            os.symlink(f"{name}-wlm", f"/usr/sbin/{name}")
    background("server", "xsched", "server", "--group", "xsched")
    for daemon in ("slurmctld", "slurmd"):
        background(daemon, daemon, "-D")
    wait_until(lambda: support.succeeds("sh", "-c", "sinfo | grep idle && xsched server --status"))


def submit(command):
    run(*AS_USER, "sh", "-ec", command, cwd="/var/student", env={"PATH": "/usr/bin:/bin"})


def test_two_jobs_get_their_priority_share_and_cap_under_their_names():
    for name in ("serve.sh", "train.sh", "first.sh"):
        write(f"/var/student/{name}", f"#!/bin/sh\n{JOB}\n")
    submit(DOCS["console"][1].replace("$ ", ""))
    cap = {"job_memory_bytes": 32 * MIB, "memory_cap_bytes": 32 * MIB}
    (row, _) = jobs.job("serve.sh", user="student", priority=-1, utilization=75, **cap)
    jobs.job("train.sh", priority=-1, utilization=25, **cap)
    assert (
        run("squeue", "--noheader", "--format=%j", "--job", row["slurm_job"]).stdout == "serve.sh\n"
    )
    jobs.expect_shares("serve.sh", "train.sh")
    output = (WORK.parent / "student" / f"slurm-{row['slurm_job']}.out").read_text()
    assert sum(map(int, re.fullmatch(r"got (\d+) MiB\ngot (\d+) MiB\n", output).groups())) == 32

    submit("sbatch --partition=main first.sh")
    jobs.job("first.sh", priority=0, memory_cap_bytes=None)
    jobs.expect_first("first.sh", "serve.sh", "train.sh")
    usage = json.loads(xsched("usage", "--json", "--by", "job").stdout)
    assert {row["job"] for row in usage} == {"serve.sh", "train.sh", "first.sh"}
    run("scancel", "--user", "student")
    wait_until(lambda: not jobs.jobs())


def test_a_nice_job_goes_later_and_its_steps_cannot_lift_that():
    write(
        "/var/student/steps.sh",
        f"#!/bin/sh\nsrun xsched run --platform opencl --priority 0 -- {JOB}\n",
    )
    submit("PATH=/usr/local/bin:$PATH sbatch --nice=200 --gres=shard:2 steps.sh")
    (row, _) = jobs.job("steps.sh>job", priority=-3)
    assert [job["kind"] for job in row["jobs"]] == ["slurm", "run"]
