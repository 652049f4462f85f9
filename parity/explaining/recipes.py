"""Code that gives a hypothesis's number in torch or in Keras, from `x`, `y` and `w`.

x has its classes last, y is int64 labels or floats shaped as x, and w is the weights as given, flattened.
"""

from typing import Any

from ..adapters.base import given, written
from .batch import Batch
from .causes import Hypothesis, settings
from .values import form_of

F = "torch.nn.functional"


def recipe(framework: str, batch: Batch, hypothesis: Hypothesis) -> str:
    """Empty if the framework's arguments cannot say it."""
    chosen = settings(hypothesis)
    if "precision" in chosen:
        return ""
    code = (_torch if framework == "torch" else _keras)(batch, chosen)
    if code and (size := chosen.get("batches")):
        split = {"torch": "{0}.split({1})", "keras": "({0}[i : i + {1}] for i in range(0, len({0}), {1}))"}[framework]
        names = ["x", "y", *["w"] * (chosen.get("weights") in ("row", "element"))]
        parts = ", ".join(split.format(name, size) for name in names)
        code = f"sum({code} for {', '.join(names)} in zip({parts})) / {-(-len(batch.prediction) // size)}"
    return code and code + " / 2" * (chosen.get("guard") == "half-squared-error")


def _smoothed(batch: Batch, chosen: dict[str, Any], y: str) -> str:
    amount, over_last_axis = chosen["smoothing"]
    return f"({y} * {1 - amount:g} + {amount:g} / {batch.classes if over_last_axis else 2})"


def _torch(batch: Batch, chosen: dict[str, Any]) -> str:
    (activation, form), x, y = form_of(batch, chosen), "x", "y"
    if chosen.get("axis") == "class-axis":
        swap = ".movedim(-1, 1)" if batch.moved else ".movedim(1, -1)"
        x, y = x + swap, y + swap * (batch.kind != "labels")
    x += {"none": "", "sigmoid": ".sigmoid()", "softmax": ".softmax(-1)"}[activation]
    if chosen.get("renormalise") == "before":
        x = (
            f"{F}.normalize({x}, p=1, dim=-1)"
            if activation != "none" or batch.form == "probs"
            else f"({x} / {x}.sum(-1, keepdim=True))"
        )
    x += ".clamp(1e-7, 1 - 1e-7)" * chosen.get("guard", "").startswith("clipping")
    return (
        _torch_classes(batch, chosen, form, x, y) if batch.over_classes else _torch_elements(batch, chosen, form, x, y)
    )


def _torch_classes(batch: Batch, chosen: dict[str, Any], form: str, x: str, y: str) -> str:
    labelled, kind, reduction = batch.kind == "labels", chosen.get("weights"), chosen.get("reduction")
    amount, ignore = chosen.get("smoothing", (None,))[0], chosen.get("ignore", batch.ignore)
    x += ".log()" * (form == "probs")
    normalises = (
        form == "logits"
        or chosen.get("renormalise") == "after"
        or (chosen.get("renormalise") and (amount or not labelled))
    )
    if not normalises and (amount or not labelled):
        return f"-({y} * {x}).sum(-1).mean()" if not (labelled or amount or kind or reduction) else ""
    if batch.prediction.ndim > 2:
        x, y = f"{x}.flatten(0, -2)", f"{y}.flatten()" if labelled else f"{y}.flatten(0, -2)"
    keywords = given(
        weight=kind == "class" and "w", ignore_index=ignore if ignore != -100 else None, label_smoothing=amount
    )

    def call(reduction: str | None) -> str:
        return written(
            f"{F}.{'cross_entropy' if normalises else 'nll_loss'}",
            (x, y),
            keywords | given(reduction=reduction and repr(reduction)),
        )

    kept = f"({y} != {ignore})" if ignore is not None else ""
    weights = {"row": "w", "label": f"w[{y}{f' * {kept}' if kept else ''}]"}.get(
        kind or "", f"w[{y}{f' * {kept}' if kept else ''}]" if labelled else f"({y} @ w)"
    )
    own_mean = reduction == ("weights" if kind == "class" and labelled else None) and kind in (None, "class")
    if own_mean and "empty" not in chosen:
        return call(None)
    total = f"({call('none')} * {weights}).sum()" if kind in ("row", "label") else call("sum")
    count = f"{kept}.sum()" if kept else f"len({y})"
    mass = (
        f"({weights} * {kept}).sum()"
        if kept
        else f"{weights}.expand(len({y})).sum()"
        if kind == "row"
        else f"{weights}.sum()"
    )
    divisor = {None: count, "weights": mass, "rows": f"len({y})", "first": "len(x)", "sum": ""}[reduction]
    return total + (divisor and f" / {f'max({divisor}, 1e-30)' if 'empty' in chosen else divisor}")


