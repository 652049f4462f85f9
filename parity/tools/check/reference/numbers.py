"""The families of continuous inputs. Each changes some inputs of a draft."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np

from ....model.formats import Array
from ....runs.severity import Severity
from .drafts import Draft, one_hot
from .signature import Input, Signature

# What a fault may depend on, in the words of a finding's title.
LARGE, SMALL, SIGNED, INFINITE = "large values", "small, zero or tied values", "other signs", "-inf"
SOFT = "soft targets"
MIXED = "both large and small"
FAR = 10_000  # an offset that leaves nothing of the numbers in half precision
MOST_SINGLED, MOST_PAIRS = 6, 6
_COMPOUNDING = ("scaled-30", "scaled-100", "offset+20", "offset-20")  # on both sides of a product: logits of 1,000s
_SIGNED = re.compile("adv|reward|return", re.IGNORECASE)
_UNSIGNED = re.compile("prob|var|std|sigma|rate|weight", re.IGNORECASE)

Change = Callable[[Draft], None]


class Numbers(NamedTuple):
    family: str
    variant: str
    topic: str
    severity: Severity  # of a fault that shows there: high if training meets such inputs
    change: Change
    jointly: bool = False  # it changes every continuous input
    aligned: bool = False  # it gives the rows of an input a large part in common, and there are other inputs

    @property
    def topics(self) -> set[str]:
        return {LARGE, SMALL} if self.topic == MIXED else {self.topic}


class _Family(NamedTuple):
    name: str
    topic: str
    severity: Severity
    change: Callable[[Draft, Input], None]
    singly: bool = True  # it is also tried on each input alone


def _scaled(scale: float, draft: Draft, each: Input) -> None:
    """From the example's scale or from 1, whichever goes further."""
    unit = 1 / each.spread if each.role == "values" else 1
    draft.shape(each, draft.noise(each), scale * (max(unit, 1) if scale > 1 else min(unit, 1)))


def _shifted(offset: float, draft: Draft, each: Input) -> None:
    if each.role in ("values", "positive", "negative", "boxes"):
        draft.put(each, draft.inputs[each.name] + offset)


def _magnitudes(by_row: bool, draft: Draft, each: Input) -> None:
    """From 1e-4 to 30 within one input, so that every branch is taken."""
    shape = each.shape(draft.sizes)
    powers = draft.random.uniform(-4, 1.5, shape[:1] + (1,) * (len(shape) - 1) if by_row else shape)
    draft.shape(each, draft.noise(each), 10**powers)


def _spiked(index: int, height: float, draft: Draft, each: Input) -> None:
    if (latent := draft.noise(each)).ndim:
        latent[..., index] += height
    draft.shape(each, latent)


def _rising(draft: Draft, each: Input) -> None:
    """Along every axis, so that each block brings a new maximum."""
    latent = draft.noise(each)
    ramp = sum(np.ix_(*(np.linspace(-6, 6, size) for size in latent.shape)), np.zeros(()))
    draft.shape(each, latent + ramp)


def _on_a_grid(step: float, draft: Draft, each: Input) -> None:
    draft.put(each, np.rint(1.5 * draft.noise(each) / step) * step)


def _constant(number: float, draft: Draft, each: Input) -> None:
    draft.put(each, np.array(number))


def _zeroed(where: str, draft: Draft, each: Input) -> None:
    numbers = np.array(draft.inputs[each.name])
    if numbers.ndim and each.role != "log-probabilities":
        numbers[0 if where == "row" else draft.random.random(numbers.shape) < 0.3] = 0
    draft.put(each, numbers)


