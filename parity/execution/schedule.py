"""Keeps the cores busy: how many workers each implementation gets, and in which order the cases come."""

import math
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import accumulate, chain, groupby

from ..adapters.base import Adapter
from ..cases.build import FAMILIES, elements
from ..machine import cores, free_memory
from .profiles import EAGER, Planned, kinship

HEAVY = 1 << 16  # elements, from which a case costs the controller more than it costs a worker
RUN = 4  # cases
WORTH_A_WORKER = 10_000  # milliseconds of work that repay the imports
SPARE = 1.25  # the costs are rough, and the slowest worker decides
WORKER_MEMORY = 3 << 30  # the imports, and the growth at which a worker makes way


def lanes(adapters: Sequence[Adapter], plan: Sequence[Planned]) -> dict[str, int]:
    """Each implementation's share of the cores, by its share of the work."""
    work = {adapter.name: adapter.cost * sum(case.may_run_on(adapter.name) for case in plan) for adapter in adapters}
    most = min(cores(), free_memory() // WORKER_MEMORY)
    share = SPARE * most / max(sum(work.values()), 1)
    wanted = {name: min(math.ceil(cost * share), int(cost // WORTH_A_WORKER), most) for name, cost in work.items()}
    return {name: max(count, 1) for name, count in wanted.items()}


def _runs(kin: list[Planned]) -> list[list[Planned]]:
    """Short ones keep the workers level, but what is compiled stays together."""
    length = RUN if all(case.modes == EAGER for case in kin) else len(kin)
    return [kin[start : start + length] for start in range(0, len(kin), length)]


def in_order(plan: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Most faults spoil any call of their function, so one cheap call of each function comes before the rest."""
    first, rest = [], []
    met: set[object] = set()
    for case in plan:
        spec = case.spec
        functions = {(spec.loss, spec.options.form, spec.options.entry, way) for way in case.only or [None]}
        is_cheap = case.modes == EAGER and elements(spec) == 1 and not (spec.trains or spec.options.is_further)
        if is_cheap and spec.dtype == "float32" and spec.family in FAMILIES and not functions <= met:
            met |= functions
            first.append([case])
        else:
            rest.append(case)
    return chain(first, _interleaved(rest))


def _interleaved(plan: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Runs of cases that share a call, with the heavy cases spread among them, so that neither side waits."""
    light = [case for case in plan if elements(case.spec) < HEAVY]
    groups = [run for _, group in groupby(light, lambda case: kinship(case.spec)) for run in _runs(list(group))]
    heavy = [[case] for case in plan if elements(case.spec) >= HEAVY]
    spread = _spread(groups, list(map(len, groups))), _spread(heavy, [elements(case.spec) for (case,) in heavy])
    return (group for _, group in merge(*spread, key=lambda pair: pair[0]))


def _spread(groups: list[list[Planned]], costs: list[int]) -> Iterator[tuple[float, list[Planned]]]:
    """Each group, with the share of the cost that comes before it."""
    whole = sum(costs)
    return ((before / whole, group) for group, before in zip(groups, accumulate(costs, initial=0), strict=False))
