"""Finds each input's role: a guess from its numbers in the example, which calls of the reference confirm."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import cast

import numpy as np

from ....errors import ParityError, require_known
from ....model.formats import FORMATS, Array
from ....worker.paired.order import REFERENCE, Description
from .drafts import FAR_ID, Draft
from .sides import Arrays, Call, Side
from .signature import ROLES, Axis, Input, Role, Signature

_PADDING_NAME = re.compile("ignore|pad", re.IGNORECASE)
_USUAL_PADDING = (-100, -1, 255)
_MASK_NAME = re.compile("mask|valid|keep|pad|att|done|active|alive|^m$", re.IGNORECASE)
_MOST_CONSTANTS = 8
_FAR = 77  # past the last class, and no label that a reference treats apart


def with_roles(
    signature: Signature, told: Description, declared: Mapping[str, str], flagged: Collection[str], reference: Side
) -> Signature:
    """`flagged` are the inputs that are known to need a gradient, which makes them continuous."""
    require_known("argument in `roles`:", declared, [each.name for each in signature.inputs])
    require_known("role", declared.values(), ROLES)
    guesses = (_guessed(each, each.name in flagged, declared.get(each.name)) for each in signature.inputs)
    signature = replace(signature, inputs=tuple(guesses))
    probe, confirmed = _Probe(signature, reference), []
    for each in signature.inputs:
        if each.name not in declared or each.role in ("labels", "lengths"):
            each = probe.confirmed(each, declared.get(each.name))
        if each.role == "labels":
            each = _with_padding(each, told, probe)
        elif each.continuous and each.name not in flagged and probe.skips_nan(each, told):
            each = replace(each, padding=np.nan, padding_is_stated=True)
        elif each.role in ("choices", "fixed") and each.name not in declared and probe.are_alike(each):
            each = _with_only_padding(each, told, probe)
        confirmed.append(replace(each, is_declared=each.name in declared))
    return _with_room(_without_frozen(replace(signature, inputs=tuple(confirmed)), declared))


def _guessed(each: Input, flagged: bool, declared: str | None) -> Input:
    if each.role == "size":
        return each
    guesses = list(_discrete_roles(each) if not flagged else ()) + list(_continuous_roles(each))
    if not declared:
        return guesses[0]
    role = cast(Role, declared)
    guess = next((guess for guess in guesses if guess.role == role), replace(each, role=role))
    if guess.continuous and not each.floating:
        raise ParityError(f"{each.name} cannot have the role {role}, since its dtype is {each.dtype}")
    if role in ("labels", "lengths", "groups") and not np.array_equal(each.example, np.rint(each.example)):
        raise ParityError(f"{each.name} cannot have the role {role}, since its numbers are not whole")
    if (role == "boxes" and each.example.shape[-1:] != (4,)) or (role in _ALONG_AN_AXIS and not each.example.ndim):
        raise ParityError(f"{each.name} cannot have the role {role}, since its shape is {each.example.shape}")
    return guess


_ALONG_AN_AXIS = ("one-hot", "probabilities", "log-probabilities", "directions")


def _discrete_roles(each: Input) -> Iterator[Input]:
    numbers = each.example
    if each.floating and numbers.min() <= -1e4 and np.isin(numbers, (0, numbers.min())).all():  # it is added to logits
        yield replace(each, role="mask", padding=float(numbers.min()), padding_is_stated=True)
    if each.floating and not (np.array_equal(numbers, np.rint(numbers)) and np.isfinite(numbers).all()):
        return
    # Weights of 1, a temperature of 1 and targets of 0 are not discrete, though they look it.
    if each.floating and np.ptp(numbers) == 0 and not _MASK_NAME.search(each.name):
        return
    if np.isin(numbers, (0, 1)).all():
        axes = _normalised_axes(numbers.astype(float), 0)
        if len(axes) == 1 and numbers.size > numbers.shape[axes[0]]:
            yield replace(each, role="one-hot", along=axes[0])
        yield replace(each, role="binary")
    if np.isin(numbers, (-1, 1)).all():
        yield replace(each, role="signs")
    yield replace(each, role="choices")


@np.errstate(all="ignore")
def _continuous_roles(each: Input) -> Iterator[Input]:
    if not each.floating:
        return
    numbers, slack = each.example, max(4 * FORMATS[each.dtype].u, 1e-5)
    shares: dict[Role, Array] = {
        "probabilities": np.where(numbers < 0, np.nan, numbers),
        "log-probabilities": np.exp(numbers),
        "directions": numbers**2,
    }
    for role, share in shares.items():
        if axes := _normalised_axes(share, slack):
            yield replace(each, role=role, over=axes)
    if numbers.shape[-1:] == (4,) and numbers.size >= 8 and (numbers[..., 2:] > numbers[..., :2]).all():
        yield replace(each, role="boxes")
    low, high = np.nanmin(numbers), np.nanmax(numbers)
    if low >= 0 and high > 0:
        yield replace(each, role="fractions" if low < high <= 1 else "positive")
    if high <= 0 and low < 0:
        yield replace(each, role="negative")
    yield replace(each, role="values")


def _normalised_axes(shares: Array, slack: float) -> tuple[int, ...]:
    """The last axis over which they add up to 1, or else the last few together, as in a heatmap."""
    long = [axis for axis in range(shares.ndim) if shares.shape[axis] > 1]
    choices = [(axis,) for axis in reversed(long)] + [tuple(long[start:]) for start in range(len(long) - 1)]
    return next((axes for axes in choices if (np.abs(shares.sum(axes) - 1) <= slack).all()), ())


class _Probe:
    """Calls the reference on ordinary inputs of which one is set by hand."""

    def __init__(self, signature: Signature, reference: Side) -> None:
        self.signature, self.reference, self.sizes = signature, reference, signature.sizes
        drafts = [Draft(signature, self.sizes, seed).inputs for seed in ("one", "other")]
        whole = (each for each in signature.inputs if each.role in ("choices", "binary", "signs", "labels", "lengths"))
        self.drawn = drafts[0]
        self.inputs = drafts[0] | {each.name: np.ones(each.shape(self.sizes)) for each in whole}
        self.others = {each.name: drafts[1][each.name] for each in signature.continuous}

    def answer(self, inputs: Arrays) -> bytes | None:
        """None unless it is finite."""
        dtypes = self.signature.dtypes(self.signature.main_dtype)
        outcome = self.reference(Call({**self.inputs, **inputs}, dtypes))
        arrays = [each.array for each in outcome.outputs.values()]
        if outcome.error or not all(np.isfinite(array).all() for array in arrays):
            return None
        return b"".join(array.tobytes() for array in arrays)

    def with_some(self, each: Input, label: int) -> bytes | None:
        """With this label in every other place."""
        if not each.floating and not np.iinfo(each.dtype).min <= label <= np.iinfo(each.dtype).max:
            return None
        labels = np.ones(each.shape(self.sizes), int)
        labels.flat[-1::-2] = label
        return self.answer({each.name: labels})

    def are_alike(self, each: Input) -> bool:
        """Whether it holds labels among which the reference makes no difference."""
        if each.floating or each.dtype == "bool" or not each.axes:
            return False
        answers = {self.with_some(each, label) for label in (0, 1, _FAR, int(each.example.max()))}
        return len(answers) == 1 and None not in answers

    def confirmed(self, each: Input, declared: str | None) -> Input:
        if each.role not in ("binary", "choices", "signs", "labels", "lengths"):
            return each
        if each.dtype != "bool" and not (each.floating and each.role in ("binary", "signs")):
            for axis in self._bounds(each):
                if declared != "labels" and (declared or self._reaches(each, axis)):
                    return replace(each, role="lengths", bound=axis)
                if self._indexes(each, axis):
                    return replace(
                        each, role="labels", bound=axis._replace(offset=axis.offset + self._has_one_more(each, axis))
                    )
        if declared:
            if (axis := next(self._bounds(each), None)) is None:  # type: ignore[assignment]
                raise ParityError(f"{each.name} cannot be {declared}: no other axis is as long as its numbers")
            return replace(each, bound=axis)
        if each.role == "binary" and self._masks(each):
            return replace(each, role="mask")
        if each.role != "choices":
            return each
        if self._only_groups(each):
            return replace(each, role="groups")
        if each.floating and np.unique(each.example).size == each.example.size:  # whole numbers by chance
            return next(_continuous_roles(each))
        return replace(each, role="fixed") if _is_ordered(each) else each

    def skips_nan(self, each: Input, told: Description) -> bool:
        """Whether NaN marks a missing number, as the example or the reference's code says."""
        if not (told.minds_nan or np.isnan(each.example).any()) or each.example.size == 1:
            return False
        numbers = np.array(self.inputs[each.name])
        numbers.flat[0] = np.nan
        return self.answer({each.name: numbers}) not in (None, self.answer({}))

    def _only_groups(self, each: Input) -> bool:
        """Whether all that counts is which of its numbers are equal."""
        shape = each.shape(self.sizes)
        if each.dtype in ("int8", "uint8") or each.floating or each.example.min() < 0:
            return False
        pairs = np.arange(np.prod(shape)).reshape(shape) // 2
        answer = self.answer({each.name: pairs})
        others = (self.answer({each.name: ids}) for ids in (pairs + FAR_ID, pairs * 0))
        return answer is not None and next(others) == answer and next(others) != answer

    def _bounds(self, each: Input) -> Iterator[Axis]:
        """The axes that could hold its numbers, the shortest first, and its own last."""
        numbers = np.unique(each.example[each.example >= 0])
        largest = numbers[numbers != 255].max(initial=0)
        axes = dict.fromkeys(axis for other in self.signature.inputs if other is not each for axis in other.axes)
        long = (axis for axis in axes if axis.size(self.signature.example_sizes) >= max(largest, 2))
        yield from sorted(long, key=lambda axis: (axis in each.axes, axis.size(self.sizes)))

    def _reaches(self, each: Input, axis: Axis) -> bool:
        """Whether the far end of the axis counts when it says the whole length, and not when it says 1."""
        if axis in each.axes or each.example.min() < 0 or each.example.max() < 2:
            return False
        size, moved = axis.size(self.sizes), {}
        for other in self.signature.continuous:
            if axis in other.axes:
                is_end = np.indices(other.shape(self.sizes))[other.axes.index(axis)] == size - 1
                moved[other.name] = np.where(is_end, self.others[other.name], self.inputs[other.name])
        return any(self._reaches_beside(others, each, size, moved) for others in ({}, self.drawn))

    def _reaches_beside(self, others: Arrays, each: Input, size: int, moved: dict[str, Array]) -> bool:
        """With other inputs that are all 1, a loss over pairs has no terms."""
        short, full = ({**others, each.name: np.full(each.shape(self.sizes), length)} for length in (1, size))
        whole = self.answer(full)
        if whole is None or self.answer(short) is None:
            return False
        if not moved:  # it counts labels
            return "len" in each.name.lower() and self.with_some(each, size + 1) is None
        return self.answer(short) == self.answer(short | moved) and whole != self.answer(full | moved)

    def _indexes(self, each: Input, axis: Axis) -> bool:
        """Whether the last class is one like the others, and those past it are refused or all alike."""
        size = axis.size(self.sizes)
        before, last, past, far = (self.with_some(each, label) for label in (size - 2, size - 1, size, size + _FAR))
        if last is None or each.example[each.example != 255].max(initial=0) >= axis.size(self.signature.example_sizes):
            return False
        return past is None or (past == far and before != last and each.role == "choices" and size > 3)

    def _has_one_more(self, each: Input, axis: Axis) -> bool:
        """Whether the axis's size is a label too, as the top grade past its thresholds is, or a background class.

        Only torch is asked, since the others' `one_hot` takes any label.
        """
        size = axis.size(self.sizes)
        last, past = ({each.name: np.full(each.shape(self.sizes), label)} for label in (size - 1, size))
        if self.reference.order.framework != "torch" or (answer := self.answer(past)) is None:
            return False
        return answer not in (self.answer(last), self.answer({**past, **self.others}))

    def _masks(self, each: Input) -> bool:
        """Whether no number counts when it is all 0."""
        off = {each.name: np.zeros(each.shape(self.sizes))}
        if self.answer({}) is None:  # it cannot be all 1, as a mask could
            return False
        is_likely = "mask" in each.name.lower() or self.answer(off) == self.answer({**off, **self.others})
        return is_likely and not self._is_a_target(each)

    def _is_a_target(self, each: Input) -> bool:
        """Whether the numbers count where it is 0. A Dice loss is constant with no positives, yet masks nothing."""
        marks = np.indices(each.shape(self.sizes)).sum(0) % 2
        alike = [other.name for other in self.signature.continuous if other.axes == each.axes]
        moved = {name: np.where(marks, self.inputs[name], self.others[name]) for name in alike}
        return self.answer({each.name: marks}) != self.answer({each.name: marks, **moved})


