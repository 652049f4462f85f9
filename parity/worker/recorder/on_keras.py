"""Notes Keras's losses. Whatever `compile` is given, `fit` calls it through the base class `Loss`."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import Any

from . import notes, wrapping
from .arrays import Backend
from .on_jax import Jax
from .on_tensorflow import TensorFlow
from .on_torch import Torch

BACKENDS = {"jax": Jax, "tensorflow": TensorFlow, "torch": Torch}
NOT_LOSSES = ("get", "serialize", "deserialize")


def _backend_name(package: str) -> str:
    return str(sys.modules[package].backend.backend())


def _backend(package: str) -> Backend:
    return BACKENDS.get(_backend_name(package), Backend)()


def patch(keras: Any) -> None:
    package, base = keras.__name__, keras.losses.Loss
    noter = functools.partial(_note_object, package)
    backend = functools.partial(_backend, package)
    base.__call__ = wrapping.wrap(base.__call__, f"{package}.losses.Loss", noter, backend)


def patch_functions(module: Any) -> None:
    package = module.__name__.partition(".")[0]
    home = "losses" if module.__name__.endswith("losses") else "ops"
    for name, function in list(vars(module).items()):
        is_loss = name not in NOT_LOSSES if home == "losses" else name.endswith(("crossentropy", "_loss"))
        if inspect.isfunction(function) and is_loss and not name.startswith("_"):
            setattr(module, name, _wrapped(function, package, f"{package}.{home}.{function.__name__}"))


def _wrapped(function: Any, package: str, name: str) -> Any:
    def noter(site: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        _note(package, name, site, wrapping.bound(function, arguments, keywords))
        return True

    wrapper = wrapping.wrap(function, name, noter, functools.partial(_backend, package))
    exported = getattr(sys.modules.get("keras.src.api_export"), "REGISTERED_OBJS_TO_NAMES", {})
    if function in exported:  # a saved model names its loss by this
        exported[wrapper] = exported[function]
    return wrapper


def _note_object(package: str, site: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    loss = arguments[0]
    given = {**dict(zip(("y_true", "y_pred", "sample_weight"), arguments[1:])), **keywords}
    made_of = getattr(loss, "fn", None) if type(loss).__name__ == "LossFunctionWrapper" else type(loss)
    if not (stock := _stock_class(package, made_of)):
        notes.note_unjudged(getattr(made_of, "__name__", type(made_of).__name__), site, "it is a loss of your own")
        return False
    options = {**loss._fn_kwargs, "reduction": loss.reduction or "none"}
    if (dtype := getattr(loss, "dtype", "float32")) != "float32":
        options["dtype"] = dtype
    arrays = {name: given[name] for name in ("y_true", "y_pred", "sample_weight") if given.get(name) is not None}
    if (mask := _mask_of(given["y_pred"])) is not None:
        arrays["mask"] = mask
    _note(package, f"{package}.losses.{stock.__name__}", site, {**arrays, **wrapping.without_defaults(stock, options)})
    return True


def _stock_class(package: str, made_of: Any) -> Any:
    """The class itself if it is Keras's, or the class that does what `compile` makes of this function."""
    if not getattr(made_of, "__module__", "").startswith(f"{package}."):
        return None
    classes = {name.lower(): each for name, each in vars(sys.modules[package].losses).items() if inspect.isclass(each)}
    return classes.get(made_of.__name__.replace("_", "").lower())


def _mask_of(tensor: Any) -> Any:
    get_mask = getattr(sys.modules.get("keras.src.backend"), "get_keras_mask", None)
    return get_mask(tensor) if get_mask else getattr(tensor, "_keras_mask", None)


def _note(package: str, name: str, site: str, given: dict[str, Any]) -> None:
    more: dict[str, Any] = {"backend": _backend_name(package)}
    if hasattr(given.get("y_pred"), "_keras_logits"):
        more["activated"] = True
    notes.note(name, site, given, _backend(package), **more)
