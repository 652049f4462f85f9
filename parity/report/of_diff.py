"""The report of a diff."""

from collections import Counter

import numpy as np

from ..runs.accept import told_as_stale
from ..runs.changes import BLOCKING, KINDS
from ..runs.diff import Diff
from ..runs.record import RIGHT, Result
from ..runs.sample import Place
from ..worker.outputs import VALUE
from . import commands
from .model import NEW_AND_FAILING, NOT_CHECKED, QUIET, Item, Report, by_place, cell_of, figure, new_matrix


def report(diff: Diff) -> Report:
    kinds = {check: "accepted" if each.accepted else each.kind for each in diff.findings for check in each.checks}
    kinds |= dict.fromkeys(_new_and_failing(diff), NEW_AND_FAILING)
    matrix = new_matrix()
    for check in diff.before | diff.after:
        matrix[cell_of(check)][kinds.get(check, "same")] += 1
    items = [
        Item(
            finding,
            _example(diff.before.get(finding.example), diff.after.get(finding.example)),
            commands.of_change(finding, diff),
        )
        for finding in diff.findings
    ]
    notes = diff.notes + [told_as_stale(each) for each in diff.stale]
    notes += commands.notes(diff.old, diff.new) if diff.blocking else []
    if diff.lasting:
        notes.append(f"{len(diff.lasting):,} checks fail on both sides, for reasons that the ledger does not know.")
    notes += [f"{name} differs, but no check that was compared uses it." for name in diff.unchecked]
    notes += [NOT_CHECKED] * (diff.status == 0)
    if diff.doubt:
        notes.insert(0, f"This cannot pass: {diff.doubt}.")
    counts = Counter(finding.kind for finding in diff.findings for _ in finding.checks)
    data = {
        "counts": {kind: counts[kind] for kind in KINDS},
        "compared": diff.compared,
        "stale": list(map(str, diff.stale)),
        "old": diff.old.environment,
        "new": diff.new.environment,
    }
    headline = f"{_verdict(diff)} · {_versions(diff)}"
    return Report(diff.status, headline, matrix, items, {"old": diff.old, "new": diff.new}, notes, data, BLOCKING)


def _new_and_failing(diff: Diff) -> list[str]:
    """Checks that only a newer loss-parity makes. They are no change of a framework, but must not look right."""
    gained = (check for finding in diff.findings if finding.kind == "gained" for check in finding.checks)
    return [check for check in gained if diff.after[check].verdict == "fails"]


def _verdict(diff: Diff) -> str:
    if not diff.complete:
        return "INCOMPLETE: a run was interrupted"
    if diff.status == 2:
        return f"INCONCLUSIVE: {diff.doubt}"
    if diff.new.environment.get("same_frameworks") and not diff.blocking:
        return "SAME FRAMEWORKS: no framework differs in the selected checks, so no upgrade was checked"
    told = Counter("accepted" if each.accepted else each.kind for each in diff.findings)
    findings = ", ".join(f"{told[kind]} {kind}" for kind in (*KINDS, "accepted") if told[kind] and kind not in QUIET)
    word = "FAIL" if diff.blocking else "PASS"
    outcome = f"findings: {findings}" if findings else "no change in behaviour"
    lasting = f", of which {len(diff.lasting):,} fail on both sides" * bool(diff.lasting)
    failing = len(_new_and_failing(diff))
    new = f"; {failing:,} checks that are new in loss-parity fail" if failing else ""
    return f"{word}: {outcome}; {diff.compared:,} checks compared{lasting}{new}"


def _versions(diff: Diff) -> str:
    old, new = diff.old.versions, diff.new.versions
    names = sorted(old | new, key=lambda name: (old.get(name) == new.get(name), name))
    pairs = ((name, old.get(name, "absent"), new.get(name, "absent")) for name in names)
    return ", ".join(f"{name} {before}" + f" → {after}" * (before != after) for name, before, after in pairs)


def _example(old: Result | None, new: Result | None) -> list[tuple[str, str]]:
    """Old, new and right, at one element that shows the change."""
    sides = {label: side for label, side in (("old", old), ("new", new)) if side}
    numbers = {label: by_place(side, side.sample) for label, side in sides.items()}
    wrong = next(
        (side for side in (new, old) if side and side.verdict not in RIGHT and (side.worst or side.expected)), None
    )
    element = wrong.worst.place if wrong and wrong.worst else _most_changed(list(numbers.values()))
    if old and new and element and _same_at(element, numbers):
        wrong, element = wrong and wrong._replace(worst=None), _most_changed(list(numbers.values()))
    facts = [("element", str(element))] if element else []
    for label, side in sides.items():
        unkept = f"{side.verdict} (the run does not keep this element)"
        if side.seen.error:
            text = f"raises {side.seen.error}" + (f" ({message})" if (message := _message(side)) else "")
        elif side.worst and side.worst.place == element:
            text = figure(side.worst.actual, side)
        else:
            text = figure(numbers[label][element], side) if element and element in numbers[label] else unkept
        if not side.seen.error and old and new and old.seen != new.seen and not (old.seen.error or new.seen.error):
            text += f", {side.seen.value.dtype} of shape {side.seen.value.shape} {' '.join(side.seen.faults)}"
        facts.append((label, text))
    if wrong and element:
        exact = by_place(wrong, {name: span.exact for name, span in wrong.expected.items()})
        right = wrong.worst.expected if wrong.worst else exact.get(element)
        facts += [("right", figure(right, wrong))] if right is not None else []
    elif rights := [label for label, side in sides.items() if side.verdict in RIGHT]:
        facts.append(("right", f"as {rights[0]}" if len(rights) == 1 else "each, by its own conventions"))
    return facts


def _same_at(element: Place, numbers: dict[str, dict[Place, float]]) -> bool:
    both = [side[element] for side in numbers.values() if element in side]
    return len(both) == 2 and np.array_equal(both[0], both[1], equal_nan=True)


def _message(result: Result) -> str:
    return result.problem.text.removeprefix(f"{result.seen.error}: ")[:160] if result.problem else ""


def _most_changed(sides: list[dict[Place, float]]) -> Place | None:
    """A value if one changed clearly, or else the element that changed most."""
    first, last = sides[0] or sides[-1], sides[-1] or sides[0]

    def change(element: Place) -> float:
        before, after = float(first[element]), float(last[element])
        if before == after or (before != before and after != after):
            return 0.0
        relative = abs(before - after) / max(abs(before), abs(after), 1e-3)
        return (1.0 if np.isnan(relative) else relative) * (100 if element.output == VALUE else 1)

    return max((element for element in first if element in last), key=change, default=None)
