"""Evaluates C++ expressions on a simulated core, and defines the modes in exact arithmetic."""

import math
import string
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16
from xsched_npu_sim.aie.dialects.aie import AIEDevice
from xsched_npu_sim.aie.iron import ExternalFunction

from tests.npu.support import array, one_core, simulate

AIE2, AIE2P = AIEDevice.npu1_1col, AIEDevice.npu2_1col
_RESULT_BYTES = 8192


def _nearest(preference):
    return lambda x: min(math.floor(x), math.ceil(x), key=lambda n: (abs(n - x), preference(n)))


ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "symmetric_floor": math.trunc,
    "symmetric_ceil": lambda x: math.ceil(x) if x > 0 else math.floor(x),
    "negative_inf": _nearest(lambda n: n),
    "positive_inf": _nearest(lambda n: -n),
    "symmetric_zero": _nearest(abs),
    "symmetric_inf": _nearest(lambda n: -abs(n)),
    "conv_even": _nearest(lambda n: n % 2),
    "conv_odd": _nearest(lambda n: 1 - n % 2),
}


def exact(values):
    """Python's integers, which never overflow."""
    return np.asarray(values).astype(object)


def wrap(values, dtype):
    return np.asarray(exact(values) % 2**64).astype(np.uint64).astype(dtype)


class Mode(NamedTuple):
    rounding: str = "floor"
    saturation: str = "none"

    def narrow(self, values, dtype, shift=0):
        """Divides integers by 2 ** shift, rounds, and saturates or wraps."""
        rule, limits = ROUNDINGS[self.rounding], np.iinfo(dtype)
        whole = np.frompyfunc(lambda n: rule(n / Fraction(2) ** shift), 1, 1)(exact(values))
        if self.saturation != "none":
            low = max(limits.min, -limits.max) if self.saturation == "symmetric" else limits.min
            whole = np.frompyfunc(lambda n: min(max(n, low), limits.max), 1, 1)(whole)
        return wrap(whole, dtype)

    def bfloat16(self, values):
        """Rounds to eight significant bits."""
        fractions, exponents = np.frexp(np.asarray(values, float))
        digits = np.vectorize(ROUNDINGS[self.rounding])(fractions * 256)
        return np.ldexp(digits, exponents - 8).astype(bfloat16)


EVERY_MODE = [Mode(r, s) for r in ROUNDINGS for s in ("none", "saturate", "symmetric")]
_SOURCE = string.Template("""
$prelude
using namespace aie;
extern "C" void evaluate(uint8 *in, uint8 *out) {
    $operands
    std::pair<rounding_mode, saturation_mode> modes[] = {$modes};
    uint8 *next = out + 4;
    auto put = [&](const auto &value) {
        memcpy(next, &value, sizeof value);
        next += sizeof value;
    };
    for (auto [rounding, saturation] : modes) {
        set_rounding(rounding);
        set_saturation(saturation);
        switch (*in) { $cases }
    }
    *(int32 *)out = next - out;
}
""")


def _declaration(name, values, offset):
    """`x` is a vector and `x_at` its address. A last axis of two makes the lanes complex."""
    lane = "c" * (values.shape[1:] == (2,)) + values.dtype.name.replace("float32", "float")
    return (
        f"auto *{name}_at = ({lane} *)(in + {offset}); auto {name} = "
        f"load_v<{values.nbytes} / sizeof({lane})>({name}_at);"
    )


class Evaluator:
    """Compiles the expressions once. Each is then run in a fresh design, in each of the modes."""

    def __init__(self, expressions, operands, kind=AIE2, modes=None, prelude="", flags=()):
        self._expressions, self._modes = list(expressions), modes or [Mode()]
        self._input, declarations = bytearray(64), []
        for name, values in operands.items():
            declarations.append(_declaration(name, values, len(self._input)))
            self._input += values.tobytes() + bytes(-values.nbytes % 64)
        source = _SOURCE.substitute(
            prelude=prelude,
            operands="\n".join(declarations),
            modes=",".join(f"{{rounding_mode::{r}, saturation_mode::{s}}}" for r, s in self._modes),
            cases="".join(f"\ncase {n}: put({e}); break;" for n, e in enumerate(self._expressions)),
        )
        types = [array(size, dtype=np.uint8) for size in (len(self._input), _RESULT_BYTES)]
        kernel = ExternalFunction(
            "evaluate", source_string=source, arg_types=types, compile_flags=flags
        )
        self._built = one_core(kernel, *types, kind=kind)

    def run(self, expression):
        """Gives the bytes of the value, a row for each mode, and the warnings."""
        given, result = np.array(self._input, np.uint8), np.zeros(_RESULT_BYTES, np.uint8)
        given[0] = self._expressions.index(expression)
        warnings = simulate(self._built, given, result).controller.warnings
        return result[4 : result.view(np.int32)[0]].reshape(len(self._modes), -1), warnings


def check(expected, operands, kind=AIE2, modes=None, warns=None, **build):
    """Checks each expression bit for bit against an array, or a function of the mode.

    An expression must give no warning, unless `warns` has a piece of it and of its one warning.
    """
    evaluator = Evaluator(expected, operands, kind, modes, **build)
    for expression, want in expected.items():
        rows, warnings = evaluator.run(expression)
        for mode, row in zip(modes or [Mode()], rows, strict=True):
            right = np.ravel(want(mode) if callable(want) else want)
            np.testing.assert_array_equal(row.view(right.dtype), right, f"{expression} in {mode}")
        due = [text for piece, text in (warns or {}).items() if piece in expression]
        assert len(warnings) == len(due), (expression, warnings)
        assert all(map(str.__contains__, warnings, due)), (expression, warnings)
