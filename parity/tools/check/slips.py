"""Finds the causes in the ledger that explain a kernel's wrong answers."""

from collections.abc import Iterator
from itertools import accumulate, combinations

import numpy as np

from ...judging.judge import Judge
from ...judging.observation import Observation
from ...judging.subject import Causes, Subject
from ...ledger import SUSPECTS
from ...ledger.cause import Aspect
from ...model.case import Case
from ...oracles.comparison import passes
from ...oracles.expectation import Expectation
from ...oracles.formula import expect
from ...worker.outputs import VALUE
from .judge import wanted


def explanation(judge: Judge, answers: list[tuple[Subject, Observation]], right: list[Subject]) -> str:
    """The simplest causes that give most of a kernel's wrong answers and spoil none of its right ones, if any."""
    has_numbers = any(all(np.isfinite(each).all() for each in kernel.outputs.values()) for _, kernel in answers)
    for causes in _hypotheses([subject.head for subject, _ in answers]):
        if len(causes) > 1 and not has_numbers:  # too many pairs give NaN
            continue
        exactly = causes[0].suspect.aspect is not Aspect.ROUNDING
        misses = (not _fits(judge, subject, kernel, causes, exactly) for subject, kernel in answers)
        # A few may be wrong for the stock function's reasons as well.
        fits = all(count <= len(answers) // 4 for count in accumulate(misses))
        if not fits or any(_differs(judge, subject, causes, ()) for subject in right):
            continue
        # Each must move the numbers: one that only widens another's budget is no evidence.
        fewer = combinations(causes, len(causes) - 1) if exactly else ()
        if all(any(_differs(judge, subject, causes, rest) for subject, _ in answers) for rest in fewer):
            return ", and ".join(cause.does for cause in causes)
    return ""


def _hypotheses(cases: list[Case]) -> Iterator[Causes]:
    """Simplest first. Roundings only widen the budget, so they are tried alone and last."""
    roundings = [cause for cause in SUSPECTS if cause.suspect.aspect is Aspect.ROUNDING]
    others = [cause for cause in SUSPECTS if cause not in roundings and cause.suspect.in_kernels != "never"]
    paired = [cause for cause in others if cause.suspect.in_kernels == "paired"]
    for group in (combinations(others, 1), combinations(paired, 2), combinations(roundings, 1)):
        for causes in sorted(group, key=_complexity):
            if any(_acting(case, causes) == causes for case in cases):
                yield causes


def _complexity(causes: Causes) -> tuple[float, int]:
    """At equal cost, a general cause comes before one framework's own."""
    return sum(cause.suspect.cost for cause in causes), sum(not cause.suspect.does for cause in causes)


@np.errstate(all="ignore")
def _acting(case: Case, causes: Causes) -> Causes:
    """Those that are possible on the case, as the earlier ones restate it."""
    acting = []
    for cause in causes:
        if cause.possible(case):
            acting.append(cause)
            case = cause.effect.case(case) if cause.effect.case else case
    return tuple(acting)


def _guess(judge: Judge, subject: Subject, causes: Causes) -> Expectation | None:
    conventions = subject.applicable(judge.conventions)
    departures = [cause for cause in _acting(subject.head, causes) if cause not in conventions]
    try:
        return expect(subject.case, [cause.effect for cause in (*conventions, *departures)])
    except ValueError, IndexError, AssertionError:  # they mean nothing together for such a case
        return None


def _differs(judge: Judge, subject: Subject, causes: Causes, others: Causes) -> bool:
    """Whether the causes rule out the answer under the others. With no others, that is the right answer."""
    guess = _guess(judge, subject, causes)
    other = _guess(judge, subject, others) if others else judge.design(subject)
    if guess is None or other is None:
        return False
    answer = other.whole()
    return not all(
        span.exact.shape == answer[name].exact.shape and passes(answer[name].exact, span)
        for name, span in guess.whole().items()
    )


def _fits(judge: Judge, subject: Subject, kernel: Observation, causes: Causes, exactly: bool) -> bool:
    """`exactly` asks that the causes predict the wrong numbers, and do not just have a budget that holds them."""
    guess, design = _guess(judge, subject, causes), wanted(judge, subject, kernel)
    if guess is None or kernel.fits(design) or not kernel.fits(guess.with_value_dtype(design.types[VALUE].dtype)):
        return False
    return not exactly or _differs(judge, subject, causes, ())
