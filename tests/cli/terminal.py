"""A program on a real pseudo-terminal, and the screen that a user would see."""

import contextlib
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pyte

UP, DOWN = "\x1b[A", "\x1b[B"


class Terminal:
    def __init__(self, *command, columns=120, lines=40, **options):
        self._ours, self._theirs = pty.openpty()
        self.screen, self.output = pyte.Screen(columns, lines), b""
        # A shell may ask the terminal what it is, and wait for the answer.
        self.screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self.screen)
        self.resize(columns, lines)
        self.first_mode = self.mode
        unwanted = ("COLUMNS", "LINES", "NO_COLOR")
        environment = {k: v for k, v in options.pop("env", os.environ).items() if k not in unwanted}
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            **dict.fromkeys(["stdin", "stdout", "stderr"], self._theirs),
            env=environment | {"TERM": "xterm", "LC_ALL": "C.UTF-8"},
            **options,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def mode(self):
        return termios.tcgetattr(self._theirs)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    @property
    def highlighted(self):
        lines = enumerate(self.screen.display)
        return "\n".join(line for y, line in lines if self.screen.buffer[y][0].reverse)

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        fcntl.ioctl(self._ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def read(self, seconds=0.02):
        """Until the program has been silent for so long."""
        with contextlib.suppress(OSError):
            while select.select([self._ours], [], [], seconds)[0]:
                chunk = os.read(self._ours, 1 << 16)
                self.output += chunk
                self._stream.feed(chunk)

    def expect(self, pattern, part="text", timeout=60):
        deadline = time.monotonic() + timeout
        while not (found := re.search(pattern, getattr(self, part), re.MULTILINE)):
            assert time.monotonic() < deadline, f"no {pattern!r} on the screen:\n{self.text}"
            self.read()
        return found

    def status(self):
        deadline = time.monotonic() + 60
        while self.process.poll() is None:
            assert time.monotonic() < deadline, f"it is still running:\n{self.text}"
            self.read()
        self.read()
        return self.process.returncode
