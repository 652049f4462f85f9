"""The report of a user's kernel."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...adapters import ADAPTERS
from ...losses import LOSSES
from ...report.model import Item, Report, wrong_answer
from ...runs.gate import Gate
from .checking import Checked
from .example import Example
from .gate import decide


def report(checked: Checked, label: str, gate: Gate) -> Report:
    results = {result.id: result for result in checked.run.results}
    own = zip(checked.diagnoses, checked.tests, strict=True)
    items = [Item(each.finding, _facts(each.example), {}, test) for each, test in own]
    items += [Item(finding, wrong_answer(results[finding.example]), {}) for finding in checked.inherited]
    further = checked.derivatives
    run = replace(checked.run, results=checked.run.results + further.results)
    notes = [*_notes(checked), *further.notes]
    whole = decide(
        gate, run, items + further.items, notes, f"{label} as {checked.like}", checked.doubt or further.doubt
    )
    whole.data |= {"left_out": checked.left_out, "not_checked": checked.not_checked}
    return whole


def _notes(checked: Checked) -> Iterator[str]:
    if checked.left_out:
        yield f"Left out: {', '.join(checked.left_out)}."
    yield f"Not checked: {', '.join(checked.not_checked)}."
    if checked.takes_bad_labels:
        yield "It gives numbers for a label past the last class, where the stock function raises."
    padded = [each.example.case.options.ignore == -100 for each in checked.diagnoses]
    if padded and all(padded) and "ignore_index" in checked.left_out:
        yield "The stock function ignores the label -100 by default. If yours need not, leave out padding."
    if any(LOSSES[each.example.case.loss].inputs[0] in each.example.overwritten for each in checked.diagnoses):
        yield "If the function is meant to overwrite its prediction, say so with in_place=True or --in-place."
    failing = [result.check.spec for result in checked.run.failures]
    if failing and all(spec.loss == "cross_entropy" and spec.options.target != "hard" for spec in failing):
        yield "Only probability targets fail. If the function is for labels alone, leave out soft-targets."
    if inherited := sorted({finding.cause for finding in checked.inherited}):
        yield f"Inherited from the stock function, which is wrong there too: {', '.join(inherited)}."


def _facts(example: Example) -> list[tuple[str, str]]:
    case = example.case
    arrays = {name: array for name, (array, _) in ADAPTERS["torch"].inputs(case).items()}
    if (upstream := np.resize(case.upstream, example.result.seen.value.shape)).size and (upstream != 1).any():
        arrays["upstream"] = upstream
    formatter: Any = {"float": lambda number: str(case.format.carrier(number))}
    inputs = [
        (
            name,
            np.array2string(array, separator=", ", formatter=formatter, threshold=40)
            + f" of shape {array.shape}" * (array.size > 40),
        )
        for name, array in arrays.items()
    ]
    layout, _, array = case.memory.partition(":")
    storage = case.dtype + f", {case.options.wide} in float32" * (case.options.wide != "none")
    storage += f", {array or 'every array'} stored {layout}" * (layout != "contiguous")
    return [
        ("call", example.call),
        ("dtype", storage),
        *inputs,
        *wrong_answer(example.result),
        ("stock", example.stock_error),
    ]
