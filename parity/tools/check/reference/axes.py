"""Finds which axes of the example go together, by resizing them and calling the reference."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain, combinations, count, islice
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from ....errors import ParityError, require_known
from ....model.formats import Array
from ....worker.wire import Outcome
from .sides import Call, Side
from .signature import SIZE_DTYPE, Axis, Input, Signature, Sizes, resized

LARGE, CROPPED = 64, 12  # axes past the first size are probed at the second
MOST_SUBSETS = 64
USUAL_ELEMENTS = 2048  # of the largest input, at the sizes that most families use
SMALL = 3
_AXIS = re.compile(r"(\d*)\*?([A-Za-z_]\w*)([+-]\d+)?|(\d+)")


class _Slot(NamedTuple):
    """One axis of an array, or (with axis None) a plain integer that may be a size."""

    name: str
    axis: int | None


Resize = dict[_Slot, int]


class _Prober:
    """Calls the pair on the example, cropped or repeated to other sizes."""

    def __init__(self, inputs: list[Input], counts: Mapping[str, int], reference: Side, function: Side) -> None:
        self.inputs, self.reference, self.function = inputs, reference, function
        self.sizes: Resize = {_Slot(x.name, axis): size for x in inputs for axis, size in enumerate(x.example.shape)}
        self.counts: Resize = {_Slot(name, None): number for name, number in counts.items()}
        self._arrays = {each.name: _low(each) for each in inputs}
        if reference(self._call({})).error:
            self._arrays = {each.name: each.example for each in inputs}

    def _call(self, resize: Resize, damped: Collection[str] = ()) -> Call:
        sizes = self.sizes | resize
        arrays = {
            name: resized(array, tuple(sizes[_Slot(name, axis)] for axis in range(array.ndim)))
            for name, array in self._arrays.items()
        }
        for name, array in arrays.items():
            if not np.array_equal(array, np.rint(array)):  # a repeat differs a little, so that it shows in a mean
                factors = np.full(array.shape, 0.75)
                factors[tuple(slice(self.sizes[_Slot(name, axis)]) for axis in range(array.ndim))] = 1
                arrays[name] = np.asarray(array * factors * (0.75 if name in damped else 1))
        counts = {slot.name: np.array(size) for slot, size in sizes.items() if slot.axis is None}
        return Call(arrays | counts, {x.name: x.dtype for x in self.inputs} | dict.fromkeys(counts, SIZE_DTYPE))

    def runs(self, resize: Resize) -> bool:
        return min(resize.values(), default=1) > 0 and not self.reference(self._call(resize)).error

    def are_twins(self, slots: Collection[_Slot]) -> bool:
        """Whether these are one axis of two like arrays whose terms the reference only adds, as in a VAE's prior."""
        names = [slot.name for slot in slots]
        shapes = {self._arrays[name].shape for name in names}
        if len(names) != 2 or len({slot.axis for slot in slots}) > 1 or len(shapes) > 1:
            return False
        outcomes = self.reference.outcomes([self._call({}, damped) for damped in ([], names, names[:1], names[1:])])
        if any(each.error for each in outcomes):
            return False
        totals = (sum(part.array.sum(dtype=float) for part in each.outputs.values()) for each in outcomes)
        neither, both, first, second = totals
        return bool(abs(neither + both - first - second) <= (abs(first - neither) + abs(second - neither)) / 128)

    def stretches(self, steps: Resize, apart: bool) -> bool:
        """Whether these axes can grow and shrink by these steps. `apart` says that others of their size stay."""
        now = {slot: (self.sizes | self.counts)[slot] for slot in steps}
        grown, shrunk = ({slot: now[slot] + way * step for slot, step in steps.items()} for way in (1, -1))
        if (outcome := self.reference(self._call(grown))).error:
            return False
        is_used = _differ(outcome, self.reference(self._call({})))
        if apart:  # `zip` and JAX's indexing take axes that do not fit, so the function is asked too
            return is_used and self.runs(shrunk) and not self.function(self._call(grown)).error
        return is_used or self.runs(shrunk)


def _low(each: Input) -> Array:
    """With its labels and lengths cut down to 1, so that they stay valid when an axis shrinks."""
    is_whole = each.dtype != "bool" and np.array_equal(each.example, np.rint(each.example)) and not each.parameter
    return np.minimum(each.example, 1) if is_whole else each.example


def _differ(one: Outcome, other: Outcome) -> bool:
    return bool(other.error) or not all(
        name in other.outputs and np.array_equal(each.array, other.outputs[name].array, equal_nan=True)
        for name, each in one.outputs.items()
    )


