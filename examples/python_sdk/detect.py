"""usage: python detect.py NAME COUNT"""

import sys
import time

import gravel

name, count = sys.argv[1], int(sys.argv[2])
model, start = gravel.Model(), time.monotonic()
right = sum(model.run(number) == number**3 for number in range(count))
print(f"{name}: {right} right cubes in {time.monotonic() - start:.2f} s")
