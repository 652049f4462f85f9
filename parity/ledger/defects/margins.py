"""Defects of the hinge and margin losses."""

from functools import partial

import numpy as np

from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import NAN, PLUS_INF
from ...oracles.effect import Effect
from ...oracles.estimate import Estimate, Rules, Terms, total
from ...oracles.reduction import backward, term_weights
from ...oracles.rows import dense_target, unreduced
from ..cause import OPTAX, TORCH, UNREDUCED, Remedy, T, X, Z, defect, example
from .half import NEARLY_LARGEST
from .symptoms import as_far_as, in_float16, in_half, in_own_format, somewhere


def _exponential_overflows(case: Case) -> Array:
    format = case.format if in_half(case) or not case.format.half else FLOAT32
    return np.asarray(-case.target * case.prediction > np.log(format.largest))


def _infinite_exponential(case: Case, rules: Rules, terms: Terms) -> Terms:
    overflows = _exponential_overflows(case)
    return terms.but(terms.value.allowing(PLUS_INF * overflows), terms.gradient.allowing(NAN * overflows))


def _label_scores(case: Case) -> Array:
    return total(dense_target(case) * case.prediction)


def _margin_less_label(case: Case, rules: Rules, _: Terms) -> Terms:
    """torch rounds margin - the label's score, so each row has a margin of its own."""
    margin, label = case.options.get("margin"), _label_scores(case)
    margin = 1 if margin is None else margin
    kept = rules.format.round(margin - label) + label
    return unreduced(case.but(prediction=case.prediction - label + dense_target(case) * (margin - kept)), rules)


def _scores_plus_one(case: Case, rules: Rules, _: Terms) -> Terms:
    """optax rounds each score + 1, and takes the 1 from the label's again. What is left there is the least loss."""
    target, label, raised = dense_target(case), _label_scores(case), case.format.round(case.prediction + 1)
    least = (FLOAT32 if case.format.half else case.format).round(total(target * raised) - 1) - label
    terms = unreduced(case.but(prediction=np.where(target > 0, least, raised - label - 1)), rules)
    return terms.but(value=terms.value.plus(Estimate(least[..., 0], rules.u * np.abs(least[..., 0]))))


def _cosine_in_float16(case: Case, rules: Rules, terms: Terms, fused: bool = False) -> Terms:
    """The steps of dot / sqrt(square * square), forward and backward, each stored in float16.

    Fused code stores only the squares, the cosine and two slopes a row, all for the backward pass.
    """
    stored, step = case.format.round, (FLOAT32 if fused else case.format).round
    squares = {name: step(total(step(case.inputs[name] ** 2))) for name in case.differentiable}
    dot = step(total(step(case.inputs["first"] * case.inputs["second"])))
    cosine = stored(dot / step(np.sqrt(step(squares["first"] * squares["second"]))))
    alike, excess = case.target[..., None] > 0, step(cosine - (case.options.get("margin") or 0))
    value = np.where(alike, 1 - cosine, np.maximum(excess, 0))[..., 0]

    squares = {name: stored(square) for name, square in squares.items()}
    root = step(np.sqrt(step(squares["first"] * squares["second"])))
    slope = backward(case, rules, Estimate(np.ones(1), np.zeros(1))).exact
    by_cosine = step(slope) * np.where(alike, -1, excess >= 0)
    by_product = stored(step(-by_cosine * step(cosine / root)) / (2 * root))
    gradients = {}
    for name, other in (("first", "second"), ("second", "first")):
        radial = step(step(by_product * squares[other]) * case.inputs[name])
        gradient = stored(step(stored(by_cosine / root) * case.inputs[other]) + 2 * radial)
        gradients[name] = as_far_as(terms.gradients[name], gradient / slope)
    return Terms(terms.value if fused else as_far_as(terms.value, value), gradients)


def _row_total_overflows(case: Case, rules: Rules, terms: Terms) -> Terms:
    weights = term_weights(case)
    weighted = terms.value.exact * (1 if weights is None else weights)
    return terms.but(value=terms.value.allowing(PLUS_INF * (total(weighted) > NEARLY_LARGEST)))


def _is_multilabel(case: Case) -> bool:
    return case.loss == "multilabel_soft_margin"


_MULTILABEL_IN_FLOAT32 = "torch.nn.functional.multilabel_soft_margin_loss(prediction.float(), target.float())"
_COSINE_IN_FLOAT32 = (
    "torch.nn.functional.cosine_embedding_loss(first.float(), second.float(), target, reduction='{}').half()"
)

