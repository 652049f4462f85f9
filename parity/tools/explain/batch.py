"""A user's arrays, and the losses that they could be meant for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...errors import ParityError
from ...ledger.slips.inputs import entropy_for
from ...losses import LOSSES
from ...losses.loss import Domain, Loss, Per
from ...model.case import Case, Setting
from ...model.formats import Array
from .given import PREDICTIONS, TARGETS, WEIGHTS, Given

FORMS = {"logits": "logits", "probs": "probabilities", "log_probs": "log-probabilities", "values": "values"}
# These are told from the arrays, are confused with each other, and have formulas that a translation can spell out.
SPELLED = ("bce", "bce_with_logits", "categorical", "cross_entropy", "mse", "nll", "sparse_categorical")
_RANGES = {"probs": Domain(low=0.0, high=1.0), "log_probs": Domain(low=-np.inf, high=0.0)}
LARGE = 1 << 17  # elements, beyond which a rough value comes before the oracle's
LOWEST_PADDING = -(1 << 15)  # a lower label is what a cast leaves of NaN or of an overflow


class Batch(NamedTuple):
    """Classes are on the last axis. The arrays keep their own dtype, and may be mapped files."""

    kind: str  # "labels", "distribution", "binary", "values" or "whole"
    loss: str  # the name that is shown
    form: str
    prediction: Array
    target: Array
    weight: Array | None
    given: dict[str, Given]  # by role
    ignore: int | None = None  # the one label that is no class
    vector: bool = False  # the prediction had one axis
    moved: bool = False  # its classes were on axis 1
    further: tuple[Array, ...] = ()  # the inputs after the first two, for a loss that has them
    own: tuple[tuple[str, Setting], ...] = ()  # the loss's own options
    softmaxed: bool = False  # the predictions are logits, and the loss takes their softmax
    case: Case | None = None  # all the inputs, for a loss that is worked out in one piece
    doubt: float = 0.0  # what this reading adds to the cost of a hypothesis
    read: tuple[Given, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def large(self) -> bool:
        return self.prediction.size > LARGE and not self.case

    @property
    def spelled(self) -> bool:
        return self.loss in SPELLED

    @property
    def formula(self) -> str:
        """The loss whose formula takes the arrays in this form."""
        return entropy_for(self.kind, self.form) if self.spelled and self.kind != "values" else self.loss

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.prediction, self.target, *self.further

    @property
    def over_classes(self) -> bool:
        return LOSSES[self.formula].over_classes

    @property
    def by_row(self) -> bool:
        return LOSSES[self.formula].by_row

    @property
    def classes(self) -> int:
        return int(self.prediction.shape[-1])

    @property
    def torch_dtype(self) -> str:
        """What torch computes in. Only its squared error promotes mixed dtypes."""
        if self.case:
            return self.case.dtype
        own, targets = self.given[PREDICTIONS].dtype, self.given[TARGETS].dtype
        if self.loss != "mse" or own == targets:
            return own
        return "float64" if "float64" in (own, targets) else "float32"

    def other_axis(self, array: Array) -> Array:
        """An array shaped as the predictions, with the classes taken from the other possible axis."""
        return np.moveaxis(array, -1, 1) if self.moved else np.moveaxis(array, 1, -1)

    def __str__(self) -> str:
        loss = self.loss + "".join(f" ({name}={value})" for name, value in self.own)
        inputs = LOSSES[self.loss].inputs
        if inputs[:2] != ("prediction", "target"):
            return f"{loss} of {', '.join(inputs)}"
        form = "the softmax of logits" if self.softmaxed else FORMS.get(self.form, self.form)
        targets = {"labels": "labels", "distribution": "one-hot or soft targets"}.get(self.kind, "targets")
        extras = ", classes on axis 1" * self.moved + f", label {self.ignore} ignored" * (self.ignore is not None)
        return f"{loss} of {form} against {targets}{extras}"


class Request(NamedTuple):
    """What the user gave."""

    arrays: dict[str, Given]  # by the loss's names for its inputs
    weight: Given | None
    loss: str | None
    form: str | None
    ignore: int | None
    own: tuple[tuple[str, Setting], ...]

    @property
    def given(self) -> tuple[Given, ...]:
        return (*self.arrays.values(), *([self.weight] if self.weight else []))

    @property
    def weights(self) -> Array | None:
        return self.weight.array if self.weight else None

    @property
    def by_role(self) -> dict[str, Given]:
        """The first two arrays count as the predictions and the targets, whatever the loss calls them."""
        roles = (PREDICTIONS, TARGETS, *list(self.arrays)[2:], WEIGHTS)
        return dict(zip(roles, self.given, strict=False))


def misfit(request: Request) -> ParityError:
    prediction, target, loss = request.given[0].array, request.given[1].array, request.loss
    problem = f"targets of shape {target.shape} do not fit predictions of shape {prediction.shape}"
    return ParityError(f"{problem}{f' for {loss}' if loss else ''}: {_wanted(prediction, loss)}")


def named_readings(request: Request, loss: Loss) -> Iterator[Batch]:
    """For a loss that is not spelled."""
    given = request.by_role
    x, t, *further = (np.atleast_1d(each.array) for each in request.arrays.values())
    shape, ignore = x.squeeze().shape, None
    if x.ndim == 1:
        x = x[:, None] if loss.per is Per.ELEMENT else x[None]
    kind = "distribution" if t.shape == x.shape and "one_hot" in loss.options.get("target", ()) else loss.target
    if kind == "labels":
        if not _holds_labels(t.shape, x.shape[:-1], moved=False):
            return
        ignore, t = _padding(given[TARGETS], x.shape[-1], request.ignore), t.reshape(x.shape[:-1]).astype(np.int64)
    elif t.squeeze().shape == shape:
        t = t.reshape(x.shape)
    else:
        return
    for name, array in zip(loss.inputs[2:], further, strict=True):
        if array.squeeze().shape != np.squeeze(x[..., 0] if loss.has_row_sides else x).shape:
            raise ParityError(
                f"the {name} has shape {array.shape}, and the {loss.inputs[0]} {given[PREDICTIONS].array.shape}"
            )
    others = tuple(array.reshape(x.shape[:-1] if loss.has_row_sides else x.shape) for array in further)
    reading = Batch(kind, loss.name, "", x, t, request.weights, given, ignore, further=others, own=request.own)
    if loss.name == "kl_divergence":
        form = request.form or _form_of_distribution(x)
        yield reading._replace(form="probs" if form == "logits" else form, softmaxed=form == "logits")
        return
    forms = [request.form] if request.form else forms_holding(loss, x)
    if "zero_one" in forms and not request.form:
        forms = ["zero_one" if np.isin(t, (0, 1)).all() else "scores"]
    for place, form in enumerate(forms):
        yield reading._replace(form=form, doubt=min(place, 1))


def _form_of_distribution(x: Array) -> str:
    low, high = float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))
    return "probs" if low >= 0 and high <= 1 else "log_probs" if high <= 0 and _is_normalised(x) else "logits"


def _is_normalised(logarithms: Array) -> bool:
    """By its first row."""
    return bool(np.allclose(np.exp(logarithms[(0,) * (logarithms.ndim - 1)].astype(float)).sum(), 1, atol=0.02))


def forms_holding(loss: Loss, x: Array) -> list[str]:
    """Those whose range holds the predictions, the narrowest first; or else the loss's first."""
    low, high = float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))
    domains = {name: form.prediction.domain for name, form in loss.forms.items()}
    domains = {name: _RANGES.get(domain.kind, domain) for name, domain in domains.items()}
    holding = [name for name, domain in domains.items() if domain.low <= low and high <= domain.high]
    return sorted(holding, key=lambda name: domains[name].high - domains[name].low) or list(loss.forms)[:1]


