"""Chooses the packages of a side's environment: what was asked for, and otherwise what is installed."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ...errors import ParityError
from ...machine import gpus
from .cuda import with_cuda
from .environments import Current
from .packages import CUDA_PREFIXES, TENSORFLOW_BUILDS, Pin, Pins, framework_of, is_essential, module_of, needed
from .providers import Providers
from .sides import Side
from .uv import Resolution, Uv

ALWAYS = ("numpy", "packaging")  # some releases of Keras import packaging without asking for it


@dataclass(frozen=True)
class Choice:
    side: Side
    pins: Pins  # those that the checks need
    resolution: Resolution  # of everything on the side


def choose(uv: Uv, side: Side, providers: Providers, frameworks: set[str], prefer: Iterable[Pin] = ()) -> Choice:
    """`prefer` is for packages that the current environment lacks."""
    current = uv.current
    names = [pin.name for framework, pin in providers.items() if framework in frameworks]
    unasked = [*ALWAYS, *["scipy"] * ({"keras", "jax"} <= frameworks)]  # Keras on JAX imports it, and neither asks
    roots = [*(with_cuda(current, name) for name in names), *map(Requirement, unasked)]
    if side.arguments:
        settled = [pin for name, pin in side.pins.items() if name in side.named and is_essential(name) and not pin.url]
        constraints = f"--constraints={uv.write('settled.txt', settled)}"
        sources = side.sources.plus(uv.write("frameworks.txt", roots), options=[constraints])
        preferred = {pin.name: pin for pin in prefer} | current.pins
        preferred |= {name: pin for name, pin in side.pins.items() if name in side.named}
        resolution = uv.resolve(sources, preferred.values())
    else:
        resolution = Resolution(current.closure(roots))

    pins = needed(_without_rivals(resolution.pins, providers), [*names, *unasked, *_unneeded_but_wanted(side)])
    _check_against_ask(side, pins)
    return Choice(side, {name: _installed_if_same(current, side, pin) for name, pin in pins.items()}, resolution)


def _without_rivals(pins: Pins, providers: Providers) -> Pins:
    """A package can depend on a second provider, as tf-keras does on tensorflow beside tensorflow-cpu.

    The two would overwrite each other, so the chosen one serves in its place.
    """
    kept = dict(pins)
    for name, pin in pins.items():
        provider = providers.get(module_of(name))
        is_core = name in TENSORFLOW_BUILDS and "tensorflow" in pin.needed_by  # then `tensorflow` is only a shell
        if provider and provider.name != name and provider.name in kept and not is_core:
            del kept[name]
            kept[provider.name] = replace(kept[provider.name], needed_by=kept[provider.name].needed_by + pin.needed_by)
    return kept


def _unneeded_but_wanted(side: Side) -> list[str]:
    """What may matter although no framework depends on it: whatever was typed, and on a GPU the CUDA wheels."""
    typed = [name for name in side.typed if not framework_of(name)]
    return typed + [name for name in side.named if name.startswith(CUDA_PREFIXES) and gpus()]


def _check_against_ask(side: Side, pins: Pins) -> None:
    for requirement in side.ask.written:
        pin = pins.get(canonicalize_name(requirement.name))
        if pin is None or pin.url or pin.name in side.ask.overridden:
            continue
        if requirement.url or not requirement.specifier.contains(pin.version, prereleases=True):
            raise ParityError(f"{requirement} was asked for, but uv chose {pin}")


def _installed_if_same(current: Current, side: Side, pin: Pin) -> Pin:
    """A checkout does not stand for a release that was asked for by name, even if it bears its number."""
    installed = current.pins.get(pin.name)
    if installed is None or installed.version != pin.version:
        return pin
    if installed.url and pin.name in side.named and not current.is_private(pin.name):
        return pin
    return replace(installed, needed_by=pin.needed_by)
