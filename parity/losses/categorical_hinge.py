"""max(0, 1 + the best other score - the label's score). `multiclass_perceptron` leaves out the 1."""

from __future__ import annotations

import autograd.numpy as np

from .loss import LABELS, SCORES, Array, Form, Formula, Loss, Per, differentiable


def leads(prediction: Array, target: Array) -> Array:
    """Each score less the label's."""
    return prediction - np.sum(target * prediction, axis=-1, keepdims=True)


def _largest_or_zero(values: Array, target: Array) -> Array:
    """Of the other classes' values."""
    return np.max(np.where(target > 0, 0, values), axis=-1)


def categorical_hinge(prediction: Array, target: Array) -> Array:
    return _largest_or_zero(1 + leads(prediction, target), target)


def multiclass_perceptron(prediction: Array, target: Array) -> Array:
    return _largest_or_zero(leads(prediction, target), target)


def against_labels(formula: Formula) -> dict[str, Form]:
    return {"scores": Form(formula, prediction=differentiable(SCORES), target=LABELS)}


LOSSES = [
    Loss(
        "categorical_hinge",
        Per.ROW,
        against_labels(categorical_hinge),
        {"target": ("hard", "one_hot")},
        of_differences=True,
    ),
    Loss("multiclass_perceptron", Per.ROW, against_labels(multiclass_perceptron), of_differences=True),
]
