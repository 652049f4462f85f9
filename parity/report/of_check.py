"""The report of a run of one check, which tells what the check did whatever its verdict."""

from ..ledger import CAUSES
from ..runs import pins
from ..runs.gate import Gate
from ..runs.record import Result, Run
from . import deciding, of_run
from .model import Report, by_place, figure, what_to_do, wrong_answer

SHOWN = 8  # elements


def report(run: Run, was: str = "", gate: Gate | None = None) -> Report:
    """`was` is a pin of what the check did before. The check then fails if it does anything else."""
    whole, result = deciding.of_suite(run, gate or Gate()), next(iter(run.results), None)
    if not run.complete:
        return whole
    verdict = whole.headline.partition(" · ")[0]
    if result and result.verdict == "known_defect":
        verdict = f"KNOWN DEFECT: the answer is wrong, as the ledger predicts ({', '.join(result.defects)})"
    elif result and result.verdict == "recorded":
        verdict, whole.status = f"RECORDED: on this invalid input it {_does(result)}", 0
    if was and not pins.holds(was, result):
        before, now = was.partition(pins.NUMBERS)[0], pins.behaviour(result)
        change = f"it was `{before}`, and is now `{now}`" if before != now else "it gives other numbers than it did"
        verdict, whole.status = f"FAIL: {change}", 1
    whole.headline = f"{verdict} · {of_run.versions(run)}"
    whole.notes[:0] = _story(result) if result else ()
    return whole


def _does(result: Result) -> str:
    return f"raises {result.seen.error}" if result.seen.error else "returns numbers"


def _story(result: Result) -> list[str]:
    """A failure has a finding that says more."""
    lines = []
    for name in filter(CAUSES.__contains__, result.defects + result.conventions):
        lines.append(f"{name}: {CAUSES[name].summary}")
        if name in result.defects:
            lines += [f"{label}: {text}" for label, text in what_to_do(CAUSES[name])]
    if result.verdict == "known_defect" or (result.verdict == "recorded" and result.problem):
        lines.append(", ".join(f"{label} {text}" for label, text in wrong_answer(result)))
    if result.sample:
        shown = list(by_place(result, result.sample).items())[:SHOWN]
        lines.append("It gave " + ", ".join(f"{place} = {figure(number, result)}" for place, number in shown))
    return lines
