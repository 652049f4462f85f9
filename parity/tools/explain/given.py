"""An array as the user gave it, with where it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...errors import ParityError
from ...model.formats import FORMATS, Array
from ..check.expected import as_array

PREDICTIONS, TARGETS, WEIGHTS = "predictions", "targets", "weights"
MOST_ELEMENTS = 1 << 30


class Given(NamedTuple):
    role: str
    array: Array  # may be a mapped file
    typed: bool = True  # text and lists have no dtype of their own
    source: str = ""  # FILE or FILE:KEY
    columns: Sequence[str] = ()  # of a table, those that were read
    skipped: Sequence[str] = ()
    names: Sequence[str] = ()  # what a table's header calls the columns that were read
    ids: Sequence[str] = ()  # of a table's rows, if a column is headed as their ids
    lines: Sequence[int] = ()  # of a table, the line that each row is on
    stored: str = ""  # the float8 dtype from which the array was widened to float32

    @property
    def dtype(self) -> str:
        """The format in which a framework would be handed these numbers."""
        return self.array.dtype.name if self.typed and self.array.dtype.name in FORMATS else "float32"

    def refuse(self, wrong: Array, problem: str) -> None:
        """Raises an error that names the first element under the mask, if there is one."""
        if not wrong.any():
            return
        index = tuple(map(int, np.unravel_index(wrong.argmax(), self.array.shape)))
        place = f"line {self.lines[index[0]]}" if self.lines else f"index {list(index)}"
        value = float(self.array[index])
        raise ParityError(f"{self.source or f'the {self.role}'}: {place} holds {value:.10g}, {problem}")


def as_given(role: str, values: Any) -> Given:
    """From a file that was read, a NumPy array, a list or any framework's tensor."""
    if not isinstance(values, Given):
        try:
            if (stored := str(getattr(values, "dtype", "")).rpartition(".")[2]).startswith("float8"):
                widened = values.float() if hasattr(values, "detach") else np.asarray(values).astype(np.float32)
                return Given(role, as_array(widened), stored=stored)
            values = Given(role, as_array(values), typed=hasattr(values, "dtype"))
        except (ValueError, TypeError, RuntimeError) as error:
            reason = str(error).partition("\n")[0]
            raise ParityError(f"the {role} are not an array of numbers: {reason}") from None
    dtype = values.array.dtype
    if dtype.kind not in "biuf" and dtype.name != "bfloat16":
        raise ParityError(f"the {role} hold {dtype} values, not real numbers")
    return values._replace(role=role)
