"""Notes torch's loss functions, and through them its loss modules."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from typing import Any

from . import notes, sites, steps, wrapping
from .arrays import Backend

LOSSES = r"^[a-z].*(loss|entropy|_div)"
MOVES = ("Transpose", "Permute", "Clone", "ToCopy", "View", "UnsafeView", "Alias")  # steps that change no number


def traced_stack() -> list[sites.Line]:
    """The lines that torch.compile is tracing, if it is."""
    context = getattr(sys.modules.get("torch._guards"), "TracingContext", None)
    return sites.of_summaries(context.extract_stack()) if context and hasattr(context, "extract_stack") else []


class Torch(Backend):
    def mode(self) -> str:
        return "compiled" if traced_stack() else "eager"

    def device(self, arrays: list[Any]) -> str:
        return next((each.device.type for each in arrays if hasattr(each, "detach")), "cpu")

    def shape(self, array: Any) -> list[int]:
        return [int(self.setting(length)) for length in array.shape]

    def values(self, array: Any) -> Any:
        return array.detach().cpu().double().numpy() if hasattr(array, "detach") else array

    def has_gradient(self, array: Any) -> bool:
        import torch

        return torch.is_grad_enabled() and bool(getattr(array, "requires_grad", False))

    def is_strided(self, array: Any) -> bool:
        """To ask this of symbolic lengths would tie the compiled code to them."""
        is_known = hasattr(array, "is_contiguous") and all(type(length) is int for length in array.shape)
        return is_known and not array.is_contiguous()

    def setting(self, value: Any) -> Any:
        """To ask a symbolic number for its value would tie the compiled code to it."""
        return value.node.hint if type(value).__name__ in ("SymInt", "SymFloat") else value

    def surroundings(self, device: str) -> dict[str, Any]:
        import torch

        try:
            is_on = torch.is_autocast_enabled(device)
        except TypeError:  # before 2.4
            is_on = torch.is_autocast_cpu_enabled() if device == "cpu" else torch.is_autocast_enabled()
        return {"autocast": True} if is_on else {}

    def stack(self) -> list[sites.Line]:
        return traced_stack()


def patch(torch: Any) -> None:
    wrapping.watch_dynamo(getattr(getattr(torch, "compiler", None), "is_dynamo_compiling", bool))
    for name, function in list(vars(torch.nn.functional).items()):
        if inspect.isfunction(function) and re.search(LOSSES, name):
            setattr(torch.nn.functional, name, _wrapped(function, f"torch.nn.functional.{name}"))
    _watch_modules(torch.nn)
    _script_the_originals(sys.modules["torch.jit._recursive"])
    if steps.LIMIT:
        _count_backward_passes(torch.Tensor)


def _wrapped(function: Any, name: str) -> Any:
    def noter(site: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        given = wrapping.bound(function, arguments, keywords)
        if module := _calling_module():
            given = wrapping.without_defaults(module, given)
        more = {"activated": True} if name.endswith("ctc_loss") and _is_normalised(given["log_probs"]) else {}
        notes.note(f"torch.nn.{module.__name__}" if module else name, site, given, Torch(), **more)
        return True

    return wrapping.wrap(function, name, noter, Torch)


def _is_normalised(log_probs: Any) -> bool:
    """Whether any gradient goes back through a log-softmax, which CTC's backward pass counts on."""
    step = log_probs.grad_fn
    while step is not None and step.name().startswith(MOVES):
        step = step.next_functions[0][0]
    return not log_probs.requires_grad or (step is not None and step.name().startswith("LogSoftmax"))


def _calling_module() -> Any:
    """The stock class whose `forward` made the call, if one did."""
    frame: Any = sys._getframe()
    while frame.f_globals.get("__name__", "").startswith((__package__, "torch._dynamo.eval_frame")):
        frame = frame.f_back
    home = "torch.nn.modules.loss"
    if frame.f_globals.get("__name__") != home:
        return None
    return next(each for each in type(frame.f_locals["self"]).__mro__ if each.__module__ == home)


def _script_the_originals(recursive: Any) -> None:
    """The oldest releases do not ask a function that a script calls for its `__prepare_scriptable__`."""
    compile_function = recursive.try_compile_fn
    recursive.try_compile_fn = lambda function, place: compile_function(wrapping.original_of(function), place)


def _watch_modules(nn: Any) -> None:
    """A module that is named as a loss, and has steps of its own, is noted where it is made."""

    def __init_subclass__(cls: Any, /, **keywords: Any) -> None:
        super(nn.Module, cls).__init_subclass__(**keywords)
        if cls.__name__.endswith("Loss") and "forward" in vars(cls) and not cls.__module__.startswith("torch."):
            _note_when_made(cls, "it is a loss of your own")

    nn.Module.__init_subclass__ = classmethod(__init_subclass__)
    _note_when_made(nn.AdaptiveLogSoftmaxWithLoss, "its layers are not recorded")


def _note_when_made(cls: Any, reason: str) -> None:
    own = vars(cls).get("__init__")

    def note() -> None:
        notes.note_unjudged(cls.__name__, sites.site(traced_stack() + sites.stack()), reason)

    @functools.wraps(cls.__init__)
    def __init__(self: Any, *arguments: Any, **keywords: Any) -> None:
        note()
        if own:
            own(self, *arguments, **keywords)
        else:
            super(cls, self).__init__(*arguments, **keywords)

    vars(note)["_dynamo_marked_constant"] = True
    cls.__init__ = __init__


def _count_backward_passes(tensor: Any) -> None:
    backward = tensor.backward

    @functools.wraps(backward)
    def counted(*arguments: Any, **keywords: Any) -> Any:
        wrapping.untraced(steps.begin)("backward")
        return backward(*arguments, **keywords)

    tensor.backward = counted
