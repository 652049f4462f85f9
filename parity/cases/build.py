"""Builds a case's arrays from its name and a seed."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import MASK, Case, Options, Spec, has_labels, named_inputs
from ..model.formats import FLOAT32, FORMATS, Array
from ..worker.storage import layout_of
from . import batches, clusters, embeddings, fixtures, large, layer, loops, sequences
from .domains import values_for, with_sides
from .draft import CLASS_LOGITS, FAMILIES, VALUES, Draft, Family, kind_of
from .invalid import SPOILERS
from .optional import with_optional_inputs
from .shapes import shaped


class _Drawn(NamedTuple):
    draft: Draft
    # The loss's inputs as matrices, given the kind of target and whether that is float32. Labels are the draft's.
    matrices: Callable[[str, bool], dict[str, Array]]
    weights: list[Array]  # unrounded: by class, by row and for positives


def suits(family: Family, loss: str, options: Options) -> bool:
    if options.activation == "softmax" and not LOSSES[loss].over_classes:
        return family.name == "ordinary"  # elsewhere the loss turns on how the softmax rounds
    if options.layout == "vector" and family.shape and not family.shape[0]:
        return False
    if options.layout in ("single", "singles") and family.group == "user":
        return False  # these have one column
    if family.reach > LOSSES[loss].forms[options.form].prediction.domain.high:
        return False
    if family.shape and family.shape[1] > LOSSES[loss].most_columns:
        return False
    if LOSSES[loss].has_clusters and not clusters.can_take(family):
        return False
    if LOSSES[loss].head:
        if family.group in ("fixture", "user") or math.prod(family.shape or ()) > layer.MOST_LOGITS:
            return False
    elif family.features:
        return False
    if LOSSES[loss].axes and family.group == "user":
        return False  # logits and labels are not its inputs
    if LOSSES[loss].per is Per.BATCH and (family.group == "user" or options.reduction != "none"):
        return False
    if batches.has_groups(LOSSES[loss]) and not batches.can_pair(family):
        return False
    if LOSSES[loss].has_frames:
        if not family.frames and family.shape and family.group != "draws":
            return False  # its shape is one for a matrix
    elif family.frames:
        return False
    activated = family.activated or options.activation == "none"
    return activated and kind_of(loss, options) in family.kinds and (not family.when or family.when(options))


def resolves(family: Family, loss: str, dtype: str) -> bool:
    """Whether a linear layer's logits keep enough digits in this dtype for a wrong answer to show."""
    has_layer = LOSSES[loss].head or LOSSES[loss].has_clusters
    return not has_layer or family.reach * FORMATS[dtype].u < 0.05


def elements(spec: Spec) -> int:
    """The size of a prediction whose family sets its shape; otherwise 1."""
    if large.is_large(spec.family):
        return math.prod(large.shape_of(spec.family))
    family = FAMILIES.get(spec.family)
    return math.prod(family.shape) * (family.frames or 1) if family and family.shape else 1


def build(spec: Spec, seed: int = 0) -> Case:
    loss, name, options, dtype = spec
    if name in SPOILERS:
        return SPOILERS[name].spoil(build(spec._replace(family="ordinary"), seed)).but(family=name, invalid=True)
    if name == "pipeline":
        return _pipeline(spec, seed)
    if options.has_loop:
        return loops.build(spec, seed)
    if large.is_large(name):
        return large.build(spec, seed)
    family = FAMILIES[name]
    if family.unpadded and options.ignore is None:
        family = family.unpadded
    lead, columns = shaped(options.layout, family.shape or (sequences.SHAPE if LOSSES[loss].has_frames else None))
    lead = lead if family.lead is None else family.lead
    if has_pixels := batches.has_pixels(LOSSES[loss]):
        lead, columns = batches.pixel_shape(family)
    blank = options.get("blank") or 0
    columns = max(columns, blank + 1)  # a kernel may be pinned to any
    draw = _arrays if max(elements(spec), columns) > 1000 else _small_arrays
    draft, matrices, weights = draw(loss, options.form, family, kind_of(loss, options), lead, columns, dtype, seed)

    def laid_out(matrix: Array) -> Array:
        array = matrix.reshape(lead + matrix.shape[1:])
        return array if options.axis == -1 else np.ascontiguousarray(np.moveaxis(array, -1, options.axis))

    stated, labelled = LOSSES[loss], has_labels(loss, options)
    drawn = with_sides(stated, options.form, matrices("" if labelled else options.target, options.wide == "targets"))
    inputs = {name: matrix if stated.axes and not has_pixels else laid_out(matrix) for name, matrix in drawn.items()}
    if labelled:
        labels = draft.labels if options.ignore is None else np.where(draft.ignored, options.ignore, draft.labels)
        inputs["target"] = labels.reshape(lead)
    inputs = {name: inputs[name] for name in (*stated.inputs, *filter(options.get, stated.optional)) if name in inputs}
    inputs = sequences.with_blank(inputs, blank) if blank else inputs
    inputs = embeddings.with_fitting_references(inputs)
    narrowed = options.typed == "float32" and dtype == "float64"
    held = FLOAT32 if options.wide == "weights" or narrowed else FORMATS[dtype]
    by_class, by_row, positive = (np.ceil(each) if options.typed == "int" else held.round(each) for each in weights)
    if draft.has_zero_weights or options.typed == MASK:
        by_class, by_row = (np.where(np.arange(len(each)) % 3 == 1, 0, each) for each in (by_class, by_row))
    rows = (np.sign(by_row) if options.typed == MASK else by_row).reshape(lead)
    weight = {"class": by_class, "row": rows, "column": rows, "scalar": by_class[:1].reshape(())}.get(options.weights)
    if options.weights == "element":
        weight = laid_out(held.round(np.outer(by_row, by_class) + np.arange(columns) * by_row[::-1, None]))
    positive = positive[:1].reshape(()) if options.typed in ("int", "float") else positive
    if options.layout == "grid" and options.pos_weight:  # by channel, as for images
        positive = positive[: lead[1], None, None]
    memory = draft.memory if options.storage == "contiguous" else options.storage
    inputs |= named_inputs(weight=weight, pos_weight=positive if options.pos_weight else None)
    case = Case(*spec, inputs, draft.upstream, memory)
    if options.layout == "vector" and lead:
        case = _as_vector(case)._replace(options=options)  # which name the optional inputs that are still to be drawn
    case = case if options.variances == "element" else _sharing_variance(case)
    case = with_optional_inputs(case, seed)
    return _with_repeats(case) if memory.startswith("expanded") else case


