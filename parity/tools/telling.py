"""How a `repro` script tells what it found. It holds this source, which must run on Python 3.9 with NumPy alone."""

import numpy as np

from ..model.formats import Array
from ..oracles.comparison import usage
from ..oracles.expectation import Span


def print_digits(expected: float, actual: float) -> None:
    """With enough digits to tell the two apart, and a mark under those that differ."""
    digits = next((n for n in range(4, 15) if f"{expected:.{n}g}" != f"{actual:.{n}g}"), 14) + 3
    right, got = f"{expected:#.{digits}g}", f"{actual:#.{digits}g}"
    same = next((n for n in range(len(got)) if got[: n + 1] != right[: n + 1]), 0)
    print(f"  expected {right}\n  actual   {got}\n           {' ' * same}{'^' * (len(got) - same)}")


def is_right(name: str, actual: Array, right: Span, places: Array) -> bool:
    """Prints how far an output is from what is right. `places` has each element's position."""
    used = usage(actual, right)
    if used.max(initial=0) <= 1:
        print(f"{name}: right (it uses {used.max(initial=0):.2g} of its error budget)")
        return True
    worst = used.argmax()
    where = f"{name}{places[worst].tolist() or ''}"
    print(f"{name}: WRONG in {np.sum(used > 1)} of {used.size} elements compared, and most at {where}")
    print_digits(right.exact[worst], actual[worst])
    if np.isfinite(used[worst]):
        error = abs(actual[worst] - right.exact[worst])
        print(
            f"  The error is {error:.3g}, {used[worst]:.3g} times the {right.budget[worst]:.3g} that rounding explains."
        )
    return False
