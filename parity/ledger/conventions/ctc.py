"""Conventions of CTC."""

from typing import Any

import numpy as np

from ...model.case import Case
from ...oracles.effect import Effect
from ..cause import K_JAX, K_TORCH, KERAS, OPTAX, TORCH, UNREDUCED, Quotation, Remedy, convention, example

THREE_FRAMES = [[[0, 1, 2], [1, 0, 0], [0, 3, 1]]]
LOG_ZERO = -1e5


def is_ctc(case: Case) -> bool:
    return case.loss == "ctc"


def spelling(labels: list[int], frames: Any = THREE_FRAMES, dtype: str = "float32", **settings: Any) -> Case:
    """An example of one sequence with no padding."""
    lengths = {"input_lengths": [len(frames[0])], "target_lengths": [len(labels)]}
    return example("ctc", frames, [labels], dtype, **lengths, **settings)


def _per_label(case: Case) -> Case:
    weight = 1 if case.weight is None else case.weight
    return case.but(weights="row", weight=weight / np.maximum(case.inputs["target_lengths"], 1))


CONVENTIONS = (
    convention(
        "ctc-mean-per-label",
        "The mean of CTC first divides each loss by its target's length, or by 1 if the target is empty.",
        (TORCH,),
        lambda case: is_ctc(case) and case.options.mean,
        Effect(case=_per_label),
        spelling([2, 1]),
        Remedy(K_TORCH, "(keras.losses.ctc(target, prediction) / (target != 0).sum(-1).clamp(1)).mean()"),
        quotation=Quotation(
            "torch.nn.CTCLoss",
            "the output losses will be divided by the target lengths and then the mean over the batch is taken",
        ),
    ),
    convention(
        "ctc-finite-log-zero",
        "CTC takes log(0) as -100,000. A target that does not fit its frames gets a loss of 100,000 or more, "
        "and a gradient, where torch gives infinity.",
        (OPTAX, K_JAX),
        lambda case: is_ctc(case) and case.options.get("log_zero") is None,
        Effect(case=lambda case: case.but(log_zero=LOG_ZERO)),
        spelling([1, 1, 2], **UNREDUCED),
        Remedy(K_JAX, "keras.losses.ctc(target, prediction)"),
        quotation=Quotation("optax.ctc_loss", "log_epsilon: Numerically-stable approximation of log(+0)."),
    ),
    convention(
        "ctc-returns-float32",
        "The function `ctc` computes half precision in float32, and returns that.",
        KERAS,
        lambda case: is_ctc(case) and case.format.half and case.options.entry == "function",
        Effect(dtype="float32"),
        spelling([2, 1], dtype="bfloat16", **UNREDUCED),
        Remedy(
            TORCH,
            "torch.nn.functional.ctc_loss(prediction.float().log_softmax(-1).transpose(0, 1), target, "
            "input_lengths, target_lengths, reduction='none')",
        ),
        versions=("keras>=3.3",),
    ),
)
