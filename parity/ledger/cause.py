"""A cause: one named way to depart from the textbook."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from packaging.requirements import Requirement

from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Case, Options, has_labels
from ..model.formats import FORMATS
from ..model.versions import Versions
from ..oracles.effect import Effect
from ..worker.wire import Mode

K_TF, K_JAX, K_TORCH = KERAS = ("keras-tensorflow", "keras-jax", "keras-torch")
TORCH, TF_NN, OPTAX = "torch", "tf.nn", "optax"


Condition = Callable[[Case], Any]


class Kind(Enum):
    CONVENTION = "convention"  # by design: a run asserts it wherever its condition holds
    DEFECT = "defect"  # a framework's bug: it excuses just the wrong answer that it predicts
    SLIP = "slip"  # a mistake in a user's code: it excuses nothing


class Aspect(IntEnum):
    """What a cause changes. `check` and `explain` apply their suspects in this order.

    Causes of one aspect are alternatives, except those of OTHER and those that only `check` can see.
    """

    SHIFT = auto()
    INPUT = auto()
    SIGMOID = auto()
    SMOOTHING = auto()
    CLIP = auto()
    LOGARITHM = auto()
    RENORMALISING = auto()
    FORMULA = auto()
    WEIGHTS = auto()
    OTHER = auto()
    INFINITIES = auto()
    # These leave the terms as they are, and change only how they are added up.
    REDUCTION = auto()
    LAST_AXIS = auto()
    EMPTY_MEAN = auto()
    SCALE = auto()
    REPORTING = auto()  # a function of the reduced loss, which reads nothing else
    # Only `check` can see these: it knows what was asked for, and has the gradient and every digit.
    OMISSION = auto()
    GRADIENT = auto()
    ROUNDING = auto()


class Blend(NamedTuple):
    """An effect that gives this share of the loss under `whole`, and the rest of the loss without it."""

    share: float
    whole: Effect


class Suspect(NamedTuple):
    """How `check` and `explain` look for a cause in code that the ledger does not know.

    With an aspect that `explain` searches, other than OTHER, the conditions may read only options and shapes.
    """

    does: str = ""  # completes "it ..."
    aspect: Aspect = Aspect.OTHER
    where: Condition | None = None  # any code could do this, if that is wider than the cause's own condition
    usual: Condition | None = None  # where, within that, the cause's implementations do it, if not everywhere
    name: str = ""  # in an explanation, if not the cause's own
    cost: float = 1.0  # how unlikely it is in code that does not do it by default
    needs: str = ""  # a cause without which it does not occur
    blend: Blend | None = None
    shift: int = 0  # for a cause of the aspect SHIFT, how many places later each position's label stands
    in_kernels: Literal["paired", "alone", "never"] = "paired"  # how `check` tries it: also with a second cause, or not


class Remedy(NamedTuple):
    """An expression over the example's inputs. For a convention it reproduces the entry's answer
    in another framework; for a defect, or a convention that raises, it gives the right answer.

    For a training loop it is several lines, which return what the loop does.
    """

    on: str
    code: str


class Quotation(NamedTuple):
    """Exact words from the docstring of a public name, such as `torch.nn.BCELoss`. Line breaks count as spaces."""

    source: str
    words: str
    broken: bool = False  # they promise otherwise. If not, they state the behaviour, or rule out the input

    def __str__(self) -> str:
        return f'`{self.source}` {"promises otherwise" if self.broken else "documents this"}: "{self.words}"'


@dataclass(frozen=True, eq=False)
class Cause:
    kind: Kind
    name: str
    summary: str
    implementations: tuple[str, ...]
    when: Condition
    effect: Effect
    example: Case
    remedy: Remedy | None = None
    versions: tuple[str, ...] = ()  # requirements, outside which the entry explains nothing
    modes: tuple[Mode, ...] = ("eager", "graph", "compiled")  # the example runs in the first
    devices: tuple[str, ...] = ("cpu", "cuda")
    shown_by: tuple[str, ...] = ()  # the implementations on which the example shows it, if not all
    shown_in: tuple[str, ...] = ()  # likewise the versions
    shown_on: tuple[str, ...] = ("cpu", "cuda")  # and the devices
    advice: str = ""  # a sentence on what to do, where no remedy can exist or it does not say all
    quotation: Quotation | None = None
    link: str = ""  # the framework's own thread or page about it
    suspect: Suspect = field(default_factory=Suspect)

    @property
    def does(self) -> str:
        """The departure, as words that complete "it ..."."""
        return self.suspect.does or f"follows the convention {self.name} ({self.summary.removesuffix('.')})"

    @property
    def possible(self) -> Condition:
        """Where any code could depart in this way."""
        return self.suspect.where or self.when

    def concerns(self, implementation: str, versions: Versions, mode: str, device: str) -> bool:
        here = implementation in self.implementations and mode in self.modes and device in self.devices
        return here and versions.meet(*self.versions)

    @property
    def translates(self) -> bool:
        """Whether its remedy gives the same answer in another framework, and not the right one."""
        return self.kind is Kind.CONVENTION and not self.effect.raises

    @property
    def guidance(self) -> str:
        """The advice, and the release that ends a defect."""
        ends = [
            f"{requirement.name} {bound.version}"
            for requirement in map(Requirement, self.versions)
            for bound in requirement.specifier
            if bound.operator == "<" and self.kind is Kind.DEFECT
        ]
        upgrade = f"An upgrade to {' or '.join(ends)} ends this defect." if ends else ""
        return f"{self.advice} {upgrade}".strip()

    @property
    def family(self) -> str:
        return f"example-{self.name}"

    @property
    def remedied(self) -> Case:
        """The example as the remedy gets it. Keras's adapter would look class weights up for it."""
        on_keras = self.remedy and self.remedy.on in KERAS
        return self.example.but(weights="row") if on_keras and self.example.options.weights == "class" else self.example


