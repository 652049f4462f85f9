"""Mutants of the stock functions. Each wraps the real call, and is faulty only where its facts hold."""

import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from parity.losses import LOSSES
from parity.model.formats import FORMATS
from parity.worker.outputs import GRADIENT, VALUE

EACH = 24  # for one loss on one implementation
FACTS = (0, 1, 1, 1, 2, 2)  # how many a mutant needs, drawn evenly from these


class Fault(NamedTuple):
    """It changes what the stock function is given, or what it returns."""

    name: str
    before: Callable | None = None
    after: Callable | None = None


def on_prediction(change):
    return lambda case: case.but(prediction=case.format.round(change(case.prediction)))


def on_output(name, change):
    def changed(outcome):
        output = outcome.outputs[name]
        array = np.asarray(change(np.array(output.array)), output.array.dtype)
        return outcome._replace(outputs=outcome.outputs | {name: output._replace(array=array)})

    return changed


def without_last(array):
    array.flat[-1:] = 0
    return array


def with_stale_tail(array):
    """As a kernel does that reads one block too few."""
    array = array.copy()
    if array.size > 1:
        array.flat[-1] = array.flat[-2]
    return array


def without_weights(case):
    names = [name for name in ("weight", "pos_weight") if name in case.inputs]
    return case.but(**{name: np.ones_like(case.inputs[name]) for name in names})


def without_numbers(case):
    numbers = [name for name, value in case.options.own if name in LOSSES[case.loss].edges]
    return case.but(smoothing=0.0, **dict.fromkeys(numbers))


FAULTS = (
    Fault("the value is 0.1% too large", after=on_output(VALUE, lambda value: value * 1.001)),
    Fault("the value is 20% too small", after=on_output(VALUE, lambda value: value * 0.8)),
    Fault("the value is 1e-4 too large", after=on_output(VALUE, lambda value: value + 1e-4)),
    Fault("the value is NaN", after=on_output(VALUE, lambda value: value * np.nan)),
    Fault("the gradient is 0.1% too large", after=on_output(GRADIENT, lambda gradient: gradient * 1.001)),
    Fault("the gradient is halved", after=on_output(GRADIENT, lambda gradient: gradient / 2)),
    Fault("the gradient is clipped", after=on_output(GRADIENT, lambda gradient: gradient.clip(-10, 10))),
    Fault("the gradient's last element is 0", after=on_output(GRADIENT, without_last)),
    Fault("the gradient is kept in float16", after=on_output(GRADIENT, FORMATS["float16"].round)),
    Fault("the prediction is clamped", before=on_prediction(lambda x: x.clip(-30, 30))),
    Fault("a small prediction is flushed", before=on_prediction(lambda x: np.where(np.abs(x) < 1e-4, 0, x))),
    Fault("the prediction goes through bfloat16", before=on_prediction(FORMATS["bfloat16"].round)),
    Fault("the prediction goes through float32", before=on_prediction(FORMATS["float32"].round)),
    Fault("the prediction's last element is stale", before=on_prediction(with_stale_tail)),
    Fault("the weights are dropped", before=without_weights),
    Fault("the numeric options are dropped", before=without_numbers),
)


def arrays_of(outcome):
    return [output.array for output in outcome.outputs.values()]


def same(arrays, others):
    return all(np.array_equal(*pair, equal_nan=True) for pair in zip(arrays, others, strict=True))


class Mutant(NamedTuple):
    implementation: str
    fault: Fault
    facts: frozenset[str]

    def __str__(self):
        return f"{self.implementation}: {self.fault.name}, given {sorted(self.facts)}"

    def outcome(self, trial, pool):
        """None where it does just what the stock function does."""
        if not self.facts <= trial.facts:
            return None
        if self.fault.after:
            outcome = self.fault.after(trial.outcome)
            return None if same(arrays_of(outcome), arrays_of(trial.outcome)) else outcome
        changed = self.fault.before(case := trial.case)
        if changed.options == case.options and same(case.inputs.values(), changed.inputs.values()):
            return None
        return pool.evaluate(self.implementation, changed, trial.check.mode)


def mutants(trials):
    """Each takes its facts from one check, so that they can hold together. A rare fact is as likely as a usual one."""
    check = trials[0].check
    draws = random.Random(f"{check.spec.loss} on {check.implementation}")
    facts = sorted({fact for trial in trials for fact in trial.facts})
    drawn = {}
    for _ in range(EACH):
        first = draws.choice(facts)
        others = draws.choice([trial for trial in trials if first in trial.facts]).facts - {first}
        needed = [first, draws.choice(sorted(others))][: draws.choice(FACTS)]
        drawn[Mutant(check.implementation, draws.choice(FAULTS), frozenset(needed))] = None
    return list(drawn)