DEFECTS = (
    defect(
        "soft-margin-overflows",
        "exp(-target * score) overflows, so a score that is wrong by 89, or by 11.1 in float16, "
        "has the loss inf and the gradient NaN.",
        (TORCH,),
        somewhere(_exponential_overflows, lambda case: case.loss == "soft_margin"),
        Effect(rows=_infinite_exponential),
        example("soft_margin", [[-100]], [[1]]),
        Remedy(TORCH, "-torch.nn.functional.logsigmoid(target * prediction).mean()"),
        versions=("torch>=2.0",),
    ),
    defect(
        "multi-margin-lost-at-offset",
        "The label's score is taken from the margin first, so a common offset on the scores takes the margin's digits.",
        (TORCH,),
        lambda case: case.loss == "multi_margin",
        Effect(rows=_margin_less_label),
        example("multi_margin", [[1e8, 1e8]], [0]),
        Remedy(TORCH, "torch.nn.functional.multi_margin_loss(prediction - prediction.detach().amax(-1, True), target)"),
        versions=("torch>=2.0",),
    ),
    defect(
        "multiclass-hinge-lost-at-offset",
        "The margin of 1 is added to each score first, so a common offset takes its digits. "
        "In half precision the loss can then be negative.",
        (OPTAX,),
        lambda case: case.loss == "categorical_hinge",
        Effect(rows=_scores_plus_one),
        example("categorical_hinge", [[1e8, 1e8]], [0], **UNREDUCED),
        Remedy(OPTAX, "optax.losses.multiclass_hinge_loss(prediction - prediction.max(-1, keepdims=True), target)"),
        versions=("optax>=0.2.3",),
    ),
    defect(
        "multiclass-returns-float32",
        "The multiclass hinge and perceptron losses return float32 for half-precision scores, unlike the binary ones.",
        (OPTAX,),
        lambda case: case.loss in ("categorical_hinge", "multiclass_perceptron") and case.format.half,
        Effect(dtype="float32"),
        example("categorical_hinge", Z, [1, 0], "float16", **UNREDUCED),
        Remedy(OPTAX, "optax.losses.multiclass_hinge_loss(prediction, target).astype(prediction.dtype)"),
        versions=("optax>=0.2.3",),
    ),
    defect(
        "float16-cosine-embedding-range",
        "The two squared lengths are multiplied in float16, so rows longer than 16 have the cosine 0 and no gradient. "
        "Short rows give inf or NaN, and the gradient's steps leave that range too.",
        (TORCH,),
        lambda case: case.loss == "cosine_embedding" and in_float16(case),
        Effect(rows=_cosine_in_float16),
        example("cosine_embedding", [[12, 16]], [[16, 12]], "float16", target=[1]),
        Remedy(TORCH, _COSINE_IN_FLOAT32.format("mean")),
        versions=("torch>=2.3",),
    ),
    defect(
        "compiled-cosine-embedding-range",
        "Compiled, that loss may be right, but its backward pass keeps the squared lengths and the slope by their "
        "product in float16, so long or short rows get a wrong gradient, inf or NaN.",
        (TORCH,),
        lambda case: case.loss == "cosine_embedding" and in_float16(case),
        Effect(rows=partial(_cosine_in_float16, fused=True)),
        example("cosine_embedding", [[48, 64], [3, 4]], [[48, 64], [4, 3]], "float16", target=[1, 1], **UNREDUCED),
        Remedy(TORCH, _COSINE_IN_FLOAT32.format("none")),
        versions=("torch>=2.3",),
        modes=("compiled",),
        shown_on=("cpu",),
    ),
    defect(
        "float16-multilabel-total-overflows",
        "A sample's total over the classes is rounded to float16 before it is divided, so past 65,504 it gives inf.",
        (TORCH,),
        lambda case: _is_multilabel(case) and case.dtype == "float16",
        Effect(rows=_row_total_overflows),
        example("multilabel_soft_margin", [[4e4, 4e4]], [[0, 0]], "float16"),
        Remedy(TORCH, f"{_MULTILABEL_IN_FLOAT32}.half()"),
        versions=("torch>=2.3",),
    ),
    defect(
        "autocast-multilabel-in-half",
        "Under autocast on a GPU, `multilabel_soft_margin_loss` returns float32 but works in half precision.",
        (TORCH,),
        lambda case: _is_multilabel(case) and case.format.half and not in_half(case),
        Effect(rules=in_own_format, dtype="float32"),
        example("multilabel_soft_margin", X, T, "bfloat16", precision="mixed"),
        Remedy(TORCH, _MULTILABEL_IN_FLOAT32),
        versions=("torch>=2.0",),
        devices=("cuda",),
    ),
)
