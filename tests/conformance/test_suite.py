"""The suite must fail a platform that is wrong."""

import sys

import pytest

from tests.support import run

PLATFORM = """
import concurrent.futures, time
from xsched import HwCommand, HwQueue
from xsched.conformance import Conformance, Rig

class Queue(HwQueue):
    device = "thread"
    max_supported_level = 2
    def __init__(self):
        self.worker, self.log = concurrent.futures.ThreadPoolExecutor(1), []
    def synchronize(self):
        self.worker.submit(int).result()
    def deactivate(self):
        pass
    def reactivate(self):
        pass

class Command(HwCommand):
    def __init__(self, queue, number, seconds):
        self.queue, self.number, self.seconds = queue, number, seconds
    def enqueue(self):
        self.queue.worker.submit(time.sleep, self.seconds)
        for _ in range(2 if self.number == 7 else 1):
            self.queue.worker.submit(self.queue.log.append, self.number)

class FaultyRig(Rig):
    def open(self):
        self.queue = Queue()
        return self.queue
    def command(self, number):
        return Command(self.queue, number, 0)
    def long_command(self, number, level):
        return Command(self.queue, number, 0.1)
    def history(self):
        return list(self.queue.log)

class TestFaulty(Conformance):
    rig = FaultyRig
"""


@pytest.mark.parametrize(
    ("check", "complaint"),
    [("in_order", "6, 7, 7, 8"), ("stops_running_work", "Level 2 did not stop a command")],
)
@pytest.mark.long
def test_a_faulty_platform_fails(tmp_path, check, complaint):
    (tmp_path / "test_faulty.py").write_text(PLATFORM)
    result = run(sys.executable, "-m", "pytest", "-k", check, cwd=tmp_path, check=False)
    assert complaint in result.stdout
    assert "1 failed" in result.stdout
