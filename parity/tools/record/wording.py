"""Says in a clause what became of a call's numbers."""

import math
from typing import NamedTuple

import numpy as np

from ...cases.job_families import stem_of
from ...cases.user_fixtures import PREFIX
from ...model.formats import Array
from ...runs.numbers import NOISE, roundoff
from ...runs.record import Result
from ...worker.outputs import VALUE


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def on_inputs(result: Result) -> str:
    """Empty for ordinary ones."""
    family = stem_of(result.check.spec.family)
    if family.startswith(PREFIX):
        return " on your recorded batch"
    return f" on {family} inputs" * (family != "ordinary")


def change(old: Result, new: Result) -> str:
    if new.seen.error:
        return f"the call now raises {new.seen.error}"
    if old.seen.error:
        return f"the call no longer raises {old.seen.error}"
    if old.seen.types != new.seen.types:
        return "the result has another dtype or shape"
    return _moved("changes", old.sample, new.sample, new) or "some of its results change"


def size_of_change(old: Result, new: Result) -> float:
    """The share that `change` tells, to put calls in order."""
    return math.inf if old.seen != new.seen else _movement(old.sample, new.sample, new).share


def size_of_fault(result: Result) -> float:
    if result.problem or result.expected.keys() != result.sample.keys():
        return math.inf
    return _movement({name: span.exact for name, span in result.expected.items()}, result.sample, result).share


def fault(result: Result) -> str:
    if result.seen.error:
        return f"the call raises {result.seen.error}"
    exact = {name: span.exact for name, span in result.expected.items()}
    if result.problem or exact.keys() != result.sample.keys():
        return "the result is wrong"
    return _moved("is wrong", exact, result.sample, result) or "some of its results are wrong"


class _Movement(NamedTuple):
    output: str = ""
    share: float = 0.0  # infinite if the output was 0, or is finite in other places
    is_in_nonfinite: bool = False


def _movement(before: dict[str, Array], after: dict[str, Array], result: Result) -> _Movement:
    """Of the value if it moved by more than rounding, or else of a gradient. A run keeps only a sample of each."""
    for name in sorted(after, key=lambda name: name != VALUE):
        first, second = before[name].astype(float), after[name].astype(float)
        if (np.isfinite(first) != np.isfinite(second)).any():
            return _Movement(name, math.inf, is_in_nonfinite=True)
        finite = np.isfinite(first)
        gap, size = np.abs(second[finite] - first[finite]).sum(), np.abs(first[finite]).sum()
        if gap > min(NOISE * roundoff(result), 0.01) * size:
            return _Movement(name, gap / size if size else math.inf)
    return _Movement()


def _moved(verb: str, before: dict[str, Array], after: dict[str, Array], result: Result) -> str:
    movement = _movement(before, after, result)
    if not movement.output:
        return ""
    what = "the loss" if movement.output == VALUE else "the gradient"
    if movement.is_in_nonfinite:
        return f"{what} {verb} in where it is inf or NaN" if verb == "changes" else f"{what} {verb} (inf or NaN)"
    return f"{what} {verb} " + ("where it was 0" if movement.share == math.inf else f"by {_percent(movement.share)}")


def _percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if 0.1 <= share < 100 else f"{100 * share:.2g}%"
