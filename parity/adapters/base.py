"""An adapter says a case in a framework's own words. It computes nothing."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..losses import LOSSES
from ..model.case import MASK, Case, Options, Spec, has_labels
from ..model.formats import FORMATS, Array
from ..model.loop import without_loop
from ..model.versions import Versions
from ..oracles.pipeline import BATCH, LEARNING_RATE
from .contexts import IN_THE_SUITE, contexts_of
from .table import Row, Table

Inputs = dict[str, tuple[Array, str]]  # each array, with the dtype that the framework gets it in
Lacks = Iterator[tuple[Any, str]]  # conditions, each with what the framework then lacks


# By backend, a number as a tensor of a dtype.
TENSORS = {
    "torch": "torch.tensor({}, dtype=torch.{})",
    "tensorflow": "tf.constant({}, tf.{})",
    "jax": "jax.numpy.asarray({}, jax.numpy.{})",
    "numpy": "np.asarray({}, np.{})",
}
# How weights travel when they are typed as something else than a tensor.
UNTENSORED = {"int": "Python ints", "float": "Python floats", "float32": "NumPy float32", "float64": "NumPy float64"}


class Call(NamedTuple):
    """A call of a public function or class, as source text over the inputs' names."""

    name: str
    arguments: tuple[str, ...]
    keywords: dict[str, str]
    construct: dict[str, str] | None = None  # for a class, its constructor's keywords
    rebuilt: bool = False  # from its own config
    context: str = ""
    parameters: dict[str, str] | None = None  # for a torch module that holds some inputs itself, by its names for them
    part: str = ""  # a subscript that takes the loss from a result of several parts

    @property
    def settings(self) -> dict[str, str]:
        """The keywords of the call and of the constructor."""
        return self.keywords | (self.construct or {})

    def source(self, inputs: list[str]) -> str:
        """A program that defines forward(*inputs)."""
        loss, head = self.name, ""
        if self.construct is not None:
            loss = written(self.name, (), self.construct)
            if self.parameters:
                held = ", ".join(f"{name!r}: {value}" for name, value in self.parameters.items())
                body = f"torch.func.functional_call({loss}, {{{held}}}, ({', '.join(self.arguments)})){self.part}"
                return f"def forward({', '.join(inputs)}):\n    return {body}\n"
            if not set(self.construct.values()) & set(inputs):
                head, loss = f"loss = {loss}\n", "loss"
                head += "loss = type(loss).from_config(loss.get_config())\n" * self.rebuilt
        body = f"return {written(loss, self.arguments, self.keywords)}{self.part}"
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


def indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class Trainer(ABC):
    """Says a training loop in a framework's words."""

    def stock(self, options: Options) -> Options:
        """How the loop calls the loss."""
        return without_loop(options)

    @abstractmethod
    def lacks(self, spec: Spec, versions: Versions) -> Lacks: ...

    @abstractmethod
    def body(self, spec: Spec, call: Call) -> list[str]:
        """Lines over the inputs' names, which return what the loop reports and the trained kernel."""


class Host:
    """What a worker loads."""

    name: str
    backend: str  # the worker's runtime
    modules: dict[str, str]  # by the names that calls use
    homes: dict[str, str] = {}  # the modules that hold its public losses, each with a pattern in their names
    environment: tuple[tuple[str, str], ...] = ()
    setup = ""  # statements that a worker runs once


