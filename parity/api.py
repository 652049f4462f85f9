"""The Python front."""

import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from .errors import ParityError
from .execution.plan import Selection
from .execution.pool import TIMEOUT, Pool
from .report.model import Report, as_facts, story
from .runs.findings import Finding
from .runs.gate import Gate
from .runs.severity import Severity
from .tools.check import checking, parcel
from .tools.check import report as of_kernel
from .tools.check.declared import Declared
from .tools.check.expected import expected
from .tools.check.keeping import for_references, kernel_pool
from .tools.check.kernel import Kernel
from .tools.check.objects import pins_of, stock_name
from .tools.check.reference.asked import (
    NEEDS_AN_EXAMPLE,
    NEEDS_NO_EXAMPLE,
    Asked,
    importable,
    keras_backend,
    refuse,
)
from .tools.check.reference.host import PairHost
from .tools.check.reference.naming import label, variable, variables
from .tools.check.reference.report import against_reference
from .tools.check.regression import UNNAMED
from .tools.comparing import diff
from .tools.explain.account import Account
from .tools.explain.readings import batch
from .tools.explain.reasoning import account
from .tools.translate import translation
from .tools.translate.translation import Translation

__all__ = ["CheckResult", "assert_parity", "check", "diff", "expected", "explain", "translate"]

Names = str | Sequence[str]
File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class CheckFinding(Finding):
    """A finding, with what the report shows of it."""

    blocks: bool
    facts: dict[str, str]  # of its smallest input, by label
    test: str  # Python to paste as a regression test


@dataclass(frozen=True, repr=False)
class CheckResult:
    """What `check` found. It is true if `ok`, and prints as a report."""

    ok: bool
    counts: dict[str, int]  # checks by verdict
    findings: list[CheckFinding]  # the function's own, whether they block or not; the worst comes first
    inherited: list[CheckFinding]  # faults that the stock function has too
    left_out: list[str]  # of what the stock function takes
    not_checked: list[str]  # all else that a pass says nothing about
    assumed: list[str]  # about each argument of an example
    _report: Report

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        report = self._report
        stories = (story(item) for item in report.items if item.finding.notable)
        return "\n\n".join([report.headline, *stories, *report.notes])


def check(
    function: Callable[..., Any],
    like: str | Callable[..., Any],
    *,
    example: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    framework: str = "",
    like_framework: str = "",
    roles: Mapping[str, str] | None = None,
    axes: Mapping[str, str] | None = None,
    gradients: Names | None = None,
    derivative: Names = (),
    dtype: Names = (),
    device: Names = (),
    ndim: int | None = None,
    without: Names = (),
    pin: Mapping[str, Any] | None = None,
    in_place: bool = False,
    output: int | str | None = None,
    family: Names = (),
    size: tuple[int, int] | str | None = None,
    mode: Names = (),
    impl: Names = (),
    profile: str = "quick",
    seed: int = 0,
    timeout: float = TIMEOUT,
    fail_on: Severity = "medium",
    accept: File | None = None,
    write_accept: File | None = None,
    reason: str = "",
) -> CheckResult:
    """Checks `function` as a replacement for `like`, in value and gradient.

    `like` is a stock loss or its name, or any callable if `example` gives the arguments of one call.
    `kwargs` adds keywords to the example. `framework` is the function's, and `like_framework` the reference's.
    `roles`, `axes` and `gradients` override what is worked out from the example.
    `derivative` names the kinds that must be right: "gradient", "other-inputs", "second" and "forward".
    `dtype`, `device` and `ndim` declare what it is made for; `without` names keywords or families to leave out.
    `pin` gives keywords the one value that it is for. With `in_place` it may overwrite its prediction.
    `output` is the position or name of the loss, if it returns several things.
    `size` checks one large input, of these rows and columns, in place of the families.
    A finding blocks if it is as severe as `fail_on`, unless the file `accept` covers it.
    `write_accept` adds what blocks to such a file, with the `reason`.
    Raises ParityError if nothing could be checked.
    """
    gate = Gate(fail_on, Path(accept) if accept else None, Path(write_accept) if write_accept else None, reason)
    impls, dtypes, modes, devices, families, left_out = (
        _several(each) for each in (impl, dtype, mode, device, family, without)
    )
    dtypes = tuple(map(_dtype_name, dtypes))
    if example is not None:
        refuse(NEEDS_NO_EXAMPLE, ndim=ndim, size=size, impl=impl)
        asked = Asked(
            function=label(function),
            reference=label(like),
            variables=variables(function, like, example),
            framework=framework,
            like_framework=like_framework,
            keras_backend=keras_backend(_keras_backend(), framework, like_framework),
            dtypes=dtypes,
            device=Asked.only("device", [str(each).partition(":")[0] for each in devices]),
            mode=Asked.only("mode", modes, "eager"),
            roles=roles or {},
            axes=axes or {},
            gradients=None if gradients is None else _several(gradients),
            derivatives=_several(derivative),
            pinned=tuple(pin or ()),
            in_place=in_place,
            output=output,
            families=families,
            without=left_out,
            profile=profile,
            seed=seed,
        )
        reference = importable(like) if isinstance(like, str) else like
        pair = {"function": function, "reference": reference, "example": example}
        return _against_reference(pair | {"keywords": {**(kwargs or {}), **(pin or {})}}, asked, gate, timeout)
    if not (name := like if isinstance(like, str) else stock_name(like)):
        raise ParityError(
            f"{label(like)} is not a stock loss: to check against your own reference, give `example=` too"
        )
    refuse(NEEDS_AN_EXAMPLE, kwargs=kwargs, framework=framework, like_framework=like_framework)
    refuse(NEEDS_AN_EXAMPLE, roles=roles, axes=axes, gradients=gradients)
    declared = Declared(pins_of(like, Declared(pin or {}).pins), in_place, output, _several(derivative))
    if not impl and "keras" in name and (backend := _keras_backend()):
        impls = (f"keras-{backend}",)
    families += ("large-" + (size if isinstance(size, str) else "x".join(map(str, size))),) if size else ()
    selection = Selection(impls, (), dtypes, modes, devices, families, profile)
    with kernel_pool(timeout, bool(selection.sizes)) as pool, tempfile.TemporaryDirectory(dir=pool.scratch) as folder:
        loader = parcel.loader(function, Path(folder))
        kernel = Kernel(pool, loader, name, selection, ndim, left_out, seed, declared)
        checked = checking.check(kernel, _name_of(function), gate)
    report = of_kernel.report(checked, getattr(function, "__name__", type(function).__name__), gate)
    return _result(report, checked.left_out, checked.not_checked)


