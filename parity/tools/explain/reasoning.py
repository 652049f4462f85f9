"""From a batch and its observed numbers to an account."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from ...errors import ParityError
from ...execution.pool import Pool
from ...execution.room import shortage
from ...ledger.cause import Aspect
from ...losses import LOSSES
from ...runs.stored import number
from .account import Account, Code, Explanation, Read, Side
from .batch import Batch
from .calls import IMPLEMENTATIONS
from .certainty import NO_DIFFERENCE, Fit, accumulation_doubts, coefficient_doubts, doubts
from .given import Given
from .guesses import weightings
from .hints import hints
from .hypotheses import Hypothesis
from .observed import Observed
from .recipes import stock_calls, translation, usual_call
from .rough import RoughEvaluator
from .search import SLACK, by_default, completed, cost, pruned, search
from .values import Evaluator
from .verifying import NAMES, Verifier, variables
from .whole import WholeEvaluator

MOST_EXPLANATIONS, MOST_ROWS, MOST_OBSERVED = 5, 5, 8
FRAMEWORKS = ("keras", "torch")
_OF_ALL_ROWS = (Aspect.SCALE, Aspect.REPORTING, Aspect.LAST_AXIS, "shift")
_SCALING = ("sum-reduction", "denominator-batch-size")


class Finding(NamedTuple):
    """A number, and the hypotheses that give it, simplest first."""

    observed: Observed
    hypotheses: list[Hypothesis]

    @property
    def cost(self) -> float:
        return cost(self.hypotheses[0], self.observed.framework) if self.hypotheses else 100


class Usual(NamedTuple):
    """What a framework's usual call gives."""

    side: Side
    call: Code | None
    finding: Finding


class Choice(NamedTuple):
    """One reading of the arrays, and one hypothesis for each number."""

    evaluate: Evaluator
    observed: list[Observed]
    hypotheses: tuple[Hypothesis, ...]

    @property
    def fits(self) -> list[Fit]:
        doubt = self.evaluate.batch.doubt if any(self.hypotheses) else NO_DIFFERENCE
        return [
            Fit(each, self.evaluate(hypothesis), cost(hypothesis, each.framework) + doubt)
            for each, hypothesis in zip(self.observed, self.hypotheses, strict=True)
        ]

    @property
    def cost(self) -> float:
        frameworks = (each.framework for each in self.observed)
        return sum(map(cost, self.hypotheses, frameworks, strict=True)) + self.evaluate.batch.doubt


def account(readings: list[Batch], numbers: Mapping[str, str], pool: Pool | None) -> Account:
    """The reading with the simplest explanations is taken. Without a pool, no framework is run."""
    observed = [Observed.parse(label, text) for label, text in numbers.items()]
    if len(observed) > MOST_OBSERVED:
        raise ParityError(f"at most {MOST_OBSERVED} numbers can be explained at once")
    usable = _taking_the_weights(readings)
    width = 8 if usable[0].read[0].dtype == "float64" else 4
    if pool and shortage(width * usable[0].prediction.size, pool.scratch):
        pool = None  # the code is then marked as not run
    if pool:
        for names in IMPLEMENTATIONS.values():
            pool.worker(names[0])  # they import during the search
    attempts = _attempts(usable if observed else usable[:1], observed)
    evaluate = min(attempts, key=lambda each: each.batch.doubt + sum(finding.cost for finding in attempts[each]))
    batch, verifier = evaluate.batch, Verifier(evaluate.batch, pool)
    calls = {framework: _usual(framework, evaluate, verifier) for framework in FRAMEWORKS}
    usual = [each for each in calls.values() if each]
    findings = attempts[evaluate] or [each.finding for each in usual]
    choices = _choices(
        {evaluate: findings} | {other: each for other, each in attempts.items() if other is not evaluate}
    )
    explanations = [_explanation(choice) for choice in choices]
    notes = [*batch.notes, *_cautions(observed)]
    notes += [f"{framework} has no call for {batch}." for framework, each in calls.items() if not each]
    if explanations and not numbers:
        explanations[0].sides = [each.side for each in usual]
    if explanations and explanations[0].causes:
        for each, hypothesis in zip(choices[0].observed, choices[0].hypotheses, strict=True):
            codes = _translations(each, hypothesis, evaluate, verifier)
            explanations[0].translations += codes
            if not codes:
                notes.append(f"No code is given for {each.label}'s number{_why_no_code(batch, hypothesis)}.")
    alternatives = list(dict.fromkeys(each.loss for each in usable if each.loss != batch.loss))
    doubted = doubts([choice.fits for choice in choices]) if choices and numbers else []
    if numbers and len(choices) == 1:
        doubted += coefficient_doubts(_of_counts(choices[0]), evaluate(()).loss)
        for fit, hypothesis in zip(choices[0].fits, choices[0].hypotheses, strict=True):
            doubted += accumulation_doubts(fit.observed, [guess.name for guess in hypothesis])
    if alternatives and not numbers:
        doubted = ["No number was given, so the loss is a guess: name it with --loss, or give --observed."]
    unexplained = [each.observed for each in findings if not each.hypotheses]
    return Account(
        assumed=str(batch),
        loss=batch.loss,
        input="logits" if batch.softmaxed else batch.form,
        textbook=number(evaluate(()).loss, 7),
        frameworks=[each.side for each in usual],
        calls=[each.call for each in usual if each.call],
        explanations=explanations,
        sure=bool(explanations) and not doubted,
        doubts=doubted,
        unexplained=[f"{each.label}={each.text}" for each in unexplained],
        hints=[hint for each in unexplained if numbers for hint in hints(each, evaluate(()).loss, batch)],
        alternatives=alternatives,
        read=[_read(each) for each in batch.read],
        variables={name: f"{each.dtype} of shape {each.array.shape}" for name, each in variables(batch).items()},
        meanings=_meanings(batch),
        notes=notes,
    )


