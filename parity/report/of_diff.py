"""The report of a diff."""

from collections import Counter
from itertools import chain

from ..runs.accept import told_as_stale
from ..runs.changes import BLOCKING, KINDS
from ..runs.diff import Diff
from ..runs.findings import Finding
from . import change_example, commands
from .model import LESS_ACCURATE, NEW_AND_FAILING, NOT_CHECKED, QUIET, TOLERATED, Item, Report, cell_of, new_matrix


def report(diff: Diff) -> Report:
    kinds = {check: _in_matrix(each, check, diff) for each in diff.findings for check in each.checks}
    kinds |= dict.fromkeys(_new_and_failing(diff), NEW_AND_FAILING)
    matrix = new_matrix()
    for check in chain(diff.before, (check for check in diff.after if check not in diff.before)):
        matrix[cell_of(check)][kinds.get(check, "same")] += 1
    items = [
        Item(
            finding,
            change_example.facts(diff.before.get(finding.example), diff.after.get(finding.example)),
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
    counts = Counter(finding.kind_of(check) for finding in diff.findings for check in finding.checks)
    data = {
        "counts": {kind: counts[kind] for kind in KINDS},
        "compared": diff.compared,
        "fail_on": diff.fail_on,
        "stale": list(map(str, diff.stale)),
        "old": diff.old.environment,
        "new": diff.new.environment,
    }
    headline = f"{_verdict(diff)} · {_versions(diff)}"
    runs = {"old": diff.old, "new": diff.new}
    blocking = (*BLOCKING, LESS_ACCURATE)
    return Report(diff.status, headline, matrix, items, runs, notes, data, blocking, diff.fail_on, kinds)


def _in_matrix(finding: Finding, check: str, diff: Diff) -> str:
    kind = finding.kind_of(check)
    if kind == "fixed" or not finding.can_block:
        return kind
    if finding.accepted:
        return "accepted"
    if kind == "drifted":
        return LESS_ACCURATE if finding.blocks_at(diff.fail_on) else kind
    return kind if finding.blocks_at(diff.fail_on) else TOLERATED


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
    told = Counter(_standing(each, diff) for each in diff.findings)
    words = (*(kind for kind in KINDS if kind not in QUIET), LESS_ACCURATE, f"below {diff.fail_on}", "accepted")
    findings = ", ".join(f"{told[word]} {word}" for word in words if told[word])
    word = "FAIL" if diff.blocking else "PASS"
    outcome = f"findings: {findings}" if findings else "no change in behaviour"
    lasting = f", of which {len(diff.lasting):,} fail on both sides" * bool(diff.lasting)
    failing = len(_new_and_failing(diff))
    new = f"; {failing:,} checks that are new in loss-parity fail" if failing else ""
    return f"{word}: {outcome}; {diff.compared:,} checks compared{lasting}{new}"


def _standing(finding: Finding, diff: Diff) -> str:
    if finding.accepted:
        return "accepted"
    if finding.blocks_at(diff.fail_on):
        return LESS_ACCURATE if finding.kind == "drifted" else finding.kind
    return f"below {diff.fail_on}" if finding.kind in BLOCKING else finding.kind


def _versions(diff: Diff) -> str:
    old, new = diff.old.versions, diff.new.versions
    names = sorted(old | new, key=lambda name: (old.get(name) == new.get(name), name))
    pairs = ((name, old.get(name, "absent"), new.get(name, "absent")) for name in names)
    return ", ".join(f"{name} {before}" + f" → {after}" * (before != after) for name, before, after in pairs)