def _is_ordered(each: Input) -> bool:
    """As offsets and permutations are, which would not survive being drawn at random."""
    numbers = each.example.ravel()
    is_permutation = np.array_equal(np.sort(numbers), np.arange(numbers.size))
    return numbers.size > 2 and (is_permutation or bool((np.diff(numbers) > 0).all()))


def _named_padding(told: Description) -> list[int]:
    return [number for name, number in told.settings.items() if _PADDING_NAME.search(name)]


def _with_only_padding(each: Input, told: Description, probe: _Probe) -> Input:
    """A distillation loss takes labels only to see which rows to leave out."""
    usual = probe.with_some(each, 1)
    for label in (*_named_padding(told), *_USUAL_PADDING):
        if probe.with_some(each, label) not in (None, usual):
            is_stated = label in each.example or label in told.numbers[REFERENCE]
            return replace(each, role="choices", padding=label, padding_is_stated=is_stated)
    return each


def _with_padding(each: Input, told: Description, probe: _Probe) -> Input:
    classes = each.bound.size(probe.signature.example_sizes)
    shown = [int(label) for label in np.unique(each.example) if not 0 <= label < classes]
    named = _named_padding(told)
    if shown:
        return replace(each, padding=shown[0], padding_is_stated=True)
    size = each.bound.size(probe.sizes)
    constants = [each for each in told.numbers[REFERENCE] if isinstance(each, int) and not -2 < each < size]
    for label in (*named, *_USUAL_PADDING, *constants[:_MOST_CONSTANTS]):
        if 0 <= label < size:
            is_padding = label in named
        else:  # an index may also wrap round, be clipped, or match no class
            lookalikes = [] if label in named else [label % size, 0, size - 1, size + _FAR]
            answer = probe.with_some(each, label)
            is_padding = answer is not None and all(answer != probe.with_some(each, other) for other in lookalikes)
        if is_padding:
            return replace(each, padding=label, padding_is_stated=label in told.numbers[REFERENCE])
    return each


