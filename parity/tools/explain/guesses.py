"""What may have moved a batch's loss: the ledger's causes, and the setups that the arrays leave open."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...ledger import SUSPECTS
from ...ledger.cause import KERAS as BACKENDS
from ...ledger.cause import Aspect, Cause
from ...ledger.slips.reporting import STEPS, accumulation_names
from ...losses import LOSSES
from ...losses.loss import Loss, Per
from ...model.case import Case
from ...model.versions import NEWEST
from .batch import Batch
from .calls import takes_weights

BATCH_SIZES = (2, 4, 8, 10, 16, 20, 32, 50, 64, 100, 128, 256, 512, 1024)
MOST_PAIRED = 1024  # rows, for a loss in which broadcasting has to be worked out pair by pair
KERAS, TORCH = ("keras",), ("torch",)
SEARCHED = tuple(cause for cause in SUSPECTS if cause.suspect.aspect < Aspect.OMISSION)
SHIFTS = tuple(cause for cause in SEARCHED if cause.suspect.aspect is Aspect.SHIFT)
FLAT_SEQUENCE = 0.6  # the cost of taking labels with one axis for a sequence


@dataclass(frozen=True, eq=False)
class Guess:
    """A cause, or a value for one field of a setup. A hypothesis has at most one guess of each group."""

    group: Aspect | str  # for a setup, the field
    name: str
    says: str
    value: Any = None
    usual_in: tuple[str, ...] = ()  # the frameworks that do this by default
    cost: float = 1.0  # how unlikely it is
    backends: tuple[str, ...] = ()  # the implementations of Keras that do this, if not all
    cause: Cause | None = None
    needs: tuple[str, ...] = ()  # causes, one of which must go with it

    @property
    def particular(self) -> bool:
        """Whether it is a cause that no translation can spell."""
        return self.cause is not None and self.cause.suspect.aspect in (Aspect.OTHER, Aspect.FORMULA)


def of_cause(cause: Cause, case: Case) -> Guess:
    suspect = cause.suspect
    usual = suspect.usual is None or suspect.usual(case)
    doing = [name for name in cause.implementations if usual and cause.concerns(name, NEWEST, "eager", "cpu")]
    backends = tuple(name for name in doing if name in BACKENDS)
    if "torch" in doing and backends == ("keras-torch",):  # Keras guards its inputs before torch's kernel gets them
        backends = ()
    return Guess(
        group=cause.name if suspect.aspect is Aspect.OTHER else suspect.aspect,
        name=suspect.name or cause.name,
        says=cause.does,
        usual_in=KERAS * bool(backends) + TORCH * ("torch" in doing),
        cost=suspect.cost,
        backends=() if len(backends) == len(BACKENDS) else backends,
        cause=cause,
    )


def before_causes(batch: Batch) -> list[Guess]:
    """The setups that decide which causes can act."""
    if batch.case:
        return [*_dtypes(batch), *_pools(batch.case), *weightings(batch)]
    return [*_dtypes(batch), *_axes(batch), *weightings(batch), *_paddings(batch), *_shifts(batch), *_raw(batch)]


def after_causes(batch: Batch) -> Iterator[Guess]:
    """The setups that go with only some reductions."""
    if batch.case:
        return
    if batch.vector and batch.weight is not None and batch.spelled:
        says = "reads the vector as one sample, and multiplies its mean by the mean weight"
        yield Guess("vector", "vector-is-one-sample", says, True, KERAS)
    yield from _batches(batch)
    yield Guess("overflow", "total-overflows", "overflows in the sum, before dividing", True, KERAS + TORCH, 0.25)


def _batches(batch: Batch) -> Iterator[Guess]:
    """At the usual sizes, and at those that make a usual number of equal micro-batches."""
    length = len(batch.prediction)
    sizes = {*BATCH_SIZES, *(length // steps for steps in STEPS if length % steps == 0)} - {1}
    for size in sorted(sizes | {1} if batch.prediction.ndim > 2 else sizes):
        if size < length:
            says = f"averages the means of batches of {size}, whatever each holds"
            guess = Guess("batches", f"mean-of-batch-means-{size}", says, size, cost=1.4)
            yield guess
            if (steps := math.ceil(length / size)) in STEPS:  # a slip in accumulation makes micro-batches likely
                says = f"takes its means over micro-batches of {size}"
                yield replace(guess, says=says, cost=0.5, needs=accumulation_names(steps))


def _shifts(batch: Batch) -> Iterator[Guess]:
    """These causes move labels from row to row, so they act before the batch is cut into blocks."""
    if batch.kind != "labels" or not batch.spelled:
        return
    doubt = FLAT_SEQUENCE * (batch.target.ndim == 1)
    for cause in SHIFTS:
        if batch.target.shape[-1] > abs(cause.suspect.shift):
            yield Guess("shift", cause.name, cause.does, cause.suspect.shift, cost=cause.suspect.cost + doubt)


def _raw(batch: Batch) -> Iterator[Guess]:
    if batch.softmaxed:
        yield Guess("raw", "kl-of-logits", "passes the logits to kl_div as they are, without log_softmax", True)


def _pools(case: Case) -> Iterator[Guess]:
    if LOSSES[case.loss].pools and "target" in case.inputs and case.prediction.ndim > 1:
        yield Guess("pool", "ratio-by-sample", "takes the ratio for each sample, and averages those", "sample")
        if case.prediction.ndim > 2:
            yield Guess(
                "pool", "ratio-by-row", "takes the ratio along the last axis, and averages those", "row", cost=1.3
            )


def _dtypes(batch: Batch) -> Iterator[Guess]:
    """torch computes in the dtype that it is given. Keras's loss classes compute in float32."""
    names = {"bfloat16": "half-precision-bfloat16", "float16": "half-precision-float16", "float64": "float64"}
    for dtype, name in names.items():
        if dtype == batch.torch_dtype:
            yield Guess("dtype", name, f"computes in {dtype}, the dtype that it is given", dtype, TORCH, 0.5)
        else:
            yield Guess("dtype", name, f"computes in {dtype}", dtype, cost=1.5)


