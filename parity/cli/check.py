"""The command `check`, against a stock loss or against the user's own reference."""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cases.large import is_large
from ..errors import ParityError
from ..execution.plan import Selection
from ..execution.pool import Pool
from ..report.model import Report
from ..runs.gate import Gate
from ..tools.check import report as of_kernel
from ..tools.check.checking import check
from ..tools.check.declared import Declared
from ..tools.check.kernel import Kernel
from ..tools.check.reference.asked import (
    NEEDS_AN_EXAMPLE,
    NEEDS_NO_EXAMPLE,
    Asked,
    Variables,
    importable,
    keras_backend,
    refuse,
)
from ..tools.check.reference.naming import label
from ..tools.check.reference.report import against_reference
from .output import check_paths, progress


def checked(arguments: Namespace, selection: Callable[[], Selection]) -> Report:
    """`selection` is of the suite's cases, which only a stock loss has."""
    is_own = ":" in arguments.like
    if is_own and not arguments.example:
        raise ParityError("your own reference needs the arguments of one call: give --example FILE.py:NAME")
    texts = [arguments.function, *[arguments.like] * is_own, *filter(None, [arguments.example])]
    check_paths(arguments, *map(_place, texts), arguments.accept, arguments.write_accept)
    gate = Gate(arguments.fail_on, arguments.accept, arguments.write_accept, arguments.reason)
    if len(pinned := dict(arguments.pin)) < len(arguments.pin):
        raise ParityError("--pin gives one keyword twice")
    if arguments.example:
        return _against_reference(arguments, pinned, gate)
    refuse(NEEDS_AN_EXAMPLE, framework=arguments.framework or arguments.like_framework, role=arguments.role)
    refuse(NEEDS_AN_EXAMPLE, axes=arguments.axes, gradients=arguments.gradients)
    return _against_stock(arguments, selection(), pinned, gate)


def _place(text: str) -> Path:
    place, _, name = text.rpartition(":")
    if not place or not name:
        raise ParityError(f"{text!r} should be FILE.py:NAME or MODULE:NAME")
    if place.endswith(".py") and not Path(place).is_file():
        raise ParityError(f"there is no file {place}")
    return Path(place)


def _against_stock(arguments: Namespace, selection: Selection, pinned: dict[str, Any], gate: Gate) -> Report:
    declared = Declared(pinned, arguments.in_place, arguments.output, tuple(arguments.derivative))
    if not selection.implementations and "keras" in arguments.like and (backend := os.environ.get("KERAS_BACKEND")):
        selection = replace(selection, implementations=(f"keras-{backend}",))
    with Pool(arguments.python, arguments.timeout) as pool, progress("checking") as bar:
        loader = f"from_text({arguments.function!r})"
        kernel = Kernel(
            pool, loader, arguments.like, selection, arguments.ndim, arguments.without, arguments.seed, declared
        )
        found = check(kernel, arguments.function.rpartition(":")[2], gate, arguments.require, bar)
    return of_kernel.report(found, arguments.function, gate)


def _against_reference(arguments: Namespace, pinned: dict[str, Any], gate: Gate) -> Report:
    sizes = list(filter(is_large, arguments.family))
    refuse(NEEDS_NO_EXAMPLE, ndim=arguments.ndim, size=sizes, impl=arguments.impl, loss=arguments.loss)
    if set(arguments.require) - {"cuda"}:
        raise ParityError("against a reference, --require takes only cuda: any missing framework is an error")
    asked = Asked(
        function=label(arguments.function),
        reference=label(arguments.like),
        variables=_variables(arguments),
        framework=arguments.framework,
        like_framework=arguments.like_framework,
        keras_backend=keras_backend(os.environ.get("KERAS_BACKEND", ""), arguments.framework, arguments.like_framework),
        dtypes=tuple(arguments.dtype),
        device=Asked.only("device", sorted({*arguments.device, *arguments.require})),
        mode=Asked.only("mode", arguments.mode, "eager"),
        roles=dict(arguments.role),
        axes=dict(arguments.axes),
        gradients=None if arguments.gradients is None else tuple(arguments.gradients),
        derivatives=tuple(arguments.derivative),
        pinned=tuple(pinned),
        in_place=arguments.in_place,
        output=arguments.output,
        families=tuple(arguments.family),
        without=tuple(arguments.without),
        profile=arguments.profile,
        seed=arguments.seed,
    )
    function, example = (f"kernels.from_text({text!r})" for text in (arguments.function, arguments.example))
    reference = f"kernels.from_text({arguments.like!r})" if ":" in arguments.like else repr(importable(arguments.like))
    with Pool(arguments.python, arguments.timeout) as pool, progress("checking"):
        return against_reference(
            pool, pool.scratch, f"{function}, {reference}, {example}, {pinned!r}", asked, gate
        ).report


def _variables(arguments: Namespace) -> Variables:
    names, imports = [], []
    for text in (arguments.function, arguments.like, arguments.example):
        place, _, name = text.rpartition(":")
        names.append(name if place else repr(name))
        module = Path(place).stem if place.endswith(".py") else place
        imports += [f"from {module} import {name.partition('.')[0]}"] * bool(place)
    function, reference, example = names
    return Variables(function, reference, example, tuple(dict.fromkeys(imports)))
