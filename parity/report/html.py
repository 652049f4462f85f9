"""The report as one page that works offline. It holds counts and findings, so its size does not follow the checks'."""

import re

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from ..runs.record import Run
from .model import LESS_ACCURATE, NEW_AND_FAILING, NOT_CHECKED, TOLERATED, Report, printable
from .page.bands import BANDS
from .page.cards import card
from .page.tally import tally

# Each status of a check, with its tone and its meaning. Those that block in a report take the tone "bad" there.
STATUSES = {
    "regressed": ("note", "It was right, and is now wrong."),
    "fails": ("note", "It is wrong, and no known cause explains that."),
    "changed": ("note", "It behaves in another way than it did."),
    "lost": ("note", "Only the old side ran it."),
    LESS_ACCURATE: ("note", "It is within its budget, but markedly further from the exact answer."),
    NEW_AND_FAILING: ("note", "It is new in loss-parity, and fails."),
    "accepted": ("note", "An accept file covers it."),
    TOLERATED: ("note", "Its finding is below the severity that blocks."),
    "not_comparable": ("note", "The two sides had different inputs."),
    "known_defect": ("note", "It is wrong, just as a defect in the ledger predicts."),
    "fixed": ("good", "It was wrong, and is now right."),
    "drifted": ("good", "Its numbers moved by rounding only."),
    "gained": ("none", "Only the new side ran it."),
    "same": ("good", "Both sides did the same, whether that is right or wrong."),
    "agrees": ("good", "It is within its error budget."),
    "by_design": ("good", "It follows one of the framework's conventions."),
    "recorded": ("none", "The input is invalid, so what it does is kept and not judged."),
}
SELECTION = ("implementations", "losses", "families", "dtypes", "modes", "devices")


def render(report: Report) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.filters["prose"] = _prose
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    verdict, _, versions = printable(report.headline).partition(" · ")
    statuses = {
        status: {"tone": "bad" if status in report.blocking else tone, "meaning": meaning}
        for status, (tone, meaning) in STATUSES.items()
    }
    data = tally(report) | {
        "statuses": statuses,
        "bands": [band._asdict() for band in BANDS],
        "isDiff": "new" in report.runs,
        "isComplete": all(run.complete for run in report.runs.values()),
    }
    cards = [card(item, report) for item in report.items]
    return templates.get_template("page/report.html").render(
        report=report,
        verdict=verdict,
        versions=versions,
        cards=cards,
        limits=[*_selections(report), _never_planned(report)],
        data=data,
    )


def _prose(text: str) -> Markup:
    """Escaped, with what stands between backticks set as code."""
    parts = re.split(r"`([^`]+)`", printable(text))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts))


def _never_planned(report: Report) -> str:
    """What no count of skipped checks can show."""
    if "calls" in report.data:
        return "Only the job's loss calls were checked."
    if "not_checked" in report.data:
        return f"Not checked: {', '.join([*report.data['left_out'], *report.data['not_checked']])}."
    return NOT_CHECKED


def _selections(report: Report) -> list[str]:
    """Sentences on what the user chose to run. Two sides that chose the same share one."""
    chosen = {side: _selection(run) for side, run in report.runs.items()}
    if len(set(chosen.values())) == 1:
        chosen = {"": chosen.popitem()[1]}
    return [
        f"Only these were selected{f' on the {side} side' if side else ''}: {text}."
        for side, text in chosen.items()
        if text
    ]


def _selection(run: Run) -> str:
    return "; ".join(f"{name} {', '.join(run.settings[name])}" for name in SELECTION if run.settings.get(name))
