"""The losses that cannot be added up row by row, or whose inputs differ in shape."""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np

from ...adapters.label_lists import from_lists
from ...adapters.sequences import zero_padded
from ...cases.sequences import flaw
from ...errors import ParityError
from ...ledger.cause import Aspect
from ...losses.adaptive_softmax import CLUSTERS
from ...losses.loss import Loss, Per
from ...model.case import Case, Options
from ...model.formats import FORMATS, Array
from ...oracles.effect import Effect, ruling
from ...oracles.formula import Known, expect
from ...worker.outputs import VALUE
from .batch import Batch, Request, forms_holding
from .given import MOST_ELEMENTS, Given
from .hypotheses import Hypothesis, Restated
from .setups import Setup
from .values import WIDEST, Evaluator, Value

MOST_WHOLE = 1 << 25  # numbers, or pairs of rows where the loss compares those
MOST_MEASURED = 1 << 16  # with more, the budget is a share of the loss, since measuring it takes 25 evaluations
_UNMEASURED = ruling(exact_only=True)


def whole_readings(request: Request, loss: Loss) -> Iterator[Batch]:
    first = next(iter(request.arrays.values()))
    forms = [request.form] if request.form else forms_holding(loss, first.array)
    if loss.has_frames and len(forms) == len(loss.forms):  # log-probabilities, which are logits too
        forms = ["log_probs", "logits"]
    cases = [_case(request, loss, form) for form in forms]
    if not (fitting := [case for case in cases if not _misfit(case)]):
        raise ParityError(_misfit(cases[0]))
    for place, case in enumerate(_checked(loss, case) for case in fitting):
        given = {each.role: each for each in request.given}
        arrays = case.prediction, case.inputs.get("target", case.prediction)
        yield Batch(
            "whole",
            loss.name,
            case.options.form,
            *arrays,
            request.weights,
            given,
            own=request.own,
            case=case,
            doubt=min(place, 1),
        )


def _case(request: Request, loss: Loss, form: str) -> Case:
    inputs = {name: np.atleast_1d(each.array) for name, each in request.arrays.items()}
    for name in loss.forms[form].integers:
        if name in inputs:
            given = request.arrays[name]
            given.refuse(~np.isfinite(given.array) | (given.array != np.round(given.array)), "which is no whole number")
            inputs[name] = inputs[name].astype(np.int64)
    for name, axes in loss.axes.items():
        if "pixels" in axes and inputs[name].ndim > len(axes):  # an image's axes become one
            inputs[name] = inputs[name].reshape(len(inputs[name]), -1, inputs[name].shape[-1])
    if loss.has_label_sets and not np.isin(inputs["target"], (0, 1)).all():
        inputs["target"] = from_lists(inputs["target"])
    reduction = "none" if loss.per is Per.BATCH else "mean"
    options = Options(form, "class", reduction, own=request.own, pool="batch" if loss.pools else "row")
    options = options.but(**{name: True for name in loss.optional if name in inputs})
    return Case(loss.name, "", options, next(iter(request.arrays.values())).dtype, inputs, np.ones(1))


def _misfit(case: Case) -> str:
    """Empty if the shapes go together."""
    axes, shapes = case.form.axes, {name: array.shape for name, array in case.inputs.items()}
    wanted = {name: tuple(map(case.lengths.get, axes[name])) if axes else case.prediction.shape for name in shapes}
    if shapes == wanted:
        return ""
    takes = ", ".join(f"{name} ({', '.join(axes[name])})" for name in shapes) if axes else "arrays of one shape"
    listed = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
    return f"the shapes are {listed}, but {case.loss} takes {takes}"


def _size(case: Case) -> int:
    pairs = len(case.prediction) ** 2 if case.loss in ("ntxent", "circle") else 0
    return max(pairs, sum(array.size for array in case.inputs.values()))


def _checked(loss: Loss, case: Case) -> Case:
    if not all(array.size for array in case.inputs.values()):
        raise ParityError(f"an array of {loss.name} is empty")
    if _size(case) > MOST_WHOLE:
        raise ParityError(f"{loss.name} is worked out in one piece, of at most {MOST_WHOLE:,} numbers: give fewer rows")
    if case.classes > loss.most_columns:
        raise ParityError(
            f"{loss.name} compares every pair of a row's classes, so it takes at most {loss.most_columns}"
        )
    if ("ref_embeddings" in case.inputs) != ("ref_labels" in case.inputs):
        raise ParityError("ref_embeddings and ref_labels go together")
    if loss.has_clusters:
        classes = case.classes - CLUSTERS + case.lengths["middle classes"] + case.lengths["rare classes"]
        if not np.isin(case.target, np.arange(classes)).all():
            raise ParityError(f"every label must be one of the {classes} classes")
    if loss.has_frames and (problem := flaw(case)):
        raise ParityError(problem)
    return zero_padded(case) if loss.has_frames else case


def layer_output(arrays: dict[str, Given]) -> Given:
    """The logits of a linear layer, in the dtype of its input."""
    hidden, weight = arrays["hidden"], arrays["linear_weight"].array
    bias = arrays["linear_bias"].array if "linear_bias" in arrays else np.zeros(weight.shape[:1])
    if weight.ndim != 2 or hidden.array.shape[-1:] != weight.shape[1:] or bias.shape != weight.shape[:1]:
        shapes = ", ".join(f"{name} {each.array.shape}" for name, each in arrays.items())
        raise ParityError(f"the shapes are {shapes}, but the layer takes (rows, features) and (classes, features)")
    if math.prod(hidden.array.shape[:-1]) * len(weight) > MOST_ELEMENTS:
        raise ParityError(f"the logits would hold more than {MOST_ELEMENTS:,} numbers: give fewer rows")
    wide = "float64" if hidden.dtype == "float64" else "float32"
    logits = hidden.array.astype(wide) @ weight.astype(wide).T
    logits += bias.astype(wide)
    return Given("logits", logits.astype(FORMATS[hidden.dtype].type, copy=False))


class WholeEvaluator(Evaluator):
    """Asks the oracle for the whole batch at once."""

    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        self._unscaled = cache(self._expected)
        self._known: dict[Setup, Known] = {}

    def _value(self, restated: Restated) -> Value:
        effects = tuple(cause.effect for cause in restated.causes if cause.suspect.aspect < Aspect.SCALE)
        value, format = self._unscaled(restated.setup, effects), restated.case.format
        factor = restated.rules.factor if restated.having(Aspect.SCALE) else 1.0
        loss, budget = value.loss * factor, value.budget * abs(factor)
        if format.half and format.name != self.batch.torch_dtype:  # a guess: the number must be next to the loss
            budget = 2 * format.u * abs(loss)
        loss = float(format.round(loss)) if format.half else loss
        return Value(loss, budget if math.isfinite(budget) else 0.0, format, steady=math.isfinite(loss))

    def _expected(self, setup: Setup, effects: tuple[Effect, ...]) -> Value:
        case = self.hypotheses.cases(setup).whole()
        large = _size(case) > MOST_MEASURED
        value = expect(case, (*effects, *[_UNMEASURED] * large), self._known.setdefault(setup, {})).whole()[VALUE]
        loss, budget = float(value.exact.mean()), float(value.budget.mean())
        return Value(loss, max(WIDEST, 4 * case.format.u) * abs(loss) if large else budget, case.format, True)

    def infinite(self, hypothesis: Hypothesis) -> bool:
        return False

    def by_row(self, hypothesis: Hypothesis) -> Array:
        return np.zeros(0)
