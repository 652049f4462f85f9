from __future__ import annotations

from typing import Any, Callable

import jax
import jax.numpy as jnp
import numpy as np

from .runtime import Evaluate, Runtime, Tensors, cycled
from .wire import Mode, Output


class Backend(Runtime):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        jax.config.update("jax_default_device", jax.devices(device)[0])
        jax.config.update("jax_default_matmul_precision", "highest")

    def gpu(self) -> str:
        first = jax.devices()[0]
        return str(first.device_kind) if "cuda" in repr(first).lower() else ""

    def tensor(self, array: Any, dtype: str, layout: str = "") -> Any:
        array = np.array(array, jnp.dtype(dtype))
        return jnp.asarray(array, array.dtype) if dtype == "float64" else jax.device_put(array)

    @classmethod
    def read(cls, tensor: Any) -> Output:
        array = np.asarray(tensor)
        array = array.astype(np.float32) if array.dtype == jnp.bfloat16 else array
        return Output(array, tensor.dtype.name)

    def joined(self, tensors: list[Any]) -> Any:
        return jnp.concatenate([each.astype(jnp.promote_types(each.dtype, jnp.float32)).ravel() for each in tensors])

    @classmethod
    def device_of(cls, tensor: Any) -> str:
        return "cpu" if next(iter(tensor.devices())).platform == "cpu" else "cuda"

    def differentiate(self, forward: Callable[..., Any], names: tuple[str, ...], mode: Mode) -> Evaluate:
        def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            varied = {name: tensors[name] for name in names}
            value, pull_back = jax.vjp(lambda varied: forward(**{**tensors, **varied}), varied)
            seed = cycled(upstream, value.shape).astype(value.dtype)
            return value, pull_back(self.tensor(seed, value.dtype.name) if mode == "eager" else seed)[0]

        if mode == "eager":
            return evaluate
        executables: dict[int, Any] = {}  # by the length of the upstream gradient's pattern

        def compiled(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            if len(upstream) not in executables:  # compiled ahead of time, so nothing can fall back
                executables[len(upstream)] = jax.jit(evaluate).lower(tensors, upstream).compile()
            return executables[len(upstream)](tensors, upstream)

        return compiled
