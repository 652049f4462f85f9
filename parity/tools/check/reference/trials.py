"""The inputs on which a function is tried, and the ways in which it is called on them."""

import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import NamedTuple

from ....adapters.contexts import CONTEXTS
from ....model.formats import FORMATS, Array
from ....runs.severity import Severity, rank
from ....worker.storage import CONTIGUOUS, LAYOUTS
from ....worker.wire import UPSTREAM
from . import marks, numbers
from .drafts import Draft
from .numbers import Change, Numbers
from .sides import UNEVEN, Call, Setting
from .signature import Signature, Sizes

EXAMPLE, ORDINARY, OPTIONS = "example", "ordinary", "options"  # families
WITH = "with "  # begins the topic of a setting
SIZES, STRIDES, UPSTREAMS, NO_GRADIENTS = "some sizes", "strides", "some upstream gradients", "no gradients"  # topics
ONE_GRADIENT, FROZEN = "one-gradient", "frozen inputs"  # a context, and its topic
MOST_THAWED = 4
VALUE_ONLY = ("no-gradient", "no_grad", "inference_mode", "eval")  # contexts
_PATTERNS = {"zero": [0.0], "some-zero": [0.0, 1.0, 1.0], "negative": [-2.0, -0.5], "loss-scale": [1024.0]}
# All have one length, so that one compiled program serves them.
_UPSTREAMS = {name: tuple(islice(cycle(pattern), len(UNEVEN))) for name, pattern in _PATTERNS.items()}
ONES = (1.0,) * len(UNEVEN)
LARGEST = 1 << 22  # elements of an input, since each nudge keeps its gradient in float64
_ANYTHING = frozenset((EXAMPLE, marks.PADDING, marks.TARGETS, numbers.LARGE, numbers.SMALL, SIZES))
_AT_LARGE_SIZES = ("rising", "spiked-last", "scaled-10")


class Way(NamedTuple):
    """Of calling the function. The right answer is the same in all."""

    memory: str = CONTIGUOUS
    context: str = ""
    only: str = ""  # the one input that requires a gradient, while the others are frozen

    @property
    def name(self) -> str:
        return f"{ONE_GRADIENT}:{self.only}" if self.only else self.context or self.memory * (self.memory != CONTIGUOUS)

    @property
    def topics(self) -> frozenset[str]:
        if self.only:
            return frozenset([FROZEN])
        if self.context:
            return frozenset([NO_GRADIENTS if self.context in VALUE_ONLY[:3] else self.context])
        return frozenset([STRIDES] if self.name else [])


USUAL = Way()


@dataclass(frozen=True, eq=False)
class Trial:
    family: str
    variant: str
    dtype: str
    sizes: Sizes
    inputs: Mapping[str, Array]  # which the dtype represents exactly
    topics: frozenset[str] = frozenset()  # all that is not ordinary about it
    severity: Severity = "high"  # of a fault that shows here
    ordinary: bool = True  # whether its continuous inputs are
    aligned: bool = False  # an input's rows share a large part, which its product with another would magnify
    setting: Setting = ()
    upstream: tuple[float, ...] = UNEVEN
    ways: tuple[Way, ...] = (USUAL,)

    def call(self, signature: Signature, way: Way = USUAL) -> Call:
        return Call(
            self.inputs,
            signature.dtypes(self.dtype),
            (way.only,) if way.only else signature.gradients,
            self.upstream,
            way.memory,
            way.context,
            timed=SIZES in self.topics,
            lot=zlib.crc32(f"{self.family} {self.variant}".encode()),
            setting=self.setting,
        )

    def topics_of(self, way: Way) -> frozenset[str]:
        """Any dtype but float32 is one too."""
        return self.topics | way.topics | ({self.dtype} - {"float32"})

    def name(self, way: Way) -> str:
        """As it stands in a check's id."""
        return re.sub(r"[/,\s]+", "_", "+".join(filter(None, (self.variant, way.name))))


