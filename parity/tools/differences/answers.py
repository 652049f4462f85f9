"""What the textbook and each installed framework give for an entry's example."""

from collections import defaultdict

import numpy as np

from ...adapters import ADAPTERS
from ...execution.pool import Pool
from ...judging.subject import Subject
from ...ledger.cause import Cause
from ...model.case import Case
from ...model.formats import Array
from ...worker.outputs import VALUE
from ...worker.wire import Outcome, Output

MOST = 12  # elements that are written out


def answers(pool: Pool, entry: Cause, implementations: list[str]) -> list[str]:
    """Lines, in which those that give the same answer stand together."""
    case, groups = entry.example, defaultdict(list)
    textbook = Subject(case).expect()
    right = {name: Output(span.exact, textbook.types[name].dtype) for name, span in textbook.whole().items()}
    groups[_told(Outcome(right), case)].append("the textbook")
    for name in implementations:
        pool.worker(name)  # they import side by side
    for name in implementations:
        adapter = ADAPTERS[name]
        mode = entry.modes[0] if entry.modes[0] in adapter.modes else "eager"
        if pool.obstacle(name, mode) or adapter.unsupported(case.spec, pool.versions(name)):
            continue
        if adapter.supplied(case) is case:
            groups[_told(pool.evaluate(name, case, mode), case)].append(name)
    return [line for told, names in groups.items() for line in (", ".join(names), *(f"  {each}" for each in told))]


def _told(outcome: Outcome, case: Case) -> tuple[str, ...]:
    if outcome.error:
        return (f"raises {outcome.error}",)
    return tuple(
        f"{name}: {_brief(each.array, 11 if (name, case.dtype) == (VALUE, 'float64') else 4)}"
        + f" ({each.dtype})" * (name == VALUE and each.dtype != case.dtype)
        for name, each in outcome.outputs.items()
    )


def _brief(array: Array, digits: int) -> str:
    array = np.asarray(np.asarray(array, float) + 0.0)  # no negative zero
    text = np.array2string(
        array, separator=", ", formatter={"float": lambda number: f"{number:.{digits}g}"}, threshold=MOST, edgeitems=1
    )
    return " ".join(text.split()) + (f" of shape {array.shape}" if not 0 < array.size <= MOST else "")
