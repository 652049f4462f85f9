"""Conventions of optax's ranking loss."""

import numpy as np

from ...model.case import Case
from ...oracles.effect import Effect, ruling
from ...oracles.estimate import Rules
from ..cause import OPTAX, TORCH, Aspect, Remedy, Suspect, Z, convention, example


def _mean(case: Case) -> bool:
    return case.loss == "ranking_softmax" and case.options.mean


def _share_of_lists_with_items(case: Case) -> float:
    where = case.batch.inputs.get("where")
    return 1.0 if where is None or not where.size else float(np.mean(where.any(-1)))


def _over_lists_with_items(case: Case, rules: Rules) -> Rules:
    return rules._replace(factor=1 / _share_of_lists_with_items(case))


CONVENTIONS = (
    convention(
        "ranking-mean-skips-empty-lists",
        "A list that `where=` masks wholly is left out of the mean.",
        (OPTAX,),
        lambda case: _mean(case) and 0 < _share_of_lists_with_items(case) < 1,
        Effect(rules=_over_lists_with_items),
        example("ranking_softmax", Z, [[1, 0, 0], [0, 0, 1]], where=[[1, 1, 1], [0, 0, 0]], entry="function"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction[:1], target[:1])"),
        suspect=Suspect("leaves a list without items out of the mean", Aspect.OMISSION),
    ),
    convention(
        "ranking-empty-mean-is-0",
        "The mean over no lists is 0, not NaN.",
        (OPTAX,),
        lambda case: _mean(case) and not case.prediction.size,
        ruling(empty_mean=0.0),
        example("ranking_softmax", np.zeros((0, 3)), np.zeros((0, 3)), entry="function"),
        Remedy(TORCH, "torch.nn.functional.cross_entropy(prediction, target, reduction='sum') / max(len(target), 1)"),
        suspect=Suspect("gives 0 for the mean over no lists", Aspect.OMISSION),
    ),
)