convention, defect = partial(Cause, Kind.CONVENTION), partial(Cause, Kind.DEFECT)


def slip(
    name: str, when: Condition, effect: Effect, example: Case, suspect: Suspect, implementations: tuple[str, ...] = ()
) -> Cause:
    """`implementations` are those whose own calls may do it, which makes it likelier there. No run asserts that."""
    return Cause(Kind.SLIP, name, f"It {suspect.does}.", implementations, when, effect, example, suspect=suspect)


def example(loss: str, prediction: Any, target: Any, dtype: str = "float32", /, **settings: Any) -> Case:
    """A literal case, with an upstream gradient of 1. By default a loss class with its mean reduction.

    The loss's first two inputs come by position. Any others, and the options, come by name.
    """
    format, names = FORMATS[dtype], LOSSES[loss].inputs
    given = dict(zip(names, (prediction, target), strict=False))
    optional = [name for name in LOSSES[loss].optional if name in settings]
    given |= {name: settings.pop(name) for name in (*names[2:], *optional, "weight") if name in settings}
    inputs = {name: format.round(array) for name, array in given.items()}
    if "positive" in settings:
        inputs["pos_weight"] = format.round(settings.pop("positive"))
    usual = Options(next(iter(LOSSES[loss].forms)), "class", "mean", pos_weight="pos_weight" in inputs)
    options = usual.but(**settings, **dict.fromkeys(optional, True))
    integers = LOSSES[loss].forms[options.form].integers
    inputs |= {name: np.array(given[name], int) for name in integers if name in given}
    if has_labels(loss, options):
        inputs["target"] = np.array(given["target"])
    return Case(loss, "", options, dtype, inputs, upstream=np.ones(1))


def slope_at(mask: Callable[[Case], Any], slope: float) -> Effect:
    """This derivative of the unreduced terms, in just these elements."""
    return Effect(rows=lambda case, _, terms: terms.but(gradient=terms.gradient.where(mask(case), slope)))


UNREDUCED: dict[str, Any] = {"entry": "function", "reduction": "none"}
Z, Y = [[2, 1, 0], [0, 1, 3]], [0, 2]
X, T = [[1, -2], [0.5, 3]], [[1, 0], [0, 1]]


def over_classes(case: Case) -> bool:
    """Whether it is a plain cross-entropy over classes. The losses that are made from one share none of its causes."""
    return case.loss in ("cross_entropy", "linear_cross_entropy", "sparse_categorical", "categorical", "nll")


def elementwise(case: Case) -> bool:
    return LOSSES[case.loss].per is Per.ELEMENT


def entropy(case: Case) -> bool:
    """Whether the loss is a cross-entropy, over classes or binary, of any form of prediction."""
    return case.loss in ("cross_entropy", "sparse_categorical", "categorical", "nll", "bce", "bce_with_logits")


def entropy_of_probabilities(case: Case) -> bool:
    return case.options.form == "probs" and (case.loss == "bce" or over_classes(case))


def class_logits(case: Case) -> bool:
    return case.options.form == "logits" and over_classes(case)


def class_probabilities(case: Case) -> bool:
    return case.options.form == "probs" and over_classes(case)
