"""Slips in which target meets which prediction."""

from functools import partial

import numpy as np

from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect
from ..cause import KERAS, Aspect, Cause, Suspect, T, X, entropy, example, slip

PADDING = -100
# Those whose value changes if their two arrays change places.
_ASYMMETRIC = ("bce", "bce_with_logits", "binary_focal", "categorical", "categorical_focal", "kl_divergence", "mape")


def _moved(array: Array, places: int, fill: float) -> Array:
    """Each position takes what stands this many places later."""
    sources = np.arange(array.shape[-1]) + places
    return np.where((sources >= 0) & (sources < array.shape[-1]), np.roll(array, -places, -1), fill)


def _shifted(case: Case, places: int) -> Case:
    """The positions that are left without a label become padding."""
    ignore = PADDING if case.options.ignore is None else case.options.ignore
    return case.but(target=_moved(case.target, places, ignore), ignore=ignore)


def _shift(name: str, places: int, does: str, cost: float) -> Cause:
    def applies(case: Case) -> bool:
        return entropy(case) and case.labelled and not case.whole and case.target.shape[-1:] > (abs(places),)

    return slip(
        name,
        applies,
        Effect(case=partial(_shifted, places=places)),
        example("cross_entropy", [[[2, 1, 0], [0, 1, 3], [1, 4, 1]]], [[0, 2, 1]]),
        Suspect(does, Aspect.SHIFT, cost=cost, shift=places, in_kernels="alone"),
    )


def _can_swap(case: Case) -> bool:
    alike = case.loss in (*_ASYMMETRIC, "poisson") and case.options.target != "log" and case.pos_weight is None
    weighs_targets = case.options.weights == "class" and LOSSES[case.loss].over_classes
    return alike and not weighs_targets and case.options.activation == "none"


def _swapped(case: Case) -> Case:
    if case.options.form == "log_probs":  # only the first argument is a logarithm
        return case.but(prediction=np.log(case.target), target=np.exp(case.prediction))
    return case.but(prediction=case.target, target=case.prediction)


def _with_every_frame(case: Case) -> Case:
    return case.but(input_lengths=np.full(case.lengths["rows"], case.lengths["frames"]))


SLIPS = (
    _shift("label-shift", 1, "scores each position against the next label, as a causal language model does", 1.0),
    _shift("label-shift-twice", 2, "shifts the labels twice, and scores each position against the next but one", 1.6),
    _shift("label-shift-backwards", -1, "scores each position against the label before it", 1.8),
    slip(
        "swapped-arguments",
        _can_swap,
        Effect(case=_swapped),
        example("bce_with_logits", X, T),
        Suspect("takes the predictions for the targets, and the reverse", Aspect.INPUT, cost=1.1, in_kernels="never"),
    ),
    slip(
        "ctc-reads-padded-frames",
        lambda case: case.loss == "ctc",
        Effect(case=_with_every_frame),
        example("ctc", [[[2, 1], [0, 3]]], [[1]], input_lengths=[1], target_lengths=[1]),
        Suspect("takes no notice of the input lengths, and reads every frame", Aspect.INPUT, in_kernels="alone"),
        implementations=KERAS,
    ),
)
