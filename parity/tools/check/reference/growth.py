"""The sizes around block edges, as far as the two sides can bear them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .signature import Signature, Sizes

EDGES = (1, 2, 3, 8, 16, 17, 31, 32, 33, 64, 65, 127, 128, 129, 256, 257, 513, 1024, 1025, 2049, 4099, 16_387, 65_539)
FEW_EDGES = (1, 2, 64, 129, 1025, 4099)  # where each new shape is compiled
HARD = (1, 129, 1025)  # which also get padding and hard numbers
HALF = (1, 33, 257, 1025, 4099)  # which are tried in every dtype
SPACIOUS = 300  # from this size the other dimensions are small
MOST_ELEMENTS = {"quick": 1 << 18, "full": 1 << 22}  # of an input
SECONDS = {"quick": 0.05, "full": 3.0}  # that a call of the reference may be expected to take
NEEDED_SECONDS = {"quick": 1.0, "full": 10.0}  # for the sizes of HARD, named ones, and the most classes
MEASURABLE = 0.004  # seconds


class Step(NamedTuple):
    dimension: str  # empty for all together
    sizes: Sizes
    name: str
    hard: bool
    every_dtype: bool


class _Cost(NamedTuple):
    size: int
    seconds: float


@dataclass
class Growth:
    """Gives sizes in rising order, and is told what each cost."""

    signature: Signature
    constants: Sequence[float]  # in the function's code, which may be sizes of chunks
    profile: str
    compiles: bool
    _costs: dict[str, list[_Cost]] = field(default_factory=dict)

    def waves(self) -> Iterator[list[Step]]:
        chunks = sorted({int(each) for each in self.constants if isinstance(each, int) and 4 <= each < EDGES[-1]})[-3:]
        named = {size for chunk in chunks for size in ((2 * chunk + 1,) if self.compiles else (chunk, 2 * chunk + 1))}
        edges = FEW_EDGES if self.compiles and self.profile == "quick" else EDGES
        example = {name: size for name, size in self.signature.example_sizes.items() if size > SPACIOUS}
        for size in sorted({*edges, *named, *example.values()}):
            dimensions = (name for name in self.signature.sizes if size in (*edges, *named, example.get(name)))
            steps = (self._step(name, size, size in named or size == example.get(name)) for name in dimensions)
            yield [step for step in steps if step]
        yield list(self._together())

    def spent(self, step: Step, seconds: float) -> None:
        if step.dimension:
            self._costs.setdefault(step.dimension, []).append(_Cost(step.sizes[step.dimension], seconds))

    def _step(self, dimension: str, size: int, named: bool) -> Step | None:
        signature = self.signature
        sizes = {**(signature.small if size >= SPACIOUS else signature.sizes), dimension: size}
        if signature.elements(sizes) > MOST_ELEMENTS[self.profile]:
            sizes = {**signature.small, dimension: size}
        is_of_classes = any(each.bound.dimension == dimension for each in signature.inputs if each.role == "labels")
        is_needed = named or size in HARD or (size == EDGES[-1] and is_of_classes)
        room = MOST_ELEMENTS[self.profile] * (8 if is_needed or size < HARD[-1] else 1)
        if not signature.allows(sizes) or signature.elements(sizes) > room:
            return None
        seconds = self._expected(dimension, size)
        if seconds > (NEEDED_SECONDS if is_needed else SECONDS)[self.profile] and size > HARD[0]:
            return None
        is_cheap = seconds <= SECONDS[self.profile] or size < SPACIOUS
        is_hard = is_cheap and (size in HARD or (named and size % 2 == 1))
        every_dtype = size in HARD or (is_cheap and (size in HALF or is_hard))
        return Step(dimension, sizes, f"{dimension}-{size}", is_hard, every_dtype)

    def _expected(self, dimension: str, size: int) -> float:
        """A loss over pairs or triples of rows grows with that power of them."""
        if not (costs := self._costs.get(dimension)):
            return 0
        last, power = costs[-1], 1.0
        earlier = [cost for cost in costs if 1.5 * cost.size < last.size]
        if earlier and last.seconds > MEASURABLE:
            growth = math.log(last.seconds / max(earlier[-1].seconds, 1e-6)) / math.log(last.size / earlier[-1].size)
            power = min(max(growth, 1), 3)
        return last.seconds * (size / last.size) ** power

    def _together(self) -> Iterator[Step]:
        """All equal, where axes can be mixed up; all 1; and all past a block."""
        signature = self.signature
        dimensions = list(signature.sizes)
        if len(dimensions) < 2:
            return
        choices = {"all-1": [1] * len(dimensions), "all-equal": [4] * len(dimensions)}
        for start in (131, 67, 35, 19, 9):
            choices["all-large"] = [start + 2 * number for number in range(len(dimensions))]
            sizes = dict(zip(dimensions, choices["all-large"], strict=True))
            is_bearable = all(self._expected(name, size) <= SECONDS[self.profile] / 8 for name, size in sizes.items())
            if math.prod(sizes.values()) <= MOST_ELEMENTS[self.profile] and is_bearable:
                break
        for name, numbers in choices.items():
            sizes = dict(zip(dimensions, numbers, strict=True))
            if signature.allows(sizes) and signature.elements(sizes) <= MOST_ELEMENTS[self.profile]:
                yield Step("", sizes, name, hard=False, every_dtype=False)