def _torch_elements(batch: Batch, chosen: dict[str, Any], form: str, x: str, y: str) -> str:
    kind, reduction = chosen.get("weights"), chosen.get("reduction")
    if chosen.get("guard") == "clipping-and-epsilon" or "empty" in chosen:
        return ""
    if chosen.get("axis") == "broadcasting":
        x, y = f"{x}.expand(-1, len(x))", f"{y}.T.expand(len(x), -1)"
    y = _smoothed(batch, chosen, y) if "smoothing" in chosen else y
    name = {"values": "mse_loss", "probs": "binary_cross_entropy", "logits": "binary_cross_entropy_with_logits"}[form]
    rows = "w[:, None]" if batch.prediction.ndim == 2 else "w.view(*x.shape[:-1], 1)"
    weights = {"class": "w", "row": rows, "element": "w.view_as(x)", "scaled": "(1 + (w - 1) * y)"}.get(kind or "")
    if reduction == "vector":
        return f"{F}.{name}({x}, {y}) * w.mean()"
    keywords = given(weight=form != "values" and weights, pos_weight=kind == "positive" and "w")
    if weights and form == "values":
        terms = f"({F}.{name}({x}, {y}, reduction='none') * {weights})"
        total, mean = f"{terms}.sum()", f"{terms}.mean()"
    else:
        total, mean = (written(f"{F}.{name}", (x, y), keywords | more) for more in ({"reduction": "'sum'"}, {}))
    divisors = {
        "sum": "",
        "weights": f" / {weights}.expand_as(x).sum()",
        "row-means": " / x.shape[-1]",
        "first": " / len(x)",
    }
    return total + divisors[reduction] if reduction else mean


def _keras(batch: Batch, chosen: dict[str, Any]) -> str:
    (activation, form), kind, reduction = form_of(batch, chosen), chosen.get("weights"), chosen.get("reduction")
    ignore, labelled, x, y = chosen.get("ignore", batch.ignore), batch.kind == "labels", "x", "y"
    if "axis" in chosen or form == "log_probs" or kind in ("element", "scaled") or reduction == "vector":
        return ""
    x = x if activation == "none" else f"keras.ops.{activation}(x) * 1"
    amount, over_last_axis = chosen.get("smoothing", (None, False))
    y, amount = (_smoothed(batch, chosen, y), None) if over_last_axis else (y, amount)
    weights = {None: None, "row": "w" if batch.prediction.ndim == 2 else "keras.ops.reshape(w, x.shape[:-1])"}.get(kind)
    if kind in ("class", "label") and batch.over_classes:
        weights = (
            "keras.ops.matmul(y, w)"
            if not labelled
            else "keras.ops.take(w, y)"
            if ignore is None
            else "keras.ops.take(w, keras.ops.clip(y, 0, len(w) - 1))"
        )
    elif kind == "class":
        x, y, weights = f"({x})[..., None]", f"{y}[..., None]", "keras.ops.broadcast_to(w, x.shape)"
    elif kind == "positive":
        x, y, weights = f"({x})[..., None]", f"(w * {y} / (1 + (w - 1) * {y}))[..., None]", f"1 + (w - 1) * {y}"
    name = {
        "labels": "SparseCategoricalCrossentropy",
        "distribution": "CategoricalCrossentropy",
        "binary": "BinaryCrossentropy",
    }
    keywords = given(from_logits=form == "logits", ignore_class=ignore, label_smoothing=amount)
    keywords |= given(reduction=reduction and repr("mean_with_sample_weight" if reduction == "weights" else "sum"))
    call = written(
        written(f"keras.losses.{name.get(batch.kind, 'MeanSquaredError')}", (), keywords),
        (y, x),
        given(sample_weight=weights),
    )
    averaged = not batch.over_classes and kind not in ("class", "positive") and batch.classes > 1
    rescaled = {"rows": " / keras.ops.size(y)", "first": " / len(x)", "row-means": " / x.shape[-1]" * (not averaged)}
    return call + " * x.shape[-1]" * (averaged and reduction in ("sum", "first")) + rescaled.get(reduction or "", "")
