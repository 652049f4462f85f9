"""The budget of a loss of the similarities between embeddings. docs/budget.md explains it.

Each row of similarities gives one value, so its budget is measured as any row's is. A matrix product then takes its
gradient back to the embeddings.
"""

from functools import partial
from typing import Any

import numpy as np

from ..losses import circle
from ..losses.loss import Formula
from ..model.case import Case
from ..model.formats import Array
from ..model.nonfinite import ANY
from ..model.products import product
from ..worker.outputs import VALUE
from .estimate import MULTIPLIER, Estimate, Rules, Terms
from .measured import NUDGE, measured
from .rows import outputs_of


def references(case: Case) -> Array:
    return case.inputs.get("ref_embeddings", case.prediction)


def similarities(case: Case) -> Array:
    return product(case.prediction, references(case).T)


def sides(case: Case) -> Array:
    removes_diagonal = case.options.get("remove_diagonal") in (None, True)
    return np.asarray(circle.sides_of(case.target, case.inputs.get("ref_labels"), removes_diagonal))


def settings(case: Case) -> dict[str, Any]:
    """What a formula of the similarities takes by keyword."""
    return {name: value for name, value in case.options.own if name in ("gamma", "margin")}


def _underflow(case: Case, rules: Rules) -> float:
    """The unit of a pair's share, if that underflows before the slope of its exponent multiplies it."""
    return float(2 * abs(settings(case).get("gamma", circle.GAMMA)) * rules.format.tiny)


def _blurred(formula: Formula, similarities: Array, sides: Array, blur: Array, size: Array) -> Array:
    """`blur` is 1 but for its nudge. A kernel may also round each similarity as a distance."""
    distances = 1 - (similarities + (blur - 1) * size)
    return formula(1 - distances, sides)


def of_similarities(case: Case, rules: Rules) -> Terms:
    """The gradient is that of the similarities. A formula among the rules takes them and their sides."""
    formula = partial(rules.formula or circle.of_similarities, **settings(case))
    # A dot product's error follows the size of its terms, and their number.
    size = product(np.abs(case.prediction), np.abs(references(case)).T) * max(1, case.classes / (2 * NUDGE))
    inputs = {"similarities": similarities(case), "sides": sides(case), "blur": np.ones_like(size), "size": size}
    evaluate = partial(outputs_of, partial(_blurred, formula), ("similarities",), rules)
    estimates = measured(evaluate, inputs, ["blur"], rules)
    gradient = estimates["similarities"].widened(MULTIPLIER * _underflow(case, rules))
    return Terms(estimates[VALUE], {"prediction": gradient})


def to_embeddings(case: Case, rules: Rules, gradient: Estimate) -> dict[str, Estimate]:
    """The gradients of the embeddings, from that of their similarities."""
    parts = np.broadcast_arrays(*gradient.widened(MULTIPLIER * _underflow(case, rules)))
    of_rows = _times(Estimate(*parts), references(case), case, rules)
    of_references = _times(Estimate(*(part.T for part in parts)), case.prediction, case, rules)
    if "ref_embeddings" in case.inputs:
        return {"prediction": of_rows, "ref_embeddings": of_references}
    return {"prediction": of_rows.plus(of_references)}


def _times(slopes: Estimate, factor: Array, case: Case, rules: Rules) -> Estimate:
    """It is rounded to the dtype of the embeddings, which may be narrower than that of the arithmetic."""
    exact, size = product(slopes.exact, factor), product(np.abs(slopes.exact), np.abs(factor))
    unit = product(slopes.unit, np.abs(factor)) + len(factor) * rules.u_sum * size
    unit += case.format.u * np.abs(exact) + case.format.tiny
    overflows = 2 * size + MULTIPLIER * unit > case.format.largest  # the other product may be added to it
    return Estimate(exact, unit, ANY * (overflows | slopes.fragile.any(-1, keepdims=True)))
