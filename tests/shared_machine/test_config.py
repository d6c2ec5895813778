"""Reading config.toml, and matching its rules."""

import os
import re
from pathlib import Path

import pytest

from tests.support import ROOT
from xsched import XschedError
from xsched._queues.hints import HINTS
from xsched._server import processes
from xsched._server.config import MAX_FILE_BYTES, MAX_RULES, parse_config, read_config
from xsched._server.rules import Program, RuleSet

SAMPLE = """version = 1
policy = "PUP"

[[rule]]
command = "train*.py"
priority = -5
lax-priority = 2
timeslice = "40ms"
memory = "2GiB"
"""


def this_process():
    uid = os.geteuid()
    return Program(os.getpid(), uid, processes.user_name(uid), processes.group_name)


def load(tmp_path, content):
    path = tmp_path / "config.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return parse_config(read_config(path), Path(path.name))


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        f"\ufeff{SAMPLE}",
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        re.sub(r"(?m)^[\w\[-]+", lambda key: key[0].upper(), SAMPLE),
        SAMPLE.replace("lax-", "lax_").replace("-5", '"-5"').replace("PUP", "pup"),
        SAMPLE.replace('"2GiB"', "2_147_483_648").replace("40ms", "0.04 S").rstrip(),
    ],
)
def test_a_file_means_the_same_however_it_was_typed(tmp_path, text):
    settings, (rule,), _ = load(tmp_path, text)
    assert settings == {"policy": "PUP"}
    assert rule._asdict() == {
        "place": "config.toml:4",
        "matches": {"command": ["train*.py"]},
        "gives": {"priority": -5, "lax_priority": 2, "timeslice_us": 40_000, "memory": 2 << 30},
        "per": "job",
    }


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (SAMPLE.replace("version = 1", ""), 1, "version = 1"),
        ("", 1, "version = 1"),
        (SAMPLE.replace("policy ", "policy\xa0"), 2, "it has a no-break space"),
        ("# new\nversion = 2\nnovelty = 1", 2, "reads version 1, not 2"),
        (SAMPLE.replace("PUP", "fastest"), 2, "no policy is called 'fastest'"),
        (SAMPLE.replace("policy", "priority"), 2, "belongs under a [[rule]]"),
        (SAMPLE.replace("[[rule]]", "[rule]"), 4, "two pairs of brackets"),
        (SAMPLE.replace("[[rule]]", "[[rules]]"), 4, "did you mean rule?"),
        (SAMPLE.replace('"train*.py"', "“train”"), 5, "double quotation mark"),
        (SAMPLE.replace("train*", "/srv/train"), 5, "without the folder"),
        (SAMPLE.replace("train*", "*" * 300), 5, "256 characters"),
        (SAMPLE.replace('"train*.py"', "[]"), 5, "one word"),
        (SAMPLE.replace("\npriority", "\npriorty"), 6, "did you mean priority?"),
        (SAMPLE.replace("-5", "300"), 6, "from -256 to 255"),
        (SAMPLE.replace("-5", "true"), 6, "one number"),
        (SAMPLE.replace("-5", "-0.5"), 6, "whole number"),
        (SAMPLE.replace('"40ms"', "40"), 8, "us, ms, s or min"),
        (SAMPLE.replace("2GiB", "2,5GiB"), 9, "is not a size"),
        (SAMPLE.replace('"2GiB"', "2"), 9, "give 2 a unit"),
        (SAMPLE + "lax_priority = 3", 10, "given twice"),
        (SAMPLE + "history = false", 10, "above the first [[rule]]"),
        (SAMPLE + "[[rule]]\nuser = 'a'", 10, "gives nothing"),
        (SAMPLE + "[[rule]]\n# priority = 1\npriority = 'high'", 12, "not 'high'"),
        (SAMPLE + "max_priority = 256", 10, "from -255 to 255"),
        (SAMPLE + "per = 'user'", 6, "priority is for one job"),
        (SAMPLE + "per = 'day'", 10, 'give "job" or "user"'),
        (SAMPLE + "max_utilization = 101", 10, "from 0 to 100"),
        (SAMPLE + "[class.a]\n[class.'b c']", 11, "name a class"),
        (SAMPLE + "[class.a]\n[class.b]\nuser = 'me'", 12, "belongs under a [[rule]]"),
        (SAMPLE + "[class.Night]\n[class.night]", 11, "night is given twice"),
        (SAMPLE + "[class]\npriority = 1", 10, "[class.NAME]"),
        (SAMPLE + "user = [", 10, "not valid TOML"),
        (SAMPLE + "user = " + "[" * 5000, 10, "nested too deeply"),
        (SAMPLE + "[[rule]]\npriority = 1\n" * MAX_RULES, 8 + 2 * MAX_RULES, "5000 rules at most"),
        (SAMPLE.encode() + b"# caf\xe9", 10, "not UTF-8"),
        (SAMPLE.encode("utf-16-le"), 1, "not UTF-8"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_is_named_with_its_line(tmp_path, content, line, cause):
    with pytest.raises(XschedError, match=rf"config.toml, line {line}: .*{re.escape(cause)}"):
        load(tmp_path, content)


def filled(head, unit, tail=""):
    return head + unit * ((MAX_FILE_BYTES - len(head) - len(tail)) // len(unit)) + tail


def numbered(line, count):
    return "".join(line.format(number) for number in range(count))


RULE = "version = 1\n[[rule]]\npriority = 1\n"
SHAPES = {
    "a word": (lambda: filled("", "a"), "not valid TOML"),
    "spaces": (lambda: filled("version = 1\n", " ", "a"), "not valid TOML"),
    "empty lines": (lambda: filled(RULE, "\n"), None),
    "comments": (lambda: filled(RULE, "#\n"), None),
    "a long key": (lambda: filled("version = 1\n", "a", "= 1"), "there is no key"),
    "a long value": (lambda: filled(f"{RULE}memory = '", "1", "'"), "256 characters"),
    "a long number": (lambda: filled("version = 0x", "f"), "line 1"),
    "a dotted key": (lambda: "a." * 190_000 + "a = 1", "nested too deeply"),
    "dotted keys": (lambda: numbered("k{}" + ".a" * 30 + "=1\n", 6000), "version = 1"),
    "keys": (lambda: "version = 1\n" + numbered("k{}=1\n", 110_000), "there is no key"),
    "tables": (lambda: "version = 1\n" + numbered("[{}]\n", 110_000), "there is no key"),
    "rules": (lambda: filled(RULE, "[[rule]]\n")[: 9 * 90_000 + len(RULE)], "5000 rules"),
    "numbers": (lambda: filled(f"{RULE}user = [", "1,", "]"), "200000 of the marks"),
    "patterns": (lambda: f"{RULE}user = [{numbered('{},', 140_000)}]", "50000 patterns"),
    "globs": (lambda: RULE + "user = [" + numbered("'*{}[a-z]?',", 50_000) + "]", None),
    "brackets": (lambda: RULE + "user = [" + numbered("'{}" + "[" * 250 + "',", 790) + "]", None),
}


@pytest.mark.timeout(30)  # quadratic reading took hours; benchmarks/keeper.py has the times
@pytest.mark.parametrize("shape", SHAPES)
def test_a_large_file_of_any_shape_is_accepted_or_refused(tmp_path, shape):
    make, cause = SHAPES[shape]
    if cause:
        with pytest.raises(XschedError, match=cause):
            load(tmp_path, make())
    else:
        assert len(RuleSet(load(tmp_path, make()).rules).rules) == 1


def test_neither_a_huge_file_nor_a_pipe_holds_the_reader_up(tmp_path):
    with pytest.raises(XschedError, match="larger than 1 MiB"):
        load(tmp_path, "#" * (MAX_FILE_BYTES + 1))
    os.mkfifo(tmp_path / "pipe")
    assert read_config(tmp_path / "pipe") == ""


@pytest.mark.parametrize(
    ("matchers", "fits"),
    [
        ("", True),
        ("command = 'train*'", True),
        ("command = 'train'", False),
        ("command = '[st]rai[!x].py'", True),
        ("command = 'rain*'", False),
        ("command = ['serve.py', 'tr?in.py']", True),
        (f"user = {os.geteuid()}", True),
        (f"user = '{processes.user_name(os.geteuid())}'\ncommand = '*.py'", True),
        ("user = 54321\ncommand = '*.py'", False),
        (f"group = '{processes.group_name(os.getegid())}'", True),
        ("group = 54321", False),
        ("cgroup = '/batch.slice/'", True),
        ("cgroup = 'batch.slice/job-*'", True),
        ("cgroup = 'job-7.scope'", True),
        ("cgroup = '/job-7.scope'", False),
        ("cgroup = '/batch'", False),
    ],
)
def test_a_rule_fits_when_all_its_matchers_do(tmp_path, matchers, fits):
    (rule,) = load(tmp_path, f"version = 1\n[[rule]]\npriority = 1\n{matchers}").rules
    program = this_process()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(processes, "cgroups", lambda _: {"/batch.slice/job-7.scope"})
        assert RuleSet([rule]).grant(program, ["train.py"]).settings == (
            {"priority": 1} if fits else {}
        )


def test_each_setting_comes_from_the_first_rule_that_has_it(tmp_path):
    more = "[[rule]]\npriority = 1\n[[rule]]\npriority = 2\nmax_priority = 3"
    got = RuleSet(load(tmp_path, SAMPLE + more).rules).grant(this_process(), ["train.py"])
    assert (got.settings["priority"], got.settings["max_priority"]) == (-5, 3)
    assert got.places == ("config.toml:4", "config.toml:12")


def test_every_hint_goes_by_its_flags_name(tmp_path):
    for name, hint in HINTS.items():
        value = "'1s'" if name.endswith("_us") else 1
        (rule,) = load(tmp_path, f"version = 1\n[[rule]]\n{hint.flag[2:]} = {value}").rules
        assert list(rule.gives) == [name]


def test_the_manuals_example_is_good(tmp_path):
    (text,) = re.findall(r"(?s)```toml\n(.*?)```", (ROOT / "docs/shared-machine.md").read_text())
    assert len(load(tmp_path, text).rules) == text.count("[[rule]]")
