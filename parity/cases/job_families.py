"""The families `NAME@SHAPE`, such as `saturated@32x10`: a family's values in the shape of a user's job."""

import math
import re

from ..errors import ParityError, require_known
from ..losses import LOSSES
from ..losses.loss import Per
from ..model.case import Options
from . import space
from .draft import FAMILIES
from .shapes import LAYOUTS, axes

GROUP = "job"
MOST_ELEMENTS = 1 << 23


def name_of(family: str, shape: tuple[int, ...]) -> str:
    """`shape` has the classes last, wherever the layout puts them."""
    return f"{family}@{'x'.join(map(str, shape))}"


def is_of_job(name: str) -> bool:
    return "@" in name


def stem_of(name: str) -> str:
    return name.partition("@")[0]


def add(name: str) -> str:
    """Registers the family, whose name says all about it."""
    stem, _, size = name.partition("@")
    require_known("family", [stem], [each for each, family in FAMILIES.items() if family.group == "crossed"])
    if not re.fullmatch(r"[1-9][0-9]{0,8}(x[1-9][0-9]{0,8}){0,3}", size):
        raise ParityError(f"the shape in {name} should be up to four lengths, such as {stem}@32x10")
    *lead, columns = map(int, size.split("x"))
    if math.prod(lead) * columns > MOST_ELEMENTS:
        raise ParityError(f"{name} is past the limit of {MOST_ELEMENTS:,} elements")
    shape = math.prod(lead), columns
    FAMILIES.setdefault(name, FAMILIES[stem]._replace(name=name, group=GROUP, shape=shape, lead=tuple(lead)))
    return name


def can_take(name: str, loss: str, options: Options) -> bool:
    """Whether the options are ones that a job can have, in this family's shape."""
    are_known = all(may_be(loss, option, value) for option, value in options.items())
    return are_known and space.coherent(loss, options) and can_lay_out(name, loss, options)


def can_lay_out(name: str, loss: str, options: Options) -> bool:
    """A vector of separate elements may also be drawn as a column, so that each element is a row."""
    if options.layout not in LAYOUTS or LOSSES[loss].axes:
        return False
    *lead, columns = map(int, name.partition("@")[2].split("x"))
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
