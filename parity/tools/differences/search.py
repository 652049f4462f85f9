"""Finds the conventions and defects that concern some words, implementations, losses and dtypes."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from ...adapters import ADAPTERS
from ...cases import loops, space
from ...cases.build import build
from ...errors import require_known
from ...execution.profiles import takes
from ...ledger import CONVENTIONS, DEFECTS
from ...ledger.cause import KERAS, Cause
from ...losses import LOSSES
from ...model.case import Case, Options, Spec, has_labels
from ...model.formats import FORMATS
from ...model.versions import NEWEST, Versions
from ..check import stock

ENTRIES = CONVENTIONS + DEFECTS
_PROBED = ("ordinary", "zeros", "saturated", "extreme", "certain", "masked", "plus-inf", "nan", "offset+1e4", "no-rows")
_PROBED_LARGE, _FEW = ("wide-2051", "tall-70001"), 200  # for an example of more elements than that
# Arguments of the frameworks, and the ledger's words for them.
_ARGUMENTS = {
    "ignore_index": "ignor",
    "ignore_class": "ignor",
    "label_smoothing": "smoothing",
    "from_logits": "logits",
    "class_weight": "weight",
}
_built = lru_cache(4096)(build)


class Query(NamedTuple):
    """An entry must have every word, and one of each other kind that is given."""

    words: tuple[str, ...] = ()
    implementations: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()

    def validate(self) -> None:
        require_known("implementation", self.implementations, [*ADAPTERS, "keras"])
        require_known("loss", self.losses, LOSSES)
        require_known("dtype", self.dtypes, FORMATS)


def implementations_named(names: tuple[str, ...]) -> list[str]:
    """`keras` stands for its three backends."""
    return list(dict.fromkeys(each for name in names for each in (KERAS if name == "keras" else [name])))


def search(query: Query, versions: Versions | None) -> list[Cause]:
    """Those whose own text has the words come first. Without versions, it searches every release."""
    wanted = implementations_named(query.implementations)
    words = [word for each in query.words for word in each.split()]

    def fits(entry: Cause) -> bool:
        names = [name for name in entry.implementations if name in (wanted or ADAPTERS)]
        if not names or not (versions is None or versions.meet(*entry.versions)):
            return False
        if not all(_has_word(entry, word, names) for word in words):
            return False
        pairs = product(query.losses or [entry.example.loss], query.dtypes or [entry.example.dtype])
        return any(_concerns(entry, loss, dtype, names) for loss, dtype in pairs)

    return sorted(filter(fits, ENTRIES), key=lambda entry: not all(_says(entry, word) for word in words))


def _plain(text: str) -> str:
    return re.sub(r"[-_]", " ", text.lower())


def _says(entry: Cause, word: str) -> bool:
    said = [entry.name, entry.kind.value, entry.summary, entry.advice, entry.example.loss, *entry.implementations]
    return _plain(_ARGUMENTS.get(word, word)) in _plain("\n".join(said))


def _has_word(entry: Cause, word: str, implementations: list[str]) -> bool:
    """The name of a stock function finds the entries that concern it."""
    return _says(entry, word) or any(
        _concerns(
            entry, each.loss, entry.example.dtype, [name for name in implementations if name in each.implementations]
        )
        for each in _stocks_named(word)
    )


@cache
def _stocks_named(word: str) -> list[stock.Stock]:
    ending = "." + re.sub(r"^f\.", "functional.", word.lower()).removeprefix("tf.")
    return [each for name in stock.names() if f".{name.lower()}".endswith(ending) for each in stock.stocks(name)]


def _concerns(entry: Cause, loss: str, dtype: str, implementations: list[str]) -> bool:
    """An entry has a condition and no list of losses, so the condition is tried on cases that are like its example."""
    adapters = [ADAPTERS[name] for name in implementations if loss in ADAPTERS[name].table]
    if (loss, dtype) == (entry.example.loss, entry.example.dtype):
        return bool(implementations)
    if entry.example.options.has_loop:  # what a loop does wrong seldom turns on its loss
        return bool(adapters) and loss in loops.COLUMNS and dtype == entry.example.dtype
    with np.errstate(all="ignore"):
        for options in _like(entry.example, loss) if adapters else ():
            spec = Spec(loss, "", options, dtype)
            is_possible = any(not adapter.unsupported(spec, NEWEST) for adapter in adapters)
            is_example = (loss, options) == (entry.example.loss, entry.example.options)
            if (is_possible or is_example) and any(entry.when(case.head) for case in _cases(entry.example, spec)):
                return True
    return False


def _like(example: Case, loss: str) -> Iterator[Options]:
    """The example's options, as far as the loss has them, in each of its forms."""
    if loss == example.loss:
        yield example.options
    if example.spec.trains:
        return
    shared = {name: value for name, value in example.options.items() if value in space.values(loss, name)}
    targets = space.factors(loss).get("target", ["hard"])
    as_function: dict[str, object] = {"entry": "function"}
    calls: list[dict[str, object]] = [{}, as_function, as_function | {"reduction": "none"}]
    calls += [as_function | {"weights": "element"}] * (
        "element" in space.values(loss, "weights") and "weight" in example.inputs
    )
    calls += [
        as_function | {name: edges[-1]}
        for name, edges in LOSSES[loss].edges.items()
        if example.options.typed != "usual"
    ]
    for form, target, call in product(LOSSES[loss].forms, targets, calls):
        options = space.plainest(loss).but(**shared).but(form=form, target=target, **call)
        if space.coherent(loss, options):
            yield options


def _cases(example: Case, spec: Spec) -> Iterator[Case]:
    """The example's own numbers, if the loss can take them, and then some families'."""
    is_same_call = (spec.loss, spec.options) == (example.loss, example.options)
    if is_same_call or _takes_the_same_inputs(example, spec):
        floats = {name: array for name, array in example.inputs.items() if array.dtype.kind == "f"}
        rounded = {name: FORMATS[spec.dtype].round(array) for name, array in floats.items()}
        yield example._replace(
            loss=spec.loss, options=spec.options, dtype=spec.dtype, inputs={**example.inputs, **rounded}
        )
    is_large = example.prediction.size > _FEW
    names = (*_PROBED, *_PROBED_LARGE * is_large) if not example.spec.trains else ()
    yield from (
        _built(spec._replace(family=name)) for name in names if takes(name, spec.loss, spec.options, spec.dtype)
    )


def _takes_the_same_inputs(example: Case, spec: Spec) -> bool:
    def inputs(loss: str, options: Options) -> tuple[object, ...]:
        shaping = options.layout, options.weights, options.pos_weight, options.column, options.variances
        return LOSSES[loss].inputs, has_labels(loss, options), shaping

    is_simple = not any(LOSSES[loss].axes for loss in (example.loss, spec.loss))
    has_them = not any(map(spec.options.get, LOSSES[spec.loss].optional))
    return is_simple and has_them and inputs(example.loss, example.options) == inputs(spec.loss, spec.options)
