"""The error units of a loss that sums over the paths through frames. docs/budget.md has the derivation."""

from functools import partial

import numpy as np

from ..losses import ctc
from ..losses.derivatives import differentiated
from ..losses.loss import Formula
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import NAN
from .activations import log_softmax
from .estimate import MULTIPLIER, Estimate, Rules, Terms, total, weigh


def frames_first(case: Case, array: Array) -> Array:
    """From the prediction's order of axes, or back to it."""
    return np.swapaxes(array, 0, case.form.prediction.axes.index("frames"))


def counted(case: Case) -> Array:
    """A mask of the frames that are not padding, which broadcasts to the prediction."""
    frames = np.arange(case.lengths["frames"])
    return frames_first(case, (frames[:, None] < case.inputs["input_lengths"])[..., None])


def summed_over_paths(case: Case, rules: Rules) -> Terms:
    """A formula among the rules takes log-probabilities, with the frames first."""
    if case.form.prediction.domain.kind == "log_probs":
        return _of_log_probabilities(case, case.prediction, rules)
    log_probs, backward = log_softmax(case.prediction, rules)
    terms = _of_log_probabilities(case, log_probs.exact, rules)
    shares = -terms.gradient.exact
    value = terms.value.widened(MULTIPLIER * _along_a_path(case, shares, log_probs.unit))
    gradient = backward(terms.gradient)._replace(fragile=terms.gradient.fragile)
    # All paths share the error of a frame's normaliser, so only that of each log-probability's own size moves them.
    own = rules.u * np.abs(log_probs.exact)
    drift = MULTIPLIER * (case.spread(_along_a_path(case, shares, own)) + own)
    moved = np.minimum(weigh(shares, np.expm1(drift)), 1)
    return terms.but(value, gradient.widened(np.minimum(moved, total(moved) - moved)))  # they still add up to 1


def _along_a_path(case: Case, shares: Array, amounts: Array) -> Array:
    """For each row, their sum, on average over the paths that spell its target."""
    return np.asarray(frames_first(case, weigh(shares, amounts)).sum((0, 2)))


def _of_log_probabilities(case: Case, log_probs: Array, rules: Rules) -> Terms:
    formula: Formula = rules.formula or ctc.from_log_probabilities
    inputs = {name: case.inputs[name] for name in case.form.inputs} | {"prediction": frames_first(case, log_probs)}
    value, pull_back = differentiated(partial(formula, **dict(case.options.own)), inputs, ["prediction"])
    # Of the paths that spell the target, the share that takes each class in each frame.
    shares = -frames_first(case, pull_back(np.ones_like(value))["prediction"])

    # Each frame rounds a running sum of logarithms, in float32 or better.
    roundings = case.inputs["input_lengths"] * rules.u_sum
    size = np.maximum(_along_a_path(case, shares, np.abs(log_probs)), np.nan_to_num(np.abs(value), posinf=0))
    value_unit = roundings * (1 + size)

    # A share is exp(forward + backward - total), and the paths of a small one are longer by its logarithm.
    rarity = np.abs(np.log(shares + (shares == 0)))
    unit = shares * (2 * case.spread(value_unit) + case.spread(roundings) * rarity + rules.u)
    # A kernel may add each probability to the gradient and take it away again, as one that mends torch's must.
    unit += rules.u * weigh(shares.any(-1, keepdims=True), np.exp(log_probs))
    undefined = np.broadcast_to(NAN * (case.spread(value == np.inf) & counted(case)), shares.shape)
    return Terms(Estimate(value, value_unit), {"prediction": Estimate(-shares, unit, undefined)})
