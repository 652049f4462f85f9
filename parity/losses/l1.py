"""Absolute error: |x - t|, with gradient sign(x - t), which is taken as 0 at 0."""

import numpy as np

from .terms import Estimate, Loss, Operands, Rules, Terms


def from_values(operands: Operands, rules: Rules) -> Terms:
    difference = operands.x - operands.t
    value = np.abs(difference)
    return Terms(Estimate(value, rules.u * value), Estimate(np.sign(difference), np.zeros_like(value)))


LOSSES = (Loss("l1", "values", {"values": from_values}, {}),)
