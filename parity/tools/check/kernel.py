"""A user's function beside the stock one: which cases it takes, and the verdict on each."""

from collections.abc import Iterator, Sequence
from functools import partial

from ...adapters.contexts import CONTEXTS
from ...cases.build import FAMILIES
from ...cases.shapes import axes
from ...errors import ParityError, require_known
from ...execution.plan import Selection, case_for
from ...execution.pool import Pool
from ...execution.suite import selected_devices
from ...judging.judge import Judge, in_every_context
from ...judging.observation import Observation
from ...judging.subject import Subject
from ...losses import LOSSES
from ...model.case import Case, Check, Spec, has_labels
from ...runs.record import RIGHT, Problem, Result
from ...worker.adoption import NoSingleLoss
from ...worker.storage import CONTIGUOUS, LAYOUTS, layout_of
from .adapter import KERNEL, KernelAdapter
from .declared import Declared
from .interpreted import is_small
from .judge import beside_stock, raised, wanted
from .pinning import Pins
from .plan import Plan
from .stock import Stock, arguments, plain_call, stocks

SOFT, PADDING, STRIDES = "soft-targets", "padding", "strides"
SECOND_BACKWARD = "second-backward"  # an in-place kernel scales the one gradient that it has stored
SHARED_VARIANCE = "shared-variance"
OPTIONAL = (
    SOFT,
    PADDING,
    STRIDES,
    SHARED_VARIANCE,
    "float32-weights",
    "float32-targets",
    *LAYOUTS,
    *CONTEXTS,
    *FAMILIES,
)


def _features(spec: Spec) -> Iterator[str]:
    """The names by which a case can be left out, besides its keywords."""
    options, layout = spec.options, spec.options.storage.partition(":")[0]
    yield from (spec.family, layout, f"float32-{options.wide}")
    if layout != CONTIGUOUS or spec.family in LAYOUTS:
        yield STRIDES
    if spec.loss == "cross_entropy" and not has_labels(spec.loss, options):
        yield SOFT
    if options.ignore is not None:
        yield PADDING
    if options.variances != "element":
        yield SHARED_VARIANCE


