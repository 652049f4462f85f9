"""Defects of torch's linear cross-entropy when it is told to work in chunks. Conditions get the case's head."""

import math

import numpy as np

from ...losses.linear_cross_entropy import CHUNK
from ...model.case import Case
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules
from ...oracles.reduction import denominator
from ..cause import TORCH, Quotation, Remedy, defect, example, over_classes

FEW = 8  # chunks, whose roundings the budget holds


def _chunked(case: Case) -> bool:
    return over_classes(case) and case.options.entry == "variant"


def _chunks(case: Case) -> int:
    return math.ceil(len(case.prediction) / CHUNK)


def _empty_mean(case: Case) -> bool:
    return case.options.mean and not denominator(case, Rules(denominator="weights"))[0]


def _share_lost(case: Case) -> float:
    """The most that a running total loses by one rounding for each chunk, as a share of all its terms."""
    return min(_chunks(case) * case.format.u, 1)


def _total_stalls(case: Case, rules: Rules, value: Estimate) -> Estimate:
    """Each chunk adds its labels' logits and its normalisers apart."""
    return value.widened(min(2 * _share_lost(case), 1) * np.abs(value.exact))


def _example(hidden: float, labels: list[int], dtype: str = "float32", **options: object) -> Case:
    rows = np.full((len(labels), 1), hidden)
    return example("linear_cross_entropy", rows, [[0], [0]], dtype, target=labels, entry="variant", **options)


_UNCHUNKED = Remedy(TORCH, "torch.nn.functional.linear_cross_entropy(hidden, linear_weight, target)")

DEFECTS = (
    defect(
        "chunked-empty-mean-gives-nan",
        "With `options`, a mean over nothing has gradients of NaN, which reach every weight. Without, they are 0.",
        (TORCH,),
        lambda case: _chunked(case) and _empty_mean(case),
        Effect(gradient=lambda case, _, gradient: gradient.where(True, np.nan)),
        _example(1, [-100], ignore=-100),
        _UNCHUNKED,
        versions=("torch>=2.13",),
        quotation=Quotation(
            "torch.nn.LinearCrossEntropyLoss",
            "Specifies a target value that is ignored and does not contribute to the input gradient.",
            broken=True,
        ),
    ),
    defect(
        "chunked-total-in-bfloat16",
        "With `options`, the chunks' losses are added up in bfloat16, so a total of many chunks stops growing.",
        (TORCH,),
        lambda case: (
            _chunked(case) and case.dtype == "bfloat16" and case.options.reduction != "none" and _chunks(case) > FEW
        ),
        Effect(value=_total_stalls),
        _example(0, [0] * 3072, "bfloat16"),
        _UNCHUNKED,
        versions=("torch>=2.13",),
    ),
    defect(
        "chunked-gradient-in-half",
        "With `options`, the gradients of the weight and the bias are added up in half precision, whatever "
        "`acc_dtype` says, so over many chunks they stop growing. Here the weight's is 512 in size, not 1,536.",
        (TORCH,),
        lambda case: _chunked(case) and case.format.half and _chunks(case) > FEW,
        Effect(rules=lambda case, rules: rules._replace(lost_over_rows=_share_lost(case))),
        _example(1, [0] * 3072, "bfloat16", reduction="none"),
        _UNCHUNKED._replace(code=_UNCHUNKED.code.replace("target", "target, reduction='none'")),
        versions=("torch>=2.13",),
    ),
)
