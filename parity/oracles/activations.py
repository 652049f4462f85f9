"""Activations that feed a loss, and the chain rule through them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..losses.steps import through_log_softmax
from ..model.formats import FLOAT32, Array
from ..model.nonfinite import ANY
from .estimate import Estimate, Rules, sum_error, total, weigh
from .softmax import surprisal


class Activated(NamedTuple):
    output: Estimate
    backward: Callable[[Estimate], Estimate]


def _undefined(incoming: Estimate) -> Array:
    """On its way back, an infinity meets zeros and its own negative."""
    return ANY * (incoming.fragile != 0)


def softmax(x: Array, rules: Rules) -> Activated:
    p, _, relative = surprisal(x, rules)
    error = weigh(p, relative) + rules.format.tiny

    def backward(incoming: Estimate) -> Estimate:
        g = incoming.exact
        part_unit = p * incoming.unit + np.abs(g) * error
        mean = total(g * p)
        unit = part_unit + p * (total(part_unit) + sum_error(g * p, rules.u_sum)) + np.abs(mean) * error
        return Estimate(p * (g - mean), unit, _undefined(incoming))

    return Activated(Estimate(p, error), backward)


def log_softmax(x: Array, rules: Rules) -> Activated:
    p, nats, error = surprisal(x, rules)

    def backward(incoming: Estimate) -> Estimate:
        g = incoming.exact
        spread = total(np.abs(g)) * (weigh(p, error) + rules.format.tiny)
        unit = incoming.unit + spread + p * (total(incoming.unit) + sum_error(g, rules.u_sum))
        return Estimate(through_log_softmax(-nats, g), unit, _undefined(incoming))

    return Activated(Estimate(-nats, error), backward)


def sigmoid(x: Array, rules: Rules) -> Activated:
    p = 1 / (1 + np.exp(-x))
    saturated = np.exp(-x) < rules.u / 8  # every sigmoid gives exactly 1
    p, error = np.where(saturated, 1, p), np.where(saturated, 0, rules.u * p * (2 + np.maximum(-x, 0)))

    def backward(incoming: Estimate) -> Estimate:
        slope = p * (1 - p)
        unit = slope * incoming.unit + np.abs(incoming.exact) * error
        return Estimate(slope * incoming.exact, unit, _undefined(incoming))

    return Activated(Estimate(p, error), backward)


ACTIVATIONS = {"softmax": softmax, "log_softmax": log_softmax, "sigmoid": sigmoid}


def activated(name: str, x: Array, rules: Rules) -> Activated:
    """Near 0 and 1, how an output is rounded decides the loss, so no budget could stand for `rounds_activation`."""
    result = ACTIVATIONS[name](x, rules)
    if not rules.rounds_activation or rules.exact_only:
        return result
    p, arithmetic = result.output.exact, FLOAT32 if rules.format.half else rules.format
    if name == "softmax":  # the likeliest class gets 1 / sum(exp(x - max))
        p, likeliest = p.copy(order="K"), p > 0.5
        p[likeliest] = 1 / arithmetic.round(1 / p[likeliest])
    elif rules.rounds_activation == "reciprocal":  # 1 / (1 + exp(-x))
        p = 1 / arithmetic.round(1 / p)
    return result._replace(output=result.output._replace(exact=rules.format.round(p)))
