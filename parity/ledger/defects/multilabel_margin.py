"""Defects of the multi-label margin loss."""

import numpy as np

from ...model.case import Case
from ...model.formats import Array
from ...oracles.effect import Effect
from ...oracles.estimate import Rules, Terms, total
from ...oracles.pairs import over_pairs
from ..cause import TORCH, UNREDUCED, Remedy, defect, example


def _is_multilabel_margin(case: Case) -> bool:
    return case.loss == "multilabel_margin"


def _kept_margins(case: Case, rules: Rules) -> Array:
    """torch rounds 1 - the label's score, so each label has a margin of its own."""
    return rules.format.round(1 - case.prediction) + case.prediction


def _margin_less_label(case: Case, rules: Rules, _: Terms) -> Terms:
    return over_pairs(case.prediction, case.target, rules, _kept_margins(case, rules))


def _padding_as_first_class(case: Case, rules: Rules, _: Terms) -> Terms:
    """The compiled code rounds the margins too."""
    padding = total(1 - case.target) * (np.arange(case.classes) == 0)
    return over_pairs(case.prediction, case.target, rules, _kept_margins(case, rules), padding)


_LOSS = "torch.nn.functional.multilabel_margin_loss"

DEFECTS = (
    defect(
        "multilabel-margin-lost-at-offset",
        "A label's score is taken from the margin first, so a common offset on the scores takes the margin's digits.",
        (TORCH,),
        _is_multilabel_margin,
        Effect(rows=_margin_less_label),
        example("multilabel_margin", [[1e8, 1e8]], [[1, 0]]),
        Remedy(TORCH, f"{_LOSS}(prediction - prediction.detach().amax(-1, True), target)"),
        versions=("torch>=2.0",),
    ),
    defect(
        "compiled-multilabel-margin-counts-padding",
        "Compiled, each place from the first -1 of a row's labels counts as the label 0, so the loss and its gradient "
        "are wrong on ordinary inputs.",
        (TORCH,),
        lambda case: _is_multilabel_margin(case) and not case.target.all(),
        Effect(rows=_padding_as_first_class),
        example("multilabel_margin", [[1, 0.5, 3]], [[0, 0, 1]], **UNREDUCED),
        Remedy(TORCH, f"torch.compiler.disable({_LOSS})(prediction, target, reduction='none').clone()"),
        versions=("torch>=2.1,<2.14",),
        modes=("compiled",),
    ),
)
