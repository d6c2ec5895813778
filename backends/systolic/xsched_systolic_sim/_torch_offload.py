"""Takes over the products of PyTorch code, and records what ran where.

They are caught as ATen operators, where Linear, matmul, einsum and attention have all become a few
kinds, and shapes are concrete.
"""

from __future__ import annotations

import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from xsched_systolic_sim._accelerator import Accelerator
from xsched_systolic_sim._array import Counters
from xsched_systolic_sim._errors import SystolicError
from xsched_systolic_sim._quantize import Floats

aten = torch.ops.aten
Tensor = Any
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_CPU = torch._C.DispatchKey.CPU
_FUSED = (aten._transformer_encoder_layer_fwd.default, aten._native_multi_head_attention.default)
_REPORTED_AS = {
    "_scaled_dot_product_flash_attention_for_cpu": "attention",
    "mkldnn_rnn_layer": "lstm",
}
_this_thread = threading.local()


@dataclass
class Report:
    """What ran where. `print` it for a summary."""

    array: Counter[str] = field(default_factory=Counter)
    """Calls by operator. Their products ran on the array, and any bias or softmax on the host."""
    host: Counter[str] = field(default_factory=Counter)
    """Calls by operator, without those that only make a view."""
    counters: Counters = field(default_factory=Counters)

    def __str__(self) -> str:
        def listed(calls: Counter[str]) -> str:
            return ", ".join(f"{count} {name}" for name, count in calls.most_common()) or "nothing"

        cost = self.counters
        return (
            f"on the array: {listed(self.array)}\n"
            f"on the host: {listed(self.host)}\n"
            f"{cost.cycles:,} cycles, {cost.operations:,} operations, "
            f"{cost.dram_read_bytes + cost.dram_write_bytes:,} DRAM bytes, "
            f"{cost.link_bytes:,} host-link bytes in {cost.link_cycles:,} cycles"
        )


_open_reports: dict[int, Report] = {}


@contextmanager
def report() -> Iterator[Report]:
    """Record what compiled models do inside this block, in any thread."""
    record = Report()
    _open_reports[id(record)] = record
    try:
        yield record
    finally:
        del _open_reports[id(record)]


def _numpy(tensor: Tensor) -> Floats:
    wide = tensor if tensor.dtype == torch.float64 else tensor.float()
    values: Floats = wide.numpy(force=True)
    return values


def _fits(tensor: Tensor) -> bool:
    is_plain = tensor.device.type == "cpu" and tensor.layout == torch.strided
    return bool(is_plain and not tensor.is_nested and tensor.is_floating_point() and tensor.numel())


def _kernel_to_enter(operator: Any) -> Any:
    """The dispatch key of a kernel that works by calling other operators, if it has one.

    Under inference_mode, linear and its like arrive whole. So do PyTorch's fused layers.
    """
    if operator in _FUSED:
        return _CPU
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    is_composite = operator.namespace == "aten" and has_kernel(_COMPOSITE) and not has_kernel(_CPU)
    return _COMPOSITE if is_composite else None


def _is_in_backward_pass() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def _scaled_sum(addend: Tensor, product: Tensor, beta: float, alpha: float) -> Tensor:
    product = product if alpha == 1 else product * alpha
    return product.add_(addend, alpha=beta) if beta else product