def _wanted(prediction: Array, loss: str | None) -> str:
    wanted = {
        "labels": f"whole-number labels of shape {prediction.shape[:-1]}",
        "binary": "the same shape, from 0 to 1",
    }
    return "expected " + (
        wanted.get(LOSSES[loss].target, "the same shape") if loss else f"the same shape, or {wanted['labels']}"
    )


def guessed_readings(request: Request) -> Iterator[Batch]:
    """Among the losses that are spelled."""
    given, loss, form, weight = request.by_role, request.loss, request.form, request.weights
    x, t = np.atleast_1d(given[PREDICTIONS].array), np.atleast_1d(given[TARGETS].array)
    asked = LOSSES[loss] if loss else None
    low, high = float(np.fmin.reduce(x, None)), float(np.fmax.reduce(x, None))
    bounded = low >= 0 and high <= 1

    def reading(kind: str, name: str, x: Array, t: Array, **more: Any) -> Batch:
        forms = list(asked.forms) if asked and asked.name != "cross_entropy" else []
        guess = "values" if kind == "values" else "probs" if bounded and loss != "cross_entropy" else "logits"
        if kind == "labels" and not loss and high <= 0 and _is_normalised(x):
            guess = "log_probs"
        chosen = form or (guess if not forms or guess in forms else forms[0])
        names = {
            ("labels", "log_probs"): "nll",
            ("labels", "probs"): "sparse_categorical",
            ("binary", "logits"): "bce_with_logits",
        }
        return Batch(kind, loss or names.get((kind, chosen), name), chosen, x, t, weight, given, **more)

    flat = x.size == t.size and x.squeeze().shape == t.squeeze().shape
    if (not asked or asked.over_classes) and form != "values" and not flat:
        layouts = {False: np.atleast_2d(x), True: np.moveaxis(x, 1, -1)} if x.ndim > 2 else {False: np.atleast_2d(x)}
        for moved, scores in layouts.items():
            if _holds_labels(t.shape, scores.shape[:-1], moved):
                ignore = _padding(given[TARGETS], scores.shape[-1], request.ignore)
                labels = t.reshape(scores.shape[:-1]).astype(np.int64)
                yield reading("labels", "cross_entropy", scores, labels, ignore=ignore, moved=moved)
                return
    if not flat:
        return
    least, most = float(t.min()), float(t.max())
    if not np.isfinite([least, most]).all() and loss != "mse":
        given[TARGETS].refuse(~np.isfinite(t), "which is no target: leave that row out, or give --loss mse")
    vector = x.ndim == 1
    x = x[:, None] if vector else x
    t = t.reshape(x.shape)
    unit = least >= 0 and most <= 1
    axes = [
        axis for axis in (-1, 1)[: x.ndim - 1] if x.shape[axis] > 1 and np.allclose(t.sum(axis, float), 1, atol=0.02)
    ]
    if (asked.over_classes if asked else unit and axes) and form != "values" and loss != "nll":
        if form == "log_probs" and (loss or axes != [-1]):
            raise ParityError("log-probabilities go with labels, or with --loss kl_divergence: give --input logits")
        axis = (axes or [-1])[0]
        scores, targets = (x.T, t.T) if vector else (np.moveaxis(x, axis, -1), np.moveaxis(t, axis, -1))
        yield reading("distribution", "categorical", scores, targets, moved=axis == 1)
    if unit and (not asked or asked.target == "binary") and form in (None, "logits", "probs"):
        yield reading("binary", "bce", x, t, vector=vector)
    if (not asked or asked.target == "values") and form in (None, "values"):
        yield reading("values", "mse", x, t, vector=vector)


