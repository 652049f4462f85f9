"""What every format shows."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ledger.cause import Cause
from ..model.case import Check
from ..model.formats import Array
from ..runs.changes import QUIET as QUIET
from ..runs.findings import Finding
from ..runs.record import Result, Run
from ..runs.sample import Place, sampled
from ..runs.severity import USUAL_BAR, Severity

NEW_AND_FAILING = "new and failing"  # in the matrix of a diff
TOLERATED = "tolerated"  # in the matrix, a check of a finding that is below the severity that blocks
LESS_ACCURATE = "less accurate"  # in the matrix of a diff in which that blocks
NOT_CHECKED = "Not checked: targets that broadcast, further derivatives outside float32, and training loops on a GPU."


class Cell(NamedTuple):
    implementation: str
    loss: str
    device: str


class Column(NamedTuple):
    implementation: str
    device: str


class Mark(NamedTuple):
    """What a cell of the matrix shows. The text alone tells it all."""

    tone: Literal["bad", "note", "good", "none"]
    text: str


class Item(NamedTuple):
    finding: Finding
    example: list[tuple[str, str]]  # labelled facts
    commands: dict[str, str]  # by label
    test: str = ""  # lines of Python that fail for as long as the fault is there


@dataclass
class Report:
    status: int
    headline: str
    matrix: dict[Cell, Counter[str]]  # checks by verdict or by kind of change
    items: list[Item]
    runs: dict[str, Run]  # by label
    notes: list[str]
    data: dict[str, Any] = field(default_factory=dict)  # what only the JSON has
    blocking: tuple[str, ...] = ("fails",)  # the words of the matrix for checks that block
    fail_on: Severity = USUAL_BAR  # the least that blocks
    # By check, its word in the matrix. For one that is not here, that is its verdict, or "same" in a diff.
    statuses: dict[str, str] = field(default_factory=dict)

    @property
    def losses(self) -> list[str]:
        return sorted({cell.loss for cell in self.matrix})

    @property
    def losses_blocking_first(self) -> list[str]:
        blocked = {cell.loss for cell, counts in self.matrix.items() if any(counts[kind] for kind in self.blocking)}
        return sorted(self.losses, key=lambda loss: loss not in blocked)

    @property
    def columns(self) -> list[Column]:
        """A GPU on which nothing ran is left to the notes."""
        ran = {cell.device for cell, counts in self.matrix.items() if counts.keys() - {"not_run", "unsupported"}}
        return sorted(
            {Column(cell.implementation, cell.device) for cell in self.matrix if cell.device in ran or not ran}
        )

    @property
    def totals(self) -> Counter[str]:
        return sum(self.matrix.values(), Counter())

    def blocks(self, item: Item) -> bool:
        return item.finding.blocks_at(self.fail_on)

    def cell(self, loss: str, column: Column) -> Mark:
        counts = self.matrix.get(Cell(column.implementation, loss, column.device), Counter())
        if bad := [f"{counts[kind]:,} {kind}" for kind in self.blocking if counts[kind]]:
            return Mark("bad", "✗ " + ", ".join(bad))
        if told := [
            f"{counts[kind]:,} {kind}"
            for kind in (NEW_AND_FAILING, "accepted", TOLERATED, "fixed", "not_comparable")
            if counts[kind]
        ]:
            return Mark("note", ", ".join(told))
        if not (ran := counts.total() - counts["unsupported"] - counts["not_run"] - counts["recorded"]):
            return Mark("none", "not run" if counts["not_run"] else "-")
        known = counts["known_defect"] + counts["inherited"]
        return Mark("note", f"✓ {ran - known:,} ({known:,})") if known else Mark("good", f"✓ {ran:,}")


def new_matrix() -> dict[Cell, Counter[str]]:
    return defaultdict(Counter)


def cell_of(check: str) -> Cell:
    parsed = Check.from_id(check)
    return Cell(parsed.implementation, parsed.spec.loss, parsed.device)


def printable(text: str) -> str:
    """Outside text on one line, without control characters."""
    return re.sub(
        r"\s+", " ", "".join(c if c.isprintable() else " " for c in re.sub(r"\x1b\[[\d;]*m", "", text))
    ).strip()


def figure(value: float, result: Result) -> str:
    return f"{value:.{17 if result.seen.value.dtype == 'float64' else 8}g}"


def wrong_answer(result: Result) -> list[tuple[str, str]]:
    facts = [("problem", printable(result.problem.text))] if result.problem else []
    if result.problem and result.problem.where:
        facts.append(("raised at", printable(result.problem.where)))
    if worst := result.worst:
        facts += [
            ("element", str(worst.place)),
            ("expected", figure(worst.expected, result)),
            ("actual", figure(worst.actual, result)),
            (
                "error",
                f"{result.usage:.3g} x the budget of {worst.budget:.3g}" if result.usage < np.inf else "not finite",
            ),
        ]
    return facts


def by_place(result: Result, sample: Mapping[str, Array]) -> dict[Place, float]:
    """Numbers for the elements of the result's sample."""
    types, kept = result.seen.types, sampled(result.seen.types)
    return {
        Place.of(name, index, types[name].shape): float(number)
        for name, numbers in sample.items()
        for index, number in zip(kept[name], numbers, strict=True)
    }


def what_to_do(entry: Cause | None, losses: Collection[str] = ()) -> list[tuple[str, str]]:
    """A ledger entry's remedy and sources, as labelled facts. `losses` are those that the finding is about."""
    if not entry:
        return []
    purpose = "the same answer" if entry.translates else "the right answer"
    remedy = entry.remedy and f"{_in_one_line(entry.remedy.code, entry.name)} gives {purpose} on {entry.remedy.on}"
    if remedy and losses and entry.example.loss not in losses:
        remedy = f"in the ledger's example, which is of {entry.example.loss}, {remedy}"
    facts = [("remedy", remedy), ("advice", entry.guidance), ("docs", entry.quotation), ("upstream", entry.link)]
    return [(label, str(text)) for label, text in facts if text]


def _in_one_line(code: str, entry: str) -> str:
    return f"the program that `parity differences {entry}` prints" if "\n" in code else code


def as_facts(item: Item) -> list[tuple[str, str]]:
    """An item's whole story, for formats that list it."""
    finding = item.finding
    told = [("ledger", finding.explanation), *what_to_do(finding.entry, finding.losses)]
    told += [("accepted", finding.accepted), ("check", finding.example), *item.example]
    told += item.commands.items()
    return [(label, printable(text)) for label, text in told if text]


def lines_of_test(item: Item) -> list[str]:
    """With their indentation, and without control characters."""
    return ["".join(c if c.isprintable() else " " for c in line) for line in item.test.splitlines()]


def story(item: Item) -> str:
    """An item in full, as plain text."""
    facts = [f"  {label}: {text}" for label, text in as_facts(item)]
    test = [f"    {line}".rstrip() for line in lines_of_test(item)]
    return "\n".join([title(item), *facts, *["  test:"] * bool(test), *test])


def standing(finding: Finding) -> str:
    return ", ".join(filter(None, (finding.kind, finding.severity, finding.accepted and "accepted")))


def title(item: Item) -> str:
    finding, count = item.finding, len(item.finding.checks)
    return printable(
        f"{standing(finding)} · {finding.implementation} · {finding.summary} ({count:,} check{'s' * (count != 1)})"
    )
