"""A case: inputs and options, in no framework's terms."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from ..errors import ParityError
from ..losses import LOSSES
from ..losses.loss import LABEL_SETS, SIGNS, WEIGHTS, Form, Role
from ..losses.pooling import pooled_shape
from ..worker.outputs import GRADIENT, OTHER_INPUTS
from ..worker.wire import Mode
from .formats import FORMATS, Array, Format
from .loop import first_output
from .products import product

# Every upstream gradient repeats these values: uneven, of both signs, and exact in bfloat16.
UPSTREAM = np.array([12, -20, 7, 25, -9, 18, 5, -14, 29, 11, -6, 22, 15]) / 16

_CLASS_AXES = {"columns": 0, "channels": 1, "image": 1, "cube": 1}  # by layout, if not the last

MASK = "mask"  # as `typed`: the rows' weights are 0 or 1, and are given as the prediction's mask

Setting = bool | int | float | str


class Options(NamedTuple):
    """How a loss is called. docs/checks.md describes each value."""

    form: str = "logits"
    entry: str = "function"
    reduction: str = "none"
    layout: str = "matrix"
    target: str = "hard"
    target_dtype: str = "natural"
    column: bool = False
    weights: str = "none"
    pos_weight: bool = False
    ignore: int | None = None
    smoothing: float = 0.0
    activation: str = "none"
    precision: str = "plain"
    own: tuple[tuple[str, Setting], ...] = ()  # those of the loss's own options that are set, by name
    typed: str = "usual"
    wide: str = "none"
    storage: str = "contiguous"
    pool: str = "row"
    variances: str = "element"
    derivative: str = GRADIENT

    @property
    def axis(self) -> int:
        """Where the classes are."""
        return _CLASS_AXES.get(self.layout, -1)

    @property
    def mean(self) -> bool:
        return self.reduction.endswith("mean")

    @property
    def is_further(self) -> bool:
        """Whether derivatives beyond the usual gradients are checked too."""
        return self.derivative != GRADIENT

    @property
    def constant(self) -> Any:
        """Huber's threshold."""
        return self.get("constant")

    @property
    def has_loop(self) -> bool:
        """Whether the loss is called by a training loop, which model/loop.py describes."""
        return self.get("batch_size") is not None

    @property
    def has_replicas(self) -> bool:
        return self.get("replicas") is not None

    def get(self, name: str) -> Any:
        """A shared option or one of the loss's own. The latter is None unless it is set."""
        return getattr(self, name) if name in SHARED else dict(self.own).get(name)

    def items(self) -> Iterator[tuple[str, Any]]:
        for name, value in self._asdict().items():
            yield from self.own if name == "own" else [(name, value)]

    def but(self, **changes: Any) -> Options:
        """A copy with these options changed. None unsets one of the loss's own."""
        if own := {name: changes.pop(name) for name in changes.keys() - SHARED}:
            merged = dict(self.own) | own
            changes["own"] = tuple(sorted((name, value) for name, value in merged.items() if value is not None))
        return self._replace(**changes)


SHARED = frozenset(Options._fields) - {"own"}
DEFAULTS = Options()


@cache
def spell(options: Options) -> str:
    """The options as they stand in a check's id: the form, then whatever is not the default."""
    changed = (
        name if value is True else f"{name}={value}"
        for name, value in options.items()
        if name != "form" and value != DEFAULTS.get(name)
    )
    return ",".join((options.form, *changed))


@cache
def read_options(text: str) -> Options:
    """The inverse of `spell`."""
    form, *words = text.split(",")
    pairs = (word.partition("=") for word in words)
    changes = {name: _setting(value) if equals else True for name, equals, value in pairs}
    options = Options(form).but(**changes)
    if not isinstance(options.ignore, int | None) or isinstance(options.smoothing, str):
        raise ParityError(f"cannot read the options {text!r}")
    return options


def _setting(text: str) -> Setting:
    for read in (int, float):
        with suppress(ValueError):
            return read(text)
    return False if text == "False" else text


def has_labels(loss: str, options: Options) -> bool:
    """Whether the targets are class numbers."""
    return LOSSES[loss].target == "labels" and options.target == "hard"


def other_inputs(loss: str, options: Options) -> tuple[str, ...]:
    """The floating inputs that have no usual gradient. Signs and classes are left out, since they cannot move."""
    target = LOSSES[loss].forms[options.form].inputs.get("target")
    is_fixed = target and target.role is Role.FIXED and target.domain.kind not in (SIGNS.kind, LABEL_SETS.kind)
    is_distribution = LOSSES[loss].over_classes and not has_labels(loss, options)
    has = {"target": is_fixed or is_distribution, "weight": options.weights != "none", "pos_weight": options.pos_weight}
    stated = LOSSES[loss].forms[options.form].inputs
    has |= {name: options.get(name) for name, each in stated.items() if each.domain == WEIGHTS.domain}
    return tuple(name for name in has if has[name])


class Spec(NamedTuple):
    """The name of a case, from which its arrays can be built."""

    loss: str
    family: str
    options: Options
    dtype: str

    @property
    def trains(self) -> bool:
        """Whether its program trains a layer, and so gives all its outputs itself."""
        return self.family == "pipeline" or self.options.has_loop


