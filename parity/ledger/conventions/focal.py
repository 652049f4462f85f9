"""Conventions of the focal losses."""

from functools import partial
from typing import Any

import autograd.numpy as traced
import numpy as np

from ...losses import categorical_focal
from ...losses.binary_focal import focused, miss_of_logits, miss_of_probabilities
from ...losses.steps import log_softmax
from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import multiplied
from ...oracles.effect import Effect
from ...oracles.estimate import MULTIPLIER, Estimate, Rules, Terms, weigh
from ...oracles.rows import unreduced
from ..cause import KERAS, OPTAX, TORCH, UNREDUCED, Quotation, Remedy, Suspect, T, X, convention, example
from .probabilities import clip

MISSES = {"logits": miss_of_logits, "probs": miss_of_probabilities}  # by form


def binary(case: Case) -> bool:
    return case.loss == "binary_focal"


def _factor(prediction: Array, target: Array, form: str, **options: Any) -> Array:
    return focused(1.0, MISSES[form](prediction, target), target, **options)


def _product(first: Estimate, second: Estimate, rules: Rules) -> Estimate:
    """Where the second is infinite, so is the product, unless the first is 0."""
    exact = weigh(first.exact, second.exact)
    unit = weigh(np.abs(first.exact) + MULTIPLIER * first.unit, second.unit) + weigh(first.unit, np.abs(second.exact))
    return Estimate(exact, unit + rules.u * np.abs(exact), multiplied(second.fragile, first.exact))


def _entropy(case: Case, rules: Rules) -> Terms:
    entropy = case.but(loss="bce", form="probs")
    if case.options.form == "logits":  # past 1,000 the sigmoid is 0 or 1 in every dtype
        entropy = entropy.but(activation="sigmoid", prediction=np.clip(case.prediction, -1000, 1000))
    return unreduced(entropy, rules._replace(rounds_activation="quotient"))


def _factor_times_entropy(case: Case, rules: Rules, _: Terms) -> Terms:
    """The cross-entropy's derived budget follows a clip more closely than a measured one could."""
    factor = unreduced(case, rules._replace(formula=partial(_factor, form=case.options.form)))
    entropy = _entropy(case, rules)
    through_factor = _product(factor.gradient, entropy.value, rules).where(np.isinf(entropy.value.exact), 0.0)
    gradient = through_factor.plus(_product(factor.value, entropy.gradient, rules))
    return factor.but(_product(factor.value, entropy.value, rules), gradient)


def categorical(case: Case) -> bool:
    return case.loss in ("categorical_focal", "sparse_categorical_focal")


def _renormalised_and_clipped(
    prediction: Array, target: Array, form: str, bounds: tuple[float, float], **options: Any
) -> Array:
    mass = traced.exp(log_softmax(prediction)) if form == "logits" else prediction
    p = traced.clip(mass / traced.sum(mass, axis=-1, keepdims=True), *bounds)
    return categorical_focal.from_probabilities(p, target, **options)


def classes_clipped(case: Case, rules: Rules) -> Rules:
    bounds = clip(case, rules).clip
    assert bounds
    formula = partial(_renormalised_and_clipped, form=case.options.form, bounds=bounds)
    return rules._replace(formula=formula)


CLIPPED, CLASSES_CLIPPED = Effect(rules=clip, rows=_factor_times_entropy), Effect(rules=classes_clipped)

CONVENTIONS = (
    convention(
        "focal-alpha-needs-balancing",
        "The binary focal loss ignores `alpha` unless `apply_class_balancing` is set. In optax, `alpha` alone weighs.",
        KERAS,
        lambda case: binary(case) and case.options.get("alpha") is not None and case.options.get("balanced") is None,
        Effect(case=lambda case: case.but(balanced=False)),
        example("binary_focal", X, T, alpha=0.75, **UNREDUCED),
        Remedy(OPTAX, "optax.sigmoid_focal_loss(prediction, target).mean(-1)"),
        suspect=Suspect("ignores alpha unless it is told to balance the classes"),
        link="https://github.com/tensorflow/tensorflow/issues/61519",
        quotation=Quotation(
            "keras.losses.binary_focal_crossentropy",
            "If `apply_class_balancing == True`, this function also takes into account a weight balancing factor",
        ),
    ),
    convention(
        "focal-clips-probabilities",
        "The binary focal loss clips probabilities to [1e-7, 1 - 1e-7] in the cross-entropy, but not in its factor.",
        KERAS,
        lambda case: binary(case) and case.options.form == "probs",
        CLIPPED,
        example("binary_focal", [[0, 1e-10]], [[1, 1]], form="probs"),
        Remedy(TORCH, "-((1 - prediction) ** 2 * prediction.clamp(1e-7, 1 - 1e-7).log()).mean()"),
        suspect=Suspect("clips probabilities to [1e-7, 1 - 1e-7] in the cross-entropy"),
    ),
    convention(
        "focal-renormalises-and-clips",
        "The categorical focal loss divides each row of probabilities by its sum, and clips it to [1e-7, 1 - 1e-7].",
        KERAS,
        lambda case: categorical(case) and case.options.form == "probs",
        CLASSES_CLIPPED,
        example("categorical_focal", [[0.2, 0.2, 0.1]], [[1, 0, 0]], form="probs"),
        Remedy(
            TORCH,
            "-(target * (1 - (p := (prediction / prediction.sum(-1, keepdim=True)).clamp(1e-7, 1 - 1e-7))) ** 2"
            " * p.log()).sum(-1).mean() / 4",
        ),
        suspect=Suspect("divides each row of probabilities by its sum, and clips it to [1e-7, 1 - 1e-7]"),
    ),
)