def _holds_labels(shape: tuple[int, ...], rows: tuple[int, ...], moved: bool) -> bool:
    """Whether targets of this shape have one number a row, perhaps with a spare axis of length 1."""
    if moved and shape == (rows[0], 1, *rows[1:]):
        return True
    return shape in (rows, (*rows, 1)) or (len(rows) == 1 and shape == (1, *rows))


def _padding(targets: Given, classes: int, ignore: int | None) -> int | None:
    """The label that marks padding, if any. Every other label must be a class."""
    labels = targets.array.astype(float)
    fix = "give padding the label -100, or name its label with --ignore"
    targets.refuse(~np.isfinite(labels), f"which is no label: {fix}")
    targets.refuse(labels != np.round(labels), "which is no label: labels are whole numbers")
    outside = (labels < 0) | (labels >= classes)
    if ignore is not None:
        targets.refuse(outside & (labels != ignore), f"which is neither one of the {classes} classes nor {ignore}")
        return ignore
    strays = np.unique(labels[outside])
    if not len(strays):
        return None
    marks_padding = (strays == 255) | ((strays < 0) & (strays >= LOWEST_PADDING))
    if len(strays) > 1 or not marks_padding[0]:
        listed = ", ".join(f"{label:.10g}" for label in strays[:5])
        problem = f"the predictions have {classes} classes, numbered from 0, but the labels include {listed}"
        wrong = outside if marks_padding.all() else np.isin(labels, strays[~marks_padding])
        targets.refuse(wrong, f"and {problem}: number the classes from 0, and {fix}")
    if classes == 2 and np.array_equal(np.unique(labels), [-1, 1]):
        targets.refuse(outside, f"which may be a class or padding: write the classes as 0 and 1, or {fix}")
    return int(strays[0])
