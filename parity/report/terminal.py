"""The report for a terminal: the verdict, what needs attention, and the matrix."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from .model import QUIET, Item, Report, as_facts, lines_of_test, printable, title

STYLES = {"bad": "bold red", "note": "yellow", "good": "green", "none": "dim"}
MOST = 25


def show(report: Report) -> None:
    console = Console(highlight=False, soft_wrap=True)
    console.print(Text(printable(report.headline), "bold green" if report.status == 0 else "bold red"))
    loud = [item for item in report.items if item.finding.kind not in QUIET or item.finding.notable]
    for item in loud[:MOST]:
        console.print(Text(f"\n{title(item)}", "bold red" if report.blocks(item) else "bold"))
        if report.blocks(item) or item.finding.notable:
            for line in in_full(item):
                console.print(Text(f"  {line}".rstrip(" ")))
    if len(loud) > MOST:
        console.print(Text(f"\n... and {len(loud) - MOST} more findings, which --html and --json list"))
    for device in sorted({column.device for column in report.columns}):
        columns = [column for column in report.columns if column.device == device]
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0))
        for heading in (device, *(column.implementation for column in columns)):
            table.add_column(Text(printable(heading)))
        for loss in report.losses:
            cells = (report.cell(loss, column) for column in columns)
            table.add_row(Text(printable(loss)), *(Text(mark.text, STYLES[mark.tone]) for mark in cells))
        Console(width=max(console.width, 20 + 18 * len(columns))).print(table)
    for line in (legend(report), *report.notes):
        console.print(Text(printable(line)))


def in_full(item: Item) -> list[str]:
    """The facts in two columns, and then the test."""
    test = [f"  {line}" for line in lines_of_test(item)]
    return [*(f"{label:<10} {text}" for label, text in as_facts(item)), *["test"] * bool(test), *test]


def legend(report: Report) -> str:
    totals = report.totals
    known = " In brackets: wrong answers that a known defect explains." * bool(
        totals["known_defect"] or totals["inherited"]
    )
    return (", ".join(f"{count:,} {kind}" for kind, count in totals.most_common()) or "No checks") + "." + known
