"""The cases for a kernel: every family, under the options that its signature takes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from ..case import Options, Spec
from ..cases import large, space
from ..cases.build import FAMILIES
from ..cases.covering import covering
from ..formats import FORMATS
from ..plan import Selection
from ..profiles import hard_cases, takes
from .stock import Stock

Allowed = Callable[[Spec], bool]
_RICH = ("ignore", "smoothing", "weights", "pos_weight")


def cases(stock: Stock, selection: Selection, allowed: Allowed) -> list[Spec]:
    dtypes, full = selection.dtypes or tuple(FORMATS), selection.profile == "full"
    specs = dict.fromkeys((*_crossed(stock, dtypes, full, allowed), *_shaped(stock, dtypes, full, allowed)))
    wanted = [spec for spec in specs if not selection.families or spec.family in selection.families]
    wanted += dict.fromkeys(_large(stock, selection, allowed))
    return sorted(filter(allowed, wanted), key=lambda spec: spec.dtype)


def _sayable(stock: Stock, dtypes: tuple[str, ...], allowed: Allowed, options: Options) -> bool:
    return any(allowed(Spec(stock.loss, "", options, dtype)) for dtype in dtypes)


def _plain(stock: Stock, sayable: Callable[[Options], bool]) -> list[Options]:
    rows = (base.but(reduction=reduction) for base, reduction in product(stock.bases, ("mean", "none", "sum")))
    return list(filter(sayable, rows))


def _crossed(stock: Stock, dtypes: tuple[str, ...], full: bool, allowed: Allowed) -> Iterator[Spec]:
    sayable = partial(_sayable, stock, dtypes, allowed)
    factors = {
        name: values for name, values in space.factors(stock.loss).items() if name not in ("activation", "precision")
    }
    if not (plain := _plain(stock, sayable)):
        return
    singles = [plain[0].but(**{name: value}) for name, values in factors.items() for value in values]
    for options in dict.fromkeys([*plain, *filter(sayable, singles), *covering(factors, 2 + full, plain[0], sayable)]):
        yield from hard_cases(stock.loss, options, dtypes if full or options.layout == "matrix" else dtypes[:1])


def _large(stock: Stock, selection: Selection, allowed: Allowed) -> Iterator[Spec]:
    for name, dtype, base in product(selection.sizes, selection.dtypes or ["float32"], stock.bases):
        for reduction in space.factors(stock.loss)["reduction"] if base.target == stock.bases[0].target else ():
            yield from large.specs(stock.loss, name, base.but(reduction=reduction), dtype, allowed)


def _shaped(stock: Stock, dtypes: tuple[str, ...], full: bool, allowed: Allowed) -> Iterator[Spec]:
    """Block tails and chunk seams show at any size, so small sizes get every option and large ones a few."""
    sayable, factors = partial(_sayable, stock, dtypes, allowed), space.factors(stock.loss)
    if not (plain := _plain(stock, sayable)):
        return
    rich = plain[0]
    for name in _RICH:
        rich = next(filter(sayable, (rich.but(**{name: value}) for value in factors.get(name, ())[1:])), rich)
    for name, family in FAMILIES.items():
        if family.group != "crossed":
            long = not full and bool(family.shape) and max(family.shape or ()) > 5000
            rows = [*plain[:2], rich] if long else [*plain, rich]
            usable = [dtype for dtype in dtypes if dtype in family.quick] or list(dtypes[: bool(family.quick)])
            for dtype, options in product(usable if long else dtypes, rows):
                if takes(name, stock.loss, options, dtype):
                    yield Spec(stock.loss, name, options, dtype)
