"""Conventions of the logarithmic and the percentage error."""

from functools import partial

import autograd.numpy as np

from ...losses.mape import percentage_error
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import INFINITE
from ...oracles.effect import Effect
from ...oracles.estimate import Rules, Terms
from ..cause import KERAS, TORCH, Quotation, Remedy, Suspect, convention, example
from .probabilities import least_probability


def _of_floored(prediction: Array, target: Array, floor: float) -> Array:
    """It adds the 1 as a step of its own, as Keras does."""
    first, second = (np.log(1 + np.maximum(each, floor)) for each in (prediction, target))
    return (first - second) ** 2


def _logarithms_floored(case: Case, rules: Rules) -> Rules:
    """Keras holds this floor in float32, even for float64 input."""
    return rules._replace(formula=partial(_of_floored, floor=float(FLOAT32.round(least_probability(case)))))


def _divisor_floored(case: Case, rules: Rules) -> Rules:
    return rules._replace(formula=partial(percentage_error, eps=least_probability(case)))


def _with_either_slope(case: Case, rules: Rules, terms: Terms) -> Terms:
    """At an error of 0 the slope of either side is right, and over so small a divisor it may overflow."""
    steep = 100 / np.maximum(np.abs(case.target), least_probability(case)) > case.format.largest
    return terms.but(gradient=terms.gradient.allowing(INFINITE * (steep & (case.prediction == case.target))))


CONVENTIONS = (
    convention(
        "msle-floors-at-1e-7",
        "The logarithmic error raises predictions and targets to at least 1e-7, so a prediction of 0 or less has no "
        "gradient.",
        KERAS,
        lambda case: case.loss == "msle",
        Effect(rules=_logarithms_floored),
        example("msle", [[-0.5, 0, 2]], [[1, 1, 1]]),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction.clamp(1e-7).log1p(), target.clamp(1e-7).log1p())"),
        suspect=Suspect("raises predictions and targets to at least 1e-7"),
        quotation=Quotation(
            "keras.losses.mean_squared_logarithmic_error",
            "Negative values and 0 values will be replaced with `keras.config.epsilon()`",
        ),
    ),
    convention(
        "mape-floors-at-1e-7",
        "The percentage error divides by at least 1e-7, so a target of 0 gives 1e9 times the error.",
        KERAS,
        lambda case: case.loss == "mape" and (np.abs(case.target) < 2 * least_probability(case)).any(),
        Effect(rules=_divisor_floored, rows=_with_either_slope),
        example("mape", [[0.5, 2]], [[0, 1]]),
        Remedy(TORCH, "100 * ((prediction - target).abs() / target.abs().clamp(1e-7)).mean()"),
        suspect=Suspect("divides by at least 1e-7"),
        quotation=Quotation(
            "keras.losses.mean_absolute_percentage_error",
            "Division by zero is prevented by dividing by `maximum(y_true, epsilon)`",
        ),
    ),
)
