"""The global settings of frameworks that move numbers, and that a user's module may set as it is imported."""

from __future__ import annotations

import sys
from typing import Any

DEFAULT_DTYPE = "torch default dtype"
OF_JAX = ("jax_enable_x64", "jax_default_matmul_precision")


def read() -> dict[str, Any]:
    values = {}
    if torch := sys.modules.get("torch"):
        values[DEFAULT_DTYPE] = str(torch.get_default_dtype()).rpartition(".")[2]
    if jax := sys.modules.get("jax"):
        values.update({name: getattr(jax.config, name) for name in OF_JAX})
    return values


def carried() -> dict[str, Any]:
    """Those that are the user's to choose. Each check sets the others."""
    return {name: value for name, value in read().items() if name == DEFAULT_DTYPE}


def write(values: dict[str, Any]) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_default_dtype(getattr(torch, values.get(DEFAULT_DTYPE, "float32")))
        torch.set_float32_matmul_precision("highest")
    if jax := sys.modules.get("jax"):
        for name in values.keys() & OF_JAX:
            jax.config.update(name, values[name])
