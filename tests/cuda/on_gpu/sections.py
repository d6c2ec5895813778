"""Runs each section of a client by itself, so that one that cannot run here loses no other."""

import hashlib
import os
import traceback

DEVICE = os.environ.get("TORCHTASK_DEVICE", "cuda")  # PyTorch's


def outcome(function):
    """Gives what the function returns, or a line for what it raises."""
    try:
        return function()
    except Exception as error:
        traceback.print_exc()
        return " ".join(f"raised {error!r}".split())[:200]


def section(function):
    """Runs the function at once, and prints its name and its outcome."""
    print(f"{function.__name__}: {outcome(function)}", flush=True)


def digest(*arrays):
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def digest_tensors(*tensors):
    return digest(*(tensor.detach().float().cpu().numpy() for tensor in tensors))
