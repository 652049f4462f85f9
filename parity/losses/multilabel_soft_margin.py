"""Binary cross-entropy of logits, one for each class of a sample. torch then averages over the classes."""

from __future__ import annotations

from .bce_with_logits import from_logits
from .loss import BINARY, LOGITS, Form, Loss, Per, differentiable, fixed

LOSSES = [
    Loss(
        "multilabel_soft_margin",
        Per.ELEMENT,
        {"logits": Form(from_logits, prediction=differentiable(LOGITS), target=fixed(BINARY))},
        {"target": ("hard", "soft")},
        rounds_at=1.0,
    )
]
