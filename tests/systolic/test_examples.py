"""The examples, and the commands and code in docs/systolic.md."""

import re
import runpy
import sys

import pytest
from xsched_systolic_sim import read_case, read_dump

from tests.support import ROOT, run, xsched

EXAMPLES = ROOT / "examples" / "systolic"
PAGE = (ROOT / "docs" / "systolic.md").read_text()


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.long
def test_the_commands_in_the_docs(tmp_path, server, icarus):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    output = run("sh", "-ec", "".join(blocks("sh")), cwd=tmp_path).stdout
    last = read_case(tmp_path / "my-program").layers[-1]
    assert last.output(read_dump(tmp_path / "dram.txt", 16)).tolist() == [[6, 30], [-4, -4]]
    assert re.search(r"conv1 +784 +6 +25 +3821 ", output)
    assert "150  382  614  846" in output


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=str(index), marks=[pytest.mark.frameworks] * ("torch" in code))
        for index, code in enumerate(blocks("python"))
    ],
)
def test_the_code_in_the_docs(code, server, monkeypatch):
    monkeypatch.chdir(ROOT)
    if "torch" in code:
        pytest.importorskip("torch")
    assert "assert" in code
    exec(code, {})


def test_the_doctor_probes_the_shim(server):
    report = xsched("doctor", check=False).stdout
    assert re.search(r"(?m)^ok +systolic", report), report


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["mlp.py", "conv2d.py"])
def test_the_offline_examples(name, tmp_path, monkeypatch, capsys, icarus):
    pytest.importorskip("torch")
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
    runpy.run_path(str(EXAMPLES / name))
    cycles = read_case(tmp_path).counters.cycles
    assert capsys.readouterr().out.count(f"PyTorch, in {cycles} cycles") == 2


@pytest.mark.models
@pytest.mark.parametrize(
    ("name", "products"),
    [("resnet.py", "53 convolution, 1 addmm"), ("minilm.py", "37 addmm, 6 attention")],
)
def test_a_pretrained_model_agrees_with_float(name, products):
    pytest.importorskip("transformers")
    output = run(sys.executable, EXAMPLES / name).stdout
    assert f"on the array: {products}\n" in output
    assert float(re.search(r"cosine similarity: (.*)", output)[1]) >= 0.99


@pytest.mark.models
def test_priority_cuts_the_cycles_that_a_model_waits():
    pytest.importorskip("transformers")
    rows = run(sys.executable, EXAMPLES / "priority.py", timeout=280).stdout.splitlines()[1:]
    alone, equal, urgent = (int(row.split()[-1].replace(",", "")) for row in rows)
    assert alone == 0
    assert urgent < equal / 5
