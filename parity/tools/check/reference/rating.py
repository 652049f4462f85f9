"""The severity of one wrong answer. docs/reference.md has the rules in words."""

from math import sqrt

import numpy as np

from ....model.formats import FLOAT32
from ....runs.numbers import largest
from ....runs.severity import Severity, rank
from ....worker.outputs import is_derivative
from ....worker.wire import BREAKDOWNS
from .judging import Reading
from .precision import ROUNDINGS
from .trials import SIZES, Way
from .truth import Truth

CLEARLY = 8  # budgets
COARSELY = 2  # budgets, where each step may round to half precision
INPUT_ROUNDINGS = 16


def severity_of(truth: Truth, way: Way, reading: Reading) -> Severity:
    return max(_of_error(truth, way, reading), truth.trial.severity, key=rank)


def _of_error(truth: Truth, way: Way, reading: Reading) -> Severity:
    precision, problem = truth.precision, reading.problem
    is_refusal = reading.kind == "raises" and reading.outcome.error not in BREAKDOWNS
    if is_refusal and (way.context == "second-backward" or truth.trial.setting):
        return "low"  # the example does not ask for it, and a refusal misleads nobody
    if reading.kind != "numbers" or problem:
        return "medium" if truth.breaks_down or (problem and problem.kind == "dtype") else "high"
    # autograd adds each chunk's share of a gradient in the input's dtype, and a chunk may be one row.
    is_a_long_sum = SIZES in truth.trial.topics and all(map(is_derivative, reading.wrong))
    if precision.coarse and is_a_long_sum and _is_within(sqrt(max(truth.trial.sizes.values())), truth, reading):
        return "low"
    if precision.format.u < FLOAT32.u:  # it may only have cast to float32
        is_slight = _is_within(CLEARLY * ROUNDINGS * FLOAT32.u / precision.format.u, truth, reading)
    elif precision.upcasts:
        is_slight = _is_within(INPUT_ROUNDINGS, truth, reading)
    else:
        is_slight = reading.usage < (COARSELY if precision.coarse else CLEARLY)
    return "medium" if is_slight or truth.breaks_down else "high"


def _is_within(roundings: float, truth: Truth, reading: Reading) -> bool:
    """Of each wrong output's largest element."""
    share = roundings * truth.precision.format.u
    errors = {name: np.abs(reading.outcome.outputs[name].array - truth.exact[name]) for name in reading.wrong}
    return all(largest(error) <= share * largest(truth.exact[name]) for name, error in errors.items())
