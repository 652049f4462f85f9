"""A framework's own call of any loss, as its adapter writes it, over the names that the code uses."""

from ...adapters import ADAPTERS
from ...adapters.base import Adapter, written
from ...model.case import Options, Spec
from ...model.versions import NEWEST
from .batch import Batch

IMPLEMENTATIONS = {"torch": ("torch",), "keras": ("keras-tensorflow", "keras-jax", "keras-torch")}


def _adapter(framework: str) -> Adapter:
    return ADAPTERS[IMPLEMENTATIONS[framework][0]]


def _spec(framework: str, batch: Batch, reduction: str, weighted: bool) -> Spec | None:
    """The loss class, or else the function. None if neither can say it."""
    weights = "none" if not weighted else "row" if framework == "keras" or batch.by_row else "class"
    adapter, target = _adapter(framework), "hard" if batch.kind == "labels" else "soft"
    for entry in ("class", "function"):
        options = Options(batch.form, entry, reduction, target=target, weights=weights, ignore=batch.ignore)
        options = options._replace(own=batch.own)
        if batch.case:
            options = batch.case.options.but(entry=entry, reduction=reduction, weights=weights)
        spec = Spec(batch.formula, "", options, "float32")
        if not adapter.unsupported(spec, NEWEST):
            return spec
    return None


def takes_weights(framework: str, batch: Batch) -> bool:
    return _spec(framework, batch, "mean", weighted=True) is not None


def call(framework: str, batch: Batch, operands: dict[str, str], reduction: str = "mean") -> str:
    """`operands` has the code for each input, by the loss's names. Empty if the framework has no such call."""
    spec = _spec(framework, batch, reduction, weighted="weight" in operands)
    if spec is None:  # a function that does not reduce is followed by the tensor's own mean or sum
        unreduced = framework == "torch" and reduction in ("mean", "sum") and call(framework, batch, operands, "none")
        return f"{unreduced}.{reduction}()" if unreduced else ""
    if framework == "torch" and batch.form == "probs" and batch.kind == "distribution" and not batch.case:
        # It takes their logarithms.
        operands = operands | {"prediction": f"{operands['prediction']}.log()"}
    stock = _adapter(framework).call(spec)

    def named(keywords: dict[str, str]) -> dict[str, str]:
        return {keyword: operands.get(text, text) for keyword, text in keywords.items()}

    loss = stock.name if stock.construct is None else written(stock.name, (), named(stock.construct))
    arguments = tuple(operands.get(text, text) for text in stock.arguments)
    if stock.parameters:
        held = ", ".join(f"{name!r}: {value}" for name, value in stock.parameters.items())
        return f"torch.func.functional_call({loss}, {{{held}}}, ({', '.join(arguments)})){stock.part}"
    return written(loss, arguments, named(stock.keywords)) + stock.part


def whole_call(framework: str, batch: Batch, weighted: bool, reduction: str = "mean") -> str:
    """For a loss of the whole batch, whose arrays go by the loss's own names."""
    return call(framework, batch, {"weight": "w"} if weighted else {}, reduction)
