"""A number that the user saw, and how exactly it is known."""

import math
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

from ...errors import ParityError
from .values import Value

THREE_DIGITS, TWO_DIGITS = 0.006, 0.06  # the relative precision that so many significant digits always have
MOST_SLIPS = 3  # the limit on a hypothesis's cost allows no more


class Observed(NamedTuple):
    label: str
    text: str
    number: float
    precision: float  # half a unit in the last digit that was typed

    @staticmethod
    def parse(label: str, text: str) -> Observed:
        text = text.strip()
        try:
            decimal = Decimal(text)
        except InvalidOperation:
            raise ParityError(f"the observed {label}={text} is not a number") from None
        if not decimal.is_finite():
            return Observed(label, text, math.nan if decimal.is_nan() else float(decimal), 0.0)
        if math.isinf(float(decimal)):
            raise ParityError(f"the observed {label}={text} is too large for any dtype: write inf for an overflow")
        return Observed(label, text, float(decimal), _precision(text, decimal))

    @property
    def framework(self) -> str:
        label = self.label.lower()
        return "keras" if "keras" in label or label in ("tf", "tensorflow") else "torch" if "torch" in label else ""

    @property
    def special(self) -> bool:
        """Many different faults end in the same 0, inf or NaN."""
        return self.number == 0 or not math.isfinite(self.number)

    @property
    def coarse(self) -> bool:
        return not self.special and self.precision > THREE_DIGITS * abs(self.number)

    def fits(self, value: Value) -> bool:
        return value.admits(self.number, self.precision)

    def near(self, rough: Value) -> bool:
        """Whether the exact value behind a rough one may fit."""
        return abs(self.number - rough.loss) <= self.precision + rough.budget

    def most_slips(self, value: Value, textbook: float) -> int:
        """How many slips a fit with this value can be evidence for. The looser the fit, the likelier it is luck."""
        if self.special:
            return 1
        if max(self.precision, value.budget) <= THREE_DIGITS * abs(self.number):
            return MOST_SLIPS
        to_explain = max(abs(self.number), abs(self.number - textbook))
        close = abs(self.number - value.loss) <= TWO_DIGITS * to_explain
        return int(close and self.precision <= TWO_DIGITS * abs(self.number))


def _precision(text: str, decimal: Decimal) -> float:
    """Programs print only exact numbers as 2, 1e9, 0.0 or 0.0000e+00."""
    parts = decimal.as_tuple()
    exponent = int(parts.exponent)
    one_digit = len(parts.digits) == 1 and "." not in text
    exact_zero = decimal == 0 and (exponent > -2 or "e" in text.lower())
    return 0.0 if one_digit or exact_zero else 0.5 * 10.0**exponent
