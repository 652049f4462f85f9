"""Groups wrong answers into faults, by what is special about the inputs on which they show."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from ....runs.severity import Severity, rank, worst
from ....worker.outputs import is_derivative
from . import numbers
from .examiner import Verdict
from .marks import TARGETS
from .rating import CLEARLY
from .signature import Signature
from .trials import SIZES

MOST_SHRUNK = 6
_NUMERIC = ("numbers", "not finite")
_OF_NUMBERS = {numbers.LARGE, numbers.SMALL, numbers.SIGNED, numbers.INFINITE}


@dataclass(eq=False)
class Fault:
    topics: frozenset[str]  # what an input needs for it to show
    verdicts: list[Verdict]  # that need no more than these topics
    others: list[Verdict]  # that it explains too
    smallest: Verdict | None = None

    @property
    def every(self) -> list[Verdict]:
        return self.verdicts + self.others

    @property
    def severity(self) -> Severity:
        return worst(each.severity for each in self.every)

    @cached_property
    def symptoms(self) -> set[tuple[str, bool]]:
        return set(map(_symptom, self.verdicts))

    @property
    def example(self) -> Verdict:
        """The worst, and of those one that is clearly wrong, plain and small."""

        def order(verdict: Verdict) -> tuple[int, ...]:
            size = sum(each.size for each in verdict.trial.inputs.values())
            is_plain = verdict in self.verdicts
            return rank(verdict.severity), not is_plain, verdict.reading.usage < CLEARLY, not _symptom(verdict)[1], size

        return min(self.every, key=order)

    def explains(self, verdict: Verdict) -> bool:
        """A wrong value brings wrong gradients with it, but not the other way round."""
        kind, of_value = _symptom(verdict)
        return (kind, of_value) in self.symptoms or (kind, True) in self.symptoms

    def absorb(self, other: Fault) -> None:
        self.others += other.every


def _symptom(verdict: Verdict) -> tuple[str, bool]:
    """What went wrong, and whether a value did."""
    reading = verdict.reading
    kind = f"{reading.outcome.error} {reading.outcome.where}" if reading.kind == "raises" else reading.kind
    return kind, any(not is_derivative(name) for name in reading.wrong)


def _is_numeric(fault: Fault) -> bool:
    return fault.verdicts[0].reading.kind in _NUMERIC


def faults(
    wrong: Iterable[Verdict], signature: Signature, usual_dtype: str, shrink: Callable[[Verdict], Verdict]
) -> list[Fault]:
    """The worst first."""
    found: list[Fault] = []
    for topics, verdicts in _by_topics(wrong, usual_dtype).items():
        fresh: dict[str, Fault] = {}
        for verdict in verdicts:
            if known := next((each for each in found if _covers(each, topics, verdict)), None):
                known.others.append(verdict)
            else:
                key = "numeric" if verdict.reading.kind in _NUMERIC else _symptom(verdict)[0]
                fresh.setdefault(key, Fault(topics, [], [])).verdicts.append(verdict)
        found += fresh.values()
    found = _merged(found, _are_one)
    found.sort(key=lambda fault: (rank(fault.severity), len(fault.topics), -len(fault.every)))
    for fault in found[:MOST_SHRUNK]:
        fault.smallest = shrink(fault.example)
    return _merged(found, lambda fault, other: _is_chance(other, signature) and _is_shown_by_numbers(fault, other))


def _by_topics(wrong: Iterable[Verdict], usual_dtype: str) -> dict[frozenset[str], list[Verdict]]:
    """The fewest topics first."""
    groups: dict[frozenset[str], list[Verdict]] = {}
    for each in wrong:
        topics = each.trial.topics_of(each.way) - {usual_dtype}
        groups.setdefault(topics, []).append(each)
    return dict(sorted(groups.items(), key=lambda group: len(group[0])))


def _covers(fault: Fault, topics: frozenset[str], verdict: Verdict) -> bool:
    if verdict.reading.kind not in _NUMERIC:  # one line that raises, or one write, is one fault on any input
        return fault.explains(verdict)
    is_special_case = bool(fault.topics) and _is_numeric(fault)
    return fault.topics <= topics and (fault.explains(verdict) or is_special_case)


def _are_one(fault: Fault, other: Fault) -> bool:
    """Two kinds of hard numbers that go wrong in just the same way."""
    return bool(fault.topics and fault.topics | other.topics <= _OF_NUMBERS) and other.symptoms <= fault.symptoms


def _is_chance(fault: Fault, signature: Signature) -> bool:
    """Whether it needs no size: larger inputs only had more numbers to show it, or larger sums."""
    smallest = fault.smallest or fault.example
    is_small = all(size <= signature.sizes[name] for name, size in smallest.trial.sizes.items())
    return SIZES in fault.topics and (is_small or smallest.reading.kind == "not finite")


def _is_shown_by_numbers(fault: Fault, other: Fault) -> bool:
    return bool(fault.topics & {*_OF_NUMBERS, TARGETS}) and all(map(fault.explains, other.verdicts))


def _merged(found: list[Fault], absorbs: Callable[[Fault, Fault], bool]) -> list[Fault]:
    kept = list(found)
    for other in reversed(found):
        if fault := next((each for each in kept if each is not other and absorbs(each, other)), None):
            fault.absorb(other)
            kept.remove(other)
    return kept
