"""From a user's arguments to the losses that they could be meant for."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...errors import ParityError, require_known
from ...losses import LOSSES
from .batch import FORMS, SPELLED, Batch, Request, guessed_readings, misfit, named_readings
from .given import MOST_ELEMENTS
from .inputs import inputs_of, own_options
from .whole import layer_output, whole_readings

OTHER_LOSS = 1.0  # the doubt of a loss that the arrays allow, but do not point to


def batch(
    predictions: Any,
    targets: Any,
    weights: Any,
    loss: str | None,
    form: str | None,
    further: Sequence[Any] = (),
    *,
    ignore: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> list[Batch]:
    """The readings of the arrays, likeliest first. `predictions` may be a mapping that names all the arrays."""
    inputs = inputs_of(loss, [predictions, *[targets] * (targets is not None), *further], weights)
    request = Request(inputs.arrays, inputs.weight, loss, form, ignore, own_options(loss, options or {}))
    notes = [f"These arrays were not read: {', '.join(inputs.unread[:20])}."] if inputs.unread else []
    read = request.given
    if loss and (head := LOSSES[loss].head):
        arrays = {"prediction": layer_output(inputs.arrays), "target": inputs.arrays["target"]}
        request = request._replace(arrays=arrays, loss=head)
        notes.append("The predictions are the layer's logits: hidden @ linear_weight.T, plus any bias.")
    with np.errstate(all="ignore"):
        readings = _readings(request)
    if ignore is not None and readings[0].kind != "labels":
        raise ParityError(f"--ignore names a label, and {readings[0]} has no labels to ignore")
    if ignore is not None and not (readings[0].target == ignore).any():
        notes.append(f"No label is {ignore}, so --ignore leaves nothing out.")
    return [each._replace(read=read, notes=tuple(notes)) for each in readings]


def _readings(request: Request) -> list[Batch]:
    name, size = request.loss, next(iter(request.arrays.values())).array.size
    loss = LOSSES[name] if name and name not in SPELLED else None
    forms = [*loss.forms, *["logits"] * (name == "kl_divergence")] if loss else FORMS
    require_known("kind of input", [request.form] if request.form else [], forms)
    if not 0 < size <= MOST_ELEMENTS:
        raise ParityError(f"the predictions hold {size:,} numbers; from 1 to {MOST_ELEMENTS:,} can be explained")
    if loss and (loss.axes or loss.pools or loss.has_label_sets or len(request.arrays) > len(loss.inputs)):
        return list(whole_readings(request, loss))
    readings = list(named_readings(request, loss) if loss else guessed_readings(request))
    if not readings:
        raise misfit(request)
    return readings if name else _with_other_losses(request, readings)


def _with_other_losses(request: Request, readings: list[Batch]) -> list[Batch]:
    first = readings[0]
    if first.kind == "values":
        return [*readings, *_distances(request, first)]
    if first.kind != "distribution" or first.moved:
        return readings
    divergence = next(named_readings(request, LOSSES["kl_divergence"]))
    if divergence.form == "log_probs":
        return [divergence, *(readings if request.form is None else [])]
    # Against one-hot targets the divergence is the cross-entropy.
    return readings if first.target.max(-1).min() == 1 else [first, divergence, *readings[1:]]


def _distances(request: Request, squared: Batch) -> Iterator[Batch]:
    """The other usual losses for such targets."""
    names, target = ["l1", "huber"], squared.target
    if not squared.large and (np.abs(target) == 1).all():
        names.append("hinge")
    if not squared.large and (target >= 0).all() and (target == np.round(target)).all():
        names.append("poisson")
    for name in names:
        if request.form is None or request.form in LOSSES[name].forms:
            yield next(named_readings(request, LOSSES[name]))._replace(doubt=OTHER_LOSS)
