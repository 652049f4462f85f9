"""An adapter says a case in a framework's own words. It computes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..case import Case, Options, Spec
from ..formats import FORMATS, Array
from ..losses import LOSSES
from ..reference.pipeline import BATCH, LEARNING_RATE
from ..versions import Versions

Inputs = dict[str, tuple[Array, str]]  # each array, with the dtype that the framework gets it in
Table = Iterator[tuple[Any, str]]  # conditions, each with what the framework then lacks


class Call(NamedTuple):
    """A call of a public function or class, as source text over the inputs' names."""

    name: str
    arguments: tuple[str, ...]
    keywords: dict[str, str]
    construct: dict[str, str] | None = None  # for a class, its constructor's keywords
    rebuilt: bool = False  # from its own config
    context: str = ""

    @property
    def settings(self) -> dict[str, str]:
        """The keywords of the call and of the constructor."""
        return self.keywords | (self.construct or {})

    def source(self, inputs: list[str]) -> str:
        """A program that defines forward(*inputs)."""
        loss, head = self.name, ""
        if self.construct is not None:
            loss = written(self.name, (), self.construct)
            if not set(self.construct.values()) & set(inputs):
                head, loss = f"loss = {loss}\n", "loss"
                head += "loss = type(loss).from_config(loss.get_config())\n" * self.rebuilt
        body = f"return {written(loss, self.arguments, self.keywords)}"
        body = f"with {self.context}:\n        {body}" if self.context else body
        return f"{head}def forward({', '.join(inputs)}):\n    {body}\n"


def written(name: str, arguments: tuple[str, ...], keywords: dict[str, str]) -> str:
    return f"{name}({', '.join([*arguments, *(f'{key}={value}' for key, value in keywords.items())])})"


def given(**keywords: Any) -> dict[str, str]:
    """The keywords that are set, as source text."""
    return {key: str(value) for key, value in keywords.items() if value is not None and value is not False}


def training(loss: str, activation: str) -> str:
    return (
        "def forward(prediction, target, weight):\n"
        f"    return train({loss}, {activation}, prediction, target, weight, {BATCH}, {LEARNING_RATE})\n"
    )


class Adapter(ABC):
    name: str
    backend: str  # the worker's runtime
    modules: dict[str, str]  # by the names that calls use
    modes: tuple[str, ...]
    elementwise: Container[str]  # the losses that it has, besides the cross-entropies over classes
    devices: tuple[str, ...] = ("cpu", "cuda")
    environment: tuple[tuple[str, str], ...] = ()
    setup = ""  # statements that a worker runs once
    base = Options()  # the simplest options under which it can say most
    label_dtype = "int64"
    cost = 1.0  # rough milliseconds for a planned case, by which the cores are shared out

    @property
    def compiles_each_shape(self) -> bool:
        """Even in eager mode."""
        return self.backend == "jax"

    @property
    def judged_as(self) -> str:
        """Whose ledger entries apply."""
        return self.name

    def unsupported(self, spec: Spec, versions: Versions) -> str:
        """What this version lacks to say the case; empty if nothing."""
        if spec.family == "pipeline":
            return "" if self.pipeline(spec, versions) else "layers"
        if not LOSSES[spec.loss].over_classes and spec.loss not in self.elementwise:
            return "this loss"
        return next((lack for condition, lack in self.lacks(spec, versions) if condition), "")

    @abstractmethod
    def lacks(self, spec: Spec, versions: Versions) -> Table: ...

    @abstractmethod
    def call(self, spec: Spec, versions: Versions) -> Call: ...

    def native(self, loss: str, options: Options) -> bool:
        """Whether the call is this framework's own name for this loss, not a stand-in."""
        return loss not in ("sparse_categorical", "categorical")

    def pipeline(self, spec: Spec, versions: Versions) -> str | None:
        """A program that trains a dense layer with the loss, if the framework has layers."""
        return None

    def settings(self, spec: Spec) -> tuple[str, str]:
        """Statements that set, and that restore, the global state that the call needs."""
        return "", ""

    def supplied(self, case: Case) -> Case:
        """The case in the form of input that the framework takes. The reference judges this form."""
        return case

    def inputs(self, case: Case) -> Inputs:
        options, target = case.options, case.target
        dtype = {"float": "float32", "natural": case.dtype}.get(options.target_dtype, options.target_dtype)
        if case.labelled and options.target_dtype == "natural":
            dtype = self.label_dtype if target.dtype.kind == "i" else "float32"
        if options.column:
            target = np.expand_dims(target, options.axis) if case.labelled else target[..., 0]
        inputs = {"prediction": (case.prediction, case.dtype), "target": (target, dtype)}
        if case.weight is not None:
            inputs["weight"] = case.weight[..., None] if options.weights == "column" else case.weight, case.dtype
        if case.pos_weight is not None:
            inputs["pos_weight"] = case.pos_weight, case.dtype
        return inputs

    def source(self, spec: Spec, versions: Versions, inputs: list[str]) -> str:
        if spec.family == "pipeline":
            return self.pipeline(spec, versions) or ""
        return self.call(spec, versions).source(inputs)


def carried(array: Array, dtype: str) -> Array:
    """An input in the plain NumPy type in which it travels."""
    return array.astype(FORMATS[dtype].carrier if dtype in FORMATS else dtype, copy=False)


JAX_FLOAT64 = ('jax.config.update("jax_enable_x64", True)', 'jax.config.update("jax_enable_x64", False)')
