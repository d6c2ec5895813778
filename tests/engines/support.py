"""What the tests inside a box share. They need not clear up, since the box goes whole."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from tests.support import ROOT, XSCHED, run, wait_until

ENGINES = ROOT / "build" / "engines"
WORK = Path("/var/tmp")
JOB = "/usr/local/bin/job"
MIB = 1 << 20
FOR_POCL = ["POCL_CACHE_DIR=/tmp", "OCL_ICD_VENDORS=/etc/OpenCL/vendors"]
PAGE = (ROOT / "docs" / "cluster.md").read_text()

assert b"box.sh" in Path("/proc/1/cmdline").read_bytes(), "this would change /etc and /usr"


def section(title):
    """The blocks of code under one heading of docs/cluster.md, by their language."""
    text = re.search(rf"(?ms)^## {title}\n(.*?)(?=^## |\Z)", PAGE)[1]
    blocks = {}
    for language, code in re.findall(r"(?s)```(\w+)\n(.*?)```", text):
        blocks.setdefault(language, []).append(code)
    return blocks


def shell(script, **options):
    """Runs the commands of a console block, or a plain script."""
    return run("bash", "-ec", re.sub(r"(?m)^[#$] ", "", script), **{"cwd": ROOT} | options)


def background(name, *command, **options):
    with open(WORK / f"{name}.log", "w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        return subprocess.Popen(list(map(str, command)), **streams, **options)


def log_of(name):
    return (WORK / f"{name}.log").read_text()


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def succeeds(*command):
    time.sleep(0.2)
    return run(*command, check=False).returncode == 0


def install():
    """Puts xsched and the job where any user finds them, as an installation would."""
    for folder in (Path(sys.base_prefix).resolve(), ROOT):
        _open_way_to(folder)
    os.symlink(XSCHED, "/usr/local/bin/xsched")
    run("cc", "-O2", "-o", JOB, Path(__file__).with_name("job.c"), "-lOpenCL")
    run("useradd", "--system", "--user-group", "xsched")


def _open_way_to(folder):
    """Lets other users reach a Python or a checkout in root's home, in the box alone."""
    closed = next((path for path in folder.parents if not path.stat().st_mode & 1), None)
    if closed:
        (aside := Path("/run/aside", folder.name)).mkdir(parents=True)
        run("mount", "--bind", folder, aside)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", closed)
        folder.mkdir(parents=True)
        run("mount", "--bind", aside, folder)


def old_root():
    """The files of an image with glibc 2.28, PoCL and the job, and nothing of xsched's."""
    root, old = WORK / "old-root", ENGINES / "old"
    (sysroot,) = old.glob("*-conda-linux-gnu/sysroot")
    shutil.copytree(sysroot / "lib64", root / "lib64", symlinks=True)
    (root / "lib").symlink_to("lib64")
    shutil.copytree(old / "lib" / "pocl", root / "lib64" / "pocl")
    wanted = [old / "lib" / name for name in ("libpocl.so.2", "libOpenCL.so.1")]
    needed = re.findall(rf"=> ({old}\S+)", run("ldd", *wanted).stdout)
    for library in {*wanted, *map(Path, needed)}:
        shutil.copy(library, root / "lib64")
    write(root / "etc/OpenCL/vendors/pocl.icd", "/lib64/libpocl.so.2")
    (root / "tmp").mkdir()
    (root / "tmp").chmod(0o1777)
    shutil.copy("/usr/bin/busybox", root)
    against_old = [
        "-DNO_COMPILER",
        f"--sysroot={sysroot}",
        f"-B{sysroot}/usr/lib64",
        f"-L{sysroot}/usr/lib64",
    ]
    loader = ["-idirafter", "/usr/include", wanted[1], "-Wl,--allow-shlib-undefined"]
    run("cc", "-O2", "-o", root / "job", Path(__file__).with_name("job.c"), *against_old, *loader)
    return root


def image(root, name, command, variables=()):
    """Packs a folder as `docker save` would, and returns the archive."""
    layer, archive = WORK / "layer.tar", WORK / f"{root.name}.tar"
    run("tar", "-C", root, "-cf", layer, ".")
    with open(layer, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    machine = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
    settings = {
        "architecture": machine,
        "os": "linux",
        "config": {"Cmd": command, "Env": [*FOR_POCL, *variables]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    write(WORK / "image.json", json.dumps(settings))
    contents = [{"Config": "image.json", "RepoTags": [name], "Layers": [layer.name]}]
    write(WORK / "manifest.json", json.dumps(contents))
    with tarfile.open(archive, "w") as packed:
        for part in ("image.json", "manifest.json", layer.name):
            packed.add(WORK / part, part)
    layer.unlink()
    return archive


class Watcher:
    """Looks at jobs through `xsched list`, by the key of it that has their names."""

    def __init__(self, key, prefix=()):
        self._key, self._prefix = key, prefix

    def xsched(self, *arguments, **options):
        return run(*self._prefix, "xsched", *arguments, **options)

    def jobs(self):
        result = self.xsched("list", "--json", check=False)
        jobs = {}
        for row in json.loads(result.stdout) if result.returncode == 0 else ():
            jobs.setdefault(row[self._key], []).append(row)
        return jobs

    def job(self, name, **expected):
        """Waits until both workers of the job are at work, and returns their rows."""
        seen = []

        def find():
            seen[:] = self.jobs().get(name, [])
            is_so = all(expected.items() <= row.items() and row["busy_us"] for row in seen)
            return len(seen) == 2 and is_so

        try:
            wait_until(find, f"{name} with {expected}", timeout=90)
        except AssertionError as error:
            raise AssertionError(f"{error}; there are {self.jobs()}") from None
        assert len({row["job_id"] for row in seen}) == 1
        return seen

    def progress(self, *names, seconds=2):
        """The commands that each job completes meanwhile."""

        def done():
            jobs = self.jobs()
            return [sum(row["commands_completed"] for row in jobs[name]) for name in names]

        before = done()
        time.sleep(seconds)
        return [after - earlier for after, earlier in zip(done(), before, strict=True)]

    def expect_shares(self, major, minor):
        """75 to 25, by the work that gets done. benchmarks/jobs.py has the exact figure."""
        parts = []

        def is_near():
            more, less = self.progress(major, minor)
            parts.append(round(100 * more / max(more + less, 1)))
            return 65 <= parts[-1] <= 85

        assert any(is_near() for _ in range(10)), parts

    def expect_first(self, urgent, *others):
        def is_ahead():
            its, *theirs = self.progress(urgent, *others, seconds=1)
            return its > 10 * sum(theirs)

        assert any(is_ahead() for _ in range(10))
