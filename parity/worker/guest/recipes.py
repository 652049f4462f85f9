"""How to make anew the common objects that pickle refuses or spoils, without what they have cached."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import sys
import threading
import weakref
from contextvars import ContextVar
from types import FunctionType
from typing import Any, Callable, NamedTuple, cast

from . import on_triton
from .origins import Origin, origin_of

_FRESH: dict[type, Callable[[], Any]] = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
}
_CACHED = type(functools.lru_cache(len))
_DISPATCHING = cast(FunctionType, functools.singledispatch(len)).__code__


class Recipe(NamedTuple):
    make: Callable[..., Any]
    arguments: tuple[Any, ...]
    state: dict[str, Any] | None = None


def recipe(thing: Any) -> Recipe | None:
    kind = type(thing)
    if kind in _FRESH:
        return Recipe(_FRESH[kind], ())
    if kind is weakref.WeakKeyDictionary:
        return Recipe(kind, (dict(thing),))
    if kind is threading.local:
        return Recipe(_local, (dict(vars(thing)),))
    if kind is ContextVar:
        return _of_variable(thing)
    if is_cached(thing):
        return Recipe(_cached, (thing.__wrapped__, thing.cache_parameters()))
    if kind is FunctionType and thing.__code__ is _DISPATCHING and origin_of(thing.__wrapped__) is not Origin.FRAMEWORK:
        return Recipe(_dispatching, (dict(thing.registry),))
    if kind is FunctionType:
        is_compiled = thing.__globals__.get("__name__") == "torch._dynamo.eval_frame" and "__wrapped__" in vars(thing)
        return (
            _of_compiled(thing.__wrapped__, inspect.getclosurevars(thing).nonlocals.get("self"))
            if is_compiled
            else None
        )
    if _is(thing, "torch._dynamo.eval_frame", "OptimizedModule"):
        return _of_compiled(thing._orig_mod, thing.dynamo_ctx)
    if _is(thing, "tensorflow.python.eager.polymorphic_function.polymorphic_function", "Function"):
        options = {name: getattr(thing, f"_{name}") for name in ("jit_compile", "autograph", "reduce_retracing")}
        return Recipe(_traced, (thing.python_function, {"input_signature": thing.input_signature, **options}))
    if _is(thing, "keras.src.losses.loss", "Loss"):  # Keras would pickle only its config
        return Recipe(_blank, (kind,), vars(thing))
    if any(_is(thing, "jax._src.custom_derivatives", name) for name in ("custom_vjp", "custom_jvp")):
        return Recipe(_blank, (kind,), vars(thing))
    if any(_is(thing, "torch._ops", name) for name in ("OpOverload", "OpOverloadPacket")):
        return Recipe(pkgutil.resolve_name, (f"torch:ops.{thing}",))
    if on_triton.is_kernel(thing):
        return Recipe(on_triton.kernel, (thing.fn, on_triton.options(thing), on_triton.source(thing)))
    return None


def is_cached(thing: Any) -> bool:
    return type(thing) is _CACHED


def _is(thing: Any, module: str, name: str) -> bool:
    return issubclass(type(thing), getattr(sys.modules.get(module), name, ()))


def _of_compiled(function: Any, context: Any) -> Recipe | None:
    if type(context).__name__ == "DisableContext":
        return Recipe(_uncompiled, (function,))
    if type(context).__name__ != "OptimizeContext":
        return None
    backend = context.callback
    while inner := getattr(backend, "_torchdynamo_orig_backend", getattr(backend, "_torchdynamo_orig_callable", None)):
        backend = inner
    options = {"dynamic": getattr(context, "_dynamic", None), "nopython": getattr(context, "fullgraph", False)}
    return Recipe(_compiled, (function, backend, options))


def _of_variable(variable: ContextVar[Any]) -> Recipe:
    try:
        return Recipe(_variable, (variable.name, variable.get()))
    except LookupError:
        return Recipe(ContextVar, (variable.name,))


def _variable(name: str, value: Any) -> ContextVar[Any]:
    return ContextVar(name, default=value)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _local(values: dict[str, Any]) -> Any:
    local = threading.local()
    vars(local).update(values)
    return local


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _dispatching(registry: dict[type, Any]) -> Any:
    function = functools.singledispatch(registry[object])
    for kind, implementation in registry.items():
        function.register(kind, implementation)
    return function


def _compiled(function: Any, backend: Any, options: dict[str, Any]) -> Any:
    return importlib.import_module("torch._dynamo").optimize(backend, **options)(function)


def _uncompiled(function: Any) -> Any:
    return importlib.import_module("torch._dynamo").disable(function)


def _traced(function: Any, options: dict[str, Any]) -> Any:
    return importlib.import_module("tensorflow").function(function, **options)
