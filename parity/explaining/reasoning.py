"""From a batch and its observed numbers to an account."""

import math
from collections.abc import Mapping
from itertools import islice, product

import numpy as np

from ..engine.pool import Pool
from ..engine.room import shortage
from ..errors import ParityError
from ..runs.file import number
from .account import Account, Explanation, Side
from .batch import Batch
from .causes import Hypothesis, causes, settings
from .search import Observed, by_default, cost, search
from .values import Evaluator
from .verifying import Verifier

MOST_EXPLANATIONS, MOST_ROWS, MOST_OBSERVED = 5, 5, 8


def account(readings: list[Batch], numbers: Mapping[str, str], pool: Pool | None) -> Account:
    """`readings` are tried in turn until one explains every number. Without a pool, no framework is run."""
    observed = [Observed.parse(label, text) for label, text in numbers.items()]
    if len(observed) > MOST_OBSERVED:
        raise ParityError(f"at most {MOST_OBSERVED} numbers can be explained at once")
    usable = [
        each for each in readings if each.weight is None or any(cause.group == "weights" for cause in causes(each))
    ]
    if not usable:
        weight, shape = np.asarray(readings[0].weight), readings[0].prediction.shape
        raise ParityError(
            f"weights of shape {weight.shape} fit neither the rows nor the classes of predictions of shape {shape}"
        )
    if pool and shortage(4 * usable[0].prediction.size, pool.scratch):
        pool = None  # the code is then marked as not run
    for name in ("torch", "keras-tensorflow") if pool else ():
        pool.worker(name)  # type: ignore[union-attr]  # they import during the search
    attempts = [(evaluate, [search(evaluate, each) for each in observed]) for evaluate in map(Evaluator, usable)]
    evaluate, found = min(attempts, key=lambda attempt: _total_cost(attempt[1], observed))
    batch, verifier = evaluate.batch, Verifier(evaluate, pool)
    usual = {framework: by_default(evaluate, framework) for framework in ("keras", "torch")}
    frameworks = [_side(framework, hypothesis, evaluate) for framework, hypothesis in usual.items()]
    calls = [code for name, hypothesis in usual.items() if (code := verifier.code(name, name, hypothesis))]
    if not observed:
        observed, found = [Observed(name, "", math.nan, 0) for name in usual], [[each] for each in usual.values()]
    choices = sorted(
        islice(product(*found), 10_000), key=lambda choice: _total_cost([[each] for each in choice], observed)
    )
    explanations = [_explanation(observed, choice, evaluate) for choice in choices[:MOST_EXPLANATIONS]]
    if explanations and explanations[0].causes:
        wanted = (
            (name, each, hypothesis) for each, hypothesis in zip(observed, choices[0], strict=True) for name in usual
        )
        codes = (
            verifier.code(name, each.label, hypothesis) for name, each, hypothesis in wanted if name != each.framework
        )
        explanations[0].translations = [code for code in codes if code]
    missing = [f"{each.label}={each.text}" for each, hypotheses in zip(observed, found, strict=True) if not hypotheses]
    return Account(str(batch), batch.loss, batch.form, frameworks, calls, explanations, missing)


def _total_cost(found: list[list[Hypothesis]], observed: list[Observed]) -> float:
    return sum(cost(each[0], number.framework) if each else 100 for each, number in zip(found, observed, strict=True))


def _side(label: str, hypothesis: Hypothesis, evaluate: Evaluator) -> Side:
    does = ", and ".join(cause.says for cause in hypothesis) or "follows the textbook formula, with a plain mean"
    if evaluate.batch.weight is not None and "weights" not in settings(hypothesis):
        does += ", without the weights"
    return Side(label, number(evaluate(hypothesis).loss, 7), [cause.name for cause in hypothesis], does)


def _explanation(observed: list[Observed], choice: tuple[Hypothesis, ...], evaluate: Evaluator) -> Explanation:
    sides = [_side(each.label, hypothesis, evaluate) for each, hypothesis in zip(observed, choice, strict=True)]
    names = list(dict.fromkeys(name for side in sides for name in side.causes))
    names.sort(key=lambda name: all(name in side.causes for side in sides))
    first, second = (evaluate(hypothesis).shares for hypothesis in (*choice, ())[:2])
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(first.sum(1) - second.sum(1)), nan=1e300, posinf=1e300)
    order = np.argsort(-apart, kind="stable")[:MOST_ROWS]
    most = order[: np.searchsorted(np.cumsum(apart[order]), 0.9 * apart.sum()) + 1]
    few = apart.sum() > 0 and apart[most].sum() >= 0.9 * apart.sum() and (len(most) < len(apart) or len(apart) == 1)
    return Explanation(names, sides, most.tolist() if few else [])
