"""What tests of every part share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.forked_server import ForkedServer

ROOT = Path(__file__).parents[1]
XSCHED = str(Path(sys.executable).with_name("xsched"))


def ending_of(process):
    if process.returncode < 0:
        return f"was killed by signal {-process.returncode}"
    return f"exited with status {process.returncode}"


def run(*command, check=True, timeout=200, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options
    )
    assert not check or result.returncode == 0, (
        f"{command} {ending_of(result)}:\n{result.stdout}\n{result.stderr}"
    )
    return result


def xsched(*arguments, **options):
    return run(XSCHED, *arguments, **options)


def wait_until(condition, what="the condition", timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.005)
    return value


class Server:
    """A real server process on a socket of its own."""

    def __init__(self, socket):
        self.socket = socket
        self.process = None

    def start(self, *options, command=None):
        """With a `command` or a PYTHONPATH, it is started afresh, as a user would start it."""
        from xsched._server.client import is_listening

        if command or "PYTHONPATH" in os.environ:
            self.process = subprocess.Popen([*(command or [XSCHED]), "server", *options])
        else:
            self.process = ForkedServer(options)
        wait_until(lambda: is_listening(self.socket), "the server to listen")

    def kill(self):
        """Removes its socket too, so that running programs start no server in its place."""
        self.process.kill()
        self.process.wait()
        self.socket.unlink(missing_ok=True)

    def request(self, op, **fields):
        from xsched._server.client import request

        return request(op, self.socket, **fields)

    def queues(self, pid=None):
        return [queue for queue in self.request("list")["queues"] if pid in (None, queue["pid"])]

    def queue_of(self, process, **expected):
        """Waits until the process has a queue whose fields are as expected."""

        def find():
            return next(
                (q for q in self.queues(process.pid) if expected.items() <= q.items()), None
            )

        return wait_until(find, f"a queue of {process.args} with {json.dumps(expected)}")
