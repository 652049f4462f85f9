"""What a training loop reports, and the weights that it ends with.

In the textbook, an update follows the gradient of the loss of all its rows together, however they are split.
The value is the epoch's loss, then any validation losses and any loss scale.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..model.case import Case
from ..model.formats import FORMATS, Array
from ..model.loop import GROWTH_STEPS, SECOND_WEIGHT, Loop, layer_input, unpadded
from .estimate import Estimate, Rules, Terms
from .reduction import denominator, reduced

FLOAT16 = FORMATS["float16"]
# How far any element of a row's gradient can move, when each of the row's outputs moves by at most 1.
CURVATURE = {"mse": 2.0, "cross_entropy": 0.5, "categorical": 0.5, "bce_with_logits": 0.25}


class Unreduced(NamedTuple):
    """A loss under the causes in force."""

    case: Case
    rules: Rules
    terms: Terms


LossOf = Callable[[Case], Unreduced]


class _Report(NamedTuple):
    loss: Estimate
    rows: int


class _Epoch(NamedTuple):
    loss: Estimate  # as it is reported, before the output's weight
    kernel: Estimate
    scale: float


@dataclass(frozen=True)
class _Output:
    """One dense layer with its loss."""

    case: Case
    weight: float
    rules: Rules
    loss_of: LossOf

    @property
    def loop(self) -> Loop:
        return Loop.of(self.case.options)

    def trained(self) -> _Epoch:
        loop, first = self.loop, self.case.inputs["kernel"]
        kernel, reports = Estimate(first, np.zeros_like(first)), []
        scale, steady = float(loop.loss_scale), 0
        for start in range(0, len(loop.batches), loop.accumulate):
            batches = loop.batches[start : start + loop.accumulate]
            reports += [self._reported(batch, kernel) for batch in batches]
            gradients = self._gradients(batches, kernel)
            if scale:
                gradients = [_in_float16(gradient, scale) for gradient in gradients]
                watched = gradients[:1] if self.rules.watches_first_replica else gradients
                if not all(np.isfinite(gradient.exact).all() for gradient in watched):
                    scale, steady = scale / 2, 0
                    continue
            kernel = _mixture([kernel, *gradients], [1] + [-loop.rate] * len(gradients), self.rules)
            steady += 1
            if steady == GROWTH_STEPS:
                scale, steady = scale * 2, 0
        return _Epoch(self._running_mean(reports), kernel, scale)

    def evaluated(self, kernel: Estimate) -> Estimate:
        """Class weights are for training alone."""
        output = self
        if self.loop.class_weight:
            output = replace(self, case=self.case.but(class_weight=np.ones_like(self.case.inputs["class_weight"])))
        batches = self.loop.batches if self.rules.evaluation == "mean" else [np.arange(self.loop.rows)]
        return self._running_mean([output._reported(batch, kernel) for batch in batches])

    def _shards(self, batch: Array) -> list[Array]:
        shards = [batch] if self.rules.replicas == "whole" else self.loop.shards(batch)
        return shards[:1] if self.rules.replicas == "first" else shards

    def _reported(self, batch: Array, kernel: Estimate) -> _Report:
        shards = self.loop.shards(batch)[:1] if self.rules.reports == "first" else self._shards(batch)
        return _mean([_Report(self._loss(shard, kernel).value, len(shard)) for shard in shards], self.rules)

    def _running_mean(self, reports: list[_Report]) -> Estimate:
        growth = self.loop.replicas if self.rules.reports == "recounted" else 1
        aged = [_Report(report.loss, report.rows * growth**age) for age, report in enumerate(reversed(reports))]
        return _mean(aged, self.rules).loss

    def _gradients(self, batches: list[Array], kernel: Estimate) -> list[Estimate]:
        """The parts whose sum an update follows."""
        batches = batches if self.rules.micro_batches == "mean" else [np.concatenate(batches)]
        share = self.weight / len(batches) / (self.loop.replicas if self.rules.replicas == "mean" else 1)
        return [self._loss(shard, kernel).gradient.times(share) for batch in batches for shard in self._shards(batch)]

    def _loss(self, rows: Array, kernel: Estimate) -> Terms:
        """Of these rows as one batch, and its gradient by the kernel."""
        chosen = np.zeros(self.case.prediction.shape[:-1], bool)
        chosen[rows] = True
        counted = unpadded(self.case)
        terms = self._through_layer(chosen & counted, kernel)
        if self.rules.multiplies_mask and (padding := chosen & ~counted).any():
            padded = self.loss_of(self._head(padding, kernel)).terms.value.exact
            return terms.but(value=terms.value.where(np.abs(padded).max() > self.rules.format.largest, np.nan))
        return terms

    def _head(self, steps: Array, kernel: Estimate) -> Case:
        """What the loss gets, with a row for each of these rows or steps."""
        head = self.case.head
        inputs = {"prediction": layer_input(self.case)[steps] @ kernel.exact, "target": head.target[steps]}
        if head.weight is not None:
            inputs["weight"] = head.weight if head.options.weights == "class" else head.weight[steps]
        return head._replace(inputs=inputs).but(layout="matrix")

    def _through_layer(self, steps: Array, kernel: Estimate) -> Terms:
        features = layer_input(self.case)[steps]
        u = FLOAT16.u if self.loop.loss_scale else self.rules.u
        blur = np.abs(features) @ (kernel.unit + features.shape[1] * u * np.abs(kernel.exact))  # of the output
        case, rules, unreduced = self.loss_of(self._head(steps, kernel))
        terms = reduced(case, rules, unreduced)
        value, slope = terms.value, terms.gradient
        heaviest = 1.0 if case.weight is None else case.weight.max()
        count = denominator(case, rules)[0] if case.options.mean else 1.0
        moved = CURVATURE[case.loss] * heaviest / (count or 1) * blur.max(-1, keepdims=True)
        slope_unit = slope.unit + moved + len(features) * u * np.abs(slope.exact)
        return terms.but(
            Estimate(value.exact, value.unit + (np.abs(slope.exact) * blur).sum()),
            Estimate(features.T @ slope.exact, np.abs(features).T @ slope_unit),
        )


def looped(case: Case, rules: Rules, loss_of: LossOf) -> Terms:
    """The gradient's place holds the trained kernels, side by side."""
    loop = Loop.of(case.options)
    outputs = [_Output(case, loop.loss_weight, rules, loss_of)]
    if loop.outputs:
        second = case.but(target=case.inputs["second_target"], kernel=case.inputs["second_kernel"])
        outputs.append(_Output(second, SECOND_WEIGHT, rules, loss_of))
    epochs, weights = [output.trained() for output in outputs], [output.weight for output in outputs]
    values = [_mixture([epoch.loss for epoch in epochs], weights, rules)]
    if loop.validate:
        losses = [output.evaluated(epoch.kernel) for output, epoch in zip(outputs, epochs, strict=True)]
        values += [_mixture(losses, weights, rules)] * 2
    if loop.loss_scale:
        values.append(Estimate(np.array(epochs[0].scale), np.zeros(())))
    return Terms(_side_by_side(values), {"prediction": _side_by_side([epoch.kernel for epoch in epochs])})


def _in_float16(gradient: Estimate, scale: float) -> Estimate:
    """An output's scaled slope that overflows reaches its whole column of the kernel."""
    overflows = scale * np.abs(gradient.exact).max(0) > FLOAT16.largest
    return gradient.where(overflows, np.copysign(np.inf, gradient.exact))


def _mean(reports: list[_Report], rules: Rules) -> _Report:
    rows = sum(report.rows for report in reports)
    shares = [report.rows / rows for report in reports]
    return _Report(_mixture([report.loss for report in reports], shares, rules), rows)


def _mixture(estimates: Sequence[Estimate], shares: Sequence[float], rules: Rules) -> Estimate:
    """A weighted sum. The weights, the products and the sums are each rounded."""
    parts = [estimate.times(share) for estimate, share in zip(estimates, shares, strict=True)]
    size = sum(np.abs(part.exact) for part in parts)
    unit = sum(part.unit for part in parts) + len(parts) / 2 * rules.u * size
    return Estimate(np.asarray(sum(part.exact for part in parts)), np.asarray(unit))


def _side_by_side(estimates: list[Estimate]) -> Estimate:
    return Estimate(np.hstack([each.exact for each in estimates]), np.hstack([each.unit for each in estimates]))
