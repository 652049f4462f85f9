"""An adapter that makes a stock adapter's calls to the user's function instead."""

from collections.abc import Collection
from typing import Any

from ..adapters.base import Adapter, Call, Inputs, Table
from ..case import Case, Spec
from ..versions import Versions

KERNEL = "kernel"


class KernelAdapter(Adapter):
    name = KERNEL

    def __init__(self, stock: Adapter, like: str, loader: str) -> None:
        """`loader` is an expression that gives the function, in the worker."""
        self.stock, self.cost, self.elementwise = stock, stock.cost, stock.elementwise
        self.backend, self.modes, self.devices = stock.backend, stock.modes, stock.devices
        self.modules, self.environment = {**stock.modules, "kernels": ".kernel"}, stock.environment
        self.setup = f"{stock.setup}\nkernel, facts = kernels.adopt(kernels.{loader}, {like})"
        self.facts: dict[str, Any] = {}  # what the worker found in the function's signature

    @property
    def judged_as(self) -> str:
        return self.stock.name

    def keywords(self, spec: Spec, versions: Versions) -> set[str]:
        """The keywords that the case is about, even those that it leaves at their default."""
        options = spec.options if spec.options.ignore is None else spec.options.but(ignore=1)
        return set(self.stock.call(spec._replace(options=options), versions).settings)

    def refused(self, spec: Spec, versions: Versions, without: Collection[str] = ()) -> set[str]:
        keywords, taken = self.keywords(spec, versions), self.facts["keywords"]
        refused = {name for name in keywords if name in without or (taken is not None and name not in taken)}
        construct = self.stock.call(spec, versions).construct or {}
        return refused if self.facts["constructs"] or taken is not None else refused | set(construct)

    def lacks(self, spec: Spec, versions: Versions) -> Table:
        return self.stock.lacks(spec, versions)

    def call(self, spec: Spec, versions: Versions) -> Call:
        call = self.stock.call(spec, versions)._replace(name=KERNEL)
        if self.facts["constructs"]:
            return call
        return call._replace(keywords=call.settings, construct=None)

    def settings(self, spec: Spec) -> tuple[str, str]:
        return self.stock.settings(spec)

    def inputs(self, case: Case) -> Inputs:
        return self.stock.inputs(case)