class Adapter(Host, ABC):
    modes: tuple[str, ...]
    table: Table
    devices: tuple[str, ...] = ("cpu", "cuda")
    base = Options()  # the simplest options under which it can say most
    label_dtype = "int64"
    takes_masks = False
    trainer: Trainer | None = None
    cost = 1.0  # rough milliseconds for a planned case, by which the cores are shared out

    @property
    def compiles_each_shape(self) -> bool:
        """Even in eager mode."""
        return self.backend == "jax"

    @property
    def traces_loops(self) -> bool:
        """Anew in each eager call."""
        return self.backend in ("jax", "tensorflow")

    @property
    def has_strides(self) -> bool:
        return self.backend in ("torch", "numpy")

    @property
    def judged_as(self) -> str:
        """Whose ledger entries apply."""
        return self.name

    def unsupported(self, spec: Spec, versions: Versions) -> str:
        """What this version lacks to say the case; empty if nothing."""
        if spec.family == "pipeline":
            return "" if self.pipeline(spec) else "layers"
        if spec.options.has_loop:
            return self._lack_in_loop(spec, versions)
        if spec.loss not in self.table or not versions.meet(*self.row(spec).versions):
            return "this loss"
        if spec.options.storage != "contiguous" and not self.has_strides:
            return "strides"
        lacks = chain(self._lacks_in_table(spec), self.lacks(spec, versions))
        return next((lack for condition, lack in lacks if condition), "")

    def _lack_in_loop(self, spec: Spec, versions: Versions) -> str:
        if not self.trainer:
            return "layers"
        lack = next((lack for condition, lack in self.trainer.lacks(spec, versions) if condition), "")
        return lack or self.unsupported(spec._replace(options=self.trainer.stock(spec.options)), versions)

    def row(self, spec: Spec) -> Row:
        found = self.table[spec.loss]
        row = found if isinstance(found, Row) else found(spec.options)
        return row.variant if row.variant and spec.options.entry == "variant" else row

    def _lacks_in_table(self, spec: Spec) -> Lacks:
        row, options = self.row(spec), spec.options
        yield options.form not in row.forms, "a loss on this form of prediction"
        yield options.entry in ("class", "config") and not row.of_class, "such an entry point"
        yield (
            options.entry == "variant" and row is self.row(spec._replace(options=options.but(entry="function"))),
            "such an entry point",
        )
        yield any(name not in row.keywords for name, _ in options.own), "this option"
        yield options.typed == MASK and not self.takes_masks, "a mask on the prediction"

    def unsupported_on(self, spec: Spec, versions: Versions, mode: str, device: str) -> str:
        """What it lacks to run, in this mode and on this device, a case that it can say."""
        return ""

    @abstractmethod
    def lacks(self, spec: Spec, versions: Versions) -> Lacks: ...

    @abstractmethod
    def call(self, spec: Spec) -> Call:
        """The same on every version, so that both sides of an upgrade are asked the same."""

    def number(self, value: float | None, spec: Spec) -> str | None:
        """Source text for an option's number, in the type that the case asks for."""
        if value is None:
            return None
        whole = isinstance(value, int)
        return {
            "int": str(int(value)),
            "float32": f"np.{'int32' if whole else 'float32'}({value})",
            "float64": f"np.{'int64' if whole else 'float64'}({value})",
            "tensor": TENSORS[self.backend].format(value, "int32" if whole else spec.dtype),
        }.get(spec.options.typed, str(value))

    def form_keywords(self, spec: Spec) -> dict[str, str]:
        return {keyword: repr(value) for keyword, value in self.row(spec).forms.get(spec.options.form, {}).items()}

    def own_keywords(self, spec: Spec) -> dict[str, str]:
        """The loss's own options that the case sets, whatever their value."""

        def source(name: str, value: Any) -> str:
            if name in LOSSES[spec.loss].optional:
                return name
            return repr(value) if isinstance(value, bool | str) else str(self.number(value, spec))

        return {self.row(spec).keywords.get(name, name): source(name, value) for name, value in spec.options.own}

    def native(self, loss: str, options: Options) -> bool:
        """Whether the call is this framework's own name for this loss, not a stand-in."""
        return loss not in ("sparse_categorical", "categorical")

    def pipeline(self, spec: Spec) -> str | None:
        """A program that trains a dense layer with the loss, if the framework has layers."""
        return None

    def settings(self, spec: Spec) -> tuple[str, str]:
        """Statements that set, and that restore, the global state that the call needs."""
        return "", ""

    def contexts(self, spec: Spec, mode: str) -> tuple[str, ...]:
        """The other ways in which the worker is to make the same call."""
        if (spec.family, mode) != (IN_THE_SUITE, "eager"):
            return ()
        return tuple(contexts_of(self.backend))

    def supplied(self, case: Case) -> Case:
        """The case in the form of input that the framework takes. The reference judges this form."""
        return case

    def inputs(self, case: Case) -> Inputs:
        options, loss = case.options, LOSSES[case.loss]
        if options.has_loop:
            kinds = {"i": self.label_dtype, "f": case.dtype}
            return {name: (array, kinds[array.dtype.kind]) for name, array in case.inputs.items()}
        names = (*loss.inputs, *filter(options.get, loss.optional))
        inputs = {name: (case.inputs[name], case.dtype) for name in names}
        if "target" in inputs:
            inputs["target"] = self._target(case)
        inputs |= {name: (case.inputs[name], self.label_dtype) for name in case.form.integers if name in names}
        kinds = UNTENSORED | {MASK: "bool"}
        kind = "float32" if options.wide == "weights" else kinds.get(options.typed, case.dtype)
        if case.weight is not None:
            inputs["weight"] = case.weight[..., None] if options.weights == "column" else case.weight, kind
        if case.pos_weight is not None:
            inputs["pos_weight"] = case.pos_weight, kind
        return inputs

    def received(self, loss: str, arguments: dict[str, Array]) -> dict[str, Array]:
        """The inverse of `inputs`: a call's arguments, with any of the loss's inputs that they only imply."""
        return arguments

    def _target(self, case: Case) -> tuple[Array, str]:
        options, target = case.options, case.target
        dtype = {"float": "float32", "natural": case.dtype}.get(options.target_dtype, options.target_dtype)
        if case.labelled and options.target_dtype == "natural":
            dtype = self.label_dtype if target.dtype.kind == "i" else "float32"
        if options.column:
            target = np.expand_dims(target, options.axis) if case.labelled else target[..., 0]
        return target, "float32" if options.wide == "targets" else dtype

    def source(self, spec: Spec, inputs: list[str]) -> str:
        if spec.family == "pipeline":
            return self.pipeline(spec) or ""
        if self.trainer and spec.options.has_loop:
            call = self.call(spec._replace(options=self.trainer.stock(spec.options)))
            return function_of(inputs, "\n".join(self.trainer.body(spec, call)))
        return self.call(spec).source(inputs)


def function_of(inputs: list[str], code: str) -> str:
    """A program that defines forward(*inputs), from an expression or from several lines that return."""
    lines = code.splitlines() if "\n" in code else [f"return {code}"]
    return "\n".join([f"def forward({', '.join(inputs)}):", *indented(lines), ""])


def carried(array: Array, dtype: str) -> Array:
    """An input in the plain NumPy type in which it travels."""
    if dtype in UNTENSORED.values():
        return array
    return array.astype(FORMATS[dtype].carrier if dtype in FORMATS else dtype, copy=False)


JAX_FLOAT64 = ('jax.config.update("jax_enable_x64", True)', 'jax.config.update("jax_enable_x64", False)')


def lacks_sparse_kernel(spec: Spec, mode: str, device: str) -> str:
    """TensorFlow would quietly run that operation on the CPU. XLA makes its own kernels."""
    lacking = has_labels(spec.loss, spec.options) and (spec.dtype, device) == ("float64", "cuda") and mode != "compiled"
    return "a float64 GPU kernel for sparse cross-entropy" if lacking else ""