def _against_reference(pair: dict[str, Any], asked: Asked, gate: Gate, timeout: float) -> CheckResult:
    with (
        for_references.pool(timeout, asked.keras_backend) as pool,
        tempfile.TemporaryDirectory(dir=pool.scratch) as folder,
    ):
        pool.hosting(PairHost(asked.keras_backend))  # it starts while the pair is packed
        told = against_reference(pool, Path(folder), f"**kernels.{parcel.loader(pair, Path(folder))}", asked, gate)
    return _result(told.report, told.left_out, told.not_checked, told.assumed)


def _result(report: Report, left_out: list[str], not_checked: list[str], assumed: Sequence[str] = ()) -> CheckResult:
    (run,) = report.runs.values()
    if report.status == 2:
        raise ParityError(
            " ".join([f"{report.headline}." if run.judged else "nothing could be checked.", *report.notes])
        )
    findings = [
        CheckFinding(
            **{each.name: getattr(item.finding, each.name) for each in fields(Finding)},
            blocks=report.blocks(item),
            facts=dict(as_facts(item)),
            test=item.test,
        )
        for item in report.items
    ]
    own, inherited = ([each for each in findings if each.kind == kind] for kind in ("fails", "inherited"))
    return CheckResult(report.status == 0, run.counts, own, inherited, left_out, not_checked, list(assumed), report)


def assert_parity(function: Callable[..., Any], like: str | Callable[..., Any], **options: Any) -> None:
    """As `check`, but raises AssertionError with the findings."""
    __tracebackhide__ = True
    if not (result := check(function, like, **options)):
        raise AssertionError(repr(result))


def explain(
    predictions: Any,
    targets: Any = None,
    observed: Mapping[str, str | float] | None = None,
    *,
    further: Sequence[Any] = (),
    weight: Any = None,
    loss: str | None = None,
    input: str | None = None,
    ignore: int | None = None,
    options: Mapping[str, Any] | None = None,
    verify: bool = True,
) -> Account:
    """Why frameworks give different losses on this batch. Give observed numbers as text, with the digits you saw.

    `further` has the arrays after the first two, for a loss that takes more. Or `predictions` is a mapping
    of all the arrays, by the loss's names for them. `ignore` is the label of padding, and `options` are the loss's own.
    `verify=False` skips running the installed frameworks.
    """
    readings = batch(predictions, targets, weight, loss, input, further, ignore=ignore, options=options)
    with Pool() as pool:
        numbers = {name: str(number) for name, number in (observed or {}).items()}
        return account(readings, numbers, pool if verify else None)


def translate(call: str, to: str, *, backend: str = "", soft_targets: bool = False, verify: bool = True) -> Translation:
    """Code for torch, keras or optax that gives the value and gradient of a stock call, whose text is never evaluated.

    `backend` is Keras's. `verify=False` skips running both sides on the installed frameworks.
    """
    with Pool() as pool:
        return translation.translate(call, to, pool if verify else None, backend, soft_targets)


def _several(names: Any) -> tuple[Any, ...]:
    """One name or dtype, or a list of them."""
    if names is None:
        return ()
    return tuple(names) if isinstance(names, list | tuple | set) else (names,)


def _name_of(function: Any) -> str:
    """For a test to call it by: its own name if it was defined at the top of a module, or else the caller's for it."""
    name = getattr(function, "__qualname__", "")
    return name if name.isidentifier() else variable(function, UNNAMED)


def _dtype_name(dtype: Any) -> str:
    """Of a name, or of any framework's dtype."""
    return str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype)).rpartition(".")[2]


def _keras_backend() -> str:
    keras = sys.modules.get("keras")
    return str(keras.backend.backend()) if keras else os.environ.get("KERAS_BACKEND", "")
