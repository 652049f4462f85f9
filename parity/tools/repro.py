"""Standalone scripts that show one check, with NumPy and one framework."""

import base64
import inspect
import json
import textwrap
import zlib
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from ..adapters.base import Adapter, carried
from ..cases.large import is_large
from ..errors import ParityError
from ..execution.plan import case_for
from ..execution.pool import Pool
from ..judging import bias
from ..judging.observation import Observation
from ..ledger import CAUSES
from ..model.case import Case, Check
from ..model.formats import Array
from ..model.nonfinite import MINUS_INF, NAN, PLUS_INF, flags_of
from ..model.tangents import tangents
from ..model.versions import Versions
from ..oracles.comparison import usage
from ..oracles.expectation import Expectation, Span
from ..report.model import printable, what_to_do
from ..runs.changes import symptom
from ..runs.record import WRONG, Result
from ..worker.outputs import VALUE, gradient_names, gradient_of, product_names
from ..worker.storage import CONTIGUOUS, layout_of, placement
from ..worker.wire import UNTENSORED, UPSTREAM
from .helpers import helpers
from .telling import is_right, print_digits
from .trial import Trial

BRIEF = 64  # elements that are written out
AS_IT_IS: dict[str, Any] = {"drop_whitespace": False, "replace_whitespace": False}
TEMPLATES = Environment(loader=PackageLoader("parity.report"), trim_blocks=True, keep_trailing_newline=True)


def script(pool: Pool, check: Check, seed: int = 0, whole: bool = False) -> str:
    """`whole` keeps the input as it is."""
    name, spec, mode, device = check.implementation, check.spec, check.mode, check.device
    if is_large(spec.family):
        raise ParityError(f"a script cannot hold the input of {spec.family}: rerun it with `parity run --check`")
    adapter, versions = pool.adapters[name], pool.versions(name)
    if reason := pool.obstacle(name, mode, device):
        raise ParityError(f"cannot run {check.id}: {reason}")
    lack = adapter.unsupported(spec, versions) or adapter.unsupported_on(spec, versions, mode, device)
    if lack := lack or ("this mode" if mode not in adapter.modes else ""):
        raise ParityError(f"cannot run {check.id}: {name} lacks {lack}")
    trial, case = Trial(pool, check), case_for(spec, seed)
    first = trial.judged(case)
    leans = first.problem_kind == "bias"
    if not whole and (first.verdict in WRONG or case.prediction.size > BRIEF):
        case = trial.smallest(case, first)
    result, inputs, expectation = trial.judged(case), adapter.inputs(adapter.supplied(case)), trial.expected(case)
    expected, upstream_place = None, None
    if expectation and not expectation.raises:
        expected = _expected(expectation, trial.observed(case), every_element=leans)
        if (layout := layout_of(case.memory, UPSTREAM)) != CONTIGUOUS:
            upstream_place = placement(np.resize(case.upstream, expectation.types[VALUE].shape), layout)
    program = pool.program(name, case.spec, inputs)
    return TEMPLATES.get_template("repro.py.jinja").render(
        comments=[check.id, f"{result.verdict}."],
        why=_as_literals(_why(result, versions, case.loss)),
        error=repr(result.seen.error) if result.seen.error else "",
        requirements=json.dumps(versions.pins() + ["autograd"] * (name == "numpy") + ["scipy"] * (name == "keras-jax")),
        adapter=adapter,
        check=check,
        case=case,
        helpers=helpers(check),
        settings=program.setup,
        source=program.source,
        inputs={key: _input(array, dtype, layout_of(case.memory, key)) for key, (array, dtype) in inputs.items()},
        upstream=case.upstream.tolist(),
        upstream_place=upstream_place,
        unchanged=any(name != UPSTREAM for name in result.seen.modified),
        gradient_names=gradient_names(case.differentiable),
        further=further_code(adapter, adapter.supplied(case)) if case.options.is_further else "",
        expected=expected,
        allowed_bias=bias.allowed_in(case, expectation) if expectation and leans else 0,
        judging=_judging(leans),
    )


