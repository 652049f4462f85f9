"""The measured budget of an adaptive softmax.

Its weights' gradients are sums over the rows, so the upstream gradient is part of what is measured.
"""

from functools import partial

import numpy as np

from ..losses.derivatives import differentiated
from ..model.case import Case
from ..model.formats import Array
from ..worker.outputs import VALUE
from .estimate import MULTIPLIER, Estimate, Rules, Terms
from .jitter import Noise, jittered
from .measured import Arrays, measured
from .reduction import backward, rounded


def through_clusters(case: Case, rules: Rules) -> Terms:
    """Each row's loss, and the gradients of the whole result."""
    ones = np.ones((len(case.prediction), 1))
    slopes = backward(case, rules, Estimate(ones, 0 * ones)).exact[:, 0]
    inputs = {name: case.inputs[name] for name in case.differentiable}
    plain, scaled = (
        measured(partial(_outputs, case, rules, each), inputs, case.differentiable, rules, has_kinks=False)
        for each in (ones[:, 0], slopes)
    )
    underflow = MULTIPLIER * rules.format.tiny * _magnification(case)
    return Terms(plain[VALUE], {name: rounded(scaled[name].widened(underflow), rules) for name in inputs})


def _magnification(case: Case) -> float:
    """Bounds what the backward pass multiplies an error in the logits' gradient by."""
    sums = {name: np.abs(case.inputs[name]).sum(0).max(initial=1) for name in case.differentiable}
    return float(sums.pop("hidden") * max(sums.values()) ** 2)


def _outputs(case: Case, rules: Rules, slopes: Array, draws: Arrays, jitter: float) -> Arrays:
    def scaled(**inputs: Array) -> Array:
        losses = case.form.formula(**inputs, target=case.target)
        return losses * slopes.astype(losses.dtype)

    if jitter:
        noise = Noise(jitter, rules.u_sum, np.random.Generator(np.random.PCG64(0)))
        value, gradients = jittered(scaled, draws, case.differentiable, noise)
    else:
        value, pull_back = differentiated(scaled, draws, case.differentiable)
        gradients = pull_back(np.ones_like(value))
    return {VALUE: value, **gradients}
