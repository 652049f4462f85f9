"""An adapter that makes a stock adapter's calls to the user's function instead."""

from collections.abc import Collection
from typing import Any

from ...adapters.base import Adapter, Call, Inputs, Lacks
from ...adapters.contexts import ONE_GRADIENT, contexts_of
from ...cases.large import is_large
from ...losses import LOSSES
from ...model.case import Case, Spec
from ...model.versions import Versions
from .declared import Declared
from .pinning import Pins

KERNEL = "kernel"


class KernelAdapter(Adapter):
    name = KERNEL

    def __init__(
        self, stock: Adapter, like: str, inputs: int, loader: str, without: Collection[str], declared: Declared
    ) -> None:
        """`loader` is an expression that gives the function, in the worker."""
        self.stock, self.cost, self.table = stock, stock.cost, stock.table
        self.backend, self.modes, self.devices = stock.backend, stock.modes, stock.devices
        self.modules, self.environment = (
            {**stock.modules, "kernels": ".kernel", "adoption": ".adoption"},
            stock.environment,
        )
        adopted = f"adoption.adopt(kernels.{loader}, {like}, {inputs}, {declared.pins!r})"
        self.setup, self._output = f"{stock.setup}\nkernel, facts = {adopted}", declared.output
        self.facts: dict[str, Any] = {}  # what the worker found in the function's signature
        self.pins: Pins  # known once the facts are
        self._contexts = [name for name in contexts_of(self.backend) if name not in without]
        self._one_by_one = self.backend == "torch" and ONE_GRADIENT not in without

    @property
    def judged_as(self) -> str:
        return self.stock.name

    def contexts(self, spec: Spec, mode: str) -> tuple[str, ...]:
        """Each would be compiled anew, and a large case has no room for a second gradient."""
        if mode != "eager" or (self.facts["interpreted"] and spec.family != "ordinary"):
            return ()
        contexts = [name for name in self._contexts if name != "eval" or self.facts["module"]]
        has_several = len(LOSSES[spec.loss].forms[spec.options.form].differentiable) > 1
        if self._one_by_one and has_several and spec.family == "ordinary":
            contexts.append(ONE_GRADIENT)
        return tuple(name for name in contexts if name == "no-gradient" or not is_large(spec.family))

    def keywords(self, spec: Spec) -> set[str]:
        """The keywords that the case is about, even one that it leaves at its default."""
        options = spec.options if spec.options.ignore is None else spec.options.but(ignore=1)
        return set(self.stock.call(spec._replace(options=options)).settings)

    def refused(self, spec: Spec) -> set[str]:
        """The keywords of the call that the function does not take. A default needs none, so it always holds."""
        call, taken = self.stock.call(spec), self.facts["keywords"]
        if taken is not None:
            return set(call.settings) - {*taken, *self.pins.withheld}
        return set() if self.facts["constructs"] else set(call.construct or ()) - self.pins.withheld

    def lacks(self, spec: Spec, versions: Versions) -> Lacks:
        return self.stock.lacks(spec, versions)

    def call(self, spec: Spec) -> Call:
        call = self.stock.call(spec)._replace(name=KERNEL)
        if not self.facts["constructs"]:
            keywords = self.facts["filled"] | self._unpinned(call.settings) | self.pins.passed
            return call._replace(keywords=keywords, construct=None)
        passed = {keyword: text for keyword, text in self.pins.passed.items() if keyword != "sample_weight"}
        return call._replace(construct=self._unpinned(call.construct or {}) | passed)

    def _unpinned(self, keywords: dict[str, str]) -> dict[str, str]:
        return {keyword: text for keyword, text in keywords.items() if keyword not in self.pins.withheld}

    def source(self, spec: Spec, inputs: list[str]) -> str:
        head, _, result = super().source(spec, inputs).partition("    return ")
        return f"{head}    return adoption.loss_of({result.rstrip()}, {self._output!r})\n"

    def settings(self, spec: Spec) -> tuple[str, str]:
        return self.stock.settings(spec)

    def supplied(self, case: Case) -> Case:
        return self.stock.supplied(case)

    def inputs(self, case: Case) -> Inputs:
        return self.stock.inputs(case)
