"""Squared error: (x - t)^2, with gradient 2 (x - t)."""

import numpy as np

from .terms import Estimate, Loss, Operands, Rules, Terms


def from_values(operands: Operands, rules: Rules) -> Terms:
    # The difference is rounded once, so the budget does not grow with the size of x and t.
    difference = operands.x - operands.t
    value, gradient = difference**2, 2 * difference
    return Terms(Estimate(value, 2 * rules.u * value), Estimate(gradient, rules.u * np.abs(gradient)))


LOSSES = (Loss("mse", "values", {"values": from_values}, {}),)
