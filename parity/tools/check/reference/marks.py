"""The families of discrete inputs: masks, padding, lengths and labels."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ....model.formats import Array
from .drafts import FAR_ID, Draft, choices
from .numbers import Change
from .signature import Input, Signature

PADDING, TARGETS = "padded or masked inputs", "some targets"
Pattern = Callable[[Array], Array]  # from uniform noise to the places that are off


class Marks(NamedTuple):
    family: str
    variant: str
    topic: str
    change: Change


class _Groups(NamedTuple):
    size: int
    first_id: int = 0


def _rows(noise: Array) -> Array:
    """Each element's place along the first axis, from 0 to 1."""
    return np.asarray(np.indices(noise.shape)[0] / len(noise))


def _columns(noise: Array) -> Array:
    return np.indices(noise.shape)[-1] / noise.shape[-1]


def _uneven(noise: Array) -> Array:
    """Early rows lose most, so that chunks keep different counts. The last element stays."""
    off = noise > 0.25 + 0.7 * _rows(noise)
    off.flat[0], off.flat[-1] = True, False
    return off


PATTERNS: dict[str, Pattern] = {
    "uneven": _uneven,
    "right": lambda noise: _columns(noise) > 0.8 * noise[..., :1],
    "left": lambda noise: _columns(noise) < 0.6 * noise[..., :1],
    "first-row": lambda noise: _rows(noise) == 0,
    "last-row": lambda noise: _rows(noise) == _rows(noise).max(),
    "first-half": lambda noise: _rows(noise) < 0.5,
    "first-column": lambda noise: _columns(noise) == 0,
    "one-a-row": lambda noise: noise < noise.max(-1, keepdims=True),
    "all-but-one": lambda noise: noise < noise.max(),
    "all": lambda noise: noise < 2,
}
LABELS: dict[str, Callable[[Array, int], Array]] = {
    "first": lambda noise, classes: np.zeros(noise.shape, int),
    "last": lambda noise, classes: np.full(noise.shape, classes - 1),
    "two": lambda noise, classes: (noise < 0.5) * (classes - 1),
    "in-turn": lambda noise, classes: np.arange(noise.size).reshape(noise.shape) % classes,
}
GROUPS = {"alone": _Groups(1), "in-pairs": _Groups(2), "together": _Groups(1 << 30), "large": _Groups(2, FAR_ID)}


def paddable(signature: Signature) -> list[Input]:
    return [each for each in signature.inputs if each.role in ("mask", "lengths") or each.padding is not None]


def padded(pattern: str, inputs: Sequence[Input], draft: Draft) -> None:
    for each in inputs:
        marks = draft.inputs[each.name]
        if each.role == "lengths":
            steps = each.bound.size(draft.sizes)
            draft.inputs[each.name] = steps - _off(pattern, (*marks.shape, steps), draft).sum(-1)
        else:
            draft.inputs[each.name] = np.where(_off(pattern, marks.shape, draft), each.padding or 0, marks)


def padding(signature: Signature, pattern: str) -> Change:
    """Of every input that can be padded."""
    return partial(padded, pattern, paddable(signature))


def _off(pattern: str, shape: tuple[int, ...], draft: Draft) -> Array:
    return PATTERNS[pattern](draft.random.random(shape or 1)).reshape(shape)


def _two_valued(pattern: str, each: Input, draft: Draft) -> None:
    shape = each.shape(draft.sizes)
    off = np.zeros(shape, bool) if pattern == "none" else _off(pattern, shape, draft)
    draft.inputs[each.name] = np.where(off, -(each.role == "signs"), 1)


def _labelled(name: str, each: Input, draft: Draft) -> None:
    draft.label(each, LABELS[name](draft.random.random(draft.label_shape(each)), draft.classes(each)))


def _chosen(name: str, each: Input, draft: Draft) -> None:
    numbers = np.unique(choices(each))
    draft.inputs[each.name] = numbers[LABELS[name](draft.random.random(each.shape(draft.sizes)), len(numbers))]


def _grouped(size: int, first: int, each: Input, draft: Draft) -> None:
    ids = draft.inputs[each.name]
    draft.inputs[each.name] = first + np.arange(ids.size).reshape(ids.shape) // size


def at_both_ends(constants: Sequence[float], draft: Draft) -> None:
    """Labels in the first and the last block of a long axis, and between them any that the code names."""
    for each in draft.signature.inputs:
        if each.role == "labels" and (labels := draft.inputs[each.name]).size > 1:
            classes = draft.classes(each)
            named = [label for label in constants if isinstance(label, int) and 1 < label < classes - 1]
            inner = draft.random.permutation(named)[: labels.size - 2]
            labels.flat[: 1 + len(inner)], labels.flat[-1] = [0, *inner], classes - 1


def hard_marks(signature: Signature) -> Iterator[Marks]:
    inputs = paddable(signature)
    for pattern in PATTERNS if inputs else ():
        yield Marks(f"padded-{pattern}", "all", PADDING, padding(signature, pattern))
        for each in inputs if len(inputs) > 1 else ():
            yield Marks(f"padded-{pattern}", each.name, PADDING, partial(padded, pattern, [each]))
    for each in signature.inputs:
        for pattern in ("none", *PATTERNS) if each.role in ("binary", "signs") else ():
            yield Marks(f"negatives-{pattern}", each.name, TARGETS, partial(_two_valued, pattern, each))
        for name, groups in GROUPS.items() if each.role == "groups" else ():
            yield Marks(f"labels-{name}", each.name, TARGETS, partial(_grouped, groups.size, groups.first_id, each))
        for name in LABELS if each.role in ("labels", "one-hot", "choices") else ():
            change = _chosen if each.role == "choices" else _labelled
            yield Marks(f"labels-{name}", each.name, TARGETS, partial(change, name, each))
