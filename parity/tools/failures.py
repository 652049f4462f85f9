"""A failure in full, for pytest: the call, the smallest input, the numbers side by side, and the commands."""

import textwrap
from collections.abc import Iterator, Mapping

import numpy as np

from ..cases.large import is_large
from ..execution.plan import case_for
from ..execution.pool import Pool
from ..model.case import Check
from ..model.formats import Array
from ..oracles.comparison import usage
from ..oracles.expectation import Span
from ..report import of_run as run_report
from ..report.model import as_facts, printable, title
from ..runs.record import Result, Run
from ..runs.sample import Place
from ..worker.wire import BREAKDOWNS, Outcome
from .trial import Trial

SHRUNK = 3  # findings, since each costs many calls
SHOWN = 8  # elements of an output
INDENT = "  "


def of_run(pool: Pool, run: Run) -> str:
    report, results = run_report.report(run), {result.id: result for result in run.failures}
    stories: list[str] = []
    for item in filter(report.blocks, report.items):
        facts = [f"{label}: {text}" for label, text in as_facts(item)]
        shrunk = _shrunk(pool, results[item.finding.example], run.settings["seed"]) if len(stories) < SHRUNK else ()
        stories.append(section(title(item), *facts, *shrunk))
    return "\n\n".join(stories)


def _shrunk(pool: Pool, result: Result, seed: int) -> Iterator[str]:
    check = Check.from_id(result.id)
    trial = Trial(pool, check)
    if is_large(check.spec.family):
        return
    case, tried_again = case_for(check.spec, seed), result.seen.error not in BREAKDOWNS
    # Some failures need another context, a repeat or a second device, which a lone call does not have.
    alone = trial.judged(case) if tried_again else result
    shrinks = tried_again and alone.verdict == "fails" and not alone.context
    case = trial.smallest(case, alone) if shrinks else case
    inputs = trial.adapter.inputs(trial.adapter.supplied(case))
    yield section("call", trial.adapter.source(case.spec, list(inputs)))
    arrays = {name: array for name, (array, _) in inputs.items()}
    yield section("smallest input" if shrinks else "input", *assignments({**arrays, "upstream": case.upstream}))
    if shrinks and (expected := trial.expected(case)) and not expected.raises:
        outcomes = {check.implementation: trial.observed(case).outcome}
        yield section("numbers", *side_by_side("reference", expected.whole(), outcomes))


def section(heading: str, *parts: str) -> str:
    return "\n".join([heading, *(textwrap.indent(part.rstrip(), INDENT) for part in parts)])


def assignments(arrays: Mapping[str, Array]) -> Iterator[str]:
    for name, array in arrays.items():
        start = f"{name} = "
        yield start + np.array2string(array, 110, separator=", ", prefix=start, threshold=64, formatter={"all": str})


def side_by_side(label: str, right: Mapping[str, Span], outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    """A table of the elements that are furthest from the right ones, in which a wrong number is marked."""
    comparable = {}
    for name, outcome in outcomes.items():
        shapes = {output: each.array.shape for output, each in outcome.outputs.items()}
        if outcome.error:
            yield printable(f"{name} gave {outcome.error}: {outcome.message}")
        elif shapes != (wanted := {output: span.exact.shape for output, span in right.items()}):
            yield f"{name} gave the shapes {shapes}, not {wanted}"
        else:
            comparable[name] = outcome
    rows = [["element", label, *comparable, "budget"]]
    for output, span in right.items():
        seen = [outcome.outputs[output].array for outcome in comparable.values()]
        used = [usage(array.astype(float), span) for array in seen]
        worst = np.max([np.zeros(span.exact.shape), *used], axis=0)
        for index in sorted(np.argsort(-worst, axis=None, kind="stable")[:SHOWN]):
            cells = [
                str(array.flat[index]) + " ✗" * int(over.flat[index] > 1)
                for array, over in zip(seen, used, strict=True)
            ]
            place = Place.of(output, int(index), span.exact.shape)
            rows.append([str(place), str(span.exact.flat[index]), *cells, f"{span.budget.flat[index]:.2g}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield from ("   ".join(map(str.ljust, row, widths, strict=True)) for row in rows)
