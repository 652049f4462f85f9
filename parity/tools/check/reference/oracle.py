"""Calls the reference for the truth about trials. Budgets only grow, so they are measured only as far as needed."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from ....model.formats import FORMATS, Array
from ....runs.numbers import largest
from ....worker.outputs import SECOND, gradient_of, is_derivative, is_slope, second_of
from ....worker.paired.order import DOUBT
from ....worker.wire import Outcome
from .drafts import Draft
from .precision import HALF_ROUNDINGS, Exact, Precision
from .sides import UNEVEN, Arrays, Call, Setting, Side
from .signature import NORMALISED, Input, Signature, Sizes
from .trials import Trial
from .truth import Outputs, Truth

RAISES, NOT_FINITE, OVERFLOWS = "raises", "is not finite", "is too large for the dtype"
PAIRS = (2, 10, 40)  # of opposite nudges, in each round; the last is for several kinks at once
BLURRED = 8  # times the usual nudge
BROKEN_NUDGE = 2.0**-6  # where the reference breaks down in the dtype, it may have few digits left in float64
OFF_ZERO = 2.0**-46
USUAL_DRAWS = 4
UPSTREAM_FACTORS = (5 / 8, 7 / 8, 9 / 8)


@dataclass
class Oracle:
    signature: Signature
    reference: Side
    exact: Exact
    precisions: Mapping[str, Precision]
    _known: dict[object, dict[str, float]] = field(default_factory=dict)  # scales, by sizes

    @property
    def is_broken(self) -> bool:
        """Whether the reference has crashed or hung so often that it is no longer called."""
        return min(self.reference.patience, self.exact.side.patience) <= 0

    def truths(self, trials: Sequence[Trial]) -> list[Truth | str]:
        """For each trial its truth, or why it is outside the reference's domain."""
        calls = [trial.call(self.signature) for trial in trials]
        runs = [self.precisions[trial.dtype].runs for trial in trials]
        natives = iter(self.reference.outcomes([call for call, run in zip(calls, runs, strict=True) if run]))
        return [
            self._truth(trial, outcome, next(natives) if run else None)
            for trial, run, outcome in zip(trials, runs, self.exact.side.outcomes(calls), strict=True)
        ]

    def _truth(self, trial: Trial, outcome: Outcome, native: Outcome | None) -> Truth | str:
        if outcome.error or (native and native.error):
            return RAISES
        exact, precision = self._outputs(outcome, trial.inputs), self.precisions[trial.dtype]
        if not all(np.isfinite(array).all() for name, array in exact.items() if not is_derivative(name)):
            return NOT_FINITE
        if max(map(largest, exact.values())) > precision.format.largest / 2:
            return OVERFLOWS
        truth = Truth(trial, precision, precision.noise(self.signature.elements(trial.sizes)), outcome, exact, native)
        truth.scales = self._scales(
            truth, {} if trial.ordinary else self._ordinary_scales(trial.sizes, trial.setting, 1)
        )
        truth.reaches = {x.name: x.reach for x in self.signature.inputs if x.name in self.signature.gradients}
        truth.growths = [max(largest(trial.inputs[x.name]) / x.level, 1) for x in self.signature.continuous]
        if native:
            truth.add_own(self._outputs(native, trial.inputs, zeros=False), exact)
        return truth

    def _outputs(self, outcome: Outcome, inputs: Arrays, zeros: bool = True) -> Outputs:
        if outcome.error:
            return {}
        outputs = {name: x.array.astype(float) for name, x in outcome.outputs.items() if not name.startswith(DOUBT)}
        # Where there are no gradients at all, such as from NumPy in float32, a zero would be a guess.
        for name in self.signature.gradients if zeros else ():
            outputs.setdefault(gradient_of(name), np.zeros(np.shape(inputs[name])))
            if self.reference.order.derivative == SECOND:
                outputs.setdefault(second_of(name), np.zeros(np.shape(inputs[name])))
        return outputs

    def _scales(self, truth: Truth, here: Mapping[str, float]) -> dict[str, float]:
        """Each output's size on ordinary numbers. An error that is negligible beside that is none.

        `here` has the sizes of the outputs on other draws of the trial's shape.
        """
        trial, signature = truth.trial, self.signature
        upstream = max(map(abs, trial.upstream)) / max(UNEVEN)
        usual = self._ordinary_scales(signature.sizes, trial.setting, USUAL_DRAWS)
        is_small = all(size <= signature.sizes[name] for name, size in trial.sizes.items())
        scales = {}
        for name, exact in truth.exact.items():
            # A gradient thins out over more rows.
            drawn = max(here.get(name, 0), usual.get(name, 0) if is_small or not is_derivative(name) else 0)
            drawn *= upstream if is_derivative(name) and not is_slope(name) else 1
            scales[name] = max(drawn, largest(exact) if trial.ordinary else 0)
        return scales

    def _ordinary_scales(self, sizes: Sizes, setting: Setting, draws: int) -> dict[str, float]:
        if (key := (draws, setting, *sizes.items())) not in self._known:
            drafts = (Draft(self.signature, sizes, f"scale {number}") for number in range(draws))
            dtypes = self.signature.dtypes("float64")
            calls = [Call(each.inputs, dtypes, self.signature.gradients, setting=setting) for each in drafts]
            scales = self._known[key] = {}
            for outcome in self.exact.side.outcomes(calls):
                scales |= {name: max(largest(x.array), scales.get(name, 0)) for name, x in outcome.outputs.items()}
        return self._known[key]

    def measure(self, doubted: Mapping[Truth, Outcome]) -> None:
        """One more round of nudges for each truth. Each comes with an answer that does not fit it so far."""
        for truth in doubted:
            if truth.trial.ordinary and not truth.rounds:  # a long product can saturate it, and leave it no scale
                truth.scales = self._scales(
                    truth, self._ordinary_scales(truth.trial.sizes, truth.trial.setting, USUAL_DRAWS)
                )
        nudged = {truth: list(self._nudged(truth, answer)) for truth, answer in doubted.items()}
        rounded = {truth: list(self._rounded(truth)) for truth in doubted}
        calls = [call for truth in doubted for call in nudged[truth] + rounded[truth]]
        exact = iter(self.exact.side.outcomes(calls))
        native = iter(self.reference.outcomes([call for each in rounded.values() for call in each]))
        for truth in doubted:
            inputs = truth.trial.inputs
            truth.moved += [self._outputs(each, inputs) for each in islice(exact, len(nudged[truth]))]
            for _ in rounded[truth]:
                truth.add_own(self._outputs(next(native), inputs, zeros=False), self._outputs(next(exact), inputs))
            truth.rounds += 1

    def _nudged(self, truth: Truth, answer: Outcome) -> Iterator[Call]:
        """In opposite pairs. The first follows the answer's gradient, to the side of a kink that it may be on."""
        call, random = truth.trial.call(self.signature), _random(truth, "nudged")
        nudge = BROKEN_NUDGE if truth.breaks_down else truth.noise * (BLURRED if truth.precision.blurred else 1)
        for number in range(1 + PAIRS[truth.rounds]):
            steps = {}
            for each in self.signature.continuous:
                ways = _ways(random, call.inputs[each.name])
                if number == 0 and (given := answer.outputs.get(name := gradient_of(each.name))):
                    with np.errstate(invalid="ignore"):
                        excess = given.array - truth.exact[name]
                    ways = np.where(np.abs(excess) > truth.rounding(name, given.dtype), np.copysign(ways, excess), ways)
                steps[each] = ways * self._step(each, call, nudge, truth.precision)
            for sign in (1, -1):
                yield call.on({x.name: _inside(x, call.inputs[x.name] + sign * step) for x, step in steps.items()})

    def _step(self, each: Input, call: Call, nudge: float, precision: Precision) -> Array:
        numbers = np.nan_to_num(call.inputs[each.name], posinf=0, neginf=0)
        if each.role in NORMALISED:  # which rounding has left only nearly so
            nudge = max(nudge, HALF_ROUNDINGS * FORMATS[call.dtypes[each.name]].u)
        # A zero may switch something off. It is moved only where the slopes on its two sides matter.
        off_zero = (each.name in self.signature.gradients) * (OFF_ZERO if precision.exact else nudge)
        return np.where(numbers == 0, off_zero, nudge * np.abs(numbers))

    def _rounded(self, truth: Truth) -> Iterator[Call]:
        """Nearby inputs that the dtype holds, on which the reference rounds otherwise."""
        trial, random = truth.trial, _random(truth, "rounded")
        call, nudge = trial.call(self.signature), max(truth.noise, HALF_ROUNDINGS * truth.precision.format.u)
        for _ in range(PAIRS[truth.rounds] if truth.native and truth.rounds < 2 else 0):
            inputs = {x: call.inputs[x.name] for x in self.signature.continuous}
            moved = {x.name: _inside(x, array * (1 + nudge * _ways(random, array))) for x, array in inputs.items()}
            yield call.on(self.signature.rounded(moved, trial.dtype))
        if truth.native and not truth.rounds and truth.precision.format.half and call.gradients:
            for factor in UPSTREAM_FACTORS:  # the roundings of a gradient may cancel by luck for one upstream
                yield replace(call.on({}), upstream=tuple(factor * each for each in call.upstream))


def _random(truth: Truth, purpose: str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(zlib.crc32(f"{purpose} {truth.rounds}".encode())))


def _ways(random: np.random.Generator, like: Array) -> Array:
    """Of either sign, and from a half to 1 in size."""
    numbers = random.uniform(-0.5, 0.5, np.shape(like))
    return np.asarray(numbers + np.copysign(0.5, numbers))


def _inside(each: Input, numbers: Array) -> Array:
    if each.role in ("fractions", "probabilities", "positive"):
        numbers = np.clip(numbers, 0, None if each.role == "positive" else 1)
    return np.asarray(numbers)
