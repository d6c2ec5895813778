"""Starts servers by forking one interpreter that has imported them, which is ten times quicker."""

import atexit
import functools
import json
import os
import signal
import subprocess
import sys
import time


@functools.cache
def _parent():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    parent = subprocess.Popen([sys.executable, "-P", __file__], **pipes)
    atexit.register(parent.communicate)
    return parent


def _ask(**question):
    print(json.dumps(question), file=_parent().stdin, flush=True)
    return json.loads(_parent().stdout.readline())


class ForkedServer:
    """As much of Popen as tests use of `xsched server OPTIONS`."""

    def __init__(self, options):
        self.pid = _ask(options=list(map(str, options)), environment=dict(os.environ))
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask(pid=self.pid)
        return self.returncode

    def wait(self, timeout=200):
        deadline = time.monotonic() + timeout
        while self.poll() is None:
            assert time.monotonic() < deadline, "the server does not end"
            time.sleep(0.002)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _answer_questions():
    import xsched._server.server  # noqa: F401
    from xsched._cli.main import main
    from xsched._plugins import registry

    registry.policies()
    for line in sys.stdin:
        question = json.loads(line)
        if "pid" in question:
            ended, status = os.waitpid(question["pid"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            os.environ.clear()
            os.environ.update(question["environment"])
            sys.exit(main(["server", *question["options"]]))
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _answer_questions()
