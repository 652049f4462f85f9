"""The families `NAME@SHAPE`, such as `saturated@32x10`: a family's values in the shape of a user's job."""

import math
import re
from functools import partial
from typing import NamedTuple

import numpy as np

from ..errors import ParityError, require_known
from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import UPSTREAM, Options
from . import sequences, sizes, space
from .draft import FAMILIES, Draft, Family, Fill
from .shapes import LAYOUTS, axes

GROUP = "job"
MOST_ELEMENTS = 1 << 23
# These have ordinary scores, and differ in what else the call gets.
ORDINARY_SCORES = (
    *("unit-upstream", "masked-upstream", "tiny-upstream", "huge-upstream", "transposed", "sliced"),
    *("some-zero-weights", "zero-weights", "tiny-weights", "huge-weights", "none-ignored", "all-ignored"),
)
# These can go through an activation where the loss goes back to its logits. Elsewhere its rounding would rule them.
ACTIVATED_ON_TENSORFLOW = ("confident", "ties", "extreme", "mixed-rows", "spiked")
_LENGTH = "[1-9][0-9]{0,8}"
_SIZE = re.compile(rf"({_LENGTH}(?:x{_LENGTH}){{0,3}})(?:\+({_LENGTH})frames\+({_LENGTH})labels)?")


class Size(NamedTuple):
    shape: tuple[int, ...]  # with the classes last, wherever the layout puts them
    frames: int = 0  # of each row, for a loss over sequences
    labels: int = 0  # the places in such a row's padded target

    @property
    def elements(self) -> int:
        return math.prod(self.shape) * (self.frames or 1)

    def __str__(self) -> str:
        return "x".join(map(str, self.shape)) + f"+{self.frames}frames+{self.labels}labels" * bool(self.frames)


def _some_zero_weights(draft: Draft) -> None:
    """Every third weight is 0, as for padding or a class that is left out."""
    draft.has_zero_weights = True


def _stems() -> dict[str, Family]:
    """The families that can be drawn in any shape."""
    own = [
        Family("mixed-rows", sizes.mixed_rows),
        Family("spiked", sizes.spiked),
        Family("some-zero-weights", _some_zero_weights, when=lambda options: options.weights not in ("none", "scalar")),
    ]
    shared = [each for each in FAMILIES.values() if each.group == "crossed" or each.name in ORDINARY_SCORES]
    return {each.name: each for each in (*own, *shared)}


def name_of(family: str, size: Size) -> str:
    return f"{family}@{size}"


def is_of_job(name: str) -> bool:
    return "@" in name


def stem_of(name: str) -> str:
    return name.partition("@")[0]


def size_of(name: str) -> Size:
    if not (found := _SIZE.fullmatch(name.partition("@")[2])):
        raise ParityError(f"the shape in {name} should be up to four lengths, such as {stem_of(name)}@32x10")
    return Size(tuple(map(int, found[1].split("x"))), int(found[2] or 0), int(found[3] or 0))


def add(name: str) -> str:
    """Registers the family, whose name says all about it."""
    stems = _stems()
    require_known("family", [stem_of(name)], stems)
    stem, size = stems[stem_of(name)], size_of(name)
    if size.elements > MOST_ELEMENTS:
        raise ParityError(f"{name} is past the limit of {MOST_ELEMENTS:,} elements")
    if stem.frames and size != (own := own_size(size.shape[-1])):
        raise ParityError(f"{stem.name} has its own lengths, as in {name_of(stem.name, own)}")
    fill = partial(_fill, size=size, fill=stem.fill)
    activated = stem.activated or stem.name in (*ORDINARY_SCORES, *ACTIVATED_ON_TENSORFLOW)
    FAMILIES.setdefault(name, in_size(stem._replace(name=name, fill=fill, activated=activated), size))
    return name


def in_size(family: Family, size: Size) -> Family:
    *lead, columns = size.shape
    return family._replace(group=GROUP, shape=(math.prod(lead), columns), lead=tuple(lead), frames=size.frames)


def own_size(classes: int) -> Size:
    """That of a family which lists its sequences' lengths and labels."""
    rows, fewest_classes = sequences.SHAPE
    return Size((rows, max(classes, fewest_classes)), sequences.FRAMES, sequences.LABELS)


def _fill(draft: Draft, size: Size, fill: Fill) -> None:
    if size.frames:
        sequences.with_short_targets(draft, size.frames, size.labels)
    fill(draft)
    draft.upstream = np.resize(draft.upstream, len(UPSTREAM))  # another length would cost a compilation


def can_take(name: str, loss: str, options: Options) -> bool:
    """Whether the options are ones that a job can have, in this family's shape."""
    are_known = all(may_be(loss, option, value) for option, value in options.items())
    return are_known and space.coherent(loss, options) and can_lay_out(name, loss, options)


def can_lay_out(name: str, loss: str, options: Options) -> bool:
    """A vector of separate elements may also be drawn as a column, so that each element is a row."""
    size = size_of(name)
    *lead, columns = size.shape
    if LOSSES[loss].has_frames:
        return bool(size.frames) and len(lead) == 1 and (options.get("blank") or 1) < columns
    if options.layout not in LAYOUTS or LOSSES[loss].axes or size.frames:
        return False
    if options.layout == "vector" and lead:
        return len(lead) == columns == 1 and LOSSES[loss].per is Per.ELEMENT and options.weights != "element"
    return len(lead) + 1 == axes(options.layout) and (columns == 1 or LAYOUTS[options.layout].columns > 1)


def may_be(loss: str, name: str, value: object) -> bool:
    """A job's numbers are its own, so they need only be of the kind that the option takes."""
    listed = space.values(loss, name)
    numbers = [each for each in listed if type(each) in (int, float)]
    if not numbers or isinstance(value, bool) or not isinstance(value, int | float):
        return str(value) in map(str, listed)
    if name in ("ignore", "smoothing"):
        return isinstance(value, int) and abs(value) < 2**31 if name == "ignore" else 0 <= value <= 1
    return math.isfinite(value) and (value > 0 or value in numbers or min(numbers) < 0)
