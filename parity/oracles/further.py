"""The derivatives beyond a case's usual gradients. docs/budget.md explains their budgets.

They are slopes of the formula's oracle itself, so they follow each convention and defect that it follows.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import ANY, INFINITE
from ..model.tangents import power_of_two, tangents
from ..worker.outputs import OTHER_INPUTS, SECOND, VALUE, gradient_names, gradient_of, product_names, second_of
from . import formula, slopes
from .effect import Effect, Estimates, ruling
from .estimate import MULTIPLIER, Estimate
from .expectation import ArrayType, Expectation
from .reduction import backward
from .slopes import AROUND

STEPS = 8  # a further derivative may lose this many times what the outputs that it comes from may lose
EXACT_ONLY = ruling(exact_only=True)


@np.errstate(all="ignore")
def expect(case: Case, effects: Sequence[Effect] = (), known: formula.Known | None = None) -> Expectation:
    """The usual outputs, and those that the option `derivative` adds."""
    usual = formula.expect(case, effects, known)
    if not case.options.is_further:
        return usual
    further = further_outputs(case, effects, known)
    for effect in effects:
        further = effect.further(*formula.ruled(case, effects), further) if effect.further else further
    types = {name: ArrayType(np.shape(each.exact), case.dtype) for name, each in further.items()}
    spans = [formula.span_of(name, each) for name, each in further.items()]
    return usual._replace(types=usual.types | types, spans=[*usual.spans, *spans])


def further_outputs(case: Case, effects: Sequence[Effect] = (), known: formula.Known | None = None) -> Estimates:
    """Before any effect amends them."""
    known = {} if known is None else known
    usual, kind = _estimates(formula.expect(case, effects, known)), case.options.derivative
    if kind == OTHER_INPUTS:
        return _of_other_inputs(case, effects, usual)

    def with_upstream(upstream: Array) -> Estimates:
        return _estimates(formula.expect(case.but(upstream=upstream), effects, known))

    found = _second(case, effects, usual) if kind == SECOND else {}
    return found | {product_names(kind, case.differentiable)[-1]: _of_value(case, with_upstream, usual[VALUE])}


def _estimates(expectation: Expectation) -> Estimates:
    spans = expectation.whole().items()
    return {name: Estimate(span.exact, span.budget / MULTIPLIER, span.fragile) for name, span in spans}


def _exact(case: Case, effects: Sequence[Effect]) -> Estimates:
    return _estimates(formula.expect(case, [*effects, EXACT_ONLY]))


def _second(case: Case, effects: Sequence[Effect], usual: Estimates) -> Estimates:
    """Tangents have the scale of their inputs, so the terms of these products are as large as the gradients'."""
    directions = tangents(case).items()
    moved = ({name: case.inputs[name] + point * slopes.STEP * each for name, each in directions} for point in AROUND)
    around = [_exact(case.but(**inputs), effects) for inputs in moved]
    found = {}
    for name, output in gradient_names(case.differentiable).items():
        gradient = usual[output]
        size = np.abs(case.inputs[name])  # beside a pole at 0, the curvature is about the gradient over this
        too_steep = (size > 0) & (STEPS * np.abs(gradient.exact) > case.format.largest * size)
        unit = np.where(_is_broken(gradient) | too_steep, np.nan, gradient.unit)
        unit = unit.max(-1, keepdims=True) if LOSSES[case.loss].by_row else unit
        slope = slopes.between([each[output].exact for each in around], slopes.STEP, _noise(case, unit))
        found[second_of(name)] = _settled(case, slope, unit)
    return found


def _of_value(case: Case, with_upstream: Callable[[Array], Estimates], value: Estimate) -> Estimate:
    """Each value's gradients times the tangents. Where rows share an input, the values are taken one at a time."""
    shape = np.shape(value.exact)
    if LOSSES[case.loss].axes and shape:
        each = [_times_tangents(case, with_upstream(one), ()) for one in np.eye(math.prod(shape))]
        product = Estimate(*np.transpose([[part.exact, part.unit] for part in each]).reshape(2, *shape))
    else:
        product = _times_tangents(case, with_upstream(np.ones(1)), shape)
    unit = np.where(_is_broken(value), np.nan, product.unit + case.format.tiny)
    return Estimate(product.exact, unit).where(np.isnan(unit), 0.0, np.inf, ANY)


