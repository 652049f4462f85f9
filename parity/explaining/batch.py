"""A user's arrays, and the losses that they could be meant for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..errors import ParityError, require_known
from ..formats import Array
from ..losses import LOSSES
from .reading import MOST_ELEMENTS

FORMS = {"logits": "logits", "probs": "probabilities", "log_probs": "log-probabilities", "values": "values"}
EXPLAINED = ("bce", "bce_with_logits", "categorical", "cross_entropy", "mse", "nll", "sparse_categorical")


class Batch(NamedTuple):
    """Classes are on the last axis. The arrays keep their own dtype, and may be mapped files."""

    kind: str  # "labels", "distribution", "binary" or "values"
    loss: str  # the name that is shown
    form: str
    prediction: Array
    target: Array
    weight: Array | None
    vector: bool = False  # the prediction had one axis
    moved: bool = False  # its classes were on axis 1

    @property
    def over_classes(self) -> bool:
        return self.kind in ("labels", "distribution")

    @property
    def classes(self) -> int:
        return int(self.prediction.shape[-1])

    @property
    def ignore(self) -> int | None:
        """The one label that is no class."""
        if self.kind != "labels":
            return None
        outside = self.target[(self.target < 0) | (self.target >= self.classes)]
        return int(outside[0]) if len(outside) else None

    def __str__(self) -> str:
        targets = {"labels": "labels", "distribution": "one-hot or soft targets"}.get(self.kind, "targets")
        extras = ", classes on axis 1" * self.moved + f", label {self.ignore} ignored" * (self.ignore is not None)
        return f"{self.loss} of {FORMS[self.form]} against {targets}{extras}"


def batch(prediction: Array, target: Array, weight: Array | None, loss: str | None, form: str | None) -> list[Batch]:
    """The readings of the arrays, likeliest first."""
    require_known("loss for explain", [loss] if loss else [], EXPLAINED)
    require_known("kind of input", [form] if form else [], FORMS)
    for name, array in (("predictions", prediction), ("targets", target), ("weights", weight)):
        if array is not None and array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
            raise ParityError(f"the {name} hold {array.dtype} values, not real numbers")
    if not 0 < prediction.size <= MOST_ELEMENTS:
        raise ParityError(
            f"the predictions hold {prediction.size:,} numbers; from 1 to {MOST_ELEMENTS:,} can be explained"
        )
    readings = list(_readings(np.atleast_1d(prediction), np.atleast_1d(target), weight, loss, form))
    if not readings:
        misfit = f"targets of shape {target.shape} do not fit predictions of shape {prediction.shape}"
        raise ParityError(f"{misfit}{f' for {loss}' if loss else ''}: {_wanted(prediction, loss)}")
    return readings


def _wanted(prediction: Array, loss: str | None) -> str:
    wanted = {
        "labels": f"whole-number labels of shape {prediction.shape[:-1]}",
        "binary": "the same shape, from 0 to 1",
    }
    return "expected " + (
        wanted.get(LOSSES[loss].target, "the same shape") if loss else f"the same shape, or {wanted['labels']}"
    )


def _readings(x: Array, t: Array, weight: Array | None, loss: str | None, form: str | None) -> Iterator[Batch]:
    asked = LOSSES[loss] if loss else None
    low, high = float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))
    bounded = low >= 0 and high <= 1

    def reading(kind: str, name: str, x: Array, t: Array, **flags: bool) -> Batch:
        forms = list(asked.formulas) if asked and asked.name != "cross_entropy" else []
        guess = "values" if kind == "values" else "probs" if bounded and loss != "cross_entropy" else "logits"
        if (
            kind == "labels"
            and not loss
            and high <= 0
            and np.allclose(np.exp(x[..., :][(0,) * (x.ndim - 1)].astype(float)).sum(), 1, atol=0.02)
        ):
            guess = "log_probs"
        chosen = form or (guess if not forms or guess in forms else forms[0])
        names = {
            ("labels", "log_probs"): "nll",
            ("labels", "probs"): "sparse_categorical",
            ("binary", "logits"): "bce_with_logits",
        }
        return Batch(kind, loss or names.get((kind, chosen), name), chosen, x, t, weight, **flags)

    if (not asked or asked.over_classes) and form != "values":
        layouts = [(x[None] if x.ndim == 1 else x, False)] + ([(np.moveaxis(x, 1, -1), True)] if x.ndim > 2 else [])
        for scores, moved in layouts:
            rows = scores.shape[:-1]
            fits = t.shape in (rows, (*rows, 1), (*rows[:1], 1, *rows[1:]) if moved else None) or (
                len(rows) == 1 and t.shape == (1, *rows) != x.shape
            )
            if rows and fits and scores.shape[-1] > 1 and (t == np.round(t.astype(float))).all():
                yield reading(
                    "labels", "cross_entropy", scores, _labels(t.reshape(rows), scores.shape[-1]), moved=moved
                )
                return
    flat = x.size == t.size and x.squeeze().shape == t.squeeze().shape
    if not flat:
        return
    vector = x.ndim == 1
    x = x[:, None] if vector else x
    t = t.reshape(x.shape)
    unit = bool(t.min() >= 0 and t.max() <= 1)
    axes = [
        axis for axis in (-1, 1)[: x.ndim - 1] if x.shape[axis] > 1 and np.allclose(t.sum(axis, float), 1, atol=0.02)
    ]
    if (asked.over_classes if asked else unit and axes) and form != "values" and loss != "nll":
        axis = (axes or [-1])[0]
        scores, targets = (x.T, t.T) if vector else (np.moveaxis(x, axis, -1), np.moveaxis(t, axis, -1))
        yield reading("distribution", "categorical", scores, targets, moved=axis == 1)
    if unit and (not asked or asked.target == "binary") and form in (None, "logits", "probs"):
        yield reading("binary", "bce", x, t, vector=vector)
    if (not asked or asked.target == "values") and form in (None, "values"):
        yield reading("values", "mse", x, t, vector=vector)


def _labels(target: Array, classes: int) -> Array:
    labels = target.astype(np.int64)
    outside = np.unique(labels[(labels < 0) | (labels >= classes)])
    if len(outside) > 1 or (len(outside) and outside[0] >= 0 and outside[0] != 255):
        listed = ", ".join(map(str, outside[:5]))
        raise ParityError(f"the predictions have {classes} classes, numbered from 0, but the labels include {listed}")
    return labels
