"""The report as one page that works offline. It holds counts and findings, so its size does not follow the checks'."""

import math
from collections import defaultdict

from jinja2 import Environment, PackageLoader

from ..runs.record import Run
from .model import QUIET, Report, as_facts, cell_of, lines_of_test, printable, standing
from .terminal import legend

LISTED = 30  # checks of each finding
EDGES = ("0", "≤.001", "≤.01", "≤.1", "≤1", "≤10", "≤1e3", "≤1e6", "more")


def _bin(usage: float) -> int:
    if usage in (0, math.inf):
        return 0 if usage == 0 else len(EDGES) - 1
    power = math.ceil(math.log10(usage))
    return max(power, -3) + 4 if power <= 1 else 6 + (power > 3) + (power > 6)


def _histograms(run: Run) -> list[tuple[tuple[str, ...], list[int]]]:
    """Error over budget, for each implementation, loss, device and dtype."""
    counts: dict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(EDGES))
    for result in run.results:
        if result.verdict != "recorded":
            check = result.check
            counts[check.implementation, check.spec.loss, check.device, check.spec.dtype][_bin(result.usage)] += 1
    return list(counts.items())


def render(report: Report) -> str:
    templates = Environment(loader=PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True)
    findings = [
        {
            "finding": item.finding,
            "standing": standing(item.finding),
            "facts": as_facts(item),
            "test": "\n".join(lines_of_test(item)),
            "cells": sorted(set(map(cell_of, item.finding.checks))),
            "tone": "bad" if report.blocks(item) else "none" if item.finding.kind in QUIET else "note",
        }
        for item in report.items
    ]
    verdict, _, versions = printable(report.headline).partition(" · ")
    return templates.get_template("report.html").render(
        report=report,
        verdict=verdict,
        versions=versions,
        legend=legend(report),
        findings=findings,
        listed=LISTED,
        plots={"edges": EDGES, "runs": [(label, _histograms(run)) for label, run in report.runs.items()]},
    )
