"""Notes optax's losses."""

from __future__ import annotations

import functools
from typing import Any

from . import steps, wrapping
from .arrays import Backend

LOSSES = r"^(?!smooth_labels$|make_)"


class Jax(Backend):
    def mode(self) -> str:
        """Under `jit` even an operation on a constant is traced, and under `grad` alone it is not."""
        import jax

        return "compiled" if isinstance(jax.lax.neg(0), jax.core.Tracer) else "eager"

    def device(self, arrays: list[Any]) -> str:
        import jax

        placed = (each for each in arrays if isinstance(each, jax.Array) and not isinstance(each, jax.core.Tracer))
        platform = next((device.platform for each in placed for device in each.devices()), jax.default_backend())
        return "cuda" if platform == "gpu" else str(platform)

    def dtype(self, array: Any) -> str:
        """JAX narrows NumPy's 64-bit types, unless it is told not to."""
        import jax

        return str(array.dtype if isinstance(array, jax.Array) else jax.dtypes.canonicalize_dtype(array.dtype))

    def values(self, array: Any) -> Any:
        while hasattr(array, "primal"):
            array = array.primal
        return array

    def has_gradient(self, array: Any) -> bool:
        return hasattr(array, "primal")

    def count(self, call: object) -> None:
        import jax

        if steps.LIMIT and self.mode() == "compiled":
            jax.debug.callback(functools.partial(steps.begin, object()))  # each call in a trace counts apart
        else:
            steps.begin(call)


def patch(optax: Any) -> None:
    losses = getattr(optax, "losses", optax)
    originals = dict(vars(losses))
    wrapping.wrap_functions(losses, "optax.losses", LOSSES, Jax)
    for name, original in originals.items():
        if callable(original) and vars(optax).get(name) is original:
            setattr(optax, name, getattr(losses, name))
