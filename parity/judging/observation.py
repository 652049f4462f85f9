"""An outcome, to be held against expectations."""

import zlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..model.formats import Array
from ..oracles.blocks import WHOLE
from ..oracles.comparison import passes, usage
from ..oracles.expectation import ArrayType, Expectation, Span
from ..runs.record import CLEARLY, Problem, Seen, Worst
from ..runs.sample import Place, sampled
from ..runs.totals import Totals, totals_of
from ..worker.outputs import VALUE
from ..worker.wire import Outcome


class Piece(NamedTuple):
    """What was seen of a span."""

    actual: Array
    span: Span


class Errors(NamedTuple):
    usage: float  # the largest error over budget
    relative: float = 0.0  # the value's largest


class Examination(NamedTuple):
    """Of a wrong answer."""

    usage: float
    worst: Worst | None
    wrong: tuple[str, ...]  # the outputs that are clearly wrong
    expected: dict[str, Span]  # for the elements of the sample


class Observation:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome
        self.outputs: dict[str, Array] = {name: each.array.ravel() for name, each in outcome.outputs.items()}
        types = {name: ArrayType(each.array.shape, each.dtype) for name, each in outcome.outputs.items()}
        self.seen = Seen(outcome.error, types, outcome.modified, outcome.unrepeatable)

    def in_context(self, context: str) -> Observation:
        """What the call gave there. One that takes no gradients is judged with this one's."""
        if (other := self.outcome.departures.get(context)) is None:
            return self
        return Observation(other if other.error else other._replace(outputs=self.outcome.outputs | other.outputs))

    def has_sizes_of(self, expectation: Expectation) -> bool:
        """Whether its numbers can be held against these, whatever their shapes and dtypes."""
        sizes = {name: array.size for name, array in self.outputs.items()}
        return sizes == {name: each.size for name, each in expectation.types.items()}

    def elements(self, span: Span) -> Array:
        return self.outputs[span.output][span.start : span.stop]

    def pieces(self, expectation: Expectation) -> Iterator[Piece]:
        return (Piece(self.elements(span), span) for span in expectation.spans)

    @property
    def digest(self) -> int:
        """Of all outputs in turn, in the widest of their types."""
        digest, arrays = 0, self.outputs.values()
        widest = np.result_type(*arrays) if arrays else None
        for array in arrays:
            for start in range(0, array.size, WHOLE):
                digest = zlib.crc32(array[start : start + WHOLE].astype(widest, copy=False).data, digest)
        return digest

    @cached_property
    def _kept(self) -> dict[str, Array]:
        return sampled(self.seen.types)

    @property
    def sample(self) -> dict[str, Array]:
        return {name: array[self._kept[name]] for name, array in self.outputs.items()}

    @property
    def totals(self) -> Totals | None:
        """None if the sample holds every element."""
        is_whole = all(array.size == self._kept[name].size for name, array in self.outputs.items())
        return None if is_whole else totals_of(self.outputs)

    def misfit(self, expectation: Expectation) -> Problem | None:
        """How it departs from the expectation in anything but its numbers."""
        error, raises = self.seen.error, expectation.raises
        if error:
            is_expected = raises and raises.matches(error, self.outcome.message)
            return None if is_expected else Problem("exception", f"{error}: {self.outcome.message}")
        if raises:
            return Problem("no_exception", f"should raise {raises.types}")
        if self.seen.types == expectation.types:
            return None
        problems = []
        for name, wanted in expectation.types.items():
            seen = self.seen.types[name]
            if seen.shape != wanted.shape:
                problems.append(Problem("shape", f"{name} shape is {seen.shape}, not {wanted.shape}", name))
            if seen.dtype != wanted.dtype:
                problems.append(Problem("dtype", f"{name} dtype is {seen.dtype}, not {wanted.dtype}", name))
        return Problem(problems[0].kind, "; ".join(each.text for each in problems), problems[0].output)

    def fits(self, expectation: Expectation) -> bool:
        if self.misfit(expectation):
            return False
        return bool(self.seen.error) or all(passes(self.elements(span), span) for span in expectation.spans)

    @np.errstate(all="ignore")
    def errors(self, expectation: Expectation) -> Errors:
        if self.misfit(expectation):
            return Errors(np.inf)
        used = relative = 0.0
        for span in () if self.seen.error else expectation.spans:
            actual = self.elements(span)
            used = float(np.maximum.reduce(usage(actual, span), initial=used))
            if span.output == VALUE:
                apart = np.abs(actual / span.exact - 1)
                relative = np.maximum.reduce(apart, initial=relative, where=apart < np.inf)
        return Errors(used, float(relative))

    def examined(self, pieces: Iterable[Piece]) -> Examination:
        most, worst, wrong = 0.0, None, set()
        expected = {
            name: Span(name, np.empty(kept.size), np.empty(kept.size), np.empty(kept.size, np.uint8))
            for name, kept in self._kept.items()
        }
        for piece in pieces:
            span, kept = piece.span, self._kept[piece.span.output]
            inside = (kept >= span.start) & (kept < span.stop)
            part, whole = span.at(kept[inside] - span.start), expected[span.output]
            whole.exact[inside], whole.budget[inside], whole.fragile[inside] = part.exact, part.budget, part.fragile
            used = usage(piece.actual, span)
            if (largest := float(used.max(initial=0))) > CLEARLY:
                wrong.add(span.output)
            if largest > most:
                most, index = largest, int(used.argmax())
                place = Place.of(span.output, span.start + index, self.seen.types[span.output].shape)
                worst = Worst(place, float(span.exact[index]), float(piece.actual[index]), float(span.budget[index]))
        return Examination(most, worst, tuple(sorted(wrong)), expected)
