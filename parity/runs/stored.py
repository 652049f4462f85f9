"""Format 2 of a run file, as docs/run-files.md describes it."""

from collections import Counter
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from ..model.formats import FORMATS
from ..oracles.expectation import ArrayType, Span
from ..worker.outputs import GRADIENT, VALUE
from .record import Gap, Problem, Result, Run, Seen, Verdict, Worst
from .sample import Place, carrier, sampled
from .totals import Totals

KIND, FORMAT = "loss-parity run", 2

Number = float | Literal["nan", "inf", "-inf"]  # JSON has no others
Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 48)]


class Header(msgspec.Struct):
    kind: str
    format: int


class StoredSpan(msgspec.Struct, omit_defaults=True, gc=False):
    exact: bytes
    budget: bytes
    fragile: bytes = b""


class StoredOutput(msgspec.Struct, omit_defaults=True, gc=False):
    shape: tuple[Count, ...]
    dtype: str
    sample: bytes
    expected: StoredSpan | None = None


class StoredWorst(msgspec.Struct, gc=False):
    output: str
    position: tuple[int, ...]
    expected: Number
    actual: Number
    budget: Number


class StoredCheck(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    inputs: str
    verdict: Verdict
    error: str = ""
    outputs: dict[str, StoredOutput] = {}
    modified: tuple[str, ...] = ()
    unrepeatable: bool = False
    digest: int = 0
    totals: Totals | None = None
    conventions: tuple[str, ...] = ()
    defects: tuple[str, ...] = ()
    usage: Number = 0.0
    relative_error: Number = 0.0
    problem: Problem | None = None
    worst: StoredWorst | None = None
    wrong: tuple[str, ...] | None = ()
    gone: str = ""
    cpu_gap: Number | None = None
    context: str = ""


class StoredGap(msgspec.Struct):
    implementation: str
    loss: str
    dtype: str
    mode: str
    device: str
    verdict: Literal["unsupported", "not_run"]
    reason: str
    checks: Count


class Document(Header):
    complete: bool
    settings: dict[str, Any]
    environment: dict[str, Any]
    gaps: list[StoredGap]
    checks: list[StoredCheck]


class _Worker(msgspec.Struct):
    python: str = ""
    versions: dict[str, str] = {}
    numerics: dict[str, Any] = {}


class _Environment(msgspec.Struct):
    """The parts that readers rely on. The whole is kept as it was stored."""

    machine: dict[str, Any]
    variables: dict[str, str]
    implementations: dict[str, _Worker]
    interpreter: str
    requirements: list[str] = []


class _Fixture(msgspec.Struct):
    family: str
    path: str


class _Settings(msgspec.Struct):
    """Likewise."""

    implementations: list[str] = []
    losses: list[str] = []
    families: list[str] = []
    dtypes: list[str] = []
    modes: list[str] = []
    devices: list[str] = []
    fixtures: list[_Fixture] = []
    shard: tuple[int, int] = (1, 1)

    def __post_init__(self) -> None:
        number, count = self.shard
        if not 1 <= number <= count:
            raise ValueError("there is no such shard")


def number(value: float, digits: int = 17) -> Any:
    return float(f"{value:.{digits}g}") if abs(value) < np.inf else str(value)


def document_of(run: Run) -> Document:
    gaps = [StoredGap(**gap._asdict(), checks=count) for gap, count in run.gaps.items()]
    return Document(KIND, FORMAT, run.complete, run.settings, run.environment, gaps, list(map(_stored, run.results)))


def _stored(result: Result) -> StoredCheck:
    return StoredCheck(
        id=result.id,
        inputs=result.inputs,
        verdict=result.verdict,
        error=result.seen.error,
        outputs={name: _stored_output(result, name) for name in result.seen.types},
        modified=result.seen.modified,
        unrepeatable=result.seen.unrepeatable,
        digest=result.digest,
        totals=result.totals,
        conventions=result.conventions,
        defects=result.defects,
        usage=number(result.usage, 3),
        relative_error=number(result.relative_error, 2),
        problem=result.problem,
        worst=_stored_worst(result.worst) if result.worst else None,
        wrong=result.wrong,
        gone=result.gone,
        cpu_gap=result.cpu_gap and number(result.cpu_gap, 3),
        context=result.context,
    )


def _stored_output(result: Result, name: str) -> StoredOutput:
    seen = result.seen.types[name]
    output = StoredOutput(seen.shape, seen.dtype, result.sample[name].astype(carrier(seen.dtype)).tobytes())
    if span := result.expected.get(name):
        fragile = span.fragile.tobytes() if span.fragile.any() else b""
        output.expected = StoredSpan(span.exact.astype("<f8").tobytes(), span.budget.astype("<f8").tobytes(), fragile)
    return output


def _stored_worst(worst: Worst) -> StoredWorst:
    place = worst.place
    return StoredWorst(place.output, place.position, number(worst.expected), number(worst.actual), number(worst.budget))


def run_of(document: Document) -> Run:
    """Raises ValueError, ParityError or msgspec's error if the parts do not go together."""
    msgspec.convert(document.environment, _Environment)
    msgspec.convert(document.settings, _Settings)
    gaps = {Gap._make(getattr(gap, name) for name in Gap._fields): gap.checks for gap in document.gaps}
    results = list(map(result_of, document.checks))
    return Run(document.settings, document.environment, results, Counter(gaps), document.complete)


def result_of(check: StoredCheck) -> Result:
    types = {name: ArrayType(each.shape, each.dtype) for name, each in check.outputs.items()}
    result = Result(
        id=check.id,
        inputs=check.inputs,
        verdict=check.verdict,
        seen=Seen(check.error, types, check.modified, check.unrepeatable),
        digest=check.digest,
        sample={name: np.frombuffer(each.sample, carrier(each.dtype)) for name, each in check.outputs.items()},
        totals=check.totals,
        conventions=check.conventions,
        defects=check.defects,
        usage=float(check.usage),
        relative_error=float(check.relative_error),
        problem=check.problem,
        worst=_worst(check.worst) if check.worst else None,
        wrong=check.wrong,
        expected={name: _span(name, each.expected) for name, each in check.outputs.items() if each.expected},
        gone=check.gone,
        cpu_gap=None if check.cpu_gap is None else float(check.cpu_gap),
        context=check.context,
    )
    _require_coherent(result)
    return result


def _span(name: str, stored: StoredSpan) -> Span:
    exact = np.frombuffer(stored.exact, "<f8")
    fragile = np.frombuffer(stored.fragile or bytes(exact.size), np.uint8)
    return Span(name, exact, np.frombuffer(stored.budget, "<f8"), fragile)


def _worst(stored: StoredWorst) -> Worst:
    place = Place(stored.output, stored.position)
    return Worst(place, float(stored.expected), float(stored.actual), float(stored.budget))


def _require_coherent(result: Result) -> None:
    types = result.seen.types
    if result.check.spec.dtype not in FORMATS:
        raise ValueError(f"unknown dtype in {result.id}")
    if (types or not result.seen.error) and not {VALUE, GRADIENT} <= types.keys():
        raise ValueError(f"{result.id} lacks an output")
    if result.totals and result.totals.sums.keys() != types.keys():
        raise ValueError(f"the totals of {result.id} are not those of its outputs")
    for name, kept in sampled(types).items():
        sizes = {result.sample[name].size}
        if span := result.expected.get(name):
            sizes |= {span.exact.size, span.budget.size, span.fragile.size}
        if sizes != {kept.size}:
            raise ValueError(f"the sample of {result.id} does not fit its {name}")
