"""The loss of a batch under a hypothesis, from the reference's formulas, a few rows at a time."""

import math
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from ..case import Case, Options
from ..formats import FORMATS, Array
from ..ledger.conventions.probabilities import EPSILON
from ..losses.terms import MULTIPLIER, Rules, weigh
from ..reference.activations import ACTIVATIONS
from ..reference.blocks import BLOCK, WHOLE, in_parallel
from ..reference.rows import unreduced
from .batch import Batch
from .causes import Hypothesis, settings

_LOSSES = {"labels": "sparse_categorical", "distribution": "categorical", "binary": "bce", "values": "mse"}
_BY_FORM = {("labels", "log_probs"): "nll", ("binary", "logits"): "bce_with_logits"}


class Value(NamedTuple):
    loss: float
    budget: float
    shares: Array  # what each row adds to the loss


class _Rows(NamedTuple):
    """For each row: its loss, that loss's error unit, how many terms count, and their weight."""

    loss: Array
    unit: Array
    terms: Array
    mass: Array


def form_of(batch: Batch, chosen: dict[str, Any]) -> tuple[str, str]:
    """The activation that runs first, and what the loss takes its input for."""
    activation, form = chosen.get("input", ("none", batch.form))
    return activation, form


def meaningful(batch: Batch, hypothesis: Hypothesis) -> bool:
    """Whether each cause has something to act on."""
    chosen = settings(hypothesis)
    form = form_of(batch, chosen)[1]
    return not (
        (form not in ("probs", "values") and ("guard" in chosen or "renormalise" in chosen))
        or (chosen.get("reduction") in ("weights", "vector") and chosen.get("weights") in (None, "positive"))
        or (chosen.get("reduction") == "rows" and batch.ignore is None and "ignore" not in chosen)
        or (chosen.get("reduction") not in (None, "weights", "rows") and "batches" in chosen)
        or (chosen.get("weights") == "label" and "smoothing" not in chosen)
        or (chosen.get("weights") == "positive" and form != "logits")
        or (chosen.get("axis") == "broadcasting" and "weights" in chosen)
        or (chosen.get("renormalise") == "after" and "guard" not in chosen)
    )


