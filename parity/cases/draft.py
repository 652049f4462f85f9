"""The matrix that a family shapes, and the register of families."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..losses import LOSSES
from ..losses.loss import GROUPS, SCORES, SIGNS
from ..model import portable
from ..model.case import UPSTREAM, Options
from ..model.formats import FORMATS, Array, Format

# A kind of input: what the targets are, and the form of the prediction.
CLASS_LOGITS, CLASS_PROBS, CLASS_LOG_PROBS = "class logits", "class probs", "class log_probs"
BINARY_LOGITS, BINARY_PROBS, VALUES = "binary logits", "binary probs", "values"
CLASSES = (CLASS_LOGITS, CLASS_PROBS, CLASS_LOG_PROBS)
BINARY = (BINARY_LOGITS, BINARY_PROBS)
LOGITS, PROBS = (CLASS_LOGITS, BINARY_LOGITS), (CLASS_PROBS, BINARY_PROBS)
EVERY = (*CLASSES, *BINARY, VALUES)


def kind_of(loss: str, options: Options) -> str:
    stated = LOSSES[LOSSES[loss].head or loss]
    domain = stated.forms[options.form].prediction.domain
    if stated.target in (VALUES, GROUPS.domain.kind) or (stated.target == SIGNS.kind and domain != SCORES):
        return VALUES
    prediction = domain.kind if options.activation == "none" and domain != SCORES else "logits"
    return f"{'class' if stated.has_classes or stated.has_frames else 'binary'} {prediction}"


class Draft:
    """Ordinary rows by columns, for a family to change.

    A family sets `scores`, which are then turned into the kind of prediction wanted,
    or sets or edits `prediction` directly.
    """

    def __init__(
        self, name: str, seed: int, kind: str, shape: tuple[int, int], format: Format, first_row: int = 0
    ) -> None:
        self.random = np.random.Generator(np.random.PCG64([seed, zlib.crc32(name.encode())]))
        self.kind, self.format, self.first_row = kind, format, first_row
        self.rows, self.columns = self.shape = shape
        self.scores = 2 * self.normal(*shape)
        self.labels = (self.uniform(self.rows) * self.columns).astype(np.int64)
        self.labels[:1] = self.columns - 1
        self.target: Array | None = None  # dense; drawn later unless a family sets it
        if kind in BINARY:
            self.target = (self.uniform(*shape) < 0.4).astype(float)
        elif kind == VALUES:
            self.target = 1 + self.normal(*shape)
        self.ignored = self.by_row([False, True, True, False, False, True, False])[:, 0]
        self.weight_scale, self.upstream = 1.0, UPSTREAM
        self.has_zero_weights = False  # among others
        self.keeps_target = False  # even where a call asks for soft ones
        self.memory = "contiguous"
        # For sequences: the frames and the labels of each, which repeat through the batch.
        self.lengths: list[int] = []
        self.targets: list[list[int]] = []
        self.padding: int | None = None  # of the targets, if not the last class
        self.places = 0  # of a padded target, if not the usual number
        self._prediction: Array | None = None

    def uniform(self, *shape: int) -> Array:
        return self.random.random(shape)

    def normal(self, *shape: int) -> Array:
        """Close to standard normal, from additions alone."""
        return np.asarray((sum(self.uniform(*shape) for _ in range(4)) - 2) * 3**0.5)

    def by_row(self, values: Sequence[Any]) -> Array:
        """A column that repeats the values."""
        return np.array(values)[(self.first_row + np.arange(self.rows)) % len(values), None]

    def by_element(self, values: Sequence[Any]) -> Array:
        return np.resize(np.array(values, float), self.shape)

    def at(self, columns: Array) -> Array:
        """A mask of one column in each row."""
        return np.asarray(np.arange(self.columns) == (columns % self.columns)[:, None])

    @property
    def right(self) -> Array:
        """Where a right prediction is high."""
        return self.at(self.labels) if self.target is None else self.target > 0.5

    @property
    def wrong(self) -> Array:
        """Where a wrong prediction is high."""
        return self.at(self.labels + 1) if self.target is None else ~self.right

    @property
    def prediction(self) -> Array:
        if self._prediction is None:
            convert = _CONVERSIONS.get(self.kind, np.array)
            with np.errstate(all="ignore"):  # a user's padding may hold anything
                self._prediction = convert(self.scores)
        return self._prediction

    @prediction.setter
    def prediction(self, values: Array) -> None:
        self._prediction = values

    def rounded_target(self, soft: bool, logarithms: bool = False, format: Format | None = None) -> Array:
        """With a class axis. Soft ones take the next draw."""
        if self.kind in BINARY and soft and not self.keeps_target:
            target = np.abs(self.right - self.uniform(*self.shape) / 2)
        elif self.target is not None:
            target = self.target
        else:
            mass = self.right + (self.uniform(*self.shape) if soft else 0.0)
            target = mass / portable.row_sums(mass)
        return (format or self.format).round(portable.log(target) if logarithms else target)

    def rounded_prediction(self) -> Array:
        prediction = self.format.round(self.prediction)
        if self.kind in PROBS:
            prediction[prediction < self.format.tiny] = 0  # hardware may or may not read a subnormal as 0
        return prediction


_CONVERSIONS: dict[str, Callable[[Array], Array]] = {
    CLASS_PROBS: portable.softmax,
    CLASS_LOG_PROBS: portable.log_softmax,
    BINARY_PROBS: portable.sigmoid,
}


class Family(NamedTuple):
    name: str
    fill: Callable[[Draft], None]
    kinds: tuple[str, ...] = EVERY
    group: str = "crossed"  # how the plan uses it: "crossed", "fixture", "size", "kernel", "draws", "user" or "job"
    shape: tuple[int, int] | None = None  # rows and columns; None follows the layout
    when: Callable[[Options], bool] | None = None  # the options that it needs
    dtypes: tuple[str, ...] = tuple(FORMATS)
    quick: tuple[str, ...] = tuple(FORMATS)  # the dtypes of the quick profile
    reach: float = 0.0  # the magnitude that a loss's domain must hold; infinite for infinities and NaN
    activated: bool = False  # whether it also goes through an activation
    features: int = 0  # of a linear layer's input; a family that sets this is only for losses with such a layer
    frames: int = 0  # of each row; a family that sets this is only for losses over sequences
    unpadded: Family | None = None  # without its padding, for a call that has no ignore index
    lead: tuple[int, ...] | None = None  # the axes that its rows lie on, if it says so itself


FAMILIES: dict[str, Family] = {}
Fill = Callable[[Draft], None]


def family(*kinds: str, name: str = "", **settings: Any) -> Callable[[Fill], Fill]:
    def register(fill: Fill) -> Fill:
        known_as = name or fill.__name__.replace("_", "-")
        FAMILIES[known_as] = Family(known_as, fill, kinds or EVERY, **settings)
        return fill

    return register
