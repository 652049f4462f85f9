"""How exact the reference can be made, and how closely a function must follow it in each dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from typing import NamedTuple

import numpy as np

from ....model.formats import FLOAT32, FORMATS, Array, Format
from ....worker.wire import Outcome
from .sides import Arrays, Call, Side
from .signature import Signature

ROUNDINGS = 32  # in float32 and float64, before those of long sums
HALF_ROUNDINGS = 4
UNMEASURED = 3  # times those, where the reference's own error in half precision cannot be had


class Exact(NamedTuple):
    side: Side
    is_float64: bool  # and not rounded to float32 on the way


@dataclass(frozen=True)
class Precision:
    """Of the checks in one dtype."""

    format: Format
    runs: bool  # whether the reference itself can be called in it
    upcasts: bool  # whether the reference takes half precision to float32 before any arithmetic
    exact: bool  # whether float64 is to be had

    @property
    def u_sum(self) -> float:
        return self.format.u_sum if self.exact else FLOAT32.u

    @property
    def blurred(self) -> bool:
        """Whether the exact answer is itself no better than the sums of this dtype."""
        return not self.exact or self.format.u < FLOAT32.u

    @property
    def coarse(self) -> bool:
        """Whether each step may round to half precision."""
        return self.format.half and not self.upcasts

    def noise(self, elements: int) -> float:
        """The relative error that rounding explains in a well-conditioned answer, for inputs of this size."""
        half_roundings = HALF_ROUNDINGS * (1 if self.runs else UNMEASURED)
        return (ROUNDINGS + sqrt(elements)) * self.u_sum + self.coarse * half_roundings * self.format.u


@np.errstate(invalid="ignore")  # the ordinary input may lie outside the domain
def exact_side(reference: Side, signature: Signature, example: Call, ordinary: Arrays) -> Exact:
    """The reference in float64, as far as it allows."""
    side = reference.but("float64", widened=True)
    if side(example).error:
        return Exact(reference.but("float32"), is_float64=False)
    random = np.random.Generator(np.random.PCG64(0))
    ways = {x.name: random.uniform(-1, 1, ordinary[x.name].shape) for x in signature.continuous}
    call, steps = Call(ordinary, signature.dtypes("float64")), (0, 2.0**-32, 2.0**-16)
    calls = [call.on({name: ordinary[name] * (1 + step * x) for name, x in ways.items()}) for step in steps]
    outcomes = side.outcomes(calls)
    if any(each.error for each in outcomes):
        return Exact(side, is_float64=True)
    start, slightly, clearly = map(_flat, outcomes)
    # Float32 cannot hold the slight step, so its answer does not move in proportion.
    departure = np.abs((slightly - start) * 2**16 - (clearly - start)).max()
    return Exact(side, is_float64=not departure > np.abs(clearly - start).max() / 8 + 2**-30 * np.abs(start).max())


def _flat(outcome: Outcome) -> Array:
    return np.concatenate([each.array.ravel() for each in outcome.outputs.values()])


def precision_of(dtype: str, reference: Side, exact: Exact, ordinary: Sequence[Call]) -> Precision:
    format = FORMATS[dtype]
    is_lacking = (reference.order.framework, dtype) == ("numpy", "bfloat16")
    narrow = [] if is_lacking else reference.outcomes(ordinary)
    runs = not all(each.error for each in narrow)
    upcasts = False
    if runs and format.half and reference.order.framework != "numpy":
        upcasts = all(map(_is_rounded, narrow, reference.but("float32").outcomes(ordinary), strict=True))
    is_exact = exact.is_float64
    if runs and dtype == "float64" and is_exact:  # a reference that casts to float32 allows the function to
        is_exact = all(map(_has_every_digit, narrow, exact.side.outcomes(ordinary), strict=True))
    return Precision(format, runs, upcasts, is_exact)


def _has_every_digit(native: Outcome, exact: Outcome) -> bool:
    shared = native.outputs.keys() & exact.outputs.keys()
    return all(np.allclose(native.outputs[name].array, exact.outputs[name].array, 2**-36, 0, True) for name in shared)


def _is_rounded(narrow: Outcome, wide: Outcome) -> bool:
    """Whether it is the float32 answer, rounded once."""
    if narrow.error or wide.error or narrow.outputs.keys() != wide.outputs.keys():
        return False
    return all(
        np.array_equal(each.array, FORMATS.get(each.dtype, FLOAT32).round(wide.outputs[name].array), equal_nan=True)
        for name, each in narrow.outputs.items()
    )
