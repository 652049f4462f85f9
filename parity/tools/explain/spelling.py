"""A hypothesis spelled out in plain operations, which mean the same on every backend and on every batch."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...ledger.cause import Aspect
from ...ledger.slips.calls import UNIFORM
from ...losses import LOSSES
from .batch import Batch
from .dialects import Dialect, bare
from .given import PREDICTIONS, TARGETS, WEIGHTS
from .hypotheses import SWAPPED, Restated


class Smoothing(NamedTuple):
    amount: float
    towards: float  # the target that every class is moved towards


class Settings(NamedTuple):
    """A restated hypothesis, in the terms that code is written in."""

    activation: str  # what runs first
    form: str  # what the loss takes its output for
    ignore: int | None
    axis: str
    clip: str  # the least probability, as a literal; empty for none
    shift: str  # likewise what is added inside a logarithm
    floor: bool
    renormalise: str
    weights: str
    smoothing: Smoothing | None
    reduction: str  # empty for a plain mean
    empty: bool  # a mean over nothing is 0
    batches: int
    factor: float
    precision: str
    places: int  # by which the labels are shifted
    swapped: bool
    reported: str  # the cause that reports another number than the loss


def settings(restated: Restated) -> Settings:
    setup, case, rules = restated.setup, restated.case, restated.rules
    smoothing = None
    if (cause := restated.having(Aspect.SMOOTHING)) and (blend := cause.suspect.blend):
        to_half = blend.whole is UNIFORM and not LOSSES[case.loss].over_classes
        smoothing = Smoothing(blend.share, 0.5 if to_half else 1 / case.classes)
    if case.options.mean:
        reduction = {"kept": "vector" * setup.vector, "first_axis": "first"}.get(rules.denominator, rules.denominator)
    else:
        reduction = "row-means" if rules.last_axis == "mean" else "sum"
    return Settings(
        activation=case.options.activation,
        form=case.options.form,
        ignore=case.options.ignore,
        axis=setup.axis,
        clip=_literal(rules.clip[0]) if rules.clip else "",
        shift=_literal(rules.log_shift) if rules.log_shift else "",
        floor=math.isfinite(rules.log_floor),
        renormalise="" if rules.renormalise == "never" else rules.renormalise,
        weights="label" if restated.having(Aspect.WEIGHTS) else setup.weights,
        smoothing=smoothing,
        reduction=reduction,
        empty=rules.empty_mean == 0,
        batches=setup.batches,
        factor=rules.factor,
        precision=setup.dtype,
        places=setup.shift,
        swapped=any(cause.name == SWAPPED for cause in restated.causes),
        reported=reporting.name if (reporting := restated.having(Aspect.REPORTING)) else "",
    )


def _literal(epsilon: float) -> str:
    return f"{epsilon:.0e}".replace("e-0", "e-")


@dataclass(frozen=True)
class Spelling:
    ops: Dialect
    batch: Batch
    chosen: Settings
    careful: bool  # the batch has infinite terms, and 0 * inf must count as 0

    @property
    def labelled(self) -> bool:
        return self.batch.kind == "labels"

    def typed(self, name: str, role: str) -> str:
        dtype = self.chosen.precision
        return name if self.batch.given[role].dtype == dtype else self.ops.cast(name, dtype)

    def _laid_out(self, operand: str) -> str:
        if self.chosen.axis == "class-axis":
            return self.ops.apply("moveaxis", operand, "-1, 1" if self.batch.moved else "1, -1")
        if self.chosen.axis == "broadcasting":
            return self.ops.apply("broadcast_to", operand, "(len(x), len(x))")
        return operand

    @property
    def w(self) -> str:
        return self.typed("w", WEIGHTS)

    @property
    def y(self) -> str:
        if self.labelled:
            return "y"
        y = self.typed("x", PREDICTIONS) if self.chosen.swapped else self.typed("y", TARGETS)
        return self._laid_out(f"{y}[:, 0]" if self.chosen.axis == "broadcasting" else y)

    @property
    def activated(self) -> str:
        x = self.typed("y", TARGETS) if self.chosen.swapped else self.typed("x", PREDICTIONS)
        x, activation = self._laid_out(x), self.chosen.activation
        if activation == "none":
            return x
        return self.ops.apply("softmax", x, -1) if activation == "softmax" else self.ops.apply("sigmoid", x)

    @property
    def guarded(self) -> str:
        """What the loss is taken of."""
        x = self.activated
        if self.chosen.renormalise == "before":
            x = f"({x} / {self.ops.apply('sum', x, -1, 'keepdims=True')})"
        return self.ops.apply("clip", x, clip, f"1 - {clip}") if (clip := self.chosen.clip) else x

    @property
    def scores(self) -> str:
        """Of a loss over classes: logits if it `normalises`, and otherwise log-probabilities."""
        return self.ops.apply("log", self.guarded) if self.chosen.form == "probs" else self.guarded

    @property
    def normalises(self) -> bool:
        return self.chosen.form == "logits" or self.chosen.renormalise == "after"

    @property
    def kept(self) -> str:
        """Empty if no label is ignored."""
        return "" if self.chosen.ignore is None else f"(y != {self.chosen.ignore})"

    @property
    def labels(self) -> str:
        """With class 0 in place of padding."""
        return self.ops.where(bare(self.kept), "y", "0") if self.kept else "y"

    @property
    def smoothed(self) -> str:
        """The targets, shaped as the predictions."""
        y, smoothing = self.ops.one_hot(self.labels) if self.labelled else self.y, self.chosen.smoothing
        if not smoothing:
            return y
        classes = f"{self.y}.shape[-1]" if self.batch.kind == "distribution" else round(1 / smoothing.towards)
        return f"({y} * {1 - smoothing.amount:g} + {smoothing.amount:g} / {classes})"

    @property
    def weighs_targets(self) -> bool:
        """Whether a weight belongs to each class's term, and not to the whole row."""
        dense = not self.labelled or self.chosen.smoothing is not None
        return self.chosen.weights == "class" and self.batch.over_classes and dense

    @property
    def weights(self) -> str:
        """Of each term; empty if there are none."""
        kind, batch, ops = self.chosen.weights, self.batch, self.ops
        if kind in ("", "positive") or batch.weight is None:
            return ""
        if kind == "row":
            shaped = batch.weight.size == 1 or batch.prediction.ndim == 2
            rows = self.w if shaped else ops.apply("reshape", self.w, "x.shape[:-1]")
            return rows if batch.by_row else f"{rows}[..., None]"
        if kind == "element":
            return ops.apply("reshape", self.w, "x.shape")
        if kind == "scaled":
            return f"(1 + ({self.w} - 1) * {self.y})"
        if self.labelled:
            return ops.apply("take", self.w, self.labels)
        return ops.apply("matmul", self.y, self.w) if batch.over_classes else self.w

    def times(self, weights: str, terms: str) -> str:
        if self.careful:
            return self.ops.where(f"{weights} == 0", "0.0", f"{weights} * {terms}")
        return f"({weights} * {terms})"

    def terms(self) -> str:
        """The loss before any reduction, with the weights that belong inside it, and 0 for padding."""
        ops = self.ops
        if self.batch.kind == "values":
            return ops.apply("square", f"({self.guarded} - {self.y})")
        if self.batch.kind == "binary":
            return self._binary_terms()
        logs = ops.apply("log_softmax", self.scores, -1) if self.normalises else self.scores
        if self.labelled and not self.chosen.smoothing:
            picked = ops.at_labels(logs, self.labels)
        else:
            targets = f"({self.smoothed} * {self.w})" if self.weighs_targets else self.smoothed
            picked = ops.apply("sum", self.times(targets, logs), -1)
        return ops.where(bare(self.kept), f"-{picked}", "0.0") if self.kept else f"(-{picked})"

    def _binary_terms(self) -> str:
        ops, x, y, shift = self.ops, self.guarded, self.smoothed, self.chosen.shift
        if self.chosen.form == "logits":
            yes, no = ops.log_sigmoid(x), ops.log_sigmoid(f"-{x}")
        elif shift:
            yes, no = ops.apply("log", f"({x} + {shift})"), ops.apply("log", f"(1 - {x} + {shift})")
        else:
            yes, no = ops.apply("log", x), ops.apply("log", f"(1 - {x})")
        if self.chosen.floor:
            yes, no = ops.at_least(yes, -100.0), ops.at_least(no, -100.0)
        positive = f"({self.w} * {y})" if self.chosen.weights == "positive" else y
        return f"(-{self.times(positive, yes)} - {self.times(f'(1 - {y})', no)})"

    def reduced(self, terms: str, weighted: bool) -> str:
        """The loss of one batch. `weighted` says that the terms have their weights already."""
        ops, reduction = self.ops, self.chosen.reduction
        if reduction == "vector":
            return f"({ops.apply('mean', terms)} * {ops.apply('mean', self.w)})"
        if self.weights and not weighted:
            terms = self.times(self.weights, terms)
        if reduction == "rows" or (not reduction and not self.kept):
            return ops.apply("mean", terms)
        total = ops.apply("sum", terms)
        if reduction == "sum":
            return total
        if reduction in ("first", "row-means"):
            return f"({total} / {'len(x)' if reduction == 'first' else 'x.shape[-1]'})"
        if reduction == "weights":
            return ops.divide_or_zero(total, self._mass()) if self.chosen.empty else f"({total} / {self._mass()})"
        count = ops.count(self.kept)
        return f"({total} / {ops.at_least(count, 1) if self.chosen.empty else count})"

    def _mass(self) -> str:
        """The sum of the weights of the terms that count."""
        ops, weights = self.ops, self.weights
        if self.kept:
            weights = ops.where(bare(self.kept), weights, "0.0")
        elif not self.batch.over_classes:
            weights = ops.apply("broadcast_to", weights, "x.shape")
        elif self.one_weight:
            weights = ops.apply("broadcast_to", weights, "x.shape[:-1]")
        return ops.apply("sum", weights)

    @property
    def one_weight(self) -> bool:
        return self.batch.weight is not None and self.batch.weight.size == 1

    def over_batches(self, loss: str) -> str:
        """The mean of the losses of the batches, however many rows there are."""
        ops, size = self.ops, self.chosen.batches
        parts = {"x": "x", "y": "y"}
        if self.chosen.weights in ("row", "element") and not self.one_weight:
            flat = self.chosen.weights == "row" and self.batch.prediction.ndim == 2
            parts["w"] = "w" if flat else ops.apply("reshape", "w", "(len(x), -1)")
        batches = ", ".join(ops.split(part, size) for part in parts.values())
        return ops.apply("mean", ops.stack(f"[{bare(loss)} for {', '.join(parts)} in zip({batches})]"))

    def shifted(self, loss: str) -> str:
        """The loss of the positions that have a label after the shift."""
        early, late = f":-{abs(self.chosen.places)}", f"{abs(self.chosen.places)}:"
        positions, labels = (early, late) if self.chosen.places > 0 else (late, early)
        parts = {"x": f"x[..., {positions}, :]", "y": f"y[..., {labels}]"}
        if self.chosen.weights == "row" and not self.one_weight:
            parts["w"] = self.ops.apply("reshape", "w", "y.shape") + f"[..., {labels}]"
        return f"(lambda {', '.join(parts)}: {bare(loss)})({', '.join(parts.values())})"

    def as_reported(self, loss: str) -> str:
        """With its factor, and whatever is reported in its place."""
        factor = self.chosen.factor
        if factor == -1:
            loss = f"(-{loss})"
        elif factor != 1:
            loss = f"({loss} * {factor:g})" if factor == round(factor) else f"({loss} / {1 / factor:.10g})"
        if self.chosen.reported == "perplexity-base-2":
            return f"2 ** {loss}"
        if self.chosen.reported:
            return self.ops.apply({"perplexity": "exp", "root-of-the-mean": "sqrt"}[self.chosen.reported], loss)
        return bare(loss)