class Evaluator:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._rows = cache(self._evaluate)

    def __call__(self, hypothesis: Hypothesis) -> Value:
        chosen = settings(hypothesis)
        with np.errstate(all="ignore"):
            rows = self._smoothed(chosen)
            shares = self._shares(rows, chosen)
            loss = float(np.where(rows.terms > 0, rows.loss * shares, 0).sum() if np.isfinite(shares).all() else np.nan)
            # Sums are allowed their usual growth, not their worst, which would let anything be explained.
            format = FORMATS[chosen.get("precision", "float32")]
            growth = (
                math.sqrt(rows.loss.size) * abs(loss)
                + math.sqrt(self.batch.classes) * abs((rows.terms * shares).sum()) * self.batch.over_classes
            )
            budget = MULTIPLIER * (
                float((rows.unit * np.abs(shares)).sum()) + format.u * abs(loss) + format.u_sum * growth
            )
            return Value(loss, budget if math.isfinite(budget) else 0.0, rows.loss * shares)

    @cached_property
    def _moments(self) -> tuple[float, float]:
        return self.batch.target.mean(dtype=float), self.batch.target.var(dtype=float)

    def _smoothed(self, chosen: dict[str, Any]) -> _Rows:
        """The loss is linear in the targets, so two evaluations serve every amount of smoothing."""
        key = tuple(
            (group, chosen[group])
            for group in ("input", "axis", "guard", "renormalise", "weights", "ignore", "precision")
            if group in chosen
        )
        plain = self._rows(key, None)
        if "smoothing" not in chosen:
            return plain
        amount, over_last_axis = chosen["smoothing"]
        uniform = self._rows(key, 1 / (self.batch.classes if over_last_axis or self.batch.over_classes else 2))
        loss, unit = ((1 - amount) * a + amount * b for a, b in zip(plain[:2], uniform[:2], strict=True))
        return plain._replace(loss=loss, unit=unit)

    def _shares(self, rows: _Rows, chosen: dict[str, Any]) -> Array:
        """What each row's loss is multiplied by."""
        length, reduction = len(rows.loss), chosen.get("reduction")
        fixed = {"sum": 1, "row-means": self.batch.classes, "first": length, "vector": length}
        if reduction in fixed:
            share = np.full(rows.loss.shape, 1 / fixed[reduction])
            return share * rows.mass.mean() / rows.mass if reduction == "vector" else share
        counted = {"weights": rows.mass, "rows": np.ones(rows.loss.shape)}.get(reduction or "", rows.terms)
        size = chosen.get("batches", length)
        totals = np.add.reduceat(counted.sum(1), np.arange(0, length, size))
        shares = np.where(totals == 0, 0 if "empty" in chosen else np.nan, 1 / (totals * len(totals)))
        return np.broadcast_to(shares.repeat(size)[:length, None], rows.loss.shape)

    def _evaluate(self, key: tuple[tuple[str, Any], ...], uniform: float | None) -> _Rows:
        batch, chosen = self.batch, dict(key)
        x, t = batch.prediction, batch.target
        if chosen.get("axis") == "class-axis":
            x, t = (
                np.moveaxis(each, -1, 1) if batch.moved else np.moveaxis(each, 1, -1) if each.ndim == x.ndim else each
                for each in (x, t)
            )
            t = batch.target if batch.kind == "labels" else t
        lead, step = x.shape[:-1], max(1, BLOCK // x.shape[-1])

        @np.errstate(all="ignore")
        def chunk(start: int) -> _Rows:
            index = np.unravel_index(np.arange(start, min(start + step, math.prod(lead))), lead)
            return self._chunk(x[index], t[index], index, chosen, uniform)

        starts = range(0, math.prod(lead), step)
        parts = list(in_parallel(chunk, starts, x.shape[-1]) if x.size > WHOLE else map(chunk, starts))
        return _Rows(*(np.concatenate(each).reshape(lead[0], -1) for each in zip(*parts, strict=True)))

    def _chunk(self, x: Array, t: Array, index: Any, chosen: dict[str, Any], uniform: float | None) -> _Rows:
        batch, format = self.batch, FORMATS[chosen.get("precision", "float32")]
        (activation, form), kind, labelled = form_of(batch, chosen), chosen.get("weights"), batch.kind == "labels"
        x, t = format.round(x), t if labelled else format.round(t)
        kept = (
            t != chosen.get("ignore", batch.ignore)
            if labelled
            else np.ones(x.shape[:1] if batch.over_classes else x.shape, bool)
        )
        weight = self._weights(kind, np.where(kept, t, 0) if labelled else t, index)
        spread = 0.0
        if chosen.get("axis") == "broadcasting":  # as the mean target, and for a squared error its variance
            t, spread = np.full(t.shape, self._moments[0]), self._moments[1] * (batch.kind == "values")
        if uniform is not None and not batch.over_classes:
            t = np.full(t.shape, uniform)
        inside = kind == "class" and batch.over_classes
        options = Options(
            form, activation=activation, target="hard" if labelled else "soft", weights="class" if inside else "none"
        )
        options = options.but(smoothing=float(uniform is not None and batch.over_classes))
        whole = None if batch.weight is None else batch.weight.ravel().astype(float)
        loss = _BY_FORM.get((batch.kind, form), _LOSSES[batch.kind])
        case = Case(
            loss, "", options, format.name, x, t, whole if inside else None, whole if kind == "positive" else None
        )
        if activation != "none" and form == "logits":  # an activation's output is only an input here
            case = case.but(prediction=ACTIVATIONS[activation](x, Rules(format)).output.exact, activation="none")
        value = unreduced(case, _rules(chosen)).value
        factor = kept * (1 if inside else weight) * (0.5 if chosen.get("guard") == "half-squared-error" else 1)
        parts = weigh(factor, value.exact + spread), weigh(np.abs(factor), value.unit), kept * 1.0, kept * weight
        return _Rows(*(part if batch.over_classes else part.sum(-1) for part in parts))

    def _weights(self, kind: str | None, t: Array, index: Any) -> Any:
        """Each term's weight."""
        batch = self.batch
        if batch.weight is None or kind in (None, "positive"):
            return 1.0
        flat = batch.weight.ravel()
        if kind == "row":
            rows = np.broadcast_to(flat, math.prod(batch.prediction.shape[:-1])).reshape(batch.prediction.shape[:-1])[
                index
            ]
            return rows.astype(float) if batch.over_classes else rows.astype(float)[:, None]
        if kind == "element":
            return batch.weight[index].astype(float)
        if kind == "scaled":
            return 1 + (flat - 1.0) * t
        return (
            flat[t].astype(float) if batch.kind == "labels" else t @ flat if batch.over_classes else flat.astype(float)
        )


def _rules(chosen: dict[str, Any]) -> Rules:
    format, guard = FORMATS[chosen.get("precision", "float32")], chosen.get("guard", "")
    low, high = format.round([EPSILON, 1 - EPSILON])
    return Rules(
        format._replace(u_sum=0.0),
        clip=(low, high) if guard.startswith("clipping") else None,
        renormalise=chosen.get("renormalise", "never"),
        log_shift=low * (guard == "clipping-and-epsilon"),
        log_floor=-100.0 if guard == "log-floor" else -np.inf,
    )
