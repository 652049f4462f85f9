"""What is left out under Triton's interpreter, which takes milliseconds for each row."""

import math
from collections.abc import Iterator

from ...cases.build import elements
from ...execution.plan import case_for
from ...model.case import Spec

MOST_ROWS = 129
MOST_ELEMENTS = 1 << 18


def is_small(spec: Spec) -> bool:
    if elements(spec) > MOST_ELEMENTS:
        return False
    shape = next(iter(case_for(spec).inputs.values())).shape
    return math.prod(shape[:-1]) <= MOST_ROWS


def not_checked(families_were_named: bool) -> Iterator[str]:
    yield "the compiled Triton kernel (TRITON_INTERPRET is set)"
    yield "contexts on other inputs than the ordinary ones"
    if not families_were_named:
        yield f"more than {MOST_ROWS} rows"
