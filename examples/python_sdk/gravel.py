"""A toy SDK for the porting guide. It stands for a maker's module, and knows nothing of xsched."""

import time


class Model:
    def __init__(self, card: int = 0) -> None:
        self.card = card

    def run(self, number: int) -> int:
        """Cubes the number, which takes the card 10 ms."""
        time.sleep(0.010)
        return number**3
