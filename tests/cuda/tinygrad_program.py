"""tinygrad: copies, kernels, and the graph of its JIT. The stand-in computes none of it."""

from tinygrad import Tensor, TinyJit


@TinyJit
def layers(x):
    return ((x + 1).contiguous().realize() * x).realize()


inputs = Tensor([1.0, 2.0, 3.0]).realize()
print(inputs.tolist())
for _ in range(10):
    result = layers(inputs)
print(len(result.tolist()))
