"""A stored run that a new one is judged against."""

from dataclasses import replace
from pathlib import Path

from ..errors import ParityError
from . import file
from .diff import Diff, compare
from .record import Result, Run
from .releases import is_selected


def load(path: Path, seed: int) -> Run:
    """Refuses one that no run could be held against, before that run is made."""
    baseline = file.load(path)
    if not baseline.complete:
        raise ParityError(f"{path} is from a run that was interrupted, so it cannot be a baseline")
    if baseline.shard.of > 1:
        raise ParityError(f"{path} is only shard {baseline.shard}: join the shards with `parity merge` first")
    if (stored := baseline.settings.get("seed", 0)) != seed:
        raise ParityError(f"{path} was made from other inputs: pass --seed {stored}")
    return baseline


def compared(baseline: Run, run: Run) -> Diff:
    """What the run's selection leaves out is not lost. What it asked for and could not run is."""
    ran = {result.id for result in run.results}
    obstacles = {
        (gap.implementation, gap.loss, gap.dtype, gap.mode, gap.device) for gap in run.gaps if gap.verdict == "not_run"
    }

    def was_asked_for(result: Result) -> bool:
        implementation, spec, mode, device = check = result.check
        is_held_up = (implementation, spec.loss, spec.dtype, mode, device) in obstacles
        return result.id in ran or is_held_up or is_selected(check, baseline, run)

    kept = list(filter(was_asked_for, baseline.results))
    diff = compare(replace(baseline, results=kept), run)
    if left_out := len(baseline.results) - len(kept):
        diff.notes.append(f"{left_out:,} checks of the baseline are outside this selection, and were not compared.")
    return diff
