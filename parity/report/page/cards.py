"""What the page says of one finding."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...ledger.cause import Cause
from ...runs.findings import Finding
from .. import commands
from ..model import QUIET, Item, Report, lines_of_test, printable

LISTED = 8  # checks of each finding
PROSE = ("problem", "hint", "stock")  # the facts of an example that are sentences
COMMANDS = {"rerun": "rerun", "script": "write a script"}
COMMANDS_OF_DIFF = {commands.OLD_SIDE: "run the old side", "rerun": "run the new side", "script": "write a script"}


class Fact(NamedTuple):
    label: str
    text: str
    style: Literal["prose", "data", "code", "link"] = "prose"  # code has a button that copies it
    remark: str = ""


class Card(NamedTuple):
    finding: Finding
    tone: Literal["bad", "note", "good", "none"]
    blocks: bool
    explanation: str
    example: list[Fact]
    help: list[Fact]
    commands: list[Fact]
    listed: list[str]


def card(item: Item, report: Report) -> Card:
    finding = item.finding
    example = [Fact(label, printable(text), "prose" if label in PROSE else "data") for label, text in item.example]
    example = [Fact("check", printable(finding.example), "data"), *(fact for fact in example if fact.text)]
    help = [Fact("accepted", printable(finding.accepted)), *_of_entry(finding, report)]
    step = -(-len(finding.checks) // LISTED)
    return Card(
        finding,
        _tone(item, report),
        report.blocks(item),
        printable(finding.explanation),
        example,
        [fact for fact in help if fact.text],
        list(_commands(item, report)),
        finding.checks[:: step or 1],
    )


def _tone(item: Item, report: Report) -> Literal["bad", "note", "good", "none"]:
    if report.blocks(item):
        return "bad"
    if item.finding.kind == "fixed":
        return "good"
    return "none" if item.finding.kind in QUIET and item.finding.kind != "known_defect" else "note"


def _commands(item: Item, report: Report) -> Iterator[Fact]:
    labels = COMMANDS_OF_DIFF if "new" in report.runs else COMMANDS
    for name in dict.fromkeys([*labels, *item.commands]):
        if name in item.commands:
            yield Fact(labels.get(name, name), printable(item.commands[name]), "code")
    if item.test:
        yield Fact("test", "\n".join(lines_of_test(item)), "code")


def _of_entry(finding: Finding, report: Report) -> Iterator[Fact]:
    if not (entry := finding.entry):
        return
    if remedy := entry.remedy:
        remark = f"It gives the {'same' if entry.translates else 'right'} answer on {remedy.on}."
        if entry.example.loss not in finding.losses:
            remark += f" It is written for the ledger's example, which is of {entry.example.loss}."
        yield Fact("workaround", remedy.code, "code", remark)
    yield Fact("advice", entry.guidance)
    yield Fact("versions", _versions(entry, finding, report))
    yield Fact("docs", str(entry.quotation or ""))
    yield Fact("upstream", entry.link, "link")


def _versions(entry: Cause, finding: Finding, report: Report) -> str:
    """The releases that the ledger gives, and those on which this report met it."""
    told = f"The ledger has it for {' with '.join(f'`{each}`' for each in entry.versions)}."
    sentences = [told if entry.versions else "The ledger knows no release without it."]
    sides = {"fixed": ["old"], "regressed": ["new"], "known_defect": [""]}.get(finding.kind, [])
    releases = {
        f"{name} {version}"
        for side in filter(report.runs.__contains__, sides)
        for implementation in finding.implementations
        for name, version in report.runs[side].versions_of(implementation).items()
        if name != "numpy"
    }
    if releases:
        sentences.append(f"It shows here with {', '.join(sorted(releases))}.")
    return " ".join(sentences)
