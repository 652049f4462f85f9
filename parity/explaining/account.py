"""The answer to "why do these differ?": what each framework gives, the explanations, and how to make them agree."""

import math
from collections.abc import Mapping
from itertools import islice, product
from typing import Any

import msgspec
import numpy as np

from ..engine.pool import Pool
from ..engine.room import shortage
from ..errors import ParityError
from ..report.model import printable
from ..runs.file import number
from ..worker.wire import Request, pack
from .batch import Batch
from .causes import Hypothesis, causes, settings
from .recipes import recipe
from .search import Observed, by_default, cost, search
from .values import Evaluator

MOST_EXPLANATIONS, MOST_ROWS, MOST_OBSERVED = 5, 5, 8
IMPLEMENTATIONS = {"torch": ("torch",), "keras": ("keras-tensorflow", "keras-jax", "keras-torch")}
HINT = "Keras's evaluate() adds regularisation to the loss, and dropout or batch normalisation changes the predictions."


class Side(msgspec.Struct):
    """One number, and what gives it."""

    label: str
    value: Any
    causes: list[str]
    does: str


class Code(msgspec.Struct):
    framework: str
    gives: str  # the label of the number
    code: str
    verified: bool  # it was run, and gave that number


class Explanation(msgspec.Struct):
    causes: list[str]  # those that set the numbers apart come first
    sides: list[Side]
    rows: list[int]  # that make most of the difference; empty if it is spread over all
    translations: list[Code] = []


class Account(msgspec.Struct):
    """Prints as a report."""

    assumed: str
    loss: str
    input: str
    frameworks: list[Side]  # by their usual calls
    calls: list[Code]
    explanations: list[Explanation]  # simplest first
    unexplained: list[str]  # labels

    @property
    def explained(self) -> bool:
        return bool(self.explanations)

    def json(self) -> bytes:
        return msgspec.json.encode({"explained": self.explained, **msgspec.to_builtins(self)}) + b"\n"

    def __str__(self) -> str:
        lines = [f"Assumed: {self.assumed} (--loss and --input override this).", "", "With their usual calls:"]
        for side in self.frameworks:
            lines.append(f"  {side.label} gives {side.value}: it {side.does}")
            lines += [_code_line(call) for call in self.calls if call.framework == side.label]
        if not self.explained:
            return "\n".join(
                [
                    *lines,
                    "",
                    f"unexplained: no known convention or slip gives {printable(', '.join(self.unexplained))}.",
                    HINT,
                ]
            )
        if len(self.explanations) > 1:
            lines += ["", "Several explanations fit, simplest first. More digits may tell them apart."]
        for count, explanation in enumerate(self.explanations, 1):
            lines += ["", f"{count}. {', '.join(explanation.causes) or 'no difference: this is the textbook loss'}"]
            lines += [f"  {printable(side.label)} = {side.value}: it {side.does}" for side in explanation.sides]
            if explanation.causes:
                rows = ", ".join(map(str, explanation.rows))
                lines.append(
                    f"  Rows responsible, counting from 0: {rows}"
                    if rows
                    else "  The difference is spread over the rows."
                )
            for translation in explanation.translations:
                lines += [
                    f"  To get {printable(translation.gives)}'s number in {translation.framework}:",
                    _code_line(translation),
                ]
        return "\n".join(
            [*lines, "", "In the code, x is the predictions with classes last, y the targets and w the weights."]
        )


def _code_line(code: Code) -> str:
    return f"    {code.code}  # {'verified by running it' if code.verified else 'not run'}"


