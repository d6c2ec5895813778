"""Real programs on real drivers, which do what a test tells them. See tenant/main.c."""

import contextlib
import functools
import os
import select
import subprocess
import tempfile
from pathlib import Path

from tests.support import XSCHED, run, wait_until
from xsched._plugins import registry

SOURCES = Path(__file__).with_name("tenant")
PLATFORMS = ["opencl", "systolic"]


@functools.cache
def _folder():
    folder = tempfile.TemporaryDirectory(prefix="xs-tenant-")
    Path(folder.name).chmod(0o755)
    return folder


@functools.cache
def build(platform):
    plugin = registry.platforms()[platform]
    program = Path(_folder().name, f"{platform}-tenant")
    sources = [SOURCES / "main.c", SOURCES / f"{platform}.c"]
    flags = [*plugin.compile_flags(), *plugin.link_flags()]
    run("cc", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", program, *sources, *flags)
    return program


class Tenant:
    def __init__(self, command, **options):
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self.process = subprocess.Popen(list(map(str, command)), bufsize=0, **pipes, **options)
        self.pid, self.args = self.process.pid, self.process.args

    @classmethod
    def scheduled(cls, platform, *flags, variant=0, prefix=(), under=(), **options):
        command = [*prefix, XSCHED, "run", "--platform", platform, *flags, "--"]
        return cls([*command, *under, build(platform), variant], **options)

    @property
    def errors(self):
        return os.pread(self._errors.fileno(), 1 << 16, 0).decode(errors="replace")

    def tell(self, act):
        self.process.stdin.write(f"{act}\n".encode())

    def has_answered(self, timeout=0):
        return bool(select.select([self.process.stdout], [], [], timeout)[0])

    def answer(self, timeout=100):
        assert self.has_answered(timeout), f"{self.args} is silent. {self.errors}"
        return self.process.stdout.readline().decode().strip()

    def expect(self, expected="right"):
        answer = self.answer()
        assert answer == expected, f"{self.args} said {answer!r}. {self.errors}"
        return self

    def do(self, act):
        self.tell(act)
        return self.expect()

    def ask(self, act):
        self.tell(act)
        return self.answer()

    def rest(self):
        """Ends `busy` or `paced`, and checks all that they computed."""
        self.tell("step")
        self.expect().expect()

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(100) == 0, self.errors

    def kill(self):
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()
        self._errors.close()


@contextlib.contextmanager
def crowd():
    """Gives a function that starts a tenant. All are ended afterwards."""
    with contextlib.ExitStack() as stack:

        def start(platform, *flags, wait=True, wrapped=True, **options):
            if wrapped:
                tenant = Tenant.scheduled(platform, *flags, **options)
            else:
                tenant = Tenant([*options.pop("prefix", ()), build(platform)], **options)
            stack.callback(tenant.kill)
            return tenant.expect("ready") if wait else tenant

        yield start


def hog(server, tenant):
    tenant.do("hog")
    server.queue_of(tenant, state="running")
    return tenant


def hold(server, tenant, act="batch"):
    """Gives the tenant work, and waits until the scheduler has held it back."""

    def preemptions():
        return sum(queue["preemptions"] for queue in server.queues(tenant.pid))

    before = preemptions()
    tenant.tell(act)
    wait_until(lambda: preemptions() > before or tenant.has_answered(), "the tenant to be held")
    assert not tenant.has_answered(0.05), "the tenant was not held"
    return tenant
