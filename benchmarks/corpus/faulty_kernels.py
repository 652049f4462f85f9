"""The kernels of tests/harness/kernels.py, each in place of the torch function that it replaces."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from parity.adapters import ADAPTERS
from parity.adapters.base import written

FOLDER = str(Path(__file__).parents[2] / "tests" / "harness")
LOSSES = {
    "cross_entropy": "cross_entropy",
    "nll_loss": "nll",
    "mse_loss": "mse",
    "smooth_l1_loss": "smooth_l1",
    "binary_cross_entropy": "bce",
    "binary_cross_entropy_with_logits": "bce_with_logits",
}
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [FOLDER, os.environ.get("PYTHONPATH")]))  # for the workers
sys.path.append(FOLDER)


class Kernel(NamedTuple):
    function: Callable
    implementation: str = "torch"

    def __str__(self):
        return f"the kernel {self.function.__name__}"

    def outcome(self, trial, pool):
        """None for a call that it is not written for."""
        spec, taken = trial.check.spec, inspect.signature(self.function).parameters
        options = spec.options
        is_usual = options.layout == "matrix" and options.entry != "variant" and options.typed == "usual"
        is_soft = spec.loss == "cross_entropy" and options.target != "hard"
        if not is_usual or is_soft or options.is_further or (trial.verdict, trial.check.mode) != ("agrees", "eager"):
            return None
        call = ADAPTERS["torch"].call(spec)
        settings = {name: value for name, value in call.settings.items() if value != "'mean'"}
        if call.context or not ("options" in taken or settings.keys() <= taken.keys()):
            return None
        called = written(f"__import__('kernels').{self.function.__name__}", call.arguments, settings)
        return pool.evaluate("torch", trial.case, code=f"{called}.to(prediction.dtype)")


def kernels(loss):
    if loss not in LOSSES.values():
        return []
    return [
        Kernel(kernel) for kernel, like in importlib.import_module("kernels").FAULTY.values() if LOSSES[like] == loss
    ]
