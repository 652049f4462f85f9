"""The stock functions, by their public names. The adapters' own calls define them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

from ...adapters import ADAPTERS
from ...adapters.base import Adapter, Call
from ...cases import space
from ...errors import require_known
from ...losses import LOSSES
from ...model.case import Options, Spec
from ...model.versions import NEWEST

_SPELLINGS = {
    r"^(F|torch\.functional\.F)\.": "torch.nn.functional.",
    r"^tensorflow\.": "tf.",
    r"^tf\.keras\.": "keras.",
    r"^optax\.losses\.": "optax.",
}
_NAMING = ("form", "entry", "target", "pos_weight")  # the options that can change which function is called


class Stock(NamedTuple):
    name: str
    implementations: list[str]
    loss: str
    bases: list[Options]  # the plainest options under which an adapter calls it


def plain_call(adapter: Adapter, loss: str, options: Options) -> Call | None:
    """The adapter's call, if it hands the inputs straight to one function."""
    spec = Spec(loss, "", options, "float32")
    usable = space.coherent(loss, options) and adapter.native(loss, options) and options.entry != "config"
    if not usable or adapter.unsupported(spec, NEWEST):
        return None
    call = adapter.call(spec)
    is_straight = all(each.isidentifier() for each in call.arguments) and not (call.parameters or call.part)
    return call if is_straight and not call.context else None


@cache
def _stocks() -> dict[tuple[str, str], Stock]:
    implementations: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    bases: dict[tuple[str, str], dict[Options, None]] = defaultdict(dict)
    for adapter, loss in product(ADAPTERS.values(), LOSSES):
        factors = space.factors(loss)
        for values in product(*(factors.get(name, [Options._field_defaults[name]]) for name in _NAMING)):
            options = space.plainest(loss).but(**dict(zip(_NAMING, values, strict=True)))
            for pooled in (options.but(pool=pool) for pool in factors.get("pool", [options.pool])):
                if call := plain_call(adapter, loss, pooled):
                    implementations[call.name, loss][adapter.name] = bases[call.name, loss][pooled] = None
                    break
    return {key: Stock(key[0], list(implementations[key]), key[1], list(bases[key])) for key in bases}


def stocks(like: str) -> list[Stock]:
    """One for each loss that the function computes: Keras's binary cross-entropy computes two."""
    for pattern, spelling in _SPELLINGS.items():
        like = re.sub(pattern, spelling, like)
    if (in_module := like.replace("optax.", "optax.losses.")) in names():  # optax exports only some at its top
        like = in_module
    require_known("stock function", [like], names())
    return [stock for (name, _), stock in _stocks().items() if name == like]


def arguments(stock: Stock) -> tuple[str, ...]:
    """The arrays that it takes by position."""
    return ADAPTERS[stock.implementations[0]].call(Spec(stock.loss, "", stock.bases[0], "float32")).arguments


def spellings(stock: Stock) -> Iterator[tuple[Options, dict[str, str]]]:
    """Each single option that the function takes, with the keywords that say it."""
    for base, (name, values) in product(stock.bases, space.factors(stock.loss).items()):
        for options in (base.but(**{name: value}) for value in values):
            call = plain_call(ADAPTERS[stock.implementations[0]], stock.loss, options)
            if call and call.name == stock.name:
                yield options, call.settings


def names() -> list[str]:
    return sorted({name for name, _ in _stocks()})