def _axes(batch: Batch) -> Iterator[Guess]:
    shape = batch.prediction.shape
    swappable = batch.by_row and len(shape) > 2
    if swappable and (batch.kind != "labels" or batch.other_axis(batch.prediction).shape == shape):
        axis = "the last axis" if batch.moved else "axis 1"
        usual = (KERAS if batch.moved else TORCH) * batch.spelled
        yield Guess("axis", "class-axis", f"takes the classes from {axis}", "class-axis", usual)
    pairs = LOSSES[batch.formula].per is Per.ELEMENT and not batch.further
    if pairs and shape[1:] == (1,) and shape[0] > 1 and (batch.spelled or shape[0] <= MOST_PAIRED):
        says = "broadcasts (N,1) against (N,), pairing every prediction with every target"
        yield Guess("axis", "broadcasting", says, "broadcasting")


def weightings(batch: Batch) -> Iterator[Guess]:
    """Weights that were given are expected to count, so these cost little."""
    if batch.weight is None:
        return
    if batch.case:
        if batch.weight.size in (1, batch.case.lengths.get("rows")) and _weighs_rows(LOSSES[batch.loss]):
            yield Guess("weights", "sample-weights", "weights each sample", "row", KERAS, 0.25)
        return
    size, rows, over_classes = batch.weight.size, batch.prediction.shape[:-1], LOSSES[batch.formula].over_classes
    keras, torch = ((name,) * (batch.spelled or takes_weights(name, batch)) for name in ("keras", "torch"))
    if size == batch.classes > 1 and (over_classes or batch.kind == "labels" or not batch.by_row):
        what = "class" if batch.by_row else "column"
        yield Guess("weights", f"{what}-weights", f"weights each {what}", "class", keras * over_classes + torch, 0.25)
    if batch.weight.squeeze().shape == tuple(length for length in rows if length > 1) or size == 1:
        usual = keras + torch * (size != batch.classes or size == 1)
        yield Guess("weights", "sample-weights", "weights each sample", "row", usual, 0.25)
    if batch.kind == "binary" and batch.spelled and size in (1, batch.classes):
        yield Guess("weights", "positive-weight", "weights the positive term, as pos_weight does", "positive", cost=0.3)
        says = "weights each element by 1 + (weight - 1) * target"
        yield Guess("weights", "positive-weight-as-sample-weight", says, "scaled", cost=0.75)
    if not batch.by_row and batch.weight.shape == batch.prediction.shape and min(rows[0], batch.classes) > 1:
        yield Guess("weights", "element-weights", "weights each element", "element", torch, 0.25)


def _weighs_rows(loss: Loss) -> bool:
    """For a loss of the whole batch."""
    return bool(loss.axes) and loss.per is Per.ROW and "row" in loss.options.get("weights", ("row",))


def _paddings(batch: Batch) -> Iterator[Guess]:
    if batch.kind == "labels" and batch.ignore is None and (batch.target == 0).any():
        yield Guess("ignore", "ignored-label-0", "ignores label 0, as padding", 0)
    if batch.ignore is not None and 0 <= batch.ignore < batch.classes:
        yield Guess("counts_padding", "padding-counted", f"counts label {batch.ignore}, which is padding", True)
