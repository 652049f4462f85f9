"""Makes a case smaller and plainer for as long as something about it survives."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..losses import LOSSES
from ..model.case import DEFAULTS, UPSTREAM, Case
from ..model.formats import Array
from .domains import holds

TRIES = 150  # each may cost a compilation


def shrink(case: Case, survives: Callable[[Case], bool], options: bool = True) -> Case:
    """`options` says whether the call may change as well as the arrays."""
    tries = TRIES
    for simpler in (*[_fewer_options] * options, _fewer_elements, _plainer_numbers):
        progress = True
        while progress:
            progress = False
            for candidate in simpler(case):
                if (tries := tries - 1) < 0:
                    return case
                if progress := holds(candidate) and survives(candidate):
                    case = candidate
                    break
    return case


def _fewer_options(case: Case) -> Iterator[Case]:
    options = case.options
    if options.weights != "none":
        yield case.but(weights="none", weight=None)
    if options.pos_weight:
        yield case.but(pos_weight=None, options=options.but(pos_weight=False))
    if options.ignore is not None:
        yield case.but(ignore=None, target=np.where(case.kept, case.target, 0))
    for name in ("smoothing", "column", "target_dtype", "precision", *dict(options.own), "typed"):
        if options.get(name) != (default := DEFAULTS.get(name)):
            yield case.but(**{name: default})
    if options.variances != "element":
        yield case.broadcast
    if options.entry == "config":
        yield case.but(entry="class")
    if case.memory != "contiguous":
        yield case.but(memory="contiguous", storage="contiguous")


def _fewer_elements(case: Case) -> Iterator[Case]:
    loss = LOSSES[case.loss]
    lengths: dict[Any, int] = case.lengths or dict(enumerate(case.prediction.shape))
    for axis, length in lengths.items():
        every = np.arange(length)
        cuts = [every[: length // 2], every[length // 2 :]]
        cuts += [np.delete(every, index) for index in range(length)] if length <= 8 else [every[: length * 7 // 8]]
        for kept in cuts if length > 1 else ():
            if (smaller := (_keeping_named if loss.axes else _keeping)(case, axis, kept)) is not None:
                yield smaller


def _keeping_named(case: Case, axis: str, kept: Array) -> Case | None:
    """The case with only these positions along a named axis, in every input that has it."""
    axes = {**case.form.axes, "weight": {"class": ("classes",), "row": ("rows",)}.get(case.options.weights, ())}
    inputs = {
        name: array.take(kept, axes[name].index(axis)) for name, array in case.inputs.items() if axis in axes[name]
    }
    for name, stated in case.form.inputs.items():
        if stated.counts == axis:
            inputs[name] = np.searchsorted(kept, case.inputs[name])
            if np.count_nonzero(inputs[name]) < np.count_nonzero(case.inputs[name]):
                return None  # an empty sequence would be another finding
    if axis == "classes":
        if len(kept) < 2 or "classes" in axes["target"] or (labels := _renumbered(case, kept)) is None:
            return None
        inputs["target"] = labels
    return case.but(**inputs)


def _renumbered(case: Case, classes: Array) -> Array | None:
    """The labels among just these classes, unless one would be lost or become the ignored one."""
    labels = np.where(case.kept, np.searchsorted(classes, case.target), case.target)
    spoiled = not np.isin(case.target[case.kept], classes).all() or (labels[case.kept] == case.options.ignore).any()
    return None if spoiled else labels


def _keeping(case: Case, axis: int, kept: Array) -> Case | None:
    """The case with only these positions along an axis of the prediction."""
    options, class_axis = case.options, case.options.axis % case.prediction.ndim
    row_axis, classes = axis - (axis > class_axis), axis == class_axis
    has_classes = LOSSES[case.loss].has_classes
    if classes and has_classes and len(kept) < 2:
        return None
    one_a_row = case.labelled or LOSSES[case.loss].has_row_sides
    shaped = (name for name in case.form.inputs if name in case.inputs and (name != "target" or not one_a_row))
    # A shared variance lacks this axis, or has one element along it.
    along = (name for name in shaped if case.inputs[name].shape[axis : axis + 1] > (1,))
    inputs = {name: case.inputs[name].take(kept, axis) for name in along}
    if not one_a_row:
        sums = classes and has_classes and options.target != "log"
        if sums and not np.allclose(inputs["target"].sum(axis), case.target.sum(axis)):
            return None  # targets that no longer sum to 1 would be another finding
    elif classes and case.labelled:
        if (labels := _renumbered(case, kept)) is None:
            return None
        inputs["target"] = labels
    elif not classes:
        inputs["target"] = case.target.take(kept, row_axis)
    weight, pos_weight = case.weight, case.pos_weight
    if weight is not None and options.weights in (("class",) if classes else ("row", "column")):
        weight = weight.take(kept, 0 if classes else row_axis)
    elif weight is not None and options.weights == "element":
        weight = weight.take(kept, axis)
    if pos_weight is not None and axis == case.prediction.ndim - pos_weight.ndim:
        pos_weight = pos_weight[kept]
    return case.but(**inputs, weight=weight, pos_weight=pos_weight)


def _plainer_numbers(case: Case) -> Iterator[Case]:
    if case.upstream.size == UPSTREAM.size:
        yield case.but(upstream=np.ones(1))
    x = case.prediction
    if x.size > 64:  # so that it can be written briefly
        for plain in (np.zeros_like(x), np.where(x == x.max(), x, 0), np.where(x == x.max(), x, np.median(x))):
            if len(np.unique(plain)) < len(np.unique(x)):
                yield case.but(prediction=case.format.round(plain))
        if case.labelled and case.target.size > 64 and case.target.any():
            yield case.but(target=np.zeros_like(case.target))
    loss = LOSSES[case.loss]
    others = loss.inputs if loss.target == "values" else case.differentiable
    for name in dict.fromkeys((loss.inputs[0], "weight", *others)):
        if (array := case.inputs.get(name)) is not None:
            for decimals in (0, 1, 3):
                with np.errstate(all="ignore"):
                    plain = case.format.round(np.where(np.abs(array) < 1e15, np.round(array, decimals), array))
                if np.array_equal(plain, array, equal_nan=True):
                    break
                if name != "prediction" or case.options.form != "probs" or decimals:
                    yield case.but(**{name: plain})
