"""A case, and the reference's answers for it, which all implementations share."""

import hashlib
from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..ledger.cause import Cause
from ..model.case import Case
from ..oracles.blocks import blocks
from ..oracles.expectation import Expectation
from ..oracles.formula import Known
from ..oracles.further import expect

Causes = tuple[Cause, ...]
Restate = Callable[[Case], Case] | None


class Subject:
    def __init__(self, case: Case) -> None:
        self.case, self.head = case, case.head
        self._expectations: dict[Causes, Expectation] = {}
        self._known: Known = {}
        self._conditions: dict[Restate, dict[Cause, bool]] = {}

    def expect(self, entries: Causes = ()) -> Expectation:
        if entries not in self._expectations:
            self._expectations[entries] = expect(self.case, [entry.effect for entry in entries], self._known)
        return self._expectations[entries]

    def applicable(self, entries: Causes, restate: Restate = None) -> Causes:
        """Those whose condition holds anywhere in the case, or in a restatement of it."""
        holds = self._conditions.setdefault(restate, {})
        if unknown := [entry for entry in entries if entry not in holds]:
            holds |= dict.fromkeys(unknown, False)
            with np.errstate(all="ignore"):
                for block in map(restate, blocks(self.head)) if restate else blocks(self.head):
                    holds |= {entry: True for entry in unknown if holds[entry] or entry.when(block)}
        return tuple([entry for entry in entries if holds[entry]])

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256(self.case.memory.encode())
        for array in (*self.case.inputs.values(), self.case.upstream):
            if isinstance(array, np.ndarray):
                digest.update(repr(array.shape).encode())
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:12]
