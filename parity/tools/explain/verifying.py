"""Runs the code that an explanation offers, on the user's arrays in their own dtypes."""

from functools import cached_property
from typing import Any, NamedTuple

from ...adapters.label_lists import as_lists
from ...execution.pool import Pool
from ...losses import LOSSES
from ...model.case import Case
from ...model.formats import FORMATS, Array
from ...worker.wire import Request, pack
from .batch import Batch
from .calls import IMPLEMENTATIONS
from .given import WEIGHTS

NAMES = ("x", "y", "z", "u", "v")  # of a loss's inputs, in the code


class Variable(NamedTuple):
    """What a name in the code stands for."""

    array: Array
    dtype: str


def variables(batch: Batch) -> dict[str, Variable]:
    named = _of_whole(batch.case) if batch.case else _of_rows(batch)
    if batch.weight is not None:
        named["w"] = Variable(batch.weight.reshape(-1), batch.given[WEIGHTS].dtype)
    return named


def _of_whole(case: Case) -> dict[str, Variable]:
    whole_numbers = (*case.form.integers, *["target"] * case.labelled)
    named = {
        name: Variable(each, "int64" if name in whole_numbers else case.dtype) for name, each in case.inputs.items()
    }
    if LOSSES[case.loss].has_label_sets:
        named["target"] = Variable(as_lists(case.target), "int64")
    return named


def _of_rows(batch: Batch) -> dict[str, Variable]:
    inputs = (given for role, given in batch.given.items() if role != WEIGHTS)
    named = {
        name: Variable(array, given.dtype) for name, array, given in zip(NAMES, batch.arrays, inputs, strict=False)
    }
    if batch.kind == "labels":
        named["y"] = Variable(batch.target, "int64")
    return named


class Verifier:
    def __init__(self, batch: Batch, pool: Pool | None) -> None:
        self.batch, self.pool = batch, pool

    def implementation(self, framework: str) -> str:
        """The one that runs the framework's code; empty if there is none."""
        for name in IMPLEMENTATIONS[framework]:
            if self.pool and not self.pool.obstacle(name):
                return name
        return ""

    def run(self, framework: str, code: str) -> float | None:
        """The number that the code gives; None if it raises."""
        assert self.pool
        renaming = "" if self.batch.case else "    x = prediction\n"
        source = f"def forward({', '.join(self._inputs)}):\n{renaming}    return {code}\n"
        worker = self.pool.worker(self.implementation(framework))
        worker.submit([Request(source, self._inputs)])
        (outcome,) = worker.collect()
        return None if outcome.error else float(outcome.value)

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        assert self.pool
        inputs = {}
        for name, variable in variables(self.batch).items():
            carrier = FORMATS[variable.dtype].carrier if variable.dtype in FORMATS else variable.dtype
            packed = pack(variable.array, variable.dtype, str(self.pool.scratch), carrier)
            inputs["prediction" if name == "x" else name] = packed
        return inputs
