"""Remembers a formula's measured terms, which cases share if they differ only in how the loss is called or reduced."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np

MOST_ELEMENTS = 1000  # of an input whose terms are kept
MOST_ANSWERS = 1024


@dataclass(frozen=True)
class _Work:
    key: Hashable
    call: Callable[[], Any] = field(compare=False)


@lru_cache(MOST_ANSWERS)
def _answer(work: _Work) -> Any:
    return work.call()


def remembered[Answer](call: partial[Answer], elements: int) -> Answer:
    """The answer of a call that reads nothing but its arguments. Nobody may write to it."""
    return _answer(_Work(_key(call), call)) if elements <= MOST_ELEMENTS else call()


def _key(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.strides, value.dtype, value.tobytes()  # the strides set the order of a sum
    if isinstance(value, partial):
        return value.func, tuple(map(_key, value.args)), _key(value.keywords)
    if isinstance(value, Mapping):
        return tuple((name, _key(each)) for name, each in value.items())
    return type(value), value
