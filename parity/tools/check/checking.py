"""Runs a kernel over its cases."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from ...cases.build import elements
from ...cases.shapes import axes
from ...execution.profiles import Planned
from ...execution.room import require_room
from ...execution.runner import Runner
from ...execution.suite import Progress, environment, selected_devices
from ...losses import LOSSES
from ...model.case import Spec, has_labels
from ...model.formats import FORMATS
from ...runs.findings import Finding
from ...runs.gate import Gate
from ...runs.record import Result, Run
from ...worker.wire import ABANDONED
from . import draws, interpreted
from .adapter import KERNEL
from .derivatives import Derivatives, derivatives, unchecked
from .diagnosis import Diagnosis, diagnosed, inherited
from .kernel import PADDING, SECOND_BACKWARD, SOFT, Kernel
from .regression import regression_test

MOST_CRASHES = 5  # each costs a restart
REFUSALS = {SOFT: f"{SOFT} (it raises on them)", PADDING: f"{PADDING} (it raises on the label -100)"}


@dataclass
class Checked:
    like: str
    run: Run
    diagnoses: list[Diagnosis] = field(default_factory=list)  # of the function's own faults
    tests: list[str] = field(default_factory=list)  # one for each of those
    inherited: list[Finding] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # of what the stock function takes
    not_checked: list[str] = field(default_factory=list)  # all else that a pass says nothing about
    derivatives: Derivatives = field(default_factory=Derivatives)  # beyond the gradient
    takes_bad_labels: bool = False
    doubt: str = ""  # why it cannot pass, whatever is accepted


def check(
    kernel: Kernel, name: str, gate: Gate, require: Sequence[str] = (), progress: Progress | None = None
) -> Checked:
    """`name` is what the user calls the function."""
    specs, modes = kernel.cases(), kernel.selection.modes or ("eager",)
    require_room(specs, [kernel.adapter], kernel.pool.scratch)
    kernel.pool.require(require, [KERNEL])
    run = Run({**asdict(kernel.selection), "seed": kernel.seed}, environment(kernel.pool, [KERNEL]))
    runner = Runner(kernel.pool, [KERNEL], selected_devices(kernel.selection), kernel.seed)
    plan, worker, abandoned = [Planned(spec, modes) for spec in specs], kernel.pool.worker(KERNEL), 0
    worker.patience = MOST_CRASHES
    for judged in runner.run(plan, progress(len(plan)) if progress else lambda: None):
        if judged.result.seen.error == ABANDONED:
            abandoned += 1
        else:
            check = judged.result.check
            run.results.append(kernel.verdict(check, judged.subject, judged.observation, judged.result))
    if worker.patience == MOST_CRASHES and draws.FAMILY not in kernel.without:
        run.results += draws.biased(kernel, run.results)
    run.gaps, worker.patience = runner.gaps, math.inf
    left_out = sorted(kernel.left_out | kernel.without | {REFUSALS[name] for name in kernel.raises_on})
    if kernel.ndim:
        left_out.append(f"inputs that are not {kernel.ndim}-D")
    if kernel.pins.values:
        left_out.append(f"calls without {kernel.pins}")
    if kernel.declared.in_place and kernel.adapter.backend == "torch":
        left_out += [f"{name} (it works in place)" for name in (SECOND_BACKWARD, "expanded predictions")]
    if abandoned:
        left_out.append(f"{abandoned:,} checks after the function had crashed or hung {MOST_CRASHES} times")
    # What is new is diagnosed on its own, so that it cannot hide behind the example of an accepted finding.
    new, accepted = ([each for each in run.failures if gate.pins(each) == pinned] for pinned in (False, True))
    diagnoses = diagnosed(kernel, run, new) + diagnosed(kernel, run, accepted)
    checked = Checked(
        kernel.like,
        run,
        diagnoses,
        [regression_test(kernel, each.example, name, number) for number, each in enumerate(diagnoses, 1)],
        inherited(run),
        left_out,
        list(_not_checked(kernel, run, specs)),
        takes_bad_labels=_takes_bad_labels(kernel, run),
        doubt=f"{abandoned:,} checks were abandoned after crashes or hangs" if abandoned else "",
    )
    # These come last, since they change the workers' settings.
    is_due = not abandoned and _is_due_derivatives(kernel, run, new)
    checked.derivatives = derivatives(kernel, name, len(diagnoses) + 1) if is_due else unchecked()
    checked.not_checked += checked.derivatives.not_checked
    return checked


def _is_due_derivatives(kernel: Kernel, run: Run, failures: list[Result]) -> bool:
    """Unasked, they go with the ordinary eager checks, and only if those are right."""
    if kernel.declared.derivatives:
        return bool(run.judged)
    ordinary = {each.id for each in run.results if (each.check.spec.family, each.check.mode) == ("ordinary", "eager")}
    return bool(ordinary) and not any(each.id in ordinary for each in failures)


def _takes_bad_labels(kernel: Kernel, run: Run) -> bool:
    """Whether it answers for a label past the last class, where the stock function raises.

    That has no right answer, so it is told and is no failure. On a GPU it could cost the worker its context.
    """
    for check in draws.right_on_ordinary(run.results):
        options = check.spec.options
        if check.device == "cpu" and has_labels(check.spec.loss, options) and options.layout != "vector":
            case = kernel.case(check.spec._replace(family="label-too-large"))
            mine, stock = (kernel.observe(name, case, check).seen.error for name in (KERNEL, kernel.stock))
            return bool(stock and not mine)
    return False


def _not_checked(kernel: Kernel, run: Run, specs: list[Spec]) -> Iterator[str]:
    checks = [result.check for result in run.results]
    yield from (dtype for dtype in FORMATS if all(check.spec.dtype != dtype for check in checks))
    yield from (device for device in kernel.adapter.devices if all(check.device != device for check in checks))
    yield from (f"{mode} mode" for mode in kernel.adapter.modes if all(check.mode != mode for check in checks))
    if kernel.selection.families:
        yield f"inputs other than {', '.join(kernel.selection.families)}"
    elif specs:
        larger = "" if LOSSES[specs[0].loss].axes else " (`size` checks a larger input)"
        yield f"more than {max(elements(spec) for spec in specs):,} elements{larger}"
    if kernel.adapter.facts["interpreted"]:
        yield from interpreted.not_checked(bool(kernel.selection.families))
    if not kernel.ndim and specs:
        yield f"more than {max(axes(spec.options.layout) for spec in specs)} axes"
    yield from (
        "invalid input",
        "other values of the options",
        "options by position",
        "shapes that broadcast",
        *["masks"] * (kernel.stock != "torch"),
    )
    yield "mixed precision (autocast)"
