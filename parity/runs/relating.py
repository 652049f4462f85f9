"""Which changed checks have one cause, across kinds, losses and implementations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from ..adapters import ADAPTERS
from ..worker.outputs import VALUE
from ..worker.wire import BREAKDOWNS
from .changes import BLOCKING, Change, Rating
from .record import WRONG, Result
from .severity import rank
from .traits import Group, Population

Results = Mapping[str, Result]
WORDS = 8  # of an exception's message tell it from another; what follows is mostly about the input
MANY_LOSSES = 4  # that go wrong alike on all inputs are taken to share code
_PARTICULARS = re.compile(r"\b(b?float|u?int)\d+\b|\b(Half|BFloat16|Float|Double)\b|[\[(][-\d, ]*[\])]|-?\d[\w.+-]*")


class Sign(NamedTuple):
    """What checks must share to be in one finding."""

    what: str
    is_enough: bool  # if not, they must also be alike in where and how they go wrong
    entry: str = ""  # the ledger's name for the cause


class Effect(NamedTuple):
    """How most checks of a group go wrong."""

    outputs: str
    excess: float | None  # the share by which the loss is too large, if that is steady

    def is_like(self, other: Effect) -> bool:
        if self.excess is None or other.excess is None:
            return self == other
        return self.outputs == other.outputs and abs(self.excess - other.excess) <= abs(self.excess) / 4


def signs(ratings: Sequence[tuple[str, Rating]], before: Results, after: Results) -> Iterator[Sign]:
    """One for each check. Of several entries of the ledger, it gets that which does most harm alone."""
    alone = defaultdict(list)
    for _, each in ratings:
        if len(each.change.catalogued) == 1:
            alone[each.change.catalogued[0]].append(rank(each.severity))
    counts = Counter(name for _, each in ratings for name in each.change.catalogued)
    harm = {name: (min(ranks), median(ranks)) for name, ranks in alone.items()}  # at worst, and usually
    blocking = {name for _, each in ratings if each.change.kind in BLOCKING for name in each.change.catalogued}
    for check, rating in ratings:
        old, new = before.get(check), after.get(check)
        if names := rating.change.catalogued or _lasting_defects(rating.change, old, new, blocking):
            name = min(names, key=lambda name: (harm.get(name, (0, 0)), -counts[name]))
            yield Sign(name, True, name)
        else:
            yield _of_unknown_cause(rating.change, old, new)


def _lasting_defects(change: Change, old: Result | None, new: Result | None, blocking: set[str]) -> tuple[str, ...]:
    """Other numbers under a defect that both sides have go with that defect, if it has spread elsewhere."""
    if change.kind not in BLOCKING or not (old and new and old.verdict == new.verdict == "known_defect"):
        return ()
    return new.defects if blocking.issuperset(new.defects) else ()


def _of_unknown_cause(change: Change, old: Result | None, new: Result | None) -> Sign:
    if change.kind not in ("fails", "regressed", "changed", "fixed"):
        return Sign(f"{change.kind}: {change.cause}", True)
    if new and _has_message(new):
        return Sign(f"raises {_wording(new)}", True)
    if old and _has_message(old) and new and new.verdict != "fails":
        return Sign(f"raised {_wording(old)}", True)
    return Sign(f"{change.kind}: {change.cause}", change.specific)


def _has_message(result: Result) -> bool:
    return bool(result.seen.error and result.seen.error not in BREAKDOWNS and result.problem)


def _wording(result: Result) -> str:
    """An exception, without the numbers, shapes and dtypes of its input."""
    error = result.seen.error
    message = result.problem.text.removeprefix(f"{error}: ") if result.problem else ""
    return " ".join([error, result.context, *_PARTICULARS.sub("", message).split()[:WORDS]])


def related(checks: Sequence[str], population: Population, before: Results, after: Results) -> list[Group]:
    """Splits each implementation's loss by traits, and joins the parts that look like one fault."""
    by_loss = defaultdict(list)
    for check in checks:
        by_loss[tuple(check.split("/", 2)[:2])].append(check)
    parts = [
        _Part(group, _effect(group, before, after)) for each in by_loss.values() for group in population.describe(each)
    ]
    everywhere = {_loss(part.group) for part in parts if not part.group.traits}
    joined: list[_Part] = []
    for part in sorted(parts, key=lambda part: -len(part.group.checks)):
        for place, other in enumerate(joined):
            if whole := _joined(other, part, population, len(everywhere) >= MANY_LOSSES):
                joined[place] = _Part(whole, other.effect)
                break
        else:
            joined.append(part)
    return [part.group for part in joined]


class _Part(NamedTuple):
    group: Group
    effect: Effect


def _joined(one: _Part, other: _Part, population: Population, is_widespread: bool) -> Group | None:
    if not one.effect.is_like(other.effect) or _packages(one.group).isdisjoint(_packages(other.group)):
        return None
    whole = population.union(one.group, other.group)
    if whole is None:
        return None
    on_other_backends = _cases(one.group) & _cases(other.group)
    return whole if whole.traits or on_other_backends or is_widespread or one.effect.excess is not None else None


def _loss(group: Group) -> str:
    return group.checks[0].split("/")[1]


def _cases(group: Group) -> set[str]:
    return {check.partition("/")[2] for check in group.checks}


def _packages(group: Group) -> set[str]:
    """Implementations can share a fault only if they share code."""
    names = {check.partition("/")[0] for check in group.checks}
    return names | {module for name in names & ADAPTERS.keys() for module in ADAPTERS[name].modules.values()}


def _effect(group: Group, before: Results, after: Results) -> Effect:
    sides = ((after.get(check), before.get(check)) for check in group.checks)
    wrong = [next((side for side in both if side and side.verdict in WRONG), None) for both in sides]
    judged = [result for result in wrong if result and VALUE in result.expected]
    if not judged:
        return Effect("", None)
    ((outputs, _),) = Counter(map(_wrong_outputs, judged)).most_common(1)
    excesses = [excess for result in judged if (excess := _excess(result)) is not None]
    usual = median(excesses) if excesses else 0.0
    is_steady = 2 * sum(abs(excess - usual) < abs(usual) / 4 for excess in excesses) > len(judged)
    return Effect(outputs, usual if is_steady and outputs == VALUE else None)


def _wrong_outputs(result: Result) -> str:
    if result.worst and not np.isfinite(result.worst.actual):
        return "not finite"
    return "gradients" if result.wrong and VALUE not in result.wrong else VALUE


@np.errstate(all="ignore")
def _excess(result: Result) -> float | None:
    """Of the largest right loss."""
    exact = result.expected[VALUE].exact
    if not exact.size:
        return None
    largest = np.argmax(np.abs(np.nan_to_num(exact, posinf=0, neginf=0)))
    excess = float(result.sample[VALUE][largest] / exact[largest] - 1)
    return excess if np.isfinite(excess) else None
