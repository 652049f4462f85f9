"""Chooses a loss's lean checks: first what must be kept, then whatever is worth its cost."""

import heapq
from collections import defaultdict
from itertools import combinations

import facts
from trials import grouped, shared_costs

from parity.execution.lean import examples
from parity.execution.profiles import Way
from parity.ledger import EXAMPLES

PRICE = 0.001  # seconds that one more pair of facts on one implementation is worth
OUR_OWN = "numpy"  # a fault there is in no user's framework


def required(trial):
    """What the profile keeps at any cost: on each implementation, or on at least one framework."""
    check = trial.check
    spec, name = check.spec, check.implementation
    if spec.family in EXAMPLES:
        return set()  # they are kept by rule
    here, somewhere = {(spec.dtype, check.mode), spec.options.derivative}, {spec.family, *trial.causes}
    if trial.has_numbers and not spec.trains:
        options = sorted(facts.of_options(trial.case))
        here |= set(options)
        somewhere |= {(spec.family, spec.dtype), *combinations([*options, spec.dtype], 2)}
    if name == OUR_OWN:
        return {(name, spec.dtype, spec.options.form)}
    return {(name, need) for need in here} | somewhere


def wanted(trial):
    """Each fact and pair of facts could hide a fault. The family counts as one, for what no fact describes."""
    check = trial.check
    if check.implementation == OUR_OWN or not trial.has_numbers:
        return set()
    known = sorted({*trial.facts, check.spec.family})
    return {(check.implementation, some) for some in (*known, *combinations(known, 2))}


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

    def cover(self, needs_of, price=float("inf")):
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
    ways = defaultdict(set, {case.spec: case.only for case in examples(trials[0].check.spec.loss)})
    for trial in trials:
        if Way(trial.check.implementation, trial.check.mode) in ways[trial.check.spec]:
            choice.take(trial)
    choice.cover(wanted, PRICE)
    choice.cover(required)
    return choice
