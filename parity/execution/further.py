"""The cases of derivatives beyond the usual gradients: a few calls, in float32, on matrices."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

from ..cases import space
from ..losses import LOSSES
from ..model.case import Options, spell
from ..worker.outputs import FORWARD, FURTHER, OTHER_INPUTS, SECOND
from .lots import lot

ORDINARY = ("ordinary",)
QUICK_FAMILIES = (*ORDINARY, "saturated", "masked", "certain", "zeros", "matching", "kinks")
# The others change how the inputs are stored or scaled, or leave no derivative to judge.
FULL_FAMILIES = (
    *QUICK_FAMILIES,
    "confident",
    "extreme",
    "ties",
    "small",
    "mixed-scales",
    "offset+1e2",
    "certain-and-right",
    "almost-certain",
    "unnormalised",
    "unnormalised-targets",
    "large-errors",
)


class Call(NamedTuple):
    options: Options
    families: tuple[str, ...]


def calls(loss: str, full: bool) -> Iterator[Call]:
    """The plain function gets hard inputs. In `quick`, a call with options gets ordinary ones, and one product."""
    factors, is_costly = space.factors(loss), LOSSES[loss].has_frames and not full
    hard = FULL_FAMILIES if full else ORDINARY if is_costly else QUICK_FAMILIES
    for form in factors["form"]:
        plainest = space.plainest(loss).but(form=form, entry="class" if LOSSES[loss].has_clusters else "function")
        for target, kind in product(factors.get("target", [plainest.target]), FURTHER):
            yield Call(plainest.but(target=target, derivative=kind), hard)
        for options in () if is_costly else _with_options(loss, plainest):
            drawn = min((SECOND, FORWARD), key=partial(lot, loss, spell(options)))
            for kind in FURTHER if full else (OTHER_INPUTS, drawn):
                yield Call(options.but(derivative=kind), hard if full else ORDINARY)


def _with_options(loss: str, plainest: Options) -> Iterator[Options]:
    """Each option that changes the numbers, with soft targets if the loss takes them."""
    factors = space.factors(loss)
    richest = plainest.but(target="soft") if "soft" in factors.get("target", ()) else plainest
    mean = richest.but(entry="class", reduction="mean")
    yield from (richest.but(entry="variant"), richest.but(weights="element"))
    yield from (mean, mean.but(weights="class"), mean.but(reduction="weighted_mean", weights="row"))
    if "pool" in factors:
        yield from (richest.but(pool=pool) for pool in factors["pool"][1:])
    for name in ("smoothing", "pos_weight", *space.own_options(loss)):
        if name in factors:
            yield richest.but(**{name: factors[name][1]})
    if "ignore" in factors:
        yield plainest.but(entry="class", reduction="mean", ignore=-100)
