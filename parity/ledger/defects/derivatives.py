"""Defects that show only in a derivative beyond the usual gradients."""

from typing import Any

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...model.nonfinite import NAN
from ...model.tangents import tangents
from ...oracles.effect import Effect, Estimates
from ...oracles.estimate import Estimate, Rules
from ...oracles.further import summed_to
from ...oracles.reduction import backward
from ...oracles.rows import dense_target
from ...worker.outputs import BY_UPSTREAM, FORWARD, FORWARD_DERIVATIVE, OTHER_INPUTS, SECOND, gradient_of, second_of
from ..cause import K_TF, K_TORCH, OPTAX, TF_NN, TORCH, UNREDUCED, Condition, Remedy, defect, example
from .focal import WRITTEN_OUT_FOCAL
from .symptoms import Mask, somewhere

OF_TARGET = gradient_of("target")
BY_TARGET: dict[str, Any] = {**UNREDUCED, "derivative": OTHER_INPUTS}


def _asks(kind: str, *losses: str) -> Condition:
    return lambda case: case.options.derivative == kind and case.loss in losses


def _nan_in(output: str, mask: Mask) -> Effect:
    """The mask has the prediction's shape. An output with fewer axes sums over the rest."""

    def spoiled(case: Case, _: Rules, further: Estimates) -> Estimates:
        summed = tuple(range(np.ndim(further[output].exact), case.prediction.ndim))
        return further | {output: further[output].where(np.any(mask(case), summed), np.nan)}

    return Effect(further=spoiled)


def _target_is_zero(case: Case) -> Array:
    return np.asarray((case.target == 0) & (case.options.target != "log"))


def _is_left_out(case: Case) -> Array:
    return np.asarray(case.inputs.get("where", 1) == 0)


def _target_is_hard(case: Case) -> Array:
    return np.isin(dense_target(case), (0, 1))


def _is_certain(case: Case) -> Array:
    return np.isin(case.prediction, (0, 1))


def _without_floor(case: Case, _: Rules, further: Estimates) -> Estimates:
    gradient = further[OF_TARGET]
    return further | {OF_TARGET: gradient.where(_is_certain(case), gradient.exact * np.inf)}


def _is_nearly_certain(case: Case) -> Array:
    return np.minimum(case.prediction, 1 - case.prediction) < 0.1


def _as_torch_expands_it(case: Case, rules: Rules, further: Estimates) -> Estimates:
    """The curvature's numerator is p * p - 2 * p * t + t, and 1e-12 is added to p and to 1 - p below it."""
    p, t, (low, high) = case.prediction, dense_target(case), rules.clip or (0, 1)
    tangent = tangents(case)["prediction"] * ((low <= p) & (p <= high))
    spread, name = (p + 1e-12) * (1 - p + 1e-12), second_of("prediction")
    terms = tangent / spread**2 * np.array([p * p, -2 * p * t, t])
    curved = backward(case, rules, Estimate(terms.sum(0), 2 * rules.u * np.abs(terms).sum(0)))
    curved = curved.where(np.isin(p, rules.clip or ()), 0.0, curved.unit + np.abs(curved.exact))  # either side
    slopes = backward(case.but(upstream=np.ones(1)), rules, Estimate(tangent * (p - t) / spread, np.zeros_like(p)))
    along = further[BY_UPSTREAM]
    along = along if rules.clip else along._replace(exact=summed_to(np.shape(along.exact), slopes.exact))
    return {name: curved, BY_UPSTREAM: along.widened(np.abs(along.exact) * 1e-12 / low if low else 0)}


def _has_no_distance(case: Case) -> Array:
    anchor, positive, negative = case.inputs["anchor"], case.inputs["positive"], case.inputs["negative"]
    return np.asarray((anchor == positive).all(-1, keepdims=True) | (anchor == negative).all(-1, keepdims=True))


def _may_be_nan_in_second(mask: Mask) -> Effect:
    def spoiled(case: Case, _: Rules, further: Estimates) -> Estimates:
        names = map(second_of, case.differentiable)
        return further | {name: further[name].allowing(NAN * mask(case)) for name in names}

    return Effect(further=spoiled)


_FROM_LOGITS = "Pass logits to `binary_cross_entropy_with_logits`, which has no such floor."

