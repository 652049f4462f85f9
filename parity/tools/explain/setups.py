"""The ways in which a batch may have been handed to a loss. Each makes cases of it, a few rows at a time."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...losses import LOSSES
from ...model.case import Case, Options
from ...model.formats import FORMATS, Array
from ...oracles.blocks import BLOCK, WHOLE, in_parallel
from .batch import Batch

Index = tuple[Array, ...]  # of some rows


class Setup(NamedTuple):
    """What the arrays do not say. The defaults take them as they are, and leave the weights out."""

    dtype: str = "float32"
    axis: str = ""  # "class-axis" for the other one, or "broadcasting"
    weights: str = ""  # "class", "row", "element", "positive" or "scaled"
    ignore: int | None = None  # a class that is taken for padding
    vector: bool = False  # the rows are one sample, so each has the mean weight
    batches: int = 0  # the loss is a mean over batches of this many rows
    overflow: bool = False  # the total is held in the dtype

    @property
    def of_rows(self) -> Setup:
        """The part that acts on each row."""
        return self._replace(batches=0, overflow=False)


class Cases:
    """A batch under one setup."""

    def __init__(self, batch: Batch, setup: Setup) -> None:
        self.batch, self.setup, self.format = batch, setup, FORMATS[setup.dtype]
        self.arrays = dict(zip(LOSSES[batch.formula].inputs, batch.arrays, strict=True))
        if setup.axis == "class-axis":
            shape = batch.prediction.shape
            self.arrays |= {name: batch.other_axis(each) for name, each in self.arrays.items() if each.shape == shape}
        self.rows = next(iter(self.arrays.values())).shape[:-1]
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
            name: array[index] if array.shape == self.rows else self.format.round(array[index])
            for name, array in self.arrays.items()
        }
        if setup.axis == "broadcasting":
            inputs = dict(zip(inputs, np.broadcast_arrays(next(iter(inputs.values())), self.partners), strict=True))
        target = "hard" if batch.kind == "labels" else "soft"
        ignore = batch.ignore if setup.ignore is None else setup.ignore
        options = Options(batch.form, "class", "mean", target=target, ignore=ignore)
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
            by_row = np.broadcast_to(flat, math.prod(self.rows)).reshape(self.rows)
            return case.but(weights=kind, weight=rounded(by_row[index]))
        if kind == "scaled":
            return case.but(weights="element", weight=1 + (rounded(flat) - 1) * case.target)
        if kind == "positive":
            return case.but(pos_weight=rounded(flat))
        return case.but(weights=kind, weight=rounded(flat))
