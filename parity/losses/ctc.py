"""Connectionist temporal classification: -log of the summed probability of all paths that spell the target.

A path takes one class in each frame. It spells what is left when its repeats are merged and its blanks are dropped.
"""

from __future__ import annotations

from typing import Any

import autograd.numpy as np
from autograd.tracer import getval

from .loss import LENGTHS, REALS, SEQUENCES, Array, Form, Formula, Loss, Per, differentiable
from .steps import log_softmax


def log_sum(logarithms: Array) -> Array:
    """log(sum(exp(logarithms))) over the last axis. Where that is -inf, its gradient is 0."""
    top = np.max(getval(logarithms), axis=-1)
    empty = top == -np.inf
    mass = np.sum(np.exp(logarithms - np.where(empty, 0, top)[..., None]), axis=-1)
    return top + np.log(mass + empty)


def arrivals(log_probs: Array, target: Array, input_lengths: Array, blank: int, log_zero: float) -> Array:
    """By row and state, the log-probability of the paths that are in that state after the row's last frame.

    State 2n + 1 is the target's label n, and the even states are the blanks around those.
    """
    classes = np.full((len(target), 2 * target.shape[1] + 1), blank)
    classes[:, 1::2] = np.maximum(target, 0)  # padding may be negative
    rows, states = np.arange(len(classes))[:, None], np.arange(classes.shape[1])
    sources = np.maximum(states[:, None] - np.arange(3), 0)  # a path stays, steps on, or skips a blank
    moves = np.full((*classes.shape, 3), -np.inf, log_probs.dtype)
    moves[:, :, 0] = moves[:, 1:, 1] = 0
    moves[:, 3::2, 2] = np.where(target[:, 1:] == target[:, :-1], log_zero, 0)

    emissions = log_probs[:, rows, classes]
    arrived = np.where(np.broadcast_to(states, classes.shape) == 0, 0, log_zero).astype(log_probs.dtype)
    for frame in range(len(log_probs)):
        counts = np.broadcast_to(frame < input_lengths[:, None], classes.shape)
        arrived = np.where(counts, log_sum(arrived[:, sources] + moves) + emissions[frame], arrived)
    return arrived


def ends(arrived: Array, target_lengths: Array) -> Array:
    """A mask of the states in which a path has spelled its target: the last label, and the blank after it."""
    behind = 2 * target_lengths[:, None] - np.arange(arrived.shape[1])
    return (behind == 0) | (behind == 1)


def from_log_probabilities(
    prediction: Array,
    target: Array,
    input_lengths: Array,
    target_lengths: Array,
    blank: int = 0,
    zero_infinity: bool = False,
    log_zero: float = -np.inf,
) -> Array:
    """`log_zero` is charged for a late start, and for each blank that is left out between equal labels."""
    arrived = arrivals(prediction, target, input_lengths, blank, log_zero)
    loss = -log_sum(np.where(ends(arrived, target_lengths), arrived, -np.inf))
    return np.where(loss == np.inf, 0, loss) if zero_infinity else loss


def from_time_major_logits(prediction: Array, **others: Any) -> Array:
    return from_log_probabilities(log_softmax(prediction), **others)


def from_logits(prediction: Array, **others: Any) -> Array:
    return from_time_major_logits(np.swapaxes(prediction, 0, 1), **others)


def _form(formula: Formula, kind: str, *axes: str) -> Form:
    return Form(
        formula,
        prediction=differentiable(REALS._replace(kind=kind)).along(*axes),
        target=SEQUENCES.along("rows", "labels"),
        input_lengths=LENGTHS.along("rows", counts="frames"),
        target_lengths=LENGTHS.along("rows", counts="labels"),
    )


LOSSES = [
    Loss(
        "ctc",
        Per.ROW,
        {
            "logits": _form(from_logits, "logits", "rows", "frames", "classes"),
            "time_major_logits": _form(from_time_major_logits, "logits", "frames", "rows", "classes"),
            "log_probs": _form(from_log_probabilities, "log_probs", "frames", "rows", "classes"),
        },
        {
            "blank": (None, 2),
            "zero_infinity": (None, True),
            "log_zero": (None, -1000.0),
            "weights": ("none", "row", "scalar"),
        },
        edges={"blank": (0, 4)},
    )
]
