"""Draws the inputs of a loss of plain values, and keeps each inside its domain."""

from collections.abc import Callable

import numpy as np

from ..losses import LOSSES
from ..losses.loss import SIGNS, Domain, Form, Loss
from ..model.case import Case
from ..model.formats import FLOAT32, Array, Format
from .clusters import uses_every_layer
from .draft import VALUES, Draft
from .embeddings import has_fitting_references
from .sequences import flaw


def values_for(form: Form, draft: Draft, another: Callable[[str], Draft], wide: bool = False) -> dict[str, Array]:
    """The draft gives the first two inputs. Each further one comes from `another` draft, made for its name.

    `wide` keeps the target in float32.
    """
    if len(form.inputs) == 1:
        return {name: inside(form.prediction.domain, draft.rounded_prediction(), draft.format) for name in form.inputs}
    first, second, *others = (name for name, each in form.inputs.items() if not each.optional)
    formats = dict.fromkeys(form.inputs, draft.format) | ({"target": FLOAT32} if wide else {})
    drawn = {first: draft.rounded_prediction(), second: draft.rounded_target(soft=False, format=formats[second])}
    drawn |= {name: _further(form.inputs[name].domain, draft, another(name)) for name in others}
    return {name: inside(form.inputs[name].domain, array, formats[name]) for name, array in drawn.items()}


def _further(domain: Domain, draft: Draft, other: Draft) -> Array:
    """It lies from the draft's prediction as the other's target does from its own, and so is as near as the second."""
    if domain.kind == SIGNS.kind:
        return other.uniform(*other.shape)
    own, others = (np.nan_to_num(each.prediction, posinf=0, neginf=0) for each in (draft, other))
    return draft.format.round(other.rounded_target(soft=False) + (own - others))


def with_sides(loss: Loss, form: str, drawn: dict[str, Array]) -> dict[str, Array]:
    """For a margin loss, the drawn target of 0 and 1 becomes the two sides that it takes."""
    if loss.target != SIGNS.kind:
        return drawn
    domain, bits = loss.forms[form].inputs["target"].domain, drawn["target"]
    sides = np.where(bits > 0, domain.high, domain.low)
    return drawn | {"target": sides[..., 0] if loss.has_row_sides else sides}


def inside(domain: Domain, array: Array, format: Format) -> Array:
    """Negative numbers are mirrored if the domain has none, and what still lies outside moves to its edge."""
    if domain.low >= 0:
        array = np.abs(array)
    low = max(domain.low, format.normal) if domain.low > 0 else domain.low
    array = format.round(
        np.clip(np.rint(array / domain.step) * domain.step if domain.step else array, low, domain.high)
    )
    return array if domain.zero_rows else np.where(array.any(-1, keepdims=True), array, 1.0)


def holds(case: Case) -> bool:
    """Whether a case that was changed since it was drawn is still inside its loss's domains."""
    if LOSSES[case.loss].has_frames:
        return not flaw(case)
    if LOSSES[case.loss].has_clusters:
        return uses_every_layer(case)
    if LOSSES[case.loss].has_similarities:
        return has_fitting_references(case.inputs)
    case, inputs = case.broadcast, case.form.inputs
    plain = {name: each.domain for name, each in inputs.items() if each.domain.kind == VALUES and name in case.inputs}
    arrays = ((domain, np.moveaxis(case.inputs[name], case.options.axis, -1)) for name, domain in plain.items())
    return all(
        np.array_equal(inside(domain, array, case.format), case.format.round(array), True) for domain, array in arrays
    )
