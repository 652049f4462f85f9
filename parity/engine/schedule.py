"""Keeps the cores busy: how many workers each implementation gets, and in which order the cases come."""

import math
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby

from ..adapters.base import Adapter
from ..cases.build import elements
from ..machine import cores, free_memory
from ..plan import Planned, kinship

HEAVY = 1 << 16  # elements, from which a case costs the controller more than it costs a worker
WORTH_A_WORKER = 10_000  # milliseconds of work that repay the imports
WORKER_MEMORY = 3 << 30  # the imports, and the growth at which a worker makes way


def lanes(adapters: Sequence[Adapter], plan: Sequence[Planned]) -> dict[str, int]:
    """Each implementation's share of the cores, by its share of the work."""
    work = {adapter.name: adapter.cost * len(plan) for adapter in adapters}
    share = min(cores(), free_memory() // WORKER_MEMORY) / max(sum(work.values()), 1)
    return {name: max(1, min(math.ceil(cost * share), int(cost // WORTH_A_WORKER))) for name, cost in work.items()}


def interleaved(plan: Sequence[Planned]) -> Iterator[list[Planned]]:
    """Runs of cases that share a call, with the heavy cases spread among them, so that neither side waits."""
    light = [case for case in plan if elements(case.spec) < HEAVY]
    groups = [list(group) for _, group in groupby(light, lambda case: kinship(case.spec))]
    heavy = [[case] for case in plan if elements(case.spec) >= HEAVY]
    spread = ([((number + 0.5) / len(kind), group) for number, group in enumerate(kind)] for kind in (groups, heavy))
    return (group for _, group in merge(*spread, key=lambda pair: pair[0]))