def _times_tangents(case: Case, outputs: Estimates, shape: tuple[int, ...]) -> Estimate:
    """Summed to this shape. The unit is NaN where a gradient is not finite."""
    exact, unit = np.zeros(shape), np.zeros(shape)
    for name, tangent in tangents(case).items():
        gradient = outputs[gradient_names(case.differentiable)[name]]
        terms = np.where(_is_broken(gradient), np.nan, gradient.exact) * tangent
        exact += summed_to(shape, terms)
        unit += summed_to(shape, 2 * gradient.unit * np.abs(tangent) + STEPS * case.format.u * np.abs(terms))
    return Estimate(exact, unit)


def summed_to(shape: tuple[int, ...], array: Array) -> Array:
    """Over its last axes."""
    return np.asarray(array.sum(tuple(range(len(shape), array.ndim))))


def _of_other_inputs(case: Case, effects: Sequence[Effect], usual: Estimates) -> Estimates:
    """The target of a whole batch is shared by its values, as weights are."""
    by_row = () if LOSSES[case.loss].per is Per.BATCH else ("target",)
    return {
        gradient_of(name): _of_target(case, effects) if name in by_row else _of_weights(case, effects, name, usual)
        for name in case.other_inputs
    }


def _of_target(case: Case, effects: Sequence[Effect]) -> Estimate:
    def unreduced(target: Array) -> Array:
        exactly = [*effects, EXACT_ONLY]
        return formula.terms_of(*formula.ruled(case.but(target=target), exactly), exactly).value.exact

    restated, rules = formula.ruled(case, effects)
    terms, domain = formula.terms_of(restated, rules, effects), case.form.inputs["target"].domain
    value = terms.value
    function: slopes.Function = unreduced
    unit = np.where(_is_broken(value), np.nan, value.unit)
    if LOSSES[case.loss].by_row:
        function, unit = slopes.one_column_at_a_time(unreduced, case.target), unit[..., None]
    slope = slopes.by_element(function, case.target, _noise(case, unit))
    if domain.kind == "values":  # it has the prediction's scale, and its gradient has like terms
        unit = unit / np.maximum(np.abs(case.target), 1) + terms.gradient.unit
    local = _settled(case, slope, unit)
    gradient = backward(restated, rules, local._replace(unit=np.nan_to_num(local.unit, posinf=0)))
    return gradient.where(local.unit == np.inf, 0.0, np.inf, local.fragile)


def _of_weights(case: Case, effects: Sequence[Effect], name: str, usual: Estimates) -> Estimate:
    weights, value = case.inputs[name], usual[VALUE]
    upstream = np.resize(case.upstream, np.shape(value.exact))

    def total(flat: Array) -> Array:
        return np.sum(upstream * _exact(case.but(**{name: flat.reshape(weights.shape)}), effects)[VALUE].exact)

    flat, step = weights.ravel(), slopes.STEP * power_of_two(np.abs(weights).max())
    each_moved = slopes.one_column_at_a_time(total, flat)
    unit = np.where(_is_broken(value), np.nan, np.abs(upstream) * value.unit).sum()
    totals = [each_moved(flat + point * step).reshape(weights.shape) for point in AROUND]
    return _settled(case, slopes.between(totals, step, _noise(case, unit)), unit / np.abs(weights).max())


def _noise(case: Case, unit: Array) -> Array:
    """The reference's own rounding of an output that has this unit in the case's dtype."""
    return np.asarray(slopes.ROUNDING * unit / case.format.u)


def _is_broken(output: Estimate) -> Array:
    return ~np.isfinite(output.exact) | (output.fragile != 0)


def _settled(case: Case, slope: slopes.Slope, unit: Array) -> Estimate:
    """`unit` is NaN where the outputs that it comes from are not finite. Anything is right there.

    At a pole any number is right, since a softmax or a sigmoid before it would multiply it by 0, but NaN is not.
    """
    own = STEPS * (unit + case.format.u * np.abs(slope.exact)) + case.format.tiny
    estimate = Estimate(slope.exact, own).widened(slope.error)
    estimate = estimate.where(slope.doubt == np.inf, 0.0, np.inf, INFINITE)
    return estimate.where(np.isnan(own) | ~np.isfinite(slope.exact), 0.0, np.inf, ANY)