def _repeated(draft: Draft, each: Input) -> None:
    if (numbers := draft.inputs[each.name]).ndim:
        draft.put(each, numbers[np.arange(len(numbers)) // 2])


def _masked(number: float, draft: Draft, each: Input) -> None:
    """As logits are, but never at a label."""
    if each.role in ("values", "log-probabilities") and (numbers := draft.inputs[each.name]).ndim > 1:
        target = _target(draft, each)
        free = np.indices(numbers.shape)[-1] > 0 if target is None else target == 0
        draft.put(each, np.where(free & (draft.random.random(numbers.shape) < 0.4), number, numbers))


def _confident(margin: float, draft: Draft, each: Input) -> None:
    if (target := _target(draft, each)) is not None:
        draft.shape(each, draft.noise(each) + margin * (2 * target - 1))
    elif (centres := _class_rows(draft, each)) is not None:
        draft.shape(each, draft.noise(each) + margin / 3 * centres)


def _class_rows(draft: Draft, each: Input) -> Array | None:
    """For features that meet a matrix of classes, the row of each one's label, at a scale of 1."""
    for labels in (x for x in draft.signature.inputs if x.role == "labels" and x.axes == each.axes[:-1] and each.axes):
        for matrix in (x for x in draft.signature.continuous if x is not each):
            numbers = draft.inputs[matrix.name] / matrix.spread
            by_axes = {(each.axes[-1], labels.bound): numbers.T, (labels.bound, each.axes[-1]): numbers}
            if (rows := by_axes.get(matrix.axes)) is not None:  # type: ignore[arg-type]
                return rows.take(draft.inputs[labels.name].astype(int), 0, mode="clip")
    return None


def _target(draft: Draft, each: Input) -> Array | None:
    """In the input's shape, 1 where another input says that it should be high, and elsewhere 0."""
    for other in draft.signature.inputs:
        marks = draft.inputs[other.name]
        if other.role in ("binary", "signs", "one-hot") and other.axes == each.axes:
            return np.asarray(marks > 0, float)
        if other.role == "labels" and other.bound in each.axes:
            axis = each.axes.index(other.bound)
            if each.axes[:axis] + each.axes[axis + 1 :] == other.axes:
                return one_hot(marks, draft.classes(other), axis)
    return None


def _families(thresholds: Array) -> Iterator[_Family]:
    def at_thresholds(draft: Draft, each: Input) -> None:
        draft.put(each, draft.random.choice(thresholds, each.shape(draft.sizes)))

    scales: dict[float, Severity] = {3: "high", 10: "high", 30: "high", 100: "high", 1000: "medium"}
    for scale, severity in scales.items():
        yield _Family(f"scaled-{scale}", LARGE, severity, partial(_scaled, scale), singly=scale in (10, 100))
    for offset in (20, -20, 200, -200, FAR):
        severity = "high" if abs(offset) < 100 else "medium"
        yield _Family(f"offset{offset:+}", LARGE, severity, partial(_shifted, offset), singly=abs(offset) == 200)
    yield _Family("spiked-first", LARGE, "high", partial(_spiked, 0, 40), singly=False)
    yield _Family("spiked-last", LARGE, "high", partial(_spiked, -1, 100))
    yield _Family("rising", LARGE, "high", _rising, singly=False)
    for margin, name in ((4, "confident"), (12, "certain"), (-12, "certain-and-wrong")):
        yield _Family(name, LARGE, "high", partial(_confident, margin), singly=False)
    yield _Family("masked-classes", LARGE, "high", partial(_masked, -1e4))
    yield _Family("mixed-magnitudes", MIXED, "high", partial(_magnitudes, False), singly=False)
    yield _Family("mixed-rows", MIXED, "high", partial(_magnitudes, True), singly=False)
    scales = {0.1: "high", 1e-2: "high", 1e-4: "high", 1e-7: "medium"}
    for scale, severity in scales.items():
        yield _Family(f"scaled-{scale:g}", SMALL, severity, partial(_scaled, scale), singly=scale == 1e-4)
    yield _Family("integers", SMALL, "high", partial(_on_a_grid, 1))
    yield _Family("halves", SMALL, "high", partial(_on_a_grid, 0.5), singly=False)
    yield _Family("constant", SMALL, "high", partial(_constant, 1))
    yield _Family("zeros", SMALL, "high", partial(_constant, 0))
    yield _Family("zero-row", SMALL, "high", partial(_zeroed, "row"))
    yield _Family("some-zeros", SMALL, "high", partial(_zeroed, "some"))
    yield _Family("repeated-rows", SMALL, "high", _repeated, singly=False)
    yield _Family("thresholds", SMALL, "high", at_thresholds)


def _on_each(change: Callable[[Draft, Input], None], inputs: Sequence[Input], draft: Draft) -> None:
    for each in inputs:
        change(draft, each)


def _beside(one: Input, other: Input, sign: int, gap: float, draft: Draft) -> None:
    draft.put(one, sign * draft.inputs[other.name] + gap * other.spread * draft.noise(one))


def _apart_by(thresholds: Array, one: Input, other: Input, draft: Draft) -> None:
    _on_a_grid(0.25, draft, other)
    draft.put(one, draft.inputs[other.name] + draft.random.choice(thresholds, one.shape(draft.sizes)))


def _all_beside(inputs: Sequence[Input], gap: float, draft: Draft) -> None:
    """As a policy and its reference are at the first step."""
    for one in inputs:
        if (first := next(each for each in inputs if each.axes == one.axes)) is not one:
            _beside(one, first, 1, gap, draft)


def _signed(each: Input, draft: Draft) -> None:
    draft.inputs[each.name] = 2 * each.level * draft.noise(each)


def _softened(each: Input, draft: Draft) -> None:
    """As smoothing and mixup do."""
    marks = draft.inputs[each.name]
    draft.inputs[each.name] = 0.75 * marks + 0.25 * np.roll(marks, 1, each.along if marks.ndim else None)


def _thresholds(constants: Sequence[float]) -> Array:
    """Where code with these constants may change branch."""
    numbers = np.abs([1, *[each for each in constants if 0 < abs(each) <= 50][:12]])
    near_one = 1 + np.concatenate((numbers[numbers < 1], -numbers[numbers < 1]))
    return np.concatenate(([0], numbers, -numbers, near_one, np.log(near_one)))


def _has_a_product(inputs: Sequence[Input]) -> bool:
    """Of hidden states and a weight, as far as their axes tell."""
    matrices = [each.axes for each in inputs if len(each.axes) > 1]
    return any(one[-1] == other[-1] and one[-2] != other[-2] for one, other in combinations(matrices, 2))


def hard_numbers(signature: Signature, constants: Sequence[float]) -> Iterator[Numbers]:
    """`constants` are those in the code of the function and the reference."""
    inputs, thresholds = signature.continuous, _thresholds(constants)
    singled = sorted(inputs, key=lambda each: each.name not in signature.gradients)[:MOST_SINGLED]
    arrays = [each for each in inputs if each.example.size > 1] or inputs  # a temperature changes only alone
    for name, topic, severity, change, singly in _families(thresholds):
        together = "medium" if name in _COMPOUNDING and _has_a_product(arrays) else severity
        aligned = len(arrays) > 1 and name.startswith(("offset", "spiked", "rising", "masked"))
        yield Numbers(name, "all", topic, together, partial(_on_each, change, arrays), jointly=True, aligned=aligned)
        for each in singled if singly and len(inputs) > 1 else ():
            yield Numbers(name, each.name, topic, severity, partial(_on_each, change, [each]), aligned=aligned)
    for name, gap in (("equal", 0), ("nearly-equal", 1e-3), ("close", 0.1)):
        yield Numbers(name, "all", SMALL, "high", partial(_all_beside, inputs, gap), jointly=True)
    pairs = ((one, other) for one, other in combinations(singled, 2) if one.axes == other.axes)
    for one, other in islice(pairs, MOST_PAIRS):
        both = f"{one.name}+{other.name}"
        yield Numbers("equal", both, SMALL, "high", partial(_beside, one, other, 1, 0))
        yield Numbers("opposite", both, SMALL, "high", partial(_beside, one, other, -1, 0))
        yield Numbers("thresholds", both, SMALL, "high", partial(_apart_by, thresholds, one, other))
    for each in signature.inputs:
        if each.floating and each.role in ("binary", "one-hot") and not each.is_declared:
            yield Numbers("soft", each.name, SOFT, "low", partial(_softened, each))
    for each in singled:
        yield from _beyond_the_example(each, each.name in signature.gradients)


def _beyond_the_example(each: Input, has_gradient: bool) -> Iterator[Numbers]:
    """An example from `rand` has one sign by chance, and one without -inf may still get it in training."""
    is_chance = each.role in ("fractions", "positive") and each.example.size > 1 and not each.is_declared
    if is_chance and (_SIGNED.search(each.name) or (has_gradient and not _UNSIGNED.search(each.name))):
        yield Numbers("signed", each.name, SIGNED, "medium", partial(_signed, each))
    severity: Severity = "high" if (each.example == -np.inf).any() else "low"
    yield Numbers("minus-inf", each.name, INFINITE, severity, partial(_on_each, partial(_masked, -np.inf), [each]))