class _Offload(TorchDispatchMode):  # type: ignore[misc]
    """One call of a model. A handler returns NotImplemented to leave a call to the host."""

    supports_higher_order_operators = True

    def __init__(self, accelerator: Accelerator) -> None:
        super().__init__()
        self.record = Report()
        self.accelerator = accelerator
        self._parameters: set[int] = set()  # the addresses of those seen so far
        self._handlers: dict[object, Callable[..., Any]] = {
            aten.mm.default: self._matmul,
            aten.bmm.default: self._matmul,
            aten.bmm.out: self._matmul_into,
            aten.mv.default: self._mv,
            aten.dot.default: self._dot,
            aten.addmm.default: self._addmm,
            aten.baddbmm.default: self._addmm,
            aten._addmm_activation.default: self._addmm_activation,
            aten.addmv.default: self._addmv,
            aten.convolution.default: self._convolution,
            aten._scaled_dot_product_flash_attention_for_cpu.default: self._attention,
            aten.mkldnn_rnn_layer.default: self._lstm,
        }

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Let torch.compile trace as usual while this mode is on."""
        return True

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # A model that another one calls has its own mode, and the backward pass is the host's.
        if getattr(_this_thread, "offload", None) is not self or _is_in_backward_pass():
            return operator(*args, **kwargs)
        if isinstance(operator, torch._ops.HigherOrderOperator):  # such as torch.cond
            self.record.host[operator.name()] += 1
            return operator(*args, **kwargs)
        name = operator.overloadpacket.__name__
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        for tensor in tensors:
            if isinstance(tensor, torch.nn.Parameter) and _fits(tensor):
                self._parameters.add(tensor.untyped_storage().data_ptr())
        if operator in self._handlers:
            if all(map(_fits, tensors)) and len({tensor.dtype for tensor in tensors}) == 1:
                result = self._handlers[operator](*args, **kwargs)
                if result is not NotImplemented:
                    self.record.array[_REPORTED_AS.get(name, name)] += 1
                    return result
        elif kernel := _kernel_to_enter(operator):
            with self:
                return operator._op_dk(kernel, *args, **kwargs)
        if not operator.is_view and name != "_unsafe_view":
            self.record.host[name] += 1
        return operator(*args, **kwargs)

    def _is_parameter(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self._parameters

    def _matmul(self, a: Tensor, b: Tensor) -> Tensor:
        if self._is_parameter(a) and not self._is_parameter(b):
            return self._matmul(b.mT, a.mT).mT.contiguous()
        keep = self._is_parameter(b) and b.element_size() >= 4  # others reach us as new copies
        product = self.accelerator.matmul(_numpy(a), _numpy(b), keep_b=keep)
        return torch.from_numpy(product).to(a.dtype).contiguous()

    def _matmul_into(self, a: Tensor, b: Tensor, *, out: Tensor) -> Tensor:
        product = self._matmul(a, b)
        return out.resize_(product.shape).copy_(product)

    def _mv(self, matrix: Tensor, vector: Tensor) -> Tensor:
        return self._matmul(matrix, vector[:, None]).flatten()

    def _dot(self, a: Tensor, b: Tensor) -> Tensor:
        return self._mv(a[None], b).reshape(())

    def _addmm(self, c: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
        return _scaled_sum(c, self._matmul(a, b), beta, alpha)

    def _addmm_activation(self, *args: Tensor, use_gelu: bool = False, **scales: float) -> Tensor:
        activation = aten.gelu if use_gelu else aten.relu
        self.record.host[activation.__name__] += 1
        return activation(self._addmm(*args, **scales))

    def _addmv(self, c: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
        return _scaled_sum(c, self._mv(a, b), beta, alpha)

    def _convolution(self, images: Tensor, filters: Tensor, bias: Tensor, *options: Any) -> Tensor:
        stride, padding, dilation, transposed, _, groups = options
        if transposed or images.ndim > 4:
            return NotImplemented
        if images.ndim == 3:
            options = ([1, *stride], [0, *padding], [1, *dilation], False, None, groups)
            return self._convolution(images[:, :, None], filters[:, :, None], bias, *options)[
                :, :, 0
            ]
        product = self.accelerator.conv2d(
            _numpy(images),
            _numpy(filters),
            stride=stride,
            padding=padding,
            dilation=dilation,
            groups=groups,
            keep_filters=self._is_parameter(filters) and filters.element_size() >= 4,
        )
        result = torch.from_numpy(product).to(images.dtype)
        if bias is not None:
            result += bias[:, None, None]
        # The graph's views were traced with the memory layout that PyTorch would give.
        layouts = {torch._prims_common.suggest_memory_format(t) for t in (images, filters)}
        last = torch.channels_last in layouts
        return result.contiguous(
            memory_format=torch.channels_last if last else torch.contiguous_format
        )

    def _lstm(self, *args: Any) -> tuple[Tensor, ...]:
        """Run one direction of one layer. Other recurrent layers arrive as plain products."""
        x, input_weights, state_weights, input_bias, state_bias, h, c, reverse = args[:8]
        has_biases = args[12]
        from_inputs = self._matmul(x, input_weights.T)
        if has_biases:
            from_inputs += input_bias + state_bias
        outputs = x.new_empty(*x.shape[:2], h.shape[-1])
        for step in reversed(range(len(x))) if reverse else range(len(x)):
            gates = from_inputs[step] + self._matmul(h, state_weights.T)
            admit, keep, candidate, emit = gates.chunk(4, -1)
            c = keep.sigmoid() * c + admit.sigmoid() * candidate.tanh()
            outputs[step] = h = emit.sigmoid() * c.tanh()
        self.record.host["lstm gates"] += 1
        # Only PyTorch's own kernel can fill the workspace of its backward pass.
        workspace = aten.mkldnn_rnn_layer(*args)[3] if torch.is_grad_enabled() else None
        return outputs, h, c, workspace

    def _attention(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        dropout: float = 0.0,
        is_causal: bool = False,
        *,
        attn_mask: Tensor = None,
        scale: float | None = None,
    ) -> Any:
        if dropout:
            return NotImplemented
        sharing = query.shape[1] // key.shape[1]  # query heads for each key head
        key, value = (tensor.repeat_interleave(sharing, 1) for tensor in (key, value))
        scores = self._matmul(query, key.mT).to(torch.promote_types(query.dtype, torch.float32))
        scores *= 1 / math.sqrt(query.shape[-1]) if scale is None else scale
        if attn_mask is not None:
            scores += attn_mask
        if is_causal:
            scores.masked_fill_(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
        self.record.host["softmax"] += 1
        weights = aten._safe_softmax(scores, -1).to(query.dtype)
        output = torch.empty_like(query).copy_(self._matmul(weights, value))
        # The backward pass needs the second result, laid out as PyTorch's own kernel has it.
        totals = scores.logsumexp(-1).nan_to_num_(neginf=0)
        return output, totals.mT.contiguous().mT


@contextmanager
def offloading(accelerator: Accelerator) -> Iterator[None]:
    """Run this thread's products on the accelerator, and add the block to the open reports."""
    outer = getattr(_this_thread, "offload", None)
    if outer and outer.accelerator is accelerator:
        yield
        return
    before = accelerator.queue.stats()
    _this_thread.offload = offload = _Offload(accelerator)
    try:
        with offload:
            yield
    finally:
        _this_thread.offload = outer
        for record in list(_open_reports.values()):
            record.array += offload.record.array
            record.host += offload.record.host
            with suppress(SystolicError):  # the call itself reports a device that died
                record.counters += accelerator.queue.stats() - before
