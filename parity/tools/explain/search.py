"""Finds the simplest hypotheses that give an observed number."""

import math
from collections.abc import Iterator

from ...ledger.cause import Aspect
from .guesses import Guess
from .hypotheses import Hypotheses, Hypothesis
from .observed import Observed
from .values import Evaluator, Value

MOST_COST = 2.5  # more would explain numbers by luck
USUAL_COST = 0.2
SLIP_COST = 0.75  # a cause that costs this much is a slip, and not a convention
SLACK = 1.0  # hypotheses that cost this much more than the simplest are told too
SPECIAL = (Aspect.INFINITIES, "overflow")  # the groups of guesses that only give NaN or inf


def cost(hypothesis: Hypothesis, framework: str) -> float:
    return sum(min(USUAL_COST, guess.cost) if framework in guess.usual_in else guess.cost for guess in hypothesis)


def _slips(hypothesis: Hypothesis, framework: str) -> int:
    return sum(cost((guess,), framework) >= SLIP_COST for guess in hypothesis)


def _extensions(space: Hypotheses, guesses: list[Guess], framework: str, chosen: Hypothesis) -> Iterator[Hypothesis]:
    yield chosen
    left = MOST_COST + 1e-9 - space.batch.doubt - cost(chosen, framework)
    affordable = [guess for guess in guesses if cost((guess,), framework) <= left]
    for place, guess in enumerate(affordable, 1):
        if space.takes(chosen, guess):
            yield from _extensions(space, affordable[place:], framework, (*chosen, guess))


def _candidates(space: Hypotheses, observed: Observed) -> list[Hypothesis]:
    """Simplest first."""
    framework, candidates = observed.framework, []
    guesses = [guess for guess in space.guesses if guess.group not in SPECIAL or not math.isfinite(observed.number)]
    for hypothesis in _extensions(space, guesses, framework, ()):
        others = tuple(guess for guess in hypothesis if guess.group != "dtype")
        most = 1 if observed.special or others != hypothesis else math.inf
        if _slips(others, framework) <= most:
            candidates.append(hypothesis)
    return sorted(candidates, key=lambda each: (cost(each, framework), len(each)))


def search(evaluate: Evaluator, observed: Observed, rough: Evaluator | None, most: float) -> list[Hypothesis]:
    """Simplest first, up to this cost. None holds a cause that it could do without."""
    framework, rough = observed.framework, None if observed.special else rough
    found: list[Hypothesis] = []
    for hypothesis in _candidates(evaluate.hypotheses, observed):
        if cost(hypothesis, framework) > most + 1e-9:
            break
        if any(_names(simpler) <= _names(hypothesis) for simpler in found):
            continue
        if (rough and not observed.near(rough(hypothesis))) or _is_needless_sigmoid(evaluate, hypothesis):
            continue
        value = evaluate(hypothesis)
        if observed.fits(value) and _slips(hypothesis, framework) <= observed.most_slips(value, evaluate(()).loss):
            found.append(hypothesis)
            most = min(most, cost(hypothesis, framework) + SLACK)
    return found


def _names(hypothesis: Hypothesis) -> set[str]:
    return {guess.name for guess in hypothesis}


def _is_needless_sigmoid(evaluate: Evaluator, hypothesis: Hypothesis) -> bool:
    """Another way to round the sigmoid is worth a pass through the batch only where rounding matters."""
    others = tuple(guess for guess in hypothesis if guess.group is not Aspect.SIGMOID)
    return others != hypothesis and evaluate(others).steady


def by_default(evaluate: Evaluator, framework: str, implementation: str) -> Hypothesis:
    """What the framework's usual call does. What only some of Keras's backends do is named only where it matters."""
    space = evaluate.hypotheses
    usual = [guess for guess in space.guesses if framework in guess.usual_in]
    hypothesis: Hypothesis = ()
    for guess in usual:
        if not (framework == "keras" and guess.backends) and space.takes(hypothesis, guess):
            hypothesis = (*hypothesis, guess)
    for guess in usual:
        own = (*(each for each in hypothesis if each.group != guess.group), guess)
        if (
            implementation in guess.backends
            and space.meaningful(own)
            and not _same(evaluate(own), evaluate(hypothesis))
        ):
            hypothesis = own
    return hypothesis


def pruned(evaluate: Evaluator, hypothesis: Hypothesis) -> Hypothesis:
    """The hypothesis, less whatever makes no difference to this batch."""
    value = evaluate(hypothesis)
    for guess in reversed(hypothesis):
        fewer = tuple(each for each in hypothesis if each != guess)
        needed = guess.group == "dtype" and value.format.half
        if not needed and evaluate.hypotheses.meaningful(fewer) and _same(value, evaluate(fewer)):
            hypothesis = fewer
    return hypothesis


def completed(evaluate: Evaluator, hypothesis: Hypothesis, observed: Observed) -> Hypothesis:
    """The hypothesis, with the framework's conventions that this batch does not show but the next one may."""
    for guess in evaluate.hypotheses.guesses:
        usual = observed.framework in guess.usual_in if observed.framework else guess.group is Aspect.EMPTY_MEAN
        portable = not guess.backends and guess.group not in (*SPECIAL, "dtype") and not guess.particular
        if usual and portable and evaluate.hypotheses.takes(hypothesis, guess):
            extended = (*hypothesis, guess)
            if _same(evaluate(extended), evaluate(hypothesis)) and observed.fits(evaluate(extended)):
                hypothesis = extended
    return hypothesis


def _same(first: Value, second: Value) -> bool:
    """Whether they differ by no more than float32's rounding. Half precision's wide budget would hide real causes."""
    if first.format.half and math.isfinite(first.loss):
        return first.loss == second.loss
    return second.admits(first.loss)
