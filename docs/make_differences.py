"""Writes docs/differences.md, the index of the ledger. Run by `make docs`."""

from pathlib import Path

from parity.ledger import CONVENTIONS, DEFECTS, SUSPECTS
from parity.ledger.cause import Kind
from parity.tools.differences.wording import scope
from parity.tools.explain.guesses import SEARCHED

PAGE = Path(__file__).with_name("differences.md")
INTRODUCTION = """# Index of differences

<!-- Written by `make docs` from parity/ledger. -->

This page has a row for each entry of [the ledger](ledger.md), on any release.
To move a loss to another framework, start with [Porting a loss](porting.md).

```text
parity differences --impl keras --loss huber     # search the entries for the installed releases
parity differences weight-by-label               # one entry's example and remedy, as programs
```

The entries are [by design](#by-design) or [defects](#defects).
A defect marked "documented" is one that its framework's docs admit.
The [slips](#slips) at the end are mistakes in users' own code.
"""
HEAD = "| name | where | what happens |\n|---|---|---|"
SLIPS_HEAD = """## Slips

`parity check` looks for most of these in a kernel, and `parity explain` for most of them in a number.
The rows with a link are a framework's convention or defect, which in other code is a slip.

| name | the code | named by |
|---|---|---|"""


def row(entry):
    is_documented = entry.kind is Kind.DEFECT and entry.quotation and not entry.quotation.broken
    where = scope(entry).replace("<", "&lt;") + "; documented" * bool(is_documented)
    summary = entry.summary.replace("|", "\\|")
    return f'| <a id="{entry.name}"></a>`{entry.name}` | {where} | {summary} |'


def slips():
    lines = [SLIPS_HEAD]
    for cause in filter(lambda cause: cause.suspect.does, SUSPECTS):
        name = f"`{cause.suspect.name or cause.name}`"
        name = name if cause.kind is Kind.SLIP else f"[{name}](#{cause.name})"
        tools = "`explain`" if cause.suspect.in_kernels == "never" else "both" if cause in SEARCHED else "`check`"
        lines.append(f"| {name} | {cause.does} | {tools} |")
    return [*lines, ""]


def page():
    lines = [INTRODUCTION]
    for heading, entries in {"By design": CONVENTIONS, "Defects": DEFECTS}.items():
        lines += [f"## {heading}", "", HEAD, *map(row, entries), ""]
    return "\n".join(lines + slips())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
