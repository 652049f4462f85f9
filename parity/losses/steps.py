"""Steps that formulas share. Their derivatives keep their digits, and are right at 0 and at infinity."""

from __future__ import annotations

import autograd.numpy as np
from autograd.extend import defjvp, defvjp, primitive
from autograd.tracer import getval

from .loss import Array


def weigh(weight: Array, values: Array) -> Array:
    """weight * values, where 0 * inf is 0."""
    return weight * np.where((weight == 0) & ~np.isfinite(values), 0, values)


def weighed_log(weight: Array, values: Array) -> Array:
    """weight * log(values), where 0 * log(0) is 0."""
    return weight * np.log(np.where((weight == 0) & ~(values > 0), 1, values))


def masked(values: Array, where: Array, fill: float = 0) -> Array:
    """With `fill` in the elements that a mask leaves out, if there is one."""
    return values if where is None else np.where(where > 0, values, fill)


def magnitude(x: Array) -> Array:
    return np.sign(getval(x)) * x


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    positive = x > 0
    return np.where(positive, x, 0) + np.log1p(np.exp(np.where(positive, -x, x)))


def sigmoid(x: Array) -> Array:
    return np.exp(-softplus(-x))


def power(base: Array, exponent: float) -> Array:
    """Of a base that is not negative. At 0, where the slope may be infinite, it is taken to be 0."""
    vanishes = base <= 0
    return np.where(vanishes, float(exponent == 0), np.where(vanishes, 1, base) ** exponent)


def norm(x: Array, p: float = 2) -> Array:
    """Each row's length, by default the Euclidean one. No power overflows, and at 0 the gradient is 0."""
    if p == np.inf:
        return np.max(magnitude(x), axis=-1)
    largest = np.max(np.abs(getval(x)), axis=-1, initial=0)
    scale = np.ldexp(np.ones_like(largest), np.frexp(largest)[1] - 1)  # a power of two, so it changes no rounding
    total = np.sum(magnitude(x / scale[..., None]) ** p, axis=-1)
    return (largest > 0) * scale * (total + (largest == 0)) ** (1 / p)


def _log_softmax(x: Array) -> Array:
    gap = x.max(-1, keepdims=True) - x
    top = gap == 0
    # The largest logit's term is 1, which would take the digits of the others.
    rest = (np.exp(-gap) - top).sum(-1, keepdims=True) + (top.sum(-1, keepdims=True, dtype=x.dtype) - 1)
    return -gap - np.log1p(rest)


def through_log_softmax(log_p: Array, incoming: Array) -> Array:
    """incoming - sum(incoming) * p, without cancellation where p is nearly 1."""
    mass, p = np.sum(incoming, axis=-1, keepdims=True), np.exp(log_p)
    return np.where(p > 0.5, (incoming - mass) - mass * np.expm1(log_p), incoming - mass * p)


log_softmax = primitive(_log_softmax)
defvjp(log_softmax, lambda log_p, x: lambda incoming: through_log_softmax(log_p, incoming))
defjvp(log_softmax, lambda tangent, log_p, x: tangent - np.sum(np.exp(log_p) * tangent, axis=-1, keepdims=True))


def among(logits: Array, where: Array) -> Array:
    """Logits whose softmax is over the elements that a mask keeps, if there is one. A row without any stays finite."""
    if where is None:
        return logits
    any_kept = np.any(where > 0, axis=-1, keepdims=True)
    return np.where(where > 0, logits, np.where(any_kept, -np.inf, 0).astype(logits.dtype))


def entropy(mass: Array, log_p: Array) -> Array:
    """-sum(mass * log_p), where 0 * inf is 0 but a NaN shows."""
    return np.sum(-mass * np.where((mass == 0) & (log_p == -np.inf), 0, log_p), axis=-1)


def softmax(logits: Array) -> Array:
    """Near 1 its slope cancels, as it does in every framework."""
    powers = np.exp(logits - np.max(getval(logits), axis=-1, keepdims=True))
    return powers / np.sum(powers, axis=-1, keepdims=True)


def probabilities(logits: Array) -> Array:
    """The softmax, or the sigmoid of a single class, whose slope cancels likewise."""
    if logits.shape[-1] > 1:
        return softmax(logits)
    logits = np.where(logits == np.inf, 1e4, logits)
    largest = np.maximum(getval(logits), 0)
    power = np.exp(logits - largest)
    return power / (power + np.exp(-largest))