class Case(NamedTuple):
    """Floating arrays hold values that the dtype under test represents exactly: as float64, unless they are mapped."""

    loss: str
    family: str
    options: Options
    dtype: str
    inputs: Mapping[str, Array]  # the loss's own, in its order, then any weights
    upstream: Array = UPSTREAM
    memory: str = "contiguous"
    invalid: bool = False  # there is no right answer
    whole: Case | None = None  # of which this is a block of rows
    first_row: int = 0

    @property
    def spec(self) -> Spec:
        return Spec(self.loss, self.family, self.options, self.dtype)

    @property
    def prediction(self) -> Array:
        """The first input, whatever the loss calls it."""
        return next(iter(self.inputs.values()))

    @property
    def target(self) -> Array:
        """Integer labels without a class axis, or floats shaped as the prediction. Not every loss has one."""
        return self.inputs["target"]

    @property
    def weight(self) -> Array | None:
        """By class, by row, by element or one number, as `options.weights` says."""
        return self.inputs.get("weight")

    @property
    def pos_weight(self) -> Array | None:
        return self.inputs.get("pos_weight")

    @property
    def form(self) -> Form:
        return LOSSES[self.loss].forms[self.options.form]

    @property
    def lengths(self) -> dict[str, int]:
        """Of its named axes, if it has any."""
        return self.form.lengths(self.inputs)

    @property
    def differentiable(self) -> tuple[str, ...]:
        """The inputs whose gradients are checked, the first input first."""
        tensors = self.inputs.keys() - {"variance"} if self.options.variances == "scalar" else self.inputs
        return tuple(name for name in self.form.differentiable if name in tensors)

    @property
    def aligned_variance(self) -> Array:
        """So that it broadcasts to the prediction."""
        return self.inputs["variance"][..., None] if self.options.variances == "row" else self.inputs["variance"]

    @property
    def broadcast(self) -> Case:
        """The same case, with a copy of any shared variance for each element."""
        if self.options.variances == "element":
            return self
        return self.but(variance=np.broadcast_to(self.aligned_variance, self.prediction.shape), variances="element")

    @property
    def other_inputs(self) -> tuple[str, ...]:
        """Those whose gradients are checked besides."""
        return other_inputs(self.loss, self.options) if self.options.derivative == OTHER_INPUTS else ()

    @property
    def pooled(self) -> Case:
        """The same case, with a row for each value of the loss."""
        if self.options.pool == "row":
            return self
        shape = pooled_shape(self.prediction.shape, self.options.pool)
        inputs = {name: self.inputs[name].reshape(shape) for name in LOSSES[self.loss].inputs}
        return self.but(**inputs, pool="row", layout="matrix" if len(shape) > 1 else "vector")

    @property
    def head(self) -> Case:
        """For a loss of a linear layer's output, the case of that output. Any other case's head is itself, pooled."""
        if "kernel" in self.inputs:
            return first_output(self)
        if not (loss := LOSSES[self.loss].head):
            return self.broadcast.pooled
        inputs = dict(self.inputs)
        with np.errstate(all="ignore"):
            logits = product(inputs.pop("hidden"), inputs.pop("linear_weight").T) + inputs.pop("linear_bias", 0)
        return self._replace(loss=loss, inputs={"prediction": logits, **inputs})

    @property
    def batch(self) -> Case:
        return self.whole or self

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def labelled(self) -> bool:
        return has_labels(self.loss, self.options)

    @property
    def kept(self) -> Array:
        """For a labelled case, the rows that are not ignored."""
        if self.options.ignore is None:
            return np.ones(self.inputs.get("target", self.prediction).shape, bool)
        return np.asarray(self.target != self.options.ignore)

    @property
    def labels_counted(self) -> Array:
        """For a target of sequences, the labels that are not padding."""
        return np.asarray(np.arange(self.target.shape[1]) < self.inputs["target_lengths"][:, None])

    @property
    def classes(self) -> int:
        return self.lengths.get("classes", int(self.prediction.shape[self.options.axis]))

    def spread(self, by_row: Array) -> Array:
        """One value for each row, so that it broadcasts to the prediction with its classes last."""
        axes = self.form.prediction.axes
        return by_row.reshape([-1 if axis == "rows" else 1 for axis in axes]) if axes else by_row[..., None]

    def but(self, **changes: Any) -> Case:
        """A copy with these fields, inputs or options changed. None takes an input away."""
        fields = {name: changes.pop(name) for name in changes.keys() & Case._fields}
        if "prediction" in changes:
            changes[next(iter(self.inputs))] = changes.pop("prediction")
        named = [name for name in changes if name in self.inputs or name in ("weight", "pos_weight")]
        if named:
            inputs = {**self.inputs, **{name: changes.pop(name) for name in named}}
            fields["inputs"] = {name: array for name, array in inputs.items() if array is not None}
            changes |= {name: None for name in LOSSES[self.loss].optional if name not in fields["inputs"]}
        if changes:
            fields["options"] = self.options.but(**changes)
        return self._replace(**fields)


def named_inputs(**arrays: Array | None) -> dict[str, Array]:
    """Those that are given."""
    return {name: array for name, array in arrays.items() if array is not None}


class Check(NamedTuple):
    """One case on one implementation, mode and device."""

    implementation: str
    spec: Spec
    mode: Mode = "eager"
    device: str = "cpu"

    @property
    def id(self) -> str:
        implementation, (loss, family, options, dtype), mode, device = self
        return f"{implementation}/{loss}/{family}/{spell(options)}/{dtype}/{mode}/{device}"

    @staticmethod
    def from_id(text: str) -> Check:
        parts = text.split("/")
        if len(parts) != 7:
            raise ParityError(
                f"{text!r} is not a check id: expected IMPLEMENTATION/LOSS/FAMILY/OPTIONS/DTYPE/MODE/DEVICE"
            )
        implementation, loss, family, options, dtype, mode, device = parts
        return Check(implementation, Spec(loss, family, read_options(options), dtype), cast(Mode, mode), device)
