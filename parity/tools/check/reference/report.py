"""The report of a function beside its reference."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....execution.pool import Pool
from ....execution.suite import environment
from ....judging.observation import Observation, Piece
from ....model.case import Check, Options, Spec
from ....model.formats import FORMATS
from ....report.model import Item, Report, wrong_answer
from ....runs.findings import Finding
from ....runs.gate import Gate
from ....runs.record import Result, Run, Seen
from ....worker.outputs import FORWARD, OTHER_INPUTS, SECOND, is_derivative
from ....worker.paired.order import FUNCTION
from ....worker.storage import LAYOUTS
from ..gate import decide
from . import wording
from .asked import Asked
from .checking import Checked, check
from .derivatives import WORDS
from .examiner import Verdict
from .faults import Fault
from .loading import load
from .pairing import Pairing, paired
from .snippet import regression_test
from .trials import LARGEST, Trial

FEWEST_JUDGED = 1 / 3  # of the planned trials
INHERITED = "the reference is unstable there too"


@dataclass
class Told:
    report: Report
    left_out: list[str]
    not_checked: list[str]
    assumed: list[str]


def against_reference(pool: Pool, folder: Path, arguments: str, asked: Asked, gate: Gate) -> Told:
    """The whole check. `arguments` is source text for the worker's `Pair`, and `folder` serves this check alone."""
    pairing = paired(load(pool, folder, arguments, asked), asked)
    checked = check(pairing, whole=bool(gate.acceptances or gate.write_accept))
    parts = [checked, *checked.further]
    where = environment(pool, [])
    where["implementations"] = {asked.function: {"versions": pairing.loaded.told.versions}}
    run = Run({"profile": asked.profile, "seed": asked.seed}, where, results_of(parts))
    faults = [(fault, part.pairing) for part in parts for fault in part.faults]
    items = [_with_test(fault, number, paired_so) for number, (fault, paired_so) in enumerate(faults, 1)]
    items += inherited(parts)
    assumed = [wording.assumed(each, pairing.signature) for each in pairing.signature.inputs]
    assumed += _of_the_sides(pairing)
    left_out, not_checked = list(_left_out(checked)), list(_not_checked(checked))
    notes = [f"Assumed (`roles`, `axes` and `gradients` override this): {'; '.join(assumed)}.", *_notes(checked)]
    notes += of_derivatives([checked])
    notes += [f"Left out: {', '.join(left_out)}."] * bool(left_out) + [f"Not checked: {', '.join(not_checked)}."]
    doubt = _doubt(checked) or doubt_of_derivatives(checked.further)
    whole = decide(gate, run, items, notes, f"{asked.function} against {asked.reference}", doubt)
    whole.data |= {"assumed": assumed, "left_out": left_out, "not_checked": not_checked}
    whole.data["outside_the_domain"] = checked.examiner.outside.total()
    return Told(whole, left_out, not_checked, assumed)


def results_of(parts: list[Checked]) -> list[Result]:
    return [_result(each, part.pairing) for part in parts for each in part.verdicts]


def _id(verdict: Verdict, pairing: Pairing) -> str:
    asked, trial = pairing.asked, verdict.trial
    function, reference = (re.sub(r"[^\w.<>-]", "_", name) for name in (asked.function, asked.reference))
    variant = f"{asked.call}," * bool(asked.call)
    variant += "+".join(filter(None, (trial.name(verdict.way), pairing.derivative)))
    variant += "+inputs-kept" * (verdict.reading.kind == "modifies")
    spec = Spec(f"vs-{reference}", trial.family, Options(variant), trial.dtype)
    return Check(function, spec, asked.mode, pairing.loaded.function.order.device).id


def _result(verdict: Verdict, pairing: Pairing) -> Result:
    reading, name = verdict.reading, _id(verdict, pairing)
    if verdict.standing == "right":
        return Result(name, "", "agrees", Seen(), usage=reading.usage)
    inputs = zlib.crc32(b"".join(np.asarray(each, float).tobytes() for each in verdict.trial.inputs.values()))
    seen = Observation(reading.outcome)
    result = Result(name, f"{inputs:08x}", "fails", seen.seen, seen.digest, seen.sample, seen.totals)
    if verdict.standing == "inherited":
        return result._replace(verdict="known_defect")
    result = result._replace(usage=reading.usage, problem=reading.problem)
    if not reading.spans or reading.problem:
        return result
    found = seen.examined(Piece(seen.elements(span), span) for span in reading.spans)
    values = [span for span in reading.spans if span.output in reading.wrong and not is_derivative(span.output)]
    told = seen.examined(Piece(seen.elements(span), span) for span in values) if values else found
    return result._replace(usage=told.usage, worst=told.worst, wrong=found.wrong, expected=found.expected)