def _of_counts(choice: Choice) -> list[Fit]:
    """The fits of those numbers that a slip in the reduction explains, and not a framework's own default."""
    return [
        fit
        for fit, hypothesis in zip(choice.fits, choice.hypotheses, strict=True)
        if any(guess.name in _SCALING and fit.observed.framework not in guess.usual_in for guess in hypothesis)
    ]


def _attempts(readings: list[Batch], observed: list[Observed]) -> dict[Evaluator, list[Finding]]:
    """A later reading is searched only as far as it could rival an earlier one."""
    attempts, least = {}, math.inf
    for reading in readings:
        evaluate = WholeEvaluator(reading) if reading.case else Evaluator(reading)
        rough = RoughEvaluator(reading, evaluate.hypotheses) if reading.large else None
        try:
            (rough or evaluate)(())
        except (ArithmeticError, TypeError) as error:
            if not reading.own and not reading.case:
                raise
            raise ParityError(f"{reading} is not defined: {error}") from None
        most = least + SLACK - reading.doubt
        attempts[evaluate] = [Finding(each, search(evaluate, each, rough, most)) for each in observed]
        least = min(least, reading.doubt + sum(finding.cost for finding in attempts[evaluate]))
    return attempts


def _why_no_code(batch: Batch, hypothesis: Hypothesis) -> str:
    if not batch.spelled:
        return ", since no call of another framework was run that gave it"
    particular = any(guess.particular for guess in hypothesis)
    return ", whose cause has no translation" if particular else ", which rounding or an infinity decides"


def _meanings(batch: Batch) -> dict[str, str]:
    loss = LOSSES[batch.formula]
    if batch.case:
        meanings = {name: f"the {name.replace('_', ' ')}" for name in batch.case.inputs}
        meanings |= {"target": "the target, with 0 as padding"} if loss.has_frames else {}
        meanings |= {"target": "each row's labels, as a list that ends at -1"} if loss.has_label_sets else {}
    else:
        meanings = {variable: f"the {name}s" for variable, name in zip(NAMES, loss.inputs, strict=False)}
        meanings["x"] += " with classes last" * batch.spelled
    return meanings | ({} if batch.weight is None else {"w": "the weights, flattened"})


def _taking_the_weights(readings: list[Batch]) -> list[Batch]:
    usable = [each for each in readings if each.weight is None or any(weightings(each))]
    if not usable:
        weight, shape = np.asarray(readings[0].weight), readings[0].prediction.shape
        raise ParityError(
            f"weights of shape {weight.shape} fit neither the rows nor the classes of predictions of shape {shape}"
        )
    return usable


def _read(given: Given) -> Read:
    dtype = given.stored or given.array.dtype.name if given.typed else None
    return Read(given.role, given.source, given.array.shape, dtype, list(given.columns), list(given.skipped))


def _usual(framework: str, evaluate: Evaluator, verifier: Verifier) -> Usual | None:
    """None if the framework lacks the loss. A call that is run shows its own number, whatever the formula gives."""
    implementation = verifier.implementation(framework)
    hypothesis = by_default(evaluate, framework, implementation or IMPLEMENTATIONS[framework][0])
    if not (code := usual_call(framework, evaluate, hypothesis)):
        return None
    value, shown = evaluate(hypothesis), pruned(evaluate, hypothesis)
    side = _side(framework, shown, evaluate)
    side.value = number(value.loss, 7)
    finding = Finding(Observed(framework, str(side.value), value.loss, 0.0), [shown])
    if not implementation:
        if not value.steady:
            side.does += "; an overflow or an infinity on the way may give another result"
        return Usual(side, Code(framework, framework, code, False) if value.steady else None, finding)
    result = verifier.run(framework, code)
    if result is None:
        side.does += "; but the call raises an error on this batch"
        return Usual(side, None, finding)
    side.value, side.margin = number(result, 7), 0.0
    if not value.admits(result):
        side.does += f"; but that gives {number(value.loss, 7)}, so something else is at work"
        finding = Finding(Observed(framework, str(side.value), result, 0.0), [])
    return Usual(side, Code(framework, framework, code, True), finding)


