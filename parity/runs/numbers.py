"""Whether a check gave the same numbers twice, as far as a run keeps them."""

from typing import NamedTuple

import numpy as np

from ..model.formats import FORMATS, Array
from ..model.nonfinite import flags_of
from .record import Result
from .totals import Sums, Totals

NOISE = 32  # roundings by which two results may differ where there is no budget to go by
MOST_NOISE = 1 / 32  # which in half precision would be too many
INSIDE_A_DEFECT = 1 / 64  # of an output's largest right magnitude


class Numbers(NamedTuple):
    sample: dict[str, Array]
    totals: Totals | None

    @staticmethod
    def of(result: Result) -> Numbers:
        return Numbers(result.sample, result.totals)


def roundoff(result: Result) -> float:
    """Of its coarsest output."""
    dtypes = (each.dtype for each in result.seen.types.values())
    return max((FORMATS[dtype].u for dtype in dtypes if dtype in FORMATS), default=0.0)


def nonfinite_count(numbers: Numbers, other: Numbers) -> int:
    """Over as much of the outputs as both keep."""
    if numbers.totals and other.totals:
        return numbers.totals.nonfinite.count
    return sum(int(np.count_nonzero(flags_of(sample))) for sample in numbers.sample.values())


def same_nonfinite(before: Numbers, after: Numbers) -> bool:
    if before.totals and after.totals and before.totals.nonfinite != after.totals.nonfinite:
        return False
    return all(np.array_equal(flags_of(before.sample[name]), flags_of(each)) for name, each in after.sample.items())


def alike(before: Numbers, result: Result) -> bool:
    """Whether the result has these numbers, but for rounding."""
    if before.sample.keys() != result.sample.keys() or not same_nonfinite(before, Numbers.of(result)):
        return False
    if before.totals and result.totals:
        sums = before.totals.sums
        if not all(name in sums and _same_sums(sums[name], each) for name, each in result.totals.sums.items()):
            return False
    return all(_same_sample(sample, result, name) for name, sample in before.sample.items())


@np.errstate(all="ignore")
def within(old: Result, new: Result, noise: float) -> bool:
    """Whether each output moved by no more than this share of its size. No budget or defect widens that."""
    shapes, others = ({name: each.shape for name, each in side.seen.types.items()} for side in (old, new))
    if not shapes or shapes != others or not same_nonfinite(Numbers.of(old), Numbers.of(new)):
        return False
    if (
        old.totals
        and new.totals
        and not all(_same_sums(old.totals.sums[name], new.totals.sums[name]) for name in shapes)
    ):
        return False
    return all(
        largest(old.sample[name] - after.astype(float)) <= noise * largest(after) for name, after in new.sample.items()
    )


def newly_wrong(before: tuple[str, ...] | None, after: tuple[str, ...] | None) -> bool:
    """Whether another output is clearly wrong, if both sides tell."""
    return before is not None and after is not None and not set(after) <= set(before)


def _same_sums(one: Sums, other: Sums) -> bool:
    if abs(one.magnitude - other.magnitude) > MOST_NOISE * one.magnitude:
        return False
    return all(abs(a - b) <= MOST_NOISE * one.length for a, b in zip(one.signed, other.signed, strict=True))


@np.errstate(all="ignore")
def _same_sample(before: Array, result: Result, output: str) -> bool:
    after, noise = result.sample[output].astype(float), min(NOISE * roundoff(result), MOST_NOISE)
    tolerance = noise * np.abs(after)
    if span := result.expected.get(output):
        tolerance += 2 * np.nan_to_num(span.budget, posinf=0)
        if result.defects:  # one that takes digits leaves other digits when the steps are reordered
            tolerance += INSIDE_A_DEFECT * largest(span.exact)
    else:
        tolerance += noise * largest(after)
    return bool((np.abs(before - after) <= tolerance)[np.isfinite(after)].all())


def largest(numbers: Array) -> float:
    """The largest finite magnitude."""
    return float(np.abs(numbers).max(initial=0, where=np.isfinite(numbers)))
