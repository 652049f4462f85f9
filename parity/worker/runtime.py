"""What the worker needs of a framework: tensors, and a value with its gradients."""

from __future__ import annotations

import importlib
import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Callable

from .storage import CONTIGUOUS
from .wire import Mode, Output

Tensors = dict[str, Any]  # by the name of an input
Evaluate = Callable[[Tensors, Any], tuple[Any, Tensors]]  # (inputs, upstream values) -> (value, gradients)


class NotCompiled(Exception):
    """A graph or compiled mode ran eagerly."""


class Runtime(ABC):
    mutable = False  # whether a call could change its inputs

    def __init__(self, device: str) -> None:
        self.device = device
        self.every_gradient = True  # a gradient that is missing raises, and is not None
        self.upstream_layout = CONTIGUOUS
        self.upstreams: list[tuple[Any, Any]] = []  # the mutable ones of this call, each with its numbers

    def gpu(self) -> str:
        """The name of the CUDA device that the framework sees, if any."""
        return ""

    def numerics(self) -> dict[str, Any]:
        """Settings that move results."""
        return {}

    def obstacles(self) -> dict[str, str]:
        """The modes that this machine cannot run, with the reason."""
        return {}

    def healthy(self) -> bool:
        """Whether the process is still fit for work after an exception."""
        return True

    @abstractmethod
    def tensor(self, array: Any, dtype: str, layout: str = CONTIGUOUS) -> Any:
        """A tensor that shares no memory with the array."""

    @classmethod
    @abstractmethod
    def read(cls, tensor: Any) -> Output: ...

    @classmethod
    def dtype_of(cls, tensor: Any) -> str:
        return str(tensor.dtype.name)

    @abstractmethod
    def joined(self, tensors: list[Any]) -> Any:
        """Their elements in one row, as float32 or wider."""

    def assigned(self, parameter: Any, tensor: Any) -> Any:
        """The parameter, once it holds the tensor's numbers."""
        raise TypeError("this framework's parameters must be passed as arguments")

    @classmethod
    @abstractmethod
    def device_of(cls, tensor: Any) -> str:
        """Its kind of device."""

    @abstractmethod
    def differentiate(self, forward: Callable[..., Any], names: tuple[str, ...], mode: Mode) -> Evaluate:
        """Prepare a function for one set of shapes and dtypes, to give the gradients of the named inputs."""

    def making_inputs(self, context: str) -> AbstractContextManager[Any]:
        """Under which the inputs of a call in this context are made."""
        return nullcontext()

    def in_context(self, forward: Callable[..., Any], names: tuple[str, ...], context: str) -> Evaluate:
        """An eager call as adapters/contexts.py describes it. Every framework has `no-gradient`."""
        return without_gradients(forward)


def runtime_of(framework: str) -> type[Runtime]:
    return importlib.import_module(f".on_{framework}", __package__).Backend


def without_gradients(forward: Callable[..., Any]) -> Evaluate:
    return lambda tensors, _: (forward(**tensors), {})


def cycled(upstream: Any, shape: Any) -> Any:
    """For NumPy's arrays and JAX's."""
    size = math.prod(shape)
    return upstream[None].repeat(size // len(upstream) + 1, 0).reshape(-1)[:size].reshape(tuple(shape))
