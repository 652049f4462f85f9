"""A quick value for each hypothesis on a large batch, so that the oracle works only on those that come near.

Most of the oracle's time goes into budgets and float64. Here the budget is a wide guess, and a cross-entropy is
worked out in float32. No explanation rests on these values: they only rule hypotheses out.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...ledger.cause import over_classes
from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import Array
from ...oracles.derived import DERIVED
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, total
from ...oracles.formula import ruled, terms_of
from ...oracles.rows import dense_target
from .hypotheses import Hypothesis, Restated
from .rows import Rows, exact_rows, joined, weighted_rows
from .setups import Cases, narrowly_rounded
from .values import Evaluator, Pass, Rounding, Sums

OF_THE_LOSS, OF_EACH_TERM = 1e-3, 2e-4  # how far a rough value may be from one that fits
ROUNDINGS = 12  # and how many roundings further


class RoughEvaluator(Evaluator):
    def _passed(self, each: Pass) -> Rows:
        cases = Cases(self.batch, each.setup, narrow=self.batch.spelled and self.batch.over_classes)
        blocks = list(_until_nan(cases.map(lambda block: _rough_rows(cases, block, each.effects))))
        if np.isnan(blocks[-1].loss).any():
            return Rows(*np.full((len(Rows._fields), cases.rows[0], 1), np.nan))
        return joined(cases, blocks)

    def _rounding(self, restated: Restated, sums: Sums, shares: Array) -> Rounding:
        size, heft = (float((each * shares).sum()) for each in (sums.size, sums.heft))
        rounded = ROUNDINGS * restated.case.format.u * (size + heft)
        return Rounding(OF_THE_LOSS * size + OF_EACH_TERM * heft + rounded, magnified=False)

    def infinite(self, hypothesis: Hypothesis) -> bool:
        return False


def _until_nan(blocks: Iterator[Rows]) -> Iterator[Rows]:
    """One NaN decides the loss."""
    for block in blocks:
        yield block
        if np.isnan(block.loss).any():
            return


def _rough_rows(cases: Cases, block: Case, effects: Sequence[Effect]) -> Rows:
    case, rules = ruled(block, effects)
    terms = _rough_terms(case, rules, effects)
    if terms is not None and math.isfinite(terms.sum()):
        return weighted_rows(cases, block, case, rules, Estimate(terms, np.zeros_like(terms)), keeps_nan=False)
    widened = {name: array.astype(float) for name, array in block.inputs.items() if array.dtype.kind == "f"}
    return exact_rows(cases, block.but(**widened), effects)


def _rough_terms(case: Case, rules: Rules, effects: Sequence[Effect]) -> Array | None:
    """None if there is no quicker way than the oracle's."""
    if over_classes(case):
        return _cross_entropy(case, rules)
    if (rules.formula or LOSSES[case.loss].forms[case.options.form].formula) in DERIVED:
        return None
    return terms_of(case, rules._replace(value_only=True, exact_only=True), effects).value.exact


def _cross_entropy(case: Case, rules: Rules) -> Array:
    x, form = _activated(case, rules), case.options.form
    if form == "logits":
        x = x - x.max(-1, keepdims=True)
        normaliser = np.log(total(np.exp(x)))
    elif form == "probs":
        x = x / total(x) if rules.renormalise == "before" else x
        x = np.clip(x, *rules.clip) if rules.clip else x
        normaliser = np.log(total(x)) if rules.renormalise == "after" else np.zeros(1)
    else:
        normaliser = np.zeros(1)

    def nats(chosen: Array) -> Array:
        return np.asarray(normaliser - (np.log(chosen) if form == "probs" else chosen))

    if case.labelled and not case.options.smoothing:
        labels = np.where(case.kept, case.target, 0)
        terms = nats(np.take_along_axis(x, labels[..., None], -1))[..., 0].astype(float)
        terms = terms * case.inputs["weight"][labels] if case.options.weights == "class" else terms
    elif case.options.smoothing == 1 and case.options.weights != "class":
        terms = nats(x).mean(-1).astype(float)
    else:
        terms = (dense_target(case) * nats(x)).sum(-1, float)
    return np.where(case.kept, terms, 0) if case.labelled else terms


def _activated(case: Case, rules: Rules) -> Array:
    x = case.prediction
    if case.options.activation == "none":
        return x
    if case.options.activation == "sigmoid":
        p = 1 / (1 + np.exp(-x))
    else:
        p = np.exp(x - x.max(-1, keepdims=True))
        p /= total(p)
    return narrowly_rounded(rules.format, p) if rules.rounds_activation else p
