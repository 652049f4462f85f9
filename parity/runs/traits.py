"""Names a set of checks by what they share and the others lack."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from ..losses import LOSSES
from ..model.case import DEFAULTS, Check, Options, has_labels
from ..model.formats import FORMATS

FORMS = {"logits": "from logits", "probs": "from probabilities", "log_probs": "from log-probabilities"}
REPLICAS = "on replicas"  # always named, where all of a set has it
ENTRIES = {"function": "the function", "class": "the class", "config": "rebuilt from its config"}


@cache
def _option_traits(options: Options) -> tuple[str, ...]:
    broad = {
        REPLICAS: options.has_replicas,
        "in a training loop": options.has_loop,
        "class axis 1": options.axis == 1,
        "probabilities as targets": options.target != "hard",
        "label smoothing": options.smoothing,
        "an ignore index": options.ignore is not None,
        "no ignore index": options.ignore is None,
        "weights": options.weights != "none",
        "a positive weight": options.pos_weight,
        "an activation": options.activation != "none",
        "a mean": options.mean,
        "a reduction": options.reduction != "none",
        "no reduction": options.reduction == "none",
        ENTRIES.get(options.entry, "the second form"): True,
        "a loss object": options.entry in ("class", "config"),
        FORMS.get(options.form, ""): options.form in FORMS,
        "(N,) against (N,1)": options.column,
        "numbers or weights in other types": options.typed != "usual",
        f"float32 {options.wide} beside half precision": options.wide != "none",
        "not contiguous": options.storage != "contiguous",
        f"stored {options.storage.partition(':')[0]}": options.storage != "contiguous",
    }
    named = (
        "reduction",
        "layout",
        "target",
        "target_dtype",
        "weights",
        "variances",
        "ignore",
        "activation",
        "precision",
        *dict(options.own),
        "derivative",
        "typed",
        "storage",
    )
    exact = (f"{name}={value}" for name in named if (value := options.get(name)) != DEFAULTS.get(name))
    return (*(trait for trait, holds in broad.items() if holds), *exact)


@cache
def _family_traits(family: str) -> tuple[str, ...]:
    stem = re.sub(r"[-+]\d.*", "", family)
    return tuple(dict.fromkeys((f"{stem} inputs", f"{family} inputs")))


def traits(check: Check) -> tuple[str, ...]:
    spec = check.spec
    broad = {
        "labels": spec.loss in LOSSES and has_labels(spec.loss, spec.options),
        "half precision": FORMATS[spec.dtype].half,
        "traced": check.mode != "eager",
    }
    return (
        *_option_traits(spec.options),
        *(trait for trait, holds in broad.items() if holds),
        *_family_traits(spec.family),
        spec.dtype,
        f"{check.mode} mode",
        f"on {check.device}",
    )


class Group(NamedTuple):
    traits: list[str]
    checks: list[str]


class _Fit(NamedTuple):
    traits: list[str]
    matching: int  # how many checks have them all


class Population:
    """Checks, changed or not. Sets of them are integers, a bit for each check."""

    def __init__(self, ids: Sequence[str]) -> None:
        self.ids, self._numbers = ids, {check: number for number, check in enumerate(ids)}
        by_trait: dict[str, array[int]] = defaultdict(lambda: array("i"))
        by_loss: dict[tuple[str, str], array[int]] = defaultdict(lambda: array("i"))
        for number, check in enumerate(map(Check.from_id, ids)):
            by_loss[check.implementation, check.spec.loss].append(number)
            for trait in traits(check):
                by_trait[trait].append(number)
        self._losses = [self._set(numbers) for numbers in by_loss.values()]
        self._traits = {trait: self._set(numbers) for trait, numbers in by_trait.items()}

    def describe(self, ids: Iterable[str], splits: int = 2) -> list[Group]:
        """Groups of these checks, each with its traits. They stay together unless a split fits far better."""
        groups = self._split(self._of(ids), splits)
        return [Group(self._fit(group).traits, self._members(group)) for group in groups]

    def union(self, one: Group, other: Group) -> Group | None:
        """The two as one group, unless the traits that they share fit much worse than their own."""
        first, second = self._of(one.checks), self._of(other.checks)
        fit = self._fit(first | second)
        is_tight = fit.matching <= 2 * (self._fit(first).matching + self._fit(second).matching)
        return Group(fit.traits, one.checks + other.checks) if is_tight else None

    def _of(self, ids: Iterable[str]) -> int:
        return self._set([self._numbers[check] for check in ids])

    def _set(self, numbers: Sequence[int]) -> int:
        bits = np.zeros(len(self.ids), bool)
        bits[np.asarray(numbers, int)] = True
        return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")

    def _members(self, group: int) -> list[str]:
        packed = np.frombuffer(group.to_bytes(len(self.ids) // 8 + 1, "little"), np.uint8)
        return [self.ids[number] for number in np.flatnonzero(np.unpackbits(packed, bitorder="little")).tolist()]

    def _fit(self, group: int) -> _Fit:
        """The shared traits that rule out most other checks."""
        shared = {trait: members for trait, members in self._traits.items() if members & group == group}
        matching = sum(members for members in self._losses if members & group)
        chosen: list[str] = []
        if REPLICAS in shared:
            matching &= shared.pop(REPLICAS)
            chosen.append(REPLICAS)
        while shared and len(chosen) < 4:
            trait = min(shared, key=lambda trait: (shared[trait] & matching).bit_count())
            if (shared[trait] & matching).bit_count() > 0.85 * matching.bit_count():
                break
            matching &= shared.pop(trait)
            chosen.append(trait)
        return _Fit(chosen, matching.bit_count())

    def _split(self, group: int, splits: int) -> list[int]:
        matching = self._fit(group).matching
        if not splits or matching < 4 * group.bit_count():
            return [group]
        halves = {group & members for members in (*self._losses, *self._traits.values())} - {0, group}
        costs = {half: self._fit(half).matching + self._fit(group ^ half).matching for half in sorted(halves)}
        best = min(costs, key=costs.__getitem__, default=0)
        if not best or costs[best] > matching / 3:
            return [group]
        return self._split(best, splits - 1) + self._split(group ^ best, splits - 1)
