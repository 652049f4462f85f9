"""`parity record`, and the steps of `run --for` and `upgrade --for`."""

import sys
from argparse import Namespace
from pathlib import Path

from .. import files, interrupts
from ..errors import ParityError
from ..execution.plan import Selection
from ..execution.pool import Pool
from ..runs.diff import Diff, compare
from ..runs.record import Run
from ..tools.record import job as job_file
from ..tools.record import planning, running, values
from ..tools.record.answer import require_any_judged
from ..tools.record.planning import Job, PlannedCall
from ..tools.record.recording import record
from ..tools.record.wording import counted
from .arguments import SELECT
from .output import progress

_CHOOSING = (*SELECT, "fixture", "check", "was")  # the options that a job takes the place of


def recorded(arguments: Namespace) -> int:
    job_file.check_replaceable(path := Path(arguments.out))
    if arguments.values and files.is_stream(path):
        raise ParityError(f"--values writes files beside the job, so --out cannot be {path}")
    recording = record(arguments.script, arguments.steps, arguments.values)
    with interrupts.held():  # a job and its values go together
        calls = values.saved(recording, path)
        job_file.save(calls, path)
    lines = [f"parity: the script was ended after {counted(arguments.steps, 'step')}"] * recording.was_stopped
    lines.append(f"parity: {counted(len(calls), 'loss call')} written to {path}")
    for planned in planning.plan(calls, path.parent).calls:
        lines.append(f"  {planned.call.site}: {planned.call.function}{_remark(planned, arguments.values)}")
    print(*lines, sep="\n", file=sys.stderr)
    return 0


def _remark(planned: PlannedCall, wants_values: bool) -> str:
    if planned.unjudged:
        return f" (it cannot be judged, because {planned.unjudged})"
    if planned.call.values:
        return f" (its values are in {planned.call.values})"
    reason = "a traced call has none" if planned.call.mode != "eager" else "they cannot be replayed for such a call"
    return f" (no values were kept, because {reason})" * wants_values


def planned_job(arguments: Namespace) -> Job:
    given = [name for name in _CHOOSING if getattr(arguments, name, None)]
    given += ["profile"] * (arguments.profile == "full") + ["shard"] * (getattr(arguments, "shard", "1/1") != "1/1")
    if given:
        raise ParityError(f"--for says what is checked, so it takes no --{given[0]}: edit the job file instead")
    job = planning.plan(job_file.load(path := Path(arguments.job)), path.parent)
    require_any_judged(job)
    return job


def run_job(job: Job, arguments: Namespace, pool: Pool, label: str) -> Run:
    with progress(label) as bar:
        return running.run(job, pool, arguments.seed, arguments.require, bar)


def compared_job(job: Job, arguments: Namespace) -> Diff:
    from ..tools.upgrade.environments import Current
    from ..tools.upgrade.upgrade import both_sides

    old, new, notes = both_sides(
        Current(arguments.python),
        (arguments.old, arguments.new),
        Selection(job.implementations),
        lambda pool, _, label: run_job(job, arguments, pool, label),
        arguments.timeout,
    )
    require_any_judged(job, {"old": old, "new": new})
    difference = compare(old, new)
    difference.notes += notes
    return difference
