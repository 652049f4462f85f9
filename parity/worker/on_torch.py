from __future__ import annotations

import os
import shutil
import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Callable

import numpy as np
import torch

from .runtime import Evaluate, NotCompiled, Runtime, Tensors, cycled
from .storage import CONTIGUOUS, placement, without_repeats
from .wire import Mode, Output


class Backend(Runtime):
    mutable = True

    def __init__(self, device: str) -> None:
        super().__init__(device)
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False

    def gpu(self) -> str:
        return str(torch.cuda.get_device_name()) if torch.cuda.is_available() else ""

    def numerics(self) -> dict[str, Any]:
        return {"torch threads": torch.get_num_threads(), "torch cuda": torch.version.cuda}

    def obstacles(self) -> dict[str, str]:
        if torch.__version__.startswith("2.0.") and sys.version_info >= (3, 11):
            return {"compiled": "this torch cannot compile on Python 3.11"}
        return {} if shutil.which(os.environ.get("CXX", "g++")) else {"compiled": "torch.compile needs a C++ compiler"}

    def healthy(self) -> bool:
        try:
            torch.zeros(1, device=self.device).item()  # a device-side assertion poisons the context
        except RuntimeError:
            return False
        return True

    def tensor(self, array: Any, dtype: str, layout: str = CONTIGUOUS) -> Any:
        tensor = torch.from_numpy(np.array(array, order="C")).to(self.device, getattr(torch, dtype))
        if layout == CONTIGUOUS:
            return tensor
        place = placement(array, layout)
        stored = tensor.new_ones(place.room).as_strided(tensor.shape, place.strides, place.offset)
        without_repeats(stored, place).copy_(without_repeats(tensor, place))
        return stored.detach()

    @classmethod
    def read(cls, tensor: Any) -> Output:
        host = tensor.detach().cpu()
        array = (host.float() if host.dtype is torch.bfloat16 else host).numpy()
        return Output(array, cls.dtype_of(tensor))

    @classmethod
    def dtype_of(cls, tensor: Any) -> str:
        return str(tensor.dtype)[len("torch.") :]

    def joined(self, tensors: list[Any]) -> Any:
        dtype = torch.float64 if any(each.dtype is torch.float64 for each in tensors) else torch.float32
        return torch.cat([each.reshape(-1).to(self.device, dtype) for each in tensors])

    def assigned(self, parameter: Any, tensor: Any) -> Any:
        with torch.inference_mode(False):
            parameter.data, parameter.grad = tensor.clone(), None
            return parameter.requires_grad_(False)

    @classmethod
    def device_of(cls, tensor: Any) -> str:
        return str(tensor.device.type)

    def differentiate(self, forward: Callable[..., Any], names: tuple[str, ...], mode: Mode) -> Evaluate:
        if mode == "compiled":
            forward = _compiled(forward)

        def evaluate(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            value = _tracked(forward, tensors, names)
            return value, self._backward(value, tensors, names, upstream)

        return evaluate

    def making_inputs(self, context: str) -> AbstractContextManager[Any]:
        return torch.inference_mode() if context == "inference_mode" else nullcontext()

    def in_context(self, forward: Callable[..., Any], names: tuple[str, ...], context: str) -> Evaluate:
        def no_grad(tensors: Tensors, _: Any) -> tuple[Any, Tensors]:
            for name in names:
                tensors[name].requires_grad_()
            with torch.no_grad():
                return forward(**tensors), {}

        def inference_mode(tensors: Tensors, _: Any) -> tuple[Any, Tensors]:
            with torch.inference_mode():
                return forward(**tensors), {}

        def second_backward(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            value = _tracked(forward, tensors, names)
            self._backward(value, tensors, names, -2 * upstream, retain=True)
            return value, self._backward(value, tensors, names, upstream)

        def interleaved(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            others = {name: _rolled(each) for name, each in tensors.items()}
            value = _tracked(forward, tensors, names)
            other = _tracked(forward, others, names)
            gradients = self._backward(value, tensors, names, upstream)
            self._backward(other, others, names, -2 * upstream)
            return value, gradients

        def refilled(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            buffers = [each for each in tensors.values() if torch.is_tensor(each) and 0 not in each.stride()]
            contents = [each.clone() for each in buffers]
            for buffer in buffers:
                buffer.copy_(_first_repeated(buffer))
            forward(**tensors)
            for buffer, content in zip(buffers, contents):
                buffer.copy_(content)
            value = _tracked(forward, tensors, names)
            return value, self._backward(value, tensors, names, upstream)

        def one_gradient(tensors: Tensors, upstream: Any) -> tuple[Any, Tensors]:
            gradients = {}
            for name in reversed(names):
                copies = {key: each.clone() if torch.is_tensor(each) else each for key, each in tensors.items()}
                value = _tracked(forward, copies, (name,))
                gradients.update(self._backward(value, copies, (name,), upstream))
            return value, {name: gradients[name] for name in names}

        def in_eval_mode(tensors: Tensors, _: Any) -> tuple[Any, Tensors]:
            modules = [
                each for each in forward.__globals__.values() if isinstance(each, torch.nn.Module) and each.training
            ]
            try:
                for module in modules:
                    module.eval()
                return forward(**tensors), {}
            finally:
                for module in modules:
                    module.train()

        own = {
            "refilled": refilled,
            "one-gradient": one_gradient,
            "eval": in_eval_mode,
            "no_grad": no_grad,
            "inference_mode": inference_mode,
            "second-backward": second_backward,
            "interleaved": interleaved,
        }
        return own.get(context) or super().in_context(forward, names, context)

    def _backward(
        self, value: Any, tensors: Tensors, names: tuple[str, ...], upstream: Any, retain: bool = False
    ) -> Tensors:
        if not (self.every_gradient or value.requires_grad):
            return {}
        numbers = cycled(upstream, value.shape)
        seed = self.tensor(numbers, self.dtype_of(value), self.upstream_layout).to(value.device)
        self.upstreams.append((seed, self.read(seed).array.copy()))
        varied = [tensors[name] for name in names]
        gradients = torch.autograd.grad(value, varied, seed, retain_graph=retain, allow_unused=not self.every_gradient)
        return dict(zip(names, gradients))


class _Activation(torch.autograd.Function):  # type: ignore[misc]
    """The same memory as the output of an operation. Unlike a leaf, or a view of one, it may be written to."""

    @staticmethod
    def forward(context: Any, leaf: Any) -> Any:
        return leaf.detach()

    @staticmethod
    def backward(context: Any, upstream: Any) -> Any:
        return upstream


def _tracked(forward: Callable[..., Any], tensors: Tensors, names: tuple[str, ...]) -> Any:
    """Training code hands a loss the output of other operations, and not leaves."""
    return forward(**{**tensors, **{name: _Activation.apply(tensors[name].requires_grad_()) for name in names}})


def _first_repeated(tensor: Any) -> Any:
    """Other valid contents, with other counts and sums."""
    return tensor[:1].clone() if tensor.ndim else tensor


def _rolled(tensor: Any) -> Any:
    """Another input of the same shape, which is valid if this one is."""
    return tensor.roll(1, 0) if torch.is_tensor(tensor) and tensor.ndim else tensor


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