def item_of(fault: Fault, pairing: Pairing) -> Item:
    smallest, checks = fault.smallest or fault.example, [_id(each, pairing) for each in fault.every]
    function, example = Check.from_id(checks[0]).implementation, _id(fault.example, pairing)
    title = wording.title(fault, pairing.signature, pairing.derivative)
    finding = Finding("fails", function, title, [], checks, example, severity=fault.severity)
    facts = [*wording.facts(smallest, pairing.signature), *wrong_answer(_result(smallest, pairing))]
    facts.append(("hint", wording.hint(smallest) or wording.hint(fault.example)))
    return Item(finding, facts, {})


def _with_test(fault: Fault, number: int, pairing: Pairing) -> Item:
    name = re.sub(r"\W+", "_", f"{pairing.asked.function}_finding_{number}").strip("_")
    return item_of(fault, pairing)._replace(test=regression_test(fault.smallest or fault.example, pairing, name))


def inherited(parts: list[Checked]) -> Iterator[Item]:
    if checks := [_id(each, part.pairing) for part in parts for each in part.verdicts if each.standing == "inherited"]:
        function = Check.from_id(checks[0]).implementation
        yield Item(Finding("inherited", function, INHERITED, [], checks, checks[0]), [], {})


def _of_the_sides(pairing: Pairing) -> Iterator[str]:
    loaded = pairing.loaded
    if loaded.is_a_port:
        yield f"the function is {loaded.function.order.framework} and the reference {loaded.reference.order.framework}"
    if loaded.told.copied:
        yield "the function's parameters are set to the reference's"


def _families(trials: list[Trial]) -> str:
    names = list(dict.fromkeys(trial.family for trial in trials))
    dtypes = " and ".join(dict.fromkeys(trial.dtype for trial in trials))
    return f"{len(trials):,} of the inputs in {dtypes} ({', '.join(names[:4])}{', ...' * (len(names) > 4)})"


def of_derivatives(checks: list[Checked]) -> Iterator[str]:
    """The notes on the further kinds."""
    parts = [part for each in checks for part in each.further]
    for part in parts:
        kind = part.pairing.derivative
        if part.suspect:
            yield (
                f"Its {WORDS[kind]} differ from the reference's ({wording.symptom(part.suspect[0])}). "
                "That is usual for code that is written for gradients alone, "
                f"so it fails only with derivative={kind!r} or --derivative {kind}."
            )
    for kind, words in WORDS.items():
        asked = _asked(parts, kind)
        if unstable := [trial for part in asked for trial in part.examiner.unstable]:
            yield f"With {words}, the reference is unstable on {_families(unstable)}. The function is right there."
        if undefined := sum(part.examiner.undefined for part in asked):
            yield f"With {words}, the reference gives inf or NaN on {undefined:,} inputs, and excuses those elements."
        if spoilt := sum(len(part.spoilt) for part in asked):
            yield f"The {words} were not compared on {spoilt:,} inputs where the value or the gradient differs."
    if lacking := dict.fromkeys(each for part in (*checks, *parts) for each in part.lacking):
        yield f"Not offered: {'; '.join(lacking)}."


def _notes(checked: Checked) -> Iterator[str]:
    examiner = checked.examiner
    if examiner.unstable:
        yield f"The reference is unstable on {_families(examiner.unstable)}. The function is right there."
    if shared := [each.trial for each in checked.verdicts if each.standing == "inherited"]:
        yield f"The reference is unstable on {_families(shared)}, and so is the function."
    if examiner.outside:
        reasons = ", ".join(f"{reason} on {count:,}" for reason, count in examiner.outside.most_common())
        counts = f"{examiner.outside.total():,} of {checked.planned.total():,}"
        yield f"{counts} inputs are outside the reference's domain: it {reasons}."
    if examiner.undefined:
        yield f"On {examiner.undefined:,} inputs a gradient of the reference is inf or NaN, and excuses those elements."
    if not checked.pairing.oracle.exact.is_float64:
        yield "The reference works in float32 even when it is given float64, so the budgets are about 30 times wider."


