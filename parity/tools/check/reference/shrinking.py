"""Finds a smaller and plainer input on which a function fails in the same way."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ....model.formats import Array
from ....runs.severity import rank
from ....worker.outputs import is_derivative
from ....worker.wire import BREAKDOWNS
from . import leaning
from .drafts import valid
from .examiner import Examiner, Verdict
from .rating import CLEARLY
from .signature import Signature
from .trials import ONES, Trial

ATTEMPTS = 80
SECONDS_AN_ATTEMPT = 0.002  # of a reference's call; a slower one counts as several
COMPILING = 0.01  # seconds that a new shape is charged


def shrunk(examiner: Examiner, verdict: Verdict, compiles: bool) -> Verdict:
    if verdict.reading.outcome.error in BREAKDOWNS or verdict.trial.family == leaning.FAMILY:
        return verdict
    signature, examiner, best, left = examiner.oracle.signature, examiner.aside(), verdict, ATTEMPTS

    def improves(trial: Trial) -> bool:
        nonlocal best, left
        found = list(examiner.verdicts([replace(trial, ways=(verdict.way,))]))
        seconds = COMPILING * (compiles and trial.sizes != best.trial.sizes) + sum(each.seconds for each in found)
        left -= 1 + int(seconds / SECONDS_AN_ATTEMPT)
        alike = [each for each in found if _alike(each, verdict)]
        best = alike[0] if alike else best
        return bool(alike)

    if verdict.trial.upstream != ONES:
        improves(replace(verdict.trial, upstream=ONES))
    for dimension in sorted(verdict.trial.sizes, key=lambda name: -verdict.trial.sizes[name]):
        tried: set[int] = set()
        while any(left > 0 and improves(each) for each in _cropped(signature, best.trial, dimension, tried)):
            pass
    any(improves(_rounded(signature, best.trial, digits)) for digits in (1, 2, 3))
    return best


def _alike(verdict: Verdict, first: Verdict) -> bool:
    reading, wanted = verdict.reading, first.reading
    if verdict.standing != "wrong" or reading.kind != wanted.kind or rank(verdict.severity) > rank(first.severity):
        return False
    is_clear = reading.usage >= min(wanted.usage, CLEARLY) and bool(reading.wrong & wanted.wrong or not wanted.wrong)
    is_clear &= all(map(is_derivative, wanted.wrong)) or not all(map(is_derivative, reading.wrong))
    return is_clear and (reading.outcome.error, reading.outcome.where) == (wanted.outcome.error, wanted.outcome.where)


def _cropped(signature: Signature, trial: Trial, dimension: str, tried: set[int]) -> Iterator[Trial]:
    """The smallest first, keeping the start or the end. A size is tried once."""
    now = trial.sizes[dimension]
    past_a_block = 2 ** (max(now - 2, 1).bit_length() - 1) + 1
    choices = {1, 2, 3, past_a_block, now // 2, now * 3 // 4, now * 7 // 8, now - 1} - tried
    for size in sorted(size for size in choices if 0 < size < now):
        tried.add(size)
        sizes = {**trial.sizes, dimension: size}
        if signature.has_one_class(sizes) and not signature.has_one_class(trial.sizes):
            continue
        for from_end in (False, True) if signature.allows(sizes) else ():
            inputs = {x.name: _crop(trial.inputs[x.name], x.shape(sizes), from_end) for x in signature.inputs}
            inputs = signature.rounded(valid(signature, sizes, inputs), trial.dtype)
            yield replace(trial, sizes=sizes, inputs=inputs, ordinary=False)


def _crop(array: Array, shape: tuple[int, ...], from_end: bool) -> Array:
    return np.asarray(array[tuple(slice(-size, None) if from_end else slice(size) for size in shape)])


def _rounded(signature: Signature, trial: Trial, digits: int) -> Trial:
    rounded = np.vectorize(lambda number: float(f"{number:.{digits}g}"), otypes=[float])
    small = (each.name for each in signature.continuous if np.size(trial.inputs[each.name]) < 1000)
    inputs = {**trial.inputs, **{name: rounded(trial.inputs[name]) for name in small}}
    return replace(trial, inputs=signature.rounded(valid(signature, trial.sizes, inputs), trial.dtype), ordinary=False)
