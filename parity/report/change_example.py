"""The example of a change: old, new and right, at a place where the two sides differ."""

import math
from collections.abc import Mapping

from ..runs.record import RIGHT, WRONG, Result
from ..runs.sample import Place
from ..worker.outputs import VALUE
from .model import by_place, figure

Facts = list[tuple[str, str]]
Sides = Mapping[str, Result]  # by label
ROUNDING = 1e-5  # a relative change that the value must pass to be shown ahead of a greater one elsewhere


def facts(old: Result | None, new: Result | None) -> Facts:
    sides = {label: side for label, side in (("old", old), ("new", new)) if side}
    numbers = {label: _kept(side) for label, side in sides.items()}
    element = _element(sides, numbers)
    texts = {label: _number(side, numbers[label], element) for label, side in sides.items()} if element else {}
    if element and old and new and texts["old"] == texts["new"]:  # neighbours in float32 need nine digits
        texts = {label: f"{numbers[label][element]:.9g}" for label in sides}
    told = [("element", str(element))] if element else []
    for label, side in sides.items():
        other = new if label == "old" else old
        words = [_exception(side) or texts.get(label, ""), *(_unlike(side, other, bool(element)) if other else ())]
        told.append((label, ", ".join(filter(None, words)) or _standing(side)))
    return told + _right(sides, element)


def _kept(result: Result) -> dict[Place, float]:
    """Its sample, and its worst element."""
    numbers = by_place(result, result.sample) if result.seen.types else {}
    return numbers | ({result.worst.place: result.worst.actual} if result.worst else {})


def _element(sides: Sides, numbers: Mapping[str, dict[Place, float]]) -> Place | None:
    """The worst element of a wrong side, unless the two sides differ far more elsewhere."""
    worsts = [side.worst.place for side in reversed(list(sides.values())) if side.worst and side.verdict in WRONG]
    answers = [each for each in numbers.values() if each]
    if len(answers) < 2:
        return next(iter([*worsts, *(place for each in answers for place in each)]), None)
    before, after = answers
    moves = {place: _move(before[place], after[place]) for place in before if place in after}
    most = max(moves.values(), default=0)
    if any(side.verdict in RIGHT for side in sides.values()) and worsts and most < ROUNDING and worsts[0] not in moves:
        return worsts[0]  # the sample misses it, but the other side is known to be right there
    if not most or (most < ROUNDING and _differ_in_totals(sides)):
        return None
    clear = [place for place in moves if moves[place] >= most / 100]
    values = sorted((place for place in clear if place.output == VALUE), key=lambda place: -moves[place])
    return next(iter([*(place for place in worsts if place in clear), *values]), max(moves, key=moves.__getitem__))


def _move(before: float, after: float) -> float:
    """Relative, and at most 2."""
    if before == after or (math.isnan(before) and math.isnan(after)):
        return 0.0
    if not (math.isfinite(before) and math.isfinite(after)):
        return 2.0
    return min(abs(before - after) / max(abs(before), abs(after), 1e-3), 2.0)


def _differ_in_totals(sides: Sides) -> bool:
    return bool(_totals(sides["old"], sides["new"]))


def _number(side: Result, numbers: Mapping[Place, float], element: Place) -> str:
    if element in numbers:
        return figure(numbers[element], side)
    return f"{_standing(side)} (the run does not keep this element)"


def _standing(side: Result) -> str:
    return "right" if side.verdict in RIGHT else "wrong" if side.verdict in WRONG else "numbers"


def _exception(side: Result) -> str:
    if not (error := side.seen.error):
        return ""
    message = side.problem.text.removeprefix(f"{error}: ")[:160] if side.problem else ""
    return f"raises {error}" + f" ({message})" * bool(message)


def _unlike(side: Result, other: Result, has_element: bool) -> list[str]:
    """What sets it apart from the other side, but for single numbers."""
    told = [side.context] * (side.context != other.context)
    if side.seen.error or other.seen.error:
        return told
    types = side.seen.types
    if name := next((name for name in types if types[name] != other.seen.types.get(name, types[name])), None):
        shape = f" of shape {types[name].shape}" * (types[name].shape != other.seen.types[name].shape)
        told.append(f"a {types[name].dtype} {name}{shape}")
    told += [fault for fault in side.seen.faults if fault not in other.seen.faults]
    told += [side.problem.text] if side.problem and side.problem_kind in ("device", "bias", "cpu_gap") else []
    return told if has_element or any(told) else _totals(side, other)


def _totals(side: Result, other: Result) -> list[str]:
    """Of the elements that the sample leaves out."""
    if not (side.totals and other.totals):
        return []
    if (counts := side.totals.nonfinite) != other.totals.nonfinite:
        return [f"{counts.nan:,} NaN, {counts.plus_inf:,} inf and {counts.minus_inf:,} -inf elements"]
    for name, sums in side.totals.sums.items():
        if others := other.totals.sums.get(name):
            if _move(sums.magnitude, others.magnitude) > 1e-3:
                return [f"the magnitudes of its {name} sum to {sums.magnitude:g}"]
            if max(abs(a - b) for a, b in zip(sums.signed, others.signed, strict=True)) > 1e-3 * sums.length:
                return [f"weighted sums of its {name} are {sums.signed[0]:g} and {sums.signed[1]:g}"]
    return []


def _right(sides: Sides, element: Place | None) -> Facts:
    for side in reversed(list(sides.values())) if element else ():
        exact = by_place(side, {name: span.exact for name, span in side.expected.items()})
        exact |= {side.worst.place: side.worst.expected} if side.worst else {}
        if element in exact:
            is_wide = any(each.seen.value.dtype == "float64" for each in sides.values())
            return [("right", f"{exact[element]:.{17 if is_wide else 8}g}")]
    rights = [label for label, side in sides.items() if side.verdict in RIGHT]
    return [("right", f"as {rights[0]}" if len(rights) == 1 else "each, by its own conventions")] if rights else []
