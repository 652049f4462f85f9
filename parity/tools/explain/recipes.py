"""Code that gives a hypothesis's number in torch or in Keras, from `x`, `y` and `w`.

x has its classes last, y is int64 labels or floats shaped as x, and w is the weights as given, flattened.
A stock loss is called only where its formula is the hypothesis's, so the code holds for other batches too.
"""

from ...adapters.base import given, written
from ...losses import LOSSES
from . import calls
from .dialects import DIALECTS, F, bare
from .given import WEIGHTS
from .hypotheses import Hypothesis
from .search import SPECIAL
from .spelling import Spelling, settings
from .values import Evaluator
from .verifying import NAMES

KERAS_CLIP = "1e-7"
_TORCH_ELEMENTWISE = {
    "values": "mse_loss",
    "probs": "binary_cross_entropy",
    "logits": "binary_cross_entropy_with_logits",
}
_KERAS_CLASSES = {
    "labels": "SparseCategoricalCrossentropy",
    "distribution": "CategoricalCrossentropy",
    "binary": "BinaryCrossentropy",
    "values": "MeanSquaredError",
}


def usual_call(framework: str, evaluate: Evaluator, hypothesis: Hypothesis) -> str:
    """For the hypothesis that says what the framework does by default. Empty if it has no such loss."""
    if evaluate.batch.case:
        return calls.whole_call(framework, evaluate.batch, weighted=any(each.group == "weights" for each in hypothesis))
    spelling = _spelling(framework, evaluate, hypothesis, careful=False)
    return _code(framework, spelling, usual=True) if evaluate.batch.spelled else _stock(framework, spelling, "mean")


def translation(framework: str, evaluate: Evaluator, hypothesis: Hypothesis) -> str:
    """Empty if the number comes from one implementation's own rounding or overflow, or cannot be spelled."""
    unspelled = (guess.particular or guess.group in ("dtype", *SPECIAL) for guess in hypothesis)
    if not evaluate.batch.spelled or any(unspelled):
        return ""
    return _code(framework, _spelling(framework, evaluate, hypothesis, evaluate.infinite(hypothesis)), usual=False)


def stock_calls(framework: str, evaluate: Evaluator, hypothesis: Hypothesis) -> list[str]:
    """For a loss that is not spelled: the framework's own calls, of which one may give the hypothesis's number."""
    if evaluate.batch.case:
        return [calls.whole_call(framework, evaluate.batch, False, reduction) for reduction in ("mean", "sum")]
    spelling = _spelling(framework, evaluate, hypothesis, careful=False)
    codes = (_stock(framework, spelling, reduction) for reduction in ("mean", "sum", "count_mean"))
    return [sign + code for code in codes if code for sign in ("", "-")]


def _spelling(framework: str, evaluate: Evaluator, hypothesis: Hypothesis, careful: bool) -> Spelling:
    return Spelling(DIALECTS[framework], evaluate.batch, settings(evaluate.hypotheses.restated(hypothesis)), careful)


def _stock(framework: str, spelling: Spelling, reduction: str) -> str:
    batch, roles = spelling.batch, [role for role in spelling.batch.given if role != WEIGHTS]
    operands = {
        name: variable if name == "target" and spelling.labelled else spelling.typed(variable, role)
        for name, variable, role in zip(LOSSES[batch.formula].inputs, NAMES, roles, strict=False)
    }
    if batch.softmaxed:
        operands["prediction"] = spelling.ops.apply("softmax", operands["prediction"], -1)
    if (weights := spelling.weights) and framework == "keras":
        operands["weight"] = weights.removesuffix("[..., None]")
    elif weights:
        operands["weight"] = weights if batch.by_row else spelling.ops.apply("broadcast_to", weights, "x.shape")
    return calls.call(framework, batch, operands, reduction)


def _code(framework: str, spelling: Spelling, usual: bool) -> str:
    code = _torch(spelling) if framework == "torch" else _keras(spelling, usual)
    code = code or spelling.reduced(spelling.terms(), weighted=spelling.weighs_targets)
    if spelling.chosen.batches:
        code = spelling.over_batches(code)
    return spelling.as_reported(spelling.shifted(code) if spelling.chosen.places else code)


def _torch(spelling: Spelling) -> str:
    """Empty if no stock loss has this formula."""
    return _torch_over_classes(spelling) if spelling.batch.over_classes else _torch_elementwise(spelling)


