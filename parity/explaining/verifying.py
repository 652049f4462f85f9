"""Runs the code that an explanation offers."""

from typing import Any

from ..engine.pool import Pool
from ..worker.wire import Request, pack
from .account import Code
from .causes import Hypothesis
from .recipes import recipe
from .search import Observed
from .values import Evaluator

IMPLEMENTATIONS = {"torch": ("torch",), "keras": ("keras-tensorflow", "keras-jax", "keras-torch")}


class Verifier:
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