def _without_frozen(signature: Signature, declared: Collection[str]) -> Signature:
    """Offsets and permutations hold only for the example's sizes: their own, and any that they reach."""
    example, frozen = signature.example_sizes, set()
    axes = [axis for each in signature.inputs for axis in each.axes]
    for each in signature.inputs:
        if each.role == "fixed" and each.example.ndim and (each.name in declared or each.example.size > 1):
            frozen |= {axis.dimension for axis in each.axes}
            frozen |= {axis.dimension for axis in axes if 0 <= axis.size(example) - each.example.max() <= 1}

    def fixed(axis: Axis) -> Axis:
        return Axis(offset=axis.size(example)) if axis.dimension in frozen else axis

    def free(sizes: Mapping[str, int]) -> dict[str, int]:
        return {name: size for name, size in sizes.items() if name not in frozen}

    inputs = tuple(replace(x, axes=tuple(map(fixed, x.axes)), bound=fixed(x.bound)) for x in signature.inputs)
    return Signature(inputs, free(example), free(signature.sizes), free(signature.small))


def _with_room(signature: Signature) -> Signature:
    """Choices may be labels that the reference does not check, so no axis that could hold them gets too short."""
    least: dict[str, int] = {}
    for each in (each for each in signature.inputs if each.role == "choices" and each.axes):
        for axis in {axis for other in signature.inputs for axis in other.axes if axis.dimension} - set(each.axes):
            if axis.size(signature.example_sizes) > (largest := int(each.example.max())) >= 0:
                least[axis.dimension] = max((largest - axis.offset) // axis.factor + 1, least.get(axis.dimension, 0))
    usual, small = (
        {name: max(n, least.get(name, 0)) for name, n in x.items()} for x in (signature.sizes, signature.small)
    )
    return replace(signature, sizes=usual, small=small, least=least)
