"""The floating-point formats under test."""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

Array = np.ndarray[Any, Any]


class Format(NamedTuple):
    name: str
    type: Any
    u: float  # unit roundoff
    u_sum: float  # unit roundoff of sums, which run in float32 or better
    tiny: float  # the most that one underflow can lose
    normal: float  # the smallest normal number
    largest: float

    @property
    def half(self) -> bool:
        return self.u > self.u_sum

    @property
    def carrier(self) -> Any:
        """The plain NumPy type in which values travel; NumPy has no bfloat16."""
        return np.float32 if self.name == "bfloat16" else self.type

    def round(self, values: Any) -> Array:
        """The nearest values of this format, as float64."""
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.type).astype(np.float64)


def _format(kind: Any) -> Format:
    info = ml_dtypes.finfo(kind)
    u, normal = float(info.eps) / 2, float(info.smallest_normal)
    # Hardware may flush subnormals to zero, except float16's, which are normal in float32.
    tiny = float(info.smallest_subnormal) if kind is np.float16 else normal
    return Format(np.dtype(kind).name, kind, u, min(u, 2.0**-24), tiny, normal, float(info.max))


FORMATS = {f.name: f for f in map(_format, (np.float32, np.float64, np.float16, ml_dtypes.bfloat16))}
FLOAT32, FLOAT64 = FORMATS["float32"], FORMATS["float64"]