def cannot_be_overwritten(spec: Spec) -> bool:
    """Whether elements of the prediction share their memory."""
    return layout_of(spec.options.storage, LOSSES[spec.loss].inputs[0]) == "expanded"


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
        declared: Declared,
    ) -> None:
        self.pool, self.selection, self.ndim, self.without, self.seed = pool, selection, ndim, set(without), seed
        self.declared = declared
        self.stocks = [each for each in stocks(like) if each.loss in (selection.losses or [each.loss])]
        if not self.stocks:
            raise ParityError(f"{like} does not compute {', '.join(selection.losses)}")
        self.like = self.stocks[0].name
        self.stock = self._implementation(self.stocks[0])
        self.adapter = pool.adapters[KERNEL] = KernelAdapter(
            pool.adapters[self.stock],
            self.like,
            len(arguments(self.stocks[0])),
            loader,
            [*without, *[SECOND_BACKWARD] * declared.in_place],
            declared,
        )
        if obstacle := pool.obstacle(KERNEL):
            raise ParityError(f"cannot check against {self.like}: {obstacle}")
        self.adapter.facts = pool.greeting(KERNEL)
        self.pins = self.adapter.pins = Pins(declared.pins, self.adapter.facts, self.adapter.stock, self.stocks)
        self.versions = pool.versions(KERNEL)
        self.left_out: set[str] = set()  # keywords that it does not take
        self.raises_on: set[str] = set()
        self._offered: set[str] = set()  # keywords of the stock function

    def _implementation(self, stock: Stock) -> str:
        chosen = self.selection.implementations
        if len(chosen) > 1 or not set(chosen) <= set(stock.implementations):
            raise ParityError(f"{stock.name} is checked on one of {', '.join(stock.implementations)}")
        names = sorted(chosen or stock.implementations, key=lambda name: name != "keras-tensorflow")
        found = next((name for name in names if len(names) == 1 or not self.pool.obstacle(name)), names[0])
        self.pool.worker(found)  # it imports while the kernel's worker does
        return found

    def allowed(self, spec: Spec) -> bool:
        call = plain_call(self.adapter.stock, spec.loss, spec.options)
        if not call or call.name != self.like or self.adapter.unsupported(spec, self.versions):
            return False
        if not self.pins.hold(spec) or (self.declared.in_place and cannot_be_overwritten(spec)):
            return False
        self._offered |= (keywords := self.adapter.keywords(spec))
        self.left_out |= (refused := self.adapter.refused(spec))
        unwanted = (self.without | self.raises_on) & {*keywords, *_features(spec)}
        return self.ndim in (None, axes(spec.options.layout)) and not refused and not unwanted

    def cases(self) -> list[Spec]:
        plans = self.plans()
        if plan := next((each for each in plans if each.plain), None):
            self._require_sense(Spec(plan.loss, "ordinary", plan.plain[0], plan.dtypes[0]))
        elif self.pins.values:
            raise ParityError(f"no call of {self.like} that can be checked has {self.pins}, within the other limits")
        if self.stock == "torch" and plan:
            self.raises_on = self._refusals(plan)
            plans = self.plans()
        specs = [spec for plan in plans for spec in plan.cases()]
        if self.adapter.facts["interpreted"] and not self.selection.families:
            specs = list(filter(is_small, specs))
        if specs:
            require_known("keyword or family to leave out:", self.without, [*self._offered, *OPTIONAL])
        shared = set(self.adapter.facts["keywords"] or ()) & set(self.adapter.facts.get("stock") or ())
        self.left_out |= (
            shared - self._offered - {"size_average", "reduce", "name", *self.pins.withheld}
        )  # no case sets these
        return specs

    def case(self, spec: Spec, seed: int | None = None) -> Case:
        """As the function is supplied with it."""
        return self.adapter.supplied(case_for(spec, self.seed if seed is None else seed))

    def plans(self) -> list[Plan]:
        return [Plan(stock, self.selection, self.allowed, self.pins.options) for stock in self.stocks]

    def devices(self) -> list[str]:
        return [each for each in selected_devices(self.selection) if not self.pool.obstacle(KERNEL, device=each)]

    def _require_sense(self, plain: Spec) -> None:
        """A mistake in what was declared would spoil every check, so one call looks for it first."""
        case = self.case(plain)
        for device in self.devices()[:1]:
            if self.pins.options and (stock := self.pool.evaluate(self.stock, case, device=device)).error:
                raise ParityError(f"{self.like} itself refuses {self.pins}: {stock.error}: {stock.message}")
            if (outcome := self.pool.evaluate(KERNEL, case, device=device)).error == NoSingleLoss.__name__:
                raise ParityError(outcome.message)

    def _refusals(self, plan: Plan) -> set[str]:
        """Two uses of torch's losses need no keyword, so only an exception says that a function is not for them.

        A label of -100 is a valid index from the end of a wide row, so that must raise as well.
        """
        plain = Spec(plan.loss, "ordinary", plan.plain[0], plan.dtypes[0])
        probes = {SOFT: plain._replace(options=plain.options.but(target="soft"))}
        taken = self.adapter.facts["keywords"]
        if "ignore" in plan.factors and taken is not None and "ignore_index" not in {*taken, *self.pins.values}:
            probes[PADDING] = plain._replace(options=plain.options.but(ignore=-100))
        return {
            name
            for name, spec in probes.items()
            if name in _features(spec) and self.allowed(spec) and self._always_raises(spec)
        }

    def _always_raises(self, spec: Spec) -> bool:
        families = ["ordinary"] if spec.options.ignore is None else ["all-ignored", "wide-259"]
        cases = [case_for(spec._replace(family=family)) for family in families]
        errors = {self.pool.evaluate(KERNEL, case, device=device).error for case in cases for device in self.devices()}
        return bool(errors) and all(map(raised, errors))

    def judge(self, mode: str, device: str) -> Judge:
        return Judge.of(self.stock, self.versions, mode, device)

    def verdict(self, check: Check, subject: Subject, kernel: Observation, usual: Result | None = None) -> Result:
        """On its usual call, and then in each context where it did otherwise. `usual` is the suite's own verdict.

        The numbers are judged as if no input was modified. One that was fails a check that would otherwise pass.
        """
        harmless = LOSSES[check.spec.loss].inputs[:1] if self.declared.in_place else ()
        writes = {"": kernel.outcome, **kernel.outcome.departures}
        if any(each.modified for each in writes.values()):
            kernel, usual = _as_if_unmodified(kernel), None
        first = self._verdict(check, subject, kernel, usual if usual and not usual.context else None)
        result = in_every_context(first, kernel, partial(self._verdict, check, subject))
        if result.context:  # accepting this context's fault must not accept another's
            others = (context for context in kernel.outcome.departures if context != result.context)
            failing = (
                each for each in others if self._verdict(check, subject, kernel.in_context(each)).verdict == "fails"
            )
            result = result._replace(further_contexts=tuple(failing))
        for context, outcome in writes.items():
            if modified := tuple(name for name in outcome.modified if name not in harmless):
                result = result._replace(seen=(seen := result.seen._replace(modified=modified)))
                if result.verdict == "fails":
                    return result
                problem = Problem("misconduct", "; ".join(seen.faults))
                return result._replace(verdict="fails", defects=(), problem=problem, worst=None, context=context)
        return result

    def _verdict(self, check: Check, subject: Subject, kernel: Observation, usual: Result | None = None) -> Result:
        judge = self.judge(check.mode, check.device)
        result = usual or judge.of_call(check, subject, kernel)
        if result.verdict in RIGHT and not result.seen.error:
            return result
        if not judge.misconduct(kernel) and (used := kernel.errors(wanted(judge, subject, kernel)).usage) <= 1:
            return result._replace(
                verdict="agrees", defects=(), usage=used, problem=None, worst=None, wrong=(), expected={}
            )
        return beside_stock(result, judge, subject, kernel, self.observe(self.stock, subject.case, check))

    def observe(self, implementation: str, case: Case, check: Check) -> Observation:
        return Observation(self.pool.evaluate(implementation, case, check.mode, check.device))


def _as_if_unmodified(kernel: Observation) -> Observation:
    departures = {context: each._replace(modified=()) for context, each in kernel.outcome.departures.items()}
    return Observation(kernel.outcome._replace(modified=(), departures=departures))
