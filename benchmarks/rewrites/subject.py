"""The record that describes one loss of the benchmark, and what its rewrites share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps

import torch


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A plain reference with its rewrites. Each faulty one has one bug, which its docstring tells."""

    name: str
    reference: Callable
    example: Callable[[], tuple[torch.Tensor, ...]]
    right: list[Callable]
    faulty: list[Callable]


def seeded(example):
    """Makes an example give the same tensors on every call."""

    @wraps(example)
    def repeatable():
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return example()

    return repeatable


def name_of(function):
    if isinstance(function, partial):
        return name_of(function.func)
    return getattr(function, "__name__", type(function).__name__)


def wide(tensor):
    """Half precision becomes float32, and float64 stays."""
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))