def _why(result: Result, versions: Versions, loss: str) -> list[str]:
    """Paragraphs on what the check did when the script was written, which may be run with other releases."""
    named = [f"{name} {version}" for name, version in versions.items() if name != "numpy" or len(versions) == 1]
    releases = f"With {', '.join(named)}"
    if result.verdict == "known_defect":
        paragraphs = []
        for entry in (CAUSES[name] for name in result.defects):
            paragraphs.append(f"Why: {entry.summary} {releases}, this is the known defect {entry.name}.")
            facts = what_to_do(entry, [loss])
            paragraphs += [f"{label.capitalize()}: {text}" for label, text in facts if label != "docs"]
        return paragraphs
    if result.verdict == "fails":
        return [f"{releases}, the check fails ({symptom(result)}), and loss-parity knows no cause for that."]
    if result.verdict == "recorded":
        does = f"raises {result.seen.error}" if result.seen.error else "returns numbers"
        return [f"The input is invalid. {releases}, the call {does}."]
    if result.seen.error:
        return [f"{releases}, it raises by design.", *(CAUSES[name].summary for name in result.conventions)]
    return [f"{releases}, the result was right, so look at what differs here: the releases, or the machine."]


def _as_literals(paragraphs: list[str]) -> list[str]:
    """String literals, one for each line, that join to the text. A line break would spoil a remedy that is pasted."""
    text = "\n".join(map(printable, paragraphs))
    lines = (line for each in text.splitlines(keepends=True) for line in textwrap.wrap(each, 108, **AS_IT_IS))
    return [repr(line) for line in lines]


def further_code(adapter: Adapter, case: Case) -> str:
    """Statements that put a case's further derivatives in the dictionary `further`, given `forward` and its inputs."""
    kind = case.options.derivative
    return TEMPLATES.get_template("further.py.jinja").render(
        backend=adapter.backend,
        kind=kind,
        arguments=list(adapter.inputs(case)),
        names=case.other_inputs or case.differentiable,
        tangents=[literal(carried(each, case.dtype)) for each in tangents(case).values()],
        upstream=case.upstream.tolist(),
        outputs=list(map(gradient_of, case.other_inputs)) or product_names(kind, case.differentiable),
    )


def _input(array: Array, dtype: str, layout: str) -> dict[str, Any]:
    if dtype in UNTENSORED:
        given = UNTENSORED[dtype](array)
        return {"plain": literal(np.asarray(given)) + "[()]" if hasattr(given, "dtype") else repr(given)}
    place = placement(array, layout) if layout != CONTIGUOUS else None
    return {"array": literal(carried(array, dtype)), "dtype": dtype, "place": place}


def _judging(leans: bool) -> str:
    """The source of the functions by which a run decides, and of those that tell the outcome."""
    functions: list[Any] = [flags_of, usage, print_digits, is_right, *[bias.lean] * leans]
    flags = f"PLUS_INF, MINUS_INF, NAN = {PLUS_INF}, {MINUS_INF}, {NAN}\n"
    return "\n\n".join([flags, *map(inspect.getsource, functions)])


def _expected(expectation: Expectation, observation: Observation, every_element: bool) -> dict[str, dict[str, Any]]:
    """By output. A large one is checked on a few elements."""
    expected = {}
    for name, span in expectation.whole().items():
        kept = np.arange(span.exact.size)
        if kept.size > BRIEF and not every_element:
            kept = _telling(span.at(kept), observation.outputs.get(name))
        part = span.at(kept)
        expected[name] = {
            "type": expectation.types[name],
            "indices": "slice(None)" if kept.size == span.exact.size else kept.tolist(),
            "exact": literal(part.exact),
            "budget": literal(part.budget),
            "fragile": literal(part.fragile) if part.fragile.any() else 0,
        }
    return expected


def _telling(span: Span, actual: Array | None) -> Array:
    """The indices of the first two elements, and of the worst."""
    if actual is None or actual.size != span.exact.size:
        return np.arange(2)
    return np.union1d([0, 1], usage(actual, span).argmax())


def literal(array: Array) -> str:
    """Source text for exactly this array: its elements, its runs of equal elements, or its bytes."""
    flat, kind = array.ravel(), f"np.{array.dtype.name.replace('bool', 'bool_')}"

    def listed(values: Array) -> str:
        text = np.array2string(values, 110, separator=", ", formatter={"all": str}, threshold=2 * BRIEF)
        return text.replace("nan", "np.nan").replace("inf", "np.inf").replace("\n", "\n   ")

    if 0 < flat.size <= BRIEF:
        return f"np.array({listed(array)}, {kind})"
    starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]][: flat.size])
    if len(starts) <= BRIEF:
        lengths = np.diff(starts, append=flat.size).tolist()
        return f"np.repeat(np.array({listed(flat[starts])}, {kind}), {lengths or 0}).reshape({array.shape})"
    packed = base64.b64encode(zlib.compress(array.tobytes(), 9)).decode()
    return f'np.frombuffer(zlib.decompress(base64.b64decode("{packed}")), {kind}).reshape({array.shape})'
