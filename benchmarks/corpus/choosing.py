"""Chooses a loss's lean checks: first what must be kept, then whatever is worth its cost."""

import heapq
import math
from itertools import combinations

import facts
from trials import grouped, shared_costs

from parity.execution.thinning import THOROUGH
from parity.ledger import CAUSES, EXAMPLES

FACT_PRICE = 0.02  # seconds that one more fact on one implementation is worth, in float32
PAIR_PRICE = 0.0015  # and one more pair of facts, in any dtype
DEAREST = 0.5  # seconds for something that each framework should keep, in a thinned loss
OUR_OWN = "numpy"  # a fault there is in no user's framework


def somewhere(trial):
    """What at least one framework keeps, at any cost: each family, mode and pair of options or a dtype."""
    check = trial.check
    if check.implementation == OUR_OWN or check.spec.family in EXAMPLES:
        return set()
    if check.spec.trains or not trial.has_numbers:
        return {check.spec.family, check.spec.dtype}
    pairs = combinations(sorted({*facts.of_options(trial.case), check.spec.dtype}), 2)
    return {check.spec.family, check.spec.dtype, check.mode, *pairs}


def everywhere(trial):
    """What each implementation keeps or, for some of it, each framework."""
    check = trial.check
    spec, name, options = check.spec, check.implementation, check.spec.options
    framework = name.partition("-")[0]  # Keras's backends share most of their code
    owner = name if spec.loss in THOROUGH else framework
    if spec.family in EXAMPLES:
        cause = CAUSES[spec.family.removeprefix("example-")]
        return {(owner, cause.name)} if name in (cause.shown_by or cause.implementations) else set()
    if spec.trains or not trial.has_numbers:
        return set()
    needs = {(name, spec.dtype) if check.mode == "eager" else (owner, check.mode)}
    if spec.dtype == "float32":  # where a small fault shows
        needs.add((name, options.form, options.entry == "class"))
    return needs if name == OUR_OWN else needs | {(framework, value) for value in facts.of_options(trial.case)}


def in_float32(trial):
    """Each fact and family once where a small fault shows."""
    check = trial.check
    if check.implementation == OUR_OWN or not trial.has_numbers or check.spec.dtype != "float32":
        return set()
    return {(check.implementation, fact) for fact in (*trial.facts, check.spec.family)}


def wanted(trial):
    """Each fact and pair of facts could hide a fault. The family counts as one, for what no fact describes."""
    check = trial.check
    if check.implementation == OUR_OWN or not trial.has_numbers:
        return set()
    known = sorted({*trial.facts, check.spec.family})
    return {(check.implementation, some) for some in (*known, *combinations(known, 2), *trial.causes)}


class Choice:
    def __init__(self, trials):
        self.trials, self.chosen = trials, set()
        self._unpaid = shared_costs(trials)
        self._sharing = grouped(trials, lambda trial: trial.check.spec)
        self._sharing |= grouped(trials, lambda trial: trial.compilation)
        self.seconds = 0.0

    def cost(self, trial):
        return trial.cost + self._unpaid.get(trial.check.spec, 0) + self._unpaid.get(trial.compilation, 0)

    def take(self, trial):
        """Gives the checks that it makes cheaper."""
        self.seconds += self.cost(trial)
        self.chosen.add(trial)
        paid = [key for key in (trial.check.spec, trial.compilation) if self._unpaid.pop(key, None)]
        return [other for key in paid for other in self._sharing[key]]

    def cover(self, needs_of, price):
        """Takes the check with the least cost for each need that it adds, until that is above the price."""
        needs = {trial: needs_of(trial) for trial in self.trials}
        met = {need for trial in self.chosen for need in needs[trial]}
        places, queue = {trial: place for place, trial in enumerate(self.trials)}, []

        def offer(trial):
            needs[trial] -= met
            if needs[trial] and (each := self.cost(trial) / len(needs[trial])) <= price:
                heapq.heappush(queue, (each, places[trial], len(needs[trial])))

        for trial in self.trials:
            offer(trial)
        while queue:
            _, place, count = heapq.heappop(queue)
            trial = self.trials[place]
            if len(needs[trial] - met) < count:
                offer(trial)
            else:
                met |= needs[trial]
                for cheaper in self.take(trial):
                    offer(cheaper)


def choose(trials):
    choice = Choice(trials)
    choice.cover(everywhere, math.inf if trials[0].check.spec.loss in THOROUGH else DEAREST)
    choice.cover(somewhere, math.inf)
    choice.cover(in_float32, FACT_PRICE)
    choice.cover(wanted, PAIR_PRICE)
    return choice
