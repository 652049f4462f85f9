"""The quick checks of one loss, run once, with what each of them cost."""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import facts

from parity.adapters import ADAPTERS
from parity.execution.plan import Selection, case_for, planned
from parity.execution.profiles import Planned, Way, kinship
from parity.execution.runner import Runner
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.model.case import Check
from parity.worker.wire import Outcome

HANDLING = 0.0005  # seconds in which a check is sent, received and reported


@dataclass(eq=False)
class Trial:
    """A check, and what the stock function did in it."""

    check: Check
    outcome: Outcome
    verdict: str
    causes: tuple[str, ...]  # that it shows
    judge: Judge
    judging: float  # seconds, with the reference's
    cost: float = 0.0  # its own seconds, beyond those that it shares

    @property
    def case(self):
        return case_for(self.check.spec)

    @cached_property
    def facts(self):
        return facts.of_case(self.case) | {self.check.mode}

    @cached_property
    def compilation(self):
        """The same for checks that share the framework's first, slow call."""
        check = self.check
        call = check.spec.options if check.mode != "eager" or check.spec.trains else check.spec.options.layout
        return check.implementation, check.mode, check.spec.dtype, self.case.prediction.shape, call

    @property
    def has_numbers(self):
        return self.verdict != "recorded" and not self.outcome.error

    def rejects(self, outcome):
        subject = Subject(ADAPTERS[self.check.implementation].supplied(self.case))
        return self.judge.verdict(self.check, subject, Observation(outcome)).verdict == "fails"


def quick_trials(pool, loss):
    return _run(pool, list(planned(Selection(losses=(loss,)))))


def trials_of(pool, checks):
    ways = defaultdict(set)
    for check in checks:
        ways[check.spec].add(Way(check.implementation, check.mode))
    return _run(pool, [Planned.only_as(spec, ways[spec]) for spec in sorted(ways, key=kinship)])


def _run(pool, plan):
    trials = []
    for judged in Runner(pool, list(ADAPTERS), ["cpu"]).run(plan):
        result = judged.result
        if result.verdict == "fails":
            print(f"{result.id} fails as it is, and is left out")
            continue
        if not trials or trials[-1].check.spec != result.check.spec:
            subject = Subject(judged.subject.case)  # whose reference has not been worked out
        start = time.process_time()
        same = subject if judged.subject.hash == subject.hash else Subject(judged.subject.case)
        judged.judge.verdict(result.check, same, Observation(judged.observation.outcome))
        seconds = time.process_time() - start
        causes = result.defects + result.conventions * (result.verdict == "by_design")
        trials.append(Trial(result.check, judged.observation.outcome, result.verdict, causes, judged.judge, seconds))
    return trials


def shared_costs(trials):
    """Sets each trial's own cost, and gives the seconds that each case and each compilation costs once."""
    shared = {}
    for spec, group in grouped(trials, lambda trial: trial.check.spec).items():
        least = min(HANDLING, *(trial.judging for trial in group))
        shared[spec] = group[0].judging - least + HANDLING
        for trial in group:
            trial.cost = HANDLING + (least if trial is group[0] else trial.judging)
    for compilation, group in grouped(trials, lambda trial: trial.compilation).items():
        seconds = sorted(trial.outcome.seconds for trial in group)
        usual = median(seconds[:-1] or seconds)
        shared[compilation] = seconds[-1] - usual
        for trial in group:
            trial.cost += usual
    return shared


def grouped(trials, key):
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial)].append(trial)
    return groups
