"""The global settings of frameworks that move numbers, and that a user's module may set as it is imported."""

from __future__ import annotations

import sys
from typing import Any

DEFAULT_DTYPE = "torch default dtype"
X64 = "jax_enable_x64"


def read() -> dict[str, Any]:
    values = {}
    if torch := sys.modules.get("torch"):
        values[DEFAULT_DTYPE] = str(torch.get_default_dtype()).rpartition(".")[2]
    if jax := sys.modules.get("jax"):
        values[X64] = jax.config.jax_enable_x64
    return values


def carried() -> dict[str, Any]:
    """Those that are the user's to choose. Each check sets the others."""
    return {name: value for name, value in read().items() if name == DEFAULT_DTYPE}


def write(values: dict[str, Any]) -> None:
    """It also turns off TF32, with which a GPU keeps 11 bits of a float32."""
    if torch := sys.modules.get("torch"):
        torch.set_default_dtype(getattr(torch, values.get(DEFAULT_DTYPE, "float32")))
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
    if jax := sys.modules.get("jax"):
        jax.config.update(X64, values.get(X64, jax.config.jax_enable_x64))
        jax.config.update("jax_default_matmul_precision", "highest")