def doubt_of_derivatives(parts: list[Checked]) -> str:
    """Why a kind that was asked for cannot pass, even if nothing blocks."""
    for kind, words in WORDS.items():
        doubts = [_doubt(part) if part.verdicts else "no input could be compared" for part in _asked(parts, kind)]
        if doubts and all(doubts):
            return f"with {words}, {doubts[0]}"
    return ""


def _asked(parts: list[Checked], kind: str) -> list[Checked]:
    return [part for part in parts if part.pairing.derivative == kind and part.pairing.asked.derivatives]


def _doubt(checked: Checked) -> str:
    planned, outside = checked.planned.total(), checked.examiner.outside.total()
    if checked.examiner.abandoned or checked.pairing.oracle.is_broken:
        return "a crash or a hang left checks undone"
    if planned - outside < FEWEST_JUDGED * planned:
        return (
            f"only {planned - outside:,} of {planned:,} inputs are in the reference's domain. "
            "Say in `roles` and `axes` what its arguments must be"
        )
    if planned - outside - checked.examiner.undefined < FEWEST_JUDGED * planned:
        return "the reference's own gradient is inf or NaN on most inputs, so little is left to compare"
    return ""


def _left_out(checked: Checked) -> Iterator[str]:
    pairing, examiner = checked.pairing, checked.examiner
    yield from (*pairing.left_out, *pairing.asked.without)
    if pairing.asked.in_place:
        yield "a second backward pass (it works in place)"
    for way in sorted(examiner.excused):
        yield (f"the {way} layout" if way in LAYOUTS else way) + " (the reference does otherwise there too)"
    if examiner.skipped:
        yield f"checks that could only repeat a finding ({examiner.skipped:,})"
    if examiner.abandoned:
        yield f"{examiner.abandoned:,} checks after the function had crashed or hung"


def _largest(dimension: str, judged: list[Trial]) -> str:
    """Not every size is tried in every dtype."""
    dtypes = dict.fromkeys(trial.dtype for trial in judged)
    reached = {dtype: max(trial.sizes[dimension] for trial in judged if trial.dtype == dtype) for dtype in dtypes}
    most = max(reached.values())
    less = "".join(f" ({size:,} in {dtype})" for dtype, size in reached.items() if size < most)
    return f"{dimension} over {most:,}{less}"


def _not_checked(checked: Checked) -> Iterator[str]:
    pairing = checked.pairing
    signature, asked, judged = pairing.signature, pairing.asked, [each.trial for each in checked.verdicts]
    yield from (dtype for dtype in FORMATS if all(trial.dtype != dtype for trial in judged))
    yield from [f"inputs other than {', '.join(asked.families)}"] * bool(asked.families)
    if signature.elements(signature.example_sizes) > LARGEST:
        yield "the example at its own size"
    for dimension in signature.sizes if judged else ():
        yield _largest(dimension, judged)
    if beyond := sorted(checked.planned.keys() - checked.examiner.inside):
        yield f"{', '.join(beyond[:6])}{' and others' * (len(beyond) > 6)} (outside the domain)"
    tried = {part.pairing.derivative: part for part in checked.further if part.verdicts}
    varied = tried.get(OTHER_INPUTS, checked).pairing.signature.gradients
    if idle := [each.name for each in signature.continuous if each.name not in varied]:
        yield f"the gradient of {', '.join(idle)}"
    if not asked.derivatives and (glanced := [name for name in varied if name not in signature.gradients]):
        yield f"the gradient of {', '.join(glanced)} on hard inputs"
    yield from (f"the function's own parameter {each}" for each in pairing.loaded.told.unshared[FUNCTION])
    if any(not axis.dimension for each in signature.inputs for axis in each.axes):
        yield "other sizes of the axes that are shown as numbers"
    yield "cuda" if pairing.loaded.function.order.device == "cpu" else "cpu"
    yield from (
        "other numbers of axes",
        "most values of options, other values of buffers",
        "stray NaN",
    )
    yield from (WORDS[kind] for kind in (SECOND, FORWARD) if kind not in asked.derivatives or kind not in tried)
