"""Defects of a float16 mean's gradient, which show once a loss scale multiplies it."""

import numpy as np

from ...model.case import Case
from ...model.nonfinite import overflowing
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules
from ..cause import TORCH, Remedy, defect, example
from .half import NEARLY_LARGEST
from .symptoms import in_float16, underflowing

SCALE = np.array([1024.0])


def _is_scaled_mean(case: Case) -> bool:
    return in_float16(case) and case.options.mean and abs(case.upstream[0]) > 2


def _scaled_last(case: Case, rules: Rules, gradient: Estimate) -> Estimate:
    return underflowing(gradient, rules.format.tiny * abs(case.upstream[0]), products=1)


def _divided_last(case: Case, _: Rules, gradient: Estimate) -> Estimate:
    undivided = np.abs(gradient.exact) * case.batch.prediction.size
    return gradient.allowing(overflowing(undivided > NEARLY_LARGEST, gradient.exact))


DEFECTS = (
    defect(
        "float16-distance-gradient-is-scaled-last",
        "In float16, the gradient of a mean squared error or Huber loss is divided by the count before the loss "
        "scale multiplies it. So the scale does not keep a small gradient from underflowing.",
        (TORCH,),
        lambda case: case.loss in ("mse", "huber") and _is_scaled_mean(case),
        Effect(gradient=_scaled_last),
        example("mse", np.full((1, 64), 2**-20), np.zeros((1, 64)), "float16").but(upstream=SCALE),
        Remedy(TORCH, "torch.nn.functional.mse_loss(prediction.float(), target.float()).half()"),
        versions=("torch>=2.3",),
        modes=("eager",),
        devices=("cpu",),
    ),
    defect(
        "float16-bce-gradient-is-divided-last",
        "In float16, the gradient of a mean binary cross-entropy is divided by the count only at the end. Under a loss "
        "scale it is inf where the result would fit.",
        (TORCH,),
        lambda case: case.loss == "bce" and _is_scaled_mean(case),
        Effect(gradient=_divided_last),
        example("bce", np.full((1, 8), 2**-7), np.ones((1, 8)), "float16").but(upstream=SCALE),
        Remedy(TORCH, "torch.nn.functional.binary_cross_entropy(prediction.float(), target.float()).half()"),
        versions=("torch>=2.4",),
        modes=("eager",),
        devices=("cpu",),
    ),
)
