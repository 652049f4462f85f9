"""The oracle that runs a loss's formula, under any set of departures from the textbook."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case
from ..model.formats import FLOAT32, Array
from ..worker.outputs import GRADIENT, VALUE, gradient_names
from .blocks import blocks, in_parallel, is_split
from .broadcasting import with_shared_variance
from .clusters import through_clusters
from .effect import Effect
from .estimate import MULTIPLIER, Estimate, Rules, Terms
from .expectation import ArrayType, Expectation, Span
from .layer import blurred, pulled_back
from .loop import Unreduced, looped
from .pipeline import trained
from .reduction import Subtotal, backward, finished, subtotal, weighted
from .rows import unreduced
from .similarities import of_similarities, to_embeddings

KEPT = 1 << 21  # elements; a larger answer is worked out again each time that it is read

Known = dict[tuple[tuple[Effect, ...], Rules], Terms]  # the unreduced terms of one case, by what made them


class _Block(NamedTuple):
    case: Case  # as the effects restate it
    rules: Rules
    terms: Estimate  # of the value, not yet summed
    gradients: dict[str, Estimate]  # by their inputs' names


@np.errstate(all="ignore")
def expect(case: Case, effects: Sequence[Effect] = (), known: Known | None = None) -> Expectation:
    """`known` lets calls for one case share their work."""
    if case.options.has_loop:
        return _of_loop(case, effects)
    if case.options.pool != "row":  # pooling keeps the order of the elements, so only the gradient's shape differs
        pooled = expect(case.pooled, effects, known)
        gradient = pooled.types[GRADIENT]._replace(shape=case.prediction.shape)
        return pooled._replace(types=pooled.types | {GRADIENT: gradient})
    if case.options.variances != "element":
        return with_shared_variance(case, expect(case.broadcast, effects, known))
    if case.family == "pipeline":
        restated, rules = ruled(case, effects)
        trained_terms = trained(restated, rules)
        value, gradients = trained_terms.value, trained_terms.gradients
    else:
        first = _evaluated(effects, next(blocks(case)), known)
        rules, gradients = first.rules, first.gradients
        value = _result(first.case, rules, first.terms, effects)
    outputs = {VALUE: value, **_named(case, gradients)}
    shapes = {name: np.shape(output.exact) for name, output in outputs.items()}
    spans: Iterable[Span]
    if is_split(case):
        shapes = {name: shape and (len(case.prediction), *shape[1:]) for name, shape in shapes.items()}
        spans = _Streamed(case, effects, first)
        spans = list(spans) if case.prediction.size <= KEPT else spans
    else:
        spans = [span_of(name, output) for name, output in outputs.items()]
    dtype, raises = rules.format.name, None
    for effect in effects:
        dtype, raises = effect.dtype or dtype, raises or effect.raises
    dtypes = {VALUE: dtype}
    if case.options.wide == "targets" and "target" in case.differentiable:  # a gradient has its input's dtype
        dtypes[gradient_names(case.differentiable)["target"]] = FLOAT32.name
    types = {name: ArrayType(shape, dtypes.get(name, case.dtype)) for name, shape in shapes.items()}
    return Expectation(types, spans, raises)


def _of_loop(case: Case, effects: Sequence[Effect]) -> Expectation:
    def loss_of(head: Case) -> Unreduced:
        restated, rules = ruled(head, effects)
        return Unreduced(restated, rules, terms_of(restated, rules, effects))

    terms = looped(case, ruled(case.head, effects)[1], loss_of)
    outputs = {VALUE: terms.value, GRADIENT: terms.gradient}
    types = {name: ArrayType(output.exact.shape, case.dtype) for name, output in outputs.items()}
    raises = next((effect.raises for effect in effects if effect.raises), None)
    return Expectation(types, [span_of(name, output) for name, output in outputs.items()], raises)


def _named(case: Case, gradients: Mapping[str, Estimate]) -> dict[str, Estimate]:
    """The gradients by the names of their outputs."""
    return {output: gradients[name] for name, output in gradient_names(case.differentiable).items()}


@dataclass(frozen=True)
class _Streamed:
    """The spans of a case that is split into blocks."""

    case: Case
    effects: Sequence[Effect]
    first: _Block

    def __iter__(self) -> Iterator[Span]:
        subtotals = []
        threaded = partial(in_parallel, width=self.case.prediction[0].size)
        for spans, part in (threaded if self.case.prediction.size > KEPT else map)(self._spans, blocks(self.case)):
            yield from spans
            subtotals += part
        if subtotals:
            case, rules = self.first.case, self.first.rules
            with np.errstate(all="ignore"):
                value = _amended("value", self.effects, self.case, rules, finished(case, rules, subtotals))
            yield span_of(VALUE, value)

    @np.errstate(all="ignore")
    def _spans(self, block: Case) -> tuple[list[Span], list[Subtotal]]:
        case, rules, terms, gradients = _evaluated(self.effects, block) if block.first_row else self.first
        spans = [span_of(name, gradient, block.first_row) for name, gradient in _named(case, gradients).items()]
        if case.options.reduction != "none":
            return spans, [subtotal(terms)]
        value = _result(case, rules, terms, self.effects)
        return [span_of(VALUE, value, block.first_row), *spans], []


def ruled(case: Case, effects: Sequence[Effect]) -> tuple[Case, Rules]:
    """The case as the effects restate it, and the rules that they set."""
    mixed = case.options.precision == "mixed" and case.format.half
    rules = Rules(FLOAT32 if mixed else case.format, last_axis="sum" if LOSSES[case.loss].summed else "keep")
    for effect in sorted(effects, key=lambda effect: not effect.comes_first):
        case = effect.case(case) if effect.case else case
        rules = effect.rules(case, rules) if effect.rules else rules
    return case, rules


def _unreduced(case: Case, rules: Rules) -> Terms:
    return of_similarities(case, rules) if LOSSES[case.loss].has_similarities else unreduced(case, rules)


def terms_of(case: Case, rules: Rules, effects: Sequence[Effect]) -> Terms:
    """The loss of a ruled case, before weights by row and reduction."""
    terms: Terms = _amended("rows", effects, case, rules, _unreduced(case, rules))
    return terms


def _unreduced_once(case: Case, rules: Rules, effects: Sequence[Effect], known: Known) -> Terms:
    """Most effects only amend these terms, or change how they are added up."""
    if LOSSES[case.loss].per is Per.BATCH:  # its terms hold the upstream gradient
        return _unreduced(case, rules)
    makers = tuple(effect for effect in effects if effect.case or (effect.rules and rules.formula))
    key = makers, rules._replace(formula=None, last_axis="", denominator="", empty_mean=0, factor=1)
    if key not in known:
        known[key] = _unreduced(case, rules)
    return known[key]


def _evaluated(effects: Sequence[Effect], block: Case, known: Known | None = None) -> _Block:
    case, rules = ruled(block.head, effects)
    if LOSSES[case.loss].has_clusters:
        whole = through_clusters(case, rules)
        return _Block(case, rules, weighted(case, rules, whole.value), dict(whole.gradients))
    terms = _amended(
        "rows", effects, case, rules, _unreduced_once(case, rules, effects, {} if known is None else known)
    )
    has_layer = bool(LOSSES[block.loss].head)
    terms = blurred(block, case, rules, terms) if has_layer else terms
    gradients = {name: _gradient(effects, case, rules, local) for name, local in terms.gradients.items()}
    gradients = pulled_back(block, case, rules, gradients["prediction"]) if has_layer else gradients
    if LOSSES[block.loss].has_similarities:
        gradients = to_embeddings(case, rules, gradients["prediction"])
    return _Block(case, rules, weighted(case, rules, terms.value), gradients)


def _gradient(effects: Sequence[Effect], case: Case, rules: Rules, local: Estimate) -> Estimate:
    gradient: Estimate = _amended("gradient", effects, case, rules, backward(case, rules, local))
    if case.options.axis == -1:
        return gradient
    return Estimate(
        *map(partial(np.moveaxis, source=-1, destination=case.options.axis), np.broadcast_arrays(*gradient))
    )


def _result(case: Case, rules: Rules, value: Estimate, effects: Sequence[Effect]) -> Estimate:
    return _amended("value", effects, case, rules, finished(case, rules, value))


def _amended(stage: str, effects: Sequence[Effect], case: Case, rules: Rules, result: Any) -> Any:
    for effect in effects:
        result = amend(case, rules, result) if (amend := getattr(effect, stage)) else result
    return result


def span_of(output: str, estimate: Estimate, first_row: int = 0) -> Span:
    exact, budget = np.ravel(estimate.exact), np.ravel(estimate.unit) * MULTIPLIER
    if not math.isfinite(np.add.reduce(exact)):
        budget[~np.isfinite(exact)] = 0
    start = first_row and first_row * estimate.exact[0].size
    return Span(output, exact, budget, np.ravel(_spread(estimate)), start)


def _spread(estimate: Estimate) -> Array:
    """Its `fragile`, in full."""
    shape = np.shape(estimate.exact)
    return estimate.fragile if np.shape(estimate.fragile) == shape else np.full(shape, estimate.fragile)
