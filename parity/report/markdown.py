"""The report as Markdown that fits a pull request comment."""

import re

from .model import Item, Report, printable, title
from .terminal import in_full, legend

LIMIT = 60_000  # GitHub refuses comments past 65,536 characters


def escaped(text: str) -> str:
    """Text that stays text. An underscore inside a word is no markup."""
    text = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("@", "@&#8203;")


def render(report: Report) -> str:
    lines = [f"## {escaped(report.headline)}", ""]
    if columns := report.columns:
        rows = [["loss", *(f"{name} ({device})" for name, device in columns)], ["---"] * (len(columns) + 1)]
        rows += [[loss, *(report.cell(loss, column).text for column in columns)] for loss in report.losses]
        lines += [*(f"| {' | '.join(map(escaped, row))} |" for row in rows), ""]
    lines += [escaped(legend(report)), "", *(f"- {escaped(note)[:500]}" for note in report.notes[:30]), ""]
    size, folded = sum(map(len, lines)) + len(lines), False
    # Fixes come first, and must not take the room of what blocks.
    is_crowded = size + sum(len(_in_full(item)) for item in report.items if not item.finding.is_quiet) > LIMIT
    for number, item in enumerate(report.items):
        quiet = item.finding.is_quiet
        is_short = quiet or (is_crowded and not report.blocks(item))
        block = f"- {escaped(title(item))}" + "\n" * (not quiet) if is_short else _in_full(item)
        if (size := size + len(block) + 1) > LIMIT:
            lines += ["", f"{len(report.items) - number} more findings are in the HTML and JSON reports."]
            break
        if quiet and not folded:
            folded = True
            lines += [f"<details><summary>Findings that need no action: {len(report.items) - number}</summary>", ""]
        lines.append(block)
    return "\n".join(lines + ["", "</details>"] * folded) + "\n"


def _in_full(item: Item) -> str:
    """The facts go into an indented code block, which nothing inside can end."""
    return "\n".join([f"**{escaped(title(item))}**", "", *(f"    {line}" for line in in_full(item)), ""])
