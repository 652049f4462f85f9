"""A large case is worked through a few rows at a time, so that memory does not grow with it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from ..losses import LOSSES
from ..machine import cores
from ..model.case import Case
from ..model.formats import Array
from ..worker.tuning import reuse_freed_memory

WHOLE = 1 << 19  # elements; a case with no more is one block
BLOCK = 1 << 16
AT_ONCE = 1 << 20  # in all threads together

reuse_freed_memory()


def is_split(case: Case) -> bool:
    has_rows_first = case.prediction.ndim > 1 and case.options.axis != 0 and not LOSSES[case.loss].axes
    return case.prediction.size > WHOLE and has_rows_first and not (case.whole or case.options.column)


def blocks(case: Case) -> Iterator[Case]:
    """Cases of their own, which know the batch that they are part of."""
    if not is_split(case):
        yield case
        return
    step, by_row = max(1, BLOCK // case.prediction[0].size), case.options.weights in ("row", "column")

    def part(name: str, rows: slice) -> Array:
        array = case.inputs[name]
        if name in ("weight", "pos_weight"):
            return array[rows] if array.ndim == case.prediction.ndim or (by_row and name == "weight") else array
        return array[rows] if name == "target" and case.labelled else array[rows].astype(float, copy=False)

    for start in range(0, len(case.prediction), step):
        inputs = {name: part(name, slice(start, start + step)) for name in case.inputs}
        yield case._replace(inputs=inputs, whole=case, first_row=start)


def in_parallel[Item, Answer](work: Callable[[Item], Answer], items: Iterable[Item], width: int) -> Iterator[Answer]:
    """`map` on the cores, over blocks of rows of this many elements. It runs only a little ahead."""
    ahead, items = max(1, AT_ONCE // max(width, BLOCK)), iter(items)
    with ThreadPoolExecutor(min(cores(), ahead)) as threads:
        while group := list(islice(items, ahead)):
            yield from threads.map(work, group)
