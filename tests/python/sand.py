"""A toy SDK, with a function of each shape that a plugin can describe."""

import os
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

__version__ = os.environ.get("SAND_VERSION", "3.1.0")
warnings.warn("sand is old", FutureWarning, stacklevel=2) if os.environ.get("SAND_WARNS") else None
device_thread = ThreadPoolExecutor(1)


def run_on(card, work):
    return work()


class Model:
    def __init__(self, card=0):
        self.card, self.job = card, None

    @classmethod
    def load(cls, *, card):
        return cls(card)

    def run(self, work=lambda: None):
        """Does the work."""
        return work()

    def deprecated(self):
        warnings.warn("use run", UserWarning, stacklevel=2)

    def start(self, work):
        self.job = device_thread.submit(work)

    def wait(self):
        return self.job.result()

    def submit(self, inputs, callback):
        """Calls back with what each input returns, and an error."""
        if not inputs:
            raise ValueError("no inputs")
        inputs = list(inputs)
        device_thread.submit(lambda: callback([work() for work in inputs], None))

    def forget(self, callback):
        threading.Thread(target=lambda: callback).start()


if os.environ.get("SAND_LACKS"):
    del Model.start
