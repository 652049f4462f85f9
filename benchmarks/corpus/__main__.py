"""Chooses the lean profile by a corpus of faults, and scores it. Run by `make lean`; docs/checks.md has the method."""

import argparse
from collections import defaultdict

import numpy as np
from choosing import OUR_OWN, choose
from faulty_kernels import kernels
from mutants import mutants
from trials import grouped, quick_trials, trials_of

from parity.cases.build import FAMILIES
from parity.execution import lean
from parity.execution.lots import lot
from parity.execution.pool import Pool
from parity.execution.thinning import THOROUGH
from parity.losses import LOSSES
from parity.runs import file


class Catching:
    """Which checks catch one fault. Each is tried only when an answer needs it."""

    def __init__(self, fault, trials, pool):
        self.fault, self.trials, self.pool, self._caught = fault, trials, pool, {}

    def first(self, among):
        """The cheapest check among these that catches it, if any does."""
        caught = [trial for trial, does in self._caught.items() if does and trial in among]
        untried = (trial for trial in self.trials if trial in among and trial not in self._caught)
        return caught[0] if caught else next(filter(self._catches, untried), None)

    def _catches(self, trial):
        with np.errstate(all="ignore"):
            outcome = self.fault.outcome(trial, self.pool)
        self._caught[trial] = outcome is not None and trial.rejects(outcome)
        return self._caught[trial]


def by_implementation(trials):
    """Faults leave training loops alone."""
    usable = [trial for trial in trials if trial.has_numbers and not trial.check.spec.trains]
    return grouped(usable, lambda trial: trial.check.implementation)


def faults_of(loss, choice, retired, pool):
    """By their kind. They are drawn from the quick checks, and tried on the retired ones too."""
    quick, others = by_implementation(sorted(choice.trials, key=choice.cost)), by_implementation(retired)

    def catching(fault):
        return Catching(fault, quick[fault.implementation] + others[fault.implementation], pool)

    drawn = [mutant for name in sorted(quick.keys() - {OUR_OWN}) for mutant in mutants(quick[name])]
    return {"mutants": list(map(catching, drawn)), "kernels": list(map(catching, kernels(loss)))}


def is_known(check):
    """Whether its family still exists."""
    return check.spec.family in FAMILIES


def remake(loss, trials, pool, released):
    """Writes the loss's file. Gives the faults that each profile catches, by their kind and the profile."""
    choice, everything = choose(trials), set(trials)
    retired = trials_of(pool, filter(is_known, released - {trial.check for trial in trials}))
    corpus = defaultdict(list)
    for kind, faults in faults_of(loss, choice, retired, pool).items():
        for catching in faults:
            is_held_out = lot(loss, str(catching.fault)) % 2
            corpus[f"{kind}, {'held out' if is_held_out else 'chosen on'}"].append(catching)
            if not (is_held_out or catching.first(choice.chosen)) and (trial := catching.first(everything)):
                choice.take(trial)
    lean.write(loss, (trial.check for trial in choice.chosen))
    print(f"{loss}: {len(choice.chosen)} of {len(trials)} checks, about {choice.seconds:.1f} s", flush=True)
    earlier = {trial for trial in trials if trial.check in released} | set(retired)
    caught = {}
    for profile, held in {"lean": choice.chosen, "released": earlier, "quick": everything}.items():
        caught["checks", profile] = {trial.check.id for trial in held}
        caught["ledger entries", profile] = {
            f"{trial.check.implementation}: {cause}" for trial in held for cause in trial.causes
        }
        for kind, faults in corpus.items():
            caught[kind, profile] = {f"{loss}, {each.fault}" for each in faults if each.first(held)}
    return caught


def show_misses(caught):
    for kind in sorted({kind for kind, _ in caught} - {"checks"}):
        for fault in sorted(caught[kind, "quick"] - caught[kind, "lean"]):
            print(f"lean misses {fault}")


def show(title, caught):
    profiles, kinds = ("quick", "lean", "released"), sorted({kind for kind, _ in caught})
    print(f"\n{title:24}", *(f"{profile:>9}" for profile in profiles))
    for kind in kinds:
        print(f"{kind:24}", *(f"{len(caught[kind, profile]):9,}" for profile in profiles))


def main(quick_trials=quick_trials):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("losses", nargs="*", metavar="LOSS", help="default: all")
    parser.add_argument("--released", metavar="RUN", help="an earlier release's default run, to score its checks too")
    arguments = parser.parse_args()
    released = [result.check for result in file.load(arguments.released).results] if arguments.released else []
    thorough, every = defaultdict(set), defaultdict(set)
    with Pool() as pool:
        for loss in arguments.losses or LOSSES:
            earlier = {check for check in released if check.spec.loss == loss and check.device == "cpu"}
            for key, faults in remake(loss, quick_trials(pool, loss), pool, earlier).items():
                every[key] |= faults
                thorough[key] |= faults if loss in THOROUGH else set()
    show_misses(every)
    show("the first ten losses", thorough)
    show("all losses", every)


if __name__ == "__main__":
    main()
