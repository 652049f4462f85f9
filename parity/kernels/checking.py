"""Runs a kernel over its cases, and works out its findings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from ..case import Case, Check, Spec, has_labels
from ..cases.build import FAMILIES, LAYOUTS
from ..cases.large import is_large
from ..cases.shrink import shrink
from ..engine.judge import Judge
from ..engine.observation import Observation
from ..engine.pool import Pool
from ..engine.room import require_room
from ..engine.runner import Runner
from ..engine.subject import Subject
from ..errors import ParityError
from ..plan import Planned, Selection, case_for, require_known
from ..runs import findings
from ..runs.changes import symptom
from ..runs.findings import Finding
from ..runs.record import RIGHT, Result, Run
from ..suite import Progress, environment, selected_devices
from . import plan, slips
from .adapter import KERNEL, KernelAdapter
from .judge import beside_stock, wanted
from .stock import Stock, plain_call, stocks

SOFT = "soft-targets"
MOST_CRASHES = 5  # each costs a restart
MOST_SHRUNK = 6
SMALL = 4096  # elements


@dataclass
class Example:
    """A finding's smallest input."""

    case: Case
    call: str
    result: Result
    stock_error: str


@dataclass
class Checked:
    like: str
    run: Run
    findings: list[Finding] = field(default_factory=list)
    examples: dict[str, Example] = field(default_factory=dict)  # by the id of the check that was shrunk
    left_out: list[str] = field(default_factory=list)


