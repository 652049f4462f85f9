"""max(0, 1 - target * score) for a target of -1 or 1. `squared_hinge` squares it, and `perceptron` leaves out the 1."""

from __future__ import annotations

import autograd.numpy as np

from .loss import BITS, SCORES, SIGNS, Array, Form, Formula, Loss, Per, differentiable, fixed


def hinge(prediction: Array, target: Array) -> Array:
    return np.maximum(1 - target * prediction, 0)


def squared_hinge(prediction: Array, target: Array) -> Array:
    return hinge(prediction, target) ** 2


def perceptron(prediction: Array, target: Array) -> Array:
    return np.maximum(-target * prediction, 0)


def against_signs(formula: Formula) -> dict[str, Form]:
    return {"scores": Form(formula, prediction=differentiable(SCORES), target=fixed(SIGNS))}


def _against_bits_too(formula: Formula) -> dict[str, Form]:
    """Keras also takes targets of 0 and 1."""
    return against_signs(formula) | {"zero_one": Form(formula, prediction=differentiable(SCORES), target=fixed(BITS))}


_OPTIONS = {"target_dtype": ("natural", "int32")}

LOSSES = [
    Loss("hinge", Per.ELEMENT, _against_bits_too(hinge), _OPTIONS),
    Loss("squared_hinge", Per.ELEMENT, _against_bits_too(squared_hinge), _OPTIONS),
    Loss("perceptron", Per.ELEMENT, against_signs(perceptron), _OPTIONS),
]
