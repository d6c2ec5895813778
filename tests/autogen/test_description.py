import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xsched_autogen import AutogenError, parse_header
from xsched_autogen._description import load, read_port

from tests.autogen.support import DRIVERS

TEXT = (DRIVERS / "tick.toml").read_text()


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    header = parse_header(DRIVERS / "tick.h")
    path = tmp_path_factory.mktemp("port") / "port.toml"

    def read(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_port(load(path), path.parent, header, header.functions)

    return read


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "version = 1"),
        ("[queue]", "[queeu]", "queeu: there is no such key; the nearest is queue"),
        ('"tick_queue_new"', '"tick_quue_new"', "queue.create: .*nearest is tick_queue_new"),
        ("launch.tick_mark", "launch.tick_mrak", "the nearest is tick_mark"),
        ("TICK_OK", "TICK_OKAY", "the nearest is TICK_OK"),
        ("{unit}", "{units}", "context.device: .*the nearest is unit"),
        ('"{card}/{unit}"', '"unit"', "in braces"),
        ('= "job->part_count"', '= "job->parts_count"', "the nearest is part_count"),
        ("code = 2", "cod = 2", "tick_mark has no pointer cod; the nearest is code"),
        ('ticket = "ticket"', 'ticket = "tickt"', "no argument tickt; the nearest is ticket"),
        ('"job->name" = "string"', "", "job->name is a pointer: give its length"),
        ('"job->parts[i].data"', "#", r"job->parts\[i\].data is a pointer"),
        ('ticket = "result"', "", "say where launches give it"),
        ("(context, queue, ticket, -1)", "", r'whole call.*"tick_wait\(context, queue, ticket,'),
        ("last_error", 'interrupt = "tick_separate"\nlast_error', "deactivate: this key is req"),
        ("last_error", "default_level = 2\nlast_error", "one of the levels"),
        ('timed_out = "TICK_TIMEOUT"', "", "timed_out: this key is required"),
        ("code = 2", 'code = "2); exit(1"', r"closes nothing"),
        ("code = 2", 'code = "2 /* "', "cannot be part of a C expression"),
        ("code = 2", "code = [2]", "expected text"),
        ("[wait.tick_wait]", "[wait.tick_mark]", "already described|no argument"),
        ("ok = ", "ok: ", r"not valid TOML.*line 2"),
    ],
)
def test_a_mistake_is_named(read, old, new, message):
    assert old in TEXT
    with pytest.raises(AutogenError, match=message):
        read(TEXT.replace(old, new, 1))


def test_a_file_saved_on_windows_reads_the_same(read):
    assert read(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode()) == read(TEXT)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"#" * 300_000, "limit of 256 KB"),
        (TEXT.encode("utf-16"), "not UTF-8"),
        (b"a=" + b"[" * 9999, "too deeply"),
    ],
    ids=["huge", "utf-16", "deep"],
)
def test_an_unreadable_file_is_refused(read, data, message):
    with pytest.raises(AutogenError, match=message):
        read(data)


LINES = TEXT.splitlines()
KEYS = sorted({line.split(" = ")[0] for line in LINES if " = " in line})
KEYS += ["handle", "context", "queue", "hold", "keep", "units", "deactivate", "include", "around"]
VALUES = st.one_of(
    st.sampled_from([line.split(" = ", 1)[1] for line in LINES if " = " in line]),
    st.sampled_from(
        ["[]", "{}", "true", "false", "1.5", '""', '"*"', '"result"', '"queue"', "[{}]"]
    ),
    st.text("tick_ob()[]*->.{}, 1?'", max_size=8).map(lambda text: f'"{text}"'),
)
NEW_LINES = st.one_of(st.just(""), st.builds("{} = {}".format, st.sampled_from(KEYS), VALUES))


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, len(LINES) - 1), NEW_LINES | VALUES), max_size=3))
def test_a_mangled_description_is_read_or_refused(read, edits):
    lines = list(LINES)
    for index, text in edits:
        is_value = text and " = " not in text
        lines[index] = f"{lines[index].split(' = ')[0]} = {text}" if is_value else text
    with contextlib.suppress(AutogenError):
        assert read("\n".join(lines)).ok