DEFECTS = (
    defect(
        "kl-target-gradient-is-nan",
        "The KL divergence has a NaN gradient for a target probability of 0. A teacher's softmax gives one at the "
        "logits [0, 0, -200], and the NaN then spreads over the teacher's whole row.",
        (TORCH, OPTAX),
        somewhere(_target_is_zero, _asks(OTHER_INPUTS, "kl_divergence", "generalized_kl_divergence")),
        _nan_in(OF_TARGET, _target_is_zero),
        example("kl_divergence", [[-1, -1, -2]], [[0.5, 0.5, 0]], target="soft", **BY_TARGET),
        Remedy(TORCH, "target * (target.clamp_min(1e-30).log() - prediction)"),
        versions=("torch>=2.0", "optax>=0.2.2"),
    ),
    defect(
        "poly-target-gradient-is-nan",
        "PolyLoss has a NaN gradient for a target that `where=` leaves out, from 0 * inf.",
        (OPTAX,),
        somewhere(_is_left_out, _asks(OTHER_INPUTS, "poly")),
        _nan_in(OF_TARGET, _is_left_out),
        example("poly", [[2, 1, 0]], [[0.5, 0.25, 0.25]], where=[[1, 1, 0]], target="soft", **BY_TARGET),
        Remedy(
            OPTAX, "optax.losses.poly_loss_cross_entropy(prediction, jax.numpy.where(where, target, 0), where=where)"
        ),
        versions=("optax>=0.2.4",),
    ),
    defect(
        "bce-target-gradient-ignores-floor",
        "The binary cross-entropy floors its logarithms at -100, but not in the target's gradient, which is infinite "
        "at a probability of 0 or 1.",
        (TORCH,),
        somewhere(_is_certain, _asks(OTHER_INPUTS, "bce")),
        Effect(further=_without_floor),
        example("bce", [[1]], [[1]], **BY_TARGET),
        versions=("torch>=2.0",),
        advice=_FROM_LOGITS,
    ),
    defect(
        "bce-forward-derivative-is-nan",
        "In forward mode the binary cross-entropy has a NaN derivative at a probability of 0 or 1, even a right one.",
        (TORCH,),
        somewhere(_is_certain, _asks(FORWARD, "bce")),
        _nan_in(FORWARD_DERIVATIVE, _is_certain),
        example("bce", [[1]], [[1]], derivative=FORWARD, **UNREDUCED),
        versions=("torch>=2.0",),
        advice=_FROM_LOGITS,
    ),
    defect(
        "bce-second-derivative-cancels",
        "The second derivative of the binary cross-entropy expands (1 - p) squared, and so loses every digit for a "
        "right probability above 0.9999. It also adds 1e-12 to p, which changes it for a very small one.",
        (TORCH, K_TORCH),
        somewhere(_is_nearly_certain, _asks(SECOND, "bce")),
        Effect(further=_as_torch_expands_it),
        example("bce", [[0.9999]], [[1]], derivative=SECOND, **UNREDUCED),
        Remedy(TORCH, "-target * prediction.log() - (1 - target) * (-prediction).log1p()"),
        versions=("torch>=2.0", "keras>=3"),
    ),
    defect(
        "triplet-second-derivative-is-nan",
        "With `eps=0`, the triplet loss has a NaN second derivative where the anchor equals one of the others.",
        (TORCH,),
        somewhere(
            _has_no_distance, lambda case: _asks(SECOND, "triplet_margin")(case) and case.options.get("eps") == 0
        ),
        _may_be_nan_in_second(_has_no_distance),
        example("triplet_margin", [[1, 2]], [[1, 2]], negative=[[1, 2.5]], eps=0.0, derivative=SECOND, **UNREDUCED),
        versions=("torch>=2.0",),
        advice="Leave `eps` at its default.",
    ),
    defect(
        "stirling-target-gradient-is-nan",
        "With Stirling's term, the Poisson loss has a NaN gradient for a count of 0. It works the term out there too, "
        "and then masks it.",
        (TORCH, TF_NN),
        somewhere(_target_is_zero, lambda case: _asks(OTHER_INPUTS, "poisson")(case) and case.options.get("full")),
        _nan_in(OF_TARGET, _target_is_zero),
        example("poisson", [[0.5]], [[0]], full=True, **BY_TARGET),
        Remedy(
            TORCH,
            "torch.nn.functional.poisson_nll_loss(prediction, target, reduction='none') + (target > 1) * "
            "((n := target.clamp_min(1)) * n.log() - n + (2 * torch.pi * n).log() / 2)",
        ),
        versions=("torch>=2.0", "tensorflow>=2.15"),
    ),
    defect(
        "sigmoid-focal-target-gradient-is-nan",
        "`sigmoid_focal_loss` has a NaN gradient for a target of 0 or 1, since it takes the logarithm of its distance "
        "from them.",
        (OPTAX,),
        somewhere(_target_is_hard, _asks(OTHER_INPUTS, "binary_focal")),
        _nan_in(OF_TARGET, _target_is_hard),
        example("binary_focal", [[1]], [[1]], **BY_TARGET),
        WRITTEN_OUT_FOCAL,
        versions=("optax>=0.2.9",),
    ),
    defect(
        "ctc-second-derivative-is-nan",
        "TensorFlow's CTC loss gives NaN for nearly every second derivative by its logits, and raises no error.",
        (TF_NN, K_TF),
        _asks(SECOND, "ctc"),
        _may_be_nan_in_second(lambda case: True),
        example(
            "ctc",
            [[[0, 1], [1, 0]]],
            [[1]],
            input_lengths=[2],
            target_lengths=[1],
            form="logits",
            derivative=SECOND,
            **UNREDUCED,
        ),
        versions=("tensorflow>=2.16",),
        advice="Take second derivatives of CTC with `optax.ctc_loss`.",
    ),
)
