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


def magnitude(x: Array) -> Array:
    return np.sign(getval(x)) * x


def softplus(x: Array) -> Array:
    """log(1 + exp(x))."""
    positive = x > 0
    return np.where(positive, x, 0) + np.log1p(np.exp(np.where(positive, -x, x)))


def norm(x: Array) -> Array:
    """Each row's Euclidean length. No square overflows or underflows, and at 0 the gradient is 0."""
    largest = np.max(np.abs(getval(x)), axis=-1, initial=0)
    scale = np.where(largest == 0, 1, largest)
    return largest * np.sqrt(np.sum((x / scale[..., None]) ** 2, axis=-1) + (largest == 0))


def linear(hidden: Array, weight: Array, bias: Array = 0) -> Array:
    """A layer's output. Its weight has a row for each class."""
    return np.matmul(hidden, np.transpose(weight)) + bias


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
