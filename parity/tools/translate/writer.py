"""Writes a translation's lines, and weighs and reduces its terms as the original does."""

import ast
from typing import NamedTuple

from ...adapters.base import written
from ...losses import LOSSES
from ...losses.loss import Per
from ...model.versions import Versions
from .dialects import DIALECTS
from .meaning import Meaning, unused
from .signatures import KERAS_CLASSES

KERAS_EPSILON = "1e-7"


class Code(NamedTuple):
    imports: list[str]
    lines: list[str]  # the last assigns to `loss`

    def __str__(self) -> str:
        return "\n".join([*self.imports, "", *self.lines]).lstrip()


def those_set(**keywords: object) -> dict[str, str]:
    return {keyword: str(value) for keyword, value in keywords.items() if value}


class Writer:
    def __init__(self, meaning: Meaning, to: str, versions: Versions) -> None:
        self.meaning, self.to, self.versions, self.ops = meaning, to, versions, DIALECTS[to]
        self.x, self.y, self.weight = (meaning.code(name) for name in ("prediction", "target", "weight"))
        self.from_keras = meaning.framework == "keras"
        self._lines: list[str] = []
        self._names = {symbol.name for symbol in meaning.symbols.values()}
        if meaning.fits_target:
            self._fit_target()

    def _fit_target(self) -> None:
        """As Keras does. Elsewhere (N,) against (N,1) is an error, or is broadcast to (N,N) and gives another loss."""
        meaning, x, y = self.meaning, self.x, self.y
        if self.averages_rows or (LOSSES[meaning.loss].pools and meaning.axis is not None):
            self.x = x = self.let(
                "rows", f"{x}.reshape({y}.shape) if {x}.ndim == 1 or {x}.ndim > {y}.ndim > 1 else {x}"
            )
        self.y = self.let("fitted", f"{y}.reshape({x}.shape{'[:-1]' * meaning.labelled})")

    def let(self, name: str, code: str) -> str:
        """Gives the code a name that is none of the user's."""
        if code.isidentifier():
            return code
        name = unused(name, self._names)
        self._names.add(name)
        self._lines.append(f"{name} = {code}")
        return name

    def finished(self, loss: str) -> Code:
        tree = ast.parse("\n".join([*self._lines, f"loss = {loss}"]))
        names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        imports = {"math": "import math"} | self.ops.imports
        return Code([line for name, line in imports.items() if name in names], ast.unparse(tree).splitlines())

    def option(self, name: str, default: object = None) -> str:
        """Empty if it has this value."""
        is_default = name not in self.meaning.symbols and self.meaning.values.get(name, default) == default
        return "" if is_default else self.meaning.code(name)

    def clipped(self, operand: str, most: str) -> str:
        """As Keras clips probabilities. At a bound, `jnp.clip` would halve the gradient, as only Keras on JAX does."""
        if self.to != "optax" or self.meaning.adapter.backend == "jax":
            return self.ops.call("clip", operand, KERAS_EPSILON, most)
        capped = f"jnp.where({operand} > {most}, {most}, {operand})"
        return f"jnp.where({operand} < {KERAS_EPSILON}, {KERAS_EPSILON}, {capped})"

    @property
    def reduction(self) -> str:
        return self.meaning.outer or self.meaning.options.reduction

    @property
    def averages_rows(self) -> bool:
        """Whether the original's mean over one axis of the elements shows in its result."""
        loss = self.meaning.loss
        does = (self.from_keras and LOSSES[loss].per is Per.ELEMENT) or loss == "multilabel_soft_margin"
        return does and (self.reduction != "mean" or self.meaning.options.weights == "row")

    @property
    def is_plain(self) -> bool:
        """Whether the terms are only added up, averaged or left as they are."""
        return not (self.weight or self.averages_rows) and self.reduction in ("none", "sum", "mean")

    def torch_terms(self, function: str, *arguments: str, **keywords: object) -> str:
        return written(f"F.{function}", arguments, those_set(**keywords, reduction="'none'"))

    def torch_loss(self, function: str, *arguments: str, **keywords: object) -> str:
        if not self.is_plain:
            return self.reduced(self.torch_terms(function, *arguments, **keywords))
        reduction = self.reduction != "mean" and repr(self.reduction)
        return written(f"F.{function}", arguments, those_set(**keywords, reduction=reduction))

    def keras_loss(self, function: str, target: str, prediction: str, **keywords: object) -> str:
        """A Keras loss averages elements over the last axis, so each gets an axis of its own where that matters."""
        by_element = LOSSES[self.meaning.loss].per is Per.ELEMENT
        if by_element and not (self.is_plain and self.reduction == "mean"):
            target, prediction = f"({target})[..., None]", f"({prediction})[..., None]"
        if not self.is_plain or self.reduction == "none":
            return self.reduced(written(f"keras.losses.{function}", (target, prediction), those_set(**keywords)))
        settings = those_set(**keywords, reduction=self.reduction == "sum" and "'sum'")
        return f"{written(f'keras.losses.{KERAS_CLASSES[function]}', (), settings)}({target}, {prediction})"

    def reduced(self, terms: str, kept: str = "", by_row: str | None = None, is_weighted: bool = False) -> str:
        """`kept` marks the rows that count, and `by_row` is their weights, if not the call's own.

        `is_weighted` says that the terms have their weights already.
        """
        ops, kind, weight = self.ops, self.meaning.options.weights, self.weight if by_row is None else by_row
        if not (weight or kept or self.averages_rows or self.reduction == "count_mean"):
            return (
                terms if self.reduction == "none" else ops.reduce("sum" if self.reduction == "sum" else "mean", terms)
            )
        terms = self.let("terms", terms)
        if weight and kind == "element":
            terms = f"({terms} * {weight})"
        if self.averages_rows:
            terms = ops.reduce("mean", terms, self.meaning.axis)
        if weight and kind == "row":  # Keras drops a last axis of 1 from the weights too
            terms = self.let("by_row", terms)
            weight = self.let("row_weight", f"{weight}.squeeze(-1) if {weight}.ndim > {terms}.ndim > 0 else {weight}")
        if weight and kind != "element" and not is_weighted:
            terms = f"({terms} * {weight})"
        if kept:
            terms = ops.call("where", kept, terms, 0.0)
        if self.reduction == "none":
            return terms
        if self.reduction != "sum" and (divisor := self._divisor(kept, weight)):
            return f"{ops.reduce('sum', terms)} / {divisor}"
        return ops.reduce("sum" if self.reduction == "sum" else "mean", terms)

    def _divisor(self, kept: str, weight: str) -> str:
        """Empty for the number of terms. Keras's mean over nothing is 0."""
        ops, meaning = self.ops, self.meaning
        if meaning.outer:
            return ""
        if self.reduction == "count_mean":
            return ops.cast(ops.length(self.x, 0), "float32") if self.to == "keras" else ops.length(self.x, 0)
        torch_weighs = meaning.framework == "torch" and (meaning.labelled or meaning.loss in ("mse", "l1"))
        if weight and (torch_weighs or self.reduction == "weighted_mean"):
            total = ops.reduce("sum", ops.call("where", kept, weight, 0.0) if kept else weight)
            if not self.from_keras:
                return total
            total = self.let("total_weight", total)
            return ops.call("where", f"{total} == 0", f"{ops.module}.inf", total)
        if kept:
            return ops.at_least(ops.count(kept), 1) if self.from_keras else ops.count(kept)
        return ""
