"""Small makers of symptoms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import flags_of
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms
from ...oracles.rows import classes_last

Mask = Callable[[Case], Any]


def scores(case: Case) -> Array:
    """The prediction, classes last."""
    return classes_last(case, case.prediction)


def in_float16(case: Case) -> bool:
    return case.dtype == "float16" and case.options.precision != "mixed"


def in_half(case: Case) -> bool:
    return case.format.half and case.options.precision != "mixed"


def incoming(case: Case) -> float:
    """The most that the backward pass multiplies a term's slope by: the upstream gradient, times any weight."""
    return float(np.abs(case.upstream).max() * (1 if case.weight is None else np.abs(case.weight).max(initial=0)))


def weighted_under_autocast(case: Case) -> bool:
    return case.weight is not None and case.format.half and not in_half(case)


def without_autocast(case: Case) -> Case:
    return case.but(precision="plain")


def in_own_format(case: Case, rules: Rules) -> Rules:
    return rules._replace(format=case.format)


def somewhere(mask: Mask, precondition: Mask) -> Mask:
    return lambda case: precondition(case) and np.any(mask(case))


def _amending(value: Mask | None, gradient: Mask | None, amend: Callable[[Estimate, Any], Estimate]) -> Effect:
    def amended(case: Case, _: object, terms: Terms) -> Terms:
        if value:
            terms = terms.but(value=amend(terms.value, value(case)))
        return terms.each_gradient(lambda each: amend(each, gradient(case))) if gradient else terms

    return Effect(rows=amended)


def nan_at(value: Mask | None = None, gradient: Mask | None = None) -> Effect:
    """NaN in just these unreduced values and gradient elements."""
    return _amending(value, gradient, lambda part, mask: part.where(mask, np.nan))


def may_break_at(flags: Any, value: Mask | None = None, gradient: Mask | None = None) -> Effect:
    """These infinities, or NaN, in any of these unreduced values and gradient elements, or else the right numbers."""
    return _amending(value, gradient, lambda part, mask: part.allowing(flags * mask))


def underflowing(gradient: Estimate, lost: Any, products: int) -> Estimate:
    """Each product that underflows becomes 0 or at most twice itself, however much the gradient then magnifies it."""
    return gradient.widened(np.minimum(lost, (2**products - 1) * np.abs(gradient.exact)))


def as_far_as(estimate: Estimate, result: Array) -> Estimate:
    """Anything from the right answer to this one."""
    return estimate.widened(np.nan_to_num(np.abs(result - estimate.exact), posinf=0)).allowing(flags_of(result))


def buffer_of_sliced(vector: Array) -> Array:
    """The memory from a sliced vector's first element on, which has a 1 after each of them."""
    return np.column_stack((vector, np.ones_like(vector))).ravel()


def one_logit(size: int, index: int) -> Array:
    return 20.0 * (np.arange(size) == index)[None]


IN_FLOAT32 = "keras.ops.cast(keras.losses.{}(target, prediction), '{}')"  # a workaround
TF_IN_FLOAT32 = "tf.cast(keras.losses.{}(target, tf.cast(prediction, 'float32')), '{}')"  # the same, in Keras 2 too
WITH_NAN = "{} + 0 * (prediction * prediction).sum()"  # a term of 0 that carries a NaN into the value and the gradient
WATCH_THE_LOSS = "Or test the loss itself for NaN before each step: a loss scaler looks only at the gradients."