@dataclass(frozen=True)
class Maker:
    """Makes the trials of one dtype."""

    signature: Signature
    dtype: str
    seed: int
    constants: Sequence[float]  # in the code of either side
    ways: Sequence[Way]

    def drawn(self, family: str, variant: str, *changes: Change, sizes: Sizes | None = None, draw: str = "0") -> Trial:
        """Trials with the same `draw` and sizes start from the same numbers."""
        draft = Draft(self.signature, sizes or self.signature.sizes, f"{self.seed} {draw}")
        for change in changes:
            change(draft)
        inputs = self.signature.rounded(draft.inputs, self.dtype)
        severity: Severity = "low" if self.signature.has_one_class(draft.sizes) else "high"
        return Trial(family, variant, self.dtype, draft.sizes, inputs, severity=severity)

    def ordinary(self, draws: range) -> list[Trial]:
        return [self.drawn(ORDINARY, f"draw-{number}", draw=str(number)) for number in draws]

    def padded(self) -> Trial:
        trial = self.drawn("padded-uneven", "called", self._pad)
        return replace(trial, topics=frozenset([marks.PADDING]))

    def example(self) -> Iterator[Trial]:
        signature = self.signature
        if signature.elements(signature.example_sizes) > LARGEST:
            return
        inputs = signature.rounded({each.name: each.example for each in signature.inputs}, self.dtype)
        trial = Trial(EXAMPLE, "given", self.dtype, signature.example_sizes, inputs, _ANYTHING, ordinary=False)
        is_small = signature.elements(trial.sizes) <= 1 << 16
        yield from self._in_every_way(trial) if is_small else [trial]

    def at_usual_sizes(self, draws: int) -> Iterator[Trial]:
        first, *others = self.ordinary(range(draws))
        yield from self._in_every_way(first)
        yield from others
        if is_paddable := bool(marks.paddable(self.signature)):
            yield from self._in_every_way(self.padded())
        for each in marks.hard_marks(self.signature):
            yield replace(self.drawn(each.family, each.variant, each.change), topics=frozenset([each.topic]))
        for hard in numbers.hard_numbers(self.signature, self.constants):
            if FORMATS[self.dtype].half and hard.family == f"offset+{numbers.FAR}":
                continue
            yield self._hard(hard, hard.variant)
            if hard.jointly and is_paddable:
                yield _also(self._hard(hard, "padded", self._pad), marks.PADDING)

    def with_setting(self, setting: Setting) -> Iterator[Trial]:
        told = ", ".join(f"{name}={value!r}" for name, value in setting)
        for trial in (*self.ordinary(range(2)), *[self.padded()] * bool(marks.paddable(self.signature))):
            yield _also(replace(trial, family=OPTIONS, variant=f"{told}+{trial.variant}", setting=setting), WITH + told)

    def at(self, sizes: Sizes, name: str, hard: bool) -> Iterator[Trial]:
        """`hard` adds padding and hard numbers."""
        at_both_ends = partial(marks.at_both_ends, self.constants)
        plain = self.drawn(f"size-{name}", "plain", at_both_ends, sizes=sizes)
        yield _also(plain, SIZES)
        for each in numbers.hard_numbers(self.signature, ()) if hard else ():
            if each.jointly and each.family in _AT_LARGE_SIZES:
                trial = self._hard(each, each.family, at_both_ends, sizes=sizes)
                yield _also(replace(trial, family=plain.family), SIZES)
        for pattern in ("uneven", "first-half") if hard and marks.paddable(self.signature) else ():
            trial = self.drawn(plain.family, f"padded-{pattern}", marks.padding(self.signature, pattern), sizes=sizes)
            yield _also(trial, SIZES, marks.PADDING)

    def _pad(self, draft: Draft) -> None:
        marks.padding(self.signature, "uneven")(draft)

    def _hard(self, hard: Numbers, variant: str, *changes: Change, sizes: Sizes | None = None) -> Trial:
        trial = self.drawn(hard.family, variant, *changes, hard.change, sizes=sizes, draw=hard.family + variant)
        severity = max(trial.severity, hard.severity, key=rank)
        return replace(trial, topics=frozenset(hard.topics), severity=severity, ordinary=False, aligned=hard.aligned)

    def _in_every_way(self, trial: Trial) -> Iterator[Trial]:
        """`loss.backward()` on a sum or mean of the result gives an upstream gradient of 1 that is expanded."""
        expanded = [way for way in self.ways if way.memory == f"expanded:{UPSTREAM}"]
        yield replace(trial, ways=(USUAL, *(way for way in self.ways if way not in expanded)))
        yield replace(trial, variant=f"{trial.variant}+upstream-one", upstream=ONES, ways=(USUAL, *expanded))
        for name, upstream in _UPSTREAMS.items() if self.signature.gradients else ():
            yield _also(replace(trial, variant=f"{trial.variant}+upstream-{name}", upstream=upstream), UPSTREAMS)


def _also(trial: Trial, *topics: str) -> Trial:
    return replace(trial, topics=trial.topics | set(topics))


def ways(signature: Signature, framework: str) -> Iterator[Way]:
    """Each layout on each input alone and on all at once, and each context."""
    ranks = {each.name: len(each.axes) for each in signature.inputs if not each.parameter}
    for layout, fewest in LAYOUTS.items() if framework in ("torch", "numpy") else ():
        names = [name for name, rank in ranks.items() if rank >= fewest and layout != "expanded"]
        yield from (Way(f"{layout}:{name}") for name in names)
        if fewest <= max(ranks.values(), default=0):
            yield from [Way(layout)] * (len(names) > 1) + [Way(f"{layout}:{UPSTREAM}")] * (framework == "torch")
    yield from (Way(context=name) for name, context in CONTEXTS.items() if framework in context.backends)
    if framework == "torch" and len(signature.gradients) > 1:
        yield from (Way(only=name) for name in signature.gradients[:MOST_THAWED])