def _torch_over_classes(spelling: Spelling) -> str:
    chosen, labelled = spelling.chosen, spelling.labelled
    sparse = labelled and not chosen.smoothing
    if not sparse and (spelling.careful or not spelling.normalises):
        return ""
    x, y = spelling.scores, spelling.y
    flattened = spelling.batch.prediction.ndim > 2
    if flattened:
        x, y = f"{x}.flatten(0, -2)", f"{y}.flatten()" if labelled else f"{y}.flatten(0, -2)"
    by_class = chosen.weights == "class" and not spelling.careful
    keywords = given(
        weight=by_class and spelling.w,
        ignore_index=chosen.ignore if chosen.ignore != -100 else None,
        label_smoothing=chosen.smoothing and chosen.smoothing.amount,
    )
    name = f"{F}.{'cross_entropy' if spelling.normalises else 'nll_loss'}"
    arguments, weighted = (bare(x), y), by_class or not chosen.weights
    if weighted and chosen.reduction == "sum":
        return written(name, arguments, keywords | given(reduction="'sum'"))
    own_mean = "weights" if by_class and labelled else ""
    may_be_empty = bool(spelling.kept or own_mean)
    if weighted and chosen.reduction == own_mean and not (chosen.empty and may_be_empty):
        return written(name, arguments, keywords)
    terms = written(name, arguments, keywords | given(reduction="'none'"))
    return spelling.reduced(f"{terms}.view(x.shape[:-1])" if flattened and not weighted else terms, weighted)


def _torch_elementwise(spelling: Spelling) -> str:
    chosen, form = spelling.chosen, spelling.chosen.form
    if spelling.careful or (form == "probs" and (chosen.shift or not (chosen.floor or chosen.clip == KERAS_CLIP))):
        return ""
    # Only some releases have weights in mse_loss, and those divide by their sum.
    inside = spelling.weights if form != "values" and chosen.reduction != "vector" else ""
    keywords = given(weight=bare(inside) or None, pos_weight=chosen.weights == "positive" and spelling.w)
    name, arguments = f"{F}.{_TORCH_ELEMENTWISE[form]}", (spelling.guarded, bare(spelling.smoothed))
    weighted = inside == spelling.weights
    if weighted and chosen.reduction in ("", "sum"):
        return written(
            name, arguments, keywords | given(reduction=repr(chosen.reduction) if chosen.reduction else None)
        )
    return spelling.reduced(written(name, arguments, keywords | given(reduction="'none'")), weighted)


def _keras(spelling: Spelling, usual: bool) -> str:
    """Empty if no loss class has this formula."""
    batch, chosen = spelling.batch, spelling.chosen
    if not _keras_has(spelling, usual):
        return ""
    x, y = "x", "y"  # the class casts them to float32
    if chosen.activation != "none" or chosen.axis or chosen.swapped:
        # On TensorFlow the loss would find the logits behind an activation's output, unless that is used first.
        x, y = spelling.activated + " * 1" * (chosen.activation != "none"), spelling.y
    weights = spelling.weights if batch.over_classes else spelling.weights.removesuffix("[..., None]")
    if chosen.reduction == "vector":
        x, y = f"({x})[:, 0]" if " " in x else f"{x}[:, 0]", f"{y}[:, 0]"
    keywords = given(
        from_logits=chosen.form == "logits",
        ignore_class=chosen.ignore,
        label_smoothing=chosen.smoothing and chosen.smoothing.amount,
    )
    reduction = _keras_reduction(spelling)
    if reduction != "mean":
        keywords |= given(reduction=repr(reduction))
    loss = written(f"keras.losses.{_KERAS_CLASSES[batch.kind]}", (), keywords)
    code = written(loss, (y, x), given(sample_weight=weights or None))
    if reduction == "none":
        return spelling.reduced(code, weighted=True)
    if not batch.over_classes and chosen.reduction in ("sum", "first"):  # it has averaged over the last axis
        columns = "len(x)" if chosen.axis else "x.shape[-1]"
        return f"({code} * {columns}{' / len(x)' * (chosen.reduction == 'first')})"
    return code


def _keras_has(spelling: Spelling, usual: bool) -> bool:
    batch, chosen, form = spelling.batch, spelling.chosen, spelling.chosen.form
    if spelling.careful or form == "log_probs" or spelling.weighs_targets:
        return False
    if not batch.over_classes:
        plain_smoothing = not chosen.smoothing or chosen.smoothing.towards == 0.5
        clipped = form != "probs" or (chosen.clip == KERAS_CLIP and not chosen.shift)
        return chosen.weights in ("", "row") and chosen.reduction != "weights" and plain_smoothing and clipped
    if spelling.labelled:
        # Few releases smooth labels, and the backends differ on probabilities.
        return not chosen.smoothing and (form == "logits" or usual)
    return form == "logits" or (chosen.clip == KERAS_CLIP and chosen.renormalise == "before")


def _keras_reduction(spelling: Spelling) -> str:
    """The class's own reduction that does the job, or "none". Its means over nothing are 0."""
    chosen = spelling.chosen
    if not spelling.batch.over_classes:
        return "mean" if chosen.reduction in ("", "vector") else "sum"
    if chosen.reduction == "sum":
        return "sum"
    if not chosen.reduction and (chosen.empty or not spelling.kept):
        return "mean"
    if chosen.reduction == "weights" and chosen.empty and not spelling.one_weight:
        return "mean_with_sample_weight"
    return "none"
