"""The bars of the chart of errors."""

import math
from bisect import bisect_left
from typing import NamedTuple

from ...runs.record import WRONG, Result


class Band(NamedTuple):
    label: str
    tone: str


EDGES = (0, 0.01, 0.1, 1, 10, 1000)  # the largest error over budget in each of the first bands
BANDS = (
    Band("no error", "good"),
    Band("up to 0.01", "good"),
    Band("0.01 to 0.1", "good"),
    Band("0.1 to 1", "good"),
    Band("1 to 10", "bad"),
    Band("10 to 1,000", "bad"),
    Band("over 1,000", "bad"),
    NOT_FINITE := Band("not finite", "bad"),
    OTHERWISE := Band("other fault", "bad"),
    RAISES := Band("exception", "none"),
)


def band_of(result: Result | None) -> int | None:
    """An index into BANDS, or None if the check was not judged."""
    if result is None or result.verdict == "recorded":
        return None
    if result.seen.error:
        return BANDS.index(RAISES)
    if result.verdict in WRONG and (result.usage <= 1 or result.problem_kind in ("shape", "dtype", "no_exception")):
        return BANDS.index(OTHERWISE)
    return bisect_left(EDGES, result.usage) if math.isfinite(result.usage) else BANDS.index(NOT_FINITE)
