"""A kernel's derivatives beyond the gradient. The stock function is their reference, on a few of its calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...adapters.base import Inputs, carried
from ...errors import ParityError
from ...losses import LOSSES
from ...losses.loss import COUNTS, Role
from ...model.case import Spec, spell
from ...model.formats import FORMATS
from ...report.model import Item
from ...runs.record import Result
from ...runs.severity import rank
from ...worker.paired.order import DESCRIBE, FUNCTION, REFERENCE, Order
from .adapter import KERNEL
from .kernel import Kernel
from .reference import checking, report
from .reference.asked import Asked
from .reference.checking import Checked
from .reference.derivatives import WORDS, require_offered
from .reference.loading import Loaded, described
from .reference.pairing import PADDING, paired
from .reference.sides import Side
from .regression import call_of_parity

ORDINARY = ("ordinary",)
BEYOND = ("signed", "soft")  # families that leave an example's domain, which here is the loss's own


@dataclass
class Derivatives:
    results: list[Result] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    doubt: str = ""


def unchecked() -> Derivatives:
    return Derivatives(not_checked=[*WORDS.values()])


def derivatives(kernel: Kernel, name: str, first_number: int) -> Derivatives:
    """`name` is what the user calls the function, and the tests of its findings are numbered from `first_number`."""
    kinds = [kind for kind in kernel.declared.derivatives if kind in WORDS]
    if kernel.declared.derivatives and not kinds:
        return unchecked()
    checks, failures = [], []
    for spec, asked in _calls(kernel):
        try:
            checks.append(checking.check_further(paired(_loaded(kernel, spec, asked), asked)))
        except ParityError as error:  # the kernel's own check has judged this call, so it is only told
            failures.append(f"further derivatives with {asked.call} ({error})")
    if kinds and not checks:
        raise ParityError(f"cannot check {failures[0] if failures else 'further derivatives on any call'}")
    parts = [part for each in checks for part in each.further]
    lacking = [text for each in checks for text in each.lacking]
    require_offered(kinds, [part.pairing for part in parts], lacking)
    not_checked = [words for kind, words in WORDS.items() if kind not in kinds]
    not_checked += dict.fromkeys([*(_on_some(text) for text in lacking), *failures] if kinds else ())
    return Derivatives(
        report.results_of(parts),
        [*_findings(kernel, parts, name, first_number), *report.inherited(parts)],
        list(dict.fromkeys(report.of_derivatives(checks))),
        not_checked,
        report.doubt_of_derivatives(parts),
    )


def _on_some(lack: str) -> str:
    """Without its reason, which a note gives."""
    return lack.partition(" (")[0] + " in some calls"


def _calls(kernel: Kernel) -> Iterator[tuple[Spec, Asked]]:
    """Unasked, the plainest call. Asked, hard inputs for each kind of target and for every option at once."""
    selection, declared = kernel.selection, kernel.declared
    dtypes = selection.dtypes or ("float32", "bfloat16")
    first = next(dtype for dtype in ("float32", *FORMATS) if dtype in dtypes)
    for plan in kernel.plans():
        if _has_lengths(plan.loss) and not declared.derivatives:  # its loops take long to compile
            continue
        hard = plan.of_each_kind()
        for options in dict.fromkeys(hard + plan.of_each_option() if declared.derivatives else hard[:1]):
            if not (usable := [each for each in dtypes if kernel.allowed(Spec(plan.loss, "ordinary", options, each))]):
                continue
            is_hard = bool(declared.derivatives) and options in hard and selection.families != ORDINARY
            is_resizable = not (_has_lengths(plan.loss) or kernel.adapter.facts["interpreted"])
            spec = Spec(plan.loss, "ordinary", options, first if first in usable else usable[0])
            inputs = _inputs(kernel, spec)
            asked = Asked(
                function=KERNEL,
                reference=plan.loss,
                call=spell(options),
                dtypes=tuple(usable) if is_hard else (spec.dtype,),
                roles=_roles(spec, inputs),
                axes={} if is_hard and is_resizable and options == hard[0] else _fixed_axes(inputs),
                gradients=kernel.case(spec).differentiable,
                derivatives=declared.derivatives,
                in_place=declared.in_place,
                families=() if is_hard else ORDINARY,
                without=(*BEYOND, *[PADDING] * (options.ignore is None)),
                profile=selection.profile,
                seed=kernel.seed,
            )
            yield spec, asked


def _has_lengths(loss: str) -> bool:
    return any(each.role is Role.INTEGERS for form in LOSSES[loss].forms.values() for each in form.inputs.values())


def _roles(spec: Spec, inputs: Inputs) -> dict[str, str]:
    """Those that the numbers do not tell. Labels and lengths must fit each other, and counts have a gradient."""
    form = LOSSES[spec.loss].forms[spec.options.form]
    if _has_lengths(spec.loss):
        return {name: "fixed" for name in inputs if name not in (*form.differentiable, "weight")}
    return {name: "positive" for name, each in form.inputs.items() if each.domain == COUNTS}


def _inputs(kernel: Kernel, spec: Spec) -> Inputs:
    return kernel.adapter.inputs(kernel.case(spec))


def _fixed_axes(inputs: Inputs) -> dict[str, str]:
    """Finding the dimensions takes calls on other shapes, which JAX compiles."""
    return {name: " ".join(map(str, array.shape)) for name, (array, _) in inputs.items()}


def _loaded(kernel: Kernel, spec: Spec, asked: Asked) -> Loaded:
    """Each side in the worker that already has it."""
    inputs, device = _inputs(kernel, spec), kernel.devices()[0]
    arrays = {name: carried(array, dtype) for name, (array, dtype) in inputs.items()}
    example = {name: (array.tolist(), array.dtype.name) for name, array in arrays.items()}

    def side(implementation: str, name: str) -> Side:
        adapter = kernel.pool.adapters[implementation]
        sources = {dtype: adapter.source(spec._replace(dtype=dtype), list(inputs)) for dtype in FORMATS}
        setup = f"inf, nan = float('inf'), float('nan'); pair = pair_of({sources!r}, {example!r}, globals())"
        order = Order(name, adapter.backend, device)
        return Side(kernel.pool.worker(implementation, device), setup, kernel.pool.scratch, order)

    reference = side(kernel.stock, REFERENCE)
    told = described(reference.but(side=DESCRIBE))
    arguments = [each._replace(dtype=inputs[each.name][1]) for each in told.arguments if each.name in inputs]
    told = told._replace(arguments=arguments, framework=kernel.adapter.backend, options={})
    return Loaded.of(told, reference, side(KERNEL, FUNCTION))


def _findings(kernel: Kernel, parts: Sequence[Checked], name: str, first_number: int) -> Iterator[Item]:
    """A fault that an earlier call has shown on as few inputs is the same finding."""
    found: dict[tuple[str, frozenset[str]], Item] = {}
    for part in parts:
        kind, asked = part.pairing.derivative, part.pairing.asked
        for fault in part.faults:
            item = report.item_of(fault, part.pairing)
            if key := next((key for key in found if key[0] == kind and key[1] <= fault.topics), None):
                found[key] = _joined(found[key], item)
                continue
            keywords = {
                "derivative": part.pairing.kinds,
                "dtype": fault.example.trial.dtype,
                "family": not fault.topics and "ordinary",
            }
            test = call_of_parity(kernel, name, first_number + len(found), keywords)
            found[kind, fault.topics] = item._replace(example=[("options", asked.call), *item.example], test=test)
    yield from found.values()


def _joined(item: Item, other: Item) -> Item:
    severity = min(item.finding.severity, other.finding.severity, key=rank)
    checks = item.finding.checks + other.finding.checks
    return item._replace(finding=replace(item.finding, checks=checks, severity=severity))
