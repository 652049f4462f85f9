"""The report for a terminal: the verdict, what needs attention, and the matrix."""

import math
from collections.abc import Iterable, Iterator

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from . import brief
from .brief import Detail
from .model import Item, Report, as_facts, lines_of_test, printable, title

STYLES = {"bad": "bold red", "note": "yellow", "good": "green", "none": "dim"}
MOST = 25  # findings, unless all are asked for
SCREEN, LEAST_ROOM = 48, 30  # lines in all, and for the findings however tall the rest is
MOST_ROWS = 12  # of a diff's matrix, beyond which the losses that did not change are left out
# For the changes that block and for the others, from most to least.
DETAILS = (
    (Detail.CHECK, Detail.CAUSE),
    (Detail.CHECK, Detail.EXAMPLE),
    (Detail.CAUSE, Detail.EXAMPLE),
    (Detail.EXAMPLE, Detail.EXAMPLE),
    (Detail.EXAMPLE, Detail.NOTHING),
)
ABRIDGED = "In brackets: checks. --verbose, --html and --markdown add each finding's remedy and commands."


def show(report: Report, verbose: bool = False) -> None:
    """Unless `verbose`, a diff that would not fit one screen tells less of each change."""
    console = Console(highlight=False, soft_wrap=True)
    headline = Text(printable(report.headline), "bold green" if report.status == 0 else "bold red")
    loud = [item for item in report.items if not item.finding.is_quiet]
    shown = loud if verbose else _most_pressing(loud, report)
    is_abridged = "new" in report.runs and not verbose
    losses = _changed_losses(report) if is_abridged and len(report.losses) > MOST_ROWS else report.losses
    matrix = list(_matrix(report, losses, console.width))
    notes = [Text(printable(line)) for line in (legend(report), *report.notes)]
    if unchanged := len(report.losses) - len(losses):
        notes.insert(0, Text(f"Losses with no change to show: {unchanged}. --verbose lists them."))
    if len(shown) < len(loud):
        blocking = sum(map(report.blocks, loud)) - sum(map(report.blocks, shown))
        more = f"{len(loud) - len(shown)} more findings" + f" ({blocking} blocking)" * bool(blocking)
        notes.insert(0, Text(f"... and {more}, which --verbose and --html list"))
    findings = list(_at_length(shown, report))
    room = max(SCREEN - _height([headline, *matrix, *notes]), LEAST_ROOM)
    if is_abridged and len(shown) > 1 and _height(findings) > room:
        attempts = (list(_in_brief(shown, report, *details)) for details in DETAILS)
        findings = next(
            (each for each in attempts if _height(each) <= room), list(_in_brief(shown, report, *DETAILS[-1]))
        )
    for line in (headline, *findings, *matrix, *notes):
        console.print(line)


def _most_pressing(items: list[Item], report: Report) -> list[Item]:
    """In their order. Fixes come first in it, but must not crowd out what blocks."""
    places = sorted(range(len(items)), key=lambda place: not report.blocks(items[place]))
    return [items[place] for place in sorted(places[:MOST])]


def _changed_losses(report: Report) -> list[str]:
    tones = {(loss, report.cell(loss, column).tone) for loss in report.losses for column in report.columns}
    return sorted({loss for loss, tone in tones if tone in ("bad", "note")})


def _height(lines: Iterable[Text]) -> int:
    return sum(max(1, math.ceil(len(line) / brief.WIDTH)) for line in lines)


def _style(item: Item, report: Report) -> str:
    return "bold red" if report.blocks(item) else "bold"


def _at_length(items: list[Item], report: Report) -> Iterator[Text]:
    for item in items:
        yield Text()
        yield Text(title(item), _style(item, report))
        if item.finding.notable or not item.finding.accepted:
            yield from (Text(f"  {line}".rstrip(" ")) for line in in_full(item))


def _in_brief(items: list[Item], report: Report, of_blocking: Detail, of_others: Detail) -> Iterator[Text]:
    has_several = len({column.implementation for column in report.columns}) > 1
    yield Text()
    for item in items:
        detail = of_blocking if report.blocks(item) else Detail.NOTHING if item.finding.accepted else of_others
        yield Text(brief.title(item.finding, has_several), _style(item, report))
        yield from (Text(f"  {line}") for line in brief.lines(item, detail))
    yield Text(ABRIDGED, "dim")


def _matrix(report: Report, losses: list[str], width: int) -> Iterator[Text]:
    for device in sorted({column.device for column in report.columns}) if losses else ():
        columns = [column for column in report.columns if column.device == device]
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
        for heading in (device, *(column.implementation for column in columns)):
            table.add_column(Text(printable(heading)))
        for loss in losses:
            cells = (report.cell(loss, column) for column in columns)
            table.add_row(Text(printable(loss)), *(Text(mark.text, STYLES[mark.tone]) for mark in cells))
        yield Text()
        for segments in Console(width=max(width, 20 + 18 * len(columns))).render_lines(table, pad=False):
            yield Text.assemble(*((segment.text, segment.style or "") for segment in segments))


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
