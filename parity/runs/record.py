"""What a run keeps."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from ..errors import ParityError
from ..model.case import Check
from ..model.formats import Array
from ..model.versions import Versions
from ..oracles.expectation import ArrayType, Span
from ..worker.outputs import GRADIENT, VALUE
from ..worker.wire import UPSTREAM
from .sample import Place
from .totals import Totals

Verdict = Literal["agrees", "by_design", "known_defect", "recorded", "unsupported", "not_run", "fails"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
RIGHT: tuple[Verdict, ...] = ("agrees", "by_design")
WRONG: tuple[Verdict, ...] = ("known_defect", "fails")
CLEARLY = 2  # budgets by which an output is off when it is clearly wrong

ProblemKind = Literal[
    "exception",  # the call raised, crashed or hung
    "no_exception",  # by design it should have raised
    "shape",
    "dtype",
    "device",  # it was computed on another one
    "misconduct",  # it modified an input, or gave other bits on repeat
    "bias",  # the errors are each within budget, but of one sign
    "stale_claim",  # a cause's example does not show the cause
    "cpu_gap",  # a GPU's result is too far from the CPU's
]


class Problem(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """What is wrong with an answer, other than an element outside its budget. The text is only for people."""

    kind: ProblemKind
    text: str
    output: str = ""  # where it is about one
    where: str = ""  # FILE:LINE of an exception in a user's function


class Seen(NamedTuple):
    """What a framework did, but for the numbers."""

    error: str = ""  # an exception's type name, or a breakdown
    types: dict[str, ArrayType] = {}  # by output; none after an error
    modified: tuple[str, ...] = ()  # the inputs that the call wrote to
    unrepeatable: bool = False

    @property
    def value(self) -> ArrayType:
        return self.types.get(VALUE, ArrayType((), ""))

    @property
    def size(self) -> int:
        """How many elements the first input has, as its gradient tells. Without one, the largest output's."""
        if GRADIENT in self.types:
            return self.types[GRADIENT].size
        return max((each.size for each in self.types.values()), default=1)

    @property
    def faults(self) -> list[str]:
        """In words."""
        told = [
            "modified the upstream gradient" if name == UPSTREAM else f"modified its input `{name}`"
            for name in self.modified
        ]
        return [*told, "unrepeatable"] if self.unrepeatable else told


class Worst(NamedTuple):
    """The element that is furthest over its budget."""

    place: Place
    expected: float
    actual: float
    budget: float


class Result(NamedTuple):
    id: str
    inputs: str  # a hash
    verdict: Verdict
    seen: Seen
    digest: int = 0  # of the outputs' bits
    sample: dict[str, Array] = {}  # by output
    totals: Totals | None = None  # unless the sample holds every element
    conventions: tuple[str, ...] = ()  # that were asserted
    defects: tuple[str, ...] = ()  # that explain a wrong answer
    usage: float = 0.0  # the largest error over budget, against the by-design answer
    relative_error: float = 0.0  # the value's largest
    problem: Problem | None = None
    worst: Worst | None = None
    wrong: tuple[str, ...] | None = ()  # the outputs that are clearly wrong; None if an old run does not tell
    expected: dict[str, Span] = {}  # for a wrong answer, what is right for the sample
    gone: str = ""  # the cause that this example no longer shows
    cpu_gap: float | None = None  # on a GPU, the distance from the CPU's result over their summed budgets
    context: str = ""  # where the usual call is right, the way of making it that is wrong
    further_contexts: tuple[str, ...] = ()  # in which a user's function is wrong too; only a pin keeps them

    @property
    def check(self) -> Check:
        return Check.from_id(self.id)

    @property
    def problem_kind(self) -> ProblemKind | None:
        return self.problem.kind if self.problem else None


class Gap(NamedTuple):
    """Checks that were not run, which are counted and not listed."""

    implementation: str
    loss: str
    dtype: str
    mode: str
    device: str
    verdict: Literal["unsupported", "not_run"]
    reason: str


class Shard(NamedTuple):
    number: int  # from 1
    of: int

    def __str__(self) -> str:
        return f"{self.number}/{self.of}"


@dataclass
class Run:
    settings: dict[str, Any]  # the selection and the seed
    environment: dict[str, Any]
    results: list[Result] = field(default_factory=list)
    gaps: Counter[Gap] = field(default_factory=Counter)
    complete: bool = True

    def part(self, implementation: str, device: str) -> Run:
        results = [r for r in self.results if (r.check.implementation, r.check.device) == (implementation, device)]
        gaps = {gap: n for gap, n in self.gaps.items() if (gap.implementation, gap.device) == (implementation, device)}
        return replace(self, results=results, gaps=Counter(gaps))

    def require_complete(self) -> None:
        """Raises what ended it early."""
        if not self.complete:
            raise ParityError(self.environment["stopped"]) if "stopped" in self.environment else KeyboardInterrupt

    @property
    def shard(self) -> Shard:
        return Shard(*self.settings.get("shard", (1, 1)))

    @property
    def fixtures(self) -> dict[str, str]:
        """The paths of the user's own, by family."""
        return {fixture["family"]: fixture["path"] for fixture in self.settings.get("fixtures", ())}

    @property
    def contents(self) -> str:
        """A hash of which checks it holds."""
        return hashlib.sha256("\n".join(sorted(result.id for result in self.results)).encode()).hexdigest()[:12]

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(result.verdict for result in self.results)
        for gap, count in self.gaps.items():
            counts[gap.verdict] += count
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @property
    def versions(self) -> dict[str, str]:
        """Of the packages that the workers imported."""
        workers = self.environment["implementations"].values()
        return {name: version for worker in workers for name, version in worker.get("versions", {}).items()}

    def versions_of(self, implementation: str) -> Versions:
        return Versions(self.environment["implementations"].get(implementation, {}).get("versions"))

    @property
    def release(self) -> str:
        """Of the loss-parity that made it. Two checkouts can have one version, so a hash of the source follows."""
        version, source = self.environment.get("loss-parity", ""), self.environment.get("source")
        return f"{version} ({source})" if source else str(version)

    @property
    def failures(self) -> list[Result]:
        return [result for result in self.results if result.verdict == "fails"]

    @property
    def judged(self) -> int:
        return sum(result.verdict != "recorded" for result in self.results)

    @property
    def status(self) -> int:
        """The exit status: 0 nothing found, 1 a finding, 2 could not run."""
        if not self.complete or not self.judged:
            return 2
        return int(bool(self.failures))
