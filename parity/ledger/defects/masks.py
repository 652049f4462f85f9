"""Defects in how optax's PolyLoss, ranking loss and generalised KL divergence treat masked classes."""

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...oracles.rows import classes_last, dense_target
from ..cause import OPTAX, UNREDUCED, Remedy, defect, example
from .symptoms import nan_at, scores, somewhere

_LOSSES = ("poly", "ranking_softmax", "generalized_kl_divergence")


def _kept(case: Case) -> Array:
    return classes_last(case, case.inputs.get("where", np.ones_like(case.prediction))) > 0


def _masked_without_mass(case: Case) -> Array:
    return np.asarray(((scores(case) == -np.inf) & (dense_target(case) == 0) & _kept(case)).any(-1))


def _junk_left_out(case: Case) -> Array:
    return np.asarray(~_kept(case) & ~(scores(case) < np.log(case.format.largest)))


DEFECTS = (
    defect(
        "masked-class-needs-where",
        "In PolyLoss, the ranking loss and the generalised KL divergence, a prediction of -inf whose target is 0 gives "
        "NaN, from 0 * inf, unless `where=` leaves it out.",
        (OPTAX,),
        somewhere(_masked_without_mass, lambda case: case.loss in _LOSSES),
        nan_at(value=_masked_without_mass),
        example("ranking_softmax", [[2, 1, -np.inf]], [[1, 0, 0]], **UNREDUCED),
        Remedy(
            OPTAX,
            "optax.losses.ranking_softmax_loss(prediction, target, where=prediction > -jax.numpy.inf, reduce_fn=None)",
        ),
        versions=("optax>=0.2.2",),
    ),
    defect(
        "generalized-kl-reads-masked-junk",
        "The exponential is taken before `where=` applies, so a NaN or a large number there has a gradient of NaN.",
        (OPTAX,),
        somewhere(_junk_left_out, lambda case: case.loss == "generalized_kl_divergence"),
        nan_at(gradient=_junk_left_out),
        example("generalized_kl_divergence", [[-1, np.nan]], [[1, 0]], where=[[1, 0]], **UNREDUCED),
        Remedy(
            OPTAX, "optax.losses.generalized_kl_divergence(jax.numpy.where(where, prediction, 0), target, where=where)"
        ),
        versions=("optax>=0.2.4",),
    ),
)
