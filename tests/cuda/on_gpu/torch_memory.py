"""Prints the MiB that PyTorch is told of, and those that it can allocate, twice over."""

import torch
from sections import section

MIB, PIECE_MIB, MOST_PIECES = 1 << 20, 64, 32


def fill():
    pieces = []
    try:
        while len(pieces) < MOST_PIECES:
            pieces.append(torch.zeros(PIECE_MIB * MIB, dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError:
        pass
    return len(pieces) * PIECE_MIB


@section
def size():
    return torch.cuda.mem_get_info()[1] // MIB


@section
def allocated():
    return fill()


@section
def allocated_again():
    torch.cuda.empty_cache()
    return fill()
