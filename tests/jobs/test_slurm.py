"""The prolog's sums, on imitations of what scontrol prints. tests/engines has a real Slurm."""

import os

import pytest

JOB = "JobId=7 JobName=x Nice=-999\n Priority=1 Nice={nice} QOS={qos}\n Partition=main\n"


@pytest.mark.parametrize(
    ("nice", "qos", "shards", "gres", "word", "class_name"),
    [
        (0, "(null)", "", "", "0", ""),
        (0, "Batch", "1", "gpu:1,shard:4", "0,utilization=25", "batch"),
        (
            1,
            "batch",
            "3",
            "gpu:a100:2(S:0),shard:a100:8(S:0)",
            "0,priority=-2,utilization=75",
            "batch",
        ),
        (-300, "normal", "9", "gpu:1,shard:4", "0,priority=3,utilization=100", ""),
    ],
)
def test_a_job_s_qos_nice_and_shards_are_passed_on(
    cli, tmp_path, monkeypatch, nice, qos, shards, gres, word, class_name
):
    (tmp_path / "job").write_text(JOB.format(nice=nice, qos=qos))
    (tmp_path / "node").write_text(f"NodeName=a\n Gres={gres}\n")
    (tmp_path / "scontrol").write_text(f"#!/bin/sh\ncat {tmp_path}/$2\n")
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for name, value in {"ID": "7", "NAME": "a\nunset PATH"}.items():
        monkeypatch.setenv(f"SLURM_JOB_{name}", value)
    monkeypatch.setenv("SLURM_SHARDS_ON_NODE", shards)
    monkeypatch.setenv("OPENCL_LAYERS", "/theirs.so")
    (tmp_path / "lines").write_text("OPENCL_LAYERS='/our bundle/a.so'\nXSCHED_SOCKET=/elsewhere\n")
    lines = cli("slurm-prolog", "--variables", tmp_path / "lines").out.splitlines()
    assert all(line.startswith("export XSCHED_") for line in lines[1:]) and len(lines) == 4
    assert lines[0] == "export OPENCL_LAYERS=/our bundle/a.so:/theirs.so"
    assert {f"export XSCHED_JOB={word}", f"export XSCHED_CLASS={class_name}"} <= set(lines)


def test_a_failure_does_not_end_the_task(cli):
    assert cli("slurm-prolog", "--variables", "/nowhere").out.startswith(
        "print xsched: running unscheduled"
    )