def _as_vector(case: Case) -> Case:
    """A matrix's elements in one row or, where a row is one sample, its third row, which one class rules."""
    loss = LOSSES[case.loss]
    if loss.per is not Per.ELEMENT:
        row = min(2, len(case.prediction) - 1)
        return case.but(**{name: case.inputs[name][row, ...] for name in loss.inputs})
    weight, positive = (
        each if each is None or not each.ndim else np.tile(each, len(case.prediction))
        for each in (case.weight, case.pos_weight)
    )
    return case.but(**{name: case.inputs[name].ravel() for name in loss.inputs}, weight=weight, pos_weight=positive)


def _sharing_variance(case: Case) -> Case:
    """The first variance of each row, those of the first row, or the first of all."""
    every = case.inputs["variance"]
    shared = {"row": every[..., 0], "column": every[..., :1], "class": every[:1]}
    return case.but(variance=np.array(shared.get(case.options.variances, every.flat[0])))


def _with_repeats(case: Case) -> Case:
    """The arrays that are to be stored with a stride of 0 repeat along their first axis."""
    arrays = {**case.inputs, "upstream": case.upstream}
    repeated = {
        name: array[:1].repeat(len(array), 0)
        for name, array in arrays.items()
        if array.ndim and layout_of(case.memory, name) == "expanded"
    }
    return case.but(**repeated)


def _draw(
    loss: str, form: str, family: Family, kind: str, lead: tuple[int, ...], columns: int, dtype: str, seed: int
) -> _Drawn:
    rows, frames = math.prod(lead), (family.frames or sequences.FRAMES) if LOSSES[loss].has_frames else 1

    def filled(suffix: str = "") -> Draft:
        draft = Draft(f"{loss}/{family.name}{suffix}", seed, kind, (rows * frames, columns), FORMATS[dtype])
        family.fill(draft)
        return draft

    draft = filled()
    prediction = draft.rounded_prediction()
    scales = ((columns, draft.weight_scale), (rows, draft.weight_scale), (columns, 1))
    weights = [(0.25 + 3 * draft.uniform(length)) * scale for length, scale in scales]
    state = draft.random.bit_generator.state

    @cache
    def matrices(target: str, wide: bool) -> dict[str, Array]:
        if LOSSES[loss].has_clusters:
            return clusters.cluster_inputs(draft, LOSSES[loss].forms[form])
        if LOSSES[loss].has_similarities:
            return embeddings.embedding_inputs(draft)
        if batches.has_groups(LOSSES[loss]):
            return batches.grouped_inputs(LOSSES[loss], form, draft)
        if kind == VALUES:
            return values_for(LOSSES[loss].forms[form], draft, lambda other: filled(f"/{other}"), wide)
        draft.random.bit_generator.state = state  # the same draw, whichever kind is asked for first
        if LOSSES[loss].head:
            return layer.layer_inputs(draft, family.features)
        if LOSSES[loss].has_frames:
            return sequences.sequence_inputs(draft, LOSSES[loss].forms[form], rows)
        if not target:
            return {"prediction": prediction}
        dense = draft.rounded_target(target in ("soft", "log"), target == "log", FLOAT32 if wide else None)
        return {"prediction": prediction, "target": dense}

    return _Drawn(draft, matrices, weights)


# Options share a draw, so neighbours in the plan find it here.
_small_arrays, _arrays = lru_cache(8192)(_draw), lru_cache(3)(_draw)


def _pipeline(spec: Spec, seed: int) -> Case:
    """The inputs, targets and first weights of a dense layer."""
    loss, format = LOSSES[spec.loss], FORMATS[spec.dtype]
    shape = (fixtures.ROWS, 3 if loss.over_classes else 1)
    draft = Draft(f"{spec.loss}/pipeline", seed, CLASS_LOGITS, shape, format)
    if loss.over_classes:
        features = fixtures.cluster_points(draft, 5)[0]
        target = draft.labels if has_labels(spec.loss, spec.options) else draft.right * 1.0
    else:
        features = draft.normal(draft.rows, 5)
        target = fixtures.linear_targets(features)
        target = format.round(target > fixtures.THRESHOLD if loss.target == "binary" else target)
    weight = format.round(draft.normal(6, draft.columns) / 4)
    return Case(*spec, {"prediction": format.round(features), "target": target, "weight": weight})
