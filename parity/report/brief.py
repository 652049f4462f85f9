"""A change in a few lines, so that an upgrade's findings fit one screen."""

import textwrap
from enum import IntEnum

from ..runs.findings import Finding
from .model import Item, printable, standing

WIDTH = 120


class Detail(IntEnum):
    """How much is told under a finding's title."""

    NOTHING = 0
    EXAMPLE = 1
    CAUSE = 2  # and the ledger's sentence
    CHECK = 3  # and the example's id


def title(finding: Finding, has_several_implementations: bool) -> str:
    """A line that is too long loses its last traits."""
    who = [finding.implementation] * has_several_implementations
    start, count = " · ".join([standing(finding), finding.cause, *who, ""]), f" ({len(finding.checks):,})"
    where = finding.where.split(", ")
    while len(where) > 1 and len(start + ", ".join(where) + count) > WIDTH:
        where.pop()
    return printable(start + ", ".join(where) + count)


def lines(item: Item, detail: Detail) -> list[str]:
    told = {
        Detail.CAUSE: _cut(item.finding.explanation, WIDTH - 2),
        Detail.EXAMPLE: _cut(_example(item), WIDTH - 2),
        Detail.CHECK: printable(item.finding.example),
    }
    return [text for level, text in told.items() if text and level <= detail]


def _example(item: Item) -> str:
    facts = dict(item.example)
    longest = WIDTH // 3 if all(facts.get(side, "").startswith("raises") for side in ("old", "new")) else WIDTH * 2 // 3
    old, new = (_cut(facts.get(side, "not run"), longest) for side in ("old", "new"))
    element = f"{facts['element']}: " if "element" in facts else ""
    right = f"; right is {facts['right']}" if item.finding.kind != "fixed" and _is_number(facts.get("right")) else ""
    return f"{element}{old} → {new}{right}"


def _is_number(text: str | None) -> bool:
    return text is not None and " " not in text


def _cut(text: str, width: int) -> str:
    return textwrap.shorten(printable(text), width, placeholder="…")
