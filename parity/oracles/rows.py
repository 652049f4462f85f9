"""A case's loss before weights by row and reduction, with the classes on the last axis."""

from functools import partial
from typing import Any

import numpy as np

from ..losses import LOSSES
from ..losses.derivatives import differentiated
from ..losses.loss import Form, Formula, Loss, Per
from ..model.case import Case
from ..model.formats import Array
from ..worker.outputs import VALUE
from .activations import activated
from .derived import DERIVED, Operands
from .estimate import MULTIPLIER, Rules, Terms, total
from .jitter import Noise, jittered
from .measured import Arrays, Evaluate, measured
from .memory import remembered
from .paths import summed_over_paths
from .ties import SLOPES, across_ties

AT_ONCE = 1 << 17  # elements of nudged draws that go through a formula together


def classes_last(case: Case, array: Array) -> Array:
    return array if case.options.axis == -1 else np.moveaxis(array, case.options.axis, -1)


def dense_target(case: Case) -> Array:
    """The target with a class axis, smoothed, and weighted by class if the loss sums over classes."""
    over_classes, smoothing = LOSSES[case.loss].over_classes, case.options.smoothing
    if case.labelled:
        target = (case.target[..., None] == np.arange(case.classes)).astype(float)
    else:
        target = classes_last(case, np.exp(case.target) if case.options.target == "log" else case.target)
    if smoothing:
        target = target * (1 - smoothing) + smoothing / (case.classes if over_classes else 2)
    return target * case.weight if over_classes and case.options.weights == "class" else target


def unreduced(case: Case, rules: Rules) -> Terms:
    if LOSSES[case.loss].has_frames:
        return summed_over_paths(case, rules)
    form = LOSSES[case.loss].forms[case.options.form]
    formula = rules.formula or form.formula
    if LOSSES[case.loss].per is Per.BATCH:
        return _of_batch(case, form, formula, rules)
    terms = _derived(case, formula, rules) if formula in DERIVED else _measured(case, form, formula, rules)
    if case.options.ignore is None or not (ignored := ~case.kept).any():
        return terms
    terms = terms.each_gradient(lambda gradient: gradient.where(ignored[..., None], 0.0))
    return terms.but(value=terms.value.where(ignored, 0.0))


def _keywords(case: Case) -> dict[str, Any]:
    """What the formula takes besides its inputs."""
    stated = LOSSES[case.loss].options.keys() - LOSSES[case.loss].optional
    keywords: dict[str, Any] = {name: value for name, value in case.options.own if name in stated}
    if case.pos_weight is not None:
        keywords["pos_weight"] = case.pos_weight
    if case.options.target == "log":
        keywords["log_target"] = classes_last(case, case.target)
    return keywords


def _derived(case: Case, formula: Formula, rules: Rules) -> Terms:
    x, t = classes_last(case, case.prediction), dense_target(case)
    if x.size > 64 * case.classes**2:  # NumPy is slow at reducing a short, contiguous axis
        x, t = np.asfortranarray(x), np.asfortranarray(t)
    if case.options.activation == "none":
        return DERIVED[formula](Operands(x, t, _keywords(case), value_only=rules.value_only), rules)
    output, backward = activated(case.options.activation, x, rules)
    terms = DERIVED[formula](Operands(output.exact, t, _keywords(case), output.unit, rules.value_only), rules)
    return terms if rules.value_only else terms.but(gradient=backward(terms.gradient))


def _measured(case: Case, form: Form, formula: Formula, rules: Rules) -> Terms:
    inputs = {
        name: dense_target(case) if name == "target" else classes_last(case, case.inputs[name])
        for name in form.inputs
        if name in case.inputs
    }
    followed = Rules(rules.format, exact_only=rules.exact_only, bounds_sums=rules.bounds_sums)
    call = partial(_measure, case.loss, case.options.form, formula, inputs, _keywords(case), followed)
    return remembered(call, case.prediction.size)


def _measure(
    loss_name: str, form_name: str, formula: Formula, given: Arrays, keywords: dict[str, Any], rules: Rules
) -> Terms:
    loss, inputs = LOSSES[loss_name], dict(given)
    form = loss.forms[form_name]
    if loss.of_differences:  # the nudges then follow the size of the differences
        alike = [name for name in form.continuous if form.inputs[name].domain == form.prediction.domain]
        inputs |= {name: inputs[name] - _origin(loss, inputs) for name in alike}
    if loss.of_softmax and form_name == "logits" and inputs["prediction"].shape[-1] > 1:  # or the gaps to the top
        largest = inputs["prediction"].max(-1, keepdims=True)
        inputs["prediction"] = inputs["prediction"] - np.where(np.isfinite(largest), largest, 0)
    evaluate: Evaluate = partial(outputs_of, partial(formula, **keywords), form.differentiable, rules)
    if loss.has_classes and form_name in ("logits", "log_probs"):
        evaluate = partial(_without_new_mass, evaluate, inputs["target"] != 0)
    floor = MULTIPLIER * rules.u * loss.rounds_at
    nudged = [name for name in form.continuous if name in inputs]
    estimates = {name: each.widened(floor) for name, each in measured(evaluate, inputs, nudged, rules).items()}
    if formula in SLOPES and not rules.exact_only:
        slopes = SLOPES[formula](**inputs, rules=rules, **keywords)
        estimates["prediction"] = across_ties(estimates["prediction"], slopes, inputs["target"], rules)
    return Terms(estimates.pop(VALUE), estimates)


def _of_batch(case: Case, form: Form, formula: Formula, rules: Rules) -> Terms:
    """Several values may depend on one element, so its gradient takes each one's share of the upstream gradient."""
    terms = _measured(case, form, formula, rules)
    shares = np.resize(case.upstream, np.shape(terms.value.exact)) / (np.abs(case.upstream).max(initial=0) or 1)
    if not shares.ndim:
        return terms.each_gradient(lambda gradient: gradient.times(shares))

    def weighed(**arguments: Any) -> Array:
        values = formula(**arguments)
        return values * shares.astype(values.dtype)

    return _measured(case, form, weighed, rules).but(value=terms.value)


def _origin(loss: Loss, inputs: Arrays) -> Array:
    """What a loss of differences measures from: the label's score, or else its second input."""
    return total(inputs["target"] * inputs["prediction"]) if loss.has_classes else inputs[loss.inputs[1]]


def _without_new_mass(evaluate: Evaluate, has_mass: Array, draws: Arrays, jitter: float) -> Arrays:
    """A nudged target of 0 would meet a logarithm or a masked class, and spoil every draw."""
    return evaluate({**draws, "target": draws["target"] * has_mass}, jitter)


def outputs_of(formula: Formula, differentiable: tuple[str, ...], rules: Rules, draws: Arrays, jitter: float) -> Arrays:
    """The value, and the gradients by their inputs' names."""
    first, parts = draws[differentiable[0]], []
    step = max(1, AT_ONCE // max(first[0].size, 1))
    for start in range(0, len(first), step):
        some = {name: each[start : start + step] for name, each in draws.items()}
        if jitter:
            noise = Noise(jitter, rules.u_sum, np.random.Generator(np.random.PCG64(start)))
            value, gradients = jittered(formula, some, differentiable, noise)
        else:
            value, pull_back = differentiated(formula, some, differentiable)
            gradients = pull_back(np.ones_like(value))
        parts.append({VALUE: value, **gradients})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
