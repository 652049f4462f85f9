"""A user's function beside the stock one: which cases it takes, and the verdict on each."""

from collections.abc import Sequence

from ..case import Case, Check, Spec, has_labels
from ..cases.build import FAMILIES, LAYOUTS
from ..engine.judge import Judge
from ..engine.observation import Observation
from ..engine.pool import Pool
from ..engine.subject import Subject
from ..errors import ParityError, require_known
from ..plan import Selection, case_for
from ..runs.record import RIGHT, Result
from ..suite import selected_devices
from . import plan
from .adapter import KERNEL, KernelAdapter
from .judge import beside_stock, wanted
from .stock import Stock, plain_call, stocks

SOFT = "soft-targets"


class Kernel:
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

    def allowed(self, spec: Spec) -> bool:
        options = spec.options
        call = plain_call(self.adapter.stock, spec.loss, options)
        if not call or call.name != self.like or self.adapter.unsupported(spec, self.versions):
            return False
        self._offered |= self.adapter.keywords(spec, self.versions)
        self.left_out |= (refused := self.adapter.refused(spec, self.versions, self.without))
        soft = spec.loss == "cross_entropy" and not has_labels(spec.loss, options)
        shaped = self.ndim in (None, len(LAYOUTS[options.layout][0]) + 1)
        return shaped and not refused and spec.family not in self.without and not (soft and SOFT in self.without)

    def cases(self) -> list[Spec]:
        if self.pool.obstacle(KERNEL):
            raise ParityError(f"cannot check against {self.like}: {self.pool.obstacle(KERNEL)}")
        specs = [spec for stock in self.stocks for spec in plan.cases(stock, self.selection, self.allowed)]
        require_known("keyword or family to leave out:", self.without, [*self._offered, *FAMILIES, SOFT])
        shared = set(self.adapter.facts["keywords"] or ()) & set(self.adapter.facts.get("stock") or ())
        self.left_out |= shared - self._offered - {"size_average", "reduce", "name"}  # no case sets these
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

    def judge(self, mode: str, device: str) -> Judge:
        return Judge.of(self.stock, self.versions, mode, device)

    def verdict(self, result: Result, judge: Judge, subject: Subject, kernel: Observation) -> Result:
        if result.verdict in RIGHT and not result.seen.error:
            return result
        if not judge.misconduct(kernel) and (used := kernel.errors(wanted(judge, subject, kernel)).usage) <= 1:
            return result._replace(verdict="agrees", defects=(), usage=used, problem="", worst=None)
        return beside_stock(
            result, judge, subject, kernel, self.observe(self.stock, subject.case, Check.from_id(result.id))
        )

    def observe(self, implementation: str, case: Case, check: Check) -> Observation:
        return Observation(self.pool.evaluate(implementation, case, check.mode, check.device))
