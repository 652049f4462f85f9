"""The `numpy` implementation: a loss's formula with plain weights and means, in the dtype under test.

Half precision is computed in float32 and then rounded. Each function returns a value and its pull-back.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import autograd.numpy as np
from autograd.extend import defvjp, primitive

from ..losses import LOSSES
from ..losses.derivatives import PullBack, differentiated
from ..losses.loss import Array, Formula, Loss
from ..losses.pooling import pooled_shape
from ..losses.steps import log_softmax

# As in every framework, the slope is taken from the rounded output.
_sigmoid = primitive(lambda x: 1 / (1 + np.exp(-x)))
defvjp(_sigmoid, lambda p, _: lambda upstream: upstream * p * (1 - p))

ACTIVATIONS: dict[str, Formula] = {
    "none": lambda prediction: prediction,
    "log_softmax": lambda prediction: log_softmax(prediction),
    "softmax": lambda prediction: np.exp(log_softmax(prediction)),
    "sigmoid": lambda prediction: _sigmoid(prediction),
}


def activation(name: str, prediction: Array) -> tuple[Array, PullBack]:
    return _in_dtype(ACTIVATIONS[name], {"prediction": prediction}, ("prediction",))


def loss(name: str, form: str, *arrays: Array, **options: Any) -> tuple[Array, PullBack]:
    stated = LOSSES[name]
    inputs = dict(zip(stated.inputs, arrays))
    inputs.update({name: options.pop(name) for name in stated.optional if name in options})
    differentiable = tuple(name for name in stated.forms[form].differentiable if name in inputs)
    return _in_dtype(partial(_reduced, stated, form, options), inputs, differentiable)


def _in_dtype(function: Formula, inputs: dict[str, Array], names: tuple[str, ...]) -> tuple[Array, PullBack]:
    dtype = inputs[names[0]].dtype
    wide = np.promote_types(dtype, np.float32)
    value, pull_back = differentiated(function, {name: each.astype(wide) for name, each in inputs.items()}, names)

    def rounded(upstream: Array) -> dict[str, Array]:
        return {name: each.astype(dtype) for name, each in pull_back(upstream.astype(wide)).items()}

    return np.asarray(value, dtype), rounded


def _reduced(stated: Loss, form: str, options: dict[str, Any], **inputs: Array) -> Array:
    keywords, first = dict(options), stated.inputs[0]
    axis, smoothing = keywords.pop("axis", -1), keywords.pop("smoothing", 0)
    class_weight, weight = keywords.pop("class_weight", 1), keywords.pop("row_weight", 1)
    activate, reduction = ACTIVATIONS[keywords.pop("activation", "none")], keywords.pop("reduction", "none")

    if pool := keywords.pop("pool", ""):
        inputs = {name: np.reshape(each, pooled_shape(each.shape, pool)) for name, each in inputs.items()}
    if keywords.pop("variances", "") == "row":
        inputs["variance"] = inputs["variance"][..., None]
    shape, kept = inputs[first].shape, np.array(True)
    classes = stated.forms[form].lengths(inputs).get("classes", shape[axis])
    inputs = {name: np.moveaxis(each, axis, -1) if each.shape == shape else each for name, each in inputs.items()}
    inputs.update({name: inputs[name].astype(int) for name in stated.forms[form].integers if name in inputs})
    if stated.has_classes and inputs["target"].shape != inputs[first].shape:  # labels
        labels = inputs["target"]
        kept = labels != keywords.pop("ignore", None)
        inputs["target"] = (labels[..., None] == np.arange(classes)).astype(labels.dtype)
        inputs[first] = np.where(np.broadcast_to(kept[..., None], inputs[first].shape), inputs[first], 1)
    if smoothing:
        inputs["target"] = inputs["target"] * (1 - smoothing) + smoothing / (classes if stated.over_classes else 2)
    if stated.over_classes:
        inputs["target"] = inputs["target"] * class_weight
    elif stated.has_classes and np.ndim(class_weight):
        weight = np.sum(inputs["target"] * class_weight, axis=-1)
    inputs[first] = activate(inputs[first])

    terms = stated.forms[form].formula(**inputs, **keywords)
    if stated.summed:
        terms = np.sum(terms, axis=-1)
    elif not stated.by_row:
        weight = class_weight * np.asarray(weight, terms.dtype)[..., None]
    kept = np.broadcast_to(kept, np.shape(terms))
    terms = np.where(kept, terms * weight, 0)
    if reduction == "none":
        return terms
    return np.sum(terms) / inputs[first].dtype.type(kept.sum() if reduction == "mean" else 1)
