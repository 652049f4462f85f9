"""The ways in which a batch may have been handed to a loss. Each makes cases of it, a few rows at a time."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...losses import LOSSES
from ...losses.steps import log_softmax
from ...model.case import Case, Options
from ...model.formats import FLOAT64, FORMATS, Array, Format
from ...oracles.blocks import BLOCK, WHOLE, in_parallel
from .batch import Batch

Index = tuple[Array, ...]  # of some rows


class Setup(NamedTuple):
    """What the arrays do not say. The defaults take them as they are, and leave the weights out."""

    dtype: str = "float32"
    axis: str = ""  # "class-axis" for the other one, or "broadcasting"
    weights: str = ""  # "class", "row", "element", "positive" or "scaled"
    ignore: int | None = None  # a class that is taken for padding
    counts_padding: bool = False  # the class that the user calls padding is not ignored
    shift: int = 0  # how many places later each position's label stands
    raw: bool = False  # logits are taken for log-probabilities
    pool: str = ""  # what a pooled loss takes each ratio over, if not the batch
    vector: bool = False  # the rows are one sample, so each has the mean weight
    batches: int = 0  # the loss is a mean over batches of this many rows
    overflow: bool = False  # the total is held in the dtype

    @property
    def of_rows(self) -> Setup:
        """The part that acts on each row."""
        return self._replace(batches=0, overflow=False)


def overlap(shift: int) -> tuple[slice, slice]:
    """The positions of a sequence that have a label after this shift, and those labels."""
    early, late = slice(None, -abs(shift)), slice(abs(shift), None)
    return (early, late) if shift > 0 else (late, early)


def narrowly_rounded(format: Format, array: Array) -> Array:
    """As `Format.round`, but in float32 unless both the array and the format are wider."""
    if format is FLOAT64 and array.dtype == float:
        return array
    return (array.astype(format.type, copy=False) if format.half else array).astype(np.float32, copy=False)


class Cases:
    """A batch under one setup."""

    def __init__(self, batch: Batch, setup: Setup, narrow: bool = False) -> None:
        """`narrow` lets the arrays stay in float32, which is quicker than the oracle's float64."""
        self.batch, self.setup, self.format = batch, setup, FORMATS[setup.dtype]
        self.held = partial(narrowly_rounded, self.format) if narrow else self.format.round
        self.arrays = dict(zip(LOSSES[batch.formula].inputs, batch.arrays, strict=True))
        if setup.axis == "class-axis":
            shape = batch.prediction.shape
            self.arrays |= {name: batch.other_axis(each) for name, each in self.arrays.items() if each.shape == shape}
        self.rows = self._unshifted = next(iter(self.arrays.values())).shape[:-1]
        self.labels = slice(None)  # those of a sequence that meet a prediction
        if setup.shift:
            positions, self.labels = overlap(setup.shift)
            scores, labels = self.arrays["prediction"], self.arrays["target"]
            self.arrays = {"prediction": scores[..., positions, :], "target": labels[..., self.labels]}
            self.rows = self.arrays["target"].shape
        self.copies, self.spread = 1, 0.0  # how many terms each stands for, and what it leaves out of their mean
        if setup.axis == "broadcasting":
            self.partners = self.format.round(batch.target[:, 0])
            if batch.spelled:  # a cross-entropy is linear in the target, and a squared error adds its variance
                self.copies, self.spread = len(self.partners), self.partners.var() * (batch.kind == "values")
                self.partners = self.partners.mean(keepdims=True)
        if batch.weight is not None and setup.vector:
            self.mean_weight = self.format.round(batch.weight).mean()

    def sample(self) -> Case:
        """The first row, with all its axes."""
        return self.at(tuple(np.indices([1] * len(self.rows))))

    def whole(self) -> Case:
        return self.at(tuple(np.indices(self.rows)))

    def map[Answer](self, work: Callable[[Case], Answer]) -> Iterator[Answer]:
        """The work's answer for each block of rows, in order."""
        count, width = math.prod(self.rows), self.sample().classes
        step = max(1, BLOCK // width)

        @np.errstate(all="ignore")
        def block(start: int) -> Answer:
            return work(self.at(np.unravel_index(np.arange(start, min(start + step, count)), self.rows)))

        starts = range(0, count, step)
        return in_parallel(block, starts, width) if count * width > WHOLE else map(block, starts)

    def at(self, index: Index) -> Case:
        batch, setup = self.batch, self.setup
        inputs = {
            name: array[index] if array.shape == self.rows else self.held(array[index])
            for name, array in self.arrays.items()
        }
        if batch.softmaxed and not setup.raw:
            inputs["prediction"] = np.exp(log_softmax(inputs["prediction"].astype(float)))
        if setup.axis == "broadcasting":
            inputs = dict(zip(inputs, np.broadcast_arrays(next(iter(inputs.values())), self.partners), strict=True))
        target = "hard" if batch.kind == "labels" else "soft"
        ignore = batch.ignore if setup.ignore is None else setup.ignore
        options = Options("log_probs" if setup.raw else batch.form, "class", "mean", target=target, own=batch.own)
        options = options if setup.counts_padding else options._replace(ignore=ignore)
        return self._weighted(Case(batch.formula, "", options, setup.dtype, inputs), index)

    def _weighted(self, case: Case, index: Index) -> Case:
        kind, weight, rounded = self.setup.weights, self.batch.weight, self.format.round
        if weight is None or not kind:
            return case
        if kind == "element":
            return case.but(weights=kind, weight=rounded(weight[index]))
        if self.setup.vector:
            return case.but(weights=kind, weight=np.full(index[0].shape, self.mean_weight))
        flat = weight.reshape(-1)
        if kind == "row":
            by_row = np.broadcast_to(flat, math.prod(self._unshifted)).reshape(self._unshifted)[..., self.labels]
            return case.but(weights=kind, weight=rounded(by_row[index]))
        if kind == "scaled":
            return case.but(weights="element", weight=1 + (rounded(flat) - 1) * case.target)
        if kind == "positive":
            return case.but(pos_weight=rounded(flat))
        return case.but(weights=kind, weight=rounded(flat))


class WholeCases(Cases):
    """For a batch that cannot be taken a few rows at a time."""

    def __init__(self, batch: Batch, setup: Setup) -> None:
        assert batch.case
        case, format = batch.case, FORMATS[setup.dtype]
        whole_numbers = (*case.form.integers, *["target"] * case.labelled)
        rounded = {name: format.round(each) for name, each in case.inputs.items() if name not in whole_numbers}
        case = case.but(**rounded, dtype=setup.dtype, pool=setup.pool or case.options.pool)
        if setup.weights and batch.weight is not None:
            weight = np.broadcast_to(format.round(batch.weight).ravel(), case.lengths["rows"])
            case = case.but(weights="row", weight=weight)
        self.case = case.pooled

    def sample(self) -> Case:
        return self.case

    def whole(self) -> Case:
        return self.case

    def map[Answer](self, work: Callable[[Case], Answer]) -> Iterator[Answer]:
        with np.errstate(all="ignore"):
            return iter([work(self.case)])
