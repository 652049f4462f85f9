"""Scores `parity.check` on rewrites of losses that the suite does not have, beside `assert_close` and `gradcheck`.

    python benchmarks/rewrites [--usual] [WORD]...

A word selects the rewrites that have it in their name, which is FOLDER/LOSS/FUNCTION. --usual leaves `parity.check`
out. Each file in a folder here lists its losses in `SUBJECTS`, and each folder has its own score.
"""

import argparse
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from statistics import median

import torch
from rich.console import Console
from rich.table import Table
from subject import Subject, name_of
from usual import passes_assert_close, passes_gradcheck

import parity

DTYPES = ("float32", "bfloat16")
CHECK = "parity.check"


@dataclass
class Trial:
    """One rewrite, and what each method made of it."""

    folder: str
    subject: Subject
    function: Callable
    faulty: bool
    passes: dict[str, bool] = field(default_factory=dict)
    seconds: list[float] = field(default_factory=list)
    findings: int = 0
    mistakes: list[str] = field(default_factory=list)

    @property
    def name(self):
        function = "itself" if self.function is self.subject.reference else name_of(self.function)
        return f"{self.folder}/{self.subject.name}/{function}"


def discovered():
    for path in sorted(Path(__file__).parent.glob("*/*.py")):
        folder = path.parent.name
        for subject in import_module(f"{folder}.{path.stem}").SUBJECTS:
            yield from (Trial(folder, subject, each, faulty=False) for each in (subject.reference, *subject.right))
            yield from (Trial(folder, subject, each, faulty=True) for each in subject.faulty)


def run_usual(trial):
    for dtype in DTYPES:
        passes = passes_assert_close(trial.subject, trial.function, getattr(torch, dtype))
        trial.passes[f"assert_close, {dtype}"] = passes
    trial.passes["gradcheck, float64"] = passes_gradcheck(trial.subject, trial.function)


def run_check(trial, dtype=None):
    """A check that cannot run is a mistake: it has neither caught a fault nor passed a right rewrite."""
    method = f"{CHECK}, {dtype or 'default dtypes'}"
    options = {"dtype": dtype} if dtype else {}
    start = time.perf_counter()
    try:
        result = parity.check(trial.function, like=trial.subject.reference, example=trial.subject.example(), **options)
        passes, trial.findings = result.ok, len(result.findings)
        told = "passes" if passes else f"{trial.findings} found"
    except parity.ParityError as error:
        passes, told = trial.faulty, f"could not run: {error}"
    trial.seconds.append(time.perf_counter() - start)
    trial.passes[method] = passes
    line = f"{trial.name} ({dtype or 'default dtypes'}): {told}"
    if passes == trial.faulty:
        trial.mistakes.append(line)
    print(f"{'MISS' if passes == trial.faulty else 'ok  '} {trial.seconds[-1]:4.1f} s  {line}", flush=True)


def failed(trials, method):
    passes = [trial.passes[method] for trial in trials if method in trial.passes]
    return f"{passes.count(False)} of {len(passes)}" if passes else ""


def show(title, trials):
    faulty, right = [trial for trial in trials if trial.faulty], [trial for trial in trials if not trial.faulty]
    table = Table("method", "faults caught", "right rewrites rejected", title=title)
    for method in sorted({method for trial in trials for method in trial.passes}):
        table.add_row(method, failed(faulty, method), failed(right, method))
    Console().print(table)
    if seconds := [each for trial in trials for each in trial.seconds]:
        print(f"A check takes {median(seconds):.1f} s at the median, and {max(seconds):.1f} s at worst.")
        print(f"{sum(trial.findings == 1 for trial in faulty)} of {len(faulty)} faults give exactly one finding.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--usual", action="store_true")
    asked = parser.parse_args()
    trials = [trial for trial in discovered() if any(word in trial.name for word in asked.words or [""])]
    if not trials:
        parser.error(f"no rewrite has {' or '.join(asked.words)} in its name")
    for trial in trials:
        run_usual(trial)
        if not asked.usual:
            for dtype in [None] if trial.faulty else DTYPES:
                run_check(trial, dtype)
    folders = dict.fromkeys(trial.folder for trial in trials)
    for folder in folders:
        show(folder, [trial for trial in trials if trial.folder == folder])
    if len(folders) > 1:
        show("all", trials)
    mistakes = [mistake for trial in trials for mistake in trial.mistakes]
    for mistake in mistakes:
        print(f"{CHECK} is wrong on {mistake}")
    return bool(mistakes)


if __name__ == "__main__":
    sys.exit(main())
