from __future__ import annotations

import os
import shutil
from typing import Any, Callable

import numpy as np
import torch

from .runtime import Evaluate, NotCompiled, Runtime, cycled


class Backend(Runtime):
    mutable = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        torch.backends.cuda.matmul.allow_tf32 = False

    def gpu(self) -> str:
        return str(torch.cuda.get_device_name()) if torch.cuda.is_available() else ""

    def numerics(self) -> dict[str, Any]:
        return {"torch threads": torch.get_num_threads(), "torch cuda": torch.version.cuda}

    def obstacles(self) -> dict[str, str]:
        return {} if shutil.which(os.environ.get("CXX", "g++")) else {"compiled": "torch.compile needs a C++ compiler"}

    def healthy(self) -> bool:
        try:
            torch.zeros(1, device=self.device).item()  # a device-side assertion poisons the context
        except RuntimeError:
            return False
        return True

    def tensor(self, array: Any, dtype: str, memory: str = "contiguous") -> Any:
        tensor = torch.from_numpy(np.array(array)).to(self.device, getattr(torch, dtype))
        if memory == "transposed":
            backwards = tuple(reversed(range(tensor.ndim)))
            return tensor.permute(backwards).contiguous().permute(backwards)
        if memory == "sliced":
            return torch.stack((torch.ones_like(tensor), tensor), -1)[..., 1]
        return tensor

    def read(self, tensor: Any) -> tuple[Any, str, str]:
        host = tensor.detach().cpu()
        array = (host.float() if host.dtype is torch.bfloat16 else host).numpy()
        return array, str(tensor.dtype)[len("torch.") :], tensor.device.type

    def differentiate(self, forward: Callable[..., Any], mode: str) -> Evaluate:
        if mode == "compiled":
            forward = _compiled(forward)

        def evaluate(tensors: dict[str, Any], upstream: Any) -> tuple[Any, Any]:
            prediction = tensors["prediction"].requires_grad_()
            # A view, since training code hands a loss the output of other operations, not a leaf.
            value = forward(**{**tensors, "prediction": prediction.view_as(prediction)})
            seed = torch.from_numpy(cycled(upstream, value.shape)).to(value.device, value.dtype)
            if prediction.ndim and prediction.stride(-1) == 2:
                seed = torch.stack((-seed, seed), -1)[..., 1]
            return value, torch.autograd.grad(value, prediction, seed)[0]

        return evaluate


def _compiled(forward: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile falls back to eager quietly, so count the runs of code that inductor made."""
    import torch._dynamo
    from torch._inductor.compile_fx import compile_fx

    runs = []

    def counting(graph: Any, examples: Any) -> Any:
        kernel: Any = compile_fx(graph, examples)

        def run(*arguments: Any) -> Any:
            runs.append(True)
            return kernel(*arguments)

        return run

    torch._dynamo.reset()  # frames that many programs share would reach the limit on recompiling
    compiled = torch.compile(forward, backend=counting, dynamic=False)

    def proved(**tensors: Any) -> Any:
        runs.clear()
        value = compiled(**tensors)
        if not runs:
            raise NotCompiled("torch.compile ran no compiled code")
        return value

    return proved
