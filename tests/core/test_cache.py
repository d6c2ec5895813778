"""The cache of built shims: what makes a new entry, and when an old one goes."""

import fcntl
import os
import shutil
import sys
import time

import pytest

from tests.support import run
from xsched import XschedError
from xsched._launch import store
from xsched.build import cached, library_paths


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(*inputs):
    return cached("test", inputs, lambda folder: (folder / "shim.so").touch())


def age(folder, days):
    for path in [folder, *folder.iterdir()]:
        os.utime(path, (time.time() - days * 86400,) * 2)
    return folder


def test_another_compiler_builds_again_and_is_never_run_to_tell(tmp_path, monkeypatch):
    compiler = tmp_path / "compiler"
    compiler.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    compiler.chmod(0o755)
    usual = entry("a")
    monkeypatch.setenv("CC", str(compiler))
    other = entry("a")
    assert other == entry("a") != usual
    compiler.write_text(f"{compiler.read_text()}# upgraded\n")
    assert entry("a") not in (usual, other)
    assert not (tmp_path / "ran").exists()


def test_without_a_compiler_what_was_built_still_serves(monkeypatch):
    built = entry("a")
    monkeypatch.setenv("PATH", "/nowhere")
    assert entry("a") == built != entry("b")


def test_only_what_nobody_has_used_for_a_month_is_evicted(cache, spawn):
    unused, recent, again, running = (entry(name) for name in "abcd")
    for folder in (unused, again, running):
        age(folder, 31)
    age(recent, 29)
    assert entry("c") == again
    script = spawn("cat", env=os.environ | {"SHIMS": f"{running}/shim.so"})
    new = entry("e")
    assert set(cache.glob("test-*")) == {recent, again, running, new}
    script.communicate()
    entry("f")
    assert not running.exists()


def test_a_builder_that_was_stopped_holds_nobody_for_ever(cache, monkeypatch):
    monkeypatch.setattr(store, "_PATIENCE_S", 0.1)
    entry("a")
    with (cache / ".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert (entry("b") / "shim.so").exists()


def test_a_cache_that_the_loader_would_split_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("XSCHED_CACHE_DIR", str(tmp_path / "a:b"))
    with pytest.raises(XschedError, match=r"colon.*set XSCHED_CACHE_DIR"):
        entry("a")


@pytest.mark.parametrize("tags", ["enable", "disable"])
def test_a_library_is_found_where_the_loader_finds_it(tmp_path, monkeypatch, tags):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    for name in ("own", "chosen"):
        (tmp_path / name).mkdir()
    run("cc", "-shared", "-o", "own/libx.so.1", "main.c", cwd=tmp_path)
    shutil.copy(tmp_path / "own/libx.so.1", tmp_path / "chosen")
    flags = ["-Lown", f"-Wl,--no-as-needed,--{tags}-new-dtags,-rpath,$ORIGIN/own", "-l:libx.so.1"]
    run("cc", "-o", "program", "main.c", *flags, cwd=tmp_path)
    for folders in ("", str(tmp_path / "chosen")):
        monkeypatch.setenv("LD_LIBRARY_PATH", folders)
        found = next(library_paths("libx.so.1", tmp_path / "program"))
        assert f"=> {found} " in run("ldd", tmp_path / "program").stdout


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_build_shows_its_progress_on_a_terminal_alone(capsys, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "dumb")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    entry("a")
    assert ("building for test" in capsys.readouterr().err) == is_terminal
    entry("a")
    assert not capsys.readouterr().err