def _choices(attempts: dict[Evaluator, list[Finding]]) -> list[Choice]:
    """The simplest ways to take one hypothesis for each number. The first reading has the simplest of all."""
    choices = [
        Choice(evaluate, [each.observed for each in findings], hypotheses)
        for evaluate, findings in attempts.items()
        for hypotheses in islice(product(*(each.hypotheses for each in findings)), 10_000)
    ]
    choices.sort(key=lambda choice: round(choice.cost, 6))
    rivals = (each for each in choices[1:] if each.cost <= choices[0].cost + SLACK + 1e-9)
    return [*choices[:1], *islice((each for each in rivals if not _restates(each, choices[0])), MOST_EXPLANATIONS - 1)]


def _restates(rival: Choice, first: Choice) -> bool:
    """Whether it is the same loss and the same numbers, with a slip told as another form of the predictions."""
    other_form = rival.evaluate is not first.evaluate and rival.evaluate.batch.loss == first.evaluate.batch.loss
    return other_form and not any(own.apart(other, 0.0) for own, other in zip(first.fits, rival.fits, strict=True))


def _translations(observed: Observed, hypothesis: Hypothesis, evaluate: Evaluator, verifier: Verifier) -> list[Code]:
    """Code is left out if it ran and gave another number, or if only running it could tell."""
    hypothesis = completed(evaluate, hypothesis, observed)
    value, codes = evaluate(hypothesis), []
    for framework in FRAMEWORKS:
        if framework == observed.framework:
            continue
        code = translation(framework, evaluate, hypothesis)
        if not verifier.implementation(framework):
            codes += [Code(framework, observed.label, code, False)] if code and value.steady else []
            continue
        for each in filter(None, [code] if evaluate.batch.spelled else stock_calls(framework, evaluate, hypothesis)):
            if (result := verifier.run(framework, each)) is not None and value.admits(result):
                codes.append(Code(framework, observed.label, each, True))
                break
    return codes


def _cautions(observed: list[Observed]) -> Iterator[str]:
    for each in observed:
        typed = f"{each.label}={each.text}"
        if each.coarse:
            yield f"{typed} has so few digits that fewer slips were tried. Give more digits."
        elif not each.special and not each.precision:
            yield f"{typed} was taken as exact. If it is rounded, give more digits."


def _side(label: str, hypothesis: Hypothesis, evaluate: Evaluator) -> Side:
    does = ", and ".join(guess.says for guess in hypothesis) or "follows the textbook formula, with a plain mean"
    if _leaves_out_weights(hypothesis, evaluate):
        does += ", without the weights"
    value = evaluate(hypothesis)
    return Side(label, number(value.loss, 7), [guess.name for guess in hypothesis], does, number(value.budget, 2))


def _leaves_out_weights(hypothesis: Hypothesis, evaluate: Evaluator) -> bool:
    """Whether it has no weights, on a batch where they would make a difference."""
    space = evaluate.hypotheses
    weighting = next((guess for guess in space.guesses if guess.group == "weights"), None)
    if not weighting or space.restated(hypothesis).setup.weights:
        return False
    weighted = (*hypothesis, weighting)
    return not (space.meaningful(weighted) and evaluate(weighted).admits(evaluate(hypothesis).loss))


def _explanation(chosen: Choice) -> Explanation:
    evaluate, observed, choice = chosen
    sides = [_side(each.label, hypothesis, evaluate) for each, hypothesis in zip(observed, choice, strict=True)]
    names = list(dict.fromkeys(name for side in sides for name in side.causes))
    names.sort(key=lambda name: all(name in side.causes for side in sides))
    return Explanation(names, sides, _rows_responsible(evaluate, choice), evaluate.batch.loss, str(evaluate.batch))


def _rows_responsible(evaluate: Evaluator, choice: tuple[Hypothesis, ...]) -> list[int]:
    """Empty if the difference is spread over the rows, as it is for any cause that acts on all alike."""
    pair = (*choice, (), ())[:2]
    if any(guess.group in _OF_ALL_ROWS or guess.name in _SCALING for guess in set(pair[0]) ^ set(pair[1])):
        return []
    first, second = map(evaluate.by_row, pair)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(first - second), nan=1e300, posinf=1e300)
    order = np.argsort(-apart, kind="stable")[:MOST_ROWS]
    most = order[: np.searchsorted(np.cumsum(apart[order]), 0.9 * apart.sum()) + 1]
    few = apart.sum() > 0 and apart[most].sum() >= 0.9 * apart.sum() and (len(most) < len(apart) or len(apart) == 1)
    return most.tolist() if few else []
