"""IRON's tensors. Each is a NumPy array, which a run copies to the device and back."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xsched_npu_sim._design import DTYPES
from xsched_npu_sim._errors import NpuError

__all__ = [
    "NpuTensor",
    "Tensor",
    "arange",
    "ceildiv",
    "full",
    "ones",
    "rand",
    "randint",
    "tensor",
    "zeros",
    "zeros_like",
]


class Tensor:
    """A tuple is a shape, and anything else is the data."""

    def __init__(self, shape_or_data: Any, dtype: Any = np.uint32, device: str = "npu") -> None:
        is_shape = isinstance(shape_or_data, tuple)
        self.data: NDArray[Any] = (
            np.zeros(shape_or_data, dtype)
            if is_shape
            else np.array(shape_or_data, dtype, order="C")
        )
        self.dtype = dtype
        self.shape: tuple[int, ...] = self.data.shape
        self.size, self.nbytes, self.element_size = (
            self.data.size,
            self.data.nbytes,
            self.data.itemsize,
        )
        self.to(device)

    def to(self, target_device: str) -> Tensor:
        if target_device not in ("cpu", "npu"):
            raise NpuError(f"a tensor's device is cpu or npu, not {target_device!r}")
        self.device = target_device
        return self

    def numpy(self) -> NDArray[Any]:
        return self.data

    def mutate(self) -> contextlib.AbstractContextManager[NDArray[Any]]:
        """Lend the array to a `with` block that changes it."""
        return contextlib.nullcontext(self.data)

    overwrite = mutate

    def to_torch(self) -> Any:
        """Return a PyTorch tensor that shares the memory."""
        import torch

        if self.data.dtype.name == "bfloat16":  # NumPy and PyTorch each have their own
            return torch.from_numpy(self.data.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(self.data)

    torch_view = to_torch

    @classmethod
    def from_torch(cls, torch_tensor: Any, device: str | None = None) -> Tensor:
        dtype = DTYPES[str(torch_tensor.dtype).removeprefix("torch.")]
        values = torch_tensor.detach().cpu()
        return cls(
            np.asarray(values.float() if dtype.name == "bfloat16" else values),
            dtype,
            device or "npu",
        )

    def numel(self) -> int:
        return self.size

    def fill_(self, value: Any) -> None:
        self.data.fill(value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self.data.astype(dtype or self.data.dtype, copy=bool(copy))

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[index] = value

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"tensor({np.array2string(self.data, separator=',')}, device={self.device!r})"


tensor = NpuTensor = Tensor


def ceildiv(a: int, b: int) -> int:
    return -(-a // b)


def _made(values: NDArray[Any], out: Tensor | None, dtype: Any, device: str | None) -> Tensor:
    if out is None:
        return Tensor(values, dtype, device or "npu")
    if out.shape != values.shape:
        raise NpuError(f"`out` has the shape {out.shape}, not {values.shape}")
    out[...] = values
    return out


def _shape(size: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(size[0]) if len(size) == 1 and isinstance(size[0], tuple | list) else size


def zeros(
    *size: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None
) -> Tensor:
    return _made(np.zeros(_shape(size), np.uint8), out, dtype or np.float32, device)


def ones(
    *size: Any, out: Tensor | None = None, dtype: Any = None, device: str | None = None
) -> Tensor:
    return _made(np.ones(_shape(size), np.uint8), out, dtype or np.float32, device)


def full(
    size: Any,
    fill_value: Any,
    *,
    out: Tensor | None = None,
    dtype: Any = None,
    device: str | None = None,
) -> Tensor:
    dtype = dtype or np.float32
    return _made(np.full(size, fill_value, dtype), out, dtype, device)


def zeros_like(other: Tensor, dtype: Any = None, device: str | None = None) -> Tensor:
    return zeros(other.shape, dtype=dtype or other.dtype, device=device or other.device)


def rand(
    *size: Any,
    out: Tensor | None = None,
    dtype: Any = None,
    device: str | None = None,
    generator: Any = None,
) -> Tensor:
    dtype = dtype or np.float32
    below_one = np.nextafter(*np.array([1, 0], dtype))
    values = (generator or np.random).random(_shape(size))
    return _made(np.minimum(values, float(below_one)), out, dtype, device)


def randint(
    low: int,
    high: int,
    size: Any,
    *,
    out: Tensor | None = None,
    dtype: Any = None,
    device: str | None = None,
    generator: Any = None,
) -> Tensor:
    dtype = dtype or np.int64
    if generator:
        return _made(generator.integers(low, high, size, dtype), out, dtype, device)
    return _made(np.random.randint(low, high, size, np.int64), out, dtype, device)


def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    shape: Any = None,
    out: Tensor | None = None,
    dtype: Any = None,
    device: str | None = None,
) -> Tensor:
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    values = values if shape is None else values.reshape(shape)
    return _made(
        values, out, dtype or (np.float32 if values.dtype.kind == "f" else np.int64), device
    )
