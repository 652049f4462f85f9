"""The cases for a kernel: every family, under the options that its signature takes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import Any

from ...cases import large, space
from ...cases.build import FAMILIES
from ...cases.covering import covering
from ...cases.shapes import axes
from ...execution.plan import Selection
from ...execution.profiles import hard_cases, takes
from ...losses import LOSSES
from ...model.case import Options, Spec
from ...model.formats import FORMATS
from .stock import Stock

_RICH = ("ignore", "smoothing", "weights", "pos_weight")
_ON_EVERY_RANK = ("wide-259", "wide-4096", "spiked-4099")
_LONG = 5000  # rows or columns


class Plan:
    def __init__(
        self, stock: Stock, selection: Selection, allowed: Callable[[Spec], bool], pinned: Mapping[str, Any]
    ) -> None:
        """`pinned` has the options that every case must have."""
        self.loss, self.selection, self.allowed = stock.loss, selection, allowed
        self.dtypes, self.full = selection.dtypes or tuple(FORMATS), selection.profile == "full"
        self.factors = {
            name: values for name, values in space.factors(self.loss).items() if name not in ("activation", "precision")
        } | {name: (value,) for name, value in pinned.items()}
        rows = [base.but(reduction=reduction) for base in stock.bases for reduction in ("mean", "none", "sum")]
        rows = [row.but(**pinned) for row in rows]
        self.layouts = [
            layout
            for layout in space.values(self.loss, "layout")
            if self._those(row.but(layout=layout) for row in rows)
        ]
        first_with: dict[int, str] = {}
        for layout in self.layouts:
            first_with.setdefault(axes(layout), layout)
        self._ranks = list(first_with.values())  # a layout for each number of axes
        # On a matrix, unless the function is declared for another number of axes.
        self.plain = self._those(row.but(layout=layout) for row in rows for layout in self.layouts[:1])

    def cases(self) -> list[Spec]:
        if not self.plain:
            return []
        specs = dict.fromkeys((*self._crossed(), *self._edges(), *self._stored(), *self._shaped()))
        wanted = [spec for spec in specs if spec.family in (self.selection.families or [spec.family])]
        wanted += dict.fromkeys(self._large())
        return sorted(filter(self.allowed, wanted), key=lambda spec: spec.dtype)

    def of_each_kind(self) -> list[Options]:
        """The first plain call for each form and kind of target, and then one with every option."""
        firsts: dict[Options, Options] = {}
        for row in self.plain:
            firsts.setdefault(row.but(reduction="none"), row)
        return [*firsts.values(), *map(self._rich, self.plain[:1])]

    def of_each_option(self) -> list[Options]:
        """The plain calls, and each value of an option that changes the numbers."""
        names = (*_RICH, *space.own_options(self.loss))
        rows = (row.but(**{x: value}) for row in self.plain[:1] for x in names for value in self.factors.get(x, ()))
        return self._those([*self.plain, *rows])

    def _sayable(self, options: Options) -> bool:
        return any(self.allowed(Spec(self.loss, "", options, dtype)) for dtype in self.dtypes)

    def _those(self, rows: Iterable[Options]) -> list[Options]:
        return list(filter(self._sayable, dict.fromkeys(rows)))

    def _ordinary(self, rows: Iterable[Options], dtypes: Iterable[str]) -> Iterator[Spec]:
        for options, dtype in product(self._those(rows), dtypes):
            if takes("ordinary", self.loss, options, dtype):
                yield Spec(self.loss, "ordinary", options, dtype)

    def _rich(self, row: Options) -> Options:
        """With every option that changes the numbers."""
        for name in (*_RICH, *LOSSES[self.loss].optional):
            row = [*self._those(row.but(**{name: value}) for value in self.factors.get(name, ())[1:]), row][0]
        return row

    def _crossed(self) -> Iterator[Spec]:
        first = self.plain[0]
        alone = [first.but(**{name: value}) for name, values in self.factors.items() for value in values]
        for options in self._those([*self.plain, *alone, *covering(self.factors, 2 + self.full, first, self._sayable)]):
            everywhere = self.full or options.layout == first.layout
            yield from hard_cases(self.loss, options, self.dtypes if everywhere else self.dtypes[:1])
            yield from self._ordinary([options], self.dtypes)

    def _edges(self) -> Iterator[Spec]:
        """Numbers at their edges, one more layout, and float32 weights or targets beside half precision."""
        rows = [row for base in self.plain for row in space.edge_rows(self.loss, base) if row.typed in ("usual", "int")]
        for base in (*self.plain, *map(self._rich, self.plain)):
            rows += [base.but(layout="grid"), base.but(wide="weights"), base.but(wide="targets")]
        yield from self._ordinary(rows, self.dtypes)
        # Rounding a float32 target shows where the error is far smaller than the target.
        soft = self.plain[0].but(wide="targets", target="soft" if "target" in self.factors else "hard")
        for name, dtype in product(("offset+1e2", "saturated"), self.dtypes):
            if takes(name, self.loss, soft, dtype):
                yield Spec(self.loss, name, soft, dtype)

    def _stored(self) -> Iterator[Spec]:
        """On each number of axes, since the layouts in memory differ with it."""
        for layout in self._ranks:
            rows = [row for row in self.plain if row.reduction != "sum"] or self.plain
            plain = self._those(row.but(layout=layout) for row in rows)
            dtypes = self.dtypes if self.full or layout == self.layouts[0] else self.dtypes[:1]
            for base in (*plain, *map(self._rich, plain)):
                yield from self._ordinary(space.storage_rows(self.loss, base), dtypes)

    def _shaped(self) -> Iterator[Spec]:
        """Block tails and chunk seams show at any size, so small sizes get every option and large ones a few."""
        rich = self._rich(self.plain[0])
        for name, family in FAMILIES.items():
            if family.group in ("fixture", "size", "kernel"):
                long = not self.full and max(family.shape or [0]) > _LONG
                rows = [*self.plain[:2], rich] if long else [*self.plain, rich]
                usable = [dtype for dtype in self.dtypes if dtype in family.quick] or self.dtypes[: bool(family.quick)]
                for dtype, options in product(usable if long else self.dtypes, rows):
                    if takes(name, self.loss, options, dtype):
                        yield Spec(self.loss, name, options, dtype)
        for layout, name in product(self._ranks[1:], _ON_EVERY_RANK):
            if takes(name, self.loss, options := self.plain[0].but(layout=layout), self.dtypes[0]):
                yield Spec(self.loss, name, options, self.dtypes[0])

    def _large(self) -> Iterator[Spec]:
        first = self.plain[0]
        bases = {
            row.but(reduction="none"): None
            for row in self.plain
            if (row.target, row.layout) == (first.target, "matrix")
        }
        for name, dtype, base in product(self.selection.sizes, self.selection.dtypes or ["float32"], bases):
            for reduction in self.factors["reduction"]:
                yield from large.specs(self.loss, name, base.but(reduction=reduction), dtype, self.allowed)
