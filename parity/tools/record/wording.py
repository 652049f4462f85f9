"""Says in a clause what became of a call's numbers."""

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


def fault(result: Result) -> str:
    if result.seen.error:
        return f"the call raises {result.seen.error}"
    exact = {name: span.exact for name, span in result.expected.items()}
    if result.problem or exact.keys() != result.sample.keys():
        return "the result is wrong"
    return _moved("is wrong", exact, result.sample, result) or "some of its results are wrong"


def _moved(verb: str, before: dict[str, Array], after: dict[str, Array], result: Result) -> str:
    """Of the value if it moved by more than rounding, or else of a gradient. A run keeps only a sample of each."""
    for name in sorted(after, key=lambda name: name != VALUE):
        what = "the loss" if name == VALUE else "the gradient"
        first, second = before[name].astype(float), after[name].astype(float)
        if (np.isfinite(first) != np.isfinite(second)).any():
            return f"{what} {verb} in where it is inf or NaN" if verb == "changes" else f"{what} {verb} (inf or NaN)"
        finite = np.isfinite(first)
        gap, size = np.abs(second[finite] - first[finite]).sum(), np.abs(first[finite]).sum()
        if gap > min(NOISE * roundoff(result), 0.01) * size:
            return f"{what} {verb} by {_percent(gap / size)}" if size else f"{what} {verb} where it was 0"
    return ""


def _percent(share: float) -> str:
    return f"{100 * share:,.0f}%" if 0.1 <= share < 100 else f"{100 * share:.2g}%"
