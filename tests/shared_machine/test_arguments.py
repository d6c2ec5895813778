"""A program's arguments stay out of its name, out of the history, and from other users' sight."""

import contextlib
import json
import os
import sqlite3
import sys
import time
from pathlib import Path

import pytest

from tests.faults.tenants import build
from tests.faults.test_users import GROUP, MEMBER, acting_as, connect_as, needs_root
from tests.support import XSCHED, run, wait_until
from xsched._server import history
from xsched._server.listing import listing
from xsched._server.names import name_of, without_arguments

VERSION_1 = """
    CREATE TABLE tenants (
        id INTEGER PRIMARY KEY, user TEXT, command TEXT, device TEXT, last_day INTEGER,
        UNIQUE (user, command, device));
    CREATE INDEX tenants_by_day ON tenants (last_day);
    CREATE TABLE sums (
        step_s INTEGER, start_s INTEGER, tenant INTEGER,
        busy_us INTEGER, waited_us INTEGER, peak_memory_bytes INTEGER,
        PRIMARY KEY (step_s, start_s, tenant)) WITHOUT ROWID;
    CREATE TABLE queues (
        key TEXT PRIMARY KEY, busy_us INTEGER, waited_us INTEGER, age_us INTEGER, seen_s INTEGER
        ) WITHOUT ROWID;
    PRAGMA user_version = 1;
"""


@pytest.mark.parametrize(
    ("words", "kernel_name", "name"),
    [
        (["/opt/b/browser --type=gpu --dir=/srv/first --key=k3y"], "browser", "browser"),
        (["/opt/b/browser --type=gpu --dir=/srv/first"], "GpuMain", "browser"),
        (["/opt/My App/my app --key=a/k3y"], "my app", "my app"),
        (["/opt/My App/my app k3y"], "my app", "my app"),
        (["/opt/My App/my app", "k3y"], "my app", "my app"),
        (
            ["/opt/a-name-of-over-15-bytes /secret/k3y"],
            "a-name-of-over-",
            "a-name-of-over-15-bytes",
        ),
        (["worker https://user:k3y@host/path"], "python3", "worker"),
        (["gunicorn: worker [k3y]", "", ""], "gunicorn: worke", "gunicorn"),
        (["python train.py k3y"], "python", "train.py"),
        ([r"C:\Program Files\A Game\my game.exe", "k3y"], "my game.exe", "my game.exe"),
        ([r"Z:\home\me\game.EXE /token k3y.exe"], "wine64", "game.EXE"),
        (["/usr/bin/wine64", r"bin\game.exe", "k3y"], "wine64", "game.exe"),
        (["perl", "-ne", "print 'k3y'"], "perl", "perl"),
        (["node", "-pe", "k3y"], "node", "node"),
    ],
)
def test_a_name_holds_no_argument(words, kernel_name, name):
    assert name_of(words, {kernel_name}) == name


@pytest.mark.parametrize(
    ("recorded", "mended"),
    [
        ("train.py", "train.py"),
        ("my train.py", "my train.py"),
        ("(others)", "(others)"),
        ("browser --type=gpu --key=k3y", "browser"),
        ("worker k3y", "worker"),
        ("login?token=k3y", "?"),
        (r"C:\Games\my game.exe -key k3y", "my game.exe"),
    ],
)
def test_a_recorded_name_is_mended(recorded, mended):
    assert without_arguments(recorded) == mended


def test_a_title_with_arguments_reaches_no_record(server, start, cli):
    title = f"{build('opencl')} --dir=/srv/first --key=k3y"
    tenant = start("opencl", under=["bash", "-c", f'exec -a "{title}" "$0"']).do("batch")
    server.queue_of(tenant, name="opencl-tenant")
    for shown in cli("usage").out, cli("metrics").out:
        assert "opencl-tenant" in shown and "k3y" not in shown and "first" not in shown


def test_an_old_history_keeps_its_figures_and_loses_its_arguments(socket_path, cli):
    def usage():
        rows = json.loads(cli("usage", "--json", "--by", "command").out)
        return [tuple(row.values()) for row in rows]

    path = Path(os.environ["XSCHED_STATE_DIR"], history.FILE_NAME)
    path.parent.mkdir()
    now_s = int(time.time())
    names = ["browser --key=k3y", "browser", "browser --key=k3y-2", "train.py", "pruned --key=k3y"]
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(VERSION_1 + "PRAGMA secure_delete = OFF;")
        for number, name in enumerate(names, 1):
            row = (number, "me", name, "gpu", now_s // history.DAY_S)
            database.execute("INSERT INTO tenants VALUES (?, ?, ?, ?, ?)", row)
            for step in history.STEPS_KEPT if number < 5 else ():
                row = (step, now_s - now_s % step, number, 100 * number, number, 1000 * number)
                database.execute("INSERT INTO sums VALUES (?, ?, ?, ?, ?, ?)", row)
        database.execute("DELETE FROM tenants WHERE id = 5")
    expected = [("browser", 600, 6, 3000), ("train.py", 400, 4, 4000)]
    assert usage() == expected
    run(XSCHED, "server", "--detach")
    wait_until(lambda: b"k3y" not in path.read_bytes(), "the server to upgrade the file")
    assert usage() == expected


@needs_root
def test_a_member_sees_arguments_only_where_proc_shows_them(server, start):
    server.kill()
    server.start("--group", str(GROUP))
    tenant = start("opencl", variant="0k3y")
    with connect_as(MEMBER, server) as member:
        told = json.dumps([member.ask(op) for op in ("list", "names", "rules")])
    assert "opencl-tenant" in told and "k3y" not in told
    with acting_as(MEMBER):
        assert listing()["queues"][0]["command"].endswith("0k3y")

    code = "import os; from xsched._server.listing import listing\n"
    code += f"os.setgid({GROUP}); os.setuid({MEMBER}); print(listing()['queues'][0]['command'])"
    hidden = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount -t proc -o hidepid=2 proc /proc && "$@"',
        "-",
    ]
    assert run(*hidden, sys.executable, "-c", code).stdout == "opencl-tenant\n"
    tenant.finish()