class Checker:
    def __init__(
        self,
        pool: Pool,
        loader: str,
        like: str,
        selection: Selection,
        ndim: int | None,
        without: Sequence[str],
        seed: int,
    ) -> None:
        self.pool, self.selection, self.ndim, self.without, self.seed = pool, selection, ndim, set(without), seed
        self.stocks = [each for each in stocks(like) if each.loss in (selection.losses or [each.loss])]
        if not self.stocks:
            raise ParityError(f"{like} does not compute {', '.join(selection.losses)}")
        self.like = self.stocks[0].name
        self.stock = self._implementation(self.stocks[0])
        self.adapter = pool.adapters[KERNEL] = KernelAdapter(pool.adapters[self.stock], self.like, loader)
        self.adapter.facts = pool.greeting(KERNEL)
        self.versions = pool.versions(KERNEL)
        self.left_out: set[str] = set()
        self._offered: set[str] = set()  # keywords of the stock function

    def _implementation(self, stock: Stock) -> str:
        names = [
            name for name in self.selection.implementations or stock.implementations if name in stock.implementations
        ]
        if (len(names) != len(self.selection.implementations) and self.selection.implementations) or len(
            self.selection.implementations
        ) > 1:
            raise ParityError(f"{stock.name} is checked on one of {', '.join(stock.implementations)}")
        names.sort(key=lambda name: name != "keras-tensorflow")
        found = next((name for name in names if len(names) == 1 or not self.pool.obstacle(name)), names[0])
        self.pool.worker(found)  # it imports while the kernel's worker does
        return found

    def _allowed(self, spec: Spec) -> bool:
        options = spec.options
        call = plain_call(self.adapter.stock, spec.loss, options)
        if not call or call.name != self.like or self.adapter.unsupported(spec, self.versions):
            return False
        self._offered |= self.adapter.keywords(spec, self.versions)
        self.left_out |= (refused := self.adapter.refused(spec, self.versions, self.without))
        soft = spec.loss == "cross_entropy" and not has_labels(spec.loss, options)
        shaped = self.ndim in (None, len(LAYOUTS[options.layout][0]) + 1)
        return shaped and not refused and spec.family not in self.without and not (soft and SOFT in self.without)

    def _cases(self) -> list[Spec]:
        if self.pool.obstacle(KERNEL):
            raise ParityError(f"cannot check against {self.like}: {self.pool.obstacle(KERNEL)}")
        specs = [spec for stock in self.stocks for spec in plan.cases(stock, self.selection, self._allowed)]
        require_known("keyword or family to leave out:", self.without, [*self._offered, *FAMILIES, SOFT])
        # One torch function has two modes, which no signature tells apart. Few kernels have the second.
        labelled = [spec for spec in specs if spec.loss != "cross_entropy" or has_labels(spec.loss, spec.options)]
        if self.stock == "torch" and (soft := set(specs) - set(labelled)):
            probe = min(soft, key=lambda spec: (spec.family != "ordinary", len(Check("", spec).id), Check("", spec).id))
            devices = [
                device for device in selected_devices(self.selection) if not self.pool.obstacle(KERNEL, device=device)
            ]
            errors = {self.pool.evaluate(KERNEL, case_for(probe), device=device).error for device in devices}
            if errors and errors.isdisjoint(("", "crash", "hang")):
                self.left_out.add(f"{SOFT} (it raises on them)")
                return labelled
        return specs

    def check(self, require: Sequence[str] = (), progress: Progress | None = None) -> Checked:
        specs, modes = self._cases(), self.selection.modes or ("eager",)
        require_room(specs, self.pool.scratch)
        self.pool.require(require, [KERNEL])
        run = Run({**asdict(self.selection), "seed": self.seed}, environment(self.pool, [KERNEL]))
        self.runner = Runner(self.pool, [KERNEL], selected_devices(self.selection), self.seed)
        checked, crashes = Checked(self.like, run), 0
        self.pool.worker(KERNEL).patience = MOST_CRASHES
        for judged in self.runner.run(
            [Planned(spec, modes) for spec in specs], progress(len(specs)) if progress else lambda: None
        ):
            if judged.result.seen.error != "abandoned":
                run.results.append(self._verdict(judged.result, judged.judge, judged.subject, judged.observation))
            crashes += judged.result.seen.error == "abandoned"
        run.gaps, self.pool.worker(KERNEL).patience = self.runner.gaps, math.inf
        checked.left_out = sorted(self.left_out | self.without) + [f"inputs that are not {self.ndim}-D"] * bool(
            self.ndim
        )
        checked.left_out += [f"{crashes:,} checks after the function had crashed or hung {MOST_CRASHES} times"] * bool(
            crashes
        )
        checked.findings = list(self._findings(checked))
        return checked

    def _verdict(self, result: Result, judge: Judge, subject: Subject, kernel: Observation) -> Result:
        if result.verdict in RIGHT and not result.seen.error:
            return result
        if not judge.misconduct(kernel) and (used := kernel.errors(wanted(judge, subject, kernel)).usage) <= 1:
            return result._replace(verdict="agrees", defects=(), usage=used, problem="", worst=None)
        return beside_stock(
            result, judge, subject, kernel, self._observe(self.stock, subject.case, Check.from_id(result.id))
        )

    def _observe(self, implementation: str, case: Case, check: Check) -> Observation:
        return Observation(self.pool.evaluate(implementation, case, check.mode, check.device))

    def _findings(self, checked: Checked) -> Iterator[Finding]:
        results = {result.id: result for result in checked.run.results}
        for number, finding in enumerate(findings.of_run(checked.run)):
            if finding.kind == "fails":
                example = self._example(results[finding.example], shrunk=number < MOST_SHRUNK)
                checked.examples[finding.example] = example
                yield replace(finding, cause=self._slip([results[check] for check in finding.checks]) or finding.cause)
            else:
                yield replace(finding, kind="inherited")

    def _slip(self, failures: list[Result]) -> str:
        """Slips are told apart on several whole cases: on one, or a tiny one, many give the same answer."""
        small = [each for each in failures if not each.problem and math.prod(each.seen.gradient_shape) <= SMALL]
        checks = [Check.from_id(each.id) for each in small[:: len(small) // 8 + 1]]
        if not checks:
            return ""
        cases = [case_for(check.spec, self.seed) for check in checks]
        answers = [
            (Subject(case), self._observe(KERNEL, case, check)) for case, check in zip(cases, checks, strict=True)
        ]
        return slips.explanation(self.runner.judge(KERNEL, checks[0].mode, checks[0].device), answers)

    def _example(self, first: Result, shrunk: bool) -> Example:
        check = Check.from_id(first.id)
        judge = self.runner.judge(KERNEL, check.mode, check.device)

        def judged(case: Case) -> Result:
            subject, kernel = Subject(case), self._observe(KERNEL, case, check)
            return self._verdict(judge.verdict(check, subject, kernel), judge, subject, kernel)

        def survives(case: Case) -> bool:
            result = judged(case) if self._allowed(case.spec) else None
            clear = (
                result and result.usage >= min(first.usage, 4) and (result.usage < math.inf) == (first.usage < math.inf)
            )
            return bool(result and clear and result.verdict == "fails" and symptom(result) == symptom(first))

        case, result = case_for(check.spec, self.seed), first
        shrunk = shrunk and not is_large(case.family) and first.seen.error not in ("crash", "hang")
        if shrunk and (smaller := shrink(case, survives)) is not case:
            case, result = smaller, judged(smaller)
        stock = self._observe(self.stock, case, check)
        used = stock.errors(judge.design(Subject(case))).usage
        stock_error = (
            f"raises {stock.seen.error}"
            if stock.seen.error
            else f"{used:.3g} x the budget"
            if math.isfinite(used)
            else "wrong too"
        )
        call = self.adapter.call(case.spec, self.versions).source(list(self.adapter.inputs(case)))
        return Example(
            case,
            "; ".join(
                line.strip().removeprefix("return ") for line in call.splitlines() if not line.startswith("def ")
            ),
            result,
            stock_error,
        )
