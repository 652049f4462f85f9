"""Chooses the lean profile by a corpus of faults, and scores it. Run by `make lean`; docs/checks.md has the method."""

import argparse
from collections import Counter

import numpy as np
from choosing import OUR_OWN, choose
from faulty_kernels import kernels
from mutants import mutants
from trials import grouped, run_trials

from parity.execution import lean
from parity.execution.lots import lot
from parity.execution.pool import Pool
from parity.execution.thinning import THOROUGH
from parity.ledger import EXAMPLES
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


def faults_of(loss, trials, choice, pool):
    """By their kind. Mutants leave training loops alone."""
    usable = [trial for trial in trials if trial.has_numbers and not trial.check.spec.trains]
    by_name = grouped(sorted(usable, key=choice.cost), lambda trial: trial.check.implementation)
    drawn = [mutant for name in sorted(by_name.keys() - {OUR_OWN}) for mutant in mutants(by_name[name])]
    kinds = {"mutants": drawn, "kernels": kernels(loss)}
    return {kind: [Catching(each, by_name[each.implementation], pool) for each in kinds[kind]] for kind in kinds}


def remake(loss, trials, pool, released):
    """Writes the loss's file, and gives how many faults of each kind each profile catches."""
    choice, everything = choose(trials), set(trials)
    corpus = {}
    for kind, faults in faults_of(loss, trials, choice, pool).items():
        for catching in faults:
            is_held_out = lot(loss, str(catching.fault)) % 2
            corpus.setdefault(f"{kind}, {'held out' if is_held_out else 'chosen on'}", []).append(catching)
            if not (is_held_out or catching.first(choice.chosen)) and (trial := catching.first(everything)):
                choice.take(trial)
    lean.write(loss, (trial.check for trial in choice.chosen if trial.check.spec.family not in EXAMPLES))
    profiles = {"lean": choice.chosen, "released": {each for each in trials if each.check.id in released}}
    score = Counter()
    for profile, held in (profiles | {"quick": everything}).items():
        shown = {(trial.check.implementation, cause) for trial in held for cause in trial.causes}
        score["ledger entries", profile], score["checks", profile] = len(shown), len(held)
        for kind, faults in corpus.items():
            score[kind, profile] = sum(bool(catching.first(held)) for catching in faults)
    for kind, faults in corpus.items():
        score[kind, "drawn"] = len(faults)
        for catching in faults:
            if catching.first(everything) and not catching.first(choice.chosen):
                print(f"  missed: {catching.fault}")
    print(f"{loss}: {len(choice.chosen)} of {len(trials)} checks, about {choice.seconds:.1f} s", flush=True)
    return score


def show(title, score):
    columns = ("drawn", "quick", "lean", "released")
    print(f"\n{title:24}", *(f"{column:>9}" for column in columns))
    for kind in sorted({kind for kind, _ in score}):
        print(f"{kind:24}", *(f"{score.get((kind, column), ''):>9}" for column in columns))


def main(run_trials=run_trials):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("losses", nargs="*", metavar="LOSS", help="default: all")
    parser.add_argument("--released", metavar="RUN", help="an earlier release's default run, to score its checks too")
    arguments = parser.parse_args()
    released = {result.id for result in file.load(arguments.released).results} if arguments.released else set()
    thorough, others = Counter(), Counter()
    with Pool() as pool:
        for loss in arguments.losses or LOSSES:
            (thorough if loss in THOROUGH else others).update(remake(loss, run_trials(pool, loss), pool, released))
    show("the first ten losses", thorough)
    show("the others", others)


if __name__ == "__main__":
    main()
