"""Conventions of the adaptive softmax."""

from ...oracles.effect import ruling
from ..cause import TORCH, Aspect, Remedy, Suspect, convention, example

CONVENTIONS = (
    convention(
        "adaptive-output-is-log-probability",
        "The `output` of `AdaptiveLogSoftmaxWithLoss` is each label's log-probability, which is minus the row's loss.",
        (TORCH,),
        lambda case: case.loss == "adaptive_softmax" and case.options.reduction == "none",
        ruling(factor=-1.0),
        example(
            "adaptive_softmax",
            [[1], [2]],
            [[1], [0], [-1]],
            middle_projection=[[1]],
            middle_weight=[[1], [0]],
            rare_projection=[[1]],
            rare_weight=[[0], [2]],
            target=[1, 3],
            reduction="none",
        ),
        Remedy(
            TORCH,
            "(hidden @ head_weight.T).log_softmax(-1)[:, 1:].diagonal() + torch.stack(["
            "(hidden[0] @ middle_projection.T @ middle_weight.T).log_softmax(-1)[0], "
            "(hidden[1] @ rare_projection.T @ rare_weight.T).log_softmax(-1)[0]])",
        ),
        suspect=Suspect("gives the log-probability, and not its negative", Aspect.SCALE),
    ),
)
