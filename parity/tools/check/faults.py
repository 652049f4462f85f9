"""Tells a kernel's faults apart by what sets them off: a context, an option, a size or hard values."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...cases.build import FAMILIES, elements
from ...cases.shrink import shrink
from ...judging.subject import Subject
from ...losses import LOSSES
from ...model.case import Case
from ...runs.grading import offset
from ...runs.record import Result, Run
from ...worker.storage import layout_of
from .adapter import KERNEL
from .grading import HIGH, Grader
from .kernel import SECOND_BACKWARD, Kernel
from .triggers import NUMBERS, ORDINARY, Triggers, manner

FEW, SMALL = 50, 200  # elements: too few for a fault of size, and as many as the smallest family of a recipe has
MOST_TRIED, LARGEST_TRIED = 3, 200_000  # families that are shrunk to see if they need their size, and their elements
GLARING = 0.01  # a relative error
_WITHOUT_GRADIENTS = ("no-gradient", "no_grad", "inference_mode", "eval")


class Fault(NamedTuple):
    failures: list[Result]
    witnesses: list[Result]  # those of them that no other fault is likely to spoil too
    modified: str = ""  # if the fault is a write to an input, its name

    @property
    def everyday(self) -> bool:
        return any(each.check.spec.family in ORDINARY for each in self.witnesses)


def faults(kernel: Kernel, run: Run, failures: list[Result], grade: Grader) -> Iterator[Fault]:
    """A check that is wrong in its numbers belongs to one fault, and also to one for each input that it modified."""
    rest = [each for each in failures if not (each.problem_kind == "misconduct" and each.seen.modified)]
    for name in dict.fromkeys(name for each in failures for name in each.seen.modified):
        writes = [each for each in failures if name in each.seen.modified]
        ensuing = [each for each in rest if _ensues_from_write(each, name)]
        rest = [each for each in rest if not _ensues_from_write(each, name)]
        yield Fault(writes + [each for each in ensuing if name not in each.seen.modified], writes, name)
    in_contexts = defaultdict(list)
    for failure in rest:
        in_contexts[_WITHOUT_GRADIENTS[0] if failure.context in _WITHOUT_GRADIENTS else failure.context].append(failure)
    usual = in_contexts.pop("", [])
    for alike in in_contexts.values():
        if usual and all(grade(each).rounding for each in alike):  # the usual call's weakness, rounded another way
            usual += alike
        else:
            yield Fault(alike, alike)
    if usual:
        yield from _of_usual_calls(kernel, run, usual, grade)


def _ensues_from_write(failure: Result, name: str) -> bool:
    spec = failure.check.spec
    is_prediction = name == LOSSES[spec.loss].inputs[0]
    return layout_of(spec.options.storage, name) == "expanded" or (is_prediction and failure.context == SECOND_BACKWARD)


def _of_usual_calls(kernel: Kernel, run: Run, failures: list[Result], grade: Grader) -> Iterator[Fault]:
    triggers = Triggers(failures, run, grade)
    triggered: dict[int, list[Result]] = defaultdict(list)  # by the trigger's id
    shared, by_inputs = set(), defaultdict(list)
    for failure in failures:
        if not (found := list(triggers.of(failure))):
            by_inputs[manner(failure)].append(failure)
            continue
        triggered[id(found[0])].append(failure)
        if len(found) > 1:
            shared.add(failure.id)
    for alike in list(by_inputs.values()):
        needed = frozenset.intersection(*map(triggers.options, alike))
        if owner := next((each for each in triggers.found if each.options and each.options <= needed), None):
            triggered[id(owner)] += by_inputs.pop(manner(alike[0]))  # an option's fault, in another manner
    hard = {each.check.spec.family for alike in by_inputs.values() for each in alike}.difference(ORDINARY)
    for alike in triggered.values():
        alone = [each for each in alike if each.id not in shared and each.check.spec.family not in hard]
        yield Fault(alike, alone or alike)
    for way, alike in by_inputs.items():
        for part in filter(None, _by_input(kernel, alike, grade) if way == NUMBERS else [alike]):
            yield Fault(part, [each for each in part if not is_fixture(each)] or part)


def _by_input(kernel: Kernel, failures: list[Result], grade: Grader) -> Iterator[list[Result]]:
    """Those that need a size, those that only lose digits, and those that other hard values spoil."""
    sized = _families_of_size(kernel, failures, grade)
    yield [each for each in failures if each.check.spec.family in sized]
    failures = [each for each in failures if each.check.spec.family not in sized]
    far = [each for each in failures if offset(each.check.spec)]
    # If large numbers cost it no more than digits, then its gross errors have another cause.
    if any(each.check.spec.dtype != "float64" for each in far) and all(grade(each).rounding for each in far):
        yield [each for each in failures if grade(each).rounding]
        failures = [each for each in failures if not grade(each).rounding]
    yield failures


def _families_of_size(kernel: Kernel, failures: list[Result], grade: Grader) -> set[str]:
    """Those whose size is at fault, and not their values: no small family of the same recipe fails, nor a part."""
    if all(elements(each.check.spec) > FEW for each in failures):
        return {each.check.spec.family for each in failures}
    small = {_recipe(each) for each in failures if elements(each.check.spec) <= SMALL}
    suspects = [each for each in failures if _recipe(each) not in small]
    families = {each.check.spec.family for each in suspects}
    tried: set[str] = set()
    glaring = (each for each in suspects if _is_glaring(each) and not is_fixture(each))
    for failure in sorted(glaring, key=lambda each: (elements(each.check.spec), -each.usage)):
        spec = failure.check.spec
        if spec.family not in tried and len(tried) < MOST_TRIED and grade(failure) == HIGH:
            if elements(spec) > LARGEST_TRIED or _needs_its_size(kernel, failure):
                return families - tried
            tried.add(spec.family)
    return set()


def _is_glaring(failure: Result) -> bool:
    """A slight error that hard values bring out also adds up over many terms."""
    worst = failure.worst
    return worst is not None and not abs(worst.actual - worst.expected) <= GLARING * abs(worst.expected)


def _recipe(failure: Result) -> str:
    return re.sub(r"-\d+$", "", failure.check.spec.family)


def is_fixture(failure: Result) -> bool:
    """Stored data has both sizes and values of its own, so it tells neither apart."""
    family = FAMILIES.get(failure.check.spec.family)
    return family is not None and family.group == "fixture"


def _needs_its_size(kernel: Kernel, failure: Result) -> bool:
    check = failure.check
    whole = kernel.case(check.spec)
    sizes = [whole.prediction.size]

    def survives(case: Case) -> bool:
        if sizes[-1] <= FEW or case.prediction.size == sizes[-1]:
            return False
        if fails := kernel.verdict(check, Subject(case), kernel.observe(KERNEL, case, check)).verdict == "fails":
            sizes.append(case.prediction.size)
        return fails

    return shrink(whole, survives, options=False).prediction.size > FEW
