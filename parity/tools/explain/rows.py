"""Each row's loss under some effects, as the formula's oracle gives it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...ledger.slips.inputs import fed, infinite_logarithms
from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, weigh
from ...oracles.formula import ruled, terms_of
from ...oracles.reduction import label_weights, term_weights
from ...oracles.rows import dense_target
from .setups import Cases

FLUSHED = 100  # what a probability may add to the loss, if a framework takes it for 0


class Rows(NamedTuple):
    """Each array has the predictions' first axis, and one axis for their others but the last."""

    loss: Array  # weighted, and with 0 * inf counted as 0
    unit: Array  # of that loss's error
    terms: Array  # how many terms count
    mass: Array  # their weight


def rows_of(cases: Cases, effects: Sequence[Effect]) -> Rows:
    return joined(cases, cases.map(lambda block: exact_rows(cases, block, effects)))


def joined(cases: Cases, blocks: Iterable[Rows]) -> Rows:
    return Rows(*(np.concatenate(parts).reshape(cases.rows[0], -1) for parts in zip(*blocks, strict=True)))


def exact_rows(cases: Cases, block: Case, effects: Sequence[Effect]) -> Rows:
    case, rules = ruled(block, effects)
    value = terms_of(case, rules._replace(value_only=True, bounds_sums=False), effects).value
    value = value._replace(unit=np.abs(value.unit) + _flushed(case, rules))
    return weighted_rows(cases, block, case, rules, value, keeps_nan=any(effect.rows for effect in effects))


def weighted_rows(cases: Cases, block: Case, case: Case, rules: Rules, value: Estimate, keeps_nan: bool) -> Rows:
    """From the terms of a block, which the effects restate as `case`."""
    exact = value.exact + cases.spread
    if not np.abs(exact).max() <= rules.format.largest:
        exact = np.where(exact > rules.format.largest, np.inf, exact)
    count = cases.copies * (case.kept * 1.0 if case.labelled else np.ones(exact.shape))
    weights = term_weights(case)
    factor = count if weights is None else count * weights

    def by_row(terms: Array) -> Array:
        return terms if LOSSES[case.loss].by_row else terms.sum(-1)

    loss = weigh(factor, exact)
    if keeps_nan:  # a NaN that an effect asks for outlasts a weight of 0
        loss = np.where(np.isnan(exact), np.nan, loss)
    unit = by_row(weigh(np.abs(factor), value.unit))
    return Rows(by_row(loss), unit, by_row(count), by_row(count * _weights(block)))


def _weights(case: Case) -> Any:
    """What each term counts for in a mean over the weights."""
    if case.weight is None or (weights := term_weights(case)) is not None:
        return 1.0 if case.weight is None else weights
    return label_weights(case) if case.labelled else case.target @ case.weight


def _subnormal(case: Case, rules: Rules, x: Array) -> Any:
    unguarded = case.options.form == "probs" and not rules.clip
    return unguarded and (x > 0) & (x < rules.format.tiny)


def _flushed(case: Case, rules: Rules) -> Any:
    """The error of taking the given probabilities that are subnormal for 0."""
    if case.options.activation != "none" or not np.any(subnormal := _subnormal(case, rules, case.prediction)):
        return 0.0
    error = FLUSHED * subnormal * dense_target(case)
    return error.sum(-1) if LOSSES[case.loss].by_row else error


def has_infinities(cases: Cases, effects: Sequence[Effect]) -> bool:
    """Whether, in a row that counts, a logarithm is not finite, or would not be with subnormals flushed."""

    def in_block(block: Case) -> bool:
        case, rules = ruled(block, effects)
        x = fed(case, rules)
        infinite = infinite_logarithms(case, rules, x) | _subnormal(case, rules, x)
        return bool((infinite.any(-1) & case.kept if case.labelled else infinite).any())

    return cases.batch.kind != "values" and any(cases.map(in_block))