def dimensions(
    inputs: list[Input], counts: Mapping[str, int], declared: Mapping[str, str], reference: Side, function: Side
) -> Signature:
    """The inputs with their axes, and without roles as yet."""
    prober = _Prober(inputs, counts, reference, function)
    found, example_sizes = _declared(declared, inputs)
    parameters = {each.name for each in inputs if each.parameter}
    free = [slot for slot in prober.sizes if slot not in found and slot.name not in parameters]
    original = prober.sizes | prober.counts
    names = (name for name in _names() if name not in example_sizes)
    for steps in sorted(_groups(prober, free), key=lambda steps: free.index(next(iter(steps)))):
        name = next(names)
        example_sizes[name] = size = max(original[slot] // step for slot, step in steps.items())
        found |= {slot: Axis(name, step, original[slot] - step * size) for slot, step in steps.items()}
    shaped = [
        replace(each, axes=tuple(found.get(_Slot(each.name, n), axis) for n, axis in enumerate(each.axes)))
        for each in inputs
    ]
    shaped += [
        Input(slot.name, np.array(counts[slot.name]), SIZE_DTYPE, (), "size", bound=axis)
        for slot, axis in found.items()
        if slot.axis is None
    ]
    prober.sizes = {slot: size for slot, size in original.items() if slot.axis is not None}
    return _with_sizes(Signature(tuple(shaped), example_sizes, example_sizes, example_sizes), found, prober)


def _names() -> Iterator[str]:
    return chain(ascii_uppercase, (f"D{number}" for number in count(1)))


def _groups(prober: _Prober, free: list[_Slot]) -> Iterator[Resize]:
    """Each set of axes that must change together, with the step of each."""
    alike = defaultdict(list)
    for slot in free:
        if prober.sizes[slot] > 1 or slot.axis == 0:  # a later axis of size 1 is there to broadcast
            alike[prober.sizes[slot]].append(slot)
    stuck = []
    for size, slots in sorted(alike.items(), reverse=True):
        if size > LARGE and prober.runs(cropped := dict.fromkeys(slots, CROPPED)):
            prober.sizes |= cropped
        for subset in islice(_subsets(slots), MOST_SUBSETS if size > 1 and not prober.are_twins(slots) else 0):
            if set(subset) < set(slots) and prober.stretches(steps := dict.fromkeys(subset, 1), apart=True):
                slots = [slot for slot in slots if slot not in subset]
                yield steps
        if together := next((each for each in _steps(prober, slots) if prober.stretches(each, apart=False)), None):
            yield together
        else:
            stuck.append(slots)
    yield from _related(prober, stuck)


def _subsets(slots: list[_Slot]) -> Iterator[tuple[_Slot, ...]]:
    return chain.from_iterable(combinations(slots, size) for size in range(1, len(slots)))


def _steps(prober: _Prober, slots: list[_Slot]) -> Iterator[Resize]:
    """By one, with an integer such as `num_classes`, or in groups, such as pairs or three views of each row."""
    size = prober.sizes[slots[0]]
    yield dict.fromkeys(slots, 1)
    yield from (dict.fromkeys([*slots, count], 1) for count, number in prober.counts.items() if number == size)
    yield from (dict.fromkeys(slots, step) for step in range(2, size + 1) if size % step == 0)


def _related(prober: _Prober, stuck: list[list[_Slot]]) -> Iterator[Resize]:
    """Such as T and T - 1 after a shift, or 2B and B for chosen and rejected rows."""
    for larger, smaller in combinations(list(stuck), 2):
        ratio, rest = divmod(prober.sizes[larger[0]], prober.sizes[smaller[0]])
        for step in dict.fromkeys((1, 1 if rest else ratio)):
            steps = dict.fromkeys(smaller, 1) | dict.fromkeys(larger, step)
            if larger in stuck and smaller in stuck and prober.stretches(steps, apart=False):
                stuck.remove(larger)
                stuck.remove(smaller)
                yield steps


def _with_sizes(signature: Signature, found: Mapping[_Slot, Axis], prober: _Prober) -> Signature:
    """The usual sizes are the example's, unless those are large, tiny or equal."""

    def tried(sizes: Sizes, dimension: str, size: int) -> Sizes:
        wanted = {**sizes, dimension: size}
        return wanted if prober.runs({slot: axis.size(wanted) for slot, axis in found.items()}) else sizes

    sizes, halvable = signature.sizes, set(signature.sizes)
    while halvable and signature.elements(sizes) > USUAL_ELEMENTS:
        largest = max(sorted(halvable), key=sizes.__getitem__)
        smaller = tried(sizes, largest, min(sizes[largest] // 2, LARGE)) if sizes[largest] >= 2 * SMALL else sizes
        halvable -= {largest} if smaller is sizes else set()
        sizes = smaller
    for dimension in signature.sizes:
        others = {size for name, size in sizes.items() if name != dimension}
        if sizes[dimension] < SMALL or sizes[dimension] in others:
            sizes = tried(sizes, dimension, next(n for n in count(max(sizes[dimension], SMALL)) if n not in others))
    small = sizes
    for dimension in sizes:
        small = tried(small, dimension, SMALL) if small[dimension] > SMALL else small
    return replace(signature, sizes=sizes, small=small)


def _declared(declared: Mapping[str, str], inputs: list[Input]) -> tuple[dict[_Slot, Axis], dict[str, int]]:
    """The axes that the user gave, as in `{"logits": "rows 16*blocks"}`, and the example's size of each dimension."""
    shapes = {each.name: each.example.shape for each in inputs}
    require_known("argument in `axes`:", declared, shapes)
    found, sizes = {}, dict[str, int]()
    for name, text in declared.items():
        matches = [_AXIS.fullmatch(word) for word in re.findall(r"[^\s,\[\]]+", text)]
        misfit = ParityError(f"the axes {text!r} do not fit {name}, whose shape in the example is {shapes[name]}")
        if len(matches) != len(shapes[name]):
            raise misfit
        for number, (match, size) in enumerate(zip(matches, shapes[name], strict=True)):
            if not match:
                raise misfit
            factor, dimension, offset, fixed = match.groups()
            axis = Axis(dimension or "", max(int(factor or 1), 1), int(offset or fixed or 0))
            if dimension:
                sizes.setdefault(dimension, (size - axis.offset) // axis.factor)
            if axis.size(sizes) != size:
                raise misfit
            found[_Slot(name, number)] = axis
    return found, sizes
