"""Runs a reference in float64, though its code casts to float32 or holds float32 constants."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any


def widened(framework: str) -> AbstractContextManager[None]:
    if framework == "torch":
        return _in_torch()
    return _renaming(sys.modules["jax.numpy" if framework == "jax" else framework])


@contextmanager
def _renaming(module: Any) -> Iterator[None]:
    """A cast is nearly always written with the framework's own name for the type."""
    narrow, module.float32 = module.float32, module.float64
    try:
        yield
    finally:
        module.float32 = narrow


@contextmanager
def _in_torch() -> Iterator[None]:
    import torch

    functional, default = torch.nn.functional, torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    # l1_loss drops its `weight` as it hands itself to a mode. So such functions only hand over their steps.
    hands_over, functional.has_torch_function_variadic = functional.has_torch_function_variadic, lambda *_: False
    try:
        with _torch_mode():
            yield
    finally:
        torch.set_default_dtype(default)
        functional.has_torch_function_variadic = hands_over


@cache
def _torch_mode() -> Any:
    import torch

    narrow = {torch.float32, torch.float16, torch.bfloat16}
    casts = {torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16}

    def wide(thing: Any) -> Any:
        if isinstance(thing, torch.Tensor):
            return thing.double() if thing.dtype in narrow else thing
        if type(thing) in (list, tuple):
            return type(thing)(map(wide, thing))
        return torch.float64 if isinstance(thing, torch.dtype) and thing in narrow else thing

    class Widening(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
            function = torch.Tensor.double if function in casts else function
            return function(*map(wide, arguments), **{key: wide(each) for key, each in (keywords or {}).items()})

    return Widening()