def account(readings: list[Batch], numbers: Mapping[str, str], pool: Pool | None) -> Account:
    """`readings` are tried in turn until one explains every number. Without a pool, no framework is run."""
    observed = [Observed.parse(label, text) for label, text in numbers.items()]
    if len(observed) > MOST_OBSERVED:
        raise ParityError(f"at most {MOST_OBSERVED} numbers can be explained at once")
    usable = [
        each for each in readings if each.weight is None or any(cause.group == "weights" for cause in causes(each))
    ]
    if not usable:
        weight, shape = np.asarray(readings[0].weight), readings[0].prediction.shape
        raise ParityError(
            f"weights of shape {weight.shape} fit neither the rows nor the classes of predictions of shape {shape}"
        )
    if pool and shortage(4 * usable[0].prediction.size, pool.scratch):
        pool = None  # the code is then marked as not run
    for name in ("torch", "keras-tensorflow") if pool else ():
        pool.worker(name)  # type: ignore[union-attr]  # they import during the search
    attempts = [(evaluate, [search(evaluate, each) for each in observed]) for evaluate in map(Evaluator, usable)]
    evaluate, found = min(attempts, key=lambda attempt: _total_cost(attempt[1], observed))
    batch, runner = evaluate.batch, _Runner(evaluate, pool)
    usual = {framework: by_default(evaluate, framework) for framework in ("keras", "torch")}
    frameworks = [_side(framework, hypothesis, evaluate) for framework, hypothesis in usual.items()]
    calls = [code for name, hypothesis in usual.items() if (code := runner.code(name, name, hypothesis))]
    if not observed:
        observed, found = [Observed(name, "", math.nan, 0) for name in usual], [[each] for each in usual.values()]
    choices = sorted(
        islice(product(*found), 10_000), key=lambda choice: _total_cost([[each] for each in choice], observed)
    )
    explanations = [_explanation(observed, choice, evaluate) for choice in choices[:MOST_EXPLANATIONS]]
    if explanations and explanations[0].causes:
        wanted = (
            (name, each, hypothesis) for each, hypothesis in zip(observed, choices[0], strict=True) for name in usual
        )
        codes = (
            runner.code(name, each.label, hypothesis) for name, each, hypothesis in wanted if name != each.framework
        )
        explanations[0].translations = [code for code in codes if code]
    missing = [f"{each.label}={each.text}" for each, hypotheses in zip(observed, found, strict=True) if not hypotheses]
    return Account(str(batch), batch.loss, batch.form, frameworks, calls, explanations, missing)


def _total_cost(found: list[list[Hypothesis]], observed: list[Observed]) -> float:
    return sum(cost(each[0], number.framework) if each else 100 for each, number in zip(found, observed, strict=True))


def _side(label: str, hypothesis: Hypothesis, evaluate: Evaluator) -> Side:
    does = ", and ".join(cause.says for cause in hypothesis) or "follows the textbook formula, with a plain mean"
    if evaluate.batch.weight is not None and "weights" not in settings(hypothesis):
        does += ", without the weights"
    return Side(label, number(evaluate(hypothesis).loss, 7), [cause.name for cause in hypothesis], does)


def _explanation(observed: list[Observed], choice: tuple[Hypothesis, ...], evaluate: Evaluator) -> Explanation:
    sides = [_side(each.label, hypothesis, evaluate) for each, hypothesis in zip(observed, choice, strict=True)]
    names = list(dict.fromkeys(name for side in sides for name in side.causes))
    names.sort(key=lambda name: all(name in side.causes for side in sides))
    first, second = (evaluate(hypothesis).shares for hypothesis in (*choice, ())[:2])
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(first.sum(1) - second.sum(1)), nan=1e300, posinf=1e300)
    order = np.argsort(-apart, kind="stable")[:MOST_ROWS]
    most = order[: np.searchsorted(np.cumsum(apart[order]), 0.9 * apart.sum()) + 1]
    few = apart.sum() > 0 and apart[most].sum() >= 0.9 * apart.sum() and (len(most) < len(apart) or len(apart) == 1)
    return Explanation(names, sides, most.tolist() if few else [])


class _Runner:
    """Writes code for a hypothesis, and runs it where the framework is installed."""

    def __init__(self, evaluate: Evaluator, pool: Pool | None) -> None:
        self.evaluate, self.pool = evaluate, pool
        self._inputs: dict[str, Any] = {}

    def code(self, framework: str, label: str, hypothesis: Hypothesis) -> Code | None:
        """None if there is no such code, or if it ran and gave another number."""
        if not (code := recipe(framework, self.evaluate.batch, hypothesis)):
            return None
        pool = self.pool
        name = pool and next((name for name in IMPLEMENTATIONS[framework] if not pool.obstacle(name)), None)
        if not pool or not name:
            return Code(framework, label, code, False)
        source = f"def forward(prediction, y, w=None):\n    x = prediction\n    return {code}\n"
        worker = pool.worker(name)
        worker.submit([Request(source, ("", ""), "value", self._packed(pool), [1.0], "contiguous", False, False)])
        (outcome,) = worker.collect()
        ran = not outcome.error and Observed("", "", float(outcome.value), 0).fits(
            self.evaluate(hypothesis), hypothesis
        )
        return Code(framework, label, code, True) if ran else None

    def _packed(self, pool: Pool) -> dict[str, Any]:
        batch = self.evaluate.batch
        if not self._inputs:
            arrays = {
                "prediction": batch.prediction,
                "y": batch.target,
                "w": None if batch.weight is None else batch.weight.ravel(),
            }
            for name, array in arrays.items():
                if array is not None:
                    dtype = "int64" if name == "y" and batch.kind == "labels" else "float32"
                    self._inputs[name] = pack(array, str(pool.scratch), dtype), dtype
        return self._inputs
