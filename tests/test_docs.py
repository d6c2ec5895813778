"""The README and the page on running programs. Each other page is tested beside its subject."""

import json
import re
import sys

import pytest

from tests.faults.tenants import build
from tests.support import ROOT, run, xsched

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("examples/*/README.md")]
RUNNING = (ROOT / "docs/running.md").read_text()


def blocks(language, text):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


@pytest.mark.parametrize("page", ["README.md", "docs/running.md"])
def test_the_commands_schedule_their_programs(server, tmp_path, monkeypatch, page):
    monkeypatch.setenv("XSCHED_VERBOSE", "1")
    script = "".join(blocks("sh", (ROOT / page).read_text()))
    names = re.findall(r"-- \./([\w-]+)", script)
    for name in names:
        (tmp_path / name).write_text(f"#!/bin/sh\necho step | {build('opencl')}\n")
        (tmp_path / name).chmod(0o755)
    result = run("bash", "-ec", f"{script}wait", cwd=tmp_path)
    assert result.stdout.count("right\n") == len(names) > 1
    assert result.stderr.count("scheduling opencl queue") == len(names)


def test_the_python_examples_run(server):
    with_priority, with_xqueue = blocks("python", RUNNING)
    assert "no effect" not in xsched("run", "--", sys.executable, "-c", with_priority).stderr
    run(sys.executable, "-c", with_xqueue)


def test_list_has_the_keys_that_are_documented(server, spawn):
    server.queue_of(spawn("xsched", "run", "--", build("opencl")))
    (queue,) = json.loads(xsched("list", "--json").stdout)
    table = RUNNING.partition("## `xsched list`")[2].partition("##")[0]
    keys = re.findall(r"`(\w+)`", " ".join(re.findall(r"(?m)^\|(.*?)\|", table)))
    assert len(keys) > 10 and set(keys) <= queue.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
